"""Views with different columns, as views with the same ones: ``(x, 0)`` and ``(0, x⁺)``.

PCA++ on those is canonical correlation analysis (CCA), with its rank and ridge chosen as usual.
"""

import operator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np

from ..._blocks.groups import group_means
from ..._blocks.records import ON_HOST, stored
from ..._blocks.rows import Rows
from ..._input.matrix import read_matrix
from ...backends import HOST, Array, HostArray, backend_of, move
from ..views.moments import GroupFolds, ViewMoments, symmetric_outer
from ..views.pairs import Pairs
from ..views.passes import sum_of_squares
from .components import LEAST_SHARE, Projection, patterns_of


@stored
@dataclass(frozen=True)
class SideBySide:
    """A centre and a unit for each column of both views. The first ``width`` columns are X's.

    A view has one unit, which gives it a total variance of 1. So neither crowds the other out of
    the top axes, and the ridge is larger for the wider one, next to its columns' variances.
    """

    width: int
    centres: HostArray = field(metadata=ON_HOST)
    units: HostArray = field(metadata=ON_HOST)

    @classmethod
    def of(cls, pairs: Pairs) -> Self:
        centres, units = [], []
        for table in pairs.tables:
            mean = group_means(table, np.zeros(table.shape[0], np.intp), 1).centre()
            variance = table.reduce(partial(sum_of_squares, mean), operator.add) / table.shape[0]
            centres.append(move(mean, HOST, np.float64))
            units.append(np.full(table.shape[1], variance**0.5 if variance > 0 else 1.0))
        return cls(pairs.tables[0].shape[1], np.concatenate(centres), np.concatenate(units))

    def padded(self, pairs: Pairs) -> Pairs:
        """Return the pairs as dense rows that have the columns of both views."""
        first, d = pairs.tables[0], len(self.centres)
        tables = (
            read_matrix(table.apply(partial(self._pad, own), d), first.backend, name=table.name)
            for table, own in zip(pairs.tables, self._columns, strict=True)
        )
        return replace(pairs, tables=tuple(tables), separate=False)

    def refitted(self, folded: GroupFolds) -> tuple[Self, GroupFolds]:
        """Return the centres and units of all batches, and the moments as they are in those."""
        whole = folded.whole()
        assert whole is not None
        backend, shift = backend_of(whole.mean), whole.mean
        squares = move(backend.xp.linalg.diagonal(self._moved(whole, shift, 1.0).total), HOST)
        ratios = np.ones(len(squares))
        for own in self._columns:
            ratios[own] = (max(squares[own].sum(), 0) / whole.n_groups) ** 0.5 or 1.0
        folds = (
            fold and self._moved(fold, shift, backend.asarray(ratios)) for fold in folded.folds
        )
        centres = self.centres + 2 * move(shift, HOST) * self.units
        return replace(self, centres=centres, units=self.units * ratios), GroupFolds(tuple(folds))

    def split(self, fitted: Projection) -> Projection:
        """Return the projection of X in its own units, with the filters of X_pos beside it."""
        backend, (own, other) = backend_of(fitted.filters), self._columns
        if not bool(fitted.eigenvalues[0] > LEAST_SHARE):
            raise ValueError(
                "X and X_pos do not correlate within the axes that were kept. Check that both "
                "vary, and that truncation is large enough to hold axes of each."
            )
        units, centres = backend.asarray(self.units)[:, None], backend.asarray(self.centres)
        filters = fitted.filters / units
        # S V, of which X's part is half of what it would be without the padded rows of X_pos.
        images = (2 * units * (fitted.patterns @ fitted.covariance))[own, :]
        return replace(
            fitted,
            mean=centres[own],
            filters=filters[own, :],
            patterns=patterns_of(filters[own, :], images),
            covariance=filters[own, :].T @ images,
            trace=float(self.units[0]) ** 2,
            mean_pos=centres[other],
            filters_pos=filters[other, :],
        )

    @property
    def _columns(self) -> tuple[slice, slice]:
        return slice(0, self.width), slice(self.width, len(self.centres))

    def _pad(self, own: slice, rows: Rows) -> Array:
        backend, d = rows.backend, len(self.centres)
        rounded, remainder = rows.rounded(self.centres[own])

        def padded(block: Array) -> Array:
            wide = backend.zeros((block.shape[0], d))
            centred = backend.asarray(block - rounded + remainder, backend.float64)
            wide[:, own] = centred / float(self.units[own][0])
            return wide

        return rows.gather_results(map(padded, rows.blocks(rows.slices(rows.rows_per_block(d)))), d)

    def _moved(self, moments: ViewMoments, shift: Array, ratios: Array | float) -> ViewMoments:
        """Centre each view by twice its part of ``shift``, and divide the columns by ``ratios``."""
        backend, mean = backend_of(shift), moments.mean - shift
        signs = backend.asarray(np.where(np.arange(len(self.centres)) < self.width, 1.0, -1.0))
        # The views' means lie on either side of the pooled one, which adds to S and takes from S⁺.
        before, after = signs * moments.mean, signs * mean
        change = moments.n_rows * symmetric_outer(after + before, after - before)
        factors = backend.xp.ones_like(mean) / ratios
        scales = factors[:, None] * factors[None, :]
        total, shared = (moments.total + change) * scales, (moments.shared - change) * scales
        mean = mean * factors
        return replace(moments, mean=mean, partner_mean=mean, total=total, shared=shared)
