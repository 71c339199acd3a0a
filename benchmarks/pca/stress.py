"""The defaults of PCA++ on simulated data unlike the poster's.

Under overlap the best filters leave the signal's span, so each method is also scored by the share
of each signal factor's variance that a linear map from its components misses on fresh rows.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from arguments import parse_arguments
from methods import CCA, CPCA, OURS, PUBLISHED, projection_of, published
from peers import contrastive_pca, ridge_cca
from sklearn.linear_model import LinearRegression
from tables import by_name, mean_and_error, publish

from skdircol import PCAPlusPlus
from skdircol.datasets import make_contrastive_factors
from skdircol.metrics import subspace_distance

N_FRESH_ROWS = 2000
AUTO = "PCAPlusPlus()"

# Changes the training views in place.
Damage = Callable[[np.ndarray, np.ndarray, np.random.Generator], None]


def mismatch(X: np.ndarray, X_pos: np.ndarray, rng: np.random.Generator) -> None:
    rng.shuffle(X_pos[: len(X) // 2])


def add_outliers(X: np.ndarray, X_pos: np.ndarray, rng: np.random.Generator) -> None:
    rows = X[: len(X) // 100]
    rows += rng.normal(scale=10 * X.std(), size=rows.shape)


def repeat_pairs(X: np.ndarray, X_pos: np.ndarray, rng: np.random.Generator) -> None:
    rows = rng.integers(len(X), size=len(X))
    X[:], X_pos[:] = X[rows], X_pos[rows]


@dataclass(frozen=True)
class Case:
    n_pairs: int = 500
    n_features: int = 100
    options: dict[str, Any] = field(default_factory=dict)
    damage: Damage | None = None
    # The ratio of the largest column's unit to the smallest's.
    unit_range: float = 1.0


CASES = {
    "as in the poster": Case(),
    "overlap 0.5": Case(options={"overlap": 0.5}),
    "overlap 0.9": Case(options={"overlap": 0.9}),
    "heavy tails": Case(options={"factors": "heavy_tailed"}),
    "skewed": Case(options={"factors": "skewed"}),
    "rare events": Case(options={"factors": "two_point"}),
    "rare events, 60 pairs": Case(60, options={"factors": "two_point"}),
    "60 pairs": Case(60),
    "30 pairs": Case(30),
    "20 pairs": Case(20),
    "15 pairs": Case(15),
    "40 signal factors": Case(options={"signal_variances": np.geomspace(50, 5, 40)}),
    "40 signal factors, 100 pairs": Case(
        100, options={"signal_variances": np.geomspace(50, 5, 40)}
    ),
    "weak signal": Case(options={"signal_variances": (3, 2, 1.5, 1, 0.7)}),
    "90 background factors": Case(options={"background_variances": 500 / np.arange(1, 91)}),
    "half the pairs wrong": Case(damage=mismatch),
    "1% outliers": Case(damage=add_outliers),
    "pairs drawn with repeats": Case(damage=repeat_pairs),
    "columns in units 1 to 1000": Case(unit_range=1000),
}


def measure(case: Case, seed: int) -> dict[str, float]:
    rng, n = np.random.default_rng(seed), case.n_pairs
    data = make_contrastive_factors(
        n + N_FRESH_ROWS, case.n_features, **case.options, random_state=rng
    )
    units = np.geomspace(1, case.unit_range, case.n_features)
    X, X_pos, fresh = data.X[:n] * units, data.X_pos[:n] * units, data.X[n:] * units
    if case.damage:
        case.damage(X, X_pos, rng)
    k, latent = len(data.signal), data.latent[n:]
    with warnings.catch_warnings():
        # The count of components already shows when nothing was found.
        warnings.filterwarnings("ignore", "No component")
        auto = PCAPlusPlus().fit(X, X_pos=X_pos)
    told = PCAPlusPlus(k).fit(X, X_pos=X_pos)
    fits = {
        AUTO: projection_of(auto),
        OURS: projection_of(told),
        PUBLISHED: published(X, X_pos, k)(k + len(data.background)),
        CCA: ridge_cca(X, X_pos, k),
        CPCA: contrastive_pca(X, X_pos, k),
    }
    missed = {
        name: 100 * (1 - LinearRegression().fit(fit(fresh), latent).score(fit(fresh), latent))
        for name, fit in fits.items()
    }
    return missed | {
        "true": k,
        "found": auto.n_components_,
        "filters": subspace_distance(told.components_ * units, data.signal),
        "patterns": subspace_distance(told.patterns_ / units, data.signal),
    }


def main() -> None:
    arguments = parse_arguments(__doc__, draws=6)
    methods = (AUTO, OURS, PUBLISHED, CCA, CPCA)
    rows = [["data", "factors", "found", *methods, "filter error", "pattern error"]]
    for name, case in CASES.items():
        draws = by_name([measure(case, seed) for seed in range(arguments.draws)])
        rows.append(
            [
                name,
                str(draws["true"][0]),
                " ".join(map(str, draws["found"])),
                *(mean_and_error(draws[method], ".1f") for method in methods),
                *(f"{np.mean(draws[part]):.2f}" for part in ("filters", "patterns")),
            ]
        )
    title = f"Percent of the signal missed; all but {AUTO} are told the number of factors"
    publish(title, rows, arguments.output / "pca_stress.txt")


if __name__ == "__main__":
    main()
