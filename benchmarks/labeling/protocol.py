"""Pools to label, and the rows outside them that score a method."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from collapse.labelled_arrays import read_arrays, read_large_classes
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.metrics import balanced_accuracy_score

UNLABELED = -1
POOL_SIZE = 3000
MIN_CLASS_SIZE = 25
MIN_BATCH_SIZE = 20
HEAD_TO_TAIL = 20


@dataclass(frozen=True)
class Task:
    """A pool with its true labels, and the rows outside it."""

    X: NDArray
    y: NDArray
    X_test: NDArray
    y_test: NDArray
    seed: int

    @property
    def batch_size(self) -> int:
        return max(len(np.union1d(self.y, self.y_test)), MIN_BATCH_SIZE)

    def reveal(self, rows: NDArray) -> NDArray:
        """Return the pool's labels as a method sees them, known only at these rows."""
        known = np.full(len(self.y), UNLABELED)
        known[rows] = self.y[rows]
        return known

    def shots(self, n_shots: int) -> NDArray:
        """Return random labels: this many a class, or all that a smaller class has."""
        # A stream of its own keeps the shots independent of the draw of the pool.
        order = np.random.default_rng([self.seed, 1]).permutation(len(self.y))
        rows = [order[self.y[order] == label][:n_shots] for label in np.unique(self.y)]
        return self.reveal(np.concatenate(rows))

    def score(self, fitted: BaseEstimator) -> float:
        return balanced_accuracy_score(self.y_test, fitted.predict(self.X_test))


def read_set(path: Path) -> tuple[NDArray, NDArray]:
    """Return X and labels from 0, without the classes that are too small to score."""
    return read_large_classes(path, MIN_CLASS_SIZE)


def random_pool(path: Path, seed: int, size: int = POOL_SIZE) -> Task:
    X, y = read_set(path)
    order = np.random.default_rng(seed).permutation(len(y))
    return _split(X, y, order[: min(size, 2 * len(y) // 3)], seed)


def long_tailed_pool(path: Path, seed: int) -> Task:
    """Draw a pool whose class shares fall geometrically, with the classes in a random order."""
    X, y = read_set(path)
    rng, counts = np.random.default_rng(seed), np.bincount(y)
    shares = rng.permutation(np.geomspace(HEAD_TO_TAIL, 1, len(counts)))
    # A third of every class stays outside the pool, so that each class can be scored.
    sizes = np.minimum(np.ceil(POOL_SIZE * shares / shares.sum()).astype(int), 2 * counts // 3)
    rows = [rng.permutation(np.flatnonzero(y == label))[:n] for label, n in enumerate(sizes)]
    return _split(X, y, rng.permutation(np.concatenate(rows)), seed)


def published_split(path: Path, seed: int) -> Task:
    """Take a set's own training rows as the pool, and its test rows to score on."""
    X, y = read_arrays(path, min_rows=1)
    with np.load(path) as arrays:
        train = np.flatnonzero(arrays["split"] == "train")
    # The file is in order of class, which a method must not be able to use.
    pool = np.random.default_rng(seed).permutation(train)
    return _split(X, np.unique(y, return_inverse=True)[1], pool, seed)


def _split(X: NDArray, y: NDArray, pool: NDArray, seed: int) -> Task:
    test = np.setdiff1d(np.arange(len(y)), pool)
    return Task(X[pool], y[pool], X[test], y[test], seed)
