"""From folded moments and settings to a fitted projection."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from .._data.subspaces import fixed_signs
from ..backends._base import Array, Backend
from ..backends._select import HOST, backend_of, move
from .components import Spectrum, patterns_of, scaled
from .moments import N_FOLDS, Folded
from .selection import SHRINKAGES, Choice, Fold, alignment_threshold, candidate_truncations, choose

MAX_SEARCHED_RANK = 1024
# With fewer independent pairs than this, folds say nothing.
MIN_PAIRS_TO_SELECT = 10
# With this many pairs the folds agree, so three are scored where eigenproblems are dear.
_PLENTY_OF_PAIRS_PER_AXIS = 20
_CHEAP_SIZE = 128
# Labels vouch for C - 1 directions, so a test that would miss this much alignment drops none.
_WEAKEST_USEFUL_ALIGNMENT = 0.2


@dataclass(frozen=True)
class Settings:
    """The estimator's parameters, checked; ``scaling`` is no longer "auto"."""

    n_components: int | str
    truncation: int | str | None
    shrinkage: float | str
    scaling: str
    from_labels: bool

    @property
    def n_folds(self) -> int:
        return N_FOLDS if "auto" in (self.n_components, self.truncation, self.shrinkage) else 1

    def most_axes(self, searched: int = MAX_SEARCHED_RANK) -> int | None:
        """Return how many axes of S may be needed; None is all of them."""
        if isinstance(self.truncation, str):
            return max(searched, 0 if isinstance(self.n_components, str) else 2 * self.n_components)
        return self.truncation


@dataclass(frozen=True)
class Projection:
    """Columns of filters and of patterns, and how they were chosen."""

    mean: Array
    filters: Array
    patterns: Array
    eigenvalues: Array
    truncation: int
    shrinkage: float
    report: dict[str, Any] | None
    is_aligned: bool

    def in_basis(self, origin: Array, basis: Array) -> Projection:
        """Return the projection of rows whose coordinates were ``(x - origin) @ basis``."""
        backend = backend_of(basis)
        mean, filters, patterns = (
            backend.asarray(basis @ backend.asarray(A, basis.dtype), backend.float64)
            for A in (self.mean, self.filters, self.patterns)
        )
        return replace(self, mean=origin + mean, filters=filters, patterns=patterns)

    def with_fixed_signs(self) -> Projection:
        signs = fixed_signs(self.filters)
        return replace(self, filters=self.filters * signs, patterns=self.patterns * signs)


def fit_projection(
    backend: Backend,
    folded: Folded,
    settings: Settings,
    rounding: float,
    mean_variance: float | None = None,
) -> Projection | None:
    """Solve, or return None if no two groups differ yet.

    ``mean_variance`` is ``tr(S)/d``; it is needed if the moments are those of a subspace.
    """
    whole = folded.whole()
    if whole is None or whole.n_groups < 2:
        return None
    xp, size = backend.xp, whole.total.shape[0]
    most = settings.most_axes() or size
    spectrum = Spectrum.of(backend, whole, most, rounding)
    if spectrum.rank == 0:
        return None
    unit = mean_variance or float(xp.linalg.trace(whole.total)) / (whole.n_rows * size)
    k = settings.n_components
    if isinstance(k, str):
        k = whole.n_groups - 1
    k = min(k, spectrum.rank)

    folds = []
    if settings.n_folds > 1 and whole.n_pairs >= MIN_PAIRS_TO_SELECT:
        is_plenty = whole.n_pairs >= _PLENTY_OF_PAIRS_PER_AXIS * size
        splits = islice(folded.splits(), 3 if is_plenty and size > _CHEAP_SIZE else None)
        folds = [Fold.of(backend, *split, most, rounding) for split in splits]
    if len(folds) > 1:
        choice = _chosen(folds, spectrum, settings, unit, k)
    else:
        choice = _by_rule(spectrum, settings, unit, k)
    if settings.n_components == "auto":
        k = max(choice.n_aligned, 1)

    eigenvalues, filters = spectrum.solve(choice.truncation, choice.shrinkage * unit, k)
    variances, axes = spectrum.variances[: choice.truncation], spectrum.axes[:, : choice.truncation]
    filters = scaled(backend, filters, eigenvalues, variances, settings.scaling)
    return Projection(
        whole.mean,
        axes @ filters,
        axes @ patterns_of(filters, variances[:, None] * filters),
        eigenvalues,
        choice.truncation,
        choice.shrinkage,
        choice.report or None,
        is_aligned=choice.n_aligned > 0,
    )


def _chosen(
    folds: list[Fold], spectrum: Spectrum, settings: Settings, unit: float, k: int
) -> Choice:
    k_is_fixed, truncations = settings.n_components != "auto", [spectrum.rank]
    shrinkages = SHRINKAGES if isinstance(settings.shrinkage, str) else (settings.shrinkage,)
    variances = move(spectrum.variances, HOST)
    if settings.from_labels and alignment_threshold(folds) > _WEAKEST_USEFUL_ALIGNMENT:
        # Too few labels to trust a cut, or a ridge near zero.
        choice = choose(
            folds, variances, truncations, shrinkages[-3:], unit=unit, k=k, k_is_fixed=True
        )
        return replace(choice, n_aligned=k)
    if settings.truncation == "auto":
        truncations = candidate_truncations(variances, k if k_is_fixed else 1)
    # Labels cap the number of components by themselves.
    partial_alignment = not k_is_fixed and not settings.from_labels
    return choose(
        folds,
        variances,
        truncations,
        shrinkages,
        unit=unit,
        k=k,
        k_is_fixed=k_is_fixed,
        partial_alignment=partial_alignment,
    )


def _by_rule(spectrum: Spectrum, settings: Settings, unit: float, k: int) -> Choice:
    """Choose without folds: every axis, a ridge of ``tr(S)/d``, and the alignments above 1/2."""
    shrinkage = 1.0 if isinstance(settings.shrinkage, str) else settings.shrinkage
    if settings.n_components == "auto" and not settings.from_labels:
        _, filters = spectrum.solve(spectrum.rank, shrinkage * unit, k)
        k = int((move(spectrum.alignments(filters), HOST) > 0.5).sum())
    return Choice(spectrum.rank, shrinkage, k, {})
