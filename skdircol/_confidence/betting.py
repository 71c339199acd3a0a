"""An upper confidence bound for the mean of independent losses in [0, 1], by betting.

A gambler who stakes the share λ of their wealth on each loss being below p multiplies it by
``1 - λ + λ(1 - loss)/(1 - p)``. If the mean loss is p or more they cannot expect to gain, so by
Markov's inequality their wealth reaches 1/δ with probability at most δ.
"""

import bisect
import math
from collections.abc import Sequence

import numpy as np
from scipy import optimize, special

from ..backends import HostArray

_N_STAKES = 12
# Losses that hardly vary, as with many classes, reward the whole stake: it gets half the wealth.
_SHARES = np.append(0.5, np.full(_N_STAKES - 1, 0.5 / (_N_STAKES - 1)))
_ALMOST_ONE = 1 - 1e-12


def betting_upper(splits: Sequence[HostArray], n_planned: int, confidence: float) -> float:
    """Return the least p at which the mean wealth, over stakes and splits, reaches 1/δ.

    The losses within a split are independent. The splits may depend on each other in any way.
    ``n_planned`` is about the length of a split, and must be known before any loss is seen.
    """
    stakes = stakes_for(n_planned)
    tallies = [np.unique(losses, return_counts=True) for losses in splits]

    def log_surplus(p: float) -> float:
        wealth = np.stack([_log_gains(losses, stakes, p) @ counts for losses, counts in tallies])
        return _log_mean(wealth) + math.log1p(-confidence)

    if log_surplus(_ALMOST_ONE) <= 0:
        return 1.0
    return float(optimize.brentq(log_surplus, 0.0, _ALMOST_ONE, xtol=1e-13))


def trials_needed(losses: HostArray, upper: float, confidence: float) -> int:
    """Estimate how many losses like these would bring the bound down to ``upper``."""
    values, counts = np.unique(losses, return_counts=True)

    def is_enough(n_trials: int) -> bool:
        growth = _log_gains(values, stakes_for(n_trials), upper) @ (counts / len(losses))
        return _log_mean(n_trials * growth[None, :]) + math.log1p(-confidence) >= 0

    return 1 + bisect.bisect_left(range(1, 2**30), True, key=is_enough)


def stakes_for(n_trials: int) -> HostArray:
    """Return stakes from 1 down to about the best one for losses that are each 0 or 1."""
    return np.geomspace(1, min(0.7, 2 / math.sqrt(n_trials)), _N_STAKES)


def _log_gains(losses: HostArray, stakes: HostArray, p: float) -> HostArray:
    with np.errstate(divide="ignore"):  # the whole stake on a loss of 1 leaves nothing
        return np.asarray(np.log(1 - stakes[:, None] + np.outer(stakes, (1 - losses) / (1 - p))))


def _log_mean(log_wealth: HostArray) -> float:
    return float(special.logsumexp(log_wealth, b=_SHARES / len(log_wealth)))
