"""Nearest centroid on many episodes at once, with no fit.

The work is cut into tiles, each one product of some rows with the centroids of some episodes. A
*slot* is one class of one episode, numbered ``episode * n_ways + way``.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from .._blocks.groups import group_means
from .._blocks.rows import Rows, in_batches
from .._classify.centroids import CentroidRule, centroid_scores, first_best, stacked_scores
from ..backends import HOST, Array, Indices, Mask, move
from .pool import Episodes, LabelledPool

# The centroids that are held at once fill this many blocks.
_CENTROID_BLOCKS = 8
# Classes share a tile if padding them to one size adds at most this share of rows.
_PADDING = 0.125


@dataclass(frozen=True)
class Tile:
    """In stack g, ``rows[g, r]`` is a query of ``slots[g, s]`` if ``is_query[g, r, s]``.

    Entries that only pad a stack are valid indices, and no queries.
    """

    rows: Indices
    slots: Indices
    is_query: Mask


class NearestCentroidRunner:
    """Classifies the queries of episodes where the rows live."""

    def __init__(self, rows: Rows, pool: LabelledPool) -> None:
        rule = CentroidRule.of(group_means(rows, pool.codes, len(pool.classes)))
        self.rows = replace(rows, in_float64=rows.in_float64 or rule.needs_float64)
        self.pool, self.origin = pool, rule.origin
        # The centroid of a few shots lies about as far from the origin as a row does.
        some = rows.take(np.arange(0, rows.shape[0], 1 + rows.shape[0] // 16))
        offsets = move(some, HOST) - move(rule.origin, HOST)
        self.extent = rule.extent + float(np.median(np.vecdot(offsets, offsets)))

    def batch_size(self, n_ways: int) -> int:
        """Return how many episodes to pass to `classify` at once."""
        return max(1, _CENTROID_BLOCKS * self.rows.rows_per_block() // n_ways)

    def classify(self, episodes: Episodes) -> Iterator[tuple[Tile, Indices]]:
        """Yield tiles, each with the way that wins at each of its entries."""
        centroids = self._centroids(episodes.support)
        if episodes.queries is None:
            return self._to_host(self._by_class(episodes.support, centroids))
        return self._to_host(self._by_episode(episodes.queries, centroids))

    def _by_class(self, support: Indices, centroids: Array) -> Iterator[tuple[Tile, Array]]:
        """Score all rows of a class in all of its episodes at once, so that each is read once."""
        pool, n_ways = self.pool, support.shape[1]
        shots = pool.ranks[support.reshape(-1, support.shape[2])]
        codes = pool.codes[support[:, :, 0].ravel()]
        counts = np.bincount(codes, minlength=len(pool.classes))
        slots_by_class, firsts = np.argsort(codes, kind="stable"), np.cumsum(counts) - counts
        for classes, ranks in self._class_tiles(counts, n_ways):
            sizes, turns = pool.sizes[classes, None], np.arange(counts[classes].max())
            rows = pool.by_class[pool.starts[classes, None] + np.minimum(ranks, sizes - 1)]
            slots = slots_by_class[firsts[classes, None] + turns % counts[classes, None]]
            is_query = (ranks < sizes)[:, :, None] & (turns < counts[classes, None])[:, None, :]
            # A row is no query in an episode where it is a shot.
            places = shots[slots] - ranks[0]
            stack, turn, shot = np.nonzero((places >= 0) & (places < len(ranks)))
            is_query[stack, places[stack, turn, shot], turn] = False
            # If every episode has every class, one plain product serves all stacks.
            episodes = None if n_ways == len(pool.classes) else slots // n_ways
            winners = self._winners(rows, centroids, episodes)
            yield Tile(rows, slots, is_query), winners

    def _class_tiles(self, counts: Indices, n_ways: int) -> Iterator[tuple[Indices, Indices]]:
        """Yield classes of like size and the ranks of their rows, given each class's episodes."""
        sizes, block_size = self.pool.sizes, self.rows.backend.block_size
        classes = np.flatnonzero(counts)
        classes = classes[np.argsort(sizes[classes], kind="stable")]
        sizes, n_turns, start = sizes[classes], int(counts.max()), 0
        height = max(1, block_size // n_turns)
        while start < len(classes):
            padded = int(sizes[start] * (1 + _PADDING))
            n_stacks = height // padded
            if n_ways < len(self.pool.classes):
                n_stacks = self._stacks_per_tile(padded, n_turns * n_ways)
            stop = min(int(np.searchsorted(sizes, padded, "right")), start + max(n_stacks, 1))
            for first in range(0, sizes[stop - 1], height):
                yield classes[start:stop], np.arange(first, min(first + height, sizes[stop - 1]))
            start = stop

    def _by_episode(self, queries: Indices, centroids: Array) -> Iterator[tuple[Tile, Array]]:
        """Score each episode's own queries."""
        n_episodes, n_ways, n_queries = queries.shape
        step = self._stacks_per_tile(n_ways * n_queries, n_ways)
        for start in range(0, n_episodes, step):
            episodes = np.arange(start, min(start + step, n_episodes))
            listed = queries[episodes].reshape(-1, n_queries)
            rows, slots = np.maximum(listed, 0), start * n_ways + np.arange(len(listed))
            winners = self._winners(rows.reshape(len(episodes), -1), centroids, episodes[:, None])
            yield Tile(rows, slots[:, None], listed[:, :, None] >= 0), winners

    def _stacks_per_tile(self, n_rows: int, n_centroids: int) -> int:
        """Return how many stacks of rows, each with centroids of its own, fit in a block."""
        if self.rows.is_sparse:
            return 1  # so that the rows stay sparse
        return max(1, self.rows.rows_per_block(n_centroids) // max(n_rows, n_centroids))

    def _winners(self, rows: Indices, centroids: Array, episodes: Indices | None) -> Array:
        """Return the nearest way for each of ``rows[g]`` in each of ``episodes[g]``, or in all."""
        backend, xp, (_, n_ways, width) = self.rows.backend, self.rows.backend.xp, centroids.shape
        if episodes is not None:
            centroids = backend.take(centroids, episodes.ravel())
        if episodes is None or len(rows) == 1:
            subset, points = self.rows.select(rows.ravel()), xp.reshape(centroids, (-1, width))
            blocks: Iterable[Array] = (s for s, _ in centroid_scores(subset, self.origin, points))
        else:
            points = xp.reshape(centroids, (len(rows), -1, width))
            blocks = [stacked_scores(self.rows, rows, self.origin, points)]
        return xp.concat([first_best(xp.reshape(b, (-1, n_ways)), self.extent)[0] for b in blocks])

    def _centroids(self, support: Indices) -> Array:
        """Return the mean of each support set, about the origin."""
        rows, xp, (n_episodes, n_ways, n_shots) = self.rows, self.rows.backend.xp, support.shape
        rounded, remainder = rows.rounded(self.origin)
        sets, step = support.reshape(-1, n_shots), max(1, rows.rows_per_block() // n_shots)
        starts = range(0, len(sets), step)
        blocks = rows.blocks(sets[start : start + step].ravel() for start in starts)
        means = [
            xp.mean(xp.reshape(block - rounded, (-1, n_shots, rows.shape[1])), axis=1)
            for block in blocks
        ]
        return xp.reshape(xp.concat(means) + remainder, (n_episodes, n_ways, -1))

    def _to_host(self, scored: Iterator[tuple[Tile, Array]]) -> Iterator[tuple[Tile, Indices]]:
        """Copy the winners of many tiles at a time, since each copy waits for the device."""
        backend = self.rows.backend
        for batch in in_batches(scored, lambda pair: pair[0].is_query.size, backend.block_size):
            tiles, parts = zip(*batch, strict=True)
            ends = np.cumsum([tile.is_query.size for tile in tiles])
            winners = np.split(move(backend.xp.concat(parts), HOST), ends[:-1])
            for tile, part in zip(tiles, winners, strict=True):
                yield tile, part.reshape(tile.is_query.shape)
