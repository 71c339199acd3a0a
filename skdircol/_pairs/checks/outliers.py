"""Finding the rows that lie far from all others, for ``robust``.

A row is judged by two distances from the bulk: within its leading axes, in units of their spread,
and away from those axes. The second finds a faulty row that a strong background would hide.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from ..._blocks.memory import threads_that_fit
from ..._blocks.products import centred_products, project_on_host
from ..._blocks.rows import Rows, Table, count_bytes
from ...backends import HOST, Array, HostArray, Indices, Mask, move
from ...backends._numpy import serial_blas
from ...backends._threads import map_in_threads
from ..solving.selection import Settings
from ..views.pairs import Pairs, paired_codes, partner_means, sample_size
from .diagnostics import leading_axes, read_on_host

# An outlier's distance exceeds the median by so many robust standard deviations, and this factor.
_DEVIATIONS, _FACTOR = 6.0, 2.0
# A gross one exceeds both limits this many times.
GROSS = 3.0
# It takes so many rows to call one gross. A batch needs more, as it may show a part of the data.
_FEWEST_ROWS, _FEWEST_IN_BATCH = 20, 100
# The bulk is this share of a sample of the rows: those nearest to the median.
_BULK = 0.75
# A direction in which this share of the rows is far is a rare background, for the fit to learn.
RECURRING = 0.015
# That takes at least so many rows, of the two views together.
_FEWEST_RECURRING = 3
# Two far rows with this cosine lie in one direction, however large the rest of them is.
_COSINE = 0.95
# Far rows are compared in so many random directions, and with at most so many others.
_N_DIRECTIONS, _N_COMPARED = 48, 256


def find_outliers(views: Iterable[Table]) -> Mask:
    """Mark the rows at which any view lies far from the bulk. Their groups play no part."""
    return np.asarray(np.any([_Bulk.of(view).are_far() for view in views], axis=0))


def find_faults(pairs: Pairs, settings: Settings, *, is_batch: bool = False) -> Mask:
    """Mark the rows that a fit leaves out: all outliers, or with "auto" the gross faults."""
    robust = settings.robust
    if robust == "auto" and len(pairs.groups) >= (_FEWEST_IN_BATCH if is_batch else _FEWEST_ROWS):
        bulks = [_Bulk.of(table) for table in pairs.tables]
        by_view = [
            _gross_faults(pairs, bulks, view, settings.separate) for view in range(len(bulks))
        ]
        return np.asarray(np.any(by_view, axis=0))
    if robust == "auto" or not robust:
        return np.zeros(len(pairs.groups), bool)
    is_outlier = find_outliers(pairs.tables)
    if len(pairs.tables) == 1:
        is_outlier &= ~_in_far_group(pairs.groups, is_outlier)
    return is_outlier


@dataclass(frozen=True)
class _Bulk:
    """A centre, axes and spreads that outliers cannot move, and each row's two distances."""

    table: Table
    centre: HostArray
    axes: HostArray
    spreads: HostArray
    distances: HostArray

    @classmethod
    def of(cls, table: Table) -> Self:
        n, d = table.shape
        sample = read_on_host(table, np.arange(0, n, -(-n // max(32, sample_size(d)))))
        if not np.all(np.isfinite(sample)):
            sample = np.zeros_like(sample)  # The pass over the rows reports it.
        centre = np.median(sample, axis=0)
        lengths = np.linalg.norm(sample - centre, axis=1)
        bulk = sample[lengths <= np.quantile(lengths, _BULK)] - centre
        with serial_blas():  # or its threads would go on spinning against those of the pass
            axes = leading_axes(bulk)[:, : max(1, len(bulk) // 5)]
            spreads = np.sqrt(np.mean((bulk @ axes) ** 2, axis=0))
        spreads = np.where(spreads > 0, spreads, np.inf)
        measure = partial(_distances, centre, axes, spreads)
        distances = table.reduce(measure, lambda first, second: np.hstack([first, second])).T
        return cls(table, centre, axes, spreads, distances)

    def are_far(self, times: float = 1.0) -> Mask:
        median = np.median(self.distances, axis=0)
        deviation = 1.4826 * np.median(np.abs(self.distances - median), axis=0)
        limit = np.maximum(median + times * _DEVIATIONS * deviation, times * _FACTOR * median)
        return np.asarray(np.any((self.distances > limit) & (median > 0), axis=1))

    def offsets(self, other: Self, rows: Indices) -> HostArray:
        """Return some rows of either view, in coordinates in which both median distances are 1."""
        draws = np.random.default_rng(0).standard_normal((len(self.centre), _N_DIRECTIONS))
        off_axes = (draws - self.axes @ (self.axes.T @ draws)) / _N_DIRECTIONS**0.5
        median = np.median(self.distances, axis=0)
        within, away = np.where(median > 0, median, np.inf)
        weights = np.hstack([self.axes / self.spreads / within, off_axes / away])
        return project_on_host(other.table.select(rows), other.centre, weights)


def _gross_faults(pairs: Pairs, bulks: list[_Bulk], view: int, separate: bool) -> Mask:
    """Mark the gross outliers of one view that neither many rows nor their partners explain."""
    bulk, other = bulks[view], bulks[-1 - view]
    is_fault = bulk.are_far(GROSS)
    if len(bulks) == 1:
        is_fault &= (paired_codes(pairs.groups) >= 0) & ~_in_far_group(pairs.groups, bulk.are_far())
    rows = np.flatnonzero(is_fault)
    if len(rows) == 0:
        return is_fault
    offsets = bulk.offsets(bulk, rows)
    elsewhere = _off_recurring_directions(bulk, [bulk] if separate else bulks, offsets)
    offsets = offsets @ elsewhere
    if separate:  # directions in different columns cannot be compared
        is_shared = other.are_far()[rows]
    elif len(bulks) == 2:
        is_shared = _explains(bulk.offsets(other, rows) @ elsewhere, offsets)
    else:
        members = np.flatnonzero(np.isin(pairs.groups, pairs.groups[rows]))
        partners = partner_means(bulk.offsets(bulk, members), pairs.groups[members])
        is_shared = _explains(partners[is_fault[members]] @ elsewhere, offsets)
    is_fault[rows] = ~is_shared & (np.linalg.norm(offsets, axis=1) > GROSS * _FACTOR)
    return is_fault


def _in_far_group(groups: Indices, is_far: Mask) -> Mask:
    """Mark the groups of three or more that lie far away as a whole: those are no faults."""
    codes = groups + 1
    sizes, n_far = np.bincount(codes), np.bincount(codes, is_far)
    return np.asarray(((sizes > 2) & (n_far > sizes / 2))[codes] & (codes > 0))


def _off_recurring_directions(bulk: _Bulk, views: list[_Bulk], gross: HostArray) -> HostArray:
    """Return the matrix that projects out the directions in which many of the rows are far."""
    compared = _thinned(gross)
    n_alike = np.zeros((len(views), len(compared)))
    for counts, view in zip(n_alike, views, strict=True):
        # Milder outliers count too, or a background that straddles the limit would be cut short.
        far = np.flatnonzero(view.are_far())
        if len(far) > 0:
            others = bulk.offsets(view, _thinned(far))
            counts += sum(_explains(row, compared) for row in others) * len(far) / len(others)
    is_common = n_alike.max(axis=0) >= RECURRING * len(bulk.distances)
    recurring = compared[is_common & (n_alike.sum(axis=0) >= _FEWEST_RECURRING)]
    squares, axes = np.linalg.eigh(recurring.T @ recurring)
    axes = axes[:, squares <= _FACTOR**2 * len(recurring)]
    return np.asarray(axes @ axes.T)


def _thinned(rows: HostArray) -> HostArray:
    return rows[:: math.ceil(len(rows) / _N_COMPARED)]


def _explains(others: HostArray, offsets: HostArray) -> Mask:
    """Tell where the other row is far too, in a direction that leaves little of this one."""
    lengths, other_lengths = (np.linalg.norm(A, axis=-1) for A in (offsets, others))
    along = np.vecdot(offsets, others) / np.where(other_lengths > 0, other_lengths, np.inf)
    is_far_too = (along > lengths / 2) & (other_lengths > lengths / 4)
    is_rest_ordinary = lengths**2 - along**2 <= (GROSS * _FACTOR) ** 2
    return np.asarray(is_far_too & (is_rest_ordinary | (along > _COSINE * lengths)))


def _distances(centre: HostArray, axes: HostArray, spreads: HostArray, rows: Rows) -> HostArray:
    """Return the rows' two distances from the bulk: within the axes, and away from them."""
    xp, divisors = rows.backend.xp, move(spreads, rows.backend, rows.dtype)

    def squares_of(where: slice) -> Array:
        blocks = []
        for Z, norms in centred_products(rows.section(where), centre, axes, with_norms=True):
            scaled = Z / divisors
            blocks.append(xp.stack([xp.vecdot(scaled, scaled), xp.vecdot(Z, Z), norms], axis=1))
        return xp.concat(blocks)

    # A thread holds a block, and its centred copy.
    bytes_each = 2 * count_bytes(rows, max(rows.backend.block_size, rows.shape[1]))
    n_threads = threads_that_fit(rows.backend, math.prod(rows.shape), bytes_each)
    # Threads take small sections, which stay in the cache between the steps.
    step = rows.shape[0] if n_threads == 1 else -(-rows.rows_per_block() // 4)
    parts = map_in_threads(squares_of, rows.slices(step), n_threads)
    squares = np.asarray(move(xp.concat(list(parts)), HOST), dtype=float)
    rows.require_finite(squares)
    within, explained, total = squares.T
    # The floor hides the rounding of the difference, which is all there is if the axes span X.
    away = np.maximum(total - explained, 1e-4 * np.abs(total))
    return np.asarray(np.sqrt(np.stack([within, away])))
