"""The conditional bound: bound the error of each query, then average. See doc/theory.rst.

Arrays of shape (n_queries, C, C) hold at [k, i, j] what is about query k of class i and class j.
"""

from collections.abc import Iterator

import numpy as np

from .._input.arguments import Shots, inverse_shots
from ..backends import HOST, Array, HostArray, backend_of, move
from .collapse import on_resolved_pairs
from .margin import centroid_error_variance
from .moments import BOUND_FIELDS, ClassMoments, QueryMoments, read_moments
from .tails import MarginNoise, cantelli_tail, quartic_tail

# About this many arrays of a block's size are alive at once.
_TEMPORARIES = 32


def conditional_bound(moments: ClassMoments, n_shots: Shots) -> Array:
    """Return the bound on each pairwise error, as a (C, C) array."""
    moments = read_moments(moments, *BOUND_FIELDS)
    xp = backend_of(moments.variances).xp
    total = sum(
        xp.sum(weights[:, :, None] * bounds, axis=0)
        for weights, bounds in query_bounds(moments, n_shots)
    )
    return on_resolved_pairs(moments, xp.where(total < 1, total, 1.0), 1.0)


def conditional_error(moments: ClassMoments, n_shots: Shots, n_ways: int) -> float:
    """Return the bound on the class-balanced error in tasks of ``n_ways`` random classes."""
    total = covered = 0.0
    for on_device in query_bounds(read_moments(moments, *BOUND_FIELDS), n_shots):
        # The recursion takes a small step for each class, which would leave a device idle.
        weights, bounds = (move(array, HOST, np.float64) for array in on_device)
        n_queries, n_classes = weights.shape
        rivals = bounds[:, ~np.eye(n_classes, dtype=bool)].reshape(n_queries * n_classes, -1)
        total += weights.ravel() @ chance_of_any(rivals, n_ways - 1)
        covered += weights.sum()
    # A class without rows has no query, and its error counts as 1.
    return min(float(total + round(n_classes - covered)) / n_classes, 1.0)


def chance_of_any(chances: HostArray, n_chosen: int) -> HostArray:
    """Return ``1 - ∏(1 - q)`` for each row, averaged over all subsets of ``n_chosen`` columns."""
    n_rows, n_columns = chances.shape
    # means[size] is the answer for subsets of that size among the columns so far.
    means = np.zeros((n_chosen + 1, n_rows))
    for seen, chance in enumerate(np.ascontiguousarray(chances.T), 1):
        # Only these sizes can still grow to n_chosen.
        low, high = max(1, n_chosen - (n_columns - seen)), min(seen, n_chosen)
        with_column = chance + (1 - chance) * means[low - 1 : high]
        share = np.arange(low, high + 1)[:, None] / seen
        means[low : high + 1] += share * (with_column - means[low : high + 1])
    result: HostArray = means[n_chosen]
    return result


def query_bounds(moments: ClassMoments, n_shots: Shots) -> Iterator[tuple[Array, Array]]:
    """Yield blocks of the queries' weights, and of their bounds against each rival."""
    queries = moments.queries
    if queries is None:
        raise ValueError(
            "method='conditional' needs the moments of sampled queries, which these moments lack. "
            "Fit NearestCentroidCertified(bound='conditional'), or use method='cantelli'."
        )
    inverse = inverse_shots(n_shots, moments.variances)
    n_queries, n_classes = queries.weights.shape
    step = max(1, backend_of(inverse).block_size // (_TEMPORARIES * n_classes**2))
    for start in range(0, n_queries, step):
        block = queries.block(start, min(start + step, n_queries))
        yield block.weights, on_resolved_pairs(moments, _bounds(moments, block, inverse), 1.0)


def _bounds(moments: ClassMoments, queries: QueryMoments, inverse: Array) -> Array:
    """Return the lower of Cantelli's bound and the quartic one."""
    xp = backend_of(inverse).xp
    mean, noise = query_margins(moments, queries, inverse)
    cantelli = cantelli_tail(mean, noise.second + 2 * noise.with_x + noise.remainder)
    usable = cantelli < 1
    scale = xp.where(usable, 1 / xp.where(usable, mean, 1.0), 0.0)
    squared = scale * scale
    cubed = squared * scale
    noise = MarginNoise(
        noise.second * squared,
        noise.third * cubed,
        noise.fourth * squared * squared,
        noise.remainder * squared,
        noise.with_x * squared,
        noise.with_square * cubed,
    )
    quartic = quartic_tail(noise, _tangent_point(noise))
    return xp.where(usable & (quartic < cantelli), quartic, cantelli)


def query_margins(
    moments: ClassMoments, queries: QueryMoments, inverse: Array
) -> tuple[Array, MarginNoise]:
    """Return the mean and the noise of each margin, given its query.

    Lengths are in a unit near the size of the data, as their eighth powers could overflow.
    """
    xp = backend_of(inverse).xp
    unit = xp.max(moments.squared_distances) + xp.max(moments.variances)
    unit = xp.where(unit > 0, unit, 1.0)
    variances = moments.variances / unit
    norm_variances = moments.fourth_moments - moments.variances**2
    norm_spreads = xp.sqrt(xp.where(norm_variances > 0, norm_variances, 0.0)) / unit
    # The largest eigenvalue of Σ is at most the root of tr Σ².
    largest = xp.sqrt(xp.linalg.diagonal(moments.cross_traces)) / unit
    eigenvalues = xp.minimum(queries.eigenvalue_shares * variances, largest)

    # A centroid with error ε is at squared distance |r|² - 2 rᵀε + |ε|² from the query. These
    # are the cumulants of 2 rᵀε, and its covariances and those of its square with |ε|².
    second = queries.variances * (4 * inverse / unit**2)
    spread = xp.sqrt(second * inverse)
    third = queries.skewness * second * spread
    excess = (queries.kurtosis - 3) * second**2 * inverse
    with_x = queries.norm_correlations * spread * (norm_spreads * inverse)
    with_square = (second * inverse) * (
        queries.square_correlations * (norm_spreads * inverse) + eigenvalues * (2 - 2 * inverse)
    )
    remainder = centroid_error_variance(moments, inverse) / unit**2
    remainder = xp.where(remainder > 0, remainder, 0.0)

    def own(values: Array) -> Array:
        return xp.linalg.diagonal(values)[:, :, None]

    both, shift = second + own(second), variances * inverse
    return queries.margins / unit + (shift[None, :] - shift[:, None]), MarginNoise(
        second=both,
        third=third - own(third),
        fourth=3 * both**2 + excess + own(excess),
        remainder=remainder[None, :] + remainder[:, None],
        with_x=-with_x - own(with_x),
        with_square=own(with_square) - with_square,
    )


def _tangent_point(noise: MarginNoise) -> Array:
    """Return nearly the best point: the x that minimises ``x⁴ / Var x² + (1 - x)² / Var q``."""
    xp = backend_of(noise.second).xp
    square_variance = noise.fourth - noise.second**2
    ratio = 2 * noise.remainder / xp.where(square_variance > 1e-30, square_variance, 1e-30)
    # The minimum solves ratio · x³ + x = 1. Take one Newton step from a close first guess.
    guess = (1 + ratio) ** (-1 / 3)
    curvature = ratio * guess * guess
    return (2 * curvature * guess + 1) / (3 * curvature + 1)
