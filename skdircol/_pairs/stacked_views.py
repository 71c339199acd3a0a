"""All views as one centred matrix that is never formed: what the wide solvers multiply by."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import Self

import numpy as np

from .._blocks.groups import GroupMeans, group_means
from .._blocks.products import back_project, centred_products
from .._blocks.rows import Rows
from ..backends import Array, Backend, Indices, move
from .views import Pairs, partner_means

_BAND_BLOCKS = 64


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
        nothing, total = self.backend.zeros((self.shape[1], 1)), self.backend.zeros(())
        for part in self.parts:
            for _, norms in centred_products(part, self.mean, nothing, with_norms=True):
                total += self.backend.xp.sum(self.backend.asarray(norms, self.backend.float64))
            part.require_finite(total)
        return float(total) / self.shape[0]

    def inner_products(self) -> Array:
        """Return the Gram matrix of the centred rows, band by band."""
        backend, n_rows = self.backend, self.shape[0]
        # A quarter of the rows at most, so that no centred copy of the whole input is made.
        height = min(_BAND_BLOCKS * self.parts[0].rows_per_block(), -(-n_rows // 4))
        gram = backend.zeros((n_rows, n_rows))
        for here, band in self._bands(height, 0):
            gram[here, here] = backend.asarray(backend.gram(band.T), backend.float64)
            for there, other in self._bands(height, here.stop):
                inner = band @ backend.asarray(other, band.dtype).T
                inner = backend.asarray(inner, backend.float64)
                gram[here, there], gram[there, here] = inner, inner.T
        self.parts[0].require_finite(gram)
        # Centring again, now exactly, removes the rounding of the mean.
        row_means = backend.xp.mean(gram, axis=0)
        gram -= row_means[:, None] + (row_means - backend.xp.mean(row_means))[None, :]
        return gram

    def _bands(self, height: int, first_row: int) -> Iterator[tuple[slice, Array]]:
        offset = 0
        for part in self.parts:
            centre = move(self.mean, self.backend, part.dtype)
            slices = [where for where in part.slices(height) if offset + where.start >= first_row]
            for where, block in zip(slices, part.blocks(slices), strict=True):
                yield slice(offset + where.start, offset + where.stop), block - centre
            offset += part.shape[0]
