"""Skewed tasks, and the ways to label their pools."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from collapse.labelled_arrays import read_large_classes
from numpy.typing import NDArray

from skdircol.labeling import rows_to_label

Row = dict[str, Any]

POOL_SIZE, MIN_CLASS_SIZE = 2000, 15
# Each set with the number of its classes that are kept, while the rest become one. 0 keeps all.
SKEWED = {
    "atis_minilm": 0,
    "sms_spam_minilm": 0,
    "banking77_minilm": 10,
    "clinc150_minilm": 15,
    "cifar100_dinov2": 5,
}


@cache
def read_set(folder: Path, name: str) -> tuple[NDArray, NDArray]:
    return read_large_classes(folder / f"{name}.npz", MIN_CLASS_SIZE)


def shuffled(folder: Path, name: str, n_kept: int, seed: int) -> tuple[NDArray, NDArray]:
    """Return a set in random order, with all but so many random classes merged into the last."""
    (X, y), rng = read_set(folder, name), np.random.default_rng(seed)
    if n_kept:
        y = np.minimum(rng.permutation(y.max() + 1), n_kept)[y]
    order = rng.permutation(len(y))
    return X[order], y[order]


def quota(X: NDArray, y: NDArray) -> NDArray:
    n_each = max(5, 60 // (y.max() + 1))
    rows = [np.flatnonzero(y == label)[:n_each] for label in np.unique(y)]
    return np.where(np.isin(np.arange(len(y)), np.concatenate(rows)), y, -1)


def active(X: NDArray, y: NDArray, n_batches: int = 3) -> NDArray:
    known = np.full(len(y), -1)
    for _ in range(n_batches):
        rows = rows_to_label(X, known, 30)
        known[rows] = y[rows]
    return known


def random(X: NDArray, y: NDArray) -> NDArray:
    return np.where(np.arange(len(y)) < 150, y, -1)


LABELLINGS = quota, active, random
