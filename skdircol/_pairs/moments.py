"""The two covariances of PCA++, as a record that merges, and their split into folds."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from typing import Protocol

import numpy as np

from .._data.records import stored
from ..backends._base import Array, Indices

N_FOLDS = 5


@stored
@dataclass(frozen=True)
class ViewMoments:
    """Scatter of ``n_rows`` views of ``n_groups`` things: S is ``total / n_rows``, S⁺ likewise.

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
        total = self.total + symmetric_outer(self.n_rows * step, step)
        shared = self.shared + symmetric_outer(self.n_rows * step, partner_step)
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
            self.total + other.total + symmetric_outer(weight * step, step),
            self.shared + other.shared + symmetric_outer(weight * step, partner_step),
        )


class Folded(Protocol):
    """Moments of all pairs, and of the pairs inside and outside each fold."""

    def whole(self) -> ViewMoments | None:
        """Return the moments of all pairs, or None if there is no pair yet."""

    def splits(self) -> Iterator[tuple[ViewMoments, ViewMoments]]:
        """Yield training and held-out moments, for each fold that has pairs on both sides."""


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
        return merged(self.folds)

    def splits(self) -> Iterator[tuple[ViewMoments, ViewMoments]]:
        for i, held_out in enumerate(self.folds):
            training = merged(self.folds[:i] + self.folds[i + 1 :])
            if held_out is not None and training is not None:
                yield training, held_out


def merged(records: Iterable[ViewMoments | None]) -> ViewMoments | None:
    present = (record for record in records if record is not None)
    first = next(present, None)
    return None if first is None else reduce(ViewMoments.merge, present, first)


def fold_of(positions: Indices, n_folds: int) -> Indices:
    """Deal groups to folds evenly, by the golden ratio, which no period in the data can match."""
    folds: Indices = (positions * 0.6180339887498949 % 1 * n_folds).astype(np.intp)
    return folds


def symmetric_outer(a: Array, b: Array) -> Array:
    return (a / 2)[:, None] * b[None, :] + b[:, None] * (a / 2)[None, :]
