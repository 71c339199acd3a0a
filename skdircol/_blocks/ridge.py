"""The one solver of kernel ridge regression: for a matrix of targets, with leave-one-out values.

A row of weight w is scaled by √w in the features and the targets, which turns the problem into an
unweighted one. The solver computes where its kernel lives. doc/theory.rst derives the formulas.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..backends import HOST, Array, HostArray, Indices, backend_of, move
from .groups import plan_stacks

# The eigenvalues grow with the weights. Past this, float32 would blur those near the least ridge.
HEAVIEST_IN_FLOAT32 = 10_000
_GROUPS_AT_ONCE = 512


@dataclass(frozen=True)
class Ridge:
    """A factored problem, ready for any targets.

    The inverse of the problem's matrix is ``V diag(damping) Vᵀ``, and ``basis`` maps from V's
    coordinates to coefficients on the landmarks. ``roots`` are those of the rows' weights.

    To leave a training row out is to take its ``terms`` from the problem. The first ``n_losses``
    are the rows' losses, and the others are their landmarks. In an exact fit, the landmarks alone
    will do. Each of ``stacks`` lists, for groups of one size, the terms that go out together.
    """

    basis: Array
    damping: Array
    terms: Array
    roots: HostArray
    n_losses: int
    stacks: list[Indices]

    def solve(self, targets: HostArray) -> Array:
        return self.coefficients(self.project(targets))

    def project(self, targets: HostArray) -> Array:
        return self.terms[: len(targets), :].T @ self._weighted(targets)

    def coefficients(self, projected: Array) -> Array:
        return self.basis @ (self.damping[:, None] * projected)

    def left_out(self, targets: HostArray, projected: Array) -> HostArray:
        """Return each row's values from the fit without its group, at the same weights."""
        residuals = -(self.terms @ (self.damping[:, None] * projected))
        if self.n_losses:
            residuals[: self.n_losses, :] += self._weighted(targets)
        # What is left is one small system for each group, and its result goes to the host.
        errors = np.array(move(residuals, HOST))
        for index, remainders in zip(self.stacks, self._remainders, strict=True):
            own, is_single = errors[index], index.shape[1] == 1
            errors[index] = own / remainders if is_single else np.linalg.solve(remainders, own)
        return np.asarray(targets - errors[: len(targets)] / self.roots, errors.dtype)

    @cached_property
    def _remainders(self) -> list[HostArray]:
        """For each stack, its blocks of the identity on the losses less the hat matrix."""
        backend, blocks = backend_of(self.terms), []
        for index in self.stacks:
            terms = backend.xp.reshape(backend.take(self.terms, index.ravel()), (*index.shape, -1))
            hats = move((terms * self.damping) @ terms.mT, HOST)
            # A little more than 1, as rounding must not turn 1 - leverage to 0.
            ones = (index < self.n_losses)[:, None] * (1 + np.finfo(hats.dtype).eps)
            blocks.append(np.eye(index.shape[1], dtype=hats.dtype) * ones - hats)
        return blocks

    def _weighted(self, targets: HostArray) -> Array:
        return backend_of(self.terms).asarray(self.roots * targets, self.terms.dtype)


def exact_ridges(
    gram: Array, weights: HostArray, ridges: Sequence[float], groups: Indices | None = None
) -> list[Ridge]:
    """Return a solver for each ridge, with every row as a landmark. ``gram`` is their kernel."""
    backend, roots = backend_of(gram), np.sqrt(weights)[:, None]
    dtype = backend.float64 if weights.max() > HEAVIEST_IN_FLOAT32 else gram.dtype
    scaling = backend.asarray(roots, dtype)
    weighted = backend.asarray(gram, dtype) * scaling
    weighted *= scaling.T
    dampings, vectors = _inverses(weighted, ridges)
    del weighted
    basis, stacks = scaling * vectors, _stacks(np.arange(len(weights)), groups)
    return [Ridge(basis, damping, vectors, roots, 0, stacks) for damping in dampings]


def nystrom_ridges(
    to_features: Array,
    feature_gram: Array,
    K: Array,
    weights: HostArray,
    ridges: Sequence[float],
    groups: Indices | None = None,
    landmarks: Indices | None = None,
) -> list[Ridge]:
    """Return a solver for each ridge, in the span of some landmarks (Nyström's method).

    A row's features are its kernel with the landmarks, times `features_of`. ``feature_gram`` sums
    their weighted products over all rows. The rest is for the rows to leave out: their kernel
    ``K``, their weights and their groups. ``landmarks`` has each landmark's place among those
    rows, or -1. A new row is no landmark, so a left-out row gives up its own.
    """
    backend, roots, n_rows = backend_of(K), np.sqrt(weights)[:, None], len(weights)
    dampings, rotation = _inverses(feature_gram, ridges)
    basis = to_features @ backend.asarray(rotation, K.dtype)
    terms, owners = K @ basis, np.arange(n_rows)
    terms *= backend.asarray(roots, K.dtype)
    if landmarks is not None:
        terms = backend.xp.concat([terms, backend.take(basis, np.flatnonzero(landmarks >= 0))])
        owners = np.append(owners, landmarks[landmarks >= 0])
    stacks = _stacks(owners, groups)
    return [
        Ridge(basis, backend.asarray(damping, K.dtype), terms, roots, n_rows, stacks)
        for damping in dampings
    ]


def features_of(between: Array, least_jitter: float = 0.0) -> Array:
    """Return R with ``Rᵀ K R = I``, for the kernel K among the landmarks."""
    backend, xp = backend_of(between), backend_of(between).xp
    # What is added to the diagonal must outweigh rounding. The two triangles were computed apart,
    # so their difference shows the size of the errors.
    errors = float(xp.linalg.matrix_norm(between - between.T))
    jitter = 4 * between.shape[0] * float(xp.finfo(between.dtype).eps) + 2 * errors
    jitter = max(jitter, least_jitter)
    root = backend.inverse_cholesky(_shifted(backend.asarray(between, backend.float64), jitter))
    return backend.asarray(root, between.dtype)


def inverse_root(gram: Array, ridge: float) -> Array:
    """Return V with ``V Vᵀ = (gram + ridge I)⁻¹``, to solve for features that are at hand."""
    (damping,), vectors = _inverses(gram, [ridge])
    return vectors * backend_of(gram).xp.sqrt(damping)


def _inverses(gram: Array, ridges: Sequence[float]) -> tuple[list[Array], Array]:
    """Return a d for each ridge and one V, with ``(gram + ridge I)⁻¹ = V diag(d) Vᵀ``.

    They come from eigenpairs. For one ridge a Cholesky factor will do, in a tenth of the time.
    """
    backend, xp = backend_of(gram), backend_of(gram).xp
    if len(ridges) == 1:
        try:
            return [xp.ones_like(gram[0, :])], backend.inverse_cholesky(_shifted(gram, ridges[0]))
        except (RuntimeError, ValueError):  # the ridge is lost in the rounding of the kernel
            pass
    values, vectors = backend.top_eigenpairs(gram, gram.shape[0])
    return [1 / (xp.where(values > 0, values, 0.0) + ridge) for ridge in ridges], vectors


def _shifted(S: Array, shift: float) -> Array:
    backend = backend_of(S)
    result = backend.xp.eye(S.shape[0], dtype=S.dtype, device=backend.device)
    result *= shift
    result += S
    return result


def _stacks(owners: Indices, groups: Indices | None) -> list[Indices]:
    """Stack the terms by group, given the row that each belongs to."""
    ids = owners if groups is None else groups[owners]
    return [index for _, index in plan_stacks(ids, len(ids), _GROUPS_AT_ONCE)]
