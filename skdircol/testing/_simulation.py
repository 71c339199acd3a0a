"""Simulating the error of a known distribution, and holding a bound to it."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import stats

from .._bounds.methods import pairwise_error_bound
from .._bounds.moments import ClassMoments
from .._data.arguments import Shots, check_count, check_fraction, inverse_shots
from .._data.seeds import Seed, read_seed
from ..backends._select import HOST, move
from ..datasets._classes import ClassDistribution

_VALUES_PER_BATCH = 2**21


def simulate_pairwise_error(
    distribution: ClassDistribution, n_shots: Shots, *, n_trials: int = 2000, random_state: Seed = 0
) -> NDArray[Any]:
    """Simulate how often nearest centroid takes class i for class j.

    Each trial draws fresh shots and one query of each class. A tie counts as an error.

    Parameters
    ----------
    distribution : skdircol.datasets.ClassDistribution
    n_shots : int, math.inf or array-like of shape (n_classes,)
    n_trials : int, default=2000
    random_state : int, Generator, RandomState or None, default=0

    Returns
    -------
    ndarray of shape (n_classes, n_classes)
        With a zero diagonal.
    """
    check_count("n_trials", n_trials)
    means, rng = distribution.means, read_seed(random_state)
    inverses = inverse_shots(n_shots, means[:, 0])
    shots = [round(1 / inverse) if inverse else 0 for inverse in inverses]
    n_classes, n_features = means.shape
    step = max(1, _VALUES_PER_BATCH // (means.size * max(*shots, n_classes)))
    misses = np.zeros((n_classes, n_classes))
    for start in range(0, n_trials, step):
        n = min(step, n_trials - start)
        rows = distribution.sample(n * (max(shots) + 1), rng)[0].reshape(
            n_classes, n, -1, n_features
        )
        centroids = np.stack(
            [
                rows[c, :, 1 : m + 1].mean(axis=1) if m else np.tile(means[c], (n, 1))
                for c, m in enumerate(shots)
            ]
        )
        distances = np.sum((rows[:, None, :, 0] - centroids[None]) ** 2, axis=-1)
        misses += np.sum(distances <= np.einsum("iin->in", distances)[:, None], axis=-1)
    np.fill_diagonal(misses, 0)
    return misses / n_trials


def check_bound(
    distribution: ClassDistribution,
    n_shots: Shots,
    bound: str | Callable[[ClassMoments, Shots], ArrayLike] = "cantelli",
    *,
    n_trials: int = 2000,
    false_alarm: float = 1e-6,
    random_state: Seed = 0,
) -> None:
    """Assert that a pairwise bound is not below the simulated error, beyond Monte Carlo error.

    Parameters
    ----------
    distribution : skdircol.datasets.ClassDistribution
    n_shots : int, math.inf or array-like of shape (n_classes,)
    bound : str or callable, default="cantelli"
        A ``method``, or ``bound(moments, n_shots)`` that returns a (C, C) array.
    n_trials : int, default=2000
        More trials catch smaller faults.
    false_alarm : float, default=1e-6
        A valid bound fails this check with at most this probability, by an exact binomial test.
    random_state : int, Generator, RandomState or None, default=0

    Raises
    ------
    AssertionError
        It names the worst pair.

    Examples
    --------
    >>> import math
    >>> from skdircol.datasets import make_two_point_classes
    >>> from skdircol.testing import check_bound
    >>> from skdircol.theory import pairwise_directional_cdnv
    >>> distribution = make_two_point_classes().distribution
    >>> check_bound(distribution, math.inf)
    >>> def too_low(moments, n_shots):
    ...     return 2 * pairwise_directional_cdnv(moments)
    >>> check_bound(distribution, math.inf, too_low)
    Traceback (most recent call last):
    AssertionError: The bound 0.1 on taking class ... is below the simulated error ...
    """
    check_fraction("false_alarm", false_alarm)
    moments = distribution.moments()
    claimed = move(
        bound(moments, n_shots)
        if callable(bound)
        else pairwise_error_bound(moments, n_shots, method=bound),
        HOST,
    )
    errors = simulate_pairwise_error(
        distribution, n_shots, n_trials=n_trials, random_state=random_state
    )
    if claimed.shape != errors.shape:
        raise ValueError(
            f"bound must return an array of shape {errors.shape}; got {claimed.shape}."
        )
    chances = stats.binom.sf(np.round(errors * n_trials) - 1, n_trials, np.minimum(claimed, 1))
    # A bound that is NaN or negative fails.
    chances = np.nan_to_num(chances, nan=0.0)
    np.fill_diagonal(chances, 1.0)
    i, j = np.unravel_index(np.argmin(chances), chances.shape)
    if chances[i, j] < false_alarm / math.perm(len(errors), 2):
        raise AssertionError(
            f"The bound {claimed[i, j]:.4g} on taking class {i} for {j} is below the simulated "
            f"error {errors[i, j]:.4g}, at n_shots={n_shots} in {n_trials:,} trials."
        )
