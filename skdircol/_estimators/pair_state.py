"""What PCA++ and PCA+ keep beside their public attributes."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._input.labels import positions_in, with_new_labels
from .._moments.class_views import ClassFolds, cell_codes
from .._moments.pairs import ClassGroups, Pairs
from .._moments.records import ON_HOST, moved, stored
from .._moments.rows import rounding_unit
from .._moments.sketch import MAX_RESUMABLE_VALUES, GroupSketch
from .._moments.view_moments import Folded, GroupFolds
from ..backends._base import Array


@stored
@dataclass(frozen=True)
class Origin:
    """The mean in full precision: ``mean_`` may be float32, which is coarse far from zero."""

    point: Array


@stored
@dataclass(frozen=True)
class PairState:
    """The moments of each fold or, for pairs from y, a sketch of each class in each fold.

    A class weighs by its final size, so its scatter cannot join the others' until the end.
    """

    source: str
    pooled: bool
    n_folds: int
    rounding: float
    folds: GroupFolds | None = None
    labels: NDArray[Any] | None = field(default=None, metadata=ON_HOST)
    sketch: GroupSketch | None = None

    @property
    def n_groups(self) -> int:
        return 0 if self.folds is None else self.folds.n_groups

    def folded(self) -> Folded:
        if self.folds is not None:
            return self.folds
        assert self.sketch is not None
        return ClassFolds.of(self.sketch.residuals(), self.sketch.summary, self.n_folds)

    def updated(self, source: str, pairs: Pairs) -> PairState:
        """Return the state after one more batch, on that batch's backend."""
        if (source, pairs.pooled) != (self.source, self.pooled):
            raise ValueError(
                f"Earlier pairs came from {self.source} with pool_views={self.pooled}, and these "
                f"from {source} with pool_views={pairs.pooled}. All batches must agree."
            )
        table, n_folds = pairs.tables[0], self.n_folds
        old = moved(self, table.backend)
        same = source, self.pooled, n_folds, max(self.rounding, rounding_unit(*pairs.tables))
        if not isinstance(pairs, ClassGroups):
            folds = pairs.folded(n_folds, start=self.n_groups)
            return PairState(*same, folds=folds if old.folds is None else old.folds.merge(folds))
        labels = with_new_labels(
            pairs.labels[:0] if old.labels is None else old.labels, pairs.labels
        )
        sketch = old.sketch or GroupSketch.empty(table.backend, 0, table.shape[1])
        cells = np.arange(len(labels) * n_folds)
        sketch = sketch.select(np.where(cells < len(sketch.factors), cells, -1))
        earlier_counts = sketch.summary.counts.reshape(-1, n_folds).sum(axis=1)
        codes = cell_codes(positions_in(labels, pairs.labels)[pairs.codes], earlier_counts, n_folds)
        return PairState(*same, labels=labels, sketch=sketch.updated(table, codes))


def resumable_state(source: str, pairs: Pairs, folded: Folded, n_folds: int) -> PairState | None:
    """Return what lets ``partial_fit`` go on from ``fit``, if that is small."""
    (n_rows, d), rounding = pairs.tables[0].shape, rounding_unit(*pairs.tables)
    if isinstance(folded, GroupFolds):
        is_small = 2 * n_folds * d**2 <= MAX_RESUMABLE_VALUES
        return PairState(source, pairs.pooled, n_folds, rounding, folded) if is_small else None
    if n_rows * d > MAX_RESUMABLE_VALUES:
        return None
    return PairState(source, pairs.pooled, n_folds, rounding).updated(source, pairs)
