"""From leave-one-out scores to a temperature, and to the thresholds of label sets."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy import special

from .._blocks.records import ON_HOST, stored
from ..backends import HOST, HostArray, Indices, move

_PRIORS = "priors must be 'uniform', 'empirical', or one positive number for each class"


@stored
@dataclass(frozen=True)
class Calibration:
    """What turns class scores into probabilities and label sets.

    Probabilities are ``softmax(scores / temperature + log priors)``. ``log_probabilities`` are
    those that left-out rows gave to their own label, rising. ``shares[i]`` is the share of rows
    that a set misses if it cuts just above entry i. Both are empty if no row could be left out.
    ``fingerprints`` are of some training rows, by which a certificate recognises them.
    """

    temperature: float
    log_probabilities: HostArray = field(metadata=ON_HOST)
    shares: HostArray = field(metadata=ON_HOST)
    fingerprints: HostArray
    is_carried_over: bool = False

    def threshold(self, confidence: float) -> float:
        """Return the least log probability that puts a class in a set of this coverage."""
        n_rows = max(len(self.shares), 1)
        # With equal weights this is the floor(α(n + 1))-th lowest, for α = 1 - confidence.
        rank = np.searchsorted(self.shares, (1 - confidence) * (n_rows + 1) / n_rows + 1e-12)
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
        return replace(self, shares=unseen + growth * self.shares, is_carried_over=True)


@dataclass(frozen=True)
class LeftOutScores:
    """The class scores of some training rows, each from a fit that left that row out.

    ``codes`` are the rows' classes. A row has weight 0 if it is the only one of its class: no model
    without it knows that class, so its scores say nothing.
    """

    scores: HostArray
    codes: Indices
    weights: HostArray

    def balanced_weights(self, priors: HostArray | None = None) -> HostArray:
        """Return weights that sum to 1, and give each class its prior, or an equal share."""
        totals = np.bincount(self.codes, self.weights)[self.codes]
        weights = self.weights / np.where(totals > 0, totals, 1)
        weights = weights if priors is None else weights * priors[self.codes]
        return np.asarray(weights / weights.sum())


def calibrate(left_out: LeftOutScores, priors: HostArray | None, hashes: HostArray) -> Calibration:
    """Fit the temperature, and rank the left-out rows by the probability of their own label.

    ``hashes``, of those rows and their copies, play no part in that. Some are kept, so that
    `certify` can warn of training rows.
    """
    temperature, _ = fit_temperature(left_out)
    if not left_out.weights.any():
        return Calibration(temperature, np.zeros(0), np.zeros(0), _telling_fingerprints(hashes))
    logits = left_out.scores / temperature + (0.0 if priors is None else np.log(priors))
    own = special.log_softmax(logits, axis=1)[np.arange(len(logits)), left_out.codes]
    order = np.argsort(own, kind="stable")
    order = order[left_out.weights[order] > 0]
    shares = np.cumsum(left_out.balanced_weights(priors)[order])
    return Calibration(temperature, own[order].astype(float), shares, _telling_fingerprints(hashes))


def fit_temperature(left_out: LeftOutScores, tolerance: float = 1e-5) -> tuple[float, float]:
    """Return the temperature with the least class-balanced log loss, and that loss."""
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
    scale = float(np.median(margins) or margins.max() or 1.0)
    if not left_out.weights.any():
        # No row could be left out, so guess: a typical margin gives odds of 2 · n_classes to 1.
        return scale / math.log(2 * n_classes), math.log(n_classes)
    weights = left_out.balanced_weights()
    # As in Platt's scaling, a little of each label goes to its rival. Without that, rows that are
    # all right would ask for a temperature of zero.
    doubt = 1 / (np.count_nonzero(weights) + 2)
    label_gap = float(weights @ ((1 - doubt) * own + doubt * rival)) / scale
    gaps /= scale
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


def _telling_fingerprints(hashes: HostArray) -> HostArray:
    """Return up to 256 fingerprints of rows that occur once; none if most rows are repeats."""
    distinct, n_copies = np.unique(hashes, return_counts=True)
    # Where rows repeat by chance, as discrete ones do, a match does not reveal a training row.
    return distinct[n_copies == 1][:256] if 2 * len(distinct) > len(hashes) else distinct[:0]


def read_priors(priors: Any, counts: HostArray) -> HostArray | None:
    """Return the share of each class that is expected in use, or None for equal shares."""
    if isinstance(priors, str):
        if priors not in ("uniform", "empirical"):
            raise ValueError(f"{_PRIORS}; got {priors!r}.")
        return None if priors == "uniform" else counts / counts.sum()
    shares = move(priors, HOST)
    if shares.dtype.kind not in "iuf" or not np.all((shares > 0) & np.isfinite(shares)):
        raise ValueError(f"{_PRIORS}; got {priors!r}.")
    if shares.shape != counts.shape:
        raise ValueError(
            f"priors has shape {shares.shape} for {len(counts)} classes. Give one number for each "
            "class, in sorted order; with partial_fit, name them all in classes."
        )
    return np.asarray(shares / shares.sum(dtype=float))
