"""A Gaussian kernel on centred, partly whitened rows of unit length, and a rule built on it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, Self

import numpy as np

from .._blocks.memory import threads_that_fit
from .._blocks.products import centred_products
from .._blocks.records import stored
from .._blocks.rows import Rows, Table, concat_parts, count_bytes, needs_float64_range
from ..backends import HOST, Array, Backend, HostArray, backend_of, move
from ..backends._threads import map_in_threads

# The ridge of the whitening, in units of the mean variance.
_WHITENING_RIDGE = 3.0


@stored
@dataclass(frozen=True)
class Kernel:
    """``exp(-|z - z'|²)`` between rows and landmarks, with no whitened row ever formed.

    For ``x = (row - origin) / scale``, the whitened inner product is ``xᵀx' - xᵀQQᵀx'``.
    ``weights`` has a row for each feature. Its first columns, one for each landmark, give that
    product with the landmark scaled to unit length. The other columns are Q.

    Each whitened row gets one more coordinate, ``lift``, before it is scaled to unit length. That
    changes little in many dimensions. In few, it keeps apart the classes that lie along one ray.
    """

    origin: Array
    scale: float
    weights: Array
    lift: float
    landmark_lifts: Array

    @classmethod
    def of(cls, landmarks: Rows, whitening: bool) -> Self:
        backend, d = landmarks.backend, landmarks.shape[1]
        xp, A = backend.xp, backend.asarray(landmarks.data, backend.float64)
        origin = xp.mean(A, axis=0)
        A = A - origin
        scale = float(xp.mean(xp.vecdot(A, A))) ** 0.5 or 1.0
        A = backend.asarray(A / scale, landmarks.dtype)
        Q = _whitening_factor(A, backend) if whitening else backend.zeros((d, 0), A.dtype)
        whitened = A - (A @ Q) @ Q.T if whitening else A
        squared_lengths = xp.vecdot(A, whitened)
        lift = (float(xp.mean(squared_lengths)) / d) ** 0.5 or 1.0
        lengths = xp.sqrt(squared_lengths + lift**2)
        weights = xp.concat([(whitened / lengths[:, None]).T, Q], axis=1)
        return cls(origin, scale, weights, lift, lift / lengths)

    def on_first(self, n_landmarks: int) -> Self:
        """Keep the first landmarks only, with the centre and the whitening of them all."""
        xp, n = backend_of(self.weights).xp, self.landmark_lifts.shape[0]
        parts = [self.weights[:, :n_landmarks], self.weights[:, n:]]
        lifts = xp.asarray(self.landmark_lifts[:n_landmarks], copy=True)
        return replace(self, weights=xp.concat(parts, axis=1), landmark_lifts=lifts)

    def blocks(self, rows: Rows) -> Iterator[Array]:
        """Yield the kernel between blocks of rows and the landmarks."""
        return map(rows.backend.xp.exp, self.exponents(rows))

    def exponents(self, rows: Rows) -> Iterator[Array]:
        """Yield the logarithm of the kernel: minus the squared distances in the learned space."""
        rows = self._precise(rows)
        backend, xp, n = rows.backend, rows.backend.xp, self.landmark_lifts.shape[0]
        # The rows are not divided by the scale, so their lift is multiplied by it.
        lift = self.lift * self.scale
        lift_products = lift * move(self.landmark_lifts, backend, rows.dtype)
        blocks = centred_products(rows, self.origin, self.weights, with_norms=True)
        for products, squared_lengths in blocks:
            if products.shape[1] > n:
                squared_lengths = squared_lengths - xp.vecdot(products[:, n:], products[:, n:])
            # For z and z' of unit length, -|z - z'|² = 2 z·z' - 2.
            exponents = products[:, :n]
            exponents += lift_products
            exponents *= (2 / xp.sqrt(squared_lengths + lift**2))[:, None]
            exponents -= 2
            yield exponents

    def matrix(self, rows: Rows) -> Array:
        """Return the kernel between local rows and the landmarks, on the rows' backend."""
        return rows.backend.xp.concat(list(self.blocks(rows)))

    def on_host(self, table: Table, *, as_float32: bool = False) -> HostArray:
        """Return the kernel between all rows of a table and the landmarks."""
        return concat_parts(table, partial(self._host_part, as_float32))

    def _host_part(self, as_float32: bool, rows: Rows) -> HostArray:
        rows = self._precise(rows)
        dtype = rows.backend.xp.float32 if as_float32 else rows.dtype
        matrix = rows.stack(self.blocks(rows), self.landmark_lifts.shape[0], dtype)
        return np.asarray(move(matrix, HOST))

    def _precise(self, rows: Rows) -> Rows:
        return replace(rows, in_float64=True) if needs_float64_range(self.scale) else rows


@stored
@dataclass(frozen=True)
class KernelRule:
    """The class scores of a row are its kernel with the landmarks, times the coefficients."""

    kernel: Kernel
    coefficients: Array
    extent: ClassVar[float] = 0.0  # no large terms cancel in a score

    def scores(self, rows: Rows) -> Iterator[Array]:
        n_features, width = self.kernel.weights.shape
        # A thread holds a block of rows, its centred copy, and their products.
        bytes_each = 3 * count_bytes(rows, rows.backend.block_size)
        n_threads = threads_that_fit(rows.backend, rows.shape[0] * (n_features + width), bytes_each)
        if n_threads == 1 or rows.is_sparse:
            return self._score_blocks(rows)
        # BLAS's own threads would wait while one core takes the exponentials.
        n_rounds = math.ceil(rows.shape[0] / (n_threads * rows.rows_per_block(width)))
        parts = rows.slices(math.ceil(rows.shape[0] / (n_threads * n_rounds)))
        return map_in_threads(partial(self._score_part, rows), parts, n_threads)

    relative_scores = scores

    def _score_part(self, rows: Rows, part: slice) -> Array:
        (scores,) = self._score_blocks(rows.section(part))
        return scores

    def _score_blocks(self, rows: Rows) -> Iterator[Array]:
        xp, coefficients = rows.backend.xp, None
        for block in self.kernel.exponents(rows):
            # In place, this saves a twentieth of the time. The array API has no way to ask for it.
            block = np.exp(block, out=block) if xp is np else xp.exp(block)
            if coefficients is None:
                coefficients = move(self.coefficients, rows.backend, block.dtype)
            yield block @ coefficients


def _whitening_factor(A: Array, backend: Backend) -> Array:
    """Return Q with ``I - QQᵀ = r (S + r)⁻¹``, for centred rows whose covariance S has trace 1."""
    n, d = A.shape
    xp, ridge = backend.xp, _WHITENING_RIDGE / min(n, d)
    values, vectors = backend.top_eigenpairs(backend.gram(A if d <= n else A.T) / n, min(n, d))
    values = xp.abs(values)
    if d <= n:
        return vectors * xp.sqrt(values / (values + ridge))
    return A.T @ (vectors / xp.sqrt(n * (values + ridge)))
