"""Simulating the error of a known distribution, and holding a bound to it."""

import math
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from .._bounds.methods import pairwise_error_bound
from .._bounds.moments import ClassMoments, QueryMoments
from .._input.arguments import Seed, Shots, check_count, check_fraction, inverse_shots, read_seed
from ..backends import HOST, HostArray, move
from ..datasets._classes import ClassDistribution
from ..datasets._noise import skewness_and_excess

_VALUES_PER_BATCH = 2**21


def simulate_pairwise_error(
    distribution: ClassDistribution, n_shots: Shots, *, n_trials: int = 2000, random_state: Seed = 0
) -> HostArray:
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

    See Also
    --------
    check_bound : Hold a bound to this simulation.
    """
    return _simulate(distribution, n_shots, n_trials, random_state)[0]


def _simulate(
    distribution: ClassDistribution,
    n_shots: Shots,
    n_trials: int,
    random_state: Seed,
    *,
    keep_queries: bool = False,
) -> tuple[HostArray, list[HostArray]]:
    """Return the pairwise errors and, if asked, batches of queries of shape (trials, C, d)."""
    check_count("n_trials", n_trials)
    means, rng, queries = distribution.means, read_seed(random_state), []
    inverses = inverse_shots(n_shots, means[:, 0])
    shots = [round(1 / inverse) if inverse else 0 for inverse in inverses]
    n_classes, n_features = means.shape
    step = max(1, _VALUES_PER_BATCH // (means.size * max(*shots, n_classes)))
    misses = np.zeros((n_classes, n_classes))
    for start in range(0, n_trials, step):
        n = min(step, n_trials - start)
        rows, _ = distribution.sample(n * (max(shots) + 1), rng)
        rows = rows.reshape(n_classes, n, -1, n_features)
        centroids = np.repeat(means[:, None, :], n, axis=1)
        for c in np.flatnonzero(shots):  # 0 stands for infinitely many, which give the true mean
            centroids[c] = rows[c, :, 1 : shots[c] + 1].mean(axis=1)
        distances = np.sum((rows[:, None, :, 0] - centroids[None]) ** 2, axis=-1)
        misses += np.sum(distances <= np.einsum("iin->in", distances)[:, None], axis=-1)
        if keep_queries:
            queries.append(rows[:, :, 0].swapaxes(0, 1).copy())
    np.fill_diagonal(misses, 0)
    return misses / n_trials, queries


def exact_query_moments(distribution: ClassDistribution, queries: HostArray) -> QueryMoments:
    """Return the true moments towards equally weighted queries of shape (n_queries, C, d)."""
    skewness, excess = skewness_and_excess(distribution.noise, distribution.rare_probability)
    loadings = distribution.loadings
    lines = queries[:, :, None, :] - distribution.means
    distances = np.sum(lines**2, axis=-1)
    # p = rᵀe is a sum of independent factors with these weights, and |e|² their quadratic form.
    weights, form = np.einsum("kijd,jdf->kijf", lines, loadings), loadings.mT @ loadings
    energies, variances = np.einsum("jff->jf", form), np.sum(weights**2, axis=-1)
    weights = _ratio(weights, np.sqrt(variances)[..., None])
    norm_variances = 2 * np.sum(form**2, axis=(1, 2)) + excess * np.sum(energies**2, axis=1)
    norm_spreads = np.sqrt(np.maximum(norm_variances, 0))  # a factor of ±1 leaves only rounding
    eigenvalues = np.einsum("kijf,jfg,kijg->kij", weights, form, weights)
    square_covariances = 2 * eigenvalues + excess * np.sum(weights**2 * energies, axis=-1)
    return QueryMoments(
        weights=np.full(queries.shape[:2], 1 / len(queries)),
        margins=distances - np.einsum("kii->ki", distances)[:, :, None],
        variances=variances,
        skewness=skewness * np.sum(weights**3, axis=-1),
        kurtosis=3 + excess * np.sum(weights**4, axis=-1),
        norm_correlations=_ratio(skewness * np.sum(weights * energies, -1), norm_spreads),
        square_correlations=_ratio(square_covariances, norm_spreads),
        eigenvalue_shares=_ratio(eigenvalues, energies.sum(axis=1)),
    )


def _ratio(values: HostArray, sizes: HostArray) -> HostArray:
    """Divide values that are 0 wherever their sizes are."""
    return np.asarray(values / np.where(sizes > 0, sizes, 1.0))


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

    Inside a Hypothesis test it reports to ``hypothesis.target`` how near the bound came to failing,
    so that the search moves toward the cases that are hardest for it.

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

    See Also
    --------
    class_distributions : A Hypothesis strategy for the first argument.
    simulate_pairwise_error : The simulation alone.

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
    moments, is_conditional = distribution.moments(), bound == "conditional"
    errors, queries = _simulate(
        distribution, n_shots, n_trials, random_state, keep_queries=is_conditional
    )
    if is_conditional:
        # With the trials' own queries, the sampling of queries cannot raise a false alarm.
        exact = exact_query_moments(distribution, np.concatenate(queries))
        moments = replace(moments, queries=exact)
    function = bound if callable(bound) else partial(pairwise_error_bound, method=bound)
    claimed = move(function(moments, n_shots), HOST)
    if claimed.shape != errors.shape:
        raise ValueError(
            f"bound must return an array of shape {errors.shape}; got {claimed.shape}."
        )
    name = getattr(bound, "__name__", bound if isinstance(bound, str) else type(bound).__name__)
    _steer(errors, claimed, f"error / bound, for {name} at n_shots={n_shots}")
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


def _steer(errors: HostArray, claimed: HostArray, label: str) -> None:
    hypothesis = sys.modules.get("hypothesis")
    if hypothesis is None or not hypothesis.currently_in_test_context():
        return
    # The 0.01 keeps a few chance misses under a tiny bound from leading the search.
    ratios = np.nan_to_num(errors / (np.abs(claimed) + 0.01))
    # A label takes one value an example, and a test may check one bound twice.
    with suppress(hypothesis.errors.InvalidArgument):
        hypothesis.target(float(ratios.max()), label=label)
