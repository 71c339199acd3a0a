"""Training a classifier on each of many episodes, and counting its misses."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils.parallel import Parallel, delayed

from .._base.any_classifier import require_plain_rows, rows_of
from .._base.estimators import steps_of
from .._base.progress import with_progress
from .._blocks.rows import Rows
from .._input.labels import positions_in, read_discrete
from ..backends import HostArray, Indices, backend_of
from .nearest import NearestCentroidRunner
from .pool import Episodes, LabelledPool

# Past this many distances, a task with far more classes than rows a class is refused.
_MAX_DISTANCES = 2e10


@dataclass(frozen=True)
class Misses:
    """Counts of misses and of queries: for each class of each episode, and if wanted by row."""

    missed: HostArray
    asked: HostArray
    row_missed: HostArray
    row_asked: HostArray

    @classmethod
    def zeros(cls, episodes: Episodes, n_rows: int) -> Self:
        shape = episodes.support.shape[:2]
        return cls(*(np.zeros(size, np.intp) for size in (shape, shape, n_rows, n_rows)))

    @property
    def errors(self) -> HostArray:
        """The class-balanced error of each episode."""
        return np.asarray(np.mean(self.missed / self.asked, axis=1))

    def add(self, rows: Indices, slots: Indices, is_query: Any, is_missed: Any) -> None:
        """Count one `Tile`."""
        for by_slot, by_row, flags in (
            (self.missed, self.row_missed, is_missed & is_query),
            (self.asked, self.row_asked, is_query),
        ):
            np.add.at(by_slot.reshape(-1), slots.ravel(), np.count_nonzero(flags, axis=1).ravel())
            if len(by_row):
                np.add.at(by_row, rows.ravel(), np.count_nonzero(flags, axis=2).ravel())


class Learner:
    """Nearest centroid, or clones of an estimator, to be run on episodes of one pool."""

    def __init__(
        self, rows: Rows, pool: LabelledPool, estimator: Any = None, n_jobs: int | None = None
    ) -> None:
        if estimator is not None and not all(hasattr(estimator, m) for m in ("fit", "predict")):
            raise ValueError(f"estimator must be a classifier or None; got {estimator!r}.")
        require_plain_rows(estimator)
        self.rows, self.pool, self.estimator, self.n_jobs = rows, pool, estimator, n_jobs
        self._runner: NearestCentroidRunner | None = None

    @property
    def name(self) -> str:
        if self.estimator is None:
            return "nearest centroid"
        return " + ".join(type(step).__name__ for step in steps_of(self.estimator))

    def require_feasible(self, n_ways: int, n_queries: float) -> None:
        """Refuse a job that is quadratic in the rows, as when the labels are ids of rows."""
        typical = float(np.median(self.pool.sizes))
        if n_ways > 100 * typical and n_ways * n_queries > _MAX_DISTANCES:
            raise ValueError(
                f"Tasks of {n_ways:,} classes would take {n_ways * n_queries:.1e} distances. With "
                f"about {typical:g} rows a class, y may hold row ids and not labels. If they are "
                "labels, set n_ways to a smaller number of classes."
            )

    def misses(self, episodes: Episodes, progress: bool = False, *, by_row: bool = False) -> Misses:
        return self.misses_of_each([episodes], progress, by_row=by_row)[0]

    def misses_of_each(
        self, batches: list[Episodes], progress: bool, *, by_row: bool
    ) -> list[Misses]:
        """Count each batch of episodes apart, under one progress bar."""
        counts = [Misses.zeros(batch, len(self.pool.codes) if by_row else 0) for batch in batches]
        count = self._count_nearest if self.estimator is None else self._count_fitted
        episodes_done = chain.from_iterable(map(count, batches, counts))
        for _ in with_progress(episodes_done, sum(map(len, batches)), "episodes", progress):
            pass
        return counts

    def _count_nearest(self, episodes: Episodes, misses: Misses) -> Iterator[int]:
        """Fill ``misses``, and yield the number of each episode that is done."""
        self._runner = self._runner or NearestCentroidRunner(self.rows, self.pool)
        n_ways = episodes.support.shape[1]
        step = self._runner.batch_size(n_ways)
        for start in range(0, len(episodes), step):
            for tile, winners in self._runner.classify(episodes[start : start + step]):
                is_missed = winners != (tile.slots % n_ways)[:, None, :]
                misses.add(tile.rows, start * n_ways + tile.slots, tile.is_query, is_missed)
            yield from range(start, min(start + step, len(episodes)))

    def _count_fitted(self, episodes: Episodes, misses: Misses) -> Iterator[int]:
        pool, n_ways = self.pool, episodes.support.shape[1]
        jobs = (
            delayed(_fit_and_predict)(
                clone(self.estimator), self.rows.data, pool.classes[pool.codes[train]], train, test
            )
            for train, test in self._splits(episodes)
        )
        results = Parallel(self.n_jobs, return_as="generator")(jobs)
        for number, (test, predicted) in enumerate(results):
            codes = pool.codes[episodes.support[number, :, 0]]
            ways = np.searchsorted(codes, pool.codes[test])
            winners = positions_in(pool.classes[codes], predicted, "estimator.predict(X)")
            is_missed = (winners != ways)[:, None, None]
            misses.add(test, number * n_ways + ways, np.ones_like(is_missed), is_missed)
            yield number

    def _splits(self, episodes: Episodes) -> Iterator[tuple[Indices, Indices]]:
        for number, support in enumerate(episodes.support):
            if episodes.queries is None:
                test = self.pool.other_rows(support)
            else:
                test = np.sort(episodes.queries[number][episodes.queries[number] >= 0])
            yield np.sort(support, axis=None), test


def _fit_and_predict(
    estimator: Any, X: Any, labels: HostArray, train: Indices, test: Indices
) -> tuple[Indices, HostArray]:
    with backend_of(X).active():  # a worker does not inherit the caller's device
        estimator.fit(rows_of(X, train), labels)
        predicted = estimator.predict(rows_of(X, test))
    return test, read_discrete(predicted, len(test), "estimator.predict(X)")
