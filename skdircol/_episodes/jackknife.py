"""The standard error of a few-shot error, and the interval of a difference between two.

The variance has two parts: which rows were labelled, and which episodes were drawn. The first is
the jackknife's, worked out from the counts of misses with no further fit. See doc/theory.rst.
"""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from scipy import special

from ..backends import HostArray
from .learner import Learner, Misses
from .pool import Episodes, LabelledPool

# The episodes are cut into so many batches. Each gives its own estimate of every row's influence.
_N_BATCHES = 5


@dataclass(frozen=True)
class Jackknife:
    """The error of each episode, and for each batch how far the mean falls if a row is deleted."""

    pool: LabelledPool
    errors: HostArray
    influences: HostArray

    @classmethod
    def of(cls, learner: Learner, episodes: Episodes, progress: bool = False) -> Self:
        n_batches = min(_N_BATCHES, len(episodes))
        ends = len(episodes) * np.arange(n_batches + 1) // n_batches
        batches = [episodes[start:stop] for start, stop in pairwise(ends)]
        counts = learner.misses_of_each(batches, progress, by_row=True)
        errors = np.concatenate([misses.errors for misses in counts])
        influences = [
            row_influences(learner.pool, batch, misses, float(errors.mean()))
            for batch, misses in zip(batches, counts, strict=True)
        ]
        return cls(learner.pool, errors, np.stack(influences))

    def standard_error(self) -> float:
        """Return that of the mean error, over the draws of both the rows and the episodes."""
        if len(self.errors) < 2:
            return math.inf
        by_class = _variance_by_class(self.pool, self.influences)
        # If few episodes ask about each row, the parts are mostly noise, and may cancel. Their
        # norm is the size of that noise, and is below their sum where none is negative.
        of_rows = max(by_class.sum(), np.linalg.norm(by_class))
        of_episodes = self.errors.var(ddof=1) / len(self.errors)
        # Where errors are rare, the sample may lack the rows that cause them. So add one such row.
        return math.sqrt(of_rows + of_episodes + _row_weight(self.pool) ** 2)


def row_influences(
    pool: LabelledPool, episodes: Episodes, misses: Misses, error: float
) -> HostArray:
    """Estimate how far the error falls if a row is deleted, both as a query and as a shot."""
    codes, (n_episodes, n_ways, n_shots) = pool.codes, episodes.support.shape
    classes = codes[episodes.support[:, :, 0]]
    n_left = pool.sizes - n_shots
    n_queries = np.ones(len(pool.classes))
    n_queries[classes] = misses.asked

    # A class with one row beyond its shots has none to delete, and is taken to have one more.
    n_spare = np.maximum(n_left - 1, 1)
    scales = n_left / (n_spare * n_queries * n_ways)
    as_query = (misses.row_missed - error * misses.row_asked) * scales[codes]
    # A shot is credited with its episode's error. The second term makes up for the episodes in
    # which it was no query, so that their luck is not taken for its own.
    by_class = (misses.missed / misses.asked - error) / (n_spare * n_ways)[classes]
    credits = (misses.errors - error)[:, None] + by_class
    as_shot = np.bincount(episodes.support.ravel(), credits.repeat(n_shots), len(codes))

    influences = (as_query + as_shot) * (pool.sizes / n_left)[codes] / n_episodes
    return np.asarray(influences - (np.bincount(codes, influences) / pool.sizes)[codes])


def lead_interval(
    baseline: Jackknife, other: Jackknife, level: float
) -> tuple[float, float, float]:
    """Return the baseline's error less the other's, and the two ends of its interval."""
    pool, leads = baseline.pool, baseline.errors - other.errors
    lead = float(baseline.errors.mean() - other.errors.mean())
    margin = _margin(pool, leads, baseline.influences - other.influences, level)
    # A sample that lacks the rare rows on which the two differ has too small a lead, and too small
    # a variance too. So allow for such rows: about one at a level of 0.95.
    unseen = float(special.ndtri((1 + level) / 2) ** 2 / 4 * _row_weight(pool))
    inward, outward = max(margin, unseen), margin + unseen
    if lead < 0:
        return lead, lead - outward, lead + inward
    return lead, lead - inward, lead + outward


def _row_weight(pool: LabelledPool) -> float:
    """Return what a row of the smallest class weighs in the class-balanced error."""
    return float(1 / (len(pool.sizes) * pool.sizes.min()))


def _margin(pool: LabelledPool, values: HostArray, influences: HostArray, level: float) -> float:
    """Return half the width of Student's interval, for the mean of the episodes' values."""
    by_class = _variance_by_class(pool, influences)
    of_episodes = values.var(ddof=1) / len(values)
    variance = max(by_class.sum(), 0) + of_episodes
    if variance == 0:
        return 0.0
    # Welch and Satterthwaite's degrees of freedom, which are few if a small class dominates.
    doubt = np.sum(by_class**2 / (pool.sizes - 1)) + of_episodes**2 / (len(values) - 1)
    return float(special.stdtrit(max(variance**2 / doubt, 1), (1 + level) / 2) * variance**0.5)


def _variance_by_class(pool: LabelledPool, influences: HostArray) -> HostArray:
    """Return each class's part of the jackknife variance. Noise can make one negative."""
    n_batches = len(influences)
    # The square of one estimate holds its noise too. The product of two independent ones does not.
    products = influences.sum(axis=0) ** 2 - np.sum(influences**2, axis=0)
    squares = np.bincount(pool.codes, products) / (n_batches * (n_batches - 1))
    return np.asarray(squares * (pool.sizes - 1) / pool.sizes)
