"""Measure which score ranks representations most like their few-shot error does, for two heads.

python benchmarks/collapse/ranking.py IMAGES.npz [--output FOLDER]

The rows of X are square grey images, such as MNIST's. Representations that need fitting see 3,000
rows. The others are halved ten times: one half gives the scores, and the other the errors. The
bootstrap treats the representations as independent, so its intervals are rough.
"""

import argparse
import sys
from math import isqrt
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from labelled_arrays import read_arrays
from logme import logme
from numpy.typing import NDArray
from representations import Floats, representations
from scipy.stats import kendalltau, spearmanr
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import silhouette_score
from sklearn.model_selection import StratifiedShuffleSplit, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skdircol import NearestCentroidCertified
from skdircol.fewshot import few_shot_error
from skdircol.metrics import ResultTable, cdnv, directional_cdnv, effective_rank

SHOTS = (1, 5, 20)
# Each head, as the arguments that few_shot_error takes for it.
HEADS = {
    "centroid": {"n_episodes": 300},
    "probe": {
        "estimator": make_pipeline(StandardScaler(), LogisticRegression(C=0.1, max_iter=1000)),
        "n_episodes": 10,
    },
}
TASKS = [("centroid", n_ways, n_shots) for n_ways in (2, None) for n_shots in SHOTS]
TASKS += [("probe", None, n_shots) for n_shots in (5, 20, 80)]
# Lower is better in each. The last two are the table's ``error``, without and with ``estimator=``.
SCORES = ("directional CDNV", "CDNV", "−silhouette", "−LogME", "−effective rank")
SCORES += ("cantelli bound", "centroid's error", "head's error")
N_HALVINGS, N_RESAMPLES = 10, 1000
ROWS_PER_CLASS = 200


def error_of(
    rows: tuple[Any, Any], head: str, n_ways: int | None, n_shots: int, seed: int
) -> float:
    return few_shot_error(*rows, n_shots, n_ways=n_ways, random_state=seed, **HEADS[head]).mean


def measure(Z: Floats, y: NDArray[Any], seed: int) -> tuple[Floats, Floats]:
    """Return the scores (halvings, tasks, scores) and the errors (halvings, tasks).

    They come from different halves of the rows, so that they share no luck.
    """
    scores, errors = [], []
    halvings = StratifiedShuffleSplit(N_HALVINGS, test_size=0.5, random_state=seed).split(Z, y)
    for number, (first, second) in enumerate(halvings):
        rows, others = (Z[first], y[first]), (Z[second], y[second])
        shared = [directional_cdnv(*rows), cdnv(*rows), -silhouette_score(*rows), -logme(*rows)]
        shared.append(-effective_rank(rows[0]))
        classifier = NearestCentroidCertified().fit(*rows)
        of_tasks = []
        for head, k, m in TASKS:
            error = {own: error_of(rows, own, k, m, seed + number) for own in {"centroid", head}}
            bound = classifier.error_bound(m, n_ways=2)
            of_tasks.append([*shared, bound, error["centroid"], error[head]])
        scores.append(of_tasks)
        errors.append([error_of(others, *task, seed + number) for task in TASKS])
    return np.array(scores), np.array(errors)


def correlations(scores: Floats, errors: Floats, seed: int) -> ResultTable:
    """Return each score's rank correlations with one task's errors, with bootstrap intervals."""

    def of(statistic: Any, chosen: Any, halving: int) -> Floats:
        columns = scores[chosen, halving].T
        return np.array([statistic(x, errors[chosen, halving]).statistic for x in columns])

    rng, n = np.random.default_rng(seed), len(errors)
    rho, tau = (
        np.mean([of(statistic, slice(None), halving) for halving in range(N_HALVINGS)], axis=0)
        for statistic in (spearmanr, kendalltau)
    )
    draws = np.array(
        [of(spearmanr, rng.integers(n, size=n), i % N_HALVINGS) for i in range(N_RESAMPLES)]
    )
    return ResultTable(
        {
            "score": name,
            "Kendall": float(tau[i]),
            "Spearman": float(rho[i]),
            "95% interval": _interval(draws[:, i]),
            f"minus {SCORES[0]}'s": _interval(draws[:, i] - draws[:, 0]) if i else "",
        }
        for i, name in enumerate(SCORES)
    )


def _interval(draws: Floats) -> str:
    return "[{:.2f}, {:.2f}]".format(*np.quantile(draws, [0.025, 0.975]))


def draw(names: list[str], scores: Floats, errors: Floats, path: Path) -> None:
    """Draw the mean 2-way errors against each score, at the fewest shots and the most."""
    families = np.array([name.split()[0].rstrip(",") for name in names])
    figure, axes = plt.subplots(
        2, len(SCORES), figsize=(17, 5.6), sharex="col", sharey="row", layout="constrained"
    )
    for row, m in zip(axes, (SHOTS[0], SHOTS[-1]), strict=True):
        task = TASKS.index(("centroid", 2, m))
        for i, ax in enumerate(row):
            for family, marker in zip(dict.fromkeys(families), "osD^vP*", strict=True):
                chosen = families == family
                ax.scatter(
                    scores[chosen, task, i], errors[chosen, task], marker=marker, label=family
                )
            ax.set_xscale("log" if "CDNV" in SCORES[i] else "linear")
            ax.set_xlabel(SCORES[i] if m == SHOTS[-1] else "")
        row[0].set_ylabel(f"2-way error, {m}-shot")
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=7)
    figure.savefig(path, dpi=100)


def read_images(path: Path) -> tuple[Floats, NDArray[Any]]:
    X, y = read_arrays(path, min_rows=2 * ROWS_PER_CLASS)
    if isqrt(X.shape[1]) ** 2 != X.shape[1] or X.shape[1] < 400 or X.min() < 0 or X.max() == 0:
        raise ValueError(f"{path}: the rows of X must be square grey images of 20 x 20 or more.")
    return X / X.max(), y


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="an .npz with X and y")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--output", type=Path, default=Path("build/figures"))
    args = parser.parse_args()
    try:
        X, y = read_images(args.data)
        args.output.mkdir(parents=True, exist_ok=True)
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")
    n_classes = len(np.unique(y))
    X_fit, X, y_fit, y = train_test_split(
        X, y, test_size=ROWS_PER_CLASS * n_classes, stratify=y, random_state=args.seed
    )
    results = {
        name: measure(Z, y, args.seed) for name, Z in representations(X_fit, y_fit, X, args.seed)
    }
    scores, errors = map(np.array, zip(*results.values(), strict=True))
    np.savez(args.output / "ranking.npz", names=list(results), scores=scores, errors=errors)

    titles = [f"{head} {k or n_classes}-way {m}-shot" for head, k, m in TASKS]
    print(
        ResultTable(
            {"representation": name}
            | dict(zip(SCORES[:5], own_scores[:, 0, :5].mean(axis=0).tolist(), strict=True))
            | dict(zip(titles, own_errors.mean(axis=0).tolist(), strict=True))
            for name, (own_scores, own_errors) in results.items()
        )
    )
    for task, title in enumerate(titles):
        print(f"\n{title}\n{correlations(scores[:, :, task], errors[:, :, task], args.seed)}")
    path = args.output / "collapse_ranking.png"
    draw(list(results), scores.mean(axis=1), errors.mean(axis=1), path)
    print(f"Wrote {path}")


if __name__ == "__main__":
    main()
