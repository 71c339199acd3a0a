"""Time and memory of choosing rows and of the semi-supervised fit, against their bare products.

    python benchmarks/pools.py [--folder FOLDER]

A memory map of 1.5 GB is written to the folder, and removed afterwards. Memory is the peak that a
call allocates beyond its input.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import dask.array
import numpy as np
from numpy.typing import NDArray
from synthetic import labelled
from timing import best_times, describe_machine, time_and_peak

from skdircol import SemiSupervisedClassifier
from skdircol.labeling import rows_to_label

N_FEATURES, N_CLASSES, N_LABELS = 384, 77, 385
N_DRAWN, N_CANDIDATES, N_PROTOTYPES = 10_000, 4000, 600


def products_of_a_batch(X: NDArray) -> None:
    """The candidates and the labelled rows, against the drawn rows."""
    X[: N_CANDIDATES + N_LABELS] @ X[:N_DRAWN].T


def products_of_a_fit(X: NDArray) -> None:
    """All pairs of drawn rows, the normal equations, and every row against the prototypes."""
    pool, prototypes = np.array(X[:N_DRAWN]), np.array(X[:N_PROTOTYPES])
    for start in range(0, N_DRAWN, 1000):
        pool[start : start + 1000] @ pool.T
    features = np.hstack([pool, pool @ prototypes.T])
    features @ (features.T @ features)
    for start in range(0, len(X), N_DRAWN):
        X[start : start + N_DRAWN] @ prototypes.T


def report(name: str, X: Any, plain: NDArray, y: NDArray, repeats: int) -> None:
    known = np.where(np.arange(len(y)) < N_LABELS, y, -1)
    jobs = {
        "first batch": (partial(rows_to_label, X, None, N_CLASSES), products_of_a_batch),
        "later batch": (partial(rows_to_label, X, known, N_CLASSES), products_of_a_batch),
        "fit": (partial(SemiSupervisedClassifier().fit, X, known), products_of_a_fit),
    }
    for job, (ours, products) in jobs.items():
        seconds, bare = best_times(ours, partial(products, plain), repeats=repeats)
        megabytes = time_and_peak(ours)[1]
        line = f"{name:28}{job:12}{seconds:6.1f} s{seconds / bare:6.1f}x{megabytes:6.0f} MB"
        print(line, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", default=tempfile.gettempdir())
    folder = parser.parse_args().folder
    print(describe_machine())
    X, y, _ = labelled(N_DRAWN, N_FEATURES, N_CLASSES, separation=0.3)
    report("10,000 rows", X, X, y, repeats=3)
    report("10,000 rows, float64", X.astype(float), X.astype(float), y, repeats=3)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        path, shape = Path(scratch) / "X.npy", (1_000_000, N_FEATURES)
        file = np.lib.format.open_memmap(path, "w+", np.float32, shape)
        _, y, _ = labelled(*shape, N_CLASSES, out=file, separation=0.3)
        X = np.load(path, mmap_mode="r")
        report("1,000,000 rows, memory map", X, X, y, repeats=1)
        lazy = dask.array.from_array(X, chunks=(50_000, -1), name=False)
        report("1,000,000 rows, Dask", lazy, X, y, repeats=1)


if __name__ == "__main__":
    main()
