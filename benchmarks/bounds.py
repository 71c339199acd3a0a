"""How tight the bounds are, and how near a pilot's bound comes to that of the whole pool.

    python benchmarks/bounds.py EMBEDDINGS.npz [--pilots 10] [--pilot-rows 20]

The file holds X and y. Errors are measured only at shots below the size of the smallest class.
"""

import argparse
import math
import pickle
import time

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from skdircol import NearestCentroidCertified
from skdircol.fewshot import few_shot_error
from skdircol.metrics import cdnv, directional_cdnv

METHODS = ("conditional", "fourth_moment", "cantelli", "optimized", "luthra2025")
SHOTS = (1, 5, 10, 50, 500)


def pairwise_errors(X: NDArray, y: NDArray, n_shots: int, n_episodes: int = 100) -> NDArray:
    """Measure how often class i is taken for j in a task of those two."""
    rng, rows = np.random.default_rng(0), [X[y == label] for label in np.unique(y)]
    errors = np.zeros((len(rows), len(rows)))
    for _ in range(n_episodes):
        shuffled = [rng.permutation(len(part)) for part in rows]
        centroids = np.stack(
            [part[order[:n_shots]].mean(axis=0) for part, order in zip(rows, shuffled, strict=True)]
        )
        for i, (part, order) in enumerate(zip(rows, shuffled, strict=True)):
            scores = part[order[n_shots:]] @ centroids.T - np.sum(centroids**2, axis=1) / 2
            errors[i] += np.mean(scores > scores[:, i, None], axis=0) / n_episodes
    return errors


def bounds_against_errors(fitted: NearestCentroidCertified, X: NDArray, y: NDArray) -> None:
    n_classes, smallest = len(fitted.classes_), fitted.class_counts_.min()
    print("The mean 2-way bound (pairs whose measured error exceeds it, and by how much at most);")
    print(f"then the {n_classes}-way bound")
    print(f"{'shots':>5}{'error':>8}", *(f"{method:>21}" for method in METHODS), end=" |")
    print(f"{'error':>7}", *(f"{method:>13}" for method in METHODS[:3]))
    for n_shots in SHOTS:
        errors, overall = np.full((n_classes, n_classes), np.nan), np.nan
        if n_shots < smallest:
            errors = pairwise_errors(X, y, n_shots)
            overall = few_shot_error(X, y, n_shots, n_episodes=50).mean
        print(f"{n_shots:5}{errors.sum() / math.perm(n_classes, 2):8.3f}", end="")
        for method in METHODS:
            bounds = fitted.pairwise_error_bound(n_shots, method=method)
            mean = bounds.sum() / math.perm(n_classes, 2)
            excess = (errors - bounds)[errors > bounds]
            print(f"{mean:9.3f} ({len(excess):4} {excess.max(initial=0):.3f})", end="")
        bounds = [fitted.error_bound(n_shots, method=method) for method in METHODS[:3]]
        print(f" |{overall:7.3f}", *(f"{bound:13.3f}" for bound in bounds))


def pilots_against_the_pool(
    whole: NearestCentroidCertified, X: NDArray, y: NDArray, n_pilots: int, n_rows: int
) -> None:
    rng = np.random.default_rng(0)
    members = [np.flatnonzero(y == label) for label in np.unique(y)]
    pilots = [
        np.concatenate([rng.permutation(rows)[:n_rows] for rows in members])
        for _ in range(n_pilots)
    ]
    print(f"\nThe bound from {n_rows} rows a class over that from all, at 10, 50 and 500 shots:")
    print(f"the mean of {n_pilots} pilots (lowest to highest)")
    for debias in (True, False):
        model = NearestCentroidCertified(bound="conditional", debias=debias, resumable=False)
        fits = [clone(model).fit(X[rows], y[rows]) for rows in pilots]
        for method, n_ways in [(METHODS[0], len(members)), *((name, 2) for name in METHODS[:3])]:
            print(f"debias={debias!s:6}{method:14}{n_ways:4}-way", end="")
            for n_shots in SHOTS[2:]:
                bounds = [
                    f.error_bound(n_shots, n_ways=n_ways, method=method) for f in (whole, *fits)
                ]
                ratios = np.array(bounds[1:]) / bounds[0]
                print(f"   {ratios.mean():.2f} ({ratios.min():.2f} to {ratios.max():.2f})", end="")
            print()


def cost(X: NDArray, y: NDArray) -> None:
    print()
    for bound in "cantelli", "conditional":
        start = time.process_time()
        fitted = NearestCentroidCertified(bound=bound, resumable=False).fit(X, y)
        middle = time.process_time()
        fitted.error_bound(10)
        print(
            f"{bound:12} fit {middle - start:.2f} s and error_bound "
            f"{time.process_time() - middle:.3f} s of CPU time; "
            f"{len(pickle.dumps(fitted)) / 1e6:.1f} MB stored"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("embeddings")
    parser.add_argument("--pilots", type=int, default=10)
    parser.add_argument("--pilot-rows", type=int, default=20)
    arguments = parser.parse_args()
    data = np.load(arguments.embeddings)
    X, y = data["X"].astype(np.float32), data["y"]
    print(f"directional CDNV {directional_cdnv(X, y):.4f}, CDNV {cdnv(X, y):.3f}\n")
    fitted = NearestCentroidCertified(bound="conditional").fit(X, y)
    bounds_against_errors(fitted, X, y)
    pilots_against_the_pool(fitted, X, y, arguments.pilots, arguments.pilot_rows)
    cost(X, y)


if __name__ == "__main__":
    main()
