"""Choosing the truncation, the shrinkage and the number of components on held-out pairs.

``benchmarks/pca/auto.py --ablate`` takes each rule out in turn, and shows what it is worth.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Literal

import numpy as np

from ...backends import Backend, HostArray
from ..views.moments import N_FOLDS, Split
from .chance import axes_align_overall, beats_chance, n_aligned_axes, n_aligned_components
from .components import Choice
from .held_out import HeldOutFolds, Trial

SHRINKAGES = (0.0, 0.01, 0.1, 1.0, 10.0)
SIGNAL_SHRINKAGES = (0.03, 0.1, 0.3, 1.0, 3.0)
# A component is "clearly shared" if its held-out alignment is this many standard errors above 0.
CLEARLY = 3.0
# Drop components below this share of the best one's alignment: they are mostly background.
SHARE_OF_BEST = 0.4
# A count above this share of what the folds can test says that the pairs, not the signal, ran out.
NEARLY_ALL = 0.85
# A fall of the spectrum by this factor is a candidate truncation.
GAP = 2.0
# Two candidates are tied if their alignments differ by less than about 1 / n_pairs a component.
# With few pairs that would be a real loss, so it has a cap.
TIE, _WIDEST_TIE = 1.0, 0.005
# With class labels, keep all C - 1 components unless the test can detect this alignment.
WEAKEST_USEFUL_ALIGNMENT = 0.2

MIN_PAIRS_TO_SEARCH = 10
MAX_SEARCHED_AXES = 1024
# With this many pairs for each of many axes, the folds agree and a ridge hardly matters.
_PLENTY_OF_PAIRS_PER_AXIS, _MANY_AXES = 20, 128

# A truncation and a shrinkage.
Candidate = tuple[int, float]
# How a candidate is scored: "count" if the number of components is to be found, "alignment" if all
# are kept, and "separation" for scaling="signal".
Goal = Literal["count", "alignment", "separation"]


@dataclass(frozen=True)
class Settings:
    """The estimator's parameters, checked, and the source of its pairs.

    ``narrower_width`` is that of the narrower view, if the two have different columns.
    """

    n_components: int | str
    truncation: int | str | None
    shrinkage: float | str
    scaling: str
    source: str
    robust: bool | str = False
    narrower_width: int | None = None

    @property
    def separate(self) -> bool:
        """Whether the views came with different columns, even if they are side by side now."""
        return self.narrower_width is not None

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
    n_fold_ids: int

    @property
    def ridge_scale(self) -> float:
        """With fewer rows than features, the variance lies in fewer axes, and each has more."""
        return max(1.0, self.n_features / self.n_rows)

    @property
    def has_plenty_of_pairs(self) -> bool:
        n_axes, n_pairs = len(self.variances), self.n_rows - self.n_groups
        is_independent = self.autocorrelation is None
        return is_independent and _MANY_AXES < n_axes <= n_pairs / _PLENTY_OF_PAIRS_PER_AXIS


def choose(overview: Overview, splits: Iterable[Split], settings: Settings) -> Choice:
    """Settle every parameter that is "auto". ``splits`` is read only as far as it is needed."""
    n_axes, n_pairs = len(overview.variances), overview.n_rows - overview.n_groups
    k = overview.n_groups - 1 if isinstance(settings.n_components, str) else settings.n_components
    k, folds = min(k, n_axes, settings.narrower_width or k), None
    if settings.searches and n_pairs >= MIN_PAIRS_TO_SEARCH:
        unit = overview.trace / overview.n_features
        scored = islice(splits, 2 if overview.has_plenty_of_pairs else None)
        folds = HeldOutFolds.of(overview.backend, scored, n_axes, unit, overview.rounding)
    if folds is None:
        choice = _without_search(overview, settings, k)
    else:
        choice = _search(overview, settings, folds, k)
    if settings.n_components == "auto" and settings.scaling == "signal":
        return replace(choice, least_alignment=0.0)
    if settings.separate:
        # A solution lies in both views only if the axes hold some of each, and then it aligns.
        truncation = choice.truncation if choice.n_shared else n_axes
        return replace(choice, truncation=truncation, least_alignment=choice.least_alignment or 0.0)
    return choice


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
    shrinkage = settings.shrinkage
    if isinstance(shrinkage, str):
        shrinkage = 0.1 if settings.scaling == "signal" else 1.0
        shrinkage = (0.3 if settings.source == "neighbors" else shrinkage) * overview.ridge_scale
    is_counted = settings.n_components == "auto" and settings.source != "y"
    return Choice(len(overview.variances), shrinkage, k, 0.5 if is_counted else None)


def _grid(
    overview: Overview, settings: Settings, k: int, has_few_labels: bool
) -> tuple[Goal, list[int], list[float]]:
    """Return how candidates are scored, and the truncations and shrinkages to try."""
    is_counted, truncations = settings.n_components == "auto", [len(overview.variances)]
    goal: Goal
    if settings.scaling == "signal":
        goal, ladder = "separation", list(SIGNAL_SHRINKAGES)
    elif has_few_labels:  # so few rows need a ridge, so skip the two least
        goal, ladder = "alignment", list(SHRINKAGES[2:])
    else:
        goal, ladder = "count" if is_counted else "alignment", list(SHRINKAGES)
        if settings.truncation == "auto":
            truncations = candidate_truncations(overview.variances, 1 if is_counted else k)
    if not isinstance(settings.shrinkage, str):
        return goal, truncations, [settings.shrinkage]
    return goal, truncations, [rung * overview.ridge_scale for rung in ladder]


def _search(overview: Overview, settings: Settings, folds: HeldOutFolds, k: int) -> Choice:
    """Try candidates with up to k components on the held-out pairs, and count what is shared."""
    from_labels = settings.source == "y"
    has_few_labels = from_labels and CLEARLY * folds.standard_error > WEAKEST_USEFUL_ALIGNMENT
    goal, truncations, shrinkages = _grid(overview, settings, k, has_few_labels)
    trials: dict[Candidate, Trial] = {}

    def candidates_at(s: int) -> list[Candidate]:
        # With no ridge and more axes than pairs, the views match exactly and rounding decides.
        is_safe = s <= min(folds.n_training_rows - folds.n_training_groups)
        return [(s, ridge) for ridge in shrinkages if ridge > 0 or is_safe]

    def try_out(candidates: list[Candidate]) -> None:
        new = sorted(set(candidates) - set(trials))
        trials.update(zip(new, folds.trials(new, k, goal == "separation"), strict=True))

    # First each truncation with its least ridge, and each ridge with all the axes.
    path = [candidate for s in truncations for candidate in candidates_at(s)[:1]]
    path = path or [(truncations[0], 0.0)]
    try_out(path if overview.has_plenty_of_pairs else path + candidates_at(truncations[-1]))
    n_supported = _n_supported(trials, folds, overview.n_fold_ids) if overview.n_fold_ids else k
    # Fisher's transform keeps the threshold below 1 when pairs are few.
    threshold = math.tanh(CLEARLY * _standard_error(trials, folds, overview.autocorrelation))
    best = max(float(trial.held_out.mean(axis=0).max()) for trial in trials.values())
    cutoff = max(threshold, SHARE_OF_BEST * best * (goal == "count" and not from_labels))
    judge = _Judge(goal, folds.standard_error, n_supported, threshold, cutoff)
    # Then each ridge at the best truncation.
    try_out(candidates_at(judge.pick(path, trials)[0]))
    chosen = judge.pick(sorted(trials), trials)
    report = judge.report(chosen, trials) | {"autocorrelation": overview.autocorrelation or 0.0}

    n_shared, held_out = 0, trials[chosen].held_out[:, :n_supported]
    is_clear = beats_chance(held_out.mean(axis=0), folds.standard_error, folds.group_size)
    # Held-out pairs miss a weak signal that all the training axes together may show.
    if is_clear or axes_align_overall(folds):
        # With too few labels to test each component, all count as shared if any does.
        n_vouched = min(k, overview.n_groups - 1)
        n_shared = n_vouched if has_few_labels else _count_above(held_out, threshold)
    if goal != "count":
        return Choice(*chosen, k, None, n_shared, report)
    n_kept, n_testable = judge.n_kept(trials[chosen]), folds.n_training_groups.min() - 1
    # A count that fills the folds goes on to what only all the pairs determine.
    if settings.scaling == "denoise" and n_shared and n_kept >= NEARLY_ALL * n_testable:
        return Choice(*chosen, min(k, n_supported), 0.0, n_shared, report)
    # The room that is left for the held-out ids' own directions may be more than they fill.
    return Choice(*chosen, n_kept, 0.0 if overview.n_fold_ids else None, n_shared, report)


@dataclass(frozen=True)
class _Judge:
    """Scores candidates. ``threshold`` is "clearly above zero"; the count stops at ``cutoff``.

    No count goes past ``n_supported``.
    """

    goal: Goal
    error: float
    n_supported: int
    threshold: float
    cutoff: float

    def n_kept(self, trial: Trial) -> int:
        return max(1, _count_above(trial.held_out[:, : self.n_supported], self.cutoff))

    def scores(self, trial: Trial) -> HostArray:
        """Return the score on each fold."""
        if self.goal == "separation":
            return trial.separation
        if self.goal == "alignment":
            return np.asarray(trial.held_out.mean(axis=1))
        # Sum over the kept components only, so that the noise of the others stays out of the score.
        return np.asarray((trial.held_out[:, : self._n_summed(trial)] - self.cutoff).sum(axis=1))

    def pick(self, candidates: list[Candidate], trials: dict[Candidate, Trial]) -> Candidate:
        """Among those tied with the best, take the least truncation, and then its best ridge."""
        means = {c: round(float(self.scores(trials[c]).mean()), 9) for c in candidates}
        best = max(candidates, key=means.__getitem__)
        if self.goal == "separation":
            # With few pairs the separation overrates large ridges, so a tie goes to the least.
            slack = TIE * self.error * abs(means[best])
            return min(c for c in candidates if means[c] >= means[best] - slack)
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
        }

    def _n_summed(self, trial: Trial) -> int:
        return self.n_kept(trial) if self.goal == "count" else 1


def _standard_error(
    trials: dict[Candidate, Trial], folds: HeldOutFolds, autocorrelation: float | None
) -> float:
    """Return that of a mean held-out alignment between unrelated views."""
    if autocorrelation is None:
        return folds.standard_error
    # The formula for the error takes pairs to be independent, so measure it between folds too.
    # Each fold also trains the others, which about doubles the variance of their mean.
    spread = 2 * np.median([_variance_between_folds(trial.held_out) for trial in trials.values()])
    return math.sqrt(max(folds.standard_error**2 * variance_inflation(autocorrelation), spread))


def _n_supported(trials: dict[Candidate, Trial], folds: HeldOutFolds, n_fold_ids: int) -> int:
    """Return how many components the training pairs show to be shared.

    A new batch's offset is in both views, so every direction aligns on held-out batches, even one
    that was fitted to noise.
    """
    sizes = folds.n_training_rows, folds.n_training_groups
    counts = [n_aligned_components(trial.training, s, *sizes) for (s, _), trial in trials.items()]
    count = max(n_aligned_axes(folds), *counts)
    # The final fit also has the held-out ids, each of which may bring a direction of its own.
    n_folds = min(n_fold_ids, N_FOLDS)
    return max(1, round(count + min(n_fold_ids / n_folds, (count + 1) / (n_folds - 1))))


def _count_above(held_out: HostArray, level: float) -> int:
    """Return the best cut, so that one unlucky component does not hide those after it."""
    return int(np.argmax(np.cumsum([0.0, *(held_out.mean(axis=0) - level)])))


def _variance_between_folds(held_out: HostArray) -> float:
    """Return the variance of a mean alignment, averaged over the leading components."""
    leading = held_out[:, :10]
    variances = leading.var(axis=0, ddof=1)[leading.any(axis=0)]
    return float(variances.mean()) / len(held_out) if len(variances) else 0.0
