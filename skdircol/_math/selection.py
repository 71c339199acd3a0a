"""Choosing the truncation, the shrinkage and the number of components on held-out pairs."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .held_out import Fold

SHRINKAGES = (0.0, 0.01, 0.1, 1.0, 10.0)
# "Clearly above zero", in standard errors of the alignment of unrelated views.
_CLEARLY = 3.0
_N_GAPS = 5
_LARGEST_CHEAP_RANK = 200


@dataclass(frozen=True)
class Choice:
    """The settings chosen, and the report that estimators keep as ``selection_``."""

    truncation: int
    shrinkage: float
    n_aligned: int
    report: dict[str, Any]


def candidate_truncations(variances: NDArray[Any], least: int) -> list[int]:
    """Return ranks in a geometric series, and those after which the spectrum drops most."""
    ranks, s = {len(variances)}, least
    while s < len(variances) / (1.2 if s > 64 else 1):
        ranks.add(s)
        s = max(s + 1, round(s * (1.2 if s < 64 else 1.6)))
    drops = variances[:-1] / variances[1:]
    gaps = [rank for rank in (np.argsort(-drops) + 1).tolist() if rank >= least]
    return sorted(ranks.union(rank for rank in gaps[:_N_GAPS] if drops[rank - 1] > 1.25))


def alignment_threshold(folds: list[Fold]) -> float:
    """Return the mean held-out alignment that counts as clearly above zero."""
    return _CLEARLY * math.sqrt(sum(fold.null_variance for fold in folds)) / len(folds)


def choose(
    folds: list[Fold],
    variances: NDArray[Any],
    truncations: list[int],
    shrinkages: Iterable[float],
    *,
    unit: float,
    k: int,
    k_is_fixed: bool,
    net: bool = False,
) -> Choice:
    """Take the smallest truncation whose score is within one standard error of the best.

    ``variances`` is the spectrum of all pairs, ``unit`` the ridge of shrinkage 1, and ``k`` the
    number of components or its cap. ``net`` guards the count against signals that are smeared.
    """
    threshold = alignment_threshold(folds)
    tried: dict[tuple[int, float], NDArray[Any]] = {}

    def scores(candidate: tuple[int, float]) -> NDArray[Any]:
        if candidate not in tried:
            s, shrinkage = candidate
            tried[candidate] = np.stack(
                [fold.alignments(s, shrinkage * unit, k, net=net) for fold in folds], 1
            )
        held_out = tried[candidate][1]
        if k_is_fixed:
            return np.asarray(held_out.mean(axis=1))
        # Counting aligned components only keeps the noise of all the others out of the score.
        return np.asarray((held_out[:, : max(n_aligned(held_out), 1)] - threshold).sum(axis=1))

    def n_aligned(held_out: NDArray[Any]) -> int:
        """Return the best cut, so that one unlucky component does not hide those after it."""
        return int(np.argmax(np.cumsum([0.0, *(held_out.mean(axis=0) - threshold)])))

    ladder, rung, record = list(shrinkages), 0, -math.inf
    for s in truncations:
        # Large ranks are dear. There the search climbs from no ridge or the last rank's best, and
        # as a larger rank wants more ridge, it steps down only for a rank that leads.
        rungs = set(range(len(ladder))) if s <= _LARGEST_CHEAP_RANK else {0, rung}
        while True:
            by_rung = {i: round(scores((s, ladder[i])).mean(), 9) for i in sorted(rungs)}
            rung = max(by_rung, key=by_rung.__getitem__)
            record = max(record, by_rung[rung])
            steps = (-1, 1) if by_rung[rung] == record else (1,)
            untried = {rung + step for step in steps}.intersection(range(len(ladder))) - rungs
            if not untried:
                break
            rungs |= untried

    candidates = sorted(tried)
    table = np.array([scores(candidate) for candidate in candidates])
    means = table.mean(axis=1)
    errors = (table - table[np.argmax(means)]).std(axis=1, ddof=1) / math.sqrt(len(folds))
    # A gain of 1/n a component is what an axis of pure noise can bring, however steady it looks.
    n_summed = 1 if k_is_fixed else max(n_aligned(tried[candidates[np.argmax(means)]][1]), 1)
    errors = np.maximum(errors, n_summed * (threshold / _CLEARLY) ** 2)
    close = np.flatnonzero(means >= means.max() - errors - 1e-9)
    rank = _cut([candidates[i][0] for i in close], variances)
    chosen = max((i for i in close if candidates[i][0] == rank), key=lambda i: round(means[i], 9))
    s, shrinkage = candidates[chosen]
    training, held_out = tried[s, shrinkage].mean(axis=1)[:, :s]
    report = {
        "truncations": np.array([candidate[0] for candidate in candidates]),
        "shrinkages": np.array([candidate[1] for candidate in candidates]),
        "scores": means,
        "std_errors": errors,
        "chosen": int(chosen),
        "training_alignment": training,
        "held_out_alignment": held_out,
        "threshold": threshold,
    }
    return Choice(s, shrinkage, n_aligned(tried[s, shrinkage][1]), report)


def _cut(ranks: list[int], variances: NDArray[Any]) -> int:
    """Return the least rank, or one just after it at which the spectrum halves.

    An outlier adds a strong axis that the folds without it lack, so they ask for too few axes.
    """
    least = min(ranks)
    near = [rank for rank in ranks if rank <= least + max(2, least // 4) and rank < len(variances)]
    drops = {rank: variances[rank - 1] / variances[rank] for rank in near}
    return max((rank for rank in near if drops[rank] > 2), key=drops.__getitem__, default=least)
