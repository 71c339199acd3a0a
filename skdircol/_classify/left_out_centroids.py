"""The scores of training rows against the centroids that they had no part in."""

from dataclasses import dataclass

import numpy as np

from .._blocks.groups import GroupMeans, group_means, group_sizes
from .._blocks.rows import Rows
from .._calibration.temperature import LeftOutScores
from .._classes.sample import RowSample
from .._classes.state import LabelledRows
from .._dependence.copies import Copies
from ..backends import HOST, HostArray, Indices, move
from .centroids import CentroidRule

# What is nearly all of its class leaves too little to be scored against.
_LARGEST_SHARE = 0.999
# The means of so many values at most are held, to leave groups out.
_MOST_VALUES = 2**22


@dataclass(frozen=True)
class _Removals:
    """For each sampled row, the parts of classes that go out with it.

    Entry i takes the share ``shares[i]`` from class ``codes[i]``, for row ``rows[i]``. With x that
    row, m the mean of the part and μ the centroid, ``inner`` is (x - μ)·(m - μ), and ``squared``
    is |m - μ|².
    """

    rows: Indices
    codes: Indices
    shares: HostArray
    inner: HostArray
    squared: HostArray


def without_copies(
    rule: CentroidRule, summary: GroupMeans, sample: RowSample, copies: Copies
) -> LeftOutScores:
    """Leave out each sampled row with its copies. Classes are numbered among those with rows."""
    distinct, n_copies = np.unique(copies.groups, return_counts=True)
    weights, codes = np.bincount(copies.groups, sample.weights)[distinct], sample.codes[distinct]
    # Rows outside the sample hold copies too, at the rate at which the sampled pairs do.
    n_sampled = group_sizes(sample.codes, len(sample.n_seen))
    n_matches = np.bincount(codes, n_copies * (n_copies - 1), len(n_sampled))
    rates = n_matches / np.maximum(n_sampled * (n_sampled - 1), 1)
    unseen = rates * (1 - n_sampled / np.maximum(sample.n_seen, 1))
    shares = weights / summary.counts[codes] + unseen[codes]

    scores, rows = _scores(rule, Rows.of(sample.rows).select(distinct)), np.arange(len(codes))
    codes = _among_seen(summary, codes)
    distances = -scores[rows, codes]
    removals = _Removals(rows, codes, shares, distances, distances)
    return _left_out(rule, scores, codes, weights, removals)


def without_groups(
    rule: CentroidRule,
    summary: GroupMeans,
    training: LabelledRows,
    groups: Indices,
    sampled: Indices,
) -> LeftOutScores:
    """Leave out each sampled row with all rows of its group, from every class that they are in."""
    table, n_classes = training.table, len(summary.counts)
    # A part is the rows of one group in one class. Its key sorts by group.
    keys = np.where(training.codes >= 0, groups * n_classes + training.codes, -1)
    parts = np.unique(keys[(keys >= 0) & np.isin(groups, groups[sampled])])
    starts, stops = (np.searchsorted(parts, (groups[sampled] + i) * n_classes) for i in (0, 1))
    # If groups span many classes, score a random share of the rows.
    most = max(16, len(sampled) * _MOST_VALUES // (table.shape[1] * int(np.sum(stops - starts))))
    kept = np.sort(np.random.default_rng(0).permutation(len(sampled))[:most])
    sampled, starts, sizes = sampled[kept], starts[kept], (stops - starts)[kept]
    # List each sampled row with each part of its group.
    rows = np.repeat(np.arange(len(sampled)), sizes)
    removed = parts[np.arange(len(rows)) + (starts - np.cumsum(sizes) + sizes)[rows]]
    parts, places = np.unique(removed, return_inverse=True)

    part_of_row = np.where(np.isin(keys, parts), np.searchsorted(parts, keys), -1)
    means = group_means(table, part_of_row, len(parts), training.weights)
    values, classes = table.take(sampled), removed % n_classes
    centroids = move(summary.means, HOST)[classes]
    pulls = move(means.means, HOST)[places] - centroids
    inner = np.vecdot(move(values, HOST)[rows] - centroids, pulls)
    shares = means.counts[places] / summary.counts[classes]
    squared = np.vecdot(pulls, pulls)
    removals = _Removals(rows, _among_seen(summary, classes), shares, inner, squared)
    scores, codes = _scores(rule, Rows.of(values)), _among_seen(summary, training.codes[sampled])
    weights = np.ones(len(sampled)) if training.weights is None else training.weights[sampled]
    return _left_out(rule, scores, codes, weights, removals, groups[sampled])


def _left_out(
    rule: CentroidRule,
    scores: HostArray,
    codes: Indices,
    masses: HostArray,
    removals: _Removals,
    groups: Indices | None = None,
) -> LeftOutScores:
    rows, classes, can_leave = removals.rows, removals.codes, removals.shares < _LARGEST_SHARE
    shares, is_own = removals.shares * can_leave, classes == codes[rows]
    # A heavy row or a large group is still one draw, so it counts no more than a typical one.
    weights = np.minimum(masses / np.median(masses), 1) * can_leave[is_own]
    if groups is not None:
        parts = np.unique(groups * scores.shape[1] + codes, return_inverse=True)[1]
        weights /= np.bincount(parts)[parts]

    def class_means(values: HostArray, weights: HostArray) -> HostArray:
        totals = np.bincount(classes, weights)
        means = np.bincount(classes, weights * values) / np.where(totals, totals, 1)
        return np.asarray(means[classes])

    # Without a part that has the share s of its class, μ moves by s / (1 - s) times μ - m.
    steps = shares / (1 - shares)
    scores[rows, classes] -= 2 * steps * removals.inner + steps**2 * removals.squared
    # If the parts' means have variance v, a centroid's noise is v times the sum of their squared
    # shares. Leaving a part out changes that, which new rows will not see, so undo it.
    noise = np.maximum(class_means(removals.shares, masses[rows] * is_own), shares**2)
    spreads = removals.squared / (1 - 2 * shares + noise)
    change = (noise - shares**2) / (1 - shares) ** 2 - noise
    scores[rows, classes] += class_means(spreads, weights[rows] * can_leave) * change
    # Centroids that are equal still differ by the rounding of their offset from zero.
    offset = float(np.sum(move(rule.origin, HOST, np.float64) ** 2))
    return LeftOutScores(scores, codes, weights, 1e-13 * rule.extent + 1e-30 * offset, groups)


def _scores(rule: CentroidRule, rows: Rows) -> HostArray:
    return np.asarray(move(rows.backend.xp.concat(list(rule.scores(rows))), HOST, np.float64))


def _among_seen(summary: GroupMeans, codes: Indices) -> Indices:
    return np.asarray((np.cumsum(summary.counts > 0) - 1)[codes])
