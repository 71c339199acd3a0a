"""Kernel ridge regression onto the classes, with leave-one-out scores for every ridge.

The targets are one-hot labels less 1 / C, and each class has the same total weight. A row of weight
w is scaled by √w in the features and the targets, which turns the problem into an unweighted one.
The scores are exact for a fixed kernel and weights: a left-out row still has its part in those.
doc/theory.rst derives them.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import scipy.linalg

from .._blocks.groups import plan_stacks
from .._blocks.records import add_sums, stored
from .._blocks.rows import Rows, Table, in_batches
from ..backends import HOST, Array, HostArray, Indices, Mask, move
from .calibration import LeftOutScores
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
        coefficients = None
        for block in self.kernel.blocks(rows):
            if coefficients is None:
                coefficients = move(self.coefficients, rows.backend, block.dtype)
            yield block @ coefficients

    relative_scores = scores


@dataclass(frozen=True)
class Probe:
    """The training rows that are left out in turn, and after them the landmarks that go with them.

    With D and T as in `RidgePath`, ``left D T`` has each row's fitted values times √w, and each
    landmark's coefficients. ``left D rightᵀ`` is the hat matrix. Each of ``stacks`` lists, for
    groups of one size, the entries that go out together, with their part of ``left`` and ``right``.
    """

    rows: TrainingRows
    roots: HostArray
    is_single: Mask
    left: HostArray
    stacks: list[tuple[Indices, HostArray, HostArray]]

    @classmethod
    def of(
        cls,
        training: TrainingRows,
        rows: Indices,
        left: HostArray,
        right: HostArray,
        owners: Indices,
    ) -> Self:
        """``owners`` has, for each entry of ``left``, its place in ``rows``."""
        if training.groups is None and len(owners) == len(rows):
            stacks = [(owners[:, None], left[:, None], right[:, None])]
        else:
            ids = owners if training.groups is None else training.groups[rows[owners]]
            plan = plan_stacks(ids, len(ids), len(ids))
            parts = [(index, left[index]) for _, index in plan]
            stacks = [(i, part, part if right is left else right[i]) for i, part in parts]
        probed = replace(training.select(rows), weights=training.capped_weights[rows])
        roots = training.roots[rows, None].astype(left.dtype)
        return cls(probed, roots, training.is_single, left, stacks)


@dataclass(frozen=True)
class RidgePath:
    """The solutions for all ridges, from one eigendecomposition. It lives on the host.

    With D = 1 / (eigenvalues + ridge), and T the targets projected on the eigenvectors, the
    coefficients are ``basis D T``.
    """

    kernel: Kernel
    eigenvalues: HostArray
    basis: HostArray
    projected_targets: HostArray
    probe: Probe

    @classmethod
    def exact(cls, kernel: Kernel, rows: Rows, training: TrainingRows) -> Self:
        """Solve with every training row as a landmark."""
        backend, every = rows.backend, np.arange(rows.shape[0])
        gram = backend.xp.concat(list(kernel.blocks(rows)))
        dtype = backend.float64 if training.roots.max() ** 2 > _HEAVIEST_IN_FLOAT32 else gram.dtype
        scaling = backend.asarray(training.roots[:, None], dtype)
        gram = backend.asarray(gram, dtype) * scaling * scaling.T
        values, vectors = backend.top_eigenpairs(gram, len(every))
        values, vectors = np.maximum(move(values, HOST), 0), move(vectors, HOST)
        roots = training.roots[:, None].astype(vectors.dtype)
        targets = roots * _centred_labels(training.codes, len(training.sizes), vectors.dtype)
        probe = Probe.of(training, every, vectors * values, vectors, every)
        return cls(kernel, values, roots * vectors, vectors.T @ targets, probe)

    @classmethod
    def on_landmarks(
        cls,
        kernel: Kernel,
        table: Table,
        training: TrainingRows,
        landmarks: Indices,
        probed: Indices,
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
        values, rotation = (move(A, HOST) for A in backend.top_eigenpairs(gram, len(landmarks)))
        basis, by_class = to_features @ rotation.astype(dtype), rotation.T @ move(by_class, HOST)
        # Taking off the mean over classes turns one-hot targets into centred ones.
        targets = (by_class - by_class.mean(axis=1, keepdims=True)).astype(dtype)

        # A new row is no landmark, so a left-out row must give up its own.
        features = kernel.on_host(table.select(probed)) @ basis
        features *= training.roots[probed, None]
        entries = np.vstack([features, basis[np.isin(landmarks, probed)]])
        owners = np.append(np.arange(len(probed)), np.flatnonzero(np.isin(probed, landmarks)))
        probe = Probe.of(training, probed, entries, entries, owners)
        return cls(kernel, np.maximum(values, 0).astype(dtype), basis, targets, probe)

    def rule(self, ridge: float) -> KernelRule:
        coefficients = self.basis @ (self.projected_targets / (self.eigenvalues + ridge)[:, None])
        return KernelRule(self.kernel, coefficients)

    def left_out(self, ridge: float) -> LeftOutScores:
        """Score each probed row by the solution that the rows outside its group give."""
        probe, damping = self.probe, 1 / (self.eigenvalues + ridge)
        codes, dtype = probe.rows.codes, probe.left.dtype
        weights = probe.rows.weights * ~probe.is_single[codes]
        labels = _centred_labels(codes, len(probe.is_single), dtype)
        residuals = -(probe.left @ (damping[:, None] * self.projected_targets))
        residuals[: len(codes)] += probe.roots * labels
        # If no row can be left out, the scores of the fit itself give a guess at the temperature.
        for index, left, right in probe.stacks if weights.any() else ():
            hat = (left * damping) @ right.mT
            if index.shape[1] == 1:  # Leaving a row out divides its residual by 1 - leverage.
                residuals[index] /= np.maximum(1 - hat, np.finfo(dtype).eps)
            else:
                is_row = np.eye(index.shape[1]) * (index < len(codes))[:, None]
                residuals[index] = np.linalg.solve(is_row - hat, residuals[index])
        scores = labels - residuals[: len(codes)] / probe.roots
        rounding = 100 * float(np.finfo(dtype).eps)
        return LeftOutScores(scores, codes, weights, rounding, probe.rows.groups)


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


def _centred_labels(codes: Indices, n_classes: int, dtype: Any) -> HostArray:
    return np.asarray((codes[:, None] == np.arange(n_classes)) - 1 / n_classes, dtype)
