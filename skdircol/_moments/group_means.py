"""The count and mean of each group: the first pass of every fit."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy.sparse

from .._moments.records import stored
from ..backends._base import Array, Backend, Indices
from ..backends._select import backend_of
from .rows import Rows, Table
from .stacks import read_stacks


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
    return table.reduce(partial(_fill, n_groups), GroupMeans.merge, codes)


def unchecked_means(rows: Rows, codes: Indices, n_groups: int) -> GroupMeans:
    """Average local rows, for a caller that checks its own result later."""
    backend = rows.backend
    counts = np.bincount(codes + 1, minlength=n_groups + 1)[1:]
    sums = (_sparse_sums if rows.is_sparse else _dense_sums)(backend, rows, codes, n_groups)
    return GroupMeans(counts, sums / backend.asarray(np.maximum(counts, 1.0))[:, None])


def _fill(n_groups: int, rows: Rows, codes: Indices) -> GroupMeans:
    summary = unchecked_means(rows, codes, n_groups)
    rows.require_finite(summary.means)
    return summary


def _dense_sums(backend: Backend, rows: Rows, codes: Indices, n_groups: int) -> Array:
    xp, wide = backend.xp, backend.wide
    sums = backend.zeros((n_groups, rows.shape[1]))
    for stack in read_stacks(rows, codes):
        # Summing differences from one of the group's own rows keeps float32 exact enough.
        values = stack.values
        anchors = xp.astype(values[:, 0, :], wide, copy=True)
        values -= backend.asarray(anchors, values.dtype)[:, None, :]
        differences = backend.asarray(xp.sum(values, axis=1), wide)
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
