"""How common each class is, and the offsets that allow for it. doc/theory.rst has the steps."""

from typing import NamedTuple

import numpy as np
from scipy import special

from ..backends import HostArray, Indices
from .offsets import Link, fit_link
from .temperature import LeftOutScores

# The labels' counts begin to be taken as shares when the largest class has this much of what lies
# beyond an equal share, and are taken in full at that much.
_DOMINANCE = 0.15, 0.45
# So many labels are added to each count, as a class with few may well be commoner than it looks.
_ADDED_LABELS = 8
# A pool begins to overrule other shares when its own lie this far from them, in total variation,
# and does so in full at that distance.
_DISAGREEMENT = 0.2, 0.45
# About the variance of a class's log share in the pool, times the square of its labels less one.
_VARIANCE = 16
# The labelled rows have at least this weight in the EM algorithm, so that no share goes to 0.
_LEAST_LABELLED = 0.04
_EM_STEPS, _SINKHORN_STEPS = 50, 300


class PoolScores(NamedTuple):
    """The scores of some random unlabelled rows, and the share of all rows that have a label."""

    scores: HostArray
    labelled_share: float


class Weighting(NamedTuple):
    """Probabilities are ``softmax(scores / temperature + offsets)``, for these ``shares``.

    ``optimism`` is that of the `Link`.
    """

    temperature: float
    offsets: HostArray
    shares: HostArray
    optimism: HostArray | float


def estimate_shares(left_out: LeftOutScores, counts: Indices, pool: PoolScores | None) -> Weighting:
    """Take the shares from the labels' ``counts``, unless a pool contradicts those.

    Random or actively selected rows carry the shares in their counts, and a quota of each does not.
    """
    largest, equal = counts.max() / counts.sum(), 1 / len(counts)
    dominance = _ramp((largest - equal) / (1 - equal), _DOMINANCE)
    shares = special.softmax(dominance * _log_excess(counts))
    link = fit_link(left_out, shares)
    log_priors = dominance * _log_excess(counts + _ADDED_LABELS)
    if pool is not None:
        weight, in_pool = pool_evidence(link, counts, pool)
        log_priors += weight * (in_pool - log_priors)
        unlabelled = special.softmax(link.logits(pool.scores) + log_priors, axis=1).mean(axis=0)
        shares = unlabelled + pool.labelled_share * (counts / counts.sum() - unlabelled)
    return Weighting(link.temperature, link.offsets + log_priors, shares, link.optimism)


def pool_evidence(link: Link, counts: Indices, pool: PoolScores) -> tuple[float, HostArray]:
    """Return how far a pool overrules the labels' counts, from 0 to 1, and its own log priors."""
    probabilities, labelled = _probabilities(link, pool), counts / counts.sum()
    weight, shares = max(pool.labelled_share, _LEAST_LABELLED), np.ones(len(counts))
    for _ in range(_EM_STEPS):
        unlabelled = shares * _mean_ratios(probabilities, shares)
        shares = unlabelled + weight * (labelled - unlabelled)
    excess, variances = _log_excess(shares), _VARIANCE / np.maximum(counts - 1, 0.1) ** 2
    return link.trust * _disagreement(shares, labelled), excess**3 / (excess**2 + variances)


def meet_priors(left_out: LeftOutScores, priors: HostArray, pool: PoolScores | None) -> Weighting:
    """Apply Bayes' rule, and then move the offsets until the pool's rows have these shares.

    Bayes' rule is left as it is if the pool is a small part of the rows, or is plainly not the
    traffic that the priors describe.
    """
    link, log_priors = fit_link(left_out, priors), np.log(priors)
    if pool is not None:
        probabilities, odds = _probabilities(link, pool), priors
        by_bayes = priors * _mean_ratios(probabilities, priors)
        weight = (1 - pool.labelled_share) * (1 - _disagreement(by_bayes, priors))
        for _ in range(_SINKHORN_STEPS):
            odds = priors / _mean_ratios(probabilities, odds)
        log_priors += weight * (np.log(odds) - log_priors)
    return Weighting(link.temperature, link.offsets + log_priors, priors, link.optimism)


def _probabilities(link: Link, pool: PoolScores) -> HostArray:
    return np.asarray(np.maximum(special.softmax(link.logits(pool.scores), axis=1), 1e-30))


def _mean_ratios(probabilities: HostArray, priors: HostArray) -> HostArray:
    """Return each class's mean probability under the priors, over its prior."""
    return np.asarray(1 / (probabilities @ priors) @ probabilities / len(probabilities))


def _log_excess(sizes: HostArray) -> HostArray:
    """Return the log of each class's size over the median one. No class is taken to be rare."""
    return np.asarray(np.log(np.maximum(sizes / np.sort(sizes)[(len(sizes) - 1) // 2], 1)))


def _disagreement(shares: HostArray, others: HostArray) -> float:
    return _ramp(np.abs(shares - others).sum() / 2, _DISAGREEMENT)


def _ramp(value: float, ends: tuple[float, float]) -> float:
    return float(np.interp(value, ends, (0, 1)))
