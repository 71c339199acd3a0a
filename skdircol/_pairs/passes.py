"""The passes that fill `ViewMoments`: over two matrices, or over rows that share an id.

No pair is ever listed. With W the scatter within a group of g rows, and B the scatter of the group
means, each counted g times, ``n S = B + Σ W`` and ``n S⁺ = B - Σ W / (g - 1)``.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._data.dask_rows import DaskRows
from .._data.groups import GroupMeans, Residuals, unchecked_means
from .._data.rows import Rows, Table
from ..backends._base import Array, Indices
from ..backends._select import backend_of
from .moments import GroupFolds, ViewMoments, fold_of, merged, symmetric_outer


def paired_folds(
    first: Table, second: Table, *, pooled: bool, n_folds: int, start: int
) -> GroupFolds:
    """Return the moments of each fold; ``start`` pairs came in earlier batches."""
    folds = fold_of(start + np.arange(first.shape[0]), n_folds)
    return first.reduce(partial(_fill_paired, pooled, n_folds), GroupFolds.merge, second, folds)


def _fill_paired(
    pooled: bool, n_folds: int, first: Rows, second: Rows, folds: Indices
) -> GroupFolds:
    members = [np.flatnonzero(folds == fold) for fold in range(n_folds)]
    return GroupFolds(
        tuple(
            _paired_moments(first, second, rows, pooled) if len(rows) else None for rows in members
        )
    )


def _paired_moments(first: Rows, second: Rows, members: Indices, pooled: bool) -> ViewMoments:
    backend, xp, float64 = first.backend, first.backend.xp, first.backend.float64
    dtype = xp.result_type(first.dtype, second.dtype)
    n, d = len(members), first.shape[1]
    # Tall blocks keep the d x d additions cheap next to the products.
    parts = np.array_split(members, -(-n // max(3 * first.rows_per_block(), min(2 * d, 4096))))
    sums, grams = backend.zeros((2, d)), [backend.zeros((d, d)) for _ in range(2 if pooled else 3)]
    origin = None
    for a, b in zip(first.blocks(parts), second.blocks(parts), strict=True):
        a, b = backend.asarray(a, dtype), backend.asarray(b, dtype)
        if origin is None:
            origin = a[0, :] + xp.mean(a[:: -(-a.shape[0] // 64), :] - a[0, :], axis=0)
        b -= a
        a -= origin
        if not pooled:
            grams[2] += backend.asarray(backend.gram(a), float64)
        a += a
        a += b
        # Now a is the sum of the two centred views, and b their difference.
        ones = xp.ones_like(a[:, 0])
        for i, block in enumerate((a, b)):
            sums[i, :] += backend.asarray(ones @ block, float64)
            grams[i] += backend.asarray(backend.gram(block), float64)
    first.require_finite(*grams, partner=second)
    origin = backend.asarray(origin, float64)
    shift, half_gap = sums[0, :] / (2 * n), sums[1, :] / (2 * n)
    shared = (grams[0] - grams[1]) / 2
    if pooled:
        centring = symmetric_outer(2 * n * shift, shift)
        total, mean = (grams[0] + grams[1]) / 2 - centring, origin + shift
        return ViewMoments(2 * n, n, mean, mean, total, shared - centring)
    own, other = shift - half_gap, shift + half_gap
    total = 2 * grams[2] - symmetric_outer(2 * n * own, own)
    shared -= symmetric_outer(2 * n * own, other)
    return ViewMoments(2 * n, n, origin + own, origin + other, total, shared)


def grouped_folds(table: Table, codes: Indices, *, n_folds: int, start: int) -> GroupFolds:
    """Return the moments of each fold. Code -1 marks a row that has no partner."""
    if isinstance(table, DaskRows):
        table, codes = table.grouped(codes)
    return table.reduce(partial(_fill_grouped, n_folds, start), GroupFolds.merge, codes)


def within_scatter(
    residuals: Residuals, weights: NDArray[Any], codes: Indices
) -> tuple[Array, Array]:
    """Return ``Σ W`` and ``Σ weight · W`` over the groups of the rows whose code is not -1."""
    backend, xp, d = residuals.table.backend, residuals.table.backend.xp, residuals.table.shape[1]
    plain, weighted = backend.zeros((d, d)), backend.zeros((d, d))
    for stack in residuals.stacks(codes=codes):
        scatter = backend.asarray(backend.gram(xp.reshape(stack.values, (-1, d))), backend.float64)
        plain += scatter
        factors = weights[stack.groups]
        if np.all(factors == factors[0]):
            weighted += float(factors[0]) * scatter
        else:
            scaled = stack.values * backend.asarray(factors**0.5, stack.values.dtype)[:, None, None]
            weighted += backend.asarray(backend.gram(xp.reshape(scaled, (-1, d))), backend.float64)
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


def _fill_grouped(n_folds: int, start: int, rows: Rows, codes: Indices) -> GroupFolds:
    if np.any(codes < 0):
        rows.check_values()
    order = np.argsort(codes, kind="stable")[np.count_nonzero(codes < 0) :]
    folds = fold_of(start + codes[order], n_folds)
    records = tuple(_grouped_moments(rows, order[folds == fold], codes) for fold in range(n_folds))
    rows.require_finite(*(record.total for record in records if record is not None))
    return GroupFolds(records)


def _grouped_moments(rows: Rows, members: Indices, codes: Indices) -> ViewMoments | None:
    """Read a few thousand groups at a time, since all their means would be half the input."""
    local = np.unique(codes[members], return_inverse=True)[1]
    step = max(2 * rows.rows_per_block(), min(rows.shape[1], 2048))
    edges = np.flatnonzero(np.diff(local // step)) + 1
    chunks = zip(np.split(members, edges), np.split(local % step, edges), strict=True)
    return merged(
        _chunk_moments(replace(rows, subset=some), ids) for some, ids in chunks if len(some)
    )


def _chunk_moments(rows: Rows, codes: Indices) -> ViewMoments:
    summary = unchecked_means(rows, codes, int(codes[-1]) + 1)
    residuals = Residuals(rows, codes, len(summary.counts), summary.means)
    return views_of_groups(summary, *within_scatter(residuals, 1 / (summary.counts - 1), codes))
