"""Finding the small, tight clusters that augmented or repeated measurements form in a class.

The work is done on random projections of the rows. See doc/theory.rst.
"""

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.neighbors import NearestNeighbors

from .._blocks.groups import rows_by_code
from .._blocks.products import project_on_host
from .._blocks.rows import Table
from ..backends import HostArray, Indices
from .copies import Copies, first_linked

_N_DIRECTIONS = 64
# A smaller class has no usual distance. In a larger one, the search would take too long.
_FEWEST_ROWS, _MOST_ROWS = 3, 20_000
# So many rows of a class are measured, and the mean over all classes counts as so many more.
_N_PROBES, _N_BORROWED = 64, 16
# A class is clustered if its tightness is below the first, and below the second times that of
# Gaussian rows. Replicated assays have 0.1 to 0.15, and most independent embeddings over 0.2.
_TIGHT, _TIGHTER_THAN_CHANCE = 0.16, 0.36
# Lower ratios count as this, so that a few very close rows decide nothing.
_LEAST_RATIO = 0.1
# Rows are linked within this many times the distance to the nearest row, to this many at most.
_REACH, _N_LINKS = 1.8, 16
# A cluster whose rows times its share of the class reach this is a mode: new rows fall in it too.
_MODE = 10


def first_in_cluster(table: Table, codes: Indices, copies: Copies, given: Indices) -> Indices:
    """Return, for each row, the first row of its cluster. Copies follow their original.

    Rows with one id in ``given`` may be close, and are no evidence of clusters.
    """
    # Copies that only just count as such stay in, as they show the clusters of those that do not.
    gaps = np.abs(copies.points[:, :4] - copies.points[copies.originals, :4]).max(axis=1)
    is_distinct = (copies.originals == np.arange(len(codes))) | (gaps > copies.resolution / 4)
    # In order of their values, so that the order of the rows plays no part.
    by_value = np.argsort(copies.points[:, 0])
    order, starts, sizes = rows_by_code(np.where(is_distinct, codes, -1)[by_value])
    is_judged = (sizes >= _FEWEST_ROWS) & (sizes <= _MOST_ROWS)
    classes = [by_value[order[starts[c] :][: sizes[c]]] for c in np.flatnonzero(is_judged)]
    firsts = np.arange(len(codes))
    if classes:
        directions = np.random.default_rng(0).standard_normal((table.shape[1], _N_DIRECTIONS))
        points = project_on_host(
            table, copies.origin, directions / copies.resolution, as_float32=True
        )
        for rows, radii in _clustered_classes(points, classes, given):
            rising = np.sort(rows)
            firsts[rising] = rising[_first_within(points[rising], radii)]
    return np.asarray(firsts[copies.originals])


def _clustered_classes(
    points: HostArray, classes: list[Indices], given: Indices
) -> list[tuple[Indices, list[float]]]:
    """Return the classes that have clusters, each with the radii at which to link its rows."""
    tightness, nearest, gap, usual = np.array([_measure(points[c], given[c]) for c in classes]).T
    n_probes = np.minimum([len(rows) for rows in classes], _N_PROBES)
    is_tight = _pooled(tightness, n_probes) < np.log(_TIGHT)
    if not is_tight.any():
        return []
    # With few directions of variance, independent rows come close too.
    rng, spreads = np.random.default_rng(0), _spreads(points, classes)
    drawn = (spreads * rng.standard_normal((len(rows), len(spreads))) for rows in classes)
    by_chance, nearest_by_chance, _, _ = np.array([_measure(A, np.arange(len(A))) for A in drawn]).T
    is_tight &= _pooled(tightness - by_chance, n_probes) < np.log(_TIGHTER_THAN_CHANCE)
    # To link too much only widens a set or a bound, and to link too little breaks it.
    wide = np.maximum(np.minimum(_REACH * nearest, 0.8 * nearest_by_chance), gap)
    clustered = []
    for c in np.flatnonzero(is_tight):
        if (
            len(classes) == 1
            or _offset(points[classes[c]], points[classes[c - 1]]) > usual[c] * gap[c]
        ):
            clustered.append((classes[c], [usual[c] * wide[c], usual[c] * gap[c]]))
    return clustered


def _measure(points: HostArray, given: Indices) -> tuple[float, float, float, float]:
    """Return a class's log tightness, two distances in units of its usual one, and that unit.

    A row's tightness is the distance to its nearest row, times the squared ratio across the widest
    gap in its sorted distances. The two distances are to that row, and to the middle of that gap.
    """
    probes = _probes(points)
    blocks = np.split(points, range(1024, len(points), 1024))  # cdist works in float64
    distances = np.hstack([cdist(points[probes], block).astype(np.float32) for block in blocks])
    is_own = given[probes, None] == given
    usual = float(np.median(distances[probes[:, None] != np.arange(len(points))])) or 1.0
    distances[is_own] = usual
    rising = np.maximum(np.sort(distances / usual, axis=1)[:, : len(points) // 2 + 1], 1e-6)
    ratios = rising[:, :-1] / rising[:, 1:]
    widest = np.arange(len(probes)), ratios.argmin(axis=1)
    tightness = rising[:, 0].clip(_LEAST_RATIO) * ratios[widest].clip(_LEAST_RATIO) ** 2
    gap = np.median(rising[widest] / np.sqrt(ratios[widest]))
    return float(np.log(tightness).mean()), float(np.median(rising[:, 0])), float(gap), usual


def _offset(points: HostArray, others: HostArray) -> float:
    """Return the typical distance from a row to the nearest of another class, both centred.

    It is small if the clusters recur in each class. They are then the classes of another task.
    """
    own = points[_probes(points)] - points.mean(axis=0)
    return float(np.median(cdist(own, others - others.mean(axis=0)).min(axis=1)))


def _probes(points: HostArray) -> Indices:
    return np.arange(0, len(points), -(-len(points) // _N_PROBES))


def _pooled(values: HostArray, n_probes: Indices) -> HostArray:
    """Shrink each class's mean toward that of all, and that toward 0: few rows show little."""
    overall = values @ n_probes / (n_probes.sum() + _N_BORROWED)
    # One class of independent rows may well be full of near twins, so its own count at most half.
    own_shares = np.minimum(n_probes / (n_probes + _N_BORROWED), 0.5)
    return np.asarray(own_shares * values + (1 - own_shares) * overall)


def _spreads(points: HostArray, classes: list[Indices]) -> HostArray:
    """Return the spread along each principal axis within classes, which all weigh the same."""
    scatter = np.zeros((_N_DIRECTIONS, _N_DIRECTIONS))
    for rows in classes:
        covariance = np.cov(points[rows], rowvar=False)
        scatter += covariance / (np.trace(covariance) or 1.0)
    return np.asarray(np.sqrt(np.abs(np.linalg.eigvalsh(scatter))))


def _first_within(points: HostArray, radii: list[float]) -> Indices:
    """Link the rows within the first radius that leaves no large mode, and most rows in none."""
    n_rows = len(points)
    search = NearestNeighbors(n_neighbors=min(_N_LINKS, n_rows - 1))
    distances, nearest = search.fit(points - points.mean(axis=0, dtype=float)).kneighbors()
    for radius in radii:
        is_near = distances <= radius
        firsts = first_linked(n_rows, np.nonzero(is_near)[0], nearest[is_near])
        masses = np.bincount(firsts)[firsts] ** 2 / n_rows
        if np.median(masses) < _MODE and masses.max() < 10 * _MODE:
            return firsts
    return np.arange(n_rows)
