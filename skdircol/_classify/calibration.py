"""From leave-one-out scores to a temperature, and to the thresholds of label sets."""

import math
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np
from scipy import special

from .._blocks.fingerprints import ExactFingerprints, Fingerprints
from .._blocks.records import ON_HOST, stored
from ..backends import HostArray, Indices, Mask

# If all labels were taken as random, the scores would count for nothing beside the priors.
_MOST_RANDOM = 0.7


@stored
@dataclass(frozen=True)
class Calibration:
    """What turns class scores into probabilities and label sets.

    Probabilities are ``softmax(scores / temperature + log priors)``. ``log_probabilities`` are
    those that left-out rows gave to their own label, rising. ``shares[i]`` is the share of rows
    that a set misses if it cuts just above entry i. Both are empty if no row could be left out.
    ``fingerprints`` are of some training rows, by which a certificate recognises them.

    ``n_groups`` counts the independent rows among those left out, if that is not all of them.
    ``uncalibrated`` has the labels of the classes of which no row could be left out.
    ``is_clumped`` tells that the rows seemed to lie in groups that were not given.
    """

    temperature: float
    log_probabilities: HostArray = field(metadata=ON_HOST)
    shares: HostArray = field(metadata=ON_HOST)
    fingerprints: Fingerprints | ExactFingerprints | None
    is_carried_over: bool = False
    n_groups: int | None = None
    uncalibrated: HostArray = field(default_factory=partial(np.zeros, 0), metadata=ON_HOST)
    is_clumped: bool = False

    @property
    def n_independent(self) -> int:
        return self.n_groups or len(self.shares)

    def threshold(self, confidence: float) -> float:
        """Return the least log probability that puts a class in a set of this coverage."""
        n_rows, n = max(len(self.shares), 1), max(self.n_independent, 1)
        # A new group may be missed whole, and is one of n + 1. With equal weights and no groups,
        # this gives the floor(α(n + 1))-th lowest, for α = 1 - confidence.
        allowed = ((1 - confidence) * (n + 1) - 1) / n + 1 / n_rows
        rank = np.searchsorted(self.shares, allowed + 1e-12)
        return float(self.log_probabilities[rank - 1]) if rank else -math.inf

    def capped_by(self, unlabelled_scores: HostArray, priors: HostArray | None) -> Self:
        """Lower each threshold that would leave more of these rows' sets empty than it may miss.

        An empty set is a miss whatever the label is. This helps where the labelled rows are easier
        than the others, as the typical rows of a first batch are.
        """
        logits = unlabelled_scores / self.temperature + (0.0 if priors is None else np.log(priors))
        best = special.log_softmax(logits.astype(float), axis=1).max(axis=1)
        caps = np.quantile(best, np.minimum(self.shares, 1))
        return replace(self, log_probabilities=np.minimum(self.log_probabilities, caps))

    def carried_over(self, then: HostArray, now: HostArray) -> Self:
        """Allow for a change in the share of each class, from ``then`` to ``now``.

        At worst, every row of a class that had no share is missed, and all other misses lie in the
        class whose share has grown most.
        """
        if np.allclose(then, now, rtol=1e-9, atol=0):
            return self
        unseen = now[then == 0].sum()
        growth = np.max(now[then > 0] / then[then > 0], initial=0)
        return replace(self, shares=unseen + growth * self.shares, is_carried_over=True)


@dataclass(frozen=True)
class LeftOutScores:
    """The class scores of some training rows, each from a fit that left that row out.

    ``codes`` are the rows' classes. A row has weight 0 if it is the only one of its class: no model
    without it knows that class, so its scores say nothing. Rows with the same entry in ``groups``
    were left out together. Scores that differ by less than ``rounding`` are equal.
    """

    scores: HostArray
    codes: Indices
    weights: HostArray
    rounding: float
    groups: Indices | None = None

    def balanced_weights(self, priors: HostArray | None = None) -> HostArray:
        """Return weights that sum to 1, and give each class its prior, or an equal share."""
        totals = np.bincount(self.codes, self.weights)[self.codes]
        weights = self.weights / np.where(totals > 0, totals, 1)
        weights = weights if priors is None else weights * priors[self.codes]
        return np.asarray(weights / weights.sum())


def calibrate(
    left_out: LeftOutScores,
    classes: HostArray,
    is_single: Mask,
    priors: HostArray | None,
    fingerprints: Fingerprints | ExactFingerprints | None,
    is_clumped: bool = False,
) -> Calibration:
    """Fit the temperature, and rank the left-out rows by the probability of their own label.

    ``is_single`` marks the classes that have only one row, or one group, to leave out.
    """
    unknown_share = float(np.average(is_single, weights=priors))
    temperature, _ = fit_temperature(left_out, unknown_share=unknown_share)
    if not left_out.weights.any():
        return Calibration(
            temperature, np.zeros(0), np.zeros(0), fingerprints, is_clumped=is_clumped
        )
    logits = left_out.scores / temperature + (0.0 if priors is None else np.log(priors))
    own = special.log_softmax(logits, axis=1)[np.arange(len(logits)), left_out.codes]
    order = np.argsort(own, kind="stable")
    order = order[left_out.weights[order] > 0]
    shares = np.cumsum(left_out.balanced_weights(priors)[order])
    n_groups = None
    if left_out.groups is not None:
        n_groups = len(np.unique(left_out.groups[order] * len(classes) + left_out.codes[order]))
    return Calibration(
        temperature,
        own[order].astype(float),
        shares,
        fingerprints,
        n_groups=n_groups,
        uncalibrated=classes[is_single],
        is_clumped=is_clumped,
    )


def fit_temperature(
    left_out: LeftOutScores, tolerance: float = 1e-5, unknown_share: float = 0.0
) -> tuple[float, float]:
    """Return the temperature with the least class-balanced log loss, and that loss.

    ``unknown_share`` is the share of the rows in use whose class has no left-out row.
    """
    rows, n_classes = np.arange(len(left_out.codes)), left_out.scores.shape[1]
    if n_classes == 1:
        return 1.0, 0.0
    # Scores less each row's best: those of the row's own class, and of its strongest rival.
    gaps = left_out.scores - left_out.scores.max(axis=1, keepdims=True)
    own = gaps[rows, left_out.codes]
    gaps[rows, left_out.codes] = -math.inf
    rival = gaps.max(axis=1)
    gaps[rows, left_out.codes] = own
    # A typical margin is the unit of the search, so that the scale of the scores does not matter.
    margins = np.abs(own - rival)
    margins[margins <= left_out.rounding] = 0
    margins.sort()  # numpy.median would slow a small fit, which comes here for each ridge
    median = (margins[len(margins) // 2] + margins[(len(margins) - 1) // 2]) / 2
    scale = float(median or margins[-1] or 1.0)
    if not left_out.weights.any():
        # No row could be left out, so guess: a typical margin gives odds of 2 · n_classes to 1.
        return scale / math.log(2 * n_classes), math.log(n_classes)
    weights = left_out.balanced_weights()
    # As in Platt's scaling, a little of each label goes to its rival. Without that, rows that are
    # all right would ask for a temperature of zero.
    doubt = 1 / (np.count_nonzero(weights) + 2)
    label_gap = float(weights @ ((1 - doubt) * own + doubt * rival)) / scale
    gaps /= scale
    # Nothing shows how well the model knows the other classes, so take some labels to be random.
    # On real embeddings, the square of their share gives a lower log loss than the share does.
    random_share = min(unknown_share**2, _MOST_RANDOM)
    if random_share:
        label_gap += random_share * (float(weights @ gaps.mean(axis=1)) - label_gap)
    inverse_temperature, loss = _minimise_log_loss(gaps, weights, label_gap, tolerance)
    return scale / inverse_temperature, loss


def _minimise_log_loss(
    gaps: HostArray, weights: HostArray, label_gap: float, tolerance: float
) -> tuple[float, float]:
    """Return the b that minimises ``weights @ logsumexp(b · gaps) - b · label_gap``, and that loss.

    b is one over the temperature. The loss is convex in b, so take Newton's steps, and bisect if
    one leaves the bracket.
    """
    # b stays above 0, so that probabilities keep the order of the scores even if those are noise.
    b, low, high = 2.0, 0.01, 1e6
    for _ in range(60):
        odds = np.exp(np.maximum(b * gaps, -80))
        totals = odds.sum(axis=1)
        loss = float(weights @ np.log(totals)) - b * label_gap
        # The two derivatives are the mean and the variance of the gaps, under the softmax.
        weighted_gaps = np.multiply(odds, gaps, out=odds)
        means = weighted_gaps.sum(axis=1) / totals
        slope = float(weights @ means) - label_gap
        curvature = float(weights @ (np.vecdot(weighted_gaps, gaps) / totals - means**2))
        low, high = (low, b) if slope > 0 else (b, high)
        newton = b - slope / curvature if curvature > 0 else math.nan
        previous = b
        b = newton if low <= newton <= high else math.sqrt(low * high)
        if abs(b - previous) <= tolerance * previous:
            break
    return b, loss
