"""Kernel ridge regression onto the classes, with leave-one-out scores for every ridge.

The targets are one-hot labels less 1 / C, and each class has the same total weight. A row of weight
w is scaled by √w in the features and the targets, which turns the problem into an unweighted one.
The scores are exact for a fixed kernel and weights: a left-out row still has its part in those.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from .._blocks.groups import group_sizes
from .._blocks.records import add_sums, stored
from .._blocks.rows import Rows, Table, in_batches
from ..backends import HOST, Array, HostArray, Indices, move
from .calibration import LeftOutScores
from .kernel import Kernel


@stored
@dataclass(frozen=True)
class KernelRule:
    """The class scores of a row are its kernel with the landmarks, times the coefficients."""

    kernel: Kernel
    coefficients: Array

    def scores(self, rows: Rows) -> Iterator[Array]:
        coefficients = None
        for block in self.kernel.blocks(rows):
            if coefficients is None:
                coefficients = move(self.coefficients, rows.backend, block.dtype)
            yield block @ coefficients

    relative_scores = scores


@dataclass(frozen=True)
class RidgePath:
    """The solutions for all ridges, from one eigendecomposition. It lives on the host.

    With D = 1 / (eigenvalues + ridge), and T the targets projected on the eigenvectors, the
    coefficients are ``basis D T``. On the landmarks, ``left D T`` is the fitted values times √w,
    and ``left D rightᵀ`` is the hat matrix.
    """

    kernel: Kernel
    landmark_codes: Indices
    training_counts: Indices
    eigenvalues: HostArray
    basis: HostArray
    projected_targets: HostArray
    left: HostArray
    right: HostArray

    @classmethod
    def on_landmarks(cls, kernel: Kernel, landmarks: Rows, codes: Indices) -> Self:
        """Solve exactly, with the landmarks as the only training rows."""
        backend, counts = landmarks.backend, np.bincount(codes)
        gram = backend.xp.concat(list(kernel.blocks(landmarks)))
        roots = _roots_of_weights(counts)[codes, None]
        scaling = backend.asarray(roots, gram.dtype)
        values, vectors = backend.top_eigenpairs(gram * scaling * scaling.T, len(codes))
        values, vectors = np.maximum(move(values, HOST), 0), move(vectors, HOST)
        roots = roots.astype(vectors.dtype)
        targets = roots * _centred_labels(codes, len(counts), vectors.dtype)
        basis, left = roots * vectors, vectors * values
        return cls(kernel, codes, counts, values, basis, vectors.T @ targets, left, right=vectors)

    def on_all_rows(self, table: Table, codes: Indices) -> Self:
        """Solve on all rows whose code is not -1, in the landmarks' span (Nyström's method)."""
        backend, counts = table.backend, group_sizes(codes)
        # Directions of the landmarks' kernel that are this weak are mostly rounding.
        rank = int(np.count_nonzero(self.eigenvalues > 1e-6 * self.eigenvalues[0]))
        values, basis = self.eigenvalues[:rank], self.basis[:, :rank]
        to_features, roots = basis / np.sqrt(values), _roots_of_weights(counts)
        fill = partial(_feature_moments, self.kernel, to_features, roots)
        gram, by_class = table.reduce(fill, add_sums, codes)
        eigenvalues, rotation = (move(A, HOST) for A in backend.top_eigenpairs(gram, rank))
        by_class = rotation.T @ move(by_class, HOST)
        # The landmarks' own features, rescaled from their class weights to those of all rows.
        reweighting = (roots / _roots_of_weights(self.training_counts))[self.landmark_codes, None]
        features = reweighting * (self.right[:, :rank] * np.sqrt(values)) @ rotation
        return replace(
            self,
            training_counts=counts,
            eigenvalues=np.maximum(eigenvalues, 0),
            basis=to_features @ rotation,
            # Taking off the mean over classes turns one-hot targets into centred ones.
            projected_targets=by_class - by_class.mean(axis=1, keepdims=True),
            left=features,
            right=features,
        )

    def rule(self, ridge: float) -> KernelRule:
        coefficients = self.basis @ (self.projected_targets / (self.eigenvalues + ridge)[:, None])
        return KernelRule(self.kernel, coefficients.astype(self.basis.dtype))

    def left_out(self, ridge: float) -> LeftOutScores:
        """Score each landmark by the solution that the other rows give, at the same weights."""
        codes, counts, dtype = self.landmark_codes, self.training_counts, self.left.dtype
        damped = self.left / (self.eigenvalues + ridge)
        roots = _roots_of_weights(counts)[codes, None].astype(dtype)
        scores = damped @ self.projected_targets / roots
        can_leave = counts[codes] > 1
        if can_leave.any():
            # Leaving a row out divides its residual by one less its leverage.
            labels = _centred_labels(codes, len(counts), dtype)
            leverages = np.minimum(np.vecdot(damped, self.right), 1 - np.finfo(dtype).eps)
            scores = labels - (labels - scores) / (1 - leverages)[:, None]
        return LeftOutScores(scores, codes, weights=can_leave.astype(float))


def _feature_moments(
    kernel: Kernel, to_features: HostArray, roots: HostArray, rows: Rows, codes: Indices
) -> tuple[Array, ...]:
    """Return the Gram matrix of the weighted features, and their weighted sum in each class."""
    backend, xp, (n_landmarks, rank) = rows.backend, rows.backend.xp, to_features.shape
    gram, by_class = backend.zeros((rank, rank)), backend.zeros((rank, len(roots)))
    transform = backend.asarray(to_features)
    row_roots, on_device = backend.asarray(np.append(roots, 0)[codes]), backend.asarray(codes)
    all_codes, start = backend.asarray(np.arange(len(roots))), 0
    # Tall blocks keep the additions of square matrices cheap next to the products.
    for blocks in in_batches(kernel.blocks(rows), lambda block: block.shape[0], 2 * n_landmarks):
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


def _roots_of_weights(counts: Indices) -> HostArray:
    """Return √w for each class, where the weights w have mean 1 and give classes equal totals."""
    return np.asarray(np.sqrt(counts.mean() / counts))


def _centred_labels(codes: Indices, n_classes: int, dtype: Any) -> HostArray:
    return np.asarray((codes[:, None] == np.arange(n_classes)) - 1 / n_classes, dtype)
