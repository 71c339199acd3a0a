"""Kernel ridge regression onto the classes, with leave-one-out scores.

The targets are one-hot labels, and each class has the same total weight. A row of weight w is
scaled by √w in the features and the targets, which turns the problem into an unweighted one.
The scores are exact for a fixed kernel and weights: a left-out row still has its part in those.
doc/theory.rst derives them.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import scipy.linalg

from .._blocks.groups import plan_stacks
from .._blocks.memory import threads_that_fit
from .._blocks.records import add_sums, stored
from .._blocks.rows import Rows, Table, count_bytes, in_batches
from .._calibration.temperature import LeftOutScores
from ..backends import HOST, Array, Backend, HostArray, Indices, Mask, move
from ..backends._threads import map_in_threads
from .kernel import Kernel
from .training import TrainingRows

# The eigenvalues grow with the weights. Past this, float32 would blur those near the least ridge.
_HEAVIEST_IN_FLOAT32 = 10_000


@stored
@dataclass(frozen=True)
class KernelRule:
    """The class scores of a row are its kernel with the landmarks, times the coefficients."""

    kernel: Kernel
    coefficients: Array
    extent: ClassVar[float] = 0.0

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


@dataclass(frozen=True)
class Probe:
    """The training rows that are left out in turn, and what is removed to leave them out.

    Each entry is a term of the loss or, after the first ``n_losses``, a landmark. With D and T as
    in `RidgePath`, ``entries D T`` has each term's fitted values times √w, and each landmark's
    coefficients. Each of ``stacks`` lists, for groups of one size, the entries that go together.
    """

    rows: TrainingRows
    roots: HostArray
    is_single: Mask
    entries: HostArray
    n_losses: int
    stacks: list[tuple[Indices, HostArray]]

    @classmethod
    def of(
        cls,
        training: TrainingRows,
        rows: Indices,
        entries: HostArray,
        owners: Indices,
        n_losses: int,
    ) -> Self:
        """``owners`` has, for each entry, its place in ``rows``."""
        if training.groups is None and len(owners) == len(rows):
            stacks = [(owners[:, None], entries[:, None])]
        else:
            ids = owners if training.groups is None else training.groups[rows[owners]]
            stacks = [(index, entries[index]) for _, index in plan_stacks(ids, len(ids), len(ids))]
        probed = replace(training.select(rows), weights=training.capped_weights[rows])
        roots = training.roots[rows, None].astype(entries.dtype)
        return cls(probed, roots, training.is_single, entries, n_losses, stacks)


@dataclass(frozen=True)
class RidgePath:
    """The solutions for the given ridges, from one decomposition. It lives on the host.

    With D = 1 / (eigenvalues + ridge), and T the targets projected on the eigenvectors, the
    coefficients are ``basis D T``.
    """

    kernel: Kernel
    eigenvalues: HostArray
    basis: HostArray
    projected_targets: HostArray
    probe: Probe

    @classmethod
    def exact(
        cls, kernel: Kernel, rows: Rows, training: TrainingRows, ridges: Sequence[float]
    ) -> Self:
        """Solve with every training row as a landmark."""
        backend, every = rows.backend, np.arange(rows.shape[0])
        gram = backend.xp.concat(list(kernel.blocks(rows)))
        dtype = backend.float64 if training.roots.max() ** 2 > _HEAVIEST_IN_FLOAT32 else gram.dtype
        gram = backend.asarray(gram, dtype)
        scaling = backend.asarray(training.roots[:, None], dtype)
        gram *= scaling
        gram *= scaling.T
        values, vectors = _diagonalise(gram, ridges, backend)
        roots = training.roots[:, None].astype(vectors.dtype)
        targets = roots * _one_hot(training.codes, len(training.sizes), vectors.dtype)
        # Here a row whose coefficients are held at 0 has no part in the fit, so that is enough.
        probe = Probe.of(training, every, vectors, every, n_losses=0)
        return cls(kernel, values, roots * vectors, vectors.T @ targets, probe)

    @classmethod
    def on_landmarks(
        cls,
        kernel: Kernel,
        table: Table,
        training: TrainingRows,
        landmarks: Indices,
        probed: Indices,
        ridges: Sequence[float],
    ) -> Self:
        """Solve on all rows, in the landmarks' span (Nyström's method). Both indices must rise."""
        backend = table.backend
        between = kernel.on_host(table.select(landmarks))
        dtype = between.dtype
        to_features = _inverse_root(between).astype(dtype)
        fill = partial(_feature_moments, kernel, to_features, len(training.sizes))
        gram, by_class = table.reduce(fill, add_sums, training.codes, training.roots)
        if dtype == np.float32 and np.sum(training.roots**2) <= _HEAVIEST_IN_FLOAT32:
            gram = backend.asarray(gram, backend.xp.float32)
        values, rotation = _diagonalise(gram, ridges, backend)
        basis = to_features @ rotation.astype(dtype, copy=False)
        targets = (rotation.T @ move(by_class, HOST)).astype(dtype)

        # A new row is no landmark, so a left-out row must give up its own.
        features = kernel.on_host(table.select(probed)) @ basis
        features *= training.roots[probed, None]
        entries = np.vstack([features, basis[np.isin(landmarks, probed)]])
        owners = np.append(np.arange(len(probed)), np.flatnonzero(np.isin(probed, landmarks)))
        probe = Probe.of(training, probed, entries, owners, n_losses=len(probed))
        return cls(kernel, values.astype(dtype), basis, targets, probe)

    def rule(self, ridge: float) -> KernelRule:
        """Return the rule, with scores that sum to 0 over the classes."""
        targets = self.projected_targets - self.projected_targets.mean(axis=1, keepdims=True)
        return KernelRule(self.kernel, self.basis @ (targets / (self.eigenvalues + ridge)[:, None]))

    def left_out(self, ridge: float) -> LeftOutScores:
        """Score each probed row by the solution that the rows outside its group give."""
        probe, damping = self.probe, 1 / (self.eigenvalues + ridge)
        codes, dtype, n_losses = probe.rows.codes, probe.entries.dtype, probe.n_losses
        weights = probe.rows.weights * ~probe.is_single[codes]
        labels = _one_hot(codes, len(probe.is_single), dtype)
        residuals = -(probe.entries @ (damping[:, None] * self.projected_targets))
        residuals[:n_losses] += (probe.roots * labels)[:n_losses]
        if weights.any():
            for index, entries in probe.stacks:
                hat = (entries * damping) @ entries.mT
                residuals[index] = _without_entries(residuals[index], hat, index < n_losses)
        elif n_losses == 0:
            # No row can be left out, so the fit's own scores give a guess at the temperature.
            # The residuals of an exact fit are its coefficients times the ridge.
            residuals *= -ridge
        scores = labels - residuals[: len(codes)] / probe.roots
        rounding = 100 * float(np.finfo(dtype).eps)
        return LeftOutScores(scores, codes, weights, rounding, probe.rows.groups)


def _without_entries(residuals: HostArray, hat: HostArray, is_loss: Mask) -> HostArray:
    """Return the residuals of each group of entries, from the fit without that group."""
    if hat.shape[1] > 1:
        return np.linalg.solve(np.eye(hat.shape[1]) * is_loss[:, None] - hat, residuals)
    # To leave out a row divides its residual by 1 - leverage, which rounding must not turn to 0.
    remainders = np.maximum(1 - hat, np.finfo(hat.dtype).eps)
    return np.asarray(residuals / np.where(is_loss[:, None], remainders, -hat))


def _diagonalise(
    gram: Array, ridges: Sequence[float], backend: Backend
) -> tuple[HostArray, HostArray]:
    """Return e and V with ``(gram + ridge I)⁻¹ = V diag(1 / (e + ridge)) Vᵀ``, for each ridge.

    They are eigenpairs in general. For one ridge a Cholesky factor will do, in a tenth of the time.
    """
    if len(ridges) == 1:
        shifted = move(gram, HOST).copy()
        shifted[np.diag_indices_from(shifted)] += ridges[0]
        factor, invert = scipy.linalg.get_lapack_funcs(("potrf", "trtri"), (shifted,))
        # LAPACK works in place on the transpose, which is the same matrix in its own order.
        root, has_failed = factor(shifted.T, overwrite_a=True)
        if not has_failed:  # it fails on a ridge that is lost in the rounding of the kernel
            vectors, _ = invert(root, overwrite_c=True)
            vectors *= ridges[0] ** 0.5
            return np.zeros(len(vectors), vectors.dtype), vectors
    values, vectors = backend.top_eigenpairs(gram, gram.shape[0])
    return np.maximum(move(values, HOST), 0), move(vectors, HOST)


def _inverse_root(gram: HostArray) -> HostArray:
    """Return R with ``Rᵀ gram R = I``. What is added to the diagonal outweighs rounding."""
    # The two triangles were computed apart, so their difference shows the size of the errors.
    jitter = 4 * len(gram) * float(np.finfo(gram.dtype).eps) + 2 * np.linalg.norm(gram - gram.T)
    root = scipy.linalg.cholesky(gram + jitter * np.eye(len(gram)))
    return np.asarray(scipy.linalg.lapack.dtrtri(root)[0])


def _feature_moments(
    kernel: Kernel,
    to_features: HostArray,
    n_classes: int,
    rows: Rows,
    codes: Indices,
    roots: HostArray,
) -> tuple[Array, ...]:
    """Return the Gram matrix of the weighted features, and their weighted sum in each class."""
    backend, xp, rank = rows.backend, rows.backend.xp, len(to_features)
    gram, by_class = backend.zeros((rank, rank)), backend.zeros((rank, n_classes))
    transform, row_roots, on_device = map(backend.asarray, (to_features, roots, codes))
    all_codes, start = backend.asarray(np.arange(n_classes)), 0
    # Tall blocks keep the additions of square matrices cheap next to the products.
    for blocks in in_batches(kernel.blocks(rows), lambda block: block.shape[0], 2 * rank):
        block = xp.concat(blocks)
        where = slice(start, start + block.shape[0])
        start = where.stop
        scaling = backend.asarray(row_roots[where], block.dtype)[:, None]
        features = block @ backend.asarray(transform, block.dtype)
        features *= scaling
        is_member = xp.astype(on_device[where][:, None] == all_codes[None, :], block.dtype)
        gram += backend.asarray(backend.gram(features), backend.float64)
        by_class += backend.asarray(features.T @ (scaling * is_member), backend.float64)
    return gram, by_class


def _one_hot(codes: Indices, n_classes: int, dtype: Any) -> HostArray:
    return np.asarray(codes[:, None] == np.arange(n_classes), dtype)
