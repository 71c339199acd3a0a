"""Rows by group: the first pass finds the group means, and the second reads the residuals.

Both read 3-D stacks of groups, so that one batched product or sum serves many groups.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, Protocol, TypeAlias, TypeVar

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from ..backends._base import Array, Backend, Indices
from ..backends._select import backend_of, move
from .records import add_sums, stored
from .rows import Rows, Table


@dataclass(frozen=True)
class Stack:
    """``values[g, r]`` is row ``index[g, r]`` of group ``groups[g]``; it may be written to."""

    groups: Indices
    index: Indices
    values: Array


def plan_stacks(codes: Indices, max_rows: int, max_groups: int) -> list[tuple[Indices, Indices]]:
    """List the groups and row index of each stack. Rows with a negative code are left out."""
    sizes = np.bincount(codes + 1)
    # Narrow keys get NumPy's radix sort.
    order = np.argsort((codes + 1).astype(np.min_scalar_type(len(sizes))), kind="stable")
    starts, sizes = np.cumsum(sizes)[:-1], sizes[1:]
    by_size = np.argsort(sizes, kind="stable")
    sizes = sizes[by_size]
    edges = [0, *(np.flatnonzero(sizes[1:] != sizes[:-1]) + 1).tolist(), len(sizes)]
    plan = []
    for first, last in pairwise(edges if len(sizes) else []):
        size = int(sizes[first])
        step = max(1, min(max_rows // max(size, 1), max_groups))
        for start in range(first, last, step):
            groups = by_size[start : min(start + step, last)]
            for offset in range(0, size, max_rows):
                ranks = np.arange(offset, min(offset + max_rows, size))
                plan.append((groups, order[starts[groups][:, None] + ranks]))
    return plan


def read_stacks(
    rows: Rows, codes: Indices, *, row_width: int = 0, group_width: int = 1
) -> Iterator[Stack]:
    """Yield stacks that fit in a block, as does a result of the given width per row or group."""
    max_groups = max(1, rows.backend.block_size // group_width)
    plan = plan_stacks(codes, rows.rows_per_block(row_width), max_groups)
    blocks = rows.blocks(index.ravel() for _, index in plan)
    for block, (groups, index) in zip(blocks, plan, strict=True):
        yield Stack(groups, index, rows.backend.xp.reshape(block, (*index.shape, rows.shape[1])))


@stored
@dataclass(frozen=True)
class GroupMeans:
    """Counts, on the host, and means. The mean of an empty group is zero."""

    counts: Indices
    means: Array

    def merge(self, other: GroupMeans) -> GroupMeans:
        counts = self.counts + other.counts
        share = backend_of(self.means).asarray(other.counts / np.maximum(counts, 1))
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


def group_means(table: Table, codes: Indices, n_groups: int) -> GroupMeans:
    """Average the rows of each code, and refuse them if they are not finite."""
    return table.reduce(partial(_checked_means, n_groups), GroupMeans.merge, codes)


def unchecked_means(rows: Rows, codes: Indices, n_groups: int) -> GroupMeans:
    """Average local rows, for a caller that checks its own result later."""
    backend = rows.backend
    counts = np.bincount(codes + 1, minlength=n_groups + 1)[1:]
    sums = (_sparse_sums if rows.is_sparse else _dense_sums)(backend, rows, codes, n_groups)
    return GroupMeans(counts, sums / backend.asarray(np.maximum(counts, 1.0))[:, None])


def _checked_means(n_groups: int, rows: Rows, codes: Indices) -> GroupMeans:
    summary = unchecked_means(rows, codes, n_groups)
    rows.require_finite(summary.means)
    return summary


def _dense_sums(backend: Backend, rows: Rows, codes: Indices, n_groups: int) -> Array:
    xp, float64 = backend.xp, backend.float64
    sums = backend.zeros((n_groups, rows.shape[1]))
    for stack in read_stacks(rows, codes):
        # Summing differences from one of the group's own rows keeps float32 exact enough.
        values = stack.values
        anchors = xp.astype(values[:, 0, :], float64, copy=True)
        values -= backend.asarray(anchors, values.dtype)[:, None, :]
        differences = backend.asarray(xp.sum(values, axis=1), float64)
        backend.add_rows(sums, stack.groups, values.shape[1] * anchors + differences)
    return sums


def _sparse_sums(backend: Backend, rows: Rows, codes: Indices, n_groups: int) -> Array:
    sums = np.zeros((n_groups + 1, rows.shape[1]))
    for where, block in rows.sparse_blocks():
        height = block.shape[0]
        members = scipy.sparse.csr_array(
            (np.ones(height), (codes[where] + 1, np.arange(height))), shape=(n_groups + 1, height)
        )
        part = (members @ block).tocoo()
        sums[part.row, part.col] += part.data
    return backend.asarray(sums[1:])


R = TypeVar("R")


class Sums(Protocol):
    """Running sums over stacks, and the width of what they make of each row and each group."""

    row_width: int
    group_width: int

    def add(self, stack: Stack) -> None: ...

    def totals(self) -> tuple[Array, ...]: ...


StartSums: TypeAlias = Callable[["Residuals"], Sums]


@dataclass(frozen=True)
class Residuals:
    """Rows, their groups, and the centre of each group.

    A sketch hands over rows that are centred already. They stand for the originals only in sums
    of products, so it also gives what stands for their squared norms. ``weights`` hold for sums
    of squares only.
    """

    table: Table
    codes: Indices
    n_groups: int
    centres: Array | None
    squared_norms: Array | None = None
    weights: NDArray[Any] | None = None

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
        self, *, row_width: int = 0, group_width: int = 1, codes: Indices | None = None
    ) -> Iterator[Stack]:
        """Yield centred stacks; ``codes`` may leave rows out with -1."""
        rows, backend = self.rows, self.table.backend
        centres = None if self.centres is None else move(self.centres, backend, rows.dtype)
        codes = self.codes if codes is None else codes
        for stack in read_stacks(rows, codes, row_width=row_width, group_width=group_width):
            values = stack.values
            if centres is not None:
                values -= backend.take(centres, stack.groups)[:, None, :]
            if self.weights is not None:
                values *= backend.asarray(self.weights[stack.index] ** 0.5, rows.dtype)[..., None]
            yield stack


def _fill_part(
    fill: Callable[[Residuals], R],
    n_groups: int,
    centres: Array | None,
    squared_norms: Array | None,
    rows: Rows,
    codes: Indices,
    weights: NDArray[Any] | None = None,
) -> R:
    return fill(Residuals(rows, codes, n_groups, centres, squared_norms, weights))


def _sum_part(starts: tuple[StartSums, ...], residuals: Residuals) -> tuple[Array, ...]:
    running = [start(residuals) for start in starts]
    row_width = max(sums.row_width for sums in running)
    group_width = max(sums.group_width for sums in running)
    for stack in residuals.stacks(row_width=row_width, group_width=group_width):
        for sums in running:
            sums.add(stack)
    return tuple(total for sums in running for total in sums.totals())
