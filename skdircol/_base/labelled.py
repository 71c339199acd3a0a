"""The first step of every fit on labels: reading the rows, and finding which are dependent."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy.sparse

from .._blocks.groups import GroupMeans, count_groups, group_means
from .._blocks.rows import Table
from .._dependence.copies import Copies
from .._dependence.groups import are_distinct, find_groups
from .._input.labels import read_groups, read_weights
from ..backends import Array, HostArray, Indices, Mask


@dataclass(frozen=True)
class LabelledRows:
    """Rows, the sorted classes, and for each row its class's code, its weight and its group.

    Code -1 leaves a row out. ``weights`` and ``groups`` are None if each row counts as one.
    ``positions`` are the rows' places in the user's X. ``keys`` order the rows by their values.
    Rows with several labels are all of one class, and have ``tags``: a sparse boolean matrix.
    """

    table: Table
    classes: HostArray
    codes: Indices
    positions: Indices
    weights: HostArray | None = None
    groups: Indices | None = None
    keys: HostArray | None = None
    tags: Any = None

    @classmethod
    def read(
        cls,
        table: Table,
        classes: HostArray,
        codes: Indices,
        sample_weight: Any = None,
        groups: Any = None,
    ) -> Self:
        """Read the other arguments of a fit. A row of weight 0 gets the code -1."""
        weights = read_weights(sample_weight, len(codes), rescale=False)
        codes = codes if weights is None else np.where(weights > 0, codes, -1)
        ids = read_groups(groups, len(codes))
        return cls(table, classes, codes, np.arange(len(codes)), weights, ids)

    @cached_property
    def is_single(self) -> Mask:
        """For each class, whether it is one row or one group, and so cannot be left out."""
        return np.asarray(count_groups(self.codes, self.groups, len(self.classes)) == 1)

    @cached_property
    def targets(self) -> Any:
        """What ridge regression fits: the tags, or else a sparse matrix with a 1 for each class."""
        if self.tags is not None:
            return self.tags
        return scipy.sparse.eye_array(len(self.classes), dtype=bool, format="csr")[self.codes]

    def means(self) -> GroupMeans:
        return group_means(self.table, self.codes, len(self.classes), self.weights)

    def select(self, rows: Indices) -> Self:
        """Return the rows at some rising places."""
        if len(rows) == len(self.codes):
            return self
        return replace(
            self,
            table=self.table.select(rows),
            codes=self.codes[rows],
            positions=self.positions[rows],
            weights=None if self.weights is None else self.weights[rows],
            groups=None if self.groups is None else self.groups[rows],
            keys=None if self.keys is None else self.keys[rows],
            tags=None if self.tags is None else self.tags[rows],
        )

    def without_unused(self) -> Self:
        """Drop the rows of code -1, and the classes that then have none."""
        rows = self.select(np.flatnonzero(self.codes >= 0))
        present, codes = np.unique(rows.codes, return_inverse=True)
        if len(present) < 2:
            raise ValueError(
                f"y has {len(present)} class among its {len(codes):,} rows with a label and a "
                "weight, and at least 2 classes are needed. skdircol.labeling.rows_to_label tells "
                "which rows to label."
            )
        return replace(rows, classes=self.classes[present], codes=codes)


def merge_and_group(rows: LabelledRows, origin: Array = None) -> tuple[LabelledRows, Copies]:
    """Find the groups, and merge each set of copies into one row with their total weight.

    Also return the copies, which are sought about ``origin``.
    """
    copies = Copies.of(rows.table, rows.codes, origin)
    groups = find_groups(rows.table, rows.codes, rows.groups, copies)
    return merge_copies(rows, copies, groups), copies


def merge_copies(rows: LabelledRows, copies: Copies, groups: Indices) -> LabelledRows:
    """The last step of `merge_and_group`, for a caller that needs the groups before the merge."""
    totals = np.bincount(copies.firsts, rows.weights, len(groups)).astype(float)
    kept = np.flatnonzero((totals > 0) & (rows.codes >= 0))
    merged = replace(rows, weights=totals, groups=groups, keys=copies.points[:, 0]).select(kept)
    return replace(merged, groups=None) if are_distinct(groups[kept]) else merged
