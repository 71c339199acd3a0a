"""A permutation test of two samples, from each row's nearest neighbours. See doc/theory.rst."""

import numpy as np
from scipy import stats

from ..backends import HostArray, Indices, Mask

# A new topic may have a few rows or many, so these numbers of neighbours are all looked at.
NEIGHBORHOODS = (3, 6, 12, 24)
# In a region that has drifted, new rows have taken the place of these shares of the old ones.
_TAKEN_OVER = np.array([0.5, 0.9])
# The weights of the statistics: new regions, a shift of all rows, and a change of their lengths.
_WEIGHTS = np.array([0.7, 0.2, 0.1])
# The true assignment to the samples and its permutations come in so many batches, of this size.
_N_BATCHES, _BATCH = 20, 100


def neighbor_test(
    nearest: Indices, lengths: HostArray, is_new: Mask, rng: np.random.Generator
) -> tuple[float, HostArray]:
    """Return the p-value, and each row's evidence of lying in a new region.

    ``nearest`` has each row's neighbours in order. Only the ranks of ``lengths`` count.
    """
    share = (is_new.sum() + 0.5) / (len(is_new) + 1)
    ranks, statistics = stats.rankdata(lengths) - (len(lengths) + 1) / 2, []
    for batch in range(_N_BATCHES):
        samples = rng.permuted(np.tile(is_new[:, None], _BATCH), axis=0)
        if batch == 0:
            samples[:, 0] = is_new
        ratios, counts = _likelihood_ratios(nearest, samples, share)
        # The root lets many rows with some evidence outweigh one that has much by chance.
        sums = [np.sum(values * samples, axis=0, dtype=float) for values in (ratios**0.5, counts)]
        statistics.append([*sums, np.abs(ranks @ samples)])
    # Each assignment gets a p-value by each statistic. Their harmonic mean is then permuted too.
    p_values = stats.rankdata(-np.hstack(statistics), "max", axis=1)
    combined = np.sum(_WEIGHTS[:, None] / p_values, axis=0)
    evidence, _ = _likelihood_ratios(nearest, is_new[:, None], share)
    return float(np.mean(combined >= combined[0])), evidence[:, 0]


def _likelihood_ratios(
    nearest: Indices, samples: Mask, share: float
) -> tuple[HostArray, HostArray]:
    """Return how much better drift than chance explains each row's neighbours, and the new ones.

    Each column of ``samples`` marks the new rows of one assignment, which are this share of all.
    """
    drifted = (share + (1 - share) * _TAKEN_OVER)[:, None]
    ratios, counts = np.zeros(samples.shape), np.zeros(samples.shape, np.uint8)
    for k, neighbors in enumerate(nearest.T, 1):
        counts += samples[neighbors]
        if k in NEIGHBORHOODS:
            n_new = np.arange(k + 1)
            by_count = (drifted / share) ** n_new * ((1 - drifted) / (1 - share)) ** (k - n_new)
            ratios += by_count.mean(axis=0)[counts]
    return ratios, counts
