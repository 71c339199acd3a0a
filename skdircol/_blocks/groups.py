"""Rows by group: the first pass finds the group means, and the second reads the residuals.

Both read 3-D stacks of groups, so that one batched product or sum serves many groups.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol, TypeAlias, TypeVar

import numpy as np
import scipy.sparse

from ..backends import HOST, Array, HostArray, Indices, backend_of, move
from ..backends._threads import RESULTS_AHEAD, map_in_threads
from .memory import require_memory, threads_that_fit
from .records import ON_HOST, add_sums, stored
from .rows import Rows, Table, count_bytes

# On a device, groups down to this share of the largest one's size are padded to share its stack.
_LEAST_FILL = 0.7
# Rows are read without centring if their squared norms are at most this many class variances.
_NEAR_ORIGIN = 32
# Longer float32 running sums would lose more than the last digit of a mean.
_ROWS_PER_SUM = 128
_GOLDEN_RATIO = 0.6180339887498949


@dataclass(frozen=True)
class Stack:
    """``values[g, r]`` is row ``index[g, r]`` of group ``groups[g]``; it may be written to.

    A padded group repeats its first row with weight 0. ``weights`` is None if all are 1.
    """

    groups: Indices
    index: Indices
    values: Array
    weights: HostArray | None = None


def rows_by_code(codes: Indices) -> tuple[Indices, Indices, Indices]:
    """Return the rows in order of their code, and each group's start and size. -1 is no group."""
    sizes = np.bincount(codes + 1)
    # Narrow keys get NumPy's radix sort.
    order = np.argsort((codes + 1).astype(np.min_scalar_type(len(sizes))), kind="stable")
    return order, np.cumsum(sizes)[:-1], sizes[1:]


def count_by_code(codes: Indices, n_groups: int = 0, weights: HostArray | None = None) -> HostArray:
    """Return the rows, or their total weight, in each group. Code -1 is no group."""
    return np.bincount(codes + 1, weights, minlength=n_groups + 1)[1:]


def number_parts(codes: Indices, groups: Indices) -> Indices:
    """Number the parts from 0. A part is the rows of one group that have one code."""
    return np.unique(groups * (codes.max() + 2) + codes, return_inverse=True)[1]


def count_groups(codes: Indices, groups: Indices | None, n_classes: int = 0) -> Indices:
    """Return the number of groups in each class. By default each row is one."""
    if groups is not None:
        codes = codes[np.unique(groups * (codes.max() + 2) + codes, return_index=True)[1]]
    return count_by_code(codes, n_classes)


def ranks_in_groups(codes: Indices) -> Indices:
    """Return, for each code, how often it has come before, in reading order."""
    shifted = codes.ravel() + 1  # so that -1 counts as a group too
    order, starts, _ = rows_by_code(shifted)
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order)) - starts[shifted[order]]
    return ranks.reshape(codes.shape)


def deal_groups_to_folds(codes: Indices, groups: Indices | None, n_folds: int) -> Indices:
    """Return a fold for each row, dealing class after class. A group follows its first row."""
    ids = np.arange(len(codes)) if groups is None else groups
    _, firsts, places = np.unique(ids, return_index=True, return_inverse=True)
    return np.asarray((np.argsort(np.lexsort((firsts, codes[firsts]))) % n_folds)[places])


def evenly_spread(positions: Indices) -> HostArray:
    """Map positions to [0, 1), so that any run of them covers it evenly and no period shows."""
    turns = positions * _GOLDEN_RATIO
    return np.asarray(turns - np.floor(turns))  # 20 times as fast as % 1


def plan_stacks(
    codes: Indices, max_rows: int, max_groups: int, least_fill: float = 1.0
) -> list[tuple[Indices, Indices]]:
    """List the groups and row index of each stack. Rows with a negative code are left out.

    Groups share a stack if the smaller has at least ``least_fill`` of the larger one's rows.
    """
    order, starts, sizes = rows_by_code(codes)
    # A few small groups of one size make one stack. This saves a few-shot fit the loop below.
    if 0 < len(sizes) <= max_groups and 0 < sizes.min() == sizes.max() <= max_rows / len(sizes):
        return [(np.arange(len(sizes)), order[starts[0] :].reshape(len(sizes), -1))]
    by_size = np.argsort(sizes, kind="stable")
    rising, plan = sizes[by_size], []
    first = int(np.count_nonzero(sizes == 0))
    while first < len(rising):
        size = int(rising[first])
        last = int(np.searchsorted(rising, int(size / least_fill), side="right"))
        step = max(1, min(max_rows // int(rising[last - 1]), max_groups))
        for start in range(first, last, step):
            groups = by_size[start : min(start + step, last)]
            height = int(sizes[groups[-1]])
            for offset in range(0, height, max_rows):
                ranks = np.arange(offset, min(offset + max_rows, height))
                ranks = np.where(ranks < sizes[groups][:, None], ranks, 0)
                plan.append((groups, order[starts[groups][:, None] + ranks]))
        first = last
    return plan


def read_stacks(
    rows: Rows,
    codes: Indices,
    weights: HostArray | None = None,
    *,
    row_width: int = 0,
    group_width: int = 1,
    pad: bool = False,
) -> Iterator[Stack]:
    """Yield stacks that fit in a block, as does a result of the given width per row or group.

    ``pad`` allows fewer, padded stacks on a device, where each stack costs kernel launches.
    """
    max_groups = max(1, rows.backend.block_size // group_width)
    least_fill = _LEAST_FILL if pad and rows.backend.xp is not np else 1.0
    plan = plan_stacks(codes, rows.rows_per_block(row_width), max_groups, least_fill)
    blocks = rows.blocks(index.ravel() for _, index in plan)
    for block, (groups, index) in zip(blocks, plan, strict=True):
        stack_weights = None if weights is None else weights[index]
        # Padding repeats a group's first row. Only the first, smallest group need be checked.
        if index.shape[1] > 1 and index[0, -1] == index[0, 0]:
            is_row = (index != index[:, :1]) | (np.arange(index.shape[1]) == 0)
            stack_weights = is_row * (1.0 if stack_weights is None else stack_weights)
        values = rows.backend.xp.reshape(block, (*index.shape, rows.shape[1]))
        yield Stack(groups, index, values, stack_weights)


def can_read_in_order(rows: Rows, codes: Indices, n_groups: int) -> bool:
    """Tell whether to sum host rows where they lie, which saves gathering and centring them.

    Such sums lose digits if the rows are far from the origin, next to their groups' spread.
    """
    data = rows.data
    if not (
        isinstance(data, np.ndarray)
        and rows.backend is HOST
        and rows.subset is None
        and data.flags.c_contiguous
        and data.dtype == rows.dtype
        and data.size > HOST.block_size
        and data.shape[1] >= 64
        and n_groups <= 1024
    ):
        return False
    order, starts, sizes = rows_by_code(codes)
    if (sizes < 2).any() or starts[0] > 0:
        return False
    first, last = data[order[starts]], data[order[starts + sizes - 1]]
    variances = np.vecdot(first - last, first - last) / 2
    return bool(np.all(np.vecdot(first, first) < _NEAR_ORIGIN * variances))


def sums_by_group(block: Any, codes: Indices, n_groups: int) -> Any:
    """Sum the rows of a host block by their code, as a product with a sparse indicator matrix."""
    entries = np.ones(len(codes), block.dtype), codes, np.arange(len(codes) + 1)
    return scipy.sparse.csc_array(entries, shape=(n_groups, len(codes))) @ block


@stored
@dataclass(frozen=True)
class GroupMeans:
    """Counts, on the host, and means. A count is a sum of weights. An empty group's mean is 0."""

    counts: HostArray = field(metadata=ON_HOST)
    means: Array

    @property
    def divisors(self) -> HostArray:
        """The counts, with 1 for an empty group."""
        return np.where(self.counts > 0, self.counts, 1.0)

    def merge(self, other: GroupMeans) -> GroupMeans:
        counts = self.counts + other.counts
        share = backend_of(self.means).asarray(other.counts / np.where(counts > 0, counts, 1))
        return GroupMeans(counts, self.means + share[:, None] * (other.means - self.means))

    def select(self, groups: Indices) -> GroupMeans:
        """Return the given groups, in that order; -1 gives a new, empty one."""
        return GroupMeans(np.append(self.counts, 0)[groups], select_rows(self.means, groups))

    def centre(self) -> Array:
        """Return the mean of all rows."""
        return backend_of(self.means).asarray(self.counts / self.counts.sum()) @ self.means


def select_rows(A: Array, groups: Indices) -> Array:
    """Return the given rows of ``A``; -1 gives zeros."""
    backend = backend_of(A)
    padded = backend.xp.concat([backend.zeros((1, A.shape[1]), A.dtype), A])
    return backend.take(padded, groups + 1)


def group_means(
    table: Table, codes: Indices, n_groups: int, weights: HostArray | None = None
) -> GroupMeans:
    """Average the rows of each code, and refuse them if they are not finite."""
    require_memory(
        table.backend,
        32.0 * n_groups * table.shape[1],
        f"The means of {n_groups:,} groups and {table.shape[1]:,} features",
        "Keep fewer classes or features.",
    )
    aligned = [codes] if weights is None else [codes, weights]
    return table.reduce(partial(_checked_means, n_groups), GroupMeans.merge, *aligned)


def unchecked_means(
    rows: Rows, codes: Indices, n_groups: int, weights: HostArray | None = None
) -> GroupMeans:
    """Average local rows, for a caller that checks its own result later."""
    counts = count_by_code(codes, n_groups, weights)
    if rows.is_sparse:
        sums = _sparse_sums(rows, codes, n_groups, weights)
    elif weights is None and can_read_in_order(rows, codes, n_groups):
        sums = _sums_in_row_order(rows, codes, counts)
    else:
        sums = _stacked_sums(rows, codes, n_groups, weights)
    divisors = rows.backend.asarray(np.where(counts > 0, counts, 1.0))
    return GroupMeans(counts, sums / divisors[:, None])


def _checked_means(
    n_groups: int, rows: Rows, codes: Indices, weights: HostArray | None = None
) -> GroupMeans:
    summary = unchecked_means(rows, codes, n_groups, weights)
    rows.require_finite(summary.means)
    return summary


def _sums_in_row_order(rows: Rows, codes: Indices, counts: HostArray) -> HostArray:
    step = min(_ROWS_PER_SUM * len(codes) // int(counts.max()), 4 * rows.rows_per_block())
    bytes_each = RESULTS_AHEAD * rows.data.itemsize * len(counts) * rows.shape[1]
    parts = map_in_threads(
        lambda where: sums_by_group(rows.data[where], codes[where], len(counts)),
        rows.slices(step),
        threads_that_fit(rows.backend, rows.data.size, bytes_each),
    )
    return sum(parts, np.zeros((len(counts), rows.shape[1])))


def _stacked_sums(rows: Rows, codes: Indices, n_groups: int, weights: HostArray | None) -> Array:
    backend, xp, float64 = rows.backend, rows.backend.xp, rows.backend.float64
    sums = backend.zeros((n_groups, rows.shape[1]))
    for stack in read_stacks(rows, codes, weights, pad=True):
        # Sum the differences from each group's first row: they are small, so float32 loses little.
        values, sizes = stack.values, stack.values.shape[1]
        anchors = xp.astype(values[:, 0, :], float64, copy=True)
        values -= backend.asarray(anchors, values.dtype)[:, None, :]
        if stack.weights is not None:
            sizes = backend.asarray(stack.weights.sum(axis=1, keepdims=True))
        if weights is not None:
            values *= backend.asarray(stack.weights, values.dtype)[..., None]
        differences = backend.asarray(xp.sum(values, axis=1), float64)
        backend.add_rows(sums, stack.groups, sizes * anchors + differences)
    return sums


def _sparse_sums(rows: Rows, codes: Indices, n_groups: int, weights: HostArray | None) -> Array:
    sums = np.zeros((n_groups + 1, rows.shape[1]))
    weights = np.ones(len(codes)) if weights is None else weights
    for where, block in rows.sparse_blocks():
        height = block.shape[0]
        members = scipy.sparse.csr_array(
            (weights[where], (codes[where] + 1, np.arange(height))), shape=(n_groups + 1, height)
        )
        part = (members @ block).tocoo()
        sums[part.row, part.col] += part.data
    return rows.backend.asarray(sums[1:])


R = TypeVar("R")


class Sums(Protocol):
    """Running sums by group, and the width of what they make of each row and each group.

    Threads may add stacks of different groups at once.
    """

    row_width: int
    group_width: int

    def add(self, stack: Stack) -> None: ...

    def totals(self) -> tuple[Array, ...]: ...


StartSums: TypeAlias = Callable[["Residuals"], Sums]


@dataclass(frozen=True)
class Residuals:
    """Rows, their groups, and the centre of each group.

    A weighted residual is scaled by the root of its weight, so that sums of squares are weighted.
    The rows of a sketch are centred already, so ``centres`` is None. They give the right sums of
    products but are not the original rows, so ``squared_norms`` comes with them.
    """

    table: Table
    codes: Indices
    n_groups: int
    centres: Array | None
    squared_norms: Array | None = None
    weights: HostArray | None = None

    def reduce(self, fill: Callable[[Residuals], R], merge: Callable[[R, R], R]) -> R:
        """Merge ``fill(residuals)`` over the parts of the table."""
        on_part = partial(_fill_part, fill, self.n_groups, self.centres, self.squared_norms)
        aligned = [self.codes] if self.weights is None else [self.codes, self.weights]
        return self.table.reduce(on_part, merge, *aligned)

    def sum(self, *starts: StartSums) -> tuple[Array, ...]:
        """Feed several running sums in one pass, and return all their totals in order."""
        return self.reduce(partial(_sum_part, starts), add_sums)

    @property
    def rows(self) -> Rows:
        """The table, inside a pass."""
        assert isinstance(self.table, Rows)
        return self.table

    def stacks(
        self,
        *,
        row_width: int = 0,
        group_width: int = 1,
        codes: Indices | None = None,
        pad: bool = True,
    ) -> Iterator[Stack]:
        """Yield centred stacks, whose padding is zeros. ``codes`` may leave rows out with -1."""
        rows, backend = self.rows, self.table.backend
        centres = None if self.centres is None else move(self.centres, backend, rows.dtype)
        codes = self.codes if codes is None else codes
        for stack in read_stacks(
            rows, codes, self.weights, row_width=row_width, group_width=group_width, pad=pad
        ):
            values = stack.values
            if centres is not None:
                values -= backend.take(centres, stack.groups)[:, None, :]
            if stack.weights is not None:
                values *= backend.asarray(stack.weights**0.5, rows.dtype)[..., None]
            yield stack


def _fill_part(
    fill: Callable[[Residuals], R],
    n_groups: int,
    centres: Array | None,
    squared_norms: Array | None,
    rows: Rows,
    codes: Indices,
    weights: HostArray | None = None,
) -> R:
    return fill(Residuals(rows, codes, n_groups, centres, squared_norms, weights))


def _sum_part(starts: tuple[StartSums, ...], residuals: Residuals) -> tuple[Array, ...]:
    running = [start(residuals) for start in starts]
    row_width = max(sums.row_width for sums in running)
    group_width = max(sums.group_width for sums in running)

    def add_groups(codes: Indices) -> None:
        for stack in residuals.stacks(row_width=row_width, group_width=group_width, codes=codes):
            for sums in running:
                sums.add(stack)

    # A thread holds a few blocks, and a few indices for each row.
    rows = residuals.rows
    block_size = max(rows.backend.block_size, rows.shape[1], row_width, group_width)
    bytes_each = 4 * count_bytes(rows, block_size) + 32 * rows.shape[0]
    n_threads = threads_that_fit(rows.backend, math.prod(rows.shape), bytes_each)
    # Each thread has groups of its own, so no two write to one row of a sum.
    list(map_in_threads(add_groups, _split_by_group(residuals.codes, n_threads), n_threads))
    return tuple(total for sums in running for total in sums.totals())


def _split_by_group(codes: Indices, n_parts: int) -> list[Indices]:
    """Deal the groups to so many parts, with -1 for the others' rows. If uneven, keep one part."""
    if n_parts == 1:
        return [codes]
    sizes = count_by_code(codes)
    parts = np.argsort(np.argsort(sizes, kind="stable")) % n_parts
    if np.bincount(parts, sizes).max() > 1.5 * sizes.sum() / n_parts:
        return [codes]
    return [np.where(parts[codes] == part, codes, -1) for part in range(n_parts)]
