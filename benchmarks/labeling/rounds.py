"""Labelling a pool batch by batch."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from protocol import UNLABELED, Task
from sklearn.base import BaseEstimator

# From the pool, its labels so far, a number of rows and a seed, to the positions to label next.
Chooser = Callable[[NDArray, NDArray, int, int], NDArray]
# From the pool and its labels so far, to a fitted classifier.
Learner = Callable[[NDArray, NDArray], BaseEstimator]


@dataclass(frozen=True)
class Method:
    """A way to choose rows, a learner, and the numbers of batches after which it is scored."""

    name: str
    choose: Chooser
    learn: Learner
    budgets: tuple[int, ...] = (2, 3, 5)


def random_rows(X: NDArray, y: NDArray, n_rows: int, seed: int) -> NDArray:
    # A stream of its own keeps these rows independent of the draw of the pool.
    order = np.random.default_rng([seed, 2]).permutation(len(X))
    return order[y[order] == UNLABELED][:n_rows]


def score_methods(task: Task, methods: list[Method]) -> dict[tuple[int, str], float]:
    """Return the balanced accuracy for each number of batches and name of a method."""
    scores = {}
    for choose in dict.fromkeys(method.choose for method in methods):
        # Choosing is slow, so the learners that share a chooser share its rows.
        group = [method for method in methods if method.choose is choose]
        history = label_in_batches(task, choose, max(max(method.budgets) for method in group))
        for method in group:
            for n_batches in method.budgets:
                fitted = method.learn(task.X, history[n_batches - 1])
                scores[n_batches, method.name] = task.score(fitted)
    return scores


def label_in_batches(task: Task, choose: Chooser, n_batches: int) -> list[NDArray]:
    """Return the pool's known labels after each batch."""
    rows, history = np.empty(0, int), []
    for _ in range(n_batches):
        # The pool of a small set can run out.
        n_rows = min(task.batch_size, len(task.y) - len(rows))
        if n_rows > 0:
            rows = np.append(rows, choose(task.X, task.reveal(rows), n_rows, task.seed))
        history.append(task.reveal(rows))
    return history
