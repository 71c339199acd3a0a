"""Rows by group, as 3-D stacks of groups of one size.

Batched products and sums over the middle axis then serve many groups at once, in a fixed order.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ..backends._base import Array, Indices
from .rows import Rows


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
