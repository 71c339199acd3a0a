"""From the two covariances to the components, and how well the views agree along them."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._data.rows import Rows
from .._data.subspaces import orthonormalised
from ..backends._base import Array, Backend
from ..backends._select import backend_of, move
from .moments import ViewMoments
from .views import Pairs, paired_codes, partner_means

# PCA+ is the limit of PCA++ under an infinite ridge.
ALIGNMENT_ONLY = math.inf
# Views that agree exactly would otherwise be scaled without limit.
_LEAST_DISAGREEMENT = 1e-6


@dataclass(frozen=True)
class Spectrum:
    """The top eigenpairs of S that stand above rounding, and S⁺ in that basis."""

    backend: Backend
    variances: Array
    axes: Array
    shared: Array

    @classmethod
    def of(cls, backend: Backend, moments: ViewMoments, most: int, rounding: float) -> Spectrum:
        variances, axes = backend.top_eigenpairs(moments.total, min(most, moments.total.shape[0]))
        variances = variances / moments.n_rows
        rank = numerical_rank(variances, moments.mean, rounding)
        axes = axes[:, :rank]
        return cls(
            backend, variances[:rank], axes, axes.T @ (moments.shared @ axes) / moments.n_rows
        )

    @property
    def rank(self) -> int:
        return int(self.variances.shape[0])

    def solve(self, truncation: int, ridge: float, k: int) -> tuple[Array, Array]:
        """Return the top k solutions of ``S⁺v = ρ (S + ridge) v`` in the first axes.

        They are columns of coordinates on those axes, with ``vᵀ(S + ridge)v = 1``.
        """
        backend, s = self.backend, min(truncation, self.rank)
        variances = self.variances[:s]
        ones = backend.xp.ones_like(variances)
        whitener = ones if ridge == ALIGNMENT_ONLY else (variances + ridge) ** -0.5
        whitened = whitener[:, None] * self.shared[:s, :s] * whitener[None, :]
        values, vectors = backend.top_eigenpairs(whitened, min(k, s))
        return values, whitener[:, None] * vectors

    def alignments(self, filters: Array) -> Array:
        """Return the correlation between the training views along solutions."""
        xp, s = backend_of(filters).xp, filters.shape[0]
        agreement = xp.sum(filters * (self.shared[:s, :s] @ filters), axis=0)
        return agreement / (self.variances[:s] @ filters**2)


def numerical_rank(variances: Array, mean: Array, rounding: float) -> int:
    """Count the falling variances that rounding, of products or of the mean, cannot explain."""
    xp = backend_of(variances).xp
    eps = float(xp.finfo(variances.dtype).eps)
    floor = (4 * rounding + 256 * eps) * variances[0] + (4 * eps) ** 2 * (mean @ mean)
    return int(xp.count_nonzero(variances > floor))


def scaled(
    backend: Backend, filters: Array, eigenvalues: Array, variances: Array, scaling: str
) -> Array:
    """Scale solutions given on axes along which S has the given variances."""
    xp = backend.xp
    if scaling == "within":
        disagreement = 1 - eigenvalues
        return (
            filters
            / xp.where(disagreement > _LEAST_DISAGREEMENT, disagreement, _LEAST_DISAGREEMENT) ** 0.5
        )
    images = variances[:, None] * filters if scaling == "whiten" else filters
    return orthonormalised(backend, filters, filters.T @ images)


def patterns_of(filters: Array, images: Array) -> Array:
    """Return the least-squares map back from components, ``S V (VᵀS V)⁻¹``, given ``S V``."""
    return backend_of(filters).xp.linalg.solve(filters.T @ images, images.T).T


def alignments(filters: Array, total: Array, shared: Array) -> Array:
    """Return the correlation between views along each column; 0 where nothing varies."""
    xp = backend_of(filters).xp
    spread = xp.sum(filters * (total @ filters), axis=0)
    agreement = xp.sum(filters * (shared @ filters), axis=0)
    return correlations(agreement, spread)


def correlations(agreement: Array, spread: Array) -> Array:
    """Divide, with 0 where nothing varies."""
    xp = backend_of(spread).xp
    return xp.where(spread > 0, agreement / xp.where(spread > 0, spread, 1.0), 0.0)


def mean_alignment(pairs: Pairs, weights: NDArray[Any] | None) -> float:
    """Return the mean, over columns, of the correlation between views."""
    backend, xp = pairs.tables[0].backend, pairs.tables[0].backend.xp
    if weights is None:
        moments = pairs.folded(1).whole()
        assert moments is not None
        diagonals = map(xp.linalg.diagonal, (moments.shared, moments.total))
        return float(xp.mean(correlations(*diagonals)))
    views = [table.data for table in pairs.tables if isinstance(table, Rows)]
    if not views:
        raise ValueError("sample_weight is not supported when the pairs are Dask arrays.")
    weights = np.tile(weights, len(views)) * (paired_codes(pairs.codes) >= 0)
    if not weights.any():
        raise ValueError("sample_weight is zero for every row that has a partner.")
    shares = backend.asarray(weights / weights.sum())
    Z = xp.concat([move(view, backend, backend.float64) for view in views])
    Z = Z - shares @ Z
    return float(xp.mean(correlations(shares @ (Z * partner_means(Z, pairs.codes)), shares @ Z**2)))
