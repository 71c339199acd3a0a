"""How often error bars, intervals of differences and p-values are wrong, and what they cost.

    python benchmarks/significance.py FOLDER [--parts errors leads costs components] [--draws 200]

FOLDER holds the real sets, which pca/tasks.py and doc/benchmarks.rst credit.
"""

import argparse
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from forecasts import labelled_sets, pilots
from numpy.typing import NDArray
from scipy.stats import norm
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize, scale
from timing import best_times

from skdircol import PCAPlusPlus
from skdircol.datasets import make_contrastive_factors
from skdircol.fewshot import few_shot_error
from skdircol.metrics import ResultTable, compare_representations, permutation_test_components

LABELLED = (
    "banking77_minilm", "clinc150_minilm", "clinc75_distilbert", "atis_minilm", "cifar100_dinov2",
    "mnist5k", "xsid_pairs", "mice_protein", "eeg_erp", "kang_pbmc_thinned",
)  # fmt: skip
N_CLASSES, N_ROWS, N_PAIRS = 10, 20, 300
Rows = Iterator[dict[str, Any]]


def errors(folder: Path, n_draws: int) -> Rows:
    """The true 5-shot error is that of the whole set, and a draw has a few rows of each class."""
    for name, X, y in labelled_sets([folder / f"{name}.npz" for name in LABELLED]):
        is_kept = np.isin(y, np.random.default_rng(0).permutation(np.unique(y))[:N_CLASSES])
        X, y = X[is_kept], y[is_kept]
        truth = few_shot_error(X, y, 5, n_episodes=2000).mean
        results = [
            few_shot_error(X[rows], y[rows], 5, random_state=seed)
            for seed, rows in enumerate(pilots(y, n_draws, N_ROWS))
        ]
        means, std_errors = np.transpose([(result.mean, result.std_error) for result in results])
        yield {
            "set": name,
            "covered": float(np.mean(np.abs(means - truth) <= 1.96 * std_errors)),
            "width": float(std_errors.mean() / means.std()),
        }


def leads(folder: Path, n_draws: int) -> Rows:
    """Two noisy copies of a set have equal true errors. A projection of it has not.

    With two classes errors are rare, and many samples show few of them. That case has a table of
    four projections, which misses if any of its intervals does.
    """
    for name, X, y in labelled_sets([folder / f"{name}.npz" for name in LABELLED]):
        rng = np.random.default_rng(0)
        is_kept = np.isin(y, rng.permutation(np.unique(y))[:N_CLASSES])
        X, y, noise = X[is_kept], y[is_kept], np.sqrt(X.var(axis=0).mean())
        projections = [X @ rng.normal(size=(X.shape[1], width)) for width in (16, 16, 32, 64)]
        equal, unequal, of_two = [], [], []
        for seed, rows in enumerate(pilots(y, n_draws, N_ROWS)):
            compare = partial(compare_representations, y=y[rows], baseline=0, random_state=seed)
            copies = X[rows] + noise * rng.normal(size=(2, *X[rows].shape))
            equal.append(compare(enumerate(copies)))
            unequal.append(compare(enumerate([X[rows], projections[0][rows]])))
            rows = rows[: 2 * N_ROWS]
            of_two.append(compare(enumerate(Z[rows] for Z in [X, *projections]), y=y[rows]))
        yield {
            "set": name,
            **_misses_and_width("equal", equal, 0),
            **_misses_and_width("unequal", unequal),
            **_misses_and_width("two classes", of_two),
        }


def _misses_and_width(
    case: str, tables: list[ResultTable], truth: float | None = None
) -> dict[str, float]:
    low, lead, high = (
        np.array([table[name][1:] for table in tables])
        for name in ("lead_low", "lead", "lead_high")
    )
    truth = lead.mean(axis=0) if truth is None else truth
    needed = 2 * norm.isf(0.025 / lead.shape[1]) * lead.std(axis=0)
    return {
        f"{case}: misses": float(np.mean(np.any((truth < low) | (high < truth), axis=1))),
        f"{case}: width": float(np.mean(high - low) / needed.mean()),
    }


def costs(folder: Path, n_draws: int) -> Rows:
    ((_, X, y),) = labelled_sets([folder / "banking77_minilm.npz"])
    few = next(pilots(y, 1, N_ROWS))
    for name, rows, options in [
        ("20 rows of 5 classes", few[: 5 * N_ROWS], {}),
        ("20 rows a class", few, {}),
        ("all rows", slice(None), {}),
        ("all rows, 77-way", slice(None), {"n_ways": None}),
        ("logistic regression", few, {"estimator": LogisticRegression(), "n_episodes": 100}),
    ]:
        halves = {"first": X[rows, :192], "second": X[rows, 192:]}
        compare = partial(compare_representations, halves, y[rows], **options)
        without, with_leads = best_times(compare, partial(compare, baseline="first"))
        yield {"case": name, "seconds": with_leads, "over none": with_leads / without}


def simulated(rng: np.random.Generator, kind: str, signal: list[float], n: int) -> dict[str, Any]:
    data = make_contrastive_factors(n, signal_variances=signal, random_state=rng)
    views, ids = np.stack([data.X, data.X_pos]), {}
    if "noise level" in kind:
        views *= np.exp(0.6 * rng.normal(size=(n, 1)))
    if "batches" in kind:
        ids["batch_ids"] = rng.integers(8, size=n)
        views += 3 * rng.normal(size=(8, views.shape[2]))[ids["batch_ids"]]
    if "pair_ids" not in kind:
        return {"X": views[0], "X_pos": views[1], **ids}
    ids["pair_ids"] = np.arange(n)
    return {"X": np.vstack(views), **{name: np.tile(own, 2) for name, own in ids.items()}}


def shuffled(rng: np.random.Generator, data: dict[str, NDArray]) -> dict[str, NDArray]:
    """Keep a real set's rows, and break their pairing."""
    rows = rng.permutation(len(data["X"]))[:N_PAIRS]
    return {name: value[rng.permutation(rows)] for name, value in data.items()}


def paired_sets(folder: Path) -> Iterator[tuple[str, dict[str, NDArray]]]:
    for name in "xsid_pairs", "kang_pbmc_thinned", "mice_protein", "orl_faces", "eeg_erp":
        with np.load(folder / f"{name}.npz") as file:
            data = {key: file[key] for key in ("X", "X_pos", "pair_ids") if key in file}
        if name == "kang_pbmc_thinned":
            data = {key: np.log1p(1000 * normalize(X, "l1")) for key, X in data.items()}
        if name == "mice_protein":
            data["X"] = scale(SimpleImputer().fit_transform(data["X"].astype(float)))
        yield name, data


def components(folder: Path, n_draws: int) -> Rows:
    def share(n_found: int, draw: Any, n_components: int | str) -> float:
        rng, hits = np.random.default_rng(0), 0
        for _ in range(n_draws):
            estimator, options = PCAPlusPlus(n_components), {"n_permutations": 199}
            table = permutation_test_components(estimator, **draw(rng), **options, random_state=rng)
            hits += np.sum(np.array(table["p_value"]) <= 0.05) == n_found
        return float(hits / n_draws)

    kinds = ["X_pos", "pair_ids", "X_pos, batches", "pair_ids, batches", "X_pos, noise level"]
    for kind, n in [(kind, N_PAIRS) for kind in kinds] + [("X_pos", 100), ("X_pos", 50)]:
        row = {"data": f"{kind}, {n} pairs"}
        for k in 6, "auto":
            row[f"none: any, {k}"] = 1 - share(0, partial(simulated, kind=kind, signal=[0], n=n), k)
            three = partial(simulated, kind=kind, signal=[50, 25, 20], n=n)
            row[f"three: exactly, {k}"] = share(3, three, k)
        yield row
    for name, data in paired_sets(folder):
        rate = 1 - share(0, partial(shuffled, data=data), 6)
        yield dict.fromkeys(row, np.nan) | {"data": f"{name}, shuffled", "none: any, 6": rate}


PARTS = {"errors": errors, "leads": leads, "costs": costs, "components": components}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--draws", type=int, default=200)
    args = parser.parse_args()
    warnings.filterwarnings("ignore", "Several bounds")
    for part in args.parts:
        print(f"\n{ResultTable(PARTS[part](args.folder, args.draws))}", flush=True)


if __name__ == "__main__":
    main()
