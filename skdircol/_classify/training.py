"""How much each training row counts in kernel ridge regression, and which go out together."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from .._blocks.groups import count_units, group_sizes, ranks_in_groups
from .._blocks.rows import Table
from .._dependence.copies import Copies
from .._input.labels import read_classes, read_groups, read_labels, read_weights
from .._input.warn import warn
from ..backends import HostArray, Indices, Mask

# Toward its class's total, a row counts as at most so many typical ones. Otherwise one message
# that is given a thousand times would leave the class's other rows no weight.
_HEAVIEST = 10
# Leaving out a group takes a solve of its size.
MOST_IN_A_GROUP = 3000


@dataclass(frozen=True)
class LabelledRows:
    """Rows with their sorted classes, and for each row its code, weight and group.

    ``positions`` are their places in the user's X, if they are not all of its rows.
    """

    table: Table
    classes: HostArray
    codes: Indices
    weights: HostArray | None = None
    groups: Indices | None = None
    positions: Indices | None = None

    @classmethod
    def of(cls, table: Table, y: Any, sample_weight: Any, groups: Any) -> Self:
        """Read the arguments of a fit, and leave out the rows of weight 0."""
        n_rows = table.shape[0]
        weights = read_weights(sample_weight, n_rows, rescale=False)
        ids, kept = read_groups(groups, n_rows), None
        if weights is not None and not weights.all():
            kept = np.flatnonzero(weights)
            table, y, weights = table.select(kept), read_labels(y, n_rows)[kept], weights[kept]
            ids = None if ids is None else ids[kept]
        return cls(table, *read_classes(y, table.shape[0]), weights, ids, kept)


@dataclass(frozen=True)
class TrainingRows:
    """For each row of a table: its class, its weight, and perhaps its group.

    A copy would vouch for its original when that is left out. So it has the code -1, and its
    weight has gone to the original.
    """

    codes: Indices
    weights: HostArray
    groups: Indices | None = None

    @classmethod
    def of(
        cls,
        codes: Indices,
        copies: Copies,
        weights: HostArray | None = None,
        groups: Indices | None = None,
    ) -> Self:
        totals = np.bincount(copies.groups, weights, minlength=len(codes))
        codes = np.where(totals > 0, codes, -1)
        if groups is not None and np.bincount(groups[codes >= 0]).max() > MOST_IN_A_GROUP:
            warn(
                f"A group of over {MOST_IN_A_GROUP:,} rows is left out in parts, so probabilities "
                "and sets may be too sure on new groups. Fit on fewer rows of each group."
            )
            parts = ranks_in_groups(np.where(codes >= 0, groups, -1)) // MOST_IN_A_GROUP
            groups = np.unique(groups * len(codes) + parts, return_inverse=True)[1]
        return cls(codes, totals, groups)

    def select(self, rows: Indices) -> Self:
        groups = None if self.groups is None else self.groups[rows]
        return type(self)(self.codes[rows], self.weights[rows], groups)

    @cached_property
    def sizes(self) -> Indices:
        return group_sizes(self.codes)

    @cached_property
    def capped_weights(self) -> HostArray:
        by_class = np.lexsort((self.weights, self.codes))[-self.sizes.sum() :]
        medians = self.weights[by_class[np.cumsum(self.sizes) - (self.sizes + 1) // 2]]
        return np.asarray(np.minimum(self.weights, _HEAVIEST * medians[self.codes]))

    @cached_property
    def roots(self) -> HostArray:
        """The root of each row's weight in the loss. Classes weigh the same, and a row about 1."""
        totals = group_sizes(self.codes, weights=self.capped_weights)
        return np.asarray(np.sqrt(self.weights * (self.sizes.mean() / totals)[self.codes]))

    @cached_property
    def is_single(self) -> Mask:
        """For each class, whether it is one row or one group, and so cannot be left out."""
        return np.asarray(count_units(self.codes, self.groups) == 1)
