"""A bounded sample of each class's rows, and fingerprints that recognise a row."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from .._blocks.groups import rows_by_group
from .._blocks.products import centred_products
from .._blocks.records import ON_HOST, stored
from .._blocks.rows import Rows, Table, result_dtype
from ..backends import HOST, Array, HostArray, Indices, Mask, backend_of, move

_GOLDEN_RATIO = 0.6180339887498949
# Enough for a temperature, and for label sets at up to 99.9%.
_CALIBRATION_ROWS = 1024
_CALIBRATION_VALUES = 2**22


@stored
@dataclass(frozen=True)
class RowSample:
    """Some rows of each class, in order of class and then of priority.

    A row's priority depends only on its rank within its class, and the lowest are kept. So every
    split into batches gives the same sample. ``n_seen`` counts each class's rows, kept or not.
    """

    rows: Array
    codes: Indices
    priorities: HostArray = field(metadata=ON_HOST)
    weights: HostArray = field(metadata=ON_HOST)
    n_seen: Indices

    @classmethod
    def of(
        cls,
        table: Table,
        codes: Indices,
        weights: HostArray | None,
        n_classes: int,
        size: int,
        earlier: RowSample | None = None,
    ) -> RowSample:
        """Sample at most ``size`` of these rows and the earlier ones. Code -1 leaves a row out."""
        n_earlier = np.zeros(n_classes, np.intp) if earlier is None else earlier.n_seen
        chosen, priorities = choose_rows(codes, n_earlier, size)
        n_seen = n_earlier + np.bincount(codes + 1, minlength=n_classes + 1)[1:]
        weights = np.ones(len(chosen)) if weights is None else weights[chosen]
        new = cls(take_rows(table, chosen), codes[chosen], priorities, weights, n_seen)
        if earlier is None:
            return new
        xp = table.backend.xp
        both = cls(
            xp.concat([move(earlier.rows, table.backend), new.rows]),
            np.append(earlier.codes, new.codes),
            np.append(earlier.priorities, priorities),
            np.append(earlier.weights, weights),
            n_seen,
        )
        return both.first(size)

    def first(self, size: int) -> RowSample:
        """Return the sample that a smaller ``size`` would have given."""
        return self._subset(_in_turns(self.codes, self.priorities, size), self.codes, self.n_seen)

    def select(self, classes: Indices) -> RowSample:
        """Return the given classes, numbered in that order; -1 gives a new, empty one."""
        renumbered = np.full(len(self.n_seen) + 1, -1)
        renumbered[classes] = np.arange(len(classes))
        codes = renumbered[self.codes]
        return self._subset(np.flatnonzero(codes >= 0), codes, np.append(self.n_seen, 0)[classes])

    def _subset(self, kept: Indices, codes: Indices, n_seen: Indices) -> RowSample:
        rows = backend_of(self.rows).take(self.rows, kept)
        return RowSample(rows, codes[kept], self.priorities[kept], self.weights[kept], n_seen)


def calibration_size(n_features: int, n_classes: int = 1) -> int:
    """Return how many rows to calibrate on; fewer if the rows, or their scores, are very wide."""
    by_features = max(64, _CALIBRATION_VALUES // n_features)
    return min(_CALIBRATION_ROWS, by_features, max(16, _CALIBRATION_VALUES // n_classes))


def choose_rows(codes: Indices, n_earlier: Indices, size: int) -> tuple[Indices, HostArray]:
    """Return at most ``size`` rows, shared among the classes evenly, and their priorities."""
    order, starts, sizes = rows_by_group(codes)
    order = order[starts[0] :]
    ranks = np.arange(len(order)) - np.repeat(starts - starts[0] - n_earlier[: len(sizes)], sizes)
    # Multiples of the golden ratio spread evenly over [0, 1), whatever the order of the rows.
    priorities = ranks * _GOLDEN_RATIO % 1
    if len(order) > 4 * size:
        # Their gaps are below 2 / n, so this cheap filter keeps each class's lowest.
        rising = np.sort(sizes)
        filled = np.cumsum(rising) + rising * np.arange(len(sizes))[::-1]
        n_whole = int(np.searchsorted(filled, size))
        turns = (size - rising[:n_whole].sum()) / (len(sizes) - n_whole) + 2
        is_low = priorities * np.repeat(sizes, sizes) <= 2 * turns
        order, priorities = order[is_low], priorities[is_low]
    kept = _in_turns(codes[order], priorities, size)
    return order[kept], priorities[kept]


def _in_turns(codes: Indices, priorities: HostArray, size: int) -> Indices:
    """Let the classes take turns at picking their next row, until ``size`` are picked."""
    order = np.lexsort((priorities, codes))
    if len(order) <= size:
        return order
    turns = np.arange(len(order)) - np.searchsorted(codes[order], codes[order])
    return order[np.sort(np.argsort(turns, kind="stable")[:size])]


def take_rows(table: Table, chosen: Indices) -> Array:
    """Return the given distinct rows as a dense array on the backend, from one read."""
    dtype = result_dtype(table, table.backend)
    if isinstance(table, Rows):
        return _dense_rows(table, chosen, dtype)
    is_chosen = np.zeros(table.shape[0], bool)
    is_chosen[chosen] = True
    rows = table.backend.xp.concat(table.reduce(partial(_take_part, dtype), _joined, is_chosen))
    if np.all(np.diff(chosen) > 0):
        return rows
    return table.backend.take(rows, np.argsort(np.argsort(chosen)))


def _take_part(dtype: Any, rows: Rows, is_chosen: Mask) -> list[Array]:
    return [_dense_rows(rows, np.flatnonzero(is_chosen), dtype)] if is_chosen.any() else []


def _dense_rows(rows: Rows, chosen: Indices, dtype: Any) -> Array:
    step = rows.rows_per_block()
    parts = [slice(start, min(start + step, len(chosen))) for start in range(0, len(chosen), step)]
    blocks = rows.blocks(chosen[where] for where in parts)
    if len(parts) == 1:
        (block,) = blocks
        return rows.backend.asarray(block, dtype)
    dense = rows.backend.zeros((len(chosen), rows.shape[1]), dtype)
    for where, block in zip(parts, blocks, strict=True):
        dense[where, :] = rows.backend.asarray(block, dtype)
    return dense


def _joined(first: list[Array], second: list[Array]) -> list[Array]:
    return first + second


def fingerprints(table: Table) -> HostArray:
    """Return a hash of each row: equal for equal rows, and almost never otherwise.

    It also refuses NaN and infinity.
    """
    return np.concatenate(table.reduce(_fingerprint_part, _joined))


def _fingerprint_part(rows: Rows) -> list[HostArray]:
    n_features, xp = rows.shape[1], rows.backend.xp
    # NumPy keeps this generator's stream fixed, so stored fingerprints stay comparable.
    directions = np.random.RandomState(0).uniform(1, 2, (n_features, 2))
    rows = replace(rows, in_float64=True)
    blocks = centred_products(rows, np.zeros(n_features), directions)
    products = move(xp.concat([block for block, _ in blocks]), HOST, np.float64)
    rows.require_finite(products)
    # The last bits depend on the order of a sum, so they are rounded off.
    bits = ((products + 0.0).view(np.uint64) + np.uint64(2**11)) >> np.uint64(12)
    return [bits[:, 0] * np.uint64(0x9E3779B97F4A7C15) + bits[:, 1]]


def first_copies(marks: HostArray, codes: Indices) -> Indices:
    """Return, for each row, the first row with the same fingerprint and class."""
    keys = marks + codes.astype(np.uint64) * np.uint64(0xC2B2AE3D27D4EB4F)
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    copies: Indices = first[inverse]
    return copies
