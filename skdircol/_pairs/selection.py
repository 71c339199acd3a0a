"""Choosing the truncation, the shrinkage and the number of components on held-out pairs.

``benchmarks/pca/auto.py --ablate`` takes each rule out in turn, and shows what it is worth.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from ..backends import Backend, HostArray
from .components import Choice
from .held_out import HeldOutFolds, Trial
from .moments import N_FOLDS, Split

SHRINKAGES = (0.0, 0.01, 0.1, 1.0, 10.0)
SIGNAL_SHRINKAGES = (0.03, 0.1, 0.3, 1.0, 3.0)
# A component is "clearly shared" if its held-out alignment is this many standard errors above 0.
CLEARLY = 3.0
# Whitening weighs all components alike, so those far weaker than the best would drown it.
SHARE_OF_BEST = 0.4
# A fall of the spectrum by this factor is a candidate truncation.
GAP = 2.0
# Candidates are tied if they differ by less than one pair's worth of alignment a component.
# With few pairs that would be a real loss, so it has a cap.
TIE, _WIDEST_TIE = 1.0, 0.005
# Labels vouch for C - 1 directions, so a test that would miss this much alignment drops none.
WEAKEST_USEFUL_ALIGNMENT = 0.2

MIN_PAIRS_TO_SEARCH = 10
MAX_SEARCHED_AXES = 1024
# With this many pairs for each of many axes, the folds agree and a ridge hardly matters.
_PLENTY_OF_PAIRS_PER_AXIS, _MANY_AXES = 20, 128

Candidate = tuple[int, float]


@dataclass(frozen=True)
class Settings:
    """The estimator's parameters, checked, and the source of its pairs."""

    n_components: int | str
    truncation: int | str | None
    shrinkage: float | str
    scaling: str
    source: str

    @property
    def searches(self) -> bool:
        """Whether to hold pairs out. Neighbours align by construction, so that tests nothing."""
        is_auto = "auto" in (self.n_components, self.truncation, self.shrinkage)
        return is_auto and self.source != "neighbors"

    @property
    def n_folds(self) -> int:
        return N_FOLDS if self.searches else 1

    def most_axes(self, searched: int = MAX_SEARCHED_AXES) -> int | None:
        """Return how many axes of S may be needed; None is all of them."""
        if isinstance(self.truncation, str):
            return max(searched, 0 if isinstance(self.n_components, str) else 2 * self.n_components)
        return self.truncation


@dataclass(frozen=True)
class Overview:
    """What the choice needs to know of all the pairs. ``variances`` are the top ones of S."""

    backend: Backend
    variances: HostArray
    trace: float
    n_features: int
    n_rows: int
    n_groups: int
    rounding: float
    autocorrelation: float | None

    @property
    def ridge_scale(self) -> float:
        """With fewer rows than features, the variance lies in fewer axes, and each has more."""
        return max(1.0, self.n_features / self.n_rows)


def choose(overview: Overview, splits: Iterable[Split], settings: Settings) -> Choice:
    """Settle every parameter that is "auto". ``splits`` is read only as far as it is needed."""
    n_axes, n_pairs = len(overview.variances), overview.n_rows - overview.n_groups
    k = overview.n_groups - 1 if isinstance(settings.n_components, str) else settings.n_components
    k, folds = min(k, n_axes), None
    is_plenty = overview.autocorrelation is None and (
        _MANY_AXES < n_axes <= n_pairs / _PLENTY_OF_PAIRS_PER_AXIS
    )
    if settings.searches and n_pairs >= MIN_PAIRS_TO_SEARCH:
        unit = overview.trace / overview.n_features
        scored = islice(splits, 2 if is_plenty else None)
        folds = HeldOutFolds.of(overview.backend, scored, n_axes, unit, overview.rounding)
    if folds is None:
        return _without_search(overview, settings, k)
    return _search(folds, overview, settings, k, is_plenty)


def candidate_truncations(variances: HostArray, least: int) -> list[int]:
    """Return ranks in a geometric series, those after which the spectrum halves, and the last."""
    ranks, s = {len(variances)}, least
    while s < len(variances) / (1.2 if s > 64 else 1):
        ranks.add(s)
        s = max(s + 1, round(s * (1.25 if s < 64 else 2)))
    gaps = np.flatnonzero(variances[:-1] > GAP * variances[1:]) + 1
    return sorted(ranks.union(gaps[gaps >= least].tolist()))


def variance_inflation(autocorrelation: float) -> float:
    """Return how much a lag-1 autocorrelation widens the variance of a chance correlation."""
    return (1 + autocorrelation**2) / (1 - autocorrelation**2)


def _without_search(overview: Overview, settings: Settings, k: int) -> Choice:
    is_signal = settings.scaling == "signal"
    shrinkage = settings.shrinkage
    if isinstance(shrinkage, str):
        shrinkage = 0.3 if settings.source == "neighbors" else 0.1 if is_signal else 1.0
        shrinkage *= overview.ridge_scale
    least_alignment = None
    if settings.n_components == "auto" and (is_signal or settings.source != "y"):
        least_alignment = 0.0 if is_signal else 0.5
    return Choice(len(overview.variances), shrinkage, k, least_alignment)


def _search(
    folds: HeldOutFolds, overview: Overview, settings: Settings, k: int, is_plenty: bool
) -> Choice:
    is_signal, from_labels = settings.scaling == "signal", settings.source == "y"
    has_few_labels = from_labels and CLEARLY * folds.standard_error > WEAKEST_USEFUL_ALIGNMENT
    counts = settings.n_components == "auto" and not is_signal and not has_few_labels
    truncations = [len(overview.variances)]
    if settings.truncation == "auto" and not is_signal and not has_few_labels:
        truncations = candidate_truncations(overview.variances, 1 if counts else k)
    ladder = SIGNAL_SHRINKAGES if is_signal else SHRINKAGES[2 * has_few_labels :]
    shrinkages = [rung * overview.ridge_scale for rung in ladder]
    if not isinstance(settings.shrinkage, str):
        shrinkages = [settings.shrinkage]

    def candidates_at(s: int) -> list[Candidate]:
        # With no ridge and more axes than pairs, the views match exactly and rounding decides.
        return [(s, ridge) for ridge in shrinkages if ridge > 0 or s <= folds.n_training_pairs]

    # First each truncation with its least ridge, and each ridge with all the axes.
    path = [candidate for s in truncations for candidate in candidates_at(s)[:1]]
    path = path or [(truncations[0], 0.0)]
    first = sorted({*path, *([] if is_plenty else candidates_at(truncations[-1]))})
    trials = dict(zip(first, folds.trials(first, k, is_signal), strict=True))
    judge = _Judge.of(list(trials.values()), folds, overview.autocorrelation, counts, settings)
    # Then each ridge at the best truncation.
    second = [c for c in candidates_at(judge.pick(path, trials)[0]) if c not in trials]
    trials |= zip(second, folds.trials(second, k, is_signal), strict=True)
    chosen = judge.pick(sorted(trials), trials)

    held_out = trials[chosen].held_out
    choice = Choice(*chosen, k, report=judge.report(chosen, trials))
    choice = replace(choice, n_shared=_count_above(held_out, judge.threshold))
    if counts:
        return replace(choice, n_components=max(1, _count_above(held_out, judge.cutoff)))
    if has_few_labels:
        choice = replace(choice, n_shared=min(k, overview.n_groups - 1))
    keeps_all = is_signal and settings.n_components == "auto"
    return replace(choice, least_alignment=0.0) if keeps_all else choice


@dataclass(frozen=True)
class _Judge:
    """Scores candidates. ``threshold`` is "clearly above zero"; the count stops at ``cutoff``."""

    error: float
    threshold: float
    cutoff: float
    autocorrelation: float
    counts: bool
    is_signal: bool

    @classmethod
    def of(
        cls,
        trials: list[Trial],
        folds: HeldOutFolds,
        autocorrelation: float | None,
        counts: bool,
        settings: Settings,
    ) -> _Judge:
        error = folds.standard_error
        if autocorrelation is not None:
            # No formula knows what the rows of a trial or a subject share, but the folds show it.
            # Each fold also trains the others, which about doubles the variance of their mean.
            spread = 2 * np.median([_variance_between_folds(trial.held_out) for trial in trials])
            error = math.sqrt(max(error**2 * variance_inflation(autocorrelation), spread))
        # Fisher's transform keeps the threshold below 1 when pairs are few.
        cutoff = threshold = math.tanh(CLEARLY * error)
        if counts and settings.source != "y":
            best = max(float(trial.held_out.mean(axis=0).max()) for trial in trials)
            cutoff = max(threshold, SHARE_OF_BEST * best)
        is_signal = settings.scaling == "signal"
        return cls(
            folds.standard_error, threshold, cutoff, autocorrelation or 0.0, counts, is_signal
        )

    def scores(self, trial: Trial) -> HostArray:
        """Return the score on each fold."""
        if self.is_signal:
            return trial.separation
        if not self.counts:
            return np.asarray(trial.held_out.mean(axis=1))
        # Summing the kept components only leaves the noise of all the others out of the score.
        return np.asarray((trial.held_out[:, : self._n_summed(trial)] - self.cutoff).sum(axis=1))

    def pick(self, candidates: list[Candidate], trials: dict[Candidate, Trial]) -> Candidate:
        """Among those tied with the best, take the least truncation, and then its best ridge."""
        means = {c: round(float(self.scores(trials[c]).mean()), 9) for c in candidates}
        best = max(candidates, key=means.__getitem__)
        if self.is_signal:
            # With few pairs the separation overrates large ridges, so a tie goes to the least.
            return min(c for c in candidates if means[c] >= means[best] - self._slack(means[best]))
        slack = min(TIE * self.error**2, _WIDEST_TIE) * self._n_summed(trials[best])
        s = min(c[0] for c in candidates if means[c] >= means[best] - slack)
        return max((c for c in candidates if c[0] == s), key=means.__getitem__)

    def report(self, chosen: Candidate, trials: dict[Candidate, Trial]) -> dict[str, Any]:
        candidates = sorted(trials)
        table = np.array([self.scores(trials[candidate]) for candidate in candidates])
        gaps = table - table[np.argmax(table.mean(axis=1))]
        return {
            "truncations": np.array([candidate[0] for candidate in candidates]),
            "shrinkages": np.array([candidate[1] for candidate in candidates]),
            "scores": table.mean(axis=1),
            "std_errors": gaps.std(axis=1, ddof=1) / math.sqrt(table.shape[1]),
            "chosen": candidates.index(chosen),
            "training_alignment": trials[chosen].training.mean(axis=0)[: chosen[0]],
            "held_out_alignment": trials[chosen].held_out.mean(axis=0)[: chosen[0]],
            "threshold": self.threshold,
            "cutoff": self.cutoff,
            "autocorrelation": self.autocorrelation,
        }

    def _n_summed(self, trial: Trial) -> int:
        return max(1, _count_above(trial.held_out, self.cutoff)) if self.counts else 1

    def _slack(self, separation: float) -> float:
        return TIE * self.error * abs(separation)


def _count_above(held_out: HostArray, level: float) -> int:
    """Return the best cut, so that one unlucky component does not hide those after it."""
    return int(np.argmax(np.cumsum([0.0, *(held_out.mean(axis=0) - level)])))


def _variance_between_folds(held_out: HostArray) -> float:
    """Return the variance of a mean alignment, averaged over the leading components."""
    leading = held_out[:, :10]
    variances = leading.var(axis=0, ddof=1)[leading.any(axis=0)]
    return float(variances.mean()) / len(held_out) if len(variances) else 0.0
