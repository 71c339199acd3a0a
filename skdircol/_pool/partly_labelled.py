"""The arguments of a fit in which only some rows have a label."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._blocks.records import stored
from .._blocks.rows import Table
from .._classify.training import LabelledRows
from .._dependence.fingerprints import ExactFingerprints, Fingerprints
from .._input.columns import read_cells
from .._input.labels import marks_no_label, read_groups, read_labels, read_weights
from .._input.partial_labels import read_partial_labels
from .._input.warn import warn
from ..backends import HostArray, Indices


@dataclass(frozen=True)
class PartlyLabelled:
    """All rows; the labelled ones and their ``positions``; and the rows ``removed`` by weight."""

    table: Table
    labelled: LabelledRows
    positions: Indices
    removed: Indices

    @classmethod
    def of(cls, table: Table, y: Any, sample_weight: Any, groups: Any) -> Self:
        n_rows = table.shape[0]
        positions, labels = _read_with_signs(y, n_rows)
        weights = read_weights(sample_weight, n_rows, rescale=False)
        removed = np.zeros(0, np.intp) if weights is None else np.flatnonzero(weights == 0)
        is_kept = ~np.isin(positions, removed)
        positions, labels = positions[is_kept], labels[is_kept]
        classes, codes = np.unique(labels, return_inverse=True)
        if len(classes) < 2:
            raise ValueError(
                f"y has {len(classes)} class among its {len(labels):,} labelled rows, and at least "
                "2 classes are needed. skdircol.labeling.rows_to_label tells which rows to label."
            )
        ids = read_groups(groups, n_rows)
        labelled = LabelledRows(
            table if len(positions) == n_rows else table.select(positions),
            classes,
            codes,
            None if weights is None else weights[positions],
            None if ids is None else read_groups(ids[positions], len(positions)),
            positions,
        )
        return cls(table, labelled, positions, removed)


@stored
@dataclass(frozen=True)
class LabelledPlaces:
    """Where the labelled rows were among the fitted ones, and the fingerprints of some of them."""

    n_rows: int
    positions: Indices
    fingerprints: Fingerprints | ExactFingerprints | None

    def are_those_of(self, table: Table) -> bool:
        """Tell whether a table seems to be the fitted one, and has unlabelled rows."""
        if not len(self.positions) < table.shape[0] == self.n_rows or self.fingerprints is None:
            return False
        n_found = self.fingerprints.count_in(table.select(self.positions))
        return n_found >= 0.9 * len(self.fingerprints)


def read_known_labels(
    y: Any, n_rows: int, classes: HostArray, name: str = "y"
) -> tuple[Indices, HostArray]:
    """`read_partial_labels` for a fitted model, of which -1 may be a class."""
    if marks_no_label(classes).any():
        return np.arange(n_rows), read_labels(y, n_rows, name=name)
    return read_partial_labels(y, n_rows, name)


def _read_with_signs(y: Any, n_rows: int) -> tuple[Indices, HostArray]:
    """If y holds only -1 and +1, nothing could be fitted unless both are classes."""
    positions, labels = read_partial_labels(y, n_rows)
    if 0 < len(labels) < n_rows and labels.dtype.kind in "if" and np.all(labels == 1):
        cells = read_cells(y, n_rows, "y")
        if cells.dtype.kind in "if" and np.all(np.abs(cells) == 1):
            warn(
                "y holds only -1 and 1, so both are taken as classes, and no row as unlabelled. "
                "If -1 means no label, label some rows of another class."
            )
            return np.arange(n_rows), read_labels(cells, n_rows)
    return positions, labels
