"""What a sample of the pairs shows: serial dependence, copies, and unlike scales."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import scipy.stats

from ..._blocks.groups import ranks_in_groups
from ..._blocks.rows import Table, rounding_unit
from ..._blocks.subspaces import column_basis
from ..._input.warn import warn
from ...backends import HOST, HostArray, Indices, move
from ..solving.components import Projection
from ..solving.selection import MIN_PAIRS_TO_SEARCH, Settings
from ..views.pairs import Pairs

_N_RUNS, _N_AXES = 4, 16
# The consecutive pairs that are summed to show slow drift.
_RUN = 8
# A lag-1 autocorrelation counts if it is this large, and this many standard errors above zero.
LEAST_AUTOCORRELATION, _DEVIATIONS = 0.3, 4.5
# The share of the pairs that may be copies, beyond those that chance makes in discrete data.
_MOST_COPIES = 0.1
# If "clearly above zero" takes more alignment than this, real components are missed.
_HIGHEST_USEFUL_THRESHOLD = 0.5


@dataclass(frozen=True)
class PairSample:
    """A few runs of consecutive pairs, on the host, and the autocorrelation found in them."""

    first: HostArray
    second: HostArray
    autocorrelation: float

    @classmethod
    def of(cls, pairs: Pairs) -> Self:
        left, right = _listed_pairs(pairs)
        size = sample_size(pairs.tables[0].shape[1])
        if len(left) > size:
            starts = np.linspace(0, len(left) - size // _N_RUNS, _N_RUNS).astype(np.intp)
            chosen = (starts[:, None] + np.arange(size // _N_RUNS)).ravel()
            left, right = left[chosen], right[chosen]
        first, second = read_on_host(pairs.tables[0], left), read_on_host(pairs.tables[-1], right)
        if not (np.all(np.isfinite(first)) and np.all(np.isfinite(second))):
            return cls(first[:0], second[:0], 0.0)  # The pass over the rows reports it.
        is_made_up = pairs.source == "neighbors"
        return cls(first, second, 0.0 if is_made_up else _autocorrelation(first - second))

    @cached_property
    def variances(self) -> HostArray:
        """The variance of each column, with a row for each view."""
        return np.stack([_column_variances(self.first), _column_variances(self.second)])

    def has_dependent_runs(self) -> bool:
        """Tell whether neighbouring pairs differ alike, along axes of any variance.

        It is keener than ``autocorrelation``, which looks at the leading axes and next rows only.
        """
        n = len(self.first) // _RUN * _RUN
        if n <= _DEVIATIONS**2:
            return False
        differences = (self.first - self.second)[:n]
        whitened = column_basis(differences - differences.mean(axis=0), 1e-5)[:, : n // 4]
        rank = whitened.shape[1]
        # Among independent rows, the runs' sums have about the squares of the rows, 1 an axis.
        sums = whitened.reshape(n // _RUN, _RUN, rank).sum(axis=1)
        return bool(np.sum(sums**2) - rank > _DEVIATIONS * (2 * (_RUN - 1) * rank / n) ** 0.5)

    def warn_of_copies(self, searches: bool) -> None:
        if len(self.first) < 10:
            return
        codes = _row_codes([*self.first, *self.second])
        first, second = np.split(codes, 2)
        # In discrete data, rows are often equal by chance. Rows of unrelated pairs show how often.
        strangers = np.roll(second, len(second) // 2)
        by_chance = np.mean(first == strangers)
        share = np.mean(first == second)
        if share > _MOST_COPIES + 10 * by_chance:
            warn(
                f"In about {share:.0%} of the pairs one view is an exact copy of the other. Copies "
                "agree along every direction, so background looks shared. Drop those pairs."
            )
        repeats, by_chance = (
            1 - len(np.unique(first * len(codes) + other)) / len(first)
            for other in (second, np.random.default_rng(0).permutation(second))
        )
        if searches and repeats > _MOST_COPIES + 10 * by_chance:
            warn(
                f"At least {repeats:.0%} of the pairs are exact copies of other pairs, so held-out "
                "pairs were also fitted and look too well aligned. Drop the copies, or give them "
                "the fold id of their original."
            )

    def warn_of_units(self, shrinkage: float, rounding: float, *, separate: bool) -> None:
        """Warn if rounding or the ridge, which the largest columns set, drowns most columns."""
        if len(self.first) < 4:
            return
        variances = self.variances.sum(axis=0)
        if not variances.any():
            return
        typical = np.quantile(variances[variances > 0], 0.5, method="lower")
        floor = (40 * rounding + 1e-12) * variances.max()
        if typical < max(floor, 1e-3 * min(shrinkage, 1.0) * variances.mean()):
            warn(
                f"Column {variances.argmax()} of X{' and X_pos, side by side,' * separate} varies "
                f"{(variances.max() / typical) ** 0.5:.0e} times as much as a typical one, which "
                "hides what the others share. If the columns are in different units, standardise "
                "them first."
            )


def warn_of_faults(
    pairs: Pairs, sample: PairSample, settings: Settings, fitted: Projection, *, is_batch: bool
) -> None:
    """Warn of all that makes a fit misleading. A later batch may bring the pairs that one lacks."""
    if pairs.source not in ("y", "neighbors"):
        sample.warn_of_copies(settings.searches and pairs.folds is None)
    sample.warn_of_units(
        fitted.choice.shrinkage, rounding_unit(*pairs.tables), separate=pairs.separate
    )
    if is_batch and settings.searches and sample.autocorrelation:
        warn(
            f"Consecutive pairs are correlated (about {sample.autocorrelation:.2f}), but "
            "partial_fit takes them to be independent, so 'auto' may keep components that are not "
            "shared. Call fit, which allows for it, or fix the parameters."
        )
    _warn_of_count(settings, fitted, is_batch, pairs.folds is not None)


def sample_size(n_features: int) -> int:
    """Return how many rows a sample has: about 2¹⁸ values, but 128 rows unless they are huge."""
    return min(1024, max(2**18 // n_features, min(128, 2**22 // n_features), _N_RUNS))


def read_on_host(table: Table, rows: Indices) -> HostArray:
    return np.asarray(move(table.take(rows), HOST), float)


def leading_axes(A: HostArray) -> HostArray:
    """Return a few of the top right singular vectors of A, roughly; none that is mere rounding."""
    span = A @ np.random.default_rng(0).standard_normal((A.shape[1], min(_N_AXES, *A.shape)))
    for _ in range(2):
        span = A @ (A.T @ np.linalg.qr(span)[0])
    _, values, axes = np.linalg.svd(np.linalg.qr(span)[0].T @ A, full_matrices=False)
    return np.asarray(axes[: max(1, np.count_nonzero(values > 1e-5 * values[0]))].T)


def _warn_of_count(settings: Settings, fitted: Projection, is_batch: bool, has_folds: bool) -> None:
    choice, asked, k = fitted.choice, settings.n_components, fitted.filters.shape[1]
    is_weak = choice.report is None or choice.report["threshold"] > _HIGHEST_USEFUL_THRESHOLD
    if is_batch and is_weak:
        return
    if asked not in ("auto", k) and not is_batch:
        ranked = "X" if settings.narrower_width is None else "the covariance between X and X_pos"
        warn(f"n_components={asked} is capped at the rank of {ranked}, {k}.")
    elif choice.n_shared is None:
        if settings.searches:
            warn(
                f"There are too few pairs to choose from: 'auto' needs {MIN_PAIRS_TO_SEARCH}"
                f"{', and pairs inside two of the folds' if has_folds else ''}. The components are "
                "untested. Bring more pairs, or set n_components, truncation and shrinkage."
            )
    elif asked != "auto":
        if choice.n_shared < (1 if is_weak else k):
            warn(
                f"n_components={asked} exceeds what the views share: only {choice.n_shared} "
                "component(s) align clearly on held-out pairs. Ask for fewer, or use 'auto'."
            )
    elif choice.n_shared == 0:
        kept = "the best one is kept" if k == 1 else f"{k} are kept all the same"
        warn(
            f"No component is clearly shared by the views; {kept}. Check the pairs, or bring more."
        )
    elif is_weak and settings.source != "y" and settings.scaling != "signal":
        assert choice.report is not None
        warn(
            "There are too few independent pairs to choose n_components well: one that aligns less "
            f"than {choice.report['threshold']:.2f} is missed. Set n_components, or use "
            "scaling='signal', which needs no cut."
        )


def _listed_pairs(pairs: Pairs) -> tuple[Indices, Indices]:
    """Return the rows of some pairs that share no row, in the order of the data."""
    groups = pairs.groups
    if len(pairs.tables) == 2 or groups.max() < 0:
        return groups[groups >= 0], groups[groups >= 0]
    order, ranks = np.argsort(groups, kind="stable"), ranks_in_groups(groups)
    sizes = np.bincount(groups + 1)[groups + 1] * (groups >= 0)
    # List one pair of each group, or all its pairs if the folds would cut through it: only then
    # does the dependence among a group's own rows matter.
    n_listed = sizes // 2 if pairs.is_cut_in_runs() else np.minimum(sizes // 2, 1)
    left = np.flatnonzero(ranks < n_listed)
    return left, order[np.argsort(order)[left] + n_listed[left]]


def _autocorrelation(differences: HostArray) -> float:
    """Return the largest lag-1 autocorrelation along the leading axes, or 0 if none is clear.

    What the views share cancels in their differences, so rows that are merely sorted by class show
    none. It is taken on ranks, so that a few adjacent outliers show none either.
    """
    n = len(differences)
    if n <= _DEVIATIONS**2:
        return 0.0
    centred = differences - differences.mean(axis=0)
    ranks = scipy.stats.rankdata(centred @ leading_axes(centred), axis=0) - (n + 1) / 2
    lagged = np.sum(ranks[1:] * ranks[:-1], axis=0) / np.maximum(np.sum(ranks**2, axis=0), 1)
    largest = float(lagged.max())
    return largest if largest > max(LEAST_AUTOCORRELATION, _DEVIATIONS / n**0.5) else 0.0


def _column_variances(A: HostArray) -> HostArray:
    # Less one row, so that a constant column has a variance of exactly 0.
    centred = A - A[0]
    centred -= centred.mean(axis=0)
    return np.asarray(np.einsum("ij,ij->j", centred, centred) / len(A))


def _row_codes(rows: list[HostArray]) -> Indices:
    """Number the rows so that equal ones share a number."""
    seen: dict[int, int] = {}
    return np.array([seen.setdefault(hash(row.tobytes()), len(seen)) for row in rows], np.intp)
