"""The three shapes that pairs come in, behind one interface for the solvers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._data.groups import Residuals, group_means
from .._data.rows import Rows, Table
from ..backends._base import Array, Indices
from ..backends._select import backend_of
from .class_folds import ClassFolds, cell_codes
from .moments import GroupFolds
from .passes import grouped_folds, paired_folds


@dataclass(frozen=True)
class TwoViews:
    """Row i of the first table goes with row i of the second."""

    tables: tuple[Table, ...]
    pooled: bool = True

    @property
    def codes(self) -> Indices:
        """The group of each row of the stacked tables."""
        return np.tile(np.arange(self.tables[0].shape[0]), 2)

    def folded(self, n_folds: int, start: int = 0) -> GroupFolds:
        return paired_folds(*self.tables, pooled=self.pooled, n_folds=n_folds, start=start)


@dataclass(frozen=True)
class _CodedRows:
    tables: tuple[Table, ...]
    # Groups are numbered by first appearance, so that folds do not depend on their names.
    codes: Indices
    pooled = True


@dataclass(frozen=True)
class IdGroups(_CodedRows):
    """Rows with one code are views of one thing; -1 marks a row with no partner."""

    def folded(self, n_folds: int, start: int = 0) -> GroupFolds:
        return grouped_folds(self.tables[0], self.codes, n_folds=n_folds, start=start)


@dataclass(frozen=True)
class ClassGroups(_CodedRows):
    """Rows with one code are of the class ``labels[code]``."""

    labels: NDArray[Any]

    def cells(self, n_folds: int) -> Indices:
        return cell_codes(self.codes, np.zeros(len(self.labels), np.intp), n_folds)

    def folded(self, n_folds: int) -> ClassFolds:
        table, cells, n_cells = self.tables[0], self.cells(n_folds), n_folds * len(self.labels)
        summary = group_means(table, cells, n_cells)
        return ClassFolds.of(Residuals(table, cells, n_cells, summary.means), summary, n_folds)


Pairs = TwoViews | IdGroups | ClassGroups


def paired_codes(codes: Indices) -> Indices:
    """Renumber the groups that have two rows or more, and give -1 to the other rows."""
    is_paired = np.bincount(codes + 1)[1:] > 1
    renumbered: Indices = np.append(np.where(is_paired, np.cumsum(is_paired) - 1, -1), -1)[codes]
    return renumbered


def partner_means(Z: Array, codes: Indices) -> Array:
    """Return, for each row, the mean of the other rows of its group; zero if it has none."""
    backend, codes = backend_of(Z), paired_codes(codes)
    groups = group_means(Rows.of(Z), codes, int(codes.max()) + 1).select(codes)
    sizes = backend.asarray(1.0 * groups.counts)[:, None]
    weights = backend.asarray((groups.counts > 1) / np.maximum(groups.counts - 1, 1))[:, None]
    return (sizes * groups.means - backend.asarray(Z, backend.float64)) * weights
