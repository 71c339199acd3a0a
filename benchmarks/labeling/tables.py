"""The tables of the benchmark. Each figure is a mean over seeds, unless it says otherwise."""

from collections.abc import Hashable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from baseline import logistic_regression
from ours import chosen_rows, few_shot, semi_supervised
from protocol import POOL_SIZE, UNLABELED, Task, long_tailed_pool, published_split, random_pool
from rounds import Method, label_in_batches, score_methods

Row = dict[str, Any]
Figures = dict[Hashable, float]


def by_batches(paths: list[Path], seeds: range, methods: list[Method]) -> Iterator[Row]:
    """Balanced accuracy outside the pool, by the batches labelled."""
    columns = {
        path.stem: mean_of([score_methods(random_pool(path, seed), methods) for seed in seeds])
        for path in paths
    }
    for n_batches in sorted({n for method in methods for n in method.budgets}):
        for method in methods:
            if n_batches in method.budgets:
                cells = {name: column[n_batches, method.name] for name, column in columns.items()}
                yield {"batches": n_batches, "method": method.name, **with_mean(cells)}


def pool_gain(paths: list[Path], seeds: range) -> Iterator[Row]:
    """What the pool adds to random labels, in balanced accuracy, and the 90% sets."""
    columns = {
        path.stem: mean_of([_gains(random_pool(path, seed)) for seed in seeds]) for path in paths
    }
    for n_shots, figure in columns[paths[0].stem]:
        cells = {name: column[n_shots, figure] for name, column in columns.items()}
        yield {"labels a class": n_shots, "figure": figure, **with_mean(cells)}


def long_tail(path: Path, seeds: range) -> Iterator[Row]:
    """The same figures, on a Banking77 pool whose class shares fall by 20 to 1."""
    means = mean_of([_gains(long_tailed_pool(path, seed)) for seed in seeds])
    for (n_shots, figure), value in means.items():
        yield {"labels a class": n_shots, "figure": figure, "long-tailed": value}


def out_of_scope(path: Path, seeds: range) -> Iterator[Row]:
    """Balanced accuracy on CLINC150 when out-of-scope rows join the pool, and make 20% of it."""
    with np.load(path) as arrays:
        # Four rows in scope go with each of these, and the pool has a greatest size.
        strays = arrays["X_out_of_scope"][: POOL_SIZE // 5].astype(np.float32)
    tasks = [random_pool(path, seed, size=4 * len(strays)) for seed in seeds]
    for n_shots in 2, 5:
        runs = []
        for task in tasks:
            y = task.shots(n_shots)
            X_mixed = np.vstack([task.X, strays])
            y_mixed = np.append(y, np.full(len(strays), UNLABELED))
            clean = task.score(semi_supervised(task.X, y))
            mixed = task.score(semi_supervised(X_mixed, y_mixed))
            runs.append({"without them": clean, "with them": mixed, "loss": clean - mixed})
        yield {"labels a class": n_shots, **mean_of(runs)}


def own_split(path: Path, seeds: range) -> Iterator[Row]:
    """Plain accuracy on Banking77's test rows, with its training rows as the pool."""
    learners = {
        "logistic": logistic_regression,
        "FewShotClassifier": few_shot,
        "SemiSupervisedClassifier": semi_supervised,
    }
    random, chosen = [], []
    for seed in seeds:
        task = published_split(path, seed)
        batches = label_in_batches(task, chosen_rows, 5)
        for runs, y in (random, task.shots(5)), (chosen, batches[-1]):
            fits = {name: learn(task.X, y) for name, learn in learners.items()}
            runs.append({name: fit.score(task.X_test, task.y_test) for name, fit in fits.items()})
    yield {"labels": "5 random a class", **mean_of(random)}
    yield {"labels": "5 chosen batches", **mean_of(chosen)}


def _gains(task: Task) -> Figures:
    figures = {}
    for n_shots in 2, 5:
        y = task.shots(n_shots)
        fitted = semi_supervised(task.X, y)
        alone, with_pool = task.score(few_shot(task.X, y)), task.score(fitted)
        figures[n_shots, "FewShotClassifier"] = alone
        figures[n_shots, "SemiSupervisedClassifier"] = with_pool
        figures[n_shots, "gain"] = with_pool - alone
        if n_shots == 5:
            figures |= {(n_shots, name): value for name, value in set_figures(task, fitted).items()}
    return figures


def set_figures(task: Task, fitted: Any) -> Figures:
    """Return the class-balanced coverage of 90% sets outside the pool, and their size."""
    sets = fitted.predict_set(task.X_test, confidence=0.9)
    # A class with no labelled row has no column in the sets, and is never covered.
    is_covered = (sets & (fitted.classes_ == task.y_test[:, None])).any(axis=1)
    by_class = [is_covered[task.y_test == label].mean() for label in np.unique(task.y_test)]
    return {"90% sets cover": np.mean(by_class), "labels in a set": sets.sum(axis=1).mean()}


def mean_of(runs: list[Figures]) -> Figures:
    return {key: float(np.mean([run[key] for run in runs])) for key in runs[0]}


def with_mean(cells: dict[str, float]) -> dict[str, float]:
    return cells | {"mean": float(np.mean(list(cells.values())))}
