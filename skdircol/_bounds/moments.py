"""The moments of classes that every bound is a function of."""

from __future__ import annotations

from dataclasses import dataclass

from .._data.records import stored
from ..backends._base import Array


@dataclass(frozen=True)
class ClassSpreads:
    """Second moments of C classes; entry [i, j] is about class i and ``D = μ_j - μ_i``."""

    squared_distances: Array
    axis_variances: Array
    variances: Array


@stored
@dataclass(frozen=True)
class ClassMoments(ClassSpreads):
    """The moments of C classes from which the bounds follow.

    Class i has mean ``μ_i``, residual ``e_i`` and covariance ``Σ_i``. In entry [i, j] of a
    pairwise array, ``D = μ_j - μ_i``.

    Attributes
    ----------
    squared_distances : array of shape (C, C)
        ``|D|²``. Zero marks a pair that is not resolved; its bound is 1.
    axis_variances : array of shape (C, C)
        ``Dᵀ Σ_i D``.
    variances : array of shape (C,)
        ``tr Σ_i``.
    cross_traces : array of shape (C, C)
        ``tr(Σ_i Σ_j)``.
    third_moments : array of shape (C, C)
        ``E[Dᵀe_i |e_i|²]``.
    fourth_moments : array of shape (C,)
        ``E|e_i|⁴``.
    axis_skewness, axis_kurtosis : array of shape (C, C) or None
        The standardised third and fourth moments of ``Dᵀe_i`` (0 and 3 if it is Gaussian).
        Only the ``"fourth_moment"`` bound needs them.
    """

    cross_traces: Array
    third_moments: Array
    fourth_moments: Array
    axis_skewness: Array | None = None
    axis_kurtosis: Array | None = None
