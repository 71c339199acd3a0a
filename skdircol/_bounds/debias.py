"""Moments from few rows, corrected for their optimism. The derivation is in doc/theory.rst."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from ..backends._base import Array
from ..backends._select import HOST, backend_of, move
from .moments import ClassMoments


def debias_moments(moments: ClassMoments, counts: ArrayLike) -> ClassMoments:
    """Turn the moments of a sample (divisor n) into estimates of the true ones.

    Each estimate is unbiased from 4 rows a class, before it is clipped to the values that true
    moments can take. With 2 or 3 rows the terms that cannot be estimated take their Gaussian
    values. The skewness and kurtosis along the axes are left as they are.

    Parameters
    ----------
    moments : ClassMoments
        The moments of the rows as they are.
    counts : array-like of shape (C,)
        The rows in each class.

    Returns
    -------
    ClassMoments
        A pair whose corrected squared distance is not positive has distance 0: it is unresolved.
    """
    return _within_range(unbiased_moments(moments, counts))


def unbiased_moments(moments: ClassMoments, counts: ArrayLike) -> ClassMoments:
    """Return the unbiased estimates, which may lie outside the range of true moments."""
    backend = backend_of(moments.variances)
    xp = backend.xp
    n = backend.asarray(np.maximum(move(counts, HOST, np.float64), 2.0))
    ones = xp.ones_like(n)
    less_two, less_three = xp.maximum(n - 2, ones), xp.maximum(n - 3, ones)
    bessel = n / (n - 1)

    variances = moments.variances * bessel
    traces = moments.cross_traces * bessel[:, None] * bessel[None, :]
    own = xp.linalg.diagonal(traces)
    # The fourth cumulant, E|e|⁴ - (tr Σ)² - 2 tr Σ², by Fisher's k-statistic.
    cumulant = n * (n + 1) * bessel * moments.fourth_moments - (n - 1) ** 2 * (
        variances**2 + 2 * own
    )
    cumulant = xp.where(n > 3, cumulant / (less_two * less_three), 0.0)
    solved = (n - 1) * (own - cumulant / n) - (variances**2 - cumulant / n)
    square_trace = xp.where(n > 2, (n - 1) * solved / (less_two * (n + 1)), own)
    diagonal = xp.eye(n.shape[0], dtype=xp.bool, device=backend.device)
    traces = xp.where(diagonal, square_trace[:, None], traces)

    third = moments.third_moments * xp.where(n > 2, bessel * n / less_two, 0.0)[:, None]
    third = third + (cumulant / n)[:, None]
    along_axes = (
        moments.axis_variances * bessel[:, None]
        - traces / n[None, :]
        - (square_trace / n + cumulant / n**2)[:, None]
        + 2 * third / n[:, None]
    )
    noise = variances / n
    return replace(
        moments,
        squared_distances=moments.squared_distances - noise[:, None] - noise[None, :],
        axis_variances=along_axes,
        variances=variances,
        cross_traces=traces,
        third_moments=third,
        # The bounds read this as E|e|⁴ - (tr Σ)², so that difference is what must be unbiased.
        fourth_moments=variances**2 + 2 * square_trace + cumulant,
    )


def _within_range(moments: ClassMoments) -> ClassMoments:
    xp, variances = backend_of(moments.variances).xp, moments.variances

    def clipped(values: Array, low: Array, high: Array) -> Array:
        return xp.minimum(xp.maximum(values, low), high)

    zero = xp.zeros_like(variances[:1])
    gaps = xp.maximum(moments.squared_distances, zero)
    along_axes = clipped(moments.axis_variances, zero, variances[:, None] * gaps)
    norm_variances = xp.maximum(moments.fourth_moments - variances**2, zero)
    largest_third = xp.sqrt(along_axes) * xp.sqrt(norm_variances)[:, None]
    return replace(
        moments,
        squared_distances=gaps,
        axis_variances=along_axes,
        cross_traces=clipped(moments.cross_traces, zero, variances[:, None] * variances[None, :]),
        third_moments=clipped(moments.third_moments, -largest_third, largest_third),
        fourth_moments=variances**2 + norm_variances,
    )
