"""A p-value for a rise of an error rate, which stays valid however often it is looked at.

A gambler bets that the rate is q, where it should be at most p: an error multiplies their wealth by
q/p, and a right answer by (1 - q)/(1 - p). If it is at most p they cannot expect to gain. So by
Ville's inequality, their wealth ever reaches 1/α with a probability of at most α.
"""

import math

import numpy as np
from scipy import special

from ..backends import Mask

# The bets are on the odds of an error having grown so many times.
_GROWTHS = np.array([1.5, 2.5, 5.0, 10.0])
# The share of the wealth that is staked from the first answer on. The rest waits for a later rise,
# and half of that is staked by the time that so many errors are due.
_AT_ONCE, _HALF_STAKED_BY = 0.3, 10


def p_value_of_rise(is_wrong: Mask, rate: float) -> float:
    """Return one over the greatest wealth so far. No bet depends on how many answers there are."""
    if len(is_wrong) == 0 or rate >= 1:
        return 1.0
    growths = _GROWTHS[:, None]
    gains = is_wrong * np.log(growths) - np.log1p((growths - 1) * rate)
    totals = np.cumsum(gains, axis=1)
    # After each answer, this much of the wealth has not been staked yet.
    waiting = (1 - _AT_ONCE) / (1 + np.arange(len(is_wrong)) * rate / _HALF_STAKED_BY)
    stakes = -np.diff(waiting, prepend=1)
    staked = totals + np.logaddexp.accumulate(np.log(stakes) - (totals - gains), axis=1)
    wealth = np.logaddexp(special.logsumexp(staked, axis=0, b=1 / len(growths)), np.log(waiting))
    return math.exp(-max(wealth.max(), 0))
