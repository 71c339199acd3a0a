"""From the two covariances to the components of PCA++ and PCA+."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

from .._blocks.subspaces import fixed_signs, orthonormalised
from ..backends import Array, Backend, backend_of
from .moments import ViewMoments

# PCA+ is the limit of PCA++ under an infinite ridge.
ALIGNMENT_ONLY = math.inf
# An eigenvalue this near to 0 or 1 would otherwise scale its component to nothing or without limit.
_LEAST_SHARE = 1e-6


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
    """Columns of filters and of patterns, and the variance of each component over ``tr S``."""

    mean: Array
    filters: Array
    patterns: Array
    eigenvalues: Array
    relative_variances: Array
    choice: Choice

    @property
    def explained_variance_ratio(self) -> Array:
        return self.relative_variances * backend_of(self.patterns).xp.sum(self.patterns**2, axis=0)

    def in_basis(self, origin: Array, basis: Array) -> Self:
        """Return the projection of rows whose coordinates were ``(x - origin) @ basis``."""
        backend = backend_of(basis)
        mean, filters, patterns = (
            backend.asarray(basis @ backend.asarray(A, basis.dtype), backend.float64)
            for A in (self.mean, self.filters, self.patterns)
        )
        return replace(self, mean=origin + mean, filters=filters, patterns=patterns)

    def with_fixed_signs(self) -> Self:
        signs = fixed_signs(self.filters)
        return replace(self, filters=self.filters * signs, patterns=self.patterns * signs)


@dataclass(frozen=True)
class Spectrum:
    """The top eigenpairs of S that stand above rounding."""

    backend: Backend
    moments: ViewMoments
    variances: Array
    axes: Array

    @classmethod
    def of(cls, backend: Backend, moments: ViewMoments, most: int, rounding: float) -> Self:
        variances, axes = backend.top_eigenpairs(moments.total, min(most, moments.total.shape[0]))
        variances = variances / moments.n_rows
        rank = numerical_rank(variances, moments.mean, rounding)
        return cls(backend, moments, variances[:rank], axes[:, :rank])

    @property
    def rank(self) -> int:
        return int(self.variances.shape[0])

    def projection(self, choice: Choice, scaling: str, trace: float, n_features: int) -> Projection:
        """Solve ``S⁺v = ρ (S + ridge) v`` in the first axes. ``trace`` is that of all of S."""
        backend, xp, s = self.backend, self.backend.xp, min(choice.truncation, self.rank)
        variances, axes = self.variances[:s], self.axes[:, :s]
        shared = axes.T @ (self.moments.shared @ axes) / self.moments.n_rows
        whitener = whitener_of(variances, choice.shrinkage * trace / n_features)
        whitened = whitener[:, None] * shared * whitener[None, :]
        eigenvalues, vectors = backend.top_eigenpairs(whitened, min(choice.n_components, s))
        filters = whitener[:, None] * vectors
        if choice.least_alignment is not None:
            alignments = eigenvalues / (variances @ filters**2)
            k = max(1, int(xp.count_nonzero(alignments > choice.least_alignment + _LEAST_SHARE)))
            eigenvalues, filters = eigenvalues[:k], filters[:, :k]
        filters = _scaled(backend, filters, eigenvalues, variances, scaling)
        return Projection(
            self.moments.mean,
            axes @ filters,
            axes @ patterns_of(filters, variances[:, None] * filters),
            eigenvalues,
            (variances / trace) @ filters**2,
            replace(choice, truncation=s),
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


def signal_weights(eigenvalues: Array) -> Array:
    """Return ``√(ρ / (1 - ρ))``: each component's signal over its noise."""
    xp = backend_of(eigenvalues).xp
    return (_at_least(xp, eigenvalues, _LEAST_SHARE**2) / _at_least(xp, 1 - eigenvalues)) ** 0.5


def patterns_of(filters: Array, images: Array) -> Array:
    """Return the least-squares map back from components, ``S V (VᵀS V)⁻¹``, given ``S V``."""
    return backend_of(filters).xp.linalg.solve(filters.T @ images, images.T).T


def ratio_or_zero(numerator: Array, denominator: Array) -> Array:
    xp = backend_of(denominator).xp
    return xp.where(denominator > 0, numerator / xp.where(denominator > 0, denominator, 1.0), 0.0)


def _scaled(
    backend: Backend, filters: Array, eigenvalues: Array, variances: Array, scaling: str
) -> Array:
    """Scale solutions that have ``vᵀ(S + ridge)v = 1``, on axes with the given variances."""
    if scaling == "signal":
        return filters * signal_weights(eigenvalues)
    if scaling == "within":
        return filters / _at_least(backend.xp, 1 - eigenvalues) ** 0.5
    images = variances[:, None] * filters if scaling == "whiten" else filters
    return orthonormalised(backend, filters, filters.T @ images)


def _at_least(xp: Any, values: Array, floor: float = _LEAST_SHARE) -> Array:
    return xp.where(values > floor, values, floor)
