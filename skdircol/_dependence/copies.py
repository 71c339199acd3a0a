"""Finding the rows that are copies or near copies of others. See doc/theory.rst.

All work is done on *points*: the products of each row with a few random directions. The root mean
square of the difference of two points is about the distance between their rows.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from .._blocks.groups import rows_by_code
from .._blocks.products import project_on_host
from .._blocks.rows import Table
from ..backends import HOST, Array, HostArray, Indices, Mask, move

_N_DIRECTIONS = 16
_MANY_FEATURES = 32
# Two rows are near copies within this share of the usual distance between rows of their class.
_NEAR = 0.05
# In few dimensions unrelated rows come that near too. The radius shrinks until so few rows do.
_NEAR_BY_CHANCE = 1e-4
# Points that share a cell of any of 4 shifted grids are compared. A cell is so many radii wide.
# Wide ones part fewer pairs, but in a large class unrelated points would crowd them.
GRID_SHIFTS = np.array([0.125, 0.375, 0.625, 0.875])
_WIDE_CELL, _NARROW_CELL, _LARGE_CLASS = 30, 5, 1000
# Large odd multipliers, which mix 8 coordinates of a cell and a class into one hash.
MIX = np.random.RandomState(1).randint(2**62, size=9, dtype=np.int64) * 2 + 1


@dataclass(frozen=True)
class Copies:
    """``originals`` has, for each row, the first row of its class that it is a copy of, or itself.

    ``by_chance`` tells that the columns take so few values that independent rows repeat too.
    ``points`` are taken about ``origin``. No two unrelated ones are as near as ``resolution``.
    """

    originals: Indices
    by_chance: bool
    origin: HostArray
    points: HostArray
    resolution: float

    @classmethod
    def of(cls, table: Table, codes: Indices, origin: Array = None) -> Self:
        """Find the copies within each class, and refuse NaN and infinity."""
        if origin is None:
            first = move(table.take(np.arange(min(len(codes), 3))), HOST)
            origin = np.sort(first, axis=0)[len(first) // 2]  # a median, as one row may be wild
        origin = move(origin, HOST, np.float64)
        points = project_on_host(table, origin, directions(table.shape[1]))
        order = np.argsort(points[:, -1])
        order = order[rows_by_code(codes[order])[0]]
        sizes = np.bincount(codes + 1)
        classes, sizes = (np.cumsum(sizes > 0) - 1)[codes + 1], sizes[sizes > 0]
        shares, distances = _radii(points, order, sizes, table.shape[1])
        radii = (shares * distances)[classes]
        left, right = _near_pairs(points, classes, order, radii)
        originals = first_linked(len(codes), left, right)
        by_chance = len(left) > 0 and _repeat_by_chance(table, originals)
        # Far more rows may be compared with these later, so a radius that shrank shrinks again.
        resolution = _quantile(shares**2 / _NEAR * distances, 0.5)
        return cls(originals, by_chance, origin, points, resolution)

    @property
    def firsts(self) -> Indices:
        """For each row, the first row that it depends on. Repeats by chance are independent."""
        return np.arange(len(self.originals)) if self.by_chance else self.originals

    def are_near(self, rows: Indices, others: Indices) -> Mask:
        """Tell which rows are near copies of any of the others. A tree finds what grids miss."""
        known = self.points[np.unique(self.originals[others])]
        return _nearest_within(known, self.points[self.originals[rows]], self.resolution)[0]

    def copies_among(self, other: Self) -> tuple[Indices, Indices]:
        """Return the pairs of near copies between this table and another with the same origin."""
        rows = np.unique(self.originals)
        resolution = min(self.resolution, other.resolution)
        is_near, nearest = _nearest_within(self.points[rows], other.points, resolution)
        return rows[nearest[is_near]], np.flatnonzero(is_near)


def directions(n_features: int) -> HostArray:
    return (_cached_directions if n_features <= 4096 else _directions)(n_features)


def _cell_hashes(points: HostArray, codes: Indices) -> HostArray:
    """Return, for each grid, a hash of each point's class and cell. Cells have a side of 1."""
    with np.errstate(invalid="ignore"):  # a point too far for an integer gets some cell
        cells = np.floor(points[:, :8] + GRID_SHIFTS[:, None, None]).astype(np.int64)
    return np.asarray(cells @ MIX[:8] + codes * MIX[8])


def _nearest_within(known: HostArray, points: HostArray, radius: float) -> tuple[Mask, Indices]:
    """Tell which points have a known one within a distance between rows, and which is nearest."""
    gaps, nearest = KDTree(known).query(points, distance_upper_bound=radius * _N_DIRECTIONS**0.5)
    return np.isfinite(gaps), nearest


def first_linked(n_rows: int, left: Indices, right: Indices) -> Indices:
    """Return, for each row, the first row that a chain of the given links leads to."""
    if len(left) == 0:
        return np.arange(n_rows)
    links = scipy.sparse.coo_array((np.ones(len(left)), (left, right)), shape=(n_rows, n_rows))
    _, components = connected_components(links, directed=False)
    return np.asarray(np.unique(components, return_index=True)[1][components])


def _directions(n_features: int) -> HostArray:
    # NumPy keeps this generator's stream fixed, so stored fingerprints stay comparable.
    return np.random.RandomState(0).standard_normal((n_features, _N_DIRECTIONS))


_cached_directions = lru_cache(4)(_directions)


def _radii(
    points: HostArray, order: Indices, sizes: Indices, n_features: int
) -> tuple[HostArray, HostArray]:
    """Return two factors of each class's radius: a share, and the usual distance between its rows.

    ``order`` sorts the points by class and then by one coordinate, so that copies are adjacent.
    """
    starts = np.cumsum(sizes) - sizes
    first, size = np.repeat(starts, sizes), np.repeat(sizes, sizes)
    partners = order[first + (np.arange(len(order)) - first + size // 2) % size]
    gaps = _distances(points, order, partners)
    # Leave out the longest tenth, which may be to outliers.
    widest = _quantile(gaps[gaps > 0], 0.9)
    usual = np.add.reduceat(np.minimum(gaps, widest), starts) / sizes

    # A class that is all copies of one row shows no usual distance, so borrow one from the other
    # classes, or from the gaps between classes. With few features, tight classes are common.
    firsts = order[starts][np.argsort(points[order[starts], -1])]
    between = _quantile(_distances(points, firsts[1:], firsts[:-1]), 0.25)
    least = max(0.2 * widest, (0.1 if n_features >= _MANY_FEATURES else 1e-3) * between) or 1.0

    # Two unrelated points lie within the share r of each other with a chance of at most the
    # product of r / spread over the k widest axes, for any k. Solve that for r.
    some = np.flatnonzero(gaps)[:: 1 + len(gaps) // 1024]
    steps = (points[order[some]] - points[partners[some]]) / gaps[some, None]
    variances = np.linalg.eigvalsh(steps.T @ steps)[::-1]
    spreads = np.sqrt(np.maximum(variances, 0) / variances.sum()) if len(steps) else 1.0
    volumes = np.cumprod(spreads) * _NEAR_BY_CHANCE / sizes[:, None]
    shares = np.max(volumes ** (1 / np.arange(1, volumes.shape[1] + 1)), axis=1)
    return np.minimum(shares, _NEAR), np.maximum(usual, least)


def _near_pairs(
    points: HostArray, classes: Indices, order: Indices, radii: HostArray
) -> tuple[Indices, Indices]:
    """Return the pairs of rows within their radius.

    Only rows that share a cell and are next to each other in ``order`` are compared, for speed.
    """
    middle = np.mean(points, axis=0)  # so that the grids do not depend on the origin
    sides = radii * np.where(np.bincount(classes) > _LARGE_CLASS, _NARROW_CELL, _WIDE_CELL)[classes]
    grids = (
        _cell_hashes((points[rows] - middle) / sides[rows, None], classes[rows])
        for rows in _in_blocks(order)
    )
    # The low bits of a key are its place in `order`, so that a plain sort does it all.
    keys, n_bits = np.concatenate(list(grids), axis=1), len(order).bit_length()
    keys &= -1 << n_bits
    keys |= np.arange(len(order))
    keys.sort(axis=1)
    is_shared = (keys[:, 1:] ^ keys[:, :-1]) >> n_bits == 0
    left, right = (order[part[is_shared] & (2**n_bits - 1)] for part in (keys[:, :-1], keys[:, 1:]))
    is_near = (_distances(points, left, right) <= radii[left]) & (classes[left] == classes[right])
    return left[is_near], right[is_near]


def draw_for_chances(table: Table, is_marked: Mask) -> tuple[Indices, Indices, HostArray]:
    """Draw a few marked rows, and others that show how common their values are.

    Return the positions of both, and their values on the host, the marked rows first.
    """
    (n_rows, n_features), rng = table.shape, np.random.default_rng(0)
    marked = rng.choice(np.flatnonzero(is_marked), 9)
    others = rng.choice(n_rows, min(n_rows, np.clip(2**22 // n_features, 8, 256)), replace=False)
    return marked, others, move(table.take(np.append(marked, others)), HOST)


def _repeat_by_chance(table: Table, originals: Indices) -> bool:
    """Tell whether the repeated rows would be about as common if the columns were independent."""
    n_rows, n_copies = table.shape[0], np.bincount(originals)[originals]
    repeated, _, some = draw_for_chances(table, n_copies > 1)
    chances = [np.prod(np.mean(some == row, axis=0)) for row in some[: len(repeated)]]
    # The wide margin is for columns that are correlated.
    return bool(np.median(chances / (n_copies[repeated] / n_rows)) > 1e-3)


def _distances(points: HostArray, left: Indices, right: Indices) -> HostArray:
    steps = (
        points[a] - points[b] for a, b in zip(_in_blocks(left), _in_blocks(right), strict=True)
    )
    return np.asarray(np.sqrt(np.concatenate([np.vecdot(s, s) for s in steps]) / _N_DIRECTIONS))


def _in_blocks(rows: Indices) -> list[Indices]:
    return [rows[start : start + 1024] for start in range(0, max(len(rows), 1), 1024)]


def _quantile(values: HostArray, level: float) -> float:
    """Return a quantile, or 0 if there are no values. `numpy.quantile` would slow a small fit."""
    return float(np.sort(values)[int(level * (len(values) - 1))]) if len(values) else 0.0
