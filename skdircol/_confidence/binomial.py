"""Upper confidence bounds for a mean of terms in [0, 1]."""

import math
from collections.abc import Callable

import numpy as np
from scipy import optimize, special, stats

from .._input.arguments import check_count, check_fraction, check_number


def clopper_pearson_upper(n_errors: int, n_trials: int, confidence: float = 0.95) -> float:
    """Return the exact binomial upper confidence bound of an error rate.

    Parameters
    ----------
    n_errors, n_trials : int
    confidence : float, default=0.95

    Returns
    -------
    float

    See Also
    --------
    skdircol.fewshot.certify : This bound for a fitted classifier.

    Examples
    --------
    >>> from skdircol.theory import clopper_pearson_upper
    >>> round(clopper_pearson_upper(0, 100), 4)
    0.0295
    """
    check_count("n_errors", n_errors, 0)
    check_count("n_trials", n_trials, max(n_errors, 1))
    check_fraction("confidence", confidence)
    if n_errors == n_trials:
        return 1.0
    return float(stats.beta.ppf(confidence, n_errors + 1, n_trials - n_errors))


def chernoff_upper(mean: float, n_terms: int, confidence: float = 0.95) -> float:
    """Return the largest p with ``n_terms · kl(mean, p) <= ln(1 / (1 - confidence))``.

    Parameters
    ----------
    mean : float
        The observed mean of i.i.d. terms in [0, 1], or a mixture of such means.
    n_terms : int
    confidence : float, default=0.95

    Returns
    -------
    float

    See Also
    --------
    convex_order_upper : A bound that is never higher.
    """

    def tail(p: float) -> float:
        return math.exp(-n_terms * (special.rel_entr(mean, p) + special.rel_entr(1 - mean, 1 - p)))

    return _invert(tail, mean, n_terms, confidence)


def convex_order_upper(mean: float, n_terms: int, confidence: float = 0.95) -> float:
    """Return a bound that holds wherever `chernoff_upper` does, and is never above it.

    It uses the best hinge function in place of Chernoff's exponential, with the binomial as the
    worst case.

    Parameters
    ----------
    mean : float
        The observed mean of i.i.d. terms in [0, 1], or a mixture of such means.
    n_terms : int
    confidence : float, default=0.95

    Returns
    -------
    float

    See Also
    --------
    chernoff_upper : The looser bound from an exponential.

    Examples
    --------
    >>> from skdircol.theory import chernoff_upper, convex_order_upper
    >>> round(chernoff_upper(0.25, 20, 0.9), 3), round(convex_order_upper(0.25, 20, 0.9), 3)
    (0.484, 0.438)
    """

    def tail(p: float) -> float:
        # E(h - B)₊ at h = 1, 2, ... is the running sum of the binomial's distribution function.
        hinges = np.cumsum(stats.binom.cdf(np.arange(n_terms + 1), n_terms, p))
        room = np.arange(1, n_terms + 2) - mean * n_terms
        return float(np.min(hinges[room > 0] / room[room > 0]))

    return _invert(tail, mean, n_terms, confidence)


def _invert(tail: Callable[[float], float], mean: float, n_terms: int, confidence: float) -> float:
    """Find the p above ``mean`` at which so low a mean has probability ``1 - confidence``."""
    check_number("mean", mean)
    if mean > 1:
        raise ValueError(f"mean must be at most 1; got {mean!r}.")
    check_count("n_terms", n_terms)
    check_fraction("confidence", confidence)
    if tail(1.0) >= 1 - confidence:
        return 1.0
    return float(optimize.brentq(lambda p: tail(p) - (1 - confidence), mean, 1.0, xtol=1e-14))
