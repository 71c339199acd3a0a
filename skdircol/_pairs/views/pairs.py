"""Pairs of views, and the folds in which they are held out."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..._blocks.groups import Residuals, count_by_code, evenly_spread, group_means, ranks_in_groups
from ..._blocks.rows import Rows, Table
from ...backends import Array, HostArray, Indices, Mask, backend_of
from .moments import N_FOLDS, Folded
from .passes import cell_folds, grouped_folds, paired_folds


@dataclass(frozen=True)
class Pairs:
    """Views of the same instances: two tables that match row by row, or one table of groups.

    ``groups`` numbers the instance that each row shows by first appearance, so that folds do not
    depend on names; -1 marks an id that has no partner. For pairs from y, ``labels`` has the class
    of each group. ``folds`` has each row's fold, or is None to deal the rows by position.
    ``autocorrelation`` is None if the pairs are taken to be independent. ``n_fold_ids`` is 0
    unless the user gave the folds. ``separate`` tells that two tables have different columns.
    """

    source: str
    tables: tuple[Table, ...]
    groups: Indices
    pooled: bool = True
    labels: HostArray | None = None
    folds: Indices | None = None
    autocorrelation: float | None = None
    n_fold_ids: int = 0
    separate: bool = False

    @property
    def n_rows(self) -> int:
        return len(self.tables) * len(self.groups)

    @property
    def n_features(self) -> int:
        """The columns to solve in: those of both views, if each has its own."""
        return sum(table.shape[1] for table in self.tables[: 1 + self.separate])

    def dealt(self, n_folds: int, start: int = 0) -> Indices:
        """Return the fold of each row; ``start`` groups came in earlier batches."""
        if self.folds is not None:
            return self.folds % n_folds
        if self.labels is not None:
            return class_folds(self.groups, np.zeros(len(self.labels), np.intp), n_folds)
        return fold_of(start + self.groups, n_folds)

    def cuts_groups(self, n_folds: int) -> bool:
        """Tell whether the rows of a group are spread over the folds."""
        if self.labels is not None:
            return True
        if self.folds is None or len(self.tables) == 2:
            return False
        is_paired = self.groups >= 0
        cells = (self.groups * n_folds + self.dealt(n_folds))[is_paired]
        return bool(len(np.unique(cells)) > self.groups.max() + 1)

    def folded(self, n_folds: int, start: int = 0) -> Folded:
        """Read the rows, and return the moments of each fold."""
        table, folds = self.tables[0], self.dealt(n_folds, start)
        if len(self.tables) == 2:
            return paired_folds(table, self.tables[1], folds, n_folds, pooled=self.pooled)
        if not self.cuts_groups(n_folds):
            return grouped_folds(table, self.groups, folds, n_folds)
        if self.groups.min() < 0:
            return self.without_single_rows().folded(n_folds)
        cells = self.groups * n_folds + folds
        n_cells = n_folds * (int(self.groups.max()) + 1)
        summary = group_means(table, cells, n_cells)
        return cell_folds(Residuals(table, cells, n_cells, summary.means), summary, n_folds)

    def select(self, is_kept: Mask) -> Self:
        """Return the pairs among some rows."""
        if is_kept.all():
            return self
        rows = np.flatnonzero(is_kept)
        groups = self.groups[rows]
        if self.labels is None:
            groups = np.arange(len(rows)) if len(self.tables) == 2 else paired_codes(groups)
        return replace(
            self,
            tables=tuple(table.select(rows) for table in self.tables),
            groups=groups,
            folds=None if self.folds is None else self.folds[rows],
        )

    def without_single_rows(self) -> Self:
        """Return the rows that have a partner. NaN in any other is refused all the same."""
        is_paired = paired_codes(self.groups) >= 0
        if len(self.tables) == 2 or is_paired.all():
            return self
        single = self.tables[0].select(np.flatnonzero(~is_paired))
        single.reduce(Rows.check_values, lambda *_: None)
        return self.select(is_paired)

    def is_cut_in_runs(self) -> bool:
        """Tell whether a fold of consecutive rows takes a part of each group, not whole groups.

        So it is for classes, and for ids that recur throughout, such as the time points of trials.
        """
        if self.labels is not None or len(self.tables) == 2:
            return self.labels is not None
        rows = np.flatnonzero(self.groups >= 0)
        rows = rows[np.argsort(self.groups[rows], kind="stable")]
        sizes = np.bincount(self.groups[rows])
        spans = rows[np.cumsum(sizes) - 1] - rows[np.cumsum(sizes) - sizes]
        return bool(np.median(sizes) >= 2 * N_FOLDS and np.median(spans) > len(self.groups) / 2)

    def in_runs(self, autocorrelation: float) -> Self:
        """Hold out runs of consecutive rows, unless the user has set the folds."""
        folds = self.folds
        if folds is None and self.is_cut_in_runs():
            sizes = np.bincount(self.groups + 1)[self.groups + 1]
            folds = N_FOLDS * ranks_in_groups(self.groups) // sizes
        elif folds is None:
            folds = N_FOLDS * self.groups // (self.groups.max() + 1)
        return replace(self, folds=folds, autocorrelation=autocorrelation)


def sample_size(n_features: int) -> int:
    """Return how many rows the checks read: about 2¹⁸ values, but 128 rows unless they are huge."""
    return min(1024, max(2**18 // n_features, min(128, 2**22 // n_features), 4))


def fold_of(positions: Indices, n_folds: int) -> Indices:
    """Deal groups to folds evenly, in an order that no period in the data can match."""
    return (evenly_spread(positions) * n_folds).astype(np.intp)


def growing_runs(positions: Indices) -> Indices:
    """Deal a series of unknown length in runs: one to each fold whenever its length doubles."""
    return (N_FOLDS * np.log2(positions + 1)).astype(np.intp) % N_FOLDS


def class_folds(codes: Indices, earlier_counts: Indices, n_folds: int) -> Indices:
    """Deal each class's rows to the folds in twos, going on from those of earlier batches."""
    ranks = ranks_in_groups(codes) + earlier_counts[codes]
    return np.asarray((codes + ranks // 2) % n_folds)


def paired_codes(codes: Indices) -> Indices:
    """Renumber the groups that have two rows or more, and give -1 to the other rows."""
    is_paired = count_by_code(codes) > 1
    renumbered = np.where(is_paired, np.cumsum(is_paired) - 1, -1)
    return np.append(renumbered, -1)[codes]


def partner_means(Z: Array, codes: Indices) -> Array:
    """Return, for each row, the mean of the other rows of its group; zero if it has none."""
    backend, codes = backend_of(Z), paired_codes(codes)
    groups = group_means(Rows.of(Z), codes, int(codes.max()) + 1).select(codes)
    sizes = backend.asarray(1.0 * groups.counts)[:, None]
    weights = backend.asarray((groups.counts > 1) / np.maximum(groups.counts - 1, 1))[:, None]
    return (sizes * groups.means - backend.asarray(Z, backend.float64)) * weights
