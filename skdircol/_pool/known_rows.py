"""Kernel ridge regression on those labelled rows whose labels may be used."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy.linalg

from .._classify.training import TrainingRows
from ..backends import HostArray, Indices, Mask
from .smoother import JITTER

RIDGE = 0.5


@dataclass(frozen=True)
class KnownRows:
    """The positions of the known rows among the labelled ones, their labels, and a factor."""

    positions: Indices
    one_hot: HostArray
    factor: Any
    n_labelled: int

    @classmethod
    def of(
        cls, gram: HostArray, labelled: TrainingRows, is_known: Mask, ridge: float = RIDGE
    ) -> Self:
        """``gram`` is the kernel among all labelled rows."""
        known, weights = np.flatnonzero(is_known), labelled.roots**2
        codes = labelled.codes[known]
        # The known rows of a class take over the weight of its others, so that classes stay equal.
        totals, kept = np.bincount(labelled.codes, weights), np.bincount(codes, weights[known])
        ridges = np.maximum(ridge * kept[codes] / (weights[known] * totals[codes]), JITTER)
        factor = scipy.linalg.cho_factor(gram[np.ix_(known, known)] + np.diag(ridges))
        one_hot = (codes[:, None] == np.arange(len(totals))).astype(gram.dtype)
        return cls(known, one_hot, factor, len(weights))

    def fit(self, baseline: HostArray | float = 0.0) -> HostArray:
        """Fit the centred labels less a baseline. The unknown rows get coefficients of 0."""
        n_classes = self.one_hot.shape[1]
        coefficients = np.zeros((self.n_labelled, n_classes), self.one_hot.dtype)
        targets = self.one_hot - 1 / n_classes - baseline
        coefficients[self.positions] = scipy.linalg.cho_solve(self.factor, targets)
        return coefficients
