"""The scores of training rows against the centroids that they had no part in."""

import numpy as np

from .._base.labelled import LabelledRows
from .._blocks.groups import GroupMeans, group_means, number_parts, ranks_in_groups
from .._blocks.rows import Rows
from .._calibration.temperature import LeftOutScores
from ..backends import HOST, HostArray, Indices, move
from .centroids import CentroidRule

# What is nearly all of its class leaves too little to be scored against.
_LARGEST_SHARE = 0.999
# The means of so many values at most are held, to leave groups out.
_MOST_VALUES = 2**22


def left_out_scores(
    rule: CentroidRule,
    summary: GroupMeans,
    training: LabelledRows,
    unsampled: HostArray,
    scored: Indices | None = None,
) -> LeftOutScores:
    """Leave out each scored row with its group, from every class that the group is in.

    ``training`` comes from `merge_and_group`. If it is a sample, ``unsampled`` has the further
    share of each class that goes out with a group. Classes are numbered among those with rows.
    """
    assert training.weights is not None
    table, n_classes, every = training.table, len(summary.counts), np.arange(len(training.codes))
    groups = every if training.groups is None else training.groups
    # A part is the rows of one group in one class. Each entry below takes one from its class, for
    # the scored row `rows`. With x that row, the part has the mean m, and the class the centroid μ.
    keys = groups * n_classes + training.codes
    scored = every if scored is None else scored
    scored, rows, removed = _list_parts(keys, n_classes, scored, table.shape[1])
    parts, places = np.unique(removed, return_inverse=True)
    part_of_row = np.where(np.isin(keys, parts), np.searchsorted(parts, keys), -1)
    means = group_means(table, part_of_row, len(parts), training.weights)
    classes = removed % n_classes
    values, centroids = table.take(scored), move(summary.means, HOST)[classes]
    pulls = move(means.means, HOST)[places] - centroids
    inner = np.vecdot(move(values, HOST)[rows] - centroids, pulls)  # (x - μ)·(m - μ)
    squared = np.vecdot(pulls, pulls)  # |m - μ|²
    whole_shares = means.counts[places] / summary.counts[classes] + unsampled[classes]

    among_seen = np.cumsum(summary.counts > 0) - 1
    codes, classes = among_seen[training.codes[scored]], among_seen[classes]
    can_leave, is_own = whole_shares < _LARGEST_SHARE, classes == codes[rows]
    masses = training.weights[scored]
    # A heavy row or a large group is still one draw, so it counts no more than a typical one.
    own_parts = number_parts(codes, groups[scored])
    weights = np.minimum(masses / np.median(masses), 1) * can_leave[is_own]
    weights /= np.bincount(own_parts)[own_parts]

    def class_means(values: HostArray, weights: HostArray) -> HostArray:
        totals = np.bincount(classes, weights)
        means = np.bincount(classes, weights * values) / np.where(totals, totals, 1)
        return np.asarray(means[classes])

    # Without a part that has the share s of its class, μ moves by s / (1 - s) times μ - m.
    scores, shares = rule.on_host(Rows.of(values)), whole_shares * can_leave
    steps = shares / (1 - shares)
    scores[rows, classes] -= 2 * steps * inner + steps**2 * squared
    # If the parts' means have variance v, a centroid's noise is v times the sum of their squared
    # shares. Leaving a part out changes that, which new rows will not see, so undo it.
    noise = np.maximum(class_means(whole_shares, masses[rows] * is_own), shares**2)
    spreads = squared / (1 - 2 * shares + noise)
    change = (noise - shares**2) / (1 - shares) ** 2 - noise
    scores[rows, classes] += class_means(spreads, weights[rows] * can_leave) * change

    # For a class with scored rows, what counts is whether one of them could be left out.
    is_single = summary.counts[summary.counts > 0] <= 1
    is_single[codes] = np.bincount(codes, weights)[codes] == 0
    # Centroids that are equal still differ by the rounding of their offset from zero.
    offset = float(np.sum(move(rule.origin, HOST, np.float64) ** 2))
    rounding = 1e-13 * rule.extent + 1e-30 * offset
    own_groups = None if training.groups is None else groups[scored]
    return LeftOutScores(scores, codes, weights, is_single, rounding, own_groups)


def _list_parts(
    keys: Indices, n_classes: int, scored: Indices, n_features: int
) -> tuple[Indices, Indices, Indices]:
    """List each scored row with each part of its group, by its place in ``scored`` and its key.

    If groups span many classes, a random share of the rows is scored. Those are returned first.
    """
    parts, firsts = np.unique(keys), keys[scored] // n_classes * n_classes
    starts, stops = np.searchsorted(parts, [firsts, firsts + n_classes])
    most = max(64, len(scored) * _MOST_VALUES // (n_features * int(np.sum(stops - starts))))
    kept = np.sort(np.random.default_rng(0).permutation(len(scored))[:most])
    starts, sizes = starts[kept], (stops - starts)[kept]
    rows = np.repeat(np.arange(len(kept)), sizes)
    return scored[kept], rows, parts[starts[rows] + ranks_in_groups(rows)]
