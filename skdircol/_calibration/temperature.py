"""The temperature that turns the scores of left-out rows into their best probabilities."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..backends import HostArray, Indices, Mask

# If all labels were taken as random, the scores would count for nothing beside the priors.
_MOST_RANDOM = 0.7


@dataclass(frozen=True)
class LeftOutScores:
    """The class scores of some training rows, each from a fit that left that row out.

    ``codes`` are the rows' classes. A row has weight 0 if it is the only one of its class: no model
    without it knows that class, so its scores say nothing. ``is_single`` marks those classes. Rows
    with the same entry in ``groups`` were left out together. Scores that differ by less than
    ``rounding`` are equal. ``for_sets``, if given, replaces the scores in the prediction sets.
    ``tags`` are as in `LabelledRows`.
    """

    scores: HostArray
    codes: Indices
    weights: HostArray
    is_single: Mask
    rounding: float
    groups: Indices | None = None
    for_sets: HostArray | None = None
    tags: Any = None

    def balanced_weights(self, priors: HostArray | None = None) -> HostArray:
        """Return weights that sum to 1, and give each class its prior, or an equal share."""
        totals = np.bincount(self.codes, self.weights)[self.codes]
        weights = self.weights / np.where(totals > 0, totals, 1)
        weights = weights if priors is None else weights * priors[self.codes]
        return np.asarray(weights / weights.sum())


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
    if unknown_share:
        label_gap += random_share(unknown_share) * (float(weights @ gaps.mean(axis=1)) - label_gap)
    inverse_temperature, loss = _minimise_log_loss(gaps, weights, label_gap, tolerance)
    return scale / inverse_temperature, loss


def random_share(unknown_share: float) -> float:
    """Nothing shows how well classes with no left-out row are known, so take labels to be random.

    On real embeddings, the square of their share gives a lower log loss than the share does.
    """
    return min(unknown_share**2, _MOST_RANDOM)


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
