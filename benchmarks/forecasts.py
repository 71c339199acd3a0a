"""How well a pilot of 10 rows a class foretells the 30-shot error of the whole pool.

    python benchmarks/forecasts.py [SET.npz ...] [--pilots 40] [--classifier learned]

Each file holds X and y. Classes of fewer than 35 rows are dropped, and a matrix with missing
values is imputed and standardised. With no file, it takes scikit-learn's digits.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from sklearn.datasets import load_digits
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import scale

from skdircol import FewShotClassifier
from skdircol.fewshot import few_shot_error, forecast_error
from skdircol.metrics import ResultTable

N_SHOTS = 30


def labelled_sets(
    paths: list[Path], least_rows: int = N_SHOTS + 5
) -> Iterator[tuple[str, NDArray, NDArray]]:
    for path in paths:
        data = np.load(path)
        X, y = data["X"].astype(np.float32), np.unique(data["y"], return_inverse=True)[1]
        if np.isnan(X).any():
            X = scale(SimpleImputer().fit_transform(X.astype(float)))
        kept = np.bincount(y)[y] >= least_rows
        yield path.stem, X[kept], y[kept]
    if not paths:
        yield "digits", *load_digits(return_X_y=True)


def pilots(y: NDArray, n_pilots: int, n_rows: int) -> Iterator[NDArray]:
    rng, members = np.random.default_rng(0), [np.flatnonzero(y == c) for c in np.unique(y)]
    for _ in range(n_pilots):
        yield np.concatenate([rng.choice(rows, n_rows, replace=False) for rows in members])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", type=Path)
    parser.add_argument("--pilots", type=int, default=40)
    parser.add_argument("--rows", type=int, default=10, help="rows a class in a pilot")
    parser.add_argument("--ways", type=int)
    parser.add_argument("--classifier", choices=["centroid", "learned"], default="centroid")
    arguments = parser.parse_args()
    estimator = FewShotClassifier() if arguments.classifier == "learned" else None
    table = []
    for name, X, y in labelled_sets(arguments.sets):
        n_ways = min(arguments.ways or len(y), len(np.unique(y)))
        task = {"n_ways": n_ways, "estimator": estimator}
        n_episodes = max(3, (15_000 if estimator is None else 400) // n_ways)
        truth = few_shot_error(X, y, N_SHOTS, n_episodes=n_episodes, n_queries=100, **task).mean
        forecasts = [
            forecast_error(X[rows], y[rows], N_SHOTS, **task)
            for rows in pilots(y, arguments.pilots, arguments.rows)
        ]
        mean, low, high = np.array([(f.mean, f.low, f.high) for f in forecasts]).T
        table.append(
            {
                "set": name,
                "ways": n_ways,
                "error": truth,
                "bias": float(np.mean(mean - truth)),
                "absolute error": float(np.mean(abs(mean - truth))),
                "90% width": float(np.mean(high - low)),
                "covered": f"{np.sum((low <= truth) & (truth <= high))} of {len(mean)}",
            }
        )
    print(ResultTable(table))


if __name__ == "__main__":
    main()
