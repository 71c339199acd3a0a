"""Cutting rows into strata by their prediction and its confidence, and sharing out the labels."""

import numpy as np

from .._blocks.groups import count_by_code
from ..backends import HostArray, Indices

# Two labels show a stratum's variance.
_LEAST_LABELS = 2
# A kind of row is cut into tiers of confidence that each get at least so many labels.
_LABELS_A_TIER, _MOST_TIERS = 8, 4
# Even the surest rows are taken to be wrong this often.
_LEAST_DOUBT = 0.04
# A row's chance falls with the size of its kind, to this power, so that rare classes get labels.
_FOR_RARE_CLASSES = 0.25


def stratify(kinds: Indices, confidences: HostArray, n_labels: int) -> tuple[Indices, Indices]:
    """Return each row's stratum, and each stratum's labels. Rows of a kind have one prediction.

    As in Neyman's allocation, a row's chance of a label follows the standard deviation of its
    being wrong, which is about the root of its doubt.
    """
    kinds = np.unique(kinds, return_inverse=True)[1]
    chances = np.sqrt(1 + _LEAST_DOUBT - confidences)
    chances *= (count_by_code(kinds) ** -_FOR_RARE_CLASSES)[kinds]
    kinds = _merge_small_kinds(kinds, chances, n_labels)
    n_tiers = np.clip(_share_out(kinds, chances, n_labels) // _LABELS_A_TIER, 1, _MOST_TIERS)

    # The tiers of a kind have equal sums of chances.
    order, totals = np.lexsort((confidences, kinds)), np.bincount(kinds, chances)
    before = np.empty(len(kinds))
    before[order] = np.cumsum(chances[order]) - chances[order] / 2
    before -= (np.cumsum(totals) - totals)[kinds]
    tiers = (before * (n_tiers / totals)[kinds]).astype(np.intp)
    strata = np.unique(kinds * _MOST_TIERS + tiers, return_inverse=True)[1]
    return strata, _share_out(strata, chances, n_labels)


def _merge_small_kinds(kinds: Indices, chances: HostArray, n_labels: int) -> Indices:
    """If the labels cannot go round, the kinds that would get too few become one."""
    totals = np.bincount(kinds, chances)
    if _LEAST_LABELS * len(totals) <= n_labels:
        return kinds
    is_large = (n_labels - _LEAST_LABELS) * totals / totals.sum() >= _LEAST_LABELS
    return np.unique(np.where(is_large[kinds], kinds, -1), return_inverse=True)[1]


def _share_out(strata: Indices, chances: HostArray, n_labels: int) -> Indices:
    """Give each stratum the least, and the rest in proportion, by Sainte-Laguë's method."""
    sizes, totals = count_by_code(strata), np.bincount(strata, chances)
    quotas = np.minimum(sizes, _LEAST_LABELS)
    for _ in range(n_labels - quotas.sum()):
        quotas[np.argmax((quotas < sizes) * totals / (quotas + 0.5))] += 1
    return np.asarray(quotas)
