"""Choosing a peer's one parameter on held-out training rows."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import numpy as np

N_FOLDS = 3

Model = TypeVar("Model")
# Takes training row numbers, and returns the fit as a function of the parameter.
Family = Callable[[np.ndarray], Callable[[float], Model]]
# Takes a model, and the row numbers of its training and held-out rows. Greater is better.
Criterion = Callable[[Model, np.ndarray, np.ndarray], float]


def tuned(
    family: Family[Model],
    grid: Sequence[float],
    criterion: Criterion[Model],
    folds: Iterable[tuple[np.ndarray, np.ndarray]],
) -> Model:
    """Refit on all rows at the value with the best mean over the folds."""
    totals = np.zeros(len(grid))
    for train, held_out in folds:
        fit = family(train)
        totals += [criterion(fit(value), train, held_out) for value in grid]
    # Accuracies tie, and the middle of a plateau is safer than its end.
    tied = np.flatnonzero(totals >= totals.max() - 1e-12)
    best = tied[len(tied) // 2]
    return family(np.union1d(train, held_out))(grid[best])
