"""The directional CDNV of held-out rows, along the axes between fitted centroids."""

import math
from functools import partial

import numpy as np

from .._blocks.groups import GroupMeans, Residuals, count_by_code, group_means
from .._blocks.records import move_record
from .._blocks.rows import Table
from .._bounds.collapse import capped, mean_over_pairs, pairwise_directional_cdnv
from .._bounds.moments import ClassSpreads
from .._dependence.groups import squared_weights
from ..backends import HOST, Array, HostArray, Indices, backend_of, move
from .collapse import warn_of_small_classes
from .moments import AxisSums, decision_points, squared_distances
from .state import ClassState


def held_out_cdnv(
    state: ClassState, table: Table, codes: Indices, weights: HostArray | None, *, debias: bool
) -> float:
    """Average over the pairs of classes present. See doc/theory.rst.

    ``codes`` number the fitted classes that have rows, and -1 leaves a row out. Without ``debias``
    the fitted centroids are taken for the true means, and every fitted class is a rival.
    """
    backend, xp, seen = table.backend, table.backend.xp, np.flatnonzero(state.counts)
    fitted = move_record(state.summary, backend).select(seen)
    sizes = count_by_code(codes, len(seen), weights)
    means, centres, divisors = fitted.means, fitted.means, np.where(sizes > 0, sizes, 1.0)
    if debias:
        own = group_means(table, codes, len(seen), weights).means
        means = xp.where(backend.asarray(sizes > 0)[:, None], own, fitted.means)
        # Bessel's correction, for weights too. A single row can only spread about the centroid.
        weight_squares = squared_weights(codes, len(seen), weights, None)
        has_spread = weight_squares < (1 - 1e-9) * sizes**2
        centres = xp.where(backend.asarray(has_spread)[:, None], own, fitted.means)
        divisors = divisors - has_spread * weight_squares / divisors
        # That overstates its spread, so it counts only if no class has more rows.
        sizes = sizes * has_spread if has_spread.any() else sizes

    points, unit = decision_points(fitted)
    residuals = Residuals(table, codes, len(seen), centres, weights=weights)
    norms, squares = residuals.sum(partial(AxisSums, points=points, higher=False))
    variances = norms / backend.asarray(divisors)
    scored = _scored_classes(state, fitted, sizes, variances)
    if len(scored) == 0:
        return math.inf

    gaps = squared_distances(fitted, variances, state.rounding)
    if debias:
        # The first is right for the fitted rows too, and the second after a step that overfitted.
        gaps = xp.minimum(
            _less_noise(gaps, state.sizes[seen], variances, scored), _gaps_along(fitted, means)
        )
        gaps = xp.where(gaps > 0, gaps, 0.0)
    along_axes = squares * unit**2 / backend.asarray(divisors)[:, None]
    pairwise = pairwise_directional_cdnv(ClassSpreads(gaps, along_axes, variances))
    if debias:
        pairwise = capped(pairwise, state.sizes[seen], directional=True)
    # The gap to a class without held-out rows is less sure, so it is a rival only if needed.
    return mean_over_pairs(pairwise, scored, scored if debias and len(scored) > 1 else None)


def _scored_classes(
    state: ClassState, fitted: GroupMeans, sizes: HostArray, variances: Array
) -> Indices:
    """Leave out a class that is scored on its only training row, which looks like collapse."""
    is_centroid = (fitted.counts < 2) & (sizes > 0)
    if is_centroid.any():
        lengths = backend_of(variances).xp.vecdot(fitted.means, fitted.means)
        is_centroid &= move(variances <= state.rounding**2 * lengths, HOST)
        left_out = state.classes[state.counts > 0][is_centroid]
        warn_of_small_classes(left_out, fitted.counts[is_centroid], False)
    return np.flatnonzero((sizes > 0) & ~is_centroid)


def _less_noise(gaps: Array, sizes: HostArray, variances: Array, scored: Indices) -> Array:
    """Subtract the centroids' sampling noise. A class that is not scored has the mean variance."""
    backend, xp = backend_of(gaps), backend_of(gaps).xp
    is_scored = backend.asarray(np.isin(np.arange(len(sizes)), scored))
    variances = xp.where(is_scored, variances, xp.mean(backend.take(variances, scored)))
    noise = variances / backend.asarray(np.maximum(sizes, 1.0))
    return gaps - noise[:, None] - noise[None, :]


def _gaps_along(fitted: GroupMeans, means: Array) -> Array:
    """Return ``(m_j - m_i)ᵀ(μ_j - μ_i)``, for the given means m and the fitted ones μ."""
    centre = fitted.centre()
    inner = (means - centre) @ (fitted.means - centre).T
    own = backend_of(inner).xp.linalg.diagonal(inner)
    return own[:, None] + own[None, :] - inner - inner.T
