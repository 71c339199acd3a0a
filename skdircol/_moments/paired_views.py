"""The pass over two matrices whose rows are views of the same things."""

from __future__ import annotations

from functools import partial

import numpy as np

from ..backends._base import Indices
from .rows import Rows, Table
from .view_moments import GroupFolds, ViewMoments, fold_of, symmetric_outer


def paired_folds(
    first: Table, second: Table, *, pooled: bool, n_folds: int, start: int
) -> GroupFolds:
    """Return the moments of each fold; ``start`` pairs came in earlier batches."""
    folds = fold_of(start + np.arange(first.shape[0]), n_folds)
    return first.reduce(partial(_fill, pooled, n_folds), GroupFolds.merge, second, folds)


def _fill(pooled: bool, n_folds: int, first: Rows, second: Rows, folds: Indices) -> GroupFolds:
    members = [np.flatnonzero(folds == fold) for fold in range(n_folds)]
    return GroupFolds(
        tuple(_of(first, second, rows, pooled) if len(rows) else None for rows in members)
    )


def _of(first: Rows, second: Rows, members: Indices, pooled: bool) -> ViewMoments:
    backend, xp, wide = first.backend, first.backend.xp, first.backend.wide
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
            grams[2] += backend.asarray(backend.gram(a), wide)
        a += a
        a += b
        # Now a is the sum of the two centred views, and b their difference.
        ones = xp.ones_like(a[:, 0])
        for i, block in enumerate((a, b)):
            sums[i, :] += backend.asarray(ones @ block, wide)
            grams[i] += backend.asarray(backend.gram(block), wide)
    first.require_finite(*grams, partner=second)
    origin = backend.asarray(origin, wide)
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
