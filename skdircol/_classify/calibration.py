"""From leave-one-out scores to a temperature, and to the thresholds of label sets."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import special

from .._blocks.records import ON_HOST, stored
from ..backends import HOST, HostArray, Indices, move

_PRIORS = "priors must be 'uniform', 'empirical', or one positive number for each class"


@stored
@dataclass(frozen=True)
class Calibration:
    """Probabilities are ``softmax(scores / temperature + log priors)``.

    ``log_probabilities`` are those that left-out rows gave to their own label, rising, and
    ``shares`` is the running sum of those rows' weights. Both are empty if no row could be left
    out. ``fingerprints`` are of some training rows that occur once.
    """

    temperature: float
    log_probabilities: HostArray = field(metadata=ON_HOST)
    shares: HostArray = field(metadata=ON_HOST)
    fingerprints: HostArray

    def threshold(self, confidence: float) -> float:
        """Return the least log probability that puts a class in a set of this coverage."""
        n_rows = max(len(self.shares), 1)
        # With equal weights this is the floor(α(n + 1))-th lowest.
        rank = np.searchsorted(self.shares, (1 - confidence) * (n_rows + 1) / n_rows + 1e-12)
        return float(self.log_probabilities[rank - 1]) if rank else -math.inf


@dataclass(frozen=True)
class LeftOutScores:
    """The class scores of some training rows, each from a model that has not seen that row.

    A row of weight 0 is the only one of its class, so it could not be left out.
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


def calibrate(left_out: LeftOutScores, priors: HostArray | None, marks: HostArray) -> Calibration:
    """Fit the temperature. ``marks`` are the fingerprints of the rows, with any repeats."""
    distinct, n_copies = np.unique(marks, return_counts=True)
    # Where rows repeat by chance, as discrete ones do, a match does not reveal a training row.
    singles = distinct[n_copies == 1][:256] if 2 * len(distinct) > len(marks) else distinct[:0]
    temperature, _ = fit_temperature(left_out)
    if not left_out.weights.any():
        return Calibration(temperature, np.zeros(0), np.zeros(0), singles)
    logits = left_out.scores / temperature + (0.0 if priors is None else np.log(priors))
    own = special.log_softmax(logits, axis=1)[np.arange(len(logits)), left_out.codes]
    order = np.argsort(own, kind="stable")
    order = order[left_out.weights[order] > 0]
    shares = np.cumsum(left_out.balanced_weights(priors)[order])
    return Calibration(temperature, own[order].astype(float), shares, singles)


def fit_temperature(left_out: LeftOutScores, tolerance: float = 1e-5) -> tuple[float, float]:
    """Return the temperature with the least class-balanced log loss, and that loss."""
    rows, n_classes = np.arange(len(left_out.codes)), left_out.scores.shape[1]
    if n_classes == 1:
        return 1.0, 0.0
    gaps = left_out.scores - left_out.scores.max(axis=1, keepdims=True)
    own = gaps[rows, left_out.codes]
    gaps[rows, left_out.codes] = -math.inf
    rival = gaps.max(axis=1)
    gaps[rows, left_out.codes] = own
    margins = np.abs(own - rival)
    scale = float(np.median(margins) or margins.max() or 1.0)
    if not left_out.weights.any():
        # A guess: a row as clear as a training row gets odds of 2C against its nearest rival.
        return scale / math.log(2 * n_classes), math.log(n_classes)
    weights = left_out.balanced_weights()
    # As in Platt's scaling, a little of each label goes to its rival. Without that, rows that are
    # all right would ask for a temperature of zero.
    doubt = 1 / (np.count_nonzero(weights) + 2)
    target = float(weights @ ((1 - doubt) * own + doubt * rival)) / scale
    gaps /= scale
    # The loss is convex in the inverse temperature, so Newton's steps need only a bracket.
    # The lower end keeps probabilities in the order of the scores, even if those tell nothing.
    inverse, low, high = 2.0, 0.01, 1e6
    for _ in range(60):
        odds = np.exp(np.maximum(inverse * gaps, -80))
        totals = odds.sum(axis=1)
        odds *= gaps
        means = odds.sum(axis=1) / totals
        loss = float(weights @ np.log(totals)) - inverse * target
        slope = float(weights @ means) - target
        curvature = float(weights @ (np.vecdot(odds, gaps) / totals - means**2))
        low, high = (low, inverse) if slope > 0 else (inverse, high)
        step = inverse - slope / curvature if curvature > 0 else math.nan
        previous, inverse = inverse, step if low <= step <= high else math.sqrt(low * high)
        if abs(inverse - previous) <= tolerance * previous:
            break
    return scale / inverse, loss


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
