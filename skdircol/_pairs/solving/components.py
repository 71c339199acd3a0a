"""From the two covariances to the solutions of PCA++'s and PCA+'s eigenproblem."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

from ...backends import Array, Backend, backend_of
from ..views.moments import ViewMoments

# PCA+ is the limit of PCA++ under an infinite ridge.
ALIGNMENT_ONLY = math.inf
# An eigenvalue this near to 0 or 1 would otherwise scale its component to nothing or without limit.
LEAST_SHARE = 1e-6

# Falling variances, and a column for the axis of each.
Spectrum = tuple[Array, Array]


@dataclass(frozen=True)
class Choice:
    """The settings to solve with, and what the held-out pairs said of them.

    ``n_components`` is at most so many; with ``least_alignment``, only those whose training
    alignment exceeds it. ``n_shared`` counts the clearly shared components, and ``report`` becomes
    ``selection_``. Both are None if there was no search.
    """

    truncation: int
    shrinkage: float
    n_components: int
    least_alignment: float | None = None
    n_shared: int | None = None
    report: dict[str, Any] | None = None


@dataclass(frozen=True)
class Projection:
    """Columns of filters and of patterns, the components' covariance, and ``tr S``.

    ``mean_pos`` and ``filters_pos`` are those of a second view that has columns of its own.
    """

    mean: Array
    filters: Array
    patterns: Array
    eigenvalues: Array
    covariance: Array
    trace: float
    choice: Choice
    mean_pos: Array | None = None
    filters_pos: Array | None = None

    def mixed(self, mixing: Array) -> Self:
        """Return the projection whose output is that of this one times a square matrix."""
        xp = backend_of(mixing).xp
        return replace(
            self,
            filters=self.filters @ mixing,
            patterns=self.patterns @ xp.linalg.inv(mixing).T,
            covariance=mixing.T @ self.covariance @ mixing,
            filters_pos=None if self.filters_pos is None else self.filters_pos @ mixing,
        )

    def rescaled(self, factors: Array) -> Self:
        """Return the projection with each component multiplied by its factor."""
        return replace(
            self,
            filters=self.filters * factors,
            patterns=self.patterns / factors,
            covariance=factors[:, None] * self.covariance * factors,
            filters_pos=None if self.filters_pos is None else self.filters_pos * factors,
        )


def top_axes(backend: Backend, moments: ViewMoments, most: int, rounding: float) -> Spectrum:
    """Return the top eigenvalues and eigenvectors of S that stand above rounding."""
    variances, axes = backend.top_eigenpairs(moments.total, min(most, moments.total.shape[0]))
    variances = variances / moments.n_rows
    rank = numerical_rank(variances, moments.mean, rounding)
    return variances[:rank], axes[:, :rank]


def solve_in_axes(
    backend: Backend, moments: ViewMoments, spectrum: Spectrum, choice: Choice, trace: float, d: int
) -> Projection:
    """Solve ``S⁺v = ρ (S + ridge) v`` in the first axes. ``trace`` is over all d features."""
    xp, s = backend.xp, min(choice.truncation, spectrum[0].shape[0])
    variances, axes = (A[..., :s] for A in spectrum)
    shared = axes.T @ (moments.shared @ axes) / moments.n_rows
    whitener = whitener_of(variances, choice.shrinkage * trace / d)
    whitened = whitener[:, None] * shared * whitener[None, :]
    eigenvalues, vectors = backend.top_eigenpairs(whitened, min(choice.n_components, s))
    filters = whitener[:, None] * vectors
    if choice.least_alignment is not None:
        alignments = eigenvalues / (variances @ filters**2)
        k = max(1, int(xp.count_nonzero(alignments > choice.least_alignment + LEAST_SHARE)))
        eigenvalues, filters = eigenvalues[:k], filters[:, :k]
    images = variances[:, None] * filters
    patterns, covariance = axes @ patterns_of(filters, images), filters.T @ images
    choice = replace(choice, truncation=s)
    return Projection(
        moments.mean, axes @ filters, patterns, eigenvalues, covariance, trace, choice
    )


def above_rounding(variances: Array, mean: Array, rounding: float) -> Array:
    """Tell which falling variances the rounding of products, or of the mean, cannot explain."""
    eps = float(backend_of(variances).xp.finfo(variances.dtype).eps)
    return variances > (4 * rounding + 256 * eps) * variances[0] + (4 * eps) ** 2 * (mean @ mean)


def numerical_rank(variances: Array, mean: Array, rounding: float) -> int:
    return int(backend_of(variances).xp.count_nonzero(above_rounding(variances, mean, rounding)))


def whitener_of(variances: Array, ridge: float) -> Array:
    """Return ``(variances + ridge)^(-1/2)``, or 1 for PCA+; 0 along an axis with no variance."""
    xp, varies = backend_of(variances).xp, variances > 0
    if ridge == ALIGNMENT_ONLY:
        return xp.astype(varies, variances.dtype)
    return xp.where(varies, xp.where(varies, variances + ridge, 1.0) ** -0.5, 0.0)


def patterns_of(filters: Array, images: Array) -> Array:
    """Return the least-squares map back from components, ``S V (VᵀS V)⁻¹``, given ``S V``."""
    return backend_of(filters).xp.linalg.solve(filters.T @ images, images.T).T


def ratio_or_zero(numerator: Array, denominator: Array) -> Array:
    xp = backend_of(denominator).xp
    return xp.where(denominator > 0, numerator / xp.where(denominator > 0, denominator, 1.0), 0.0)
