"""The decision step of every classifier: from left-out scores and priors to what it answers by."""

import math
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np
from scipy import special, stats

from .._blocks.groups import count_by_code, count_groups
from .._blocks.records import ON_HOST, stored
from .._input.labels import positions_in
from .._input.warn import warn
from ..backends import HostArray, Indices
from .shares import Weighting
from .temperature import LeftOutScores, fit_temperature

# A class's own rows count as much as all others once so many of them are expected to be missed.
_MISSES_TO_JUDGE_BY = 2
# A class is hard if chance would have the sets miss as many of its rows less often than this.
# Past so many classes that level falls with the square of their number: more look hard by chance,
# and each is less likely to be the common one.
_HARD_BY_CHANCE, _FEW_CLASSES = 0.1, 16
# A class is common in a pool with so many times an equal share.
_COMMON = 1.5


@stored
@dataclass(frozen=True)
class Calibration:
    """What turns class scores into probabilities and prediction sets.

    Probabilities are ``softmax(scores / temperature + offsets)``; if ``offsets`` is None, those
    are the log priors. ``log_probabilities`` are those that left-out rows gave to their own label,
    rising. ``shares[i]`` is the share of rows that a set misses if it cuts just above entry i.
    Both are empty if no row could be left out.

    ``n_groups`` counts the independent rows among those left out, if that is not all of them.
    ``uncalibrated`` has the labels of the classes of which no row could be left out.
    ``classes[codes]`` is the label of each entry. skdircol 0.2 did not keep that.
    ``guarded`` has the labels of the classes that may be commoner in use than the priors say.
    """

    temperature: float
    log_probabilities: HostArray = field(metadata=ON_HOST)
    shares: HostArray = field(metadata=ON_HOST)
    n_groups: int | None = None
    uncalibrated: HostArray = field(default_factory=partial(np.zeros, 0), metadata=ON_HOST)
    classes: HostArray | None = field(default=None, metadata=ON_HOST)
    codes: Indices | None = None
    offsets: HostArray | None = field(default=None, metadata=ON_HOST)
    guarded: HostArray = field(default_factory=partial(np.zeros, 0), metadata=ON_HOST)

    @property
    def n_independent(self) -> int:
        return self.n_groups or len(self.shares)

    def threshold(self, confidence: float, shares: HostArray | None = None) -> float:
        """Return the least log probability that puts a class in a set of this coverage.

        ``shares`` replaces the calibration's own, to count the misses in another way.
        """
        n_rows, n = max(len(self.shares), 1), max(self.n_independent, 1)
        # A new group may be missed whole, and is one of n + 1. With equal weights and no groups,
        # this gives the floor(α(n + 1))-th lowest, for α = 1 - confidence.
        allowed = ((1 - confidence) * (n + 1) - 1) / n + 1 / n_rows
        rank = np.searchsorted(self.shares if shares is None else shares, allowed + 1e-12)
        return float(self.log_probabilities[rank - 1]) if rank else -math.inf

    def carried_over(self, then: HostArray, now: HostArray) -> Self:
        """Allow for a change in the share of each class, from ``then`` to ``now``.

        At worst, every row of a class that had no share is missed, and all other misses lie in the
        class whose share has grown most.
        """
        if np.allclose(then, now, rtol=1e-9, atol=0):
            return self
        unseen = now[then == 0].sum()
        growth = np.max(now[then > 0] / then[then > 0], initial=0)
        return replace(self, shares=unseen + growth * self.shares)


def calibrate(
    left_out: LeftOutScores,
    classes: HostArray,
    priors: HostArray | None,
    pool_scores: HostArray | None = None,
    weighting: Weighting | None = None,
) -> Calibration:
    """Turn the scores into probabilities, and rank the rows by the probability of their label.

    Nothing before this step knows the ``priors``, which the user gave. Without a ``weighting``,
    they are applied by Bayes' rule. ``pool_scores`` are those of unlabelled rows.
    """
    offsets, guarded = None, classes if priors is None else classes[:0]
    if weighting is None:
        unknown_share = float(np.average(left_out.is_single, weights=priors))
        temperature, _ = fit_temperature(left_out, unknown_share=unknown_share)
        shifts = np.zeros(len(classes)) if priors is None else np.log(priors)
    else:
        temperature, priors = weighting.temperature, weighting.shares
        offsets = weighting.offsets - weighting.offsets.mean()
        shifts = offsets
        if len(guarded) and pool_scores is not None:  # A pool shows which classes are not common.
            guarded = classes[priors > _COMMON / len(classes)]
    if not left_out.weights.any():
        return Calibration(temperature, np.zeros(0), np.zeros(0), offsets=offsets)

    codes, rows = left_out.codes, np.arange(len(left_out.codes))
    scores = left_out.scores if left_out.for_sets is None else left_out.for_sets
    logits = scores / temperature + shifts
    logits[rows, codes] -= 0.0 if weighting is None else weighting.optimism
    own = special.log_softmax(logits, axis=1)[rows, codes]
    order = np.argsort(own, kind="stable")
    order = order[left_out.weights[order] > 0]
    cuts, shares = own[order], np.cumsum(left_out.balanced_weights(priors)[order])
    if pool_scores is not None:
        # An empty set is a miss whatever the label is, so leave no more of the pool's sets empty
        # than may be missed. This helps where the labelled rows are easier than the others.
        best = special.log_softmax(pool_scores / temperature + shifts, axis=1).max(axis=1)
        cuts = np.minimum(cuts, np.quantile(best, np.minimum(shares, 1)))
    n_groups = None
    if left_out.groups is not None:
        n_groups = int(count_groups(codes[order], left_out.groups[order]).sum())
    of_classes = classes[left_out.is_single], classes, codes[order], offsets, guarded
    return Calibration(temperature, cuts, shares, n_groups, *of_classes)


def set_thresholds(
    calibration: Calibration,
    classes: HostArray,
    priors: HostArray | None,
    confidence: float,
    by_class: bool,
) -> HostArray:
    """Return a threshold for each class. Those at minus infinity are in every set."""
    is_listed = positions_in(calibration.uncalibrated, classes) >= 0
    is_guarded = positions_in(calibration.guarded, classes) >= 0
    # If the classes that could not be left out are rare, allow for missing all of their rows.
    shares = np.full(len(classes), 1 / len(classes)) if priors is None else priors / priors.sum()
    share, level = float(np.maximum(shares, is_guarded / len(classes)) @ is_listed), confidence
    if share <= (1 - confidence) / 2 and not by_class:
        is_listed[:], level = False, confidence / (1 - share)

    thresholds = np.full(len(classes), calibration.threshold(level))
    if len(calibration.shares) == 0:  # the caller has warned of this
        return thresholds
    if thresholds[0] == -math.inf:
        warn(
            f"Each set holds every class: {calibration.n_independent:,} independent rows are too "
            f"few to calibrate confidence={confidence}, or the classes have changed too much since "
            "the model gave up its rows. Lower the confidence, or fit more rows of every class."
        )
    else:
        own = _thresholds_of_hard_classes(calibration, classes[is_guarded], level)
        if by_class:
            thresholds = _thresholds_by_class(calibration, classes, confidence)
        thresholds[is_guarded] = np.minimum(thresholds[is_guarded], own)
    return np.where(is_listed, -math.inf, thresholds)


def _thresholds_of_hard_classes(
    calibration: Calibration, classes: HostArray, confidence: float
) -> HostArray:
    """Give a class its own conformal threshold if the common one misses too many of its rows.

    The others get 0, which binds nothing.
    """
    thresholds = np.zeros(len(classes))
    if len(classes) == 0 or calibration.classes is None:
        return thresholds
    codes = positions_in(classes, calibration.classes)[calibration.codes]
    values, groups_per_row = calibration.log_probabilities, calibration.n_independent / len(codes)
    n_rows = count_by_code(codes, len(classes))
    # The row at the threshold counts as missed, as a new row could fall on either side of it.
    n_missed = count_by_code(codes[values <= calibration.threshold(confidence)], len(classes))
    n, k = np.ceil(groups_per_row * np.array([n_rows, n_missed]))
    level = _HARD_BY_CHANCE * min(_FEW_CLASSES / len(calibration.classes), 1) ** 2
    for code in np.flatnonzero(stats.binom.sf(k - 1, n, 1 - confidence) < level):
        own, rank = values[codes == code], (1 - confidence) * (n_rows[code] + 1)
        thresholds[code] = own[max(int(rank + 1e-9) - 1, 0)]
        if rank < 1:  # Even the lowest of so few rows is too high, so extend an exponential tail.
            thresholds[code] += np.ptp(own[:2]) * math.log(rank)
    return thresholds


def _thresholds_by_class(
    calibration: Calibration, classes: HostArray, confidence: float
) -> HostArray:
    """Cut where a blend of the class's own misses and of all rows' misses reaches the limit."""
    if calibration.classes is None or calibration.codes is None:
        raise ValueError(
            "by_class=True needs the classes of the rows that the model was calibrated on, which "
            "skdircol 0.2 did not keep. Refit it."
        )
    codes = positions_in(classes, calibration.classes)[calibration.codes]
    weights = np.diff(calibration.shares, prepend=0)
    groups_per_row = calibration.n_independent / len(codes)
    thresholds = np.full(len(classes), calibration.threshold(confidence))
    for code in np.unique(codes[(codes >= 0) & (weights > 0)]):
        own = weights * (codes == code)
        n = np.count_nonzero(own) * groups_per_row
        # A new row of the class is one of n + 1, and may fall on either side of the cut.
        own_shares = (n * (np.cumsum(own) - own) / own.sum() + 0.5) / (n + 1)
        trust = n / (n + _MISSES_TO_JUDGE_BY / (1 - confidence))
        blend = trust * own_shares + (1 - trust) * calibration.shares
        thresholds[code] = calibration.threshold(confidence, blend)
    return thresholds
