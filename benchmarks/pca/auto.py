"""Judge "auto" on every paired set, beside raw features, PCA and regularised CCA or LDA.

With --ablate, take each rule of the selection, or each one named, out in turn,
and print what that changes.
"""

import math
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from unittest.mock import patch

import numpy as np
from arguments import parse_arguments
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from tables import by_name, publish
from tasks import TASKS, Task, Transform

from skdircol import PCAPlusPlus
from skdircol._pairs.checks import diagnostics, outliers
from skdircol._pairs.solving import scaling, selection

# The value of a constant that turns its rule off.
RULES = {
    "significance": (selection, "CLEARLY", 0.0),
    "share of best": (selection, "SHARE_OF_BEST", 0.0),
    "gaps": (selection, "GAP", math.inf),
    "ties": (selection, "TIE", 0.0),
    "few labels": (selection, "WEAKEST_USEFUL_ALIGNMENT", math.inf),
    "ridges": (selection, "SHRINKAGES", (0.01,) * 3),
    "untested components": (selection, "NEARLY_ALL", math.inf),
    "damping": (scaling, "NOISE_SHARE", math.inf),
    "outliers": (outliers, "GROSS", 1e9),
    "dependence": (diagnostics, "LEAST_AUTOCORRELATION", 1.0),
}
MODELS: dict[str, Callable[[int], PCAPlusPlus]] = {
    "PCA++(k)": PCAPlusPlus,
    "PCA++()": lambda k: PCAPlusPlus(),
    "whiten": lambda k: PCAPlusPlus(scaling="whiten"),
    "signal": lambda k: PCAPlusPlus(scaling="signal"),
}


def ours(task: Task) -> dict[str, float]:
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        fits = {
            n: make(task.n_components).fit(task.X, **task.pairing) for n, make in MODELS.items()
        }
    qualities = {name: task.quality(model.transform) for name, model in fits.items()}
    return qualities | {"kept": fits["PCA++()"].n_components_}


def peers(task: Task) -> dict[str, float]:
    """The regularised peer gets its best ridge, picked knowing the result."""
    views = np.vstack([task.X, task.pairing["X_pos"]]) if "X_pos" in task.pairing else task.X
    pca = PCA(min(len(views) - 1, views.shape[1])).fit(views)
    family = ridge_cca if "X_pos" in task.pairing else shrinkage_lda
    return {
        "raw": task.quality(lambda X: X),
        "centred": task.quality(lambda X: X - pca.mean_),
        "PCA(k)": task.quality(lambda X: pca.transform(X)[:, : task.n_components]),
        "CCA/LDA(k)": max(map(task.quality, family(task, pca))),
    }


def ridge_cca(task: Task, pca: PCA) -> Iterator[Transform]:
    """Yield CCA at each ridge. The views are alike, so they share the mean of its two filters."""
    A, B = (pca.transform(view) for view in (task.X, task.pairing["X_pos"]))
    (a, U), (b, V) = np.linalg.eigh(A.T @ A), np.linalg.eigh(B.T @ B)
    for ridge in a.mean() * np.logspace(-3, 2, 6):
        P, Q = U / np.sqrt(a + ridge), V / np.sqrt(b + ridge)
        left, _, right = np.linalg.svd((A @ P).T @ (B @ Q))
        filters = (P @ left + Q @ right.T)[:, : task.n_components]
        yield lambda X, filters=filters: pca.transform(X) @ filters


def shrinkage_lda(task: Task, pca: PCA) -> Iterator[Transform]:
    (labels,) = task.pairing.values()
    for shrinkage in 1e-3, 0.03, 0.1, 0.3, 0.6, 0.9:
        lda = LinearDiscriminantAnalysis("eigen", shrinkage, n_components=task.n_components)
        lda.fit(pca.transform(task.X), labels)
        yield lambda X, lda=lda: lda.transform(pca.transform(X))


def means(measure: Callable[[Task], dict[str, float]], tasks: list[Task]) -> dict[str, float]:
    return {name: np.mean(values) for name, values in by_name(list(map(measure, tasks))).items()}


def changes(
    rules: Iterable[str], tasks: list[Task], baseline: dict[str, float]
) -> Iterator[list[str]]:
    for rule in rules:
        with patch.object(*RULES[rule]):
            gains = {name: value - baseline[name] for name, value in means(ours, tasks).items()}
        if max(map(abs, gains.values())) >= 0.002:
            yield [rule, *(f"{gain:+.3f}" for gain in gains.values())]


def main() -> None:
    arguments = parse_arguments(
        __doc__,
        draws=5,
        data="the folder of the real sets",
        options={
            "--tasks": {"nargs": "+", "choices": TASKS, "default": TASKS, "metavar": "NAME"},
            "--ablate": {"nargs": "*", "choices": RULES, "metavar": "RULE"},
        },
    )
    rows = []
    for name in arguments.tasks:
        # The cells involve no random split.
        seeds = range(1 if name == "cells" else arguments.draws)
        print(name, file=sys.stderr, flush=True)
        tasks = [TASKS[name](arguments.data, seed) for seed in seeds]
        results = means(ours, tasks)
        if arguments.ablate is not None:
            header = ["data", "without", *results]
            rows += [[name, *row] for row in changes(arguments.ablate or RULES, tasks, results)]
        else:
            results = means(peers, tasks) | results
            header = ["data", *results]
            rows.append(
                [name, *(f"{v:.0f}" if k == "kept" else f"{v:.3f}" for k, v in results.items())]
            )
    path = arguments.output / f"pca_{'auto' if arguments.ablate is None else 'ablation'}.txt"
    publish(f"Means of {arguments.draws} draws; greater is better", [header, *rows], path)


if __name__ == "__main__":
    main()
