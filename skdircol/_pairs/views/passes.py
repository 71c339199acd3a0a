"""The passes over the rows that give the moments of each fold."""

from functools import partial, reduce

import numpy as np

from ..._blocks.dask_rows import DaskRows
from ..._blocks.groups import GroupMeans, Residuals, group_means, unchecked_means
from ..._blocks.memory import threads_that_fit
from ..._blocks.products import centred_products
from ..._blocks.records import add_sums
from ..._blocks.rows import Rows, Table, count_bytes
from ...backends import Array, Backend, HostArray, Indices, move
from ...backends._threads import map_in_threads
from .moments import (
    CellFolds,
    GroupFolds,
    ViewMoments,
    cell_weights,
    merged,
    symmetric_outer,
    views_of_groups,
)


def paired_folds(
    first: Table, second: Table, folds: Indices, n_folds: int, *, pooled: bool
) -> GroupFolds:
    """Return the moments of two tables that are paired row by row, given each row's fold."""
    return first.reduce(partial(_fill_paired, pooled, n_folds), GroupFolds.merge, second, folds)


def grouped_folds(table: Table, groups: Indices, folds: Indices, n_folds: int) -> GroupFolds:
    """Return the moments of groups that each lie in one fold. Group -1 is left out."""
    codes = np.where(groups < 0, -1, groups * n_folds + folds)
    fill = partial(_fill_grouped, n_folds)
    if not isinstance(table, DaskRows):
        return table.reduce(fill, GroupFolds.merge, codes)
    # A group is brought into one block, unless it is larger than a block: it may not fit a worker.
    is_large = (groups >= 0) & (np.bincount(groups + 1)[groups + 1] > max(table.data.chunks[0]))
    parts = []
    if is_large.any():
        parts.append(_large_group_folds(table, np.where(is_large, codes, -1), n_folds))
        table, codes = table.select(np.flatnonzero(~is_large)), codes[~is_large]
    if len(codes):
        table, codes = table.grouped(codes)
        parts.append(table.reduce(fill, GroupFolds.merge, codes))
    return reduce(GroupFolds.merge, parts)


def cell_folds(residuals: Residuals, cells: GroupMeans, n_folds: int) -> CellFolds:
    """Return the moments of groups that the folds cut, given the means of their cells."""
    weights = cell_weights(cells.counts, n_folds)
    folds = np.arange(len(weights)) % n_folds
    sums = residuals.reduce(partial(_fill_scatters, n_folds, folds, weights), add_sums)
    # A group of one row has no pair, and is left out.
    paired = GroupMeans(cells.counts * (weights > 0), cells.means)
    return CellFolds(paired, within=sums[::2], weighted=sum(sums[1::2]))


def sum_of_squares(centre: Array, rows: Rows) -> float:
    """Return the sum of the rows' squared distances from a centre."""
    backend = rows.backend
    blocks = centred_products(rows, centre, np.zeros((rows.shape[1], 1)), with_norms=True)
    total = sum(backend.xp.sum(backend.asarray(norms, backend.float64)) for _, norms in blocks)
    rows.require_finite(total)
    return float(total)


def _fill_paired(
    pooled: bool, n_folds: int, first: Rows, second: Rows, folds: Indices
) -> GroupFolds:
    (n_rows, d), parts = first.shape, []
    # A thread holds two blocks of each view, its d x d sums, and its result for each fold.
    block_bytes = count_bytes(first, tall_height(first.backend, d) * d)
    bytes_each = 4 * block_bytes + 8.0 * d**2 * (6 + 2 * n_folds)
    n_threads = threads_that_fit(first.backend, n_rows * d, bytes_each)
    # A part needs many rows to pay for its own d x d sums.
    n_parts = max(1, min(n_threads, n_rows // (4 * d * n_folds)))
    for fold in range(n_folds):
        members = np.array_split(np.flatnonzero(folds == fold), n_parts)
        parts += [(fold, rows) for rows in members if len(rows)]
    results = map_in_threads(
        lambda part: _paired_moments(first, second, part[1], pooled),
        parts,
        n_threads if n_parts == n_threads else 1,
    )
    records: list[ViewMoments | None] = [None] * n_folds
    for (fold, _), moments in zip(parts, results, strict=True):
        records[fold] = merged([records[fold], moments])
    return GroupFolds(tuple(records))


def _paired_moments(first: Rows, second: Rows, members: Indices, pooled: bool) -> ViewMoments:
    """Get both covariances from the Gram matrices of the views' sum and of their difference.

    Those are symmetric products, and so cost half as much as one between the views.
    """
    backend, xp, float64 = first.backend, first.backend.xp, first.backend.float64
    dtype = xp.result_type(first.dtype, second.dtype)
    n, d = len(members), first.shape[1]
    parts = _tall_blocks(first, members)
    sums, grams = backend.zeros((2, d)), [backend.zeros((d, d)) for _ in range(2 if pooled else 3)]
    origin = None
    for a, b in zip(first.blocks(parts), second.blocks(parts), strict=True):
        a, b = backend.asarray(a, dtype), backend.asarray(b, dtype)
        if origin is None:  # a rough mean, so that no large offset enters the products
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
    first.require_finite(xp.stack([xp.linalg.trace(gram) for gram in grams]), partner=second)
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


def _fill_grouped(n_folds: int, rows: Rows, codes: Indices) -> GroupFolds:
    if np.any(codes < 0):
        rows.check_values()
    order = np.argsort(codes, kind="stable")[np.count_nonzero(codes < 0) :]
    folds = codes[order] % n_folds
    records = tuple(_grouped_moments(rows, order[folds == fold], codes) for fold in range(n_folds))
    rows.require_finite(*(record.total for record in records if record is not None))
    return GroupFolds(records)


def _grouped_moments(rows: Rows, members: Indices, codes: Indices) -> ViewMoments | None:
    """Read a few thousand groups at a time, since all their means would be half the input."""
    local = np.unique(codes[members], return_inverse=True)[1]
    step = max(2 * rows.rows_per_block(), min(rows.shape[1], 2048))
    edges = np.flatnonzero(np.diff(local // step)) + 1
    chunks = zip(np.split(members, edges), np.split(local % step, edges), strict=True)
    return merged(_chunk_moments(rows.select(some), ids) for some, ids in chunks if len(some))


def _chunk_moments(rows: Rows, codes: Indices) -> ViewMoments:
    summary = unchecked_means(rows, codes, int(codes[-1]) + 1)
    weights, members = 1 / (summary.counts - 1), np.arange(len(codes))
    return views_of_groups(summary, *_within_scatter(rows, members, codes, summary.means, weights))


def _large_group_folds(table: Table, codes: Indices, n_folds: int) -> GroupFolds:
    """Read a few groups where they lie: once for their means, and once for their scatter."""
    present = np.unique(codes[codes >= 0])
    groups, folds = np.where(codes < 0, -1, np.searchsorted(present, codes)), present % n_folds
    summary = group_means(table, groups, len(present))
    in_folds = [np.flatnonzero(folds == fold) for fold in range(n_folds)]
    fill = partial(_fill_scatters, n_folds, folds, 1 / (summary.counts - 1))
    sums = Residuals(table, groups, len(present), summary.means).reduce(fill, add_sums)
    records = (
        views_of_groups(summary.select(some), plain, weighted) if len(some) else None
        for some, plain, weighted in zip(in_folds, sums[::2], sums[1::2], strict=True)
    )
    return GroupFolds(tuple(records))


def _fill_scatters(
    n_folds: int, folds: Indices, weights: HostArray, residuals: Residuals
) -> tuple[Array, ...]:
    """Return each fold's plain and weighted scatter in turn, given each code's fold and weight."""
    rows, codes = residuals.rows, residuals.codes
    sums: list[Array] = []
    for fold in range(n_folds):
        members = np.flatnonzero((codes >= 0) & (folds[codes] == fold))
        sums += _within_scatter(rows, members, codes, residuals.centres, weights)
    rows.require_finite(sum(sums))
    return tuple(sums)


def _within_scatter(
    rows: Rows, members: Indices, codes: Indices, centres: Array | None, weights: HostArray
) -> tuple[Array, Array]:
    """Return the scatter of some rows about the centres of their codes, plain and weighted."""
    backend, d = rows.backend, rows.shape[1]
    plain, weighted = backend.zeros((d, d)), backend.zeros((d, d))
    centres = None if centres is None else move(centres, backend, rows.dtype)
    parts = _tall_blocks(rows, members)
    for part, block in zip(parts, rows.blocks(parts), strict=True):
        if centres is not None:
            block -= backend.take(centres, codes[part])
        scatter = backend.asarray(backend.gram(block), backend.float64)
        factors = weights[codes[part]]
        plain += scatter
        if np.all(factors == factors[0]):
            weighted += float(factors[0]) * scatter
        else:
            block *= backend.asarray(factors**0.5, block.dtype)[:, None]
            weighted += backend.asarray(backend.gram(block), backend.float64)
    return plain, weighted


def _tall_blocks(rows: Rows, members: Indices) -> list[Indices]:
    height = tall_height(rows.backend, rows.shape[1])
    return np.array_split(members, -(-len(members) // height)) if len(members) else []


def tall_height(backend: Backend, d: int) -> int:
    """Return so many rows that adding up the d x d results of blocks is cheap next to products."""
    return max(3 * max(1, backend.block_size // d), min(2 * d, 4096))
