"""CDNV and directional CDNV from second moments."""

from __future__ import annotations

import math

import numpy as np

from ..backends._base import Array, Indices
from ..backends._select import backend_of
from .moments import ClassSpreads


def pairwise_directional_cdnv(moments: ClassSpreads) -> Array:
    """Return ``Dᵀ Σ_i D / |D|⁴`` for each ordered pair of classes.

    Parameters
    ----------
    moments : ClassMoments

    Returns
    -------
    array of shape (C, C)
        Zero on the diagonal, and infinite for a pair whose means are not resolved.
    """
    return on_resolved_pairs(moments, axis_ratio(moments, safe_distances(moments)), math.inf)


def pairwise_cdnv(moments: ClassSpreads) -> Array:
    """Return ``(tr Σ_i + tr Σ_j) / |D|²`` for each pair of classes.

    Parameters
    ----------
    moments : ClassMoments

    Returns
    -------
    array of shape (C, C)
        Zero on the diagonal, and infinite for a pair whose means are not resolved.
    """
    return on_resolved_pairs(moments, total_ratio(moments, safe_distances(moments)), math.inf)


def axis_ratio(moments: ClassSpreads, gaps: Array) -> Array:
    """Return Ṽ over `safe_distances`, so finite even where a pair is not resolved."""
    return moments.axis_variances / gaps / gaps


def total_ratio(moments: ClassSpreads, gaps: Array) -> Array:
    """Return V over `safe_distances`, so finite even where a pair is not resolved."""
    return (moments.variances[:, None] + moments.variances[None, :]) / gaps


def safe_distances(moments: ClassSpreads) -> Array:
    """Return the squared distances, fit to divide by; `on_resolved_pairs` discards the rest."""
    gaps = moments.squared_distances
    xp = backend_of(gaps).xp
    stand_in = float(xp.max(gaps)) + float(xp.max(moments.variances))
    return xp.where(gaps > 0, gaps, stand_in or 1.0)


def on_resolved_pairs(moments: ClassSpreads, values: Array, otherwise: float) -> Array:
    """Keep ``values`` where the means differ, with a zero diagonal."""
    backend = backend_of(values)
    xp = backend.xp
    diagonal = xp.eye(values.shape[0], dtype=xp.bool, device=backend.device)
    return xp.where(diagonal, 0.0, xp.where(moments.squared_distances > 0, values, otherwise))


def mean_over_pairs(
    values: Array, rows: Indices | None = None, columns: Indices | None = None
) -> float:
    """Average off the diagonal, over the given classes; the rows must be among the columns."""
    backend = backend_of(values)
    everyone = np.arange(values.shape[0])
    rows = everyone if rows is None else rows
    columns = everyone if columns is None else columns
    chosen = backend.take(backend.take(values, rows).T, columns)
    return float(backend.xp.sum(chosen)) / (len(rows) * (len(columns) - 1))
