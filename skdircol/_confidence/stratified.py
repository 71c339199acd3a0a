"""Upper confidence bounds for an error that is a weighted mean over classes."""

import math
from collections.abc import Callable

import numpy as np
from scipy import optimize

from ..backends import HostArray
from .binomial import clopper_pearson_upper


def poisson_binomial_upper(n_errors: int, n_trials: int, confidence: float) -> float:
    """Bound the mean error rate of independent trials whose rates may differ.

    The binomial has the heaviest tail from one below the mean downward (Hoeffding, 1956).
    Clopper and Pearson's bound lies in that range at a confidence of 3/4 or more, unless all
    trials but one are errors.
    """
    if n_errors == n_trials - 1:
        return 1 - (1 - confidence) / n_trials
    return clopper_pearson_upper(n_errors, n_trials, max(confidence, 0.75))


def weighted_upper(
    n_errors: HostArray, n_rows: HostArray, shares: HostArray, confidence: float
) -> float:
    """Bound ``shares @ error rates`` from the misses of each class. The shares sum to 1."""
    n_errors, n_rows, shares = (values[shares > 0] for values in (n_errors, n_rows, shares))
    weights = shares / n_rows
    if np.ptp(weights) <= 1e-12 * weights.max():
        return poisson_binomial_upper(int(n_errors.sum()), int(n_rows.sum()), confidence)
    return _chernoff_upper(float(weights @ n_errors), n_rows, weights, confidence)


def _chernoff_upper(
    observed: float, n_rows: HostArray, weights: HostArray, confidence: float
) -> float:
    """Return the greatest weighted error that Chernoff's bound allows, over all class errors p.

    For a tilt t, the bound rules out p unless ``Σ n log(1 - p(1 - exp(-t w))) >= log δ - t·
    observed``. Every tilt and every Lagrange multiplier gives a valid bound, so an inexact search
    can only make it wider.
    """
    scale = math.sqrt(n_rows @ weights**2)

    def bound(tilt: float, multiplier: float) -> float:
        pull = -np.expm1(-tilt * weights)
        rates = np.clip(1 / pull - multiplier / weights, 0, 1)
        # The floor of the logarithm only raises the bound.
        log_bound = n_rows @ np.log(np.maximum(1 - rates * pull, 1e-300)) + tilt * observed
        slack = log_bound - math.log1p(-confidence)
        return float((n_rows * weights) @ rates + multiplier * slack)

    def best_bound(tilt: float) -> float:
        return _minimum(lambda multiplier: bound(tilt, multiplier), 1e-6 / tilt, 1e6 / tilt)

    return min(_minimum(best_bound, 0.1 / scale, 40 / weights.min()), 1.0)


def _minimum(function: Callable[[float], float], low: float, high: float) -> float:
    """Search on a log scale: on a grid, since the function has flat stretches, and then finely."""
    grid = np.linspace(math.log(low), math.log(high), 16)
    best = int(np.argmin([function(math.exp(x)) for x in grid]))
    bounds = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
    found = optimize.minimize_scalar(
        lambda x: function(math.exp(x)), bounds=bounds, method="bounded", options={"xatol": 1e-7}
    )
    return float(found.fun)
