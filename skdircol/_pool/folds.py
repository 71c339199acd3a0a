"""Holding out the labelled rows in turn, and comparing the scores that they then get."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from .._blocks.groups import deal_to_folds
from .._calibration.temperature import LeftOutScores, fit_temperature
from .._classify.training import TrainingRows
from .._input.labels import by_first_appearance
from ..backends import HostArray, Indices, Mask
from .known_rows import RIDGE, KnownRows

_N_FOLDS = 4


@dataclass(frozen=True)
class Folds:
    """The labelled rows, and the fold of each. A class of one row or group is never held out."""

    labelled: TrainingRows
    numbers: Indices

    @classmethod
    def of(cls, labelled: TrainingRows) -> Self:
        """Deal the rows, or their groups, to the folds class by class."""
        units = np.arange(len(labelled.codes)) if labelled.groups is None else labelled.groups
        _, firsts, units = np.unique(units, return_index=True, return_inverse=True)
        numbers = deal_to_folds(by_first_appearance(labelled.codes[firsts])[1], _N_FOLDS)[units]
        return cls(labelled, numbers * ~labelled.is_single.all())

    def hold_out(self, score: Callable[[Mask], HostArray]) -> LeftOutScores:
        """Score each row without its fold. ``score`` takes the rows whose labels it may use."""
        labelled, is_single = self.labelled, self.labelled.is_single[self.labelled.codes]
        folds = np.unique(self.numbers)
        by_fold = np.stack([score((self.numbers != fold) | is_single) for fold in folds])
        scores = by_fold[np.searchsorted(folds, self.numbers), np.arange(len(self.numbers))]
        weights, rounding = labelled.capped_weights * ~is_single, 100 * np.finfo(scores.dtype).eps
        return LeftOutScores(scores, labelled.codes, weights, float(rounding), labelled.groups)

    def hold_out_of_ridge(self, gram: HostArray, ridge: float = RIDGE) -> LeftOutScores:
        """`hold_out` for ridge regression on the labels alone."""
        return self.hold_out(
            lambda is_known: gram @ KnownRows.of(gram, self.labelled, is_known, ridge).fit()
        )


def last_of_the_best(candidates: Sequence[LeftOutScores], std_errors: float = 0.0) -> int:
    """Return the last candidate whose Brier score is within so many standard errors of the least.

    The log loss would follow the few rows that a candidate is sure of and gets wrong.
    """
    if not candidates[0].weights.any():
        return len(candidates) - 1
    weights, losses = candidates[0].balanced_weights(), np.array(list(map(_brier, candidates)))
    excess = losses - losses[np.argmin(losses @ weights)]
    means = excess @ weights
    errors = np.sqrt((excess - means[:, None]) ** 2 @ weights**2)
    # The small allowance keeps float noise from breaking a tie.
    return int(np.flatnonzero(means <= std_errors * errors + 1e-5)[-1])


def _brier(held_out: LeftOutScores) -> HostArray:
    """Return each row's squared distance from its label, at the best temperature."""
    temperature, _ = fit_temperature(held_out)
    gaps = special.softmax(held_out.scores.astype(float) / temperature, axis=1)
    gaps[np.arange(len(gaps)), held_out.codes] -= 1
    return np.asarray(np.vecdot(gaps, gaps))
