"""Pairs from class labels. Classes are few, so folds cut through them, two rows at a time.

The rows of one class in one fold form a cell; cell ``c * n_folds + f`` is class c in fold f.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._data.groups import GroupMeans, Residuals
from .._data.records import add_sums
from ..backends._base import Array, Indices
from ..backends._select import backend_of
from .moments import ViewMoments
from .passes import scatter_about, views_of_groups, within_scatter


def cell_codes(codes: Indices, earlier_counts: Indices, n_folds: int) -> Indices:
    """Deal each class's rows to the folds in twos, going on from those of earlier batches."""
    order = np.argsort(codes, kind="stable")
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(codes)) - np.searchsorted(codes[order], codes[order])
    cells: Indices = codes * n_folds + (codes + (ranks + earlier_counts[codes]) // 2) % n_folds
    return cells


@dataclass(frozen=True)
class ClassFolds:
    """The cells' means, the scatter within the cells of each fold, and ``Σ W / (g - 1)``."""

    cells: GroupMeans
    within: tuple[Array, ...]
    weighted: Array

    @classmethod
    def of(cls, residuals: Residuals, cells: GroupMeans, n_folds: int) -> ClassFolds:
        weights = _weights(cells.counts, n_folds)
        weighted, *within = residuals.reduce(partial(_fill, n_folds, weights), add_sums)
        # A class of one row has no pair, and is left out.
        return cls(GroupMeans(cells.counts * (weights > 0), cells.means), tuple(within), weighted)

    def whole(self) -> ViewMoments | None:
        if not self.cells.counts.any():
            return None
        n_folds = len(self.within)
        classes, centres, counts = self._classes(np.ones(n_folds, bool))
        within = sum(self.within) + scatter_about(self.cells.means, centres, counts)
        weights = counts * _weights(counts, n_folds)
        weighted = self.weighted + scatter_about(self.cells.means, centres, weights)
        return views_of_groups(classes, within, weighted)

    def splits(self) -> Iterator[tuple[ViewMoments, ViewMoments]]:
        for is_held_out in np.eye(len(self.within), dtype=bool):
            training, held_out = self._pooled(~is_held_out), self._pooled(is_held_out)
            if training is not None and held_out is not None:
                yield training, held_out

    def _pooled(self, folds: NDArray[np.bool_]) -> ViewMoments | None:
        """Return the moments of some folds, with one weight for all classes' scatter."""
        classes, centres, counts = self._classes(folds)
        n_rows, n_classes = int(counts.sum()), int(np.count_nonzero(classes.counts))
        if n_rows == n_classes:
            return None
        within = sum(self.within[fold] for fold in np.flatnonzero(folds))
        if folds.sum() > 1:
            within = within + scatter_about(self.cells.means, centres, counts)
        return views_of_groups(classes, within, within * (n_classes / (n_rows - n_classes)))

    def _classes(self, folds: NDArray[np.bool_]) -> tuple[GroupMeans, Array, Indices]:
        """Return the classes within some folds, each cell's class mean, and each cell's count."""
        backend, n_folds = backend_of(self.cells.means), len(folds)
        counts = self.cells.counts.reshape(-1, n_folds) * folds
        shares = backend.asarray(counts / np.maximum(counts.sum(axis=1, keepdims=True), 1))
        by_class = backend.xp.reshape(self.cells.means, (len(counts), n_folds, -1))
        means = (shares[:, None, :] @ by_class)[:, 0, :]
        centres = backend.take(means, np.arange(counts.size) // n_folds)
        return GroupMeans(counts.sum(axis=1), means), centres, counts.ravel()


def _weights(cell_counts: Indices, n_folds: int) -> NDArray[Any]:
    sizes = np.repeat(cell_counts.reshape(-1, n_folds).sum(axis=1), n_folds)
    return np.where(sizes > 1, 1 / np.maximum(sizes - 1, 1), 0.0)


def _fill(n_folds: int, weights: NDArray[Any], residuals: Residuals) -> tuple[Array, ...]:
    cells, within, weighted = residuals.codes, [], 0.0
    for fold in range(n_folds):
        plain, part = within_scatter(
            residuals, weights, np.where(cells % n_folds == fold, cells, -1)
        )
        within.append(plain)
        weighted = weighted + part
    residuals.rows.require_finite(*within)
    return weighted, *within
