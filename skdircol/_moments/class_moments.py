"""The moments of classes that the directional CDNV and every bound are made of."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from .._moments.records import stored
from ..backends._base import Array, Backend, Indices
from ..backends._memory import require_memory
from ..backends._select import backend_of
from .axis_sums import AxisSums
from .cross_traces import scatter_products
from .group_means import GroupMeans, group_means
from .residuals import Residuals
from .rows import Table

# How many C x C float64 arrays are alive at the peak, without and with the bounds.
_PAIRWISE_ARRAYS = {False: 6, True: 20}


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


def require_pairwise_memory(backend: Backend, n_classes: int, n_rows: int, *, bounds: bool) -> None:
    hint = "y looks like row ids: pass class labels. " if 2 * n_classes > n_rows else ""
    require_memory(
        backend,
        8.0 * _PAIRWISE_ARRAYS[bounds] * n_classes**2,
        f"The pairwise moments of the {n_classes:,} classes in y",
        f"{hint}Use fewer classes, or NearestCentroidCertified(bound=None), which keeps centroids "
        "only.",
    )


def class_residuals(
    table: Table, codes: Indices, n_classes: int, *, bounds: bool
) -> tuple[Residuals, GroupMeans]:
    """Find the class means, once it is clear that the pairwise moments will fit."""
    require_pairwise_memory(table.backend, n_classes, len(codes), bounds=bounds)
    summary = group_means(table, codes, n_classes)
    return Residuals(table, codes, n_classes, summary.means), summary


def decision_points(summary: GroupMeans) -> tuple[Array, float]:
    """Return the centred means in a unit that makes the longest of length 1, and that unit."""
    backend = backend_of(summary.means)
    xp = backend.xp
    centred = (summary.means - summary.centre()) * backend.asarray(1.0 * (summary.counts > 0))[
        :, None
    ]
    unit = float(xp.max(xp.vecdot(centred, centred))) ** 0.5 or 1.0
    return centred / unit, unit


def squared_distances(summary: GroupMeans, variances: Array, rounding: float) -> Array:
    """Return ``|μ_j - μ_i|²``, with exact zeros where rounding could explain all of it."""
    backend = backend_of(summary.means)
    xp, (points, unit) = backend.xp, decision_points(summary)
    inner = backend.gram(points.T) * unit**2
    lengths = xp.linalg.diagonal(inner)
    distances = lengths[:, None] + lengths[None, :] - 2 * inner
    eps = float(xp.finfo(backend.wide).eps)
    noise = (
        8 * eps * lengths
        + (16 * rounding) ** 2 * variances
        + (4 * eps) ** 2 * xp.vecdot(summary.means, summary.means)
    )
    seen = backend.asarray(summary.counts > 0)
    resolved = (distances > noise[:, None] + noise[None, :]) & seen[:, None] & seen[None, :]
    return xp.where(resolved, distances, 0.0)


def class_spreads(residuals: Residuals, summary: GroupMeans, rounding: float) -> ClassSpreads:
    """Return the second moments of the rows as they are (divisor n)."""
    points, unit = decision_points(summary)
    return _spreads(
        summary, unit, rounding, *residuals.sum(partial(AxisSums, points=points, higher=False))
    )


def class_moments(residuals: Residuals, summary: GroupMeans, rounding: float) -> ClassMoments:
    """Return all moments of the rows as they are (divisor n)."""
    xp, (points, unit) = residuals.table.backend.xp, decision_points(summary)
    along_axes = partial(AxisSums, points=points, higher=True)
    traces, norms, squares, norms4, mixed, cubes, quartics = scatter_products(residuals, along_axes)
    spreads, counts = _spreads(summary, unit, rounding, norms, squares), _divisors(summary)
    skewness = kurtosis = None
    if residuals.squared_norms is None:  # a sketch does not keep these
        varies = squares > 0
        variance = xp.where(varies, squares / counts[:, None], 1.0)
        skewness = cubes / counts[:, None] / variance / xp.sqrt(variance)
        kurtosis = xp.where(varies, quartics / counts[:, None] / variance / variance, 1.0)
    del squares, cubes, quartics
    return ClassMoments(
        **vars(spreads),
        cross_traces=traces / (counts[:, None] * counts[None, :]),
        third_moments=xp.where(spreads.squared_distances > 0, mixed * unit / counts[:, None], 0.0),
        fourth_moments=norms4 / counts,
        axis_skewness=skewness,
        axis_kurtosis=kurtosis,
    )


def _spreads(
    summary: GroupMeans, unit: float, rounding: float, norms: Array, squares: Array
) -> ClassSpreads:
    xp, counts = backend_of(norms).xp, _divisors(summary)
    distances = squared_distances(summary, norms / counts, rounding)
    along_axes = xp.where(distances > 0, squares * unit**2 / counts[:, None], 0.0)
    return ClassSpreads(distances, along_axes, norms / counts)


def _divisors(summary: GroupMeans) -> Array:
    return backend_of(summary.means).asarray(np.maximum(summary.counts, 1.0))
