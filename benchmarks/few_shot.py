"""How tight the bounds are, and how well a pilot of 10 rows a class foretells the whole pool.

    python benchmarks/few_shot.py EMBEDDINGS.npz [--pilots 40]

The file holds X and y, with well over 50 rows a class.
"""

import argparse
import math

import numpy as np
from numpy.typing import NDArray

from skdircol import NearestCentroidCertified
from skdircol.fewshot import certify_few_shot, few_shot_error, forecast_error
from skdircol.metrics import cdnv, directional_cdnv

METHODS = ("cantelli", "fourth_moment", "optimized", "luthra2025")


def pairwise_errors(X: NDArray, y: NDArray, n_shots: int, n_episodes: int = 300) -> NDArray:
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


def bounds_against_errors(X: NDArray, y: NDArray) -> None:
    fitted = NearestCentroidCertified().fit(X, y)
    n_classes = len(fitted.classes_)
    print("Mean 2-way bound (pairs whose measured error exceeds it); then all classes at once")
    print(
        f"{'shots':>6}{'error':>8}",
        *(f"{method:>16}" for method in METHODS),
        "   error  union  certificate",
    )
    for n_shots in (1, 5, 10, 50):
        errors = pairwise_errors(X, y, n_shots)
        cells = [
            f"{fitted.error_bound(n_shots, n_ways=2, method=method):11.3f} "
            f"({np.sum(errors > fitted.pairwise_error_bound(n_shots, method=method)):2})"
            for method in METHODS
        ]
        print(
            f"{n_shots:6}{errors.sum() / math.perm(n_classes, 2):8.3f}",
            *cells,
            f"{few_shot_error(X, y, n_shots).mean:8.3f}",
            f"{fitted.error_bound(n_shots, method='fourth_moment'):6.3f}",
            f"{certify_few_shot(X, y, n_shots).upper:12.3f}",
        )


def pilots_against_the_pool(X: NDArray, y: NDArray, n_pilots: int) -> None:
    rng = np.random.default_rng(0)
    members = [np.flatnonzero(y == label) for label in np.unique(y)]
    pilots = [
        np.concatenate([rng.choice(rows, 10, replace=False) for rows in members])
        for _ in range(n_pilots)
    ]
    print(f"\nFrom {n_pilots} pilots of 10 rows a class: the 10-shot bound over that from all rows")
    whole = NearestCentroidCertified().fit(X, y)
    for debias in (True, False):
        fits = [NearestCentroidCertified(debias=debias).fit(X[rows], y[rows]) for rows in pilots]
        for method in METHODS[:2]:
            bounds = [fitted.error_bound(10, n_ways=2, method=method) for fitted in (whole, *fits)]
            print(f"  {method:14} debias={debias!s:6}{np.mean(bounds[1:]) / bounds[0]:.3f}")
    for n_ways in (None, 5):
        truth = few_shot_error(
            X, y, 50, n_ways=n_ways, n_episodes=200 if n_ways is None else 5000
        ).mean
        forecasts = [forecast_error(X[rows], y[rows], 50, n_ways=n_ways) for rows in pilots]
        mean, low, high = np.array([(f.mean, f.low, f.high) for f in forecasts]).T
        print(
            f"Forecast of the {n_ways or len(members)}-way, 50-shot error {truth:.3f}: off by "
            f"{np.mean(abs(mean - truth)):.4f} on average; the 90% interval is "
            f"{np.mean(high - low):.3f} wide and covers "
            f"in {np.sum((low <= truth) & (truth <= high))} of {n_pilots}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("embeddings")
    parser.add_argument("--pilots", type=int, default=40)
    arguments = parser.parse_args()
    data = np.load(arguments.embeddings)
    X, y = data["X"].astype(np.float32), data["y"]
    print(f"directional CDNV {directional_cdnv(X, y):.4f}, CDNV {cdnv(X, y):.3f}\n")
    bounds_against_errors(X, y)
    pilots_against_the_pool(X, y, arguments.pilots)


if __name__ == "__main__":
    main()
