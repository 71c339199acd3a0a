"""What a model keeps to recognise its training rows, even if they were embedded again."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from typing import Self

import numpy as np

from .._blocks.products import centred_products
from .._blocks.records import ON_HOST, stored
from .._blocks.rows import Rows, Table, concat_parts
from ..backends import HOST, HostArray, Mask, move
from ..backends._threads import count_threads, map_in_threads
from .copies import GRID_SHIFTS, MIX, Copies, directions, draw_for_chances

# Past so many distinct rows the lowest hashes are kept, which are those of a random sample.
_MOST_ROWS = 2**20
# So many rows show the usual distance, which sets the size of a cell.
_SAMPLED_ROWS = 1024
# Unrelated rows are at least so many sides of a cell apart, as a rule.
_SIDES_APART = 20
# A copy may have crossed a wall of its cell, so a search also looks behind the 4 nearest walls.
_CROSSINGS = np.array(list(product([0, 1], repeat=4))).T


@stored
@dataclass(frozen=True)
class Fingerprints:
    """For each of ``n_rows`` rows, a hash of the cell that 8 random projections of it fall in.

    The ``hashes`` are sorted and distinct, and hold no row. Releases before 0.4 hashed only a share
    of the rows, which is ``hashed``. An ``origin`` of zero is one number, for all ``n_features``.
    """

    origin: HostArray = field(metadata=ON_HOST)
    side: float
    hashes: HostArray
    n_rows: int
    hashed: float = 1.0
    n_features: int | None = None

    @classmethod
    def of(cls, copies: Copies) -> Self:
        """Return the fingerprints of the rows in which these copies were sought."""
        # Their origin may be a row. It need only be near the rows, so round it to their distances.
        distances = np.sqrt(np.mean(copies.points[:: 1 + len(copies.points) // 256] ** 2, axis=1))
        step = 2 * max(
            np.sort(distances)[len(distances) * 9 // 10], _SIDES_APART * copies.resolution
        )
        origin, width = step * np.round(copies.origin / step), len(copies.origin)
        points = copies.points[:, :8] + (copies.origin - origin) @ directions(width)[:, :8]
        origin = origin if origin.any() else np.zeros(1)
        none = cls(origin, copies.resolution, np.zeros(0, np.uint32), 0, n_features=width)
        return none._with(_hashes(points / none.side))

    @classmethod
    def of_table(cls, table: Table) -> Self:
        """Return the fingerprints of any number of rows, with no search for copies among all."""
        some = np.arange(0, table.shape[0], 1 + table.shape[0] // _SAMPLED_ROWS)
        some = some[:: 1 + len(some) * table.shape[1] // 2**22]
        rows = Rows.of(move(table.take(some), HOST))
        copies = Copies.of(rows, np.zeros_like(some), np.median(rows.data, axis=0))
        return replace(cls.of(copies), n_rows=0).with_rows(table)

    @property
    def share(self) -> float:
        """The share of the distinct rows that can be recognised."""
        is_full = len(self.hashes) == _MOST_ROWS
        return self.hashed * (int(self.hashes[-1]) / 2**32 if is_full else 1.0)

    @property
    def width(self) -> int:
        return self.n_features or len(self.origin)

    def with_rows(self, table: Table) -> Self:
        return self._with(concat_parts(table, partial(_part, self.origin, self.side, _hashes)))

    def matches(self, table: Table) -> Mask:
        """Tell which rows of the table are near copies of these."""
        return concat_parts(table, partial(_part, self.origin, self.side, self._are_known))

    def _with(self, hashes: HostArray) -> Self:
        rising = np.sort(hashes)  # `numpy.unique` takes twenty times as long
        new = rising[(np.diff(rising, prepend=-1) > 0) & ~_are_in(self.hashes, rising)]
        merged = np.insert(self.hashes, np.searchsorted(self.hashes, new), new)
        return replace(self, hashes=merged[:_MOST_ROWS], n_rows=self.n_rows + len(hashes))

    def _are_known(self, points: HostArray) -> Mask:
        from_middle = (points + GRID_SHIFTS[0]) % 1 - 0.5
        walls = np.argsort(-np.abs(from_middle), axis=1)[:, : len(_CROSSINGS)]
        steps = np.where(np.take_along_axis(from_middle, walls, axis=1) < 0, -1, 1) * MIX[walls]
        nearby = shortened(_long_hashes(points)[:, None] + steps @ _CROSSINGS)
        return np.asarray(_are_in(self.hashes, nearby).any(axis=1))


@stored
@dataclass(frozen=True)
class ExactFingerprints:
    """What skdircol 0.2 kept. They recognise exact copies only."""

    hashes: HostArray
    n_rows: int

    @property
    def share(self) -> float:
        return min(len(self.hashes) / self.n_rows, 1.0)

    def with_rows(self, table: Table) -> Self:
        return replace(self, n_rows=self.n_rows + table.shape[0])

    def matches(self, table: Table) -> Mask:
        return np.isin(concat_parts(table, _exact_hashes), self.hashes)


def seen_rows(fingerprints: Fingerprints | ExactFingerprints, table: Table) -> Mask:
    """Tell which rows were fitted on. If too many of those could go unrecognised, say all."""
    is_matched = fingerprints.matches(table)
    n_matched = np.count_nonzero(is_matched)
    if n_matched == 0 or _match_by_chance(table, is_matched, fingerprints.n_rows):
        return np.zeros_like(is_matched)
    n_unrecognised = n_matched * (1 / fingerprints.share - 1)
    return is_matched | (n_matched > 2 and n_unrecognised > 0.05 * len(is_matched))


def shortened(hashes: HostArray) -> HostArray:
    """Return the upper 32 bits, which are the better mixed."""
    return np.asarray(hashes >> 32).astype(np.uint32)


def _match_by_chance(table: Table, is_matched: Mask, n_fitted: int) -> bool:
    """Tell whether the columns take so few values that new rows would match about as often."""
    matched, others, some = draw_for_chances(table, is_matched)
    chances = []
    for row, values in zip(matched, some, strict=False):
        n_equal = np.sum(some[len(matched) :][others != row] == values, axis=0)
        chances.append(np.prod(np.maximum(n_equal, 0.25) / len(others)))
    # The wide margin is for columns that are correlated.
    return bool(n_fitted * np.median(chances) > 0.05 * is_matched.mean())


def _part(
    origin: HostArray, side: float, function: Callable[[HostArray], HostArray], rows: Rows
) -> HostArray:
    """Apply a function to the rows' projections, in units of a cell, a section at a time."""
    weights, origin = directions(rows.shape[1])[:, :8], np.broadcast_to(origin, rows.shape[1])

    def of_section(where: slice) -> HostArray:
        blocks = [block for block, _ in centred_products(rows.section(where), origin, weights)]
        return function(move(rows.backend.xp.concat(blocks), HOST, np.float64) / side)

    n_threads = count_threads(rows.backend, math.prod(rows.shape))
    return np.concatenate(list(map_in_threads(of_section, rows.slices(2**12), n_threads)))


def _hashes(points: HostArray) -> HostArray:
    if not np.isfinite(points).all():
        raise ValueError("Input X contains NaN or infinity.")
    return shortened(_long_hashes(points))


def _long_hashes(points: HostArray) -> HostArray:
    with np.errstate(invalid="ignore"):  # a point too far for an integer gets some cell
        return np.asarray(np.floor(points + GRID_SHIFTS[0]).astype(np.int64) @ MIX[:8])


def _are_in(known: HostArray, hashes: HostArray) -> Mask:
    """`numpy.isin` for sorted values, which it would sort again."""
    return np.asarray(np.searchsorted(known, hashes, "right") > np.searchsorted(known, hashes))


def _exact_hashes(rows: Rows) -> HostArray:
    weights = np.random.RandomState(0).uniform(1, 2, (rows.shape[1], 2))
    blocks = centred_products(replace(rows, in_float64=True), np.zeros(rows.shape[1]), weights)
    products = move(rows.backend.xp.concat([block for block, _ in blocks]), HOST, np.float64)
    # The last 12 bits depend on the order of a sum, so round them off. Adding 0 turns -0 into 0.
    bits = ((products + 0.0).view(np.uint64) + np.uint64(2**11)) >> np.uint64(12)
    return np.asarray(bits[:, 0] * np.uint64(0x9E3779B97F4A7C15) + bits[:, 1])
