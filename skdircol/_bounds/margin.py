"""Our bounds, from the exact moments of the margin. The proofs are in doc/theory.rst."""

from __future__ import annotations

import numpy as np

from .._data.arguments import Shots, inverse_shots
from ..backends._base import Array
from ..backends._select import backend_of
from .collapse import on_resolved_pairs
from .moments import ClassMoments

# Every tangent point gives a valid bound, so a grid loses tightness only.
_TANGENT_POINTS = np.linspace(0.0, 1.0, 21).tolist()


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
    """
    xp = backend_of(moments.variances).xp
    inverse = inverse_shots(n_shots, moments.variances)
    square_traces, leak = xp.linalg.diagonal(moments.cross_traces), moments.variances * inverse
    # The variance of a centroid's squared error.
    wobble = (moments.fourth_moments - moments.variances**2) * inverse**3
    wobble = wobble + 2 * square_traces * (1 - inverse) * inverse**2
    variance = (
        4 * moments.axis_variances
        + 4 * (moments.axis_variances.T + moments.cross_traces) * inverse[None, :]
        - 4 * moments.third_moments.T * inverse[None, :] ** 2
        + (4 * square_traces * inverse + wobble)[:, None]
        + wobble[None, :]
    )
    mean = moments.squared_distances + leak[None, :] - leak[:, None]
    return mean, xp.where(variance > 0, variance, 0.0)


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
    """
    return _cantelli(moments, *margin_moments(moments, n_shots))


def _cantelli(moments: ClassMoments, mean: Array, variance: Array) -> Array:
    xp = backend_of(mean).xp
    bound = variance / xp.where(mean > 0, variance + mean**2, 1.0)
    return on_resolved_pairs(moments, xp.where(mean > 0, bound, 1.0), 1.0)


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
    """
    if moments.axis_skewness is None or moments.axis_kurtosis is None:
        raise ValueError(
            "method='fourth_moment' needs the skewness and kurtosis along the final decision axes, "
            "which partial_fit cannot keep. Call fit, or use method='cantelli'."
        )
    xp = backend_of(moments.variances).xp
    mean, variance = margin_moments(moments, n_shots)
    best = _cantelli(moments, mean, variance)
    usable = (best < 1) & (mean > 0)
    # In units of the mean margin, x = 2 Dᵀe is the query's own share of the margin's noise.
    unit = xp.where(usable, mean, 1.0) ** 2
    second = xp.where(usable, 4 * moments.axis_variances / unit, 0.0)
    total = xp.maximum(xp.where(usable, variance / unit, 0.0), second)
    third, fourth = moments.axis_skewness * second**1.5, moments.axis_kurtosis * second**2
    for point in _TANGENT_POINTS:
        candidate = _quadratic_bound(second, third, fourth, total, point)
        best = xp.where(usable & (candidate < best), candidate, best)
    return on_resolved_pairs(moments, xp.where(best > 0, best, 0.0), 1.0)


def _quadratic_bound(
    second: Array, third: Array, fourth: Array, total: Array, point: float
) -> Array:
    """Minimise ``E f(x)² + c² (total - second)`` over ``f = 1 + c(x - 1) + b(x - point)²``."""
    xp = backend_of(second).xp
    bowl = second + point**2
    line_line, line_bowl = 1 + total, third - 2 * point * second - bowl
    bowl_bowl = fourth - 4 * point * third + 6 * point**2 * second + point**4
    determinant = line_line * bowl_bowl - line_bowl**2
    determinant = xp.where(determinant > 1e-12, determinant, 1.0)
    # Any b, c >= 0 is valid, so the least-squares solution is clipped and then evaluated.
    c = (bowl_bowl + line_bowl * bowl) / determinant
    b = -(line_line * bowl + line_bowl) / determinant
    c, b = xp.where(c > 0, c, 0.0), xp.where(b > 0, b, 0.0)
    slope = c - 2 * b * point
    return (
        (1 - c + b * bowl) ** 2
        + slope**2 * second
        + 2 * slope * b * third
        + b**2 * (fourth - second**2)
        + c**2 * (total - second)
    )
