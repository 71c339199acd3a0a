"""CDNV and directional CDNV from second moments."""

import math
from dataclasses import replace

import numpy as np

from .._base.entry_point import entry_point
from ..backends import Array, HostArray, Indices, backend_of
from .moments import SPREAD_FIELDS, ClassSpreads, Moments, read_moments

# The CDNV adds up the variance of all directions, so its ceiling is this many times as high.
_DIRECTIONS = 100


@entry_point
def pairwise_directional_cdnv(moments: ClassSpreads) -> Array:
    """Return ``Dᵀ Σ_i D / |D|⁴`` for each ordered pair of classes.

    Parameters
    ----------
    moments : ClassMoments

    Returns
    -------
    array of shape (C, C)
        Zero on the diagonal, and infinite for a pair whose means are not resolved.

    See Also
    --------
    pairwise_cdnv : Counts the variance in all directions.
    skdircol.metrics.directional_cdnv : The mean over pairs, from labelled rows.

    References
    ----------
    Luthra, Salunkhe and Galanti, *Directional Neural Collapse Explains Few-Shot Transfer in
    Self-Supervised Learning*, arXiv:2603.03530.
    """
    moments = read_moments(moments, *SPREAD_FIELDS)
    return on_resolved_pairs(moments, axis_ratio(moments, safe_distances(moments)), math.inf)


@entry_point
def pairwise_cdnv(moments: ClassSpreads) -> Array:
    """Return ``(tr Σ_i + tr Σ_j) / |D|²`` for each pair of classes.

    Parameters
    ----------
    moments : ClassMoments

    Returns
    -------
    array of shape (C, C)
        Zero on the diagonal, and infinite for a pair whose means are not resolved.

    See Also
    --------
    pairwise_directional_cdnv : Counts the variance along the decision axis only.
    skdircol.metrics.cdnv : The mean over pairs, from labelled rows.

    References
    ----------
    Luthra, Salunkhe and Galanti, *Directional Neural Collapse Explains Few-Shot Transfer in
    Self-Supervised Learning*, arXiv:2603.03530.
    """
    moments = read_moments(moments, *SPREAD_FIELDS)
    return on_resolved_pairs(moments, total_ratio(moments, safe_distances(moments)), math.inf)


def axis_ratio(moments: ClassSpreads, gaps: Array) -> Array:
    """Return the directional CDNV, given the `safe_distances`."""
    return moments.axis_variances / gaps / gaps


def total_ratio(moments: ClassSpreads, gaps: Array) -> Array:
    """Return the CDNV, given the `safe_distances`."""
    return (moments.variances[:, None] + moments.variances[None, :]) / gaps


def safe_distances(moments: ClassSpreads) -> Array:
    """Return the squared distances with 1 for 0; `on_resolved_pairs` discards what comes of it."""
    gaps = moments.squared_distances
    return backend_of(gaps).xp.where(gaps > 0, gaps, 1.0)


def on_resolved_pairs(moments: ClassSpreads, values: Array, otherwise: float) -> Array:
    """Keep ``values`` where the means differ, with a zero diagonal."""
    backend = backend_of(values)
    xp = backend.xp
    diagonal = xp.eye(values.shape[-1], dtype=xp.bool, device=backend.device)
    return xp.where(diagonal, 0.0, xp.where(moments.squared_distances > 0, values, otherwise))


def unresolve_small_classes(moments: Moments, counts: HostArray) -> Moments:
    """Mark the pairs of a class with under 2 rows as unresolved, as its spread is unknown."""
    if np.all(counts >= 2):
        return moments
    known = backend_of(moments.variances).asarray(1.0 * (counts >= 2))
    return replace(moments, squared_distances=moments.squared_distances * known[:, None] * known)


def capped(pairwise: Array, counts: HostArray, *, directional: bool) -> Array:
    """Limit each pair's CDNV to the most that it counts for in a corrected mean.

    A pair that the sample cannot tell apart has an infinite ratio, and one that it barely can has
    a wild one. The ceiling depends on the class sizes alone, so it favours no representation, and
    it grows with them, so a large sample gives the published mean.
    """
    backend, inverses = backend_of(pairwise), 1 / np.maximum(counts, 2.0)
    ceilings = (1 if directional else _DIRECTIONS) / np.sqrt(inverses[:, None] + inverses)
    return backend.xp.minimum(pairwise, backend.asarray(ceilings))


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
