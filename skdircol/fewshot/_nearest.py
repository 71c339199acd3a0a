"""Nearest centroid on many episodes at once: one product per class, and no fit."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._classes.centroids import CentroidRule, centroid_scores
from .._data.groups import group_means
from .._data.rows import Rows
from ..backends._base import Array, Indices
from ..backends._select import HOST, move
from ._episodes import Pool

_CENTROID_BLOCKS = 8


@dataclass(frozen=True)
class Misses:
    """For some rows of one class and some episodes: is the row a query, and is it missed?"""

    rows: Indices
    episodes: Indices
    class_size: int
    is_query: NDArray[np.bool_]
    is_missed: NDArray[np.bool_]


class EpisodeRunner:
    def __init__(self, rows: Rows, pool: Pool) -> None:
        rule = CentroidRule.of(group_means(rows, pool.codes, len(pool.classes)))
        self.rows = replace(rows, in_float64=rows.in_float64 or rule.needs_float64)
        self.pool, self.origin = pool, rule.origin

    def batch_size(self, n_ways: int) -> int:
        """Return how many episodes' centroids to hold at once."""
        return max(1, _CENTROID_BLOCKS * self.rows.rows_per_block() // n_ways)

    def misses(self, support: Indices) -> Iterator[Misses]:
        """Classify every row of each episode's classes."""
        backend, xp, (n_episodes, n_ways, _) = (
            self.rows.backend,
            self.rows.backend.xp,
            support.shape,
        )
        centroids, codes = self._centroids(support), self.pool.codes[support[:, :, 0]]
        for code in np.unique(codes):
            episodes, ways = np.nonzero(codes == code)
            members = self.pool.members[code]
            points = centroids if len(episodes) == n_episodes else backend.take(centroids, episodes)
            points = xp.reshape(points, (-1, points.shape[2]))
            start = 0
            shots = np.searchsorted(members, support[episodes, ways])
            for scores, _ in centroid_scores(
                replace(self.rows, subset=members), self.origin, points
            ):
                winners = move(
                    xp.argmax(xp.reshape(scores, (-1, len(episodes), n_ways)), axis=2), HOST
                )
                stop = start + len(winners)
                is_query = np.ones(winners.shape, bool)
                episode, shot = np.nonzero((shots >= start) & (shots < stop))
                is_query[shots[episode, shot] - start, episode] = False
                yield Misses(
                    members[start:stop],
                    episodes,
                    len(members),
                    is_query,
                    (winners != ways) & is_query,
                )
                start = stop

    def errors(self, support: Indices) -> NDArray[Any]:
        """Return the class-balanced error of each episode, on all its other rows."""
        n_episodes, n_ways, n_shots = support.shape
        errors = np.zeros(n_episodes)
        for part in self.misses(support):
            errors[part.episodes] += part.is_missed.sum(axis=0) / (part.class_size - n_shots)
        return np.asarray(errors / n_ways)

    def _centroids(self, support: Indices) -> Array:
        """Return the mean of each support set, about the origin."""
        rows, xp, (n_episodes, n_ways, n_shots) = self.rows, self.rows.backend.xp, support.shape
        rounded, remainder = rows.rounded(self.origin)
        sets, step = support.reshape(-1, n_shots), max(1, rows.rows_per_block() // n_shots)
        blocks = rows.blocks(
            sets[start : start + step].ravel() for start in range(0, len(sets), step)
        )
        means = [
            xp.mean(xp.reshape(block - rounded, (-1, n_shots, rows.shape[1])), axis=1)
            for block in blocks
        ]
        return xp.reshape(xp.concat(means) + remainder, (n_episodes, n_ways, -1))
