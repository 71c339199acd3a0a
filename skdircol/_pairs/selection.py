"""Choosing the truncation, the shrinkage and the number of components on held-out pairs."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._data.subspaces import orthonormalised
from ..backends._base import Array, Backend
from ..backends._select import HOST, move
from .components import Spectrum, alignments
from .moments import ViewMoments


@dataclass(frozen=True)
class Fold:
    """A training spectrum, and the held-out moments on its axes."""

    spectrum: Spectrum
    total: Array
    shared: Array
    n_groups: int
    n_pairs: int
    n_training_pairs: int

    @classmethod
    def of(
        cls,
        backend: Backend,
        training: ViewMoments,
        held_out: ViewMoments,
        most: int,
        rounding: float,
    ) -> Fold:
        spectrum = Spectrum.of(backend, training, most, rounding)
        # About the training mean: a small fold's own mean would take alignment away.
        held_out = held_out.about(training)
        total, shared = (
            spectrum.axes.T @ (S @ spectrum.axes) for S in (held_out.total, held_out.shared)
        )
        return cls(spectrum, total, shared, held_out.n_groups, held_out.n_pairs, training.n_pairs)

    @property
    def null_variance(self) -> float:
        """The variance of a held-out alignment between unrelated views."""
        return 2 * self.n_groups / ((self.n_groups + self.n_pairs) * self.n_pairs)

    def alignments(
        self, truncation: int, ridge: float, k: int, *, partial_alignment: bool
    ) -> NDArray[Any]:
        """Return the training and held-out alignment of k components, padded with zeros."""
        result = np.zeros((2, k))
        if self.spectrum.rank:
            _, filters = self.spectrum.solve(truncation, ridge, k)
            training = move(self.spectrum.alignments(filters), HOST)
            can_smear = 2 * truncation > self.n_training_pairs
            held_out = (
                self._partial_alignments(filters)
                if partial_alignment and can_smear
                else self._alignments(filters)
            )
            result[:, : len(training)] = training, held_out
        return result

    def _alignments(self, filters: Array) -> NDArray[Any]:
        s = filters.shape[0]
        return np.asarray(move(alignments(filters, self.total[:s, :s], self.shared[:s, :s]), HOST))

    def _partial_alignments(self, filters: Array) -> NDArray[Any]:
        """Judge each component by what it adds, on the held-out views, to those before it.

        With few pairs for the axes, one signal can be smeared over many components.
        """
        backend, (s, k) = self.spectrum.backend, filters.shape
        xp, total = backend.xp, self.total[:s, :s]
        # More regressors than this would leave too little of the fold.
        n_first = min(k, max(1, min(self.n_groups, self.n_pairs) // 2))
        first = filters[:, :n_first]
        inner = first.T @ (total @ first)
        # The jitter admits components that are constant, or alike, on this fold.
        jitter = float(xp.finfo(inner.dtype).eps) ** 0.75 * float(xp.linalg.trace(inner)) or 1.0
        first = orthonormalised(
            backend,
            first,
            inner + jitter * xp.eye(n_first, dtype=inner.dtype, device=backend.device),
        )
        if n_first < k:
            rest = filters[:, n_first:]
            first = xp.concat([first, rest - first @ ((total @ first).T @ rest)], axis=1)
        partial_alignment = np.clip(self._alignments(first), -1, 1)
        # By chance, each regressor also takes a degree of freedom, from between or within groups.
        shares = np.stack([1 + partial_alignment, 1 - partial_alignment]) / 2
        regressors = shares * (np.arange(k) < n_first)
        lost = (np.cumsum(regressors, axis=1) - regressors) / np.maximum(
            [[self.n_groups], [self.n_pairs]], 2
        )
        between, within = shares / (1 - lost)
        return np.asarray((between - within) / (between + within))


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
    partial_alignment: bool = False,
) -> Choice:
    """Take the smallest truncation whose score is within one standard error of the best.

    ``variances`` is the spectrum of all pairs, ``unit`` the ridge of shrinkage 1, and ``k`` the
    number of components or its cap. ``partial_alignment`` counts each signal once.
    """
    threshold = alignment_threshold(folds)
    tried: dict[tuple[int, float], NDArray[Any]] = {}

    def scores(candidate: tuple[int, float]) -> NDArray[Any]:
        if candidate not in tried:
            s, shrinkage = candidate
            tried[candidate] = np.stack(
                [
                    fold.alignments(s, shrinkage * unit, k, partial_alignment=partial_alignment)
                    for fold in folds
                ],
                1,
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
