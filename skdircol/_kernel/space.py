"""The learned space of the kernel classifiers: rows centred, partly whitened and of unit length."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from .._blocks.rows import Rows, needs_float64_range
from ..backends import HOST, Array, Backend, Indices, backend_of, move
from .columns import narrowed, occurring_columns
from .kernel import Kernel

# The ridge of the whitening, in units of the mean variance.
_WHITENING_RIDGE = 3.0
# A robust space whitens at most so many axes, and one for every so many rows.
_MOST_AXES, _ROWS_PER_AXIS = 96, 5
# An outlier lies so many times further from the middle than nine rows in ten do.
_OUTLIER = 3


@dataclass(frozen=True)
class Space:
    """Maps a row to a *point* z, of unit length. `Kernel` explains the fields.

    Q has orthogonal columns, and ``I - QQᵀ`` is the square of the whitening.
    """

    origin: Array
    scale: float
    Q: Array
    lift: float
    columns: Indices | None
    n_features: int

    @classmethod
    def of(cls, rows: Rows, whitening: bool, *, robust: bool = False) -> Self:
        """With ``robust``, no one row sets the centre or an axis, and the axes are few.

        All axes together would span the rows, so that a model would tell which rows it had.
        """
        (n, d), backend, xp = rows.shape, rows.backend, rows.backend.xp
        columns = occurring_columns(rows)
        A = narrowed(rows, columns).take(np.arange(n)) if rows.is_sparse else rows.data
        A = backend.asarray(_pull_in_outliers(A, backend) if robust else A, backend.float64)
        origin = xp.mean(A, axis=0)
        A = A - origin
        scale = float(xp.mean(xp.vecdot(A, A))) ** 0.5 or 1.0
        A /= scale
        A = backend.asarray(A, rows.dtype)
        plain = cls(origin, scale, backend.zeros((A.shape[1], 0), A.dtype), d**-0.5, columns, d)
        if not whitening:
            return plain
        n_axes = min(_MOST_AXES, n // _ROWS_PER_AXIS) if robust else n
        ridge = _WHITENING_RIDGE / min(n, d)
        Q = _whitening_factor(unit_length(A) if robust else A, n_axes, ridge, backend)
        mean_square = float(xp.sum(A**2) - xp.sum((A @ Q) ** 2)) / n
        return replace(plain, Q=Q, lift=(max(mean_square, 0) / d) ** 0.5 or plain.lift)

    def without_whitening(self) -> Self:
        Q = backend_of(self.Q).zeros((self.Q.shape[0], 0), self.Q.dtype)
        return replace(self, Q=Q, lift=self.n_features**-0.5)

    def points(self, rows: Rows) -> Array:
        """Return the points of local rows, on their backend."""
        return rows.stack(self.point_blocks(rows), self.Q.shape[0] + 1, self.Q.dtype)

    def point_blocks(self, rows: Rows, width: int = 0) -> Iterator[Array]:
        """Yield the points in blocks that may be turned into ones of ``width`` columns."""
        rows = narrowed(replace(rows, in_float64=needs_float64_range(self.scale)), self.columns)
        backend, xp = rows.backend, rows.backend.xp
        rounded, remainder = rows.rounded(self.origin)
        for block in rows.blocks(rows.slices(rows.rows_per_block(width))):
            centred = backend.asarray((block - rounded + remainder) / self.scale, self.Q.dtype)
            lifts = xp.full_like(centred[:, :1], self.lift)
            points = unit_length(xp.concat([self._whitened(centred), lifts], axis=1))
            if self.columns is not None:  # the other columns count toward the length alone
                points[:, -2] = 0
            yield points

    def kernel(self, landmarks: Array) -> Kernel:
        """Return the kernel whose landmarks are these points."""
        backend = backend_of(self.Q)
        xp, landmarks = backend.xp, backend.asarray(landmarks, self.Q.dtype)
        weights = xp.concat([self._whitened(landmarks[:, :-1]).T, self.Q], axis=1)
        lifts = xp.asarray(landmarks[:, -1], copy=True)
        return Kernel(self.origin, self.scale, weights, self.lift, lifts, self.columns)

    def _whitened(self, A: Array) -> Array:
        return A - (A @ self.Q) @ self._shrunk_axes if self.Q.shape[1] else A

    @cached_property
    def _shrunk_axes(self) -> Array:
        """B, such that ``I - QB`` is the symmetric root of ``I - QQᵀ``."""
        xp = backend_of(self.Q).xp
        return (self.Q / (1 + xp.sqrt(xp.abs(1 - xp.sum(self.Q**2, axis=0))))).T


def unit_length(A: Array) -> Array:
    """Scale each row to length 1. A row of zeros stays so."""
    xp = backend_of(A).xp
    lengths = xp.sqrt(xp.vecdot(A, A))[:, None]
    return A / xp.where(lengths > 0, lengths, 1.0)


def _whitening_factor(A: Array, n_axes: int, ridge: float, backend: Backend) -> Array:
    """Return Q with ``I - QQᵀ = r (S + r)⁻¹``, for centred rows whose covariance S has trace 1.

    Past ``n_axes``, all variances are taken to be that of the next axis.
    """
    (n, d), xp = A.shape, backend.xp
    gram = backend.gram(A if d <= n else A.T) / n
    values, vectors = backend.top_eigenpairs(gram, min(n_axes + 1, n, d))
    values = xp.abs(values)
    shares = 1 / (values + ridge)
    if n_axes < min(n, d):
        kept = xp.abs(values - values[-1]) / xp.where(values > 0, values, 1.0)
        values, vectors, shares = values[:-1], vectors[:, :-1], (kept * shares)[:-1]
    if d <= n:
        return vectors * xp.sqrt(values * shares)
    return A.T @ (vectors * xp.sqrt(shares / n))


def _pull_in_outliers(A: Array, backend: Backend) -> Array:
    """Move far rows toward the middle, in their own direction."""
    xp, some = backend.xp, move(A[:: 1 + A.shape[0] // 64, :], HOST)
    middle = backend.asarray(np.median(some, axis=0), A.dtype)
    distances = move(xp.max(xp.abs(A - middle), axis=1), HOST)
    reach = _OUTLIER * np.quantile(distances, 0.9, method="lower")
    if not 0 < reach < distances.max():
        return A
    shares = backend.asarray(reach / np.maximum(distances, reach), A.dtype)
    return middle + shares[:, None] * (A - middle)
