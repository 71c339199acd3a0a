"""What goes wrong when chosen rows are taken for random ones."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from ours import chosen_rows, semi_supervised
from protocol import UNLABELED, Task, random_pool
from rounds import Chooser, label_in_batches, random_rows
from tables import Figures, Row, mean_of, set_figures, with_mean

from skdircol.fewshot import few_shot_error, forecast_error

N_BATCHES, N_SHOTS = 8, 5


def chosen_are_not_random(paths: list[Path], seeds: range) -> Iterator[Row]:
    """Forecasts of the 5-shot error, and 90% sets, from 8 batches' worth of rows."""
    ways = {
        "random": partial(_in_rounds, random_rows),
        "chosen in rounds": partial(_in_rounds, chosen_rows),
        "chosen at once": _at_once,
    }
    for name, label in ways.items():
        columns = {
            path.stem: mean_of([_figures(random_pool(path, seed), label) for seed in seeds])
            for path in paths
        }
        for figure in columns[paths[0].stem]:
            cells = {name: column[figure] for name, column in columns.items()}
            yield {"rows": name, "figure": figure, **with_mean(cells)}


def _in_rounds(choose: Chooser, task: Task) -> NDArray:
    return label_in_batches(task, choose, N_BATCHES)[-1]


def _at_once(task: Task) -> NDArray:
    n_rows = N_BATCHES * task.batch_size
    return task.reveal(chosen_rows(task.X, task.reveal(np.empty(0, int)), n_rows, task.seed))


def _figures(task: Task, label: Callable[[Task], NDArray]) -> Figures:
    y = label(task)
    # A forecast needs 4 rows a class. It is checked on the same classes, outside the pool.
    labels, counts = np.unique(y[y != UNLABELED], return_counts=True)
    n_outside = np.sum(task.y_test == labels[:, None], axis=1)
    labels = labels[(counts >= 4) & (n_outside > 2 * N_SHOTS)]
    is_pilot, is_test = np.isin(y, labels), np.isin(task.y_test, labels)
    forecast = forecast_error(task.X[is_pilot], y[is_pilot], N_SHOTS).mean
    truth = few_shot_error(task.X_test[is_test], task.y_test[is_test], N_SHOTS).mean
    return {
        "forecast less truth": forecast - truth,
        **set_figures(task, semi_supervised(task.X, y)),
    }
