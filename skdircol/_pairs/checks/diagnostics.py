"""What a sample of the pairs shows: serial dependence, equal views, and unlike scales."""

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
from ..views.pairs import Pairs, sample_size

_N_RUNS, _N_AXES = 4, 16
# The consecutive pairs that are summed to show slow drift.
_RUN = 8
# A lag-1 autocorrelation counts if it is this large, and this many standard errors above zero.
LEAST_AUTOCORRELATION, _DEVIATIONS = 0.3, 4.5
# The share of the pairs whose views may be equal, beyond those that chance makes in discrete data.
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
        # The dependence among a group's own rows matters only if the folds would cut through it.
        left, right = listed_pairs(pairs, all_of_them=pairs.is_cut_in_runs())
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


def warn_of_data(pairs: Pairs, sample: PairSample, settings: Settings, shrinkage: float) -> None:
    """Warn of views that are equal, and of a column that hides the others."""
    first, second = sample.first, sample.second
    if len(first) >= 10 and pairs.source not in ("y", "neighbors"):
        # In discrete data, rows are often equal by chance. Rows of unrelated pairs show how often.
        strangers = np.roll(second, len(second) // 2, axis=0)
        share, by_chance = (np.all(first == other, axis=1).mean() for other in (second, strangers))
        if share > _MOST_COPIES + 10 * by_chance:
            warn(
                f"In about {share:.0%} of the pairs one view is an exact copy of the other. Copies "
                "agree along every direction, so background looks shared. Drop those pairs."
            )
    if len(first) < 4 or not sample.variances.any():
        return
    # The largest columns set both the rounding and the ridge, which may drown the typical one.
    variances = sample.variances.sum(axis=0)
    typical = np.quantile(variances[variances > 0], 0.5, method="lower")
    floor = (40 * rounding_unit(*pairs.tables) + 1e-12) * variances.max()
    if typical < max(floor, 1e-3 * min(shrinkage, 1.0) * variances.mean()):
        views = "X and X_pos, side by side," if settings.separate else "X"
        warn(
            f"Column {variances.argmax()} of {views} varies "
            f"{(variances.max() / typical) ** 0.5:.0e} times as much as a typical one, which hides "
            "what the others share. If the columns are in different units, standardise them first."
        )


def warn_of_count(
    pairs: Pairs, settings: Settings, fitted: Projection, *, expects_more: bool
) -> None:
    """Warn if the held-out pairs do not support the components. Few are no fault if more come."""
    report, n_shared, k = fitted.choice.report, fitted.choice.n_shared, fitted.filters.shape[1]
    is_weak = report is None or report["threshold"] > _HIGHEST_USEFUL_THRESHOLD
    if not settings.searches or (is_weak and expects_more):
        return
    is_counted = settings.n_components == "auto"
    # Few pairs lose components only where each one must pass the threshold.
    is_cut = is_counted and settings.source != "y" and settings.scaling != "signal"
    if n_shared is not None and n_shared < (1 if is_counted or is_weak else k):
        finding = (
            "No component is clearly shared by the views"
            if is_counted
            else f"n_components={settings.n_components} exceeds what the views share: only "
            f"{n_shared} component(s) align clearly"
        )
        warn(f"{finding} on held-out pairs, and the fit keeps {k}. Check the pairs, or bring more.")
    elif report is None or (is_weak and is_cut):
        needed = f"{MIN_PAIRS_TO_SEARCH}{', inside two of the folds' * bool(pairs.n_fold_ids)}"
        limit = (
            f"it needs {needed}, so the components are untested"
            if report is None
            else f"a component that aligns less than {report['threshold']:.2f} is missed"
        )
        warn(
            f"There are too few independent pairs for 'auto' to choose from: {limit}. Bring more "
            "pairs, or set n_components, truncation and shrinkage."
        )


def read_on_host(table: Table, rows: Indices) -> HostArray:
    return np.asarray(move(table.take(rows), HOST), float)


def leading_axes(A: HostArray) -> HostArray:
    """Return a few of the top right singular vectors of A, roughly; none that is mere rounding."""
    span = A @ np.random.default_rng(0).standard_normal((A.shape[1], min(_N_AXES, *A.shape)))
    for _ in range(2):
        span = A @ (A.T @ np.linalg.qr(span)[0])
    _, values, axes = np.linalg.svd(np.linalg.qr(span)[0].T @ A, full_matrices=False)
    return np.asarray(axes[: max(1, np.count_nonzero(values > 1e-5 * values[0]))].T)


def listed_pairs(pairs: Pairs, *, all_of_them: bool) -> tuple[Indices, Indices]:
    """Return the rows of disjoint pairs, in the order of the data: all, or one of each group."""
    groups = pairs.groups
    if len(pairs.tables) == 2 or groups.max() < 0:
        return groups[groups >= 0], groups[groups >= 0]
    order, ranks = np.argsort(groups, kind="stable"), ranks_in_groups(groups)
    sizes = np.bincount(groups + 1)[groups + 1] * (groups >= 0)
    n_listed = sizes // 2 if all_of_them else np.minimum(sizes // 2, 1)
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
