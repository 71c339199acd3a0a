"""Making up for the rows that a class lacks while they are left out of kernel ridge regression.

A new row meets whole classes. A left-out row meets its own class one row short, and at 2 shots
that halves its own score and no other. Uncorrected, the sets are several times too large.
"""

from dataclasses import replace

import numpy as np

from .._blocks.groups import count_by_code, count_groups, number_parts
from ..backends import HostArray, Indices
from .temperature import LeftOutScores

# The lost row would have scored the left-out one mostly as its classmates do. This much of its
# score is taken to be a typical one instead.
_TYPICAL_PART = 0.1
# The rows of a small class share their luck, so very few of them set a threshold too high. With
# this many more rows than classes, half of the correction is made, and the rest is a margin.
_HALF_TRUSTED_ROWS = 3


def with_scores_for_sets(
    left_out: LeftOutScores, codes: Indices, groups: Indices | None, strength: float = 1.0
) -> LeftOutScores:
    """Correct the sets of a fit to one-hot labels. ``codes`` and ``groups`` are of all its rows.

    Its scores estimate the classes' probabilities. To leave out the share q of a class lowers its
    prior by that share, and Bayes' rule undoes that. ``strength`` scales the correction.
    """
    n_groups = count_groups(codes, groups)
    n_spare = int(n_groups.sum()) - len(n_groups)
    # In a class of more than two, the other rows make up for most of a lost one. To correct it in
    # full would make the sets too small, so a half stays a half, and a fifth becomes 0.08.
    shares = 2 * strength * _lost_shares(left_out, count_by_code(codes), n_groups) ** 2
    shares *= (left_out.weights > 0) * n_spare / (n_spare + _HALF_TRUSTED_ROWS)
    odds, rows = shares / (1 - shares), np.arange(len(shares))
    if not odds.any():
        return left_out
    scores = left_out.scores.astype(float)
    own = scores[rows, left_out.codes]
    typical = max(float(np.average(own, weights=odds)), 0.0)
    scores[rows, left_out.codes] += odds * (own + _TYPICAL_PART * (typical - own))
    return replace(left_out, for_sets=scores / (1 + odds * typical)[:, None])


def _lost_shares(left_out: LeftOutScores, sizes: Indices, n_groups: Indices) -> HostArray:
    """Return the share of its class that goes out with each row. In doubt, take the smaller."""
    codes, groups = left_out.codes, left_out.groups
    if groups is None:
        return np.asarray(1 / sizes[codes])
    parts = number_parts(codes, groups)
    n_lost = np.bincount(parts)[parts]
    # A group that spans classes weakens the rivals too, which then need no allowance.
    is_in_one_class = n_lost == np.bincount(groups)[groups]
    return np.asarray(is_in_one_class * np.minimum(n_lost / sizes[codes], 1 / n_groups[codes]))
