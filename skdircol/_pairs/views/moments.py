"""The two covariances of PCA++, as a record that merges, and their split into folds."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from ..._blocks.groups import GroupMeans
from ..._blocks.records import stored
from ...backends import Array, HostArray, Indices, Mask, backend_of

N_FOLDS = 5


@stored
@dataclass(frozen=True)
class ViewMoments:
    """Scatter of ``n_rows`` views of ``n_groups`` instances: S is ``total / n_rows``, S⁺ likewise.

    ``partner_mean`` differs from ``mean`` only when the views are not pooled.
    """

    n_rows: int
    n_groups: int
    mean: Array
    partner_mean: Array
    total: Array
    shared: Array

    @property
    def n_pairs(self) -> int:
        """How many independent pairs the views amount to."""
        return self.n_rows - self.n_groups

    def about(self, other: ViewMoments) -> ViewMoments:
        """Return the scatter of these views about the means of others."""
        step, partner_step = self.mean - other.mean, self.partner_mean - other.partner_mean
        total = _with_outer(self.n_rows * step, step, self.total)
        shared = _with_outer(self.n_rows * step, partner_step, self.shared)
        return replace(
            self, mean=other.mean, partner_mean=other.partner_mean, total=total, shared=shared
        )

    def merge(self, other: ViewMoments) -> ViewMoments:
        n_rows = self.n_rows + other.n_rows
        share, weight = other.n_rows / n_rows, self.n_rows * other.n_rows / n_rows
        step, partner_step = other.mean - self.mean, other.partner_mean - self.partner_mean
        return ViewMoments(
            n_rows,
            self.n_groups + other.n_groups,
            self.mean + share * step,
            self.partner_mean + share * partner_step,
            _with_outer(weight * step, step, self.total, other.total),
            _with_outer(weight * step, partner_step, self.shared, other.shared),
        )


Split = tuple[ViewMoments, ViewMoments]


@stored
@dataclass(frozen=True)
class GroupFolds:
    """Folds made of whole groups; an empty one is None."""

    folds: tuple[ViewMoments | None, ...]

    @property
    def n_groups(self) -> int:
        return sum(fold.n_groups for fold in self.folds if fold is not None)

    def merge(self, other: GroupFolds) -> GroupFolds:
        return GroupFolds(tuple(map(merged, zip(self.folds, other.folds, strict=True))))

    def whole(self) -> ViewMoments | None:
        """Return the moments of all pairs, or None if there is no pair yet."""
        return merged(self.folds)

    def split(self, fold: int) -> Split | None:
        """Return the training and held-out moments, or None if either side has no pair."""
        training, held_out = merged(self.folds[:fold] + self.folds[fold + 1 :]), self.folds[fold]
        return None if training is None or held_out is None else (training, held_out)


@dataclass(frozen=True)
class CellFolds:
    """Folds that cut through the groups, as they must when the groups are a few classes.

    The rows of one group in one fold form a cell: cell ``c * n_folds + f`` is group c in fold f.
    ``within`` is the scatter inside the cells of each fold, and ``weighted`` is that of all cells,
    each over its group's size less one.
    """

    cells: GroupMeans
    within: tuple[Array, ...]
    weighted: Array

    def whole(self) -> ViewMoments | None:
        """Return the moments of all pairs, or None if there is no pair yet."""
        if not self.cells.counts.any():
            return None
        n_folds = len(self.within)
        classes, centres, counts = self._classes(np.ones(n_folds, bool))
        within = sum(self.within) + scatter_about(self.cells.means, centres, counts)
        weights = counts * cell_weights(counts, n_folds)
        weighted = self.weighted + scatter_about(self.cells.means, centres, weights)
        return views_of_groups(classes, within, weighted)

    def split(self, fold: int) -> Split | None:
        """Return the training and held-out moments, or None if either side has no pair."""
        is_held_out = np.arange(len(self.within)) == fold
        training, held_out = self._pooled(~is_held_out), self._pooled(is_held_out)
        return None if training is None or held_out is None else (training, held_out)

    def _pooled(self, folds: Mask) -> ViewMoments | None:
        """Return the moments of some folds, with one weight for all classes' scatter."""
        classes, centres, counts = self._classes(folds)
        n_rows, n_classes = int(counts.sum()), int(np.count_nonzero(classes.counts))
        if n_rows == n_classes:
            return None
        within = sum(self.within[fold] for fold in np.flatnonzero(folds))
        if folds.sum() > 1:
            within = within + scatter_about(self.cells.means, centres, counts)
        return views_of_groups(classes, within, within * (n_classes / (n_rows - n_classes)))

    def _classes(self, folds: Mask) -> tuple[GroupMeans, Array, Indices]:
        """Return the classes within some folds, each cell's class mean, and each cell's count."""
        backend, n_folds = backend_of(self.cells.means), len(folds)
        counts = self.cells.counts.reshape(-1, n_folds) * folds
        shares = backend.asarray(counts / np.maximum(counts.sum(axis=1, keepdims=True), 1))
        by_class = backend.xp.reshape(self.cells.means, (len(counts), n_folds, -1))
        means = (shares[:, None, :] @ by_class)[:, 0, :]
        centres = backend.take(means, np.arange(counts.size) // n_folds)
        return GroupMeans(counts.sum(axis=1), means), centres, counts.ravel()


Folded = GroupFolds | CellFolds


def views_of_groups(summary: GroupMeans, within: Array, weighted: Array) -> ViewMoments:
    """Assemble the moments from the groups' means, ``Σ W`` and ``Σ W / (g - 1)``.

    With W the scatter within a group of g rows and B the scatter of the group means, each counted
    g times, ``n S = B + Σ W`` and ``n S⁺ = B - Σ W / (g - 1)``. So no pair is ever listed.
    """
    mean, counts = summary.centre(), summary.counts
    between = scatter_about(summary.means, mean, counts)
    n_rows, n_groups = int(counts.sum()), int(np.count_nonzero(counts))
    return ViewMoments(n_rows, n_groups, mean, mean, between + within, between - weighted)


def scatter_about(points: Array, centres: Array, weights: HostArray) -> Array:
    backend = backend_of(points)
    return backend.gram((points - centres) * backend.asarray(weights**0.5)[:, None])


def cell_weights(cell_counts: Indices, n_folds: int) -> HostArray:
    """Return ``1 / (g - 1)`` for each cell of a group of g rows, or 0 if the group has no pair."""
    sizes = np.repeat(cell_counts.reshape(-1, n_folds).sum(axis=1), n_folds)
    return np.where(sizes > 1, 1 / np.maximum(sizes - 1, 1), 0.0)


def merged(records: Iterable[ViewMoments | None]) -> ViewMoments | None:
    present = (record for record in records if record is not None)
    first = next(present, None)
    return None if first is None else reduce(ViewMoments.merge, present, first)


def symmetric_outer(a: Array, b: Array) -> Array:
    """Return ``(a bᵀ + b aᵀ) / 2``, as one product, which writes the d x d result only once."""
    xp = backend_of(a).xp
    return xp.stack([a / 2, b], axis=1) @ xp.stack([b, a / 2])


def _with_outer(a: Array, b: Array, *matrices: Array) -> Array:
    """Return the sum of some matrices and `symmetric_outer`, with no temporary."""
    result = symmetric_outer(a, b)
    for matrix in matrices:
        result += matrix
    return result
