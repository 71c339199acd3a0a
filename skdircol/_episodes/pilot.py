"""Measuring a pilot's errors at several shot counts, and how far they may be from the truth."""

import math
from typing import Any

import numpy as np
from sklearn.neighbors import NearestCentroid

from .._base.estimators import steps_of
from .._base.progress import with_progress
from .._classify.nearest_centroid import NearestCentroidCertified
from .._input.arguments import Seed, check_fraction, check_n_ways, fixed_seed, read_seed
from ..backends import HostArray, Indices, Mask
from .curve import CENTROIDS, LEARNED_METRIC, ForecastCurve, error_of, gap_of
from .learner import Learner, Misses
from .pool import Episodes, LabelledPool

# A class needs 4 rows to show a trend. With 20 it is measured, however large the others are.
_FEWEST_ROWS, _AMPLE_ROWS = 4, 20
# Each class is shuffled and cut into this many folds, so that all its rows serve as shots in turn.
_N_FOLDS = 10
_MAX_SHUFFLES = 10
_MIN_QUERIES = 20
# The budget for one shot count, in training rows over all shuffles. There is at least one shuffle.
_CENTROID_ROWS, _ESTIMATOR_ROWS = 80_000, 5_000


class Pilot:
    """A labelled pool, with the shot counts at which a learner is measured on it."""

    def __init__(self, learner: Learner, n_ways: int | None, random_state: Seed) -> None:
        self.learner, self.pool, self.seed = learner, learner.pool, fixed_seed(random_state)
        self.n_ways = check_n_ways(n_ways, len(self.pool.classes))
        self.is_small = _small_classes(self.pool)
        learner.require_feasible(self.n_ways, _N_FOLDS * len(self.pool.codes))
        size = int(self.pool.sizes[~self.is_small].min())
        most = size - math.ceil(size / _N_FOLDS)
        self.trend = sorted({round(float(m)) for m in np.geomspace(most / 3, most, 4)})
        self.shots = self.trend.copy()
        while self.shots[0] > 1:
            self.shots.insert(0, int(self.shots[0] / 1.5))

    def counts_for(self, n_shots: float) -> list[int]:
        """Return the shot counts that the curve's value at ``n_shots`` rests on."""
        if n_shots > self.shots[-1]:
            return self.trend
        above = int(np.searchsorted(self.shots, n_shots))
        below = above if self.shots[above] == n_shots else above - 1
        return self.shots[below : above + 1]

    def curve(self, shots: list[int], level: float, progress: bool = False) -> ForecastCurve:
        """Measure the error at these counts, and return the curve through them."""
        check_fraction("level", level)
        sizes = self.pool.sizes
        errors, noise, floors = zip(*self._measure_from_the_top(shots, progress), strict=True)
        influences = np.stack(noise)
        covariance = influences @ influences.T
        # An error has a variance from the pool's rows, and one from the draw of episodes. The first
        # already holds most of the second, except in a large pool. So the second is only a floor.
        np.fill_diagonal(covariance, np.maximum(covariance.diagonal(), floors))
        return ForecastCurve(
            shots=np.array(shots[-len(errors) :]),
            errors=np.array(errors),
            covariance=covariance,
            trend_from=self.trend[0],
            family=_family(self.learner.estimator),
            n_ways=self.n_ways,
            n_rows=float(len(sizes) ** 2 / np.sum(1 / sizes)),
            level=float(level),
        )

    def _measure_from_the_top(
        self, shots: list[int], progress: bool
    ) -> list[tuple[float, HostArray, float]]:
        """Measure down to the fewest shots that the estimator takes: many refuse one a class."""
        measured: list[tuple[float, HostArray, float]] = []
        for n_shots in with_progress(shots[::-1], len(shots), "shot counts", progress):
            try:
                measured.insert(0, self._measure(n_shots))
            except ValueError:
                if not measured or n_shots >= self.trend[0]:
                    raise
                break
        return measured

    def _classes_at(self, n_shots: int) -> Mask:
        """Mark the classes that are measured. A trend must rest on the same ones throughout."""
        return ~self.is_small | (n_shots < min(int(self.pool.sizes.min()), self.trend[0]))

    def _measure(self, n_shots: int) -> tuple[float, HostArray, float]:
        """Return the error, its influences, and the variance that more shuffles would remove."""
        pool, is_used = self.pool, self._classes_at(n_shots)
        codes = pool.by_appearance[is_used[pool.by_appearance]]
        n_ways = min(self.n_ways, len(codes))
        budget = _CENTROID_ROWS if self.learner.estimator is None else _ESTIMATOR_ROWS
        n_shuffles = budget // (_N_FOLDS * len(codes) * max(n_shots, _N_FOLDS))
        n_shuffles = min(max(n_shuffles, 1), _MAX_SHUFFLES)
        # Every shot count gets the same shuffles, so that their noise does not look like a trend.
        rng = read_seed(self.seed)
        folds = [_folds(pool, codes, n_shots, n_ways, rng) for _ in range(n_shuffles)]
        episodes = Episodes(*map(np.concatenate, zip(*folds, strict=True)))
        misses = self.learner.misses(episodes, by_row=True)
        error, influences = _error_and_influences(pool, misses, n_shots, n_ways)
        means = misses.errors.reshape(n_shuffles, -1).mean(axis=1)
        episode_variance = float(np.var(means, ddof=1)) / n_shuffles if n_shuffles > 1 else 0.0
        if n_ways < self.n_ways and error > 0:  # the classes left out are rivals too
            error = float(error_of(gap_of(error, n_ways), self.n_ways))
        return error, influences, episode_variance


def _folds(
    pool: LabelledPool, codes: Indices, n_shots: int, n_ways: int, rng: np.random.Generator
) -> tuple[Indices, Indices]:
    """Return the shots and queries of episodes that use all classes and rows about equally."""
    rows, n_tasks = pool.shuffled(rng), -(-len(codes) // n_ways)
    tasks = [np.resize(rng.permutation(codes), (n_tasks, n_ways)) for _ in range(_N_FOLDS)]
    chosen = np.sort(np.concatenate(tasks), axis=1)[:, :, None]
    folds, sizes = np.repeat(np.arange(_N_FOLDS), n_tasks)[:, None, None], pool.sizes[chosen]
    # The queries come first, so that they are the same at every shot count, and the shots last.
    most = max(math.ceil(2 * np.median(pool.sizes[codes]) / _N_FOLDS), _MIN_QUERIES)
    ranks = np.arange(min(most, sizes.max() - n_shots))
    first = folds * sizes // _N_FOLDS
    support = rows[pool.starts[chosen] + (first - 1 - np.arange(n_shots)) % sizes]
    queries = rows[pool.starts[chosen] + (first + ranks) % sizes]
    return support, np.where(ranks < sizes - n_shots, queries, -1)


def _error_and_influences(
    pool: LabelledPool, misses: Misses, n_shots: int, n_ways: int
) -> tuple[float, HostArray]:
    """Return the class-balanced error of the rows that were asked, and its influences.

    Those have an entry for each row and class. The inner product of two errors' influences is
    their covariance over pools.
    """
    is_asked, rates = misses.row_asked > 0, misses.row_missed / np.maximum(misses.row_asked, 1)
    sizes = np.bincount(pool.codes, is_asked)
    by_class, n_used = np.bincount(pool.codes, rates) / np.maximum(sizes, 1), np.sum(sizes > 0)
    error = float(by_class.sum() / n_used)
    # The variance below counts each row as a query only, but a row also serves as a shot. That
    # raises the variance when shots are few or the error is near chance, and lowers it otherwise.
    # This factor was fitted to the spread of pilots from the sets of benchmarks/forecasts.py.
    factor = 0.7 + 1.5 / n_shots + min(error / (1 - 1 / n_ways), 1) ** 2
    scales = np.sqrt(factor / np.maximum(sizes * (sizes - 1), 1)) / n_used
    of_rows = is_asked * (rates - by_class[pool.codes]) * scales[pool.codes]
    # Treat each class that is left out as a random one of the measured classes. The 2 is there
    # because a class causes about as many misses in others as it suffers itself.
    scale = 2 * math.sqrt((len(sizes) - n_used) / (n_used - 1)) / len(sizes)
    return error, np.concatenate([of_rows, (sizes > 0) * (by_class - error) * scale])


def _small_classes(pool: LabelledPool) -> Mask:
    """Mark the few classes whose rows would cut the measured range of all others by half."""
    sizes = np.sort(pool.sizes)
    typical = sizes[max(1, len(sizes) // 4)] if len(sizes) > 2 else 0
    is_small = pool.sizes < max(_FEWEST_ROWS, min(typical / 2, _AMPLE_ROWS))
    if np.count_nonzero(~is_small) < max(2, len(sizes) / 2):
        pool.require(_FEWEST_ROWS, "A forecast", " Only a minority of the classes may be so small.")
    return np.asarray(is_small)


def _family(estimator: Any) -> tuple[float, float]:
    steps = steps_of(estimator)
    is_plain = len(steps) == 1 and isinstance(steps[0], NearestCentroid | NearestCentroidCertified)
    return CENTROIDS if estimator is None or is_plain else LEARNED_METRIC
