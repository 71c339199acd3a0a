"""A Gaussian kernel on centred, partly whitened rows of unit length, and a rule built on it."""

import math
import operator
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np

from .._blocks.memory import threads_that_fit
from .._blocks.products import centred_products
from .._blocks.records import stored
from .._blocks.rows import Rows, Table, count_bytes, needs_float64_range
from ..backends import Array, Indices, backend_of, move
from ..backends._threads import map_in_threads
from .columns import narrowed


@stored
@dataclass(frozen=True)
class Kernel:
    """``exp(-|z - z'|²)`` between rows and landmarks, with no whitened row ever formed.

    For ``x = (row - origin) / scale``, the whitened inner product is ``xᵀx' - xᵀQQᵀx'``.
    ``weights`` has a row for each feature. Its first columns, one for each landmark, give that
    product with the landmark scaled to unit length. The other columns are Q.

    Each whitened row gets one more coordinate, ``lift``, before it is scaled to unit length. That
    changes little in many dimensions. In few, it keeps apart the classes that lie along one ray.

    After a fit on sparse rows, the features may be those that `narrowed` makes of ``columns``.
    """

    origin: Array
    scale: float
    weights: Array
    lift: float
    landmark_lifts: Array
    columns: Indices | None = None

    def blocks(self, rows: Rows) -> Iterator[Array]:
        """Yield the kernel between blocks of rows and the landmarks."""
        for block in self.doubled_cosines(rows):
            block -= 2
            yield exp_in_place(block)

    def doubled_cosines(self, rows: Rows) -> Iterator[Array]:
        """Yield ``2 z·z'``. For z and z' of unit length, that is ``2 - |z - z'|²``."""
        rows = narrowed(self._precise(rows), self.columns)
        backend, xp, n = rows.backend, rows.backend.xp, self.landmark_lifts.shape[0]
        # The rows are not divided by the scale, so their lift is multiplied by it.
        lift = self.lift * self.scale
        lift_products = lift * move(self.landmark_lifts, backend, rows.dtype)
        blocks = centred_products(rows, self.origin, self.weights, with_norms=True)
        for products, squared_lengths in blocks:
            if products.shape[1] > n:
                squared_lengths = squared_lengths - xp.vecdot(products[:, n:], products[:, n:])
            cosines = products[:, :n]
            cosines += lift_products
            cosines *= (2 / xp.sqrt(squared_lengths + lift**2))[:, None]
            yield cosines

    def matrix(self, table: Table) -> Array:
        """Return the kernel between all rows of a table and the landmarks, on its backend."""
        parts = table.reduce(self._matrix_of_part, operator.add)
        parts = [move(part, table.backend) for part in parts]
        return parts[0] if len(parts) == 1 else table.backend.xp.concat(parts)

    def _matrix_of_part(self, rows: Rows) -> list[Array]:
        rows = self._precise(rows)
        return [rows.stack(self.blocks(rows), self.landmark_lifts.shape[0], rows.dtype)]

    def _precise(self, rows: Rows) -> Rows:
        return replace(rows, in_float64=True) if needs_float64_range(self.scale) else rows


@stored
@dataclass(frozen=True)
class KernelRule:
    """The class scores of a row are its kernel with the landmarks, times the coefficients.

    The landmarks are training rows, unless the rule ``is_compact``. Then they are prototypes, and
    after them the kernel has one direction v for each class, whose score gains ``2 z·v``.
    """

    kernel: Kernel
    coefficients: Array
    is_compact: bool = False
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

    def scores_of(self, rows: Rows) -> Array:
        """Return the scores of a few local rows, on their backend."""
        return rows.backend.xp.concat(list(self.scores(rows)))

    def _score_part(self, rows: Rows, part: slice) -> Array:
        (scores,) = self._score_blocks(rows.section(part))
        return scores

    def _score_blocks(self, rows: Rows) -> Iterator[Array]:
        n, coefficients = self.coefficients.shape[0], None
        for block in self.kernel.doubled_cosines(rows):
            if coefficients is None:
                coefficients = move(self.coefficients, rows.backend, block.dtype)
            scores = exp_in_place(block[:, :n]) @ coefficients
            scores *= math.exp(-2)
            if self.is_compact:
                scores += block[:, n:]
            yield scores


def exp_in_place(A: Array) -> Array:
    """Return ``exp(A)``, in A's own memory if NumPy holds it. The array API cannot ask for that."""
    return np.exp(A, out=A) if isinstance(A, np.ndarray) else backend_of(A).xp.exp(A)


def kernel_between(points: Array, others: Array) -> Array:
    """Return the kernel between two sets of points of the learned space."""
    exponents = (2 * points) @ others.T
    exponents -= 2
    return exp_in_place(exponents)
