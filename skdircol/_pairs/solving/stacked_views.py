"""All views as one centred matrix that is never formed: what the wide solvers multiply by."""

from dataclasses import dataclass
from itertools import accumulate
from typing import Self

import numpy as np

from ..._blocks.groups import GroupMeans, group_means
from ..._blocks.products import back_project, centred_products
from ..._blocks.rows import Rows
from ...backends import Array, Backend, Indices, move
from ..views.pairs import Pairs, partner_means
from ..views.passes import sum_of_squares

# The most blocks that a band of columns may fill.
BAND_BLOCKS = 64


@dataclass(frozen=True)
class StackedViews:
    """The rows over which S is taken, about their mean, and the group of each."""

    parts: tuple[Rows, ...]
    codes: Indices
    mean: Array

    @classmethod
    def of(cls, pairs: Pairs) -> Self:
        """Stack pairs in which every row has a partner."""
        parts = tuple(table for table in pairs.tables if isinstance(table, Rows))
        codes = np.tile(pairs.groups, len(parts))
        parts = parts if pairs.pooled else parts[:1]
        means = [group_means(part, np.zeros(part.shape[0], np.intp), 1) for part in parts]
        summary = means[0] if len(means) == 1 else GroupMeans.merge(*means)
        return cls(parts, codes, summary.centre())

    @property
    def backend(self) -> Backend:
        return self.parts[0].backend

    @property
    def shape(self) -> tuple[int, int]:
        return sum(part.shape[0] for part in self.parts), self.parts[0].shape[1]

    def times(self, V: Array) -> Array:
        blocks = (Z for part in self.parts for Z, _ in centred_products(part, self.mean, V))
        return self.backend.xp.concat(list(blocks))

    def transposed_times(self, Z: Array) -> Array:
        ends = accumulate(part.shape[0] for part in self.parts)
        return sum(
            back_project(part, self.mean, Z[end - part.shape[0] : end, :])
            for part, end in zip(self.parts, ends, strict=True)
        )

    def covariance_times(self, V: Array) -> Array:
        """Return ``S @ V``."""
        return self.transposed_times(self.times(V)) / self.shape[0]

    def shared_times(self, V: Array) -> Array:
        """Return ``S⁺ @ V``."""
        return self.transposed_times(partner_means(self.times(V), self.codes)) / self.shape[0]

    def total_variance(self) -> float:
        """Return ``tr S``."""
        return sum(sum_of_squares(self.mean, part) for part in self.parts) / self.shape[0]

    def inner_products(self) -> Array:
        """Return the Gram matrix of the centred rows, as a sum over bands of columns."""
        backend, (n_rows, d) = self.backend, self.shape
        # A quarter of the columns at most, so that no centred copy of the whole input is made.
        width = max(1, min(BAND_BLOCKS * backend.block_size // n_rows, -(-d // 4)))
        gram = backend.zeros((n_rows, n_rows))
        for start in range(0, d, width):
            columns = slice(start, min(start + width, d))
            gram += backend.asarray(backend.gram(self._band(columns).T), backend.float64)
        self.parts[0].require_finite(gram)
        # Centring again, now exactly, removes the rounding of the mean.
        row_means = backend.xp.mean(gram, axis=0)
        gram -= row_means[:, None] + (row_means - backend.xp.mean(row_means))[None, :]
        return gram

    def _band(self, columns: slice) -> Array:
        """Return some columns of all the centred rows."""
        backend = self.backend
        dtype = backend.xp.result_type(*(part.dtype for part in self.parts))
        centre = move(self.mean[columns], backend, dtype)
        band, start = backend.zeros((self.shape[0], centre.shape[0]), dtype), 0
        for part in self.parts:
            for block in part.band(columns).blocks():
                band[start : start + block.shape[0], :] = block - centre
                start += block.shape[0]
        return band
