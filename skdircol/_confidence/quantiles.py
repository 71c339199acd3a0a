"""An upper confidence bound for a quantile of the errors of independently trained classifiers."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import stats

from .stratified import poisson_binomial_upper


def quantile_upper(
    n_errors: Sequence[int], n_queries: int, quantile: float, confidence: float
) -> float:
    """Bound a quantile of the error, from each classifier's misses on queries that all may share.

    It takes at least `fewest_classifiers`.
    """
    rank, level = rank_and_level(len(n_errors), quantile, confidence)
    return poisson_binomial_upper(sorted(n_errors)[-rank], n_queries, 1 - level)


def rank_and_level(n_classifiers: int, quantile: float, confidence: float) -> tuple[int, float]:
    """Return r, and the level at which the r-th largest of the classifiers' own bounds holds.

    A binomial number B of the classifiers lie above the quantile. The bound fails if B < r, or
    else only if B - r + 1 of their own bounds fail, which Markov's inequality bounds.
    """
    above, rank = np.arange(n_classifiers + 1), _rank(n_classifiers, quantile, confidence)
    chances = stats.binom.pmf(above, n_classifiers, 1 - quantile)
    spare = 1 - confidence - chances[:rank].sum()
    level = spare / (chances[rank:] @ (above[rank:] / (above[rank:] - rank + 1)))
    return rank, min(float(level), 1 / rank)


def fewest_classifiers(quantile: float, confidence: float) -> int:
    """Return the least K with ``quantile**K <= δ/2``."""
    n_classifiers = math.ceil(math.log((1 - confidence) / 2) / math.log(quantile))
    return n_classifiers + (_rank(n_classifiers, quantile, confidence) == 0)  # rounding at a tie


def useful_classifiers(most: int, quantile: float, confidence: float) -> int:
    """Return the fewest classifiers that reach the rank of ``most``; the others only add risk."""
    rank = _rank(most, quantile, confidence)
    while _rank(most - 1, quantile, confidence) == rank:
        most -= 1
    return most


def _rank(n_classifiers: int, quantile: float, confidence: float) -> int:
    """Return the largest r with ``P(B < r) <= δ/2``."""
    half = (1 - confidence) / 2
    count = int(stats.binom.ppf(half, n_classifiers, 1 - quantile))
    return count + int(stats.binom.cdf(count, n_classifiers, 1 - quantile) <= half)
