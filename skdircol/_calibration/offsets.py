"""An offset for each class, to make up for scores that run low, as a broad class's do."""

import math
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from .._blocks.groups import number_parts
from ..backends import HostArray, Indices
from .temperature import LeftOutScores, fit_temperature, random_share

# The prior on an offset is Student's t: most classes need none, and a few need a large one.
_DEGREES, _SCALE = 3, 1.0
# Left-out scores are half trusted once they tell so many nats about their labels, in all.
_HALF_TRUSTED_NATS = 7
# The temperature stays within this factor of the one without offsets.
_MOST_CHANGE = 50


class Link(NamedTuple):
    """With equal priors, the probabilities are ``softmax(scores / temperature + offsets)``.

    ``trust`` goes from 0, if the left-out scores are like noise, to 1. ``optimism`` is how far
    each left-out row has raised its own class's offset, as no new row will have.
    """

    temperature: float
    offsets: HostArray
    trust: float
    optimism: HostArray | float = 0.0

    def logits(self, scores: HostArray) -> HostArray:
        return np.asarray(scores.astype(float) / self.temperature + self.offsets)


def fit_link(left_out: LeftOutScores, shares: HostArray) -> Link:
    """Fit the temperature and the offsets together. ``shares`` are the classes' own, roughly."""
    unknown_share = float(shares @ left_out.is_single)
    temperature, _ = fit_temperature(left_out, unknown_share=unknown_share)
    if not left_out.weights.any():
        return Link(temperature, np.zeros(len(shares)), 0.0)
    weights = independent_weights(left_out)
    scores = left_out.scores.astype(float) / temperature
    slope, offsets = _most_probable(scores, left_out, weights, random_share(unknown_share))

    # Scores like noise get so high a temperature that any offset would decide every row.
    logits = slope * scores + offsets
    own = special.log_softmax(logits, axis=1)[np.arange(len(logits)), left_out.codes]
    balanced = left_out.balanced_weights()
    n_effective = 1 / np.sum(balanced**2 / np.where(weights > 0, weights, 1))
    nats = n_effective * max(math.log(len(shares)) + balanced @ own, 0)
    trust = float(nats**2 / (nats**2 + _HALF_TRUSTED_NATS**2))
    # Classes that cannot be left out are never right in that fit, which raises all other offsets.
    kept = trust * (1 - unknown_share)
    optimism = _influences(logits, left_out.codes, weights)
    return Link(temperature / slope**trust, kept * offsets, trust, kept * optimism)


def _influences(logits: HostArray, codes: Indices, weights: HostArray) -> HostArray:
    """Return how far one Newton step without each row, or its group, lowers its class's offset."""
    counts = np.maximum(np.bincount(codes, weights, logits.shape[1]), 1)
    probabilities = special.softmax(logits + np.log(counts), axis=1)
    own = probabilities[np.arange(len(codes)), codes]
    curvatures = weights @ (probabilities * (1 - probabilities))
    # The class's count falls too, and its offset makes up for that.
    pulls = 1 - own - (curvatures / counts)[codes]
    curvatures += (_DEGREES + 1) / (_DEGREES * _SCALE**2)
    return np.asarray(pulls / (curvatures[codes] - weights * own * (1 - own)))


def independent_weights(left_out: LeftOutScores) -> HostArray:
    """A heavy row is one draw, and so are the rows of a class that are in one group."""
    weights = np.minimum(left_out.weights / np.median(left_out.weights[left_out.weights > 0]), 1)
    if left_out.groups is None:
        return np.asarray(weights)
    parts = number_parts(left_out.codes, left_out.groups)
    return np.asarray(weights / np.bincount(parts)[parts])


def _most_probable(
    scores: HostArray, left_out: LeftOutScores, weights: HostArray, random: float
) -> tuple[float, HostArray]:
    """Return the slope and the offsets of a logistic regression on the scores, at its mode.

    The labels' own counts are the priors in that regression, so the offsets hold none. Labels are
    smoothed as in `fit_temperature`, and the share ``random`` of them is taken to be random.
    """
    (n_rows, n_classes), codes = scores.shape, left_out.codes
    rows, counts = np.arange(n_rows), np.maximum(np.bincount(codes, weights, n_classes), 1)
    rivals = np.where(codes[:, None] == np.arange(n_classes), -np.inf, scores).argmax(axis=1)
    doubt = 1 / (np.count_nonzero(weights) + 2)
    labels = np.full(scores.shape, random / n_classes)
    labels[rows, codes] += (1 - random) * (1 - doubt)
    labels[rows, rivals] += (1 - random) * doubt
    label_score, label_counts = weights @ np.vecdot(labels, scores), weights @ labels
    # Steps of these sizes change the loss about equally. A class with no left-out row gets none.
    steps = np.append(weights.sum() ** -0.5, ~left_out.is_single * (4 + counts) ** -0.5)

    def loss(position: HostArray) -> tuple[float, HostArray]:
        slope, offsets = math.exp(steps[0] * position[0]), steps[1:] * position[1:]
        odds = slope * scores + (offsets + np.log(counts))
        tops = odds.max(axis=1)
        odds = np.exp(np.subtract(odds, tops[:, None], out=odds), out=odds)
        totals, spreads = odds.sum(axis=1), _DEGREES * _SCALE**2 + offsets**2
        value = weights @ (tops + np.log(totals)) - slope * label_score - offsets @ label_counts
        value += (_DEGREES + 1) / 2 * np.log(spreads).sum()
        by_slope = slope * ((weights / totals) @ np.vecdot(odds, scores) - label_score)
        by_offset = (weights / totals) @ odds - label_counts + (_DEGREES + 1) * offsets / spreads
        return float(value), steps * np.append(by_slope, by_offset)

    reach = math.log(_MOST_CHANGE) / steps[0]
    bounds = [(-reach, reach), *[(None, None)] * n_classes]
    # It stops well above the rounding of the loss, so that every backend takes the same steps.
    options = {"bounds": bounds, "options": {"gtol": 1e-5, "ftol": 0}}
    best = optimize.minimize(loss, np.zeros(len(steps)), method="L-BFGS-B", jac=True, **options)
    return math.exp(steps[0] * best.x[0]), steps[1:] * best.x[1:]
