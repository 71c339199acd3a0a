"""The pass over rows that share an id. No pair is ever listed.

With W the scatter within a group of g rows and B the scatter of the group means, each counted g
times, ``n S = B + Σ W`` and ``n S⁺ = B - Σ W / (g - 1)``.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..backends._base import Array, Indices
from ..backends._select import backend_of
from .dask_rows import DaskRows
from .group_means import GroupMeans, unchecked_means
from .residuals import Residuals
from .rows import Rows, Table
from .view_moments import GroupFolds, ViewMoments, fold_of, merged


def grouped_folds(table: Table, codes: Indices, *, n_folds: int, start: int) -> GroupFolds:
    """Return the moments of each fold. Code -1 marks a row that has no partner."""
    if isinstance(table, DaskRows):
        table, codes = table.grouped(codes)
    return table.reduce(partial(_fill, n_folds, start), GroupFolds.merge, codes)


def within_scatter(
    residuals: Residuals, weights: NDArray[Any], codes: Indices
) -> tuple[Array, Array]:
    """Return ``Σ W`` and ``Σ weight · W`` over the groups of the rows whose code is not -1."""
    backend, xp, d = residuals.table.backend, residuals.table.backend.xp, residuals.table.shape[1]
    plain, weighted = backend.zeros((d, d)), backend.zeros((d, d))
    for stack in residuals.stacks(codes=codes):
        scatter = backend.asarray(backend.gram(xp.reshape(stack.values, (-1, d))), backend.wide)
        plain += scatter
        factors = weights[stack.groups]
        if np.all(factors == factors[0]):
            weighted += float(factors[0]) * scatter
        else:
            scaled = stack.values * backend.asarray(factors**0.5, stack.values.dtype)[:, None, None]
            weighted += backend.asarray(backend.gram(xp.reshape(scaled, (-1, d))), backend.wide)
    return plain, weighted


def scatter_about(points: Array, centres: Array, weights: NDArray[Any]) -> Array:
    backend = backend_of(points)
    return backend.gram((points - centres) * backend.asarray(weights**0.5)[:, None])


def views_of_groups(summary: GroupMeans, within: Array, weighted: Array) -> ViewMoments:
    """Assemble the record from the groups' means, ``Σ W`` and ``Σ W / (g - 1)``."""
    mean, counts = summary.centre(), summary.counts
    between = scatter_about(summary.means, mean, counts)
    n_rows, n_groups = int(counts.sum()), int(np.count_nonzero(counts))
    return ViewMoments(n_rows, n_groups, mean, mean, between + within, between - weighted)


def _fill(n_folds: int, start: int, rows: Rows, codes: Indices) -> GroupFolds:
    if np.any(codes < 0):
        rows.check_values()
    order = np.argsort(codes, kind="stable")[np.count_nonzero(codes < 0) :]
    folds = fold_of(start + codes[order], n_folds)
    records = tuple(_of(rows, order[folds == fold], codes) for fold in range(n_folds))
    rows.require_finite(*(record.total for record in records if record is not None))
    return GroupFolds(records)


def _of(rows: Rows, members: Indices, codes: Indices) -> ViewMoments | None:
    """Read a few thousand groups at a time, since all their means would be half the input."""
    local = np.unique(codes[members], return_inverse=True)[1]
    step = max(2 * rows.rows_per_block(), min(rows.shape[1], 2048))
    edges = np.flatnonzero(np.diff(local // step)) + 1
    chunks = zip(np.split(members, edges), np.split(local % step, edges), strict=True)
    return merged(_of_chunk(replace(rows, subset=some), ids) for some, ids in chunks if len(some))


def _of_chunk(rows: Rows, codes: Indices) -> ViewMoments:
    summary = unchecked_means(rows, codes, int(codes[-1]) + 1)
    residuals = Residuals(rows, codes, len(summary.counts), summary.means)
    return views_of_groups(summary, *within_scatter(residuals, 1 / (summary.counts - 1), codes))
