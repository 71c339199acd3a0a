"""Our bounds, from the exact moments of the margin. The proofs are in doc/theory.rst."""

import numpy as np

from .._base.entry_point import entry_point
from .._input.arguments import Shots, inverse_shots
from ..backends import Array, backend_of
from .collapse import on_resolved_pairs
from .moments import BOUND_FIELDS, ClassMoments, read_moments
from .tails import MarginNoise, cantelli_tail, quartic_tail

# Every tangent point gives a valid bound, so a grid loses tightness only.
_TANGENT_POINTS = np.linspace(0.0, 1.0, 21).tolist()


@entry_point
def margin_moments(moments: ClassMoments, n_shots: Shots) -> tuple[Array, Array]:
    """Return the exact mean and variance of the margin ``|z - μ̂_j|² - |z - μ̂_i|²``.

    The query z is of class i, and each centroid is the mean of that class's shots.

    Parameters
    ----------
    moments : ClassMoments
    n_shots : int, math.inf or array-like of shape (C,)
        Shots for every class, or for each.

    Returns
    -------
    mean, variance : arrays of shape (C, C)

    See Also
    --------
    cantelli_bound : The bound that follows from these two.
    """
    return _margin_moments(read_moments(moments, *BOUND_FIELDS), n_shots)


def _margin_moments(moments: ClassMoments, n_shots: Shots) -> tuple[Array, Array]:
    xp = backend_of(moments.variances).xp
    inverse = inverse_shots(n_shots, moments.variances)
    square_traces = xp.linalg.diagonal(moments.cross_traces)
    error_means = moments.variances * inverse
    error_variances = centroid_error_variance(moments, inverse)
    variance = (
        4 * moments.axis_variances
        + 4 * (moments.axis_variances.T + moments.cross_traces) * inverse[None, :]
        - 4 * moments.third_moments.T * inverse[None, :] ** 2
        + (4 * square_traces * inverse + error_variances)[:, None]
        + error_variances[None, :]
    )
    mean = moments.squared_distances + error_means[None, :] - error_means[:, None]
    return mean, xp.where(variance > 0, variance, 0.0)


def centroid_error_variance(moments: ClassMoments, inverse: Array) -> Array:
    """Return the variance of ``|μ̂ - μ|²`` for each class, given one over its shots."""
    square_traces = backend_of(inverse).xp.linalg.diagonal(moments.cross_traces)
    norm_variances = moments.fourth_moments - moments.variances**2
    return norm_variances * inverse**3 + 2 * square_traces * (1 - inverse) * inverse**2


@entry_point
def cantelli_bound(moments: ClassMoments, n_shots: Shots) -> Array:
    """Bound each pairwise error by ``Var Δ / (Var Δ + (E Δ)²)``, for the margin Δ.

    Parameters
    ----------
    moments : ClassMoments
    n_shots : int, math.inf or array-like of shape (C,)
        Shots for every class, or for each.

    Returns
    -------
    array of shape (C, C)
        Entry [i, j] bounds how often class i is taken for j. It is at most 1.

    See Also
    --------
    fourth_moment_bound : Never above this one.
    error_bound : The same for a whole task, by any method.
    """
    moments = read_moments(moments, *BOUND_FIELDS)
    return on_resolved_pairs(moments, cantelli_tail(*_margin_moments(moments, n_shots)), 1.0)


@entry_point
def fourth_moment_bound(moments: ClassMoments, n_shots: Shots) -> Array:
    """Tighten `cantelli_bound` with the skewness and kurtosis along each decision axis.

    Parameters
    ----------
    moments : ClassMoments
        With ``axis_skewness`` and ``axis_kurtosis``.
    n_shots : int, math.inf or array-like of shape (C,)
        Shots for every class, or for each.

    Returns
    -------
    array of shape (C, C)
        Entry [i, j] bounds how often class i is taken for j. It never exceeds `cantelli_bound`.

    See Also
    --------
    cantelli_bound : Needs no skewness or kurtosis.
    error_bound : The same for a whole task, by any method.
    """
    moments = read_moments(moments, *BOUND_FIELDS)
    if moments.axis_skewness is None or moments.axis_kurtosis is None:
        raise ValueError(
            "method='fourth_moment' needs the skewness and kurtosis along the final decision axes, "
            "which partial_fit cannot keep. Call fit, or use method='cantelli'."
        )
    moments = read_moments(moments, "axis_skewness", "axis_kurtosis")
    xp = backend_of(moments.variances).xp
    mean, variance = _margin_moments(moments, n_shots)
    best = cantelli_tail(mean, variance)
    usable = best < 1
    # In units of the mean margin, x = 2 Dᵀe is the part of the noise that the query alone causes.
    scale = xp.where(usable, 1 / xp.where(usable, mean, 1.0) ** 2, 0.0)
    second = 4 * moments.axis_variances * scale
    noise = MarginNoise(
        second,
        moments.axis_skewness * second**1.5,
        moments.axis_kurtosis * second**2,
        xp.maximum(variance * scale, second) - second,
    )
    for point in _TANGENT_POINTS:
        best = xp.minimum(best, quartic_tail(noise, point))
    return on_resolved_pairs(moments, xp.where(usable, best, 1.0), 1.0)
