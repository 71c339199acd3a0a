"""Labelled rows by class, and the random episodes drawn from them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._base.any_classifier import rows_of
from .._blocks.groups import ranks_in_groups
from .._blocks.rows import Rows
from .._dependence.groups import COUNTED_ONCE, find_groups, independent_rows
from .._input.arguments import check_count, check_n_ways
from .._input.labels import format_labels, read_classes, read_groups
from .._input.matrix import read_local_matrix
from ..backends import HostArray, Indices

# Up to this many items, shuffling them all is the fastest way to pick a few.
_SHUFFLED_WHOLE = 512
_SHUFFLES_AT_ONCE = 4096


@dataclass(frozen=True)
class Episodes:
    """The rows of some episodes, as arrays of shape (n_episodes, n_ways, rows a class).

    Each episode has its classes in sorted order, so that a tie goes to the first, as in
    ``predict``. ``queries`` is padded with -1; None stands for all other rows of the classes.
    """

    support: Indices
    queries: Indices | None = None

    def __len__(self) -> int:
        return len(self.support)

    def __getitem__(self, where: slice) -> Episodes:
        return Episodes(self.support[where], None if self.queries is None else self.queries[where])


@dataclass(frozen=True)
class LabelledPool:
    """The sorted classes, and the code of each row's class. ``counting`` is for messages."""

    classes: HostArray
    codes: Indices
    counting: str = ""

    @cached_property
    def sizes(self) -> Indices:
        return np.bincount(self.codes, minlength=len(self.classes))

    @cached_property
    def by_class(self) -> Indices:
        """All rows, class after class."""
        return np.argsort(self.codes, kind="stable")

    @cached_property
    def starts(self) -> Indices:
        """Where each class begins in `by_class`."""
        return np.cumsum(self.sizes) - self.sizes

    @cached_property
    def ranks(self) -> Indices:
        """The place of each row within its class."""
        return ranks_in_groups(self.codes)

    @cached_property
    def by_appearance(self) -> Indices:
        """The codes in order of first appearance. Draws use it, so that no label's name matters."""
        return np.argsort(self.by_class[self.starts])

    def members(self, code: int) -> Indices:
        return self.by_class[self.starts[code] : self.starts[code] + self.sizes[code]]

    def shuffled(self, rng: np.random.Generator) -> Indices:
        """Return `by_class`, with the rows of each class in random order."""
        rows = rng.permutation(len(self.codes))
        return rows[np.argsort(self.codes[rows], kind="stable")]

    def require(self, n_rows: int, purpose: str, way_out: str = "") -> None:
        short = self.classes[self.sizes < n_rows]
        if len(short):
            raise ValueError(
                f"{purpose} needs at least {n_rows:,} rows a class, and y has fewer for "
                f"{format_labels(short)}; the smallest class has {self.sizes.min()}."
                f"{self.counting}{way_out}"
            )

    def draw_classes(self, n_episodes: int, n_ways: int, rng: np.random.Generator) -> Indices:
        """Return the sorted codes of each episode, drawn independently of the others."""
        picks = distinct_picks(rng, n_episodes, len(self.classes), n_ways)
        return np.sort(self.by_appearance[picks], axis=1)

    def episodes(
        self,
        n_shots: int,
        n_ways: int | None,
        n_episodes: int,
        rng: np.random.Generator,
        n_queries: int | None = None,
    ) -> Episodes:
        """Draw independent episodes. Their support rows do not depend on ``n_queries``."""
        check_count("n_shots", n_shots)
        check_count("n_episodes", n_episodes)
        check_count("n_queries", n_queries, also=[None])
        n_ways = check_n_ways(n_ways, len(self.classes))
        self.require(n_shots + 1, f"n_shots={n_shots}, with one row left to query,")
        if n_queries is not None and n_queries >= self.sizes.max() - n_shots:
            n_queries = None
        chosen = self.draw_classes(n_episodes, n_ways, rng).ravel()
        counts = np.bincount(chosen, minlength=len(self.classes))
        places = np.split(np.argsort(chosen, kind="stable"), np.cumsum(counts)[:-1])
        drawn = self.by_appearance[counts[self.by_appearance] > 0]
        support = np.empty((len(chosen), n_shots), np.intp)
        for code in drawn:
            picks = distinct_picks(rng, counts[code], self.sizes[code], n_shots)
            support[places[code]] = self.members(code)[picks]
        if n_queries is None:
            return Episodes(support.reshape(n_episodes, n_ways, -1))
        queries = np.full((len(chosen), n_queries), -1, np.intp)
        for code in drawn:
            others = self._draw_queries(code, support[places[code]], n_queries, rng)
            queries[places[code], : others.shape[1]] = others
        return Episodes(*(rows.reshape(n_episodes, n_ways, -1) for rows in (support, queries)))

    def other_rows(self, support: Indices) -> Indices:
        """Return, in order, the rows of one episode's classes that are not in its support."""
        rows = np.concatenate([self.members(code) for code in self.codes[support[:, 0]]])
        return np.setdiff1d(rows, support)

    def _draw_queries(
        self, code: int, support: Indices, n_queries: int, rng: np.random.Generator
    ) -> Indices:
        """Draw rows of a class outside each of its support sets."""
        n_left = self.sizes[code] - support.shape[1]
        picks = distinct_picks(rng, len(support), n_left, min(n_queries, n_left))
        for taken in np.sort(self.ranks[support], axis=1).T:
            picks += picks >= taken[:, None]
        return self.members(code)[picks]


def read_pools(X: Any, y: Any, caller: str, groups: Any = None) -> list[tuple[Rows, LabelledPool]]:
    """Return a pool for each of the `independent_rows`. In the last, no query depends on a shot."""
    rows = read_local_matrix(X, caller)
    classes, codes = read_classes(y, rows.shape[0])
    given = read_groups(groups, len(codes))
    samples = independent_rows(find_groups(rows, codes, given), given)
    return [pool_of(rows, classes, codes, kept) for kept in samples]


def read_pool(X: Any, y: Any, caller: str, groups: Any = None) -> tuple[Rows, LabelledPool]:
    return read_pools(X, y, caller, groups)[-1]


def pool_of(
    rows: Rows, classes: HostArray, codes: Indices, kept: Indices
) -> tuple[Rows, LabelledPool]:
    """Return the kept rows, and their pool."""
    if len(kept) == len(codes):
        return rows, LabelledPool(classes, codes)
    some = read_local_matrix(rows_of(rows.data, kept), rows.name)
    return some, LabelledPool(classes, codes[kept], COUNTED_ONCE)


def distinct_picks(rng: np.random.Generator, n_draws: int, size: int, n_picks: int) -> Indices:
    """Return ``n_draws`` rows of ``n_picks`` distinct numbers below ``size``."""
    picks = np.empty((n_draws, n_picks), np.intp)
    if size > _SHUFFLED_WHOLE:
        for row in picks:
            row[:] = rng.choice(size, n_picks, replace=False)
        return picks
    for start in range(0, n_draws, _SHUFFLES_AT_ONCE):
        part = picks[start : start + _SHUFFLES_AT_ONCE]
        part[:] = rng.permuted(np.tile(np.arange(size), (len(part), 1)), axis=1)[:, :n_picks]
    return picks
