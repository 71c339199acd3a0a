"""From the solutions of the eigenproblem to the components, for each ``scaling``."""

from dataclasses import replace
from typing import Any

from ..._blocks.subspaces import orthonormalised
from ...backends import HOST, Array, Backend, backend_of, move
from .components import LEAST_SHARE, Projection, patterns_of

SCALINGS = ("auto", "denoise", "whiten", "within", "signal", "orthonormal")
# "denoise" damps a direction whose noise exceeds this share of the variance of all its output.
NOISE_SHARE = 1 / 64


def scaled(backend: Backend, fitted: Projection, scaling: str) -> Projection:
    """Combine solutions that have ``vᵀ(S + ridge)v = 1`` into components."""
    xp, eigenvalues = backend.xp, fitted.eigenvalues
    if scaling == "signal":
        return fitted.rescaled(signal_weights(eigenvalues))
    if scaling == "within":
        return fitted.rescaled(_at_least(xp, 1 - eigenvalues) ** -0.5)
    identity = xp.eye(eigenvalues.shape[0], dtype=eigenvalues.dtype, device=backend.device)
    if scaling == "orthonormal":
        return fitted.mixed(orthonormalised(backend, identity, backend.gram(fitted.filters)))
    whitener = orthonormalised(backend, identity, fitted.covariance)
    return fitted.mixed(whitener) if scaling == "whiten" else _denoised(backend, fitted, whitener)


def signal_weights(eigenvalues: Array) -> Array:
    """Return ``√(ρ / (1 - ρ))``: each component's signal over its noise."""
    xp = backend_of(eigenvalues).xp
    return (_at_least(xp, eigenvalues, LEAST_SHARE**2) / _at_least(xp, 1 - eigenvalues)) ** 0.5


def _denoised(backend: Backend, fitted: Projection, whitener: Array) -> Projection:
    """Return the principal axes of the estimated signal, ``Σ ρ z p``. See doc/theory.rst."""
    xp, eigenvalues = backend.xp, fitted.eigenvalues
    alignments = _at_least(xp, eigenvalues / xp.linalg.diagonal(fitted.covariance))
    # Outside the filters' span, a pattern holds chance correlation with all that was left out. So
    # trust that part only as far as the variance that is left out is small.
    inside = patterns_of(fitted.filters, fitted.filters)
    kept, explained = (xp.sum(P @ fitted.covariance * P) for P in (inside, fitted.patterns))
    patterns = inside + kept / (kept + fitted.trace - explained) * (fitted.patterns - inside)
    # From here on a row is in whitened coordinates, and `signal` maps those to its estimate.
    signal = _principal_axes(xp.linalg.inv(whitener) @ (patterns * alignments).T)
    variance = xp.sum(signal**2)

    # Damp the few directions in which the views differ most, or they would dominate all distances.
    filters = whitener @ signal
    noise = backend.gram(signal) - filters.T @ (eigenvalues[:, None] * filters)
    levels, axes = backend.top_eigenpairs(noise / variance, noise.shape[0])
    damped = signal @ axes / (1 + _at_least(xp, levels, 0.0) / NOISE_SHARE) ** 0.5
    mixing = whitener @ _principal_axes(damped * (variance / xp.sum(damped**2)) ** 0.5)

    # Each component mixes the solutions, so it gets its own vᵀS⁺v / vᵀ(S + ridge)v.
    ratios = eigenvalues @ mixing**2 / xp.sum(mixing**2, axis=0)
    order = (-move(ratios, HOST)).argsort(kind="stable")
    fitted = fitted.mixed(backend.take(mixing.T, order).T)
    return replace(fitted, eigenvalues=backend.take(ratios, order))


def _principal_axes(mapping: Array) -> Array:
    """Return the square map that gives the same distances, in uncorrelated coordinates."""
    xp = backend_of(mapping).xp
    axes, lengths, _ = xp.linalg.svd(mapping, full_matrices=False)
    return axes * xp.maximum(lengths, LEAST_SHARE**2 * lengths[:1])


def _at_least(xp: Any, values: Array, floor: float = LEAST_SHARE) -> Array:
    return xp.where(values > floor, values, floor)
