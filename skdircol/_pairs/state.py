"""What PCA++ and PCA+ keep beside their public attributes."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from .._base.estimators import keeps_resume_state, require_resumable
from .._blocks.groups import ranks_in_groups
from .._blocks.records import ON_HOST, move_record, stored
from .._blocks.rows import rounding_unit
from .._blocks.sketch import GroupSketch
from .._input.labels import positions_in, with_new_labels
from ..backends import HostArray
from .solving.selection import Settings
from .solving.side_by_side import SideBySide
from .solving.solvers import require_feature_memory
from .views.moments import Folded, GroupFolds
from .views.pairs import Pairs, class_folds, growing_runs
from .views.passes import cell_folds


@stored
@dataclass(frozen=True)
class PairState:
    """The moments of each fold or, for pairs from y, a sketch of each class in each fold.

    A class weighs by its final size, so its scatter cannot join the others' until the end. The
    moments of views with different columns are in the ``layout`` of the first batch.
    ``autocorrelation`` is the largest that a batch showed, or None if none did. The runs that
    are held out then span batches, as those within a small batch would be too short.
    """

    source: str
    pooled: bool
    n_folds: int
    rounding: float
    folds: GroupFolds | None = None
    labels: HostArray | None = field(default=None, metadata=ON_HOST)
    sketch: GroupSketch | None = None
    layout: SideBySide | None = None
    autocorrelation: float | None = None

    @property
    def n_groups(self) -> int:
        return 0 if self.folds is None else self.folds.n_groups

    def for_saving(self, resumable: bool) -> Self | None:
        """All of this state is for ``partial_fit``, so it is saved whole or not at all."""
        return self if resumable else None

    def folded(self) -> tuple[SideBySide | None, Folded]:
        """Return the layout and the moments that one fit on all the batches would have."""
        if self.folds is None:
            assert self.sketch is not None
            return None, cell_folds(self.sketch.residuals(), self.sketch.summary, self.n_folds)
        return (None, self.folds) if self.layout is None else self.layout.refitted(self.folds)

    def with_batch(self, pairs: Pairs, folds_needed: int) -> Self:
        """Return the state after one more batch, on that batch's backend."""
        source = pairs.source
        if self.n_folds < folds_needed:
            raise ValueError(
                "partial_fit cannot choose a parameter that is 'auto' now, as the earlier pairs "
                "were fitted with fixed ones and so kept no folds. Fix the parameters again, or "
                "refit."
            )
        if (source, pairs.pooled) != (self.source, self.pooled):
            raise ValueError(
                f"Earlier pairs came from {self.source} with pool_views={self.pooled}, and these "
                f"from {source} with pool_views={pairs.pooled}. All batches must agree."
            )
        table, n_folds = pairs.tables[0], self.n_folds
        rounding = max(self.rounding, rounding_unit(*pairs.tables))
        autocorrelation = max(self.autocorrelation or 0.0, pairs.autocorrelation or 0.0) or None
        old = move_record(self, table.backend)
        old = replace(old, rounding=rounding, autocorrelation=autocorrelation)
        if pairs.labels is None:
            is_cut = pairs.cuts_groups(n_folds)  # only the moments of whole groups merge
            if autocorrelation and (self.n_groups or is_cut):
                pairs = replace(pairs, folds=growing_runs(self.n_groups + pairs.groups.clip(0)))
            elif is_cut:
                pairs = replace(pairs, folds=None)
            folds = pairs.folded(n_folds, start=self.n_groups)
            assert isinstance(folds, GroupFolds)
            return replace(old, folds=folds if old.folds is None else old.folds.merge(folds))
        known = pairs.labels[:0] if old.labels is None else old.labels
        labels = with_new_labels(known, pairs.labels)
        sketch = old.sketch or GroupSketch.empty(table.backend, 0, table.shape[1])
        cells = np.arange(len(labels) * n_folds)
        sketch = sketch.select(np.where(cells < len(sketch.factors), cells, -1))
        earlier_counts = sketch.summary.counts.reshape(-1, n_folds).sum(axis=1)
        classes = positions_in(labels, pairs.labels)[pairs.groups]
        if autocorrelation and earlier_counts.any():
            dealt = growing_runs(earlier_counts[classes] + ranks_in_groups(classes))
        elif pairs.folds is None:
            dealt = class_folds(classes, earlier_counts, n_folds)
        else:
            dealt = pairs.folds
        codes = classes * n_folds + dealt % n_folds
        return replace(old, labels=labels, sketch=sketch.updated(table, codes))


def state_after_fit(
    pairs: Pairs,
    folded: Folded | None,
    settings: Settings,
    resumable: Any,
    layout: SideBySide | None,
) -> PairState | None:
    """Return what lets ``partial_fit`` go on. ``folded`` is None if fit solved in a subspace."""
    (n_rows, d), rounding = pairs.tables[0].shape, rounding_unit(*pairs.tables)
    n_folds = settings.n_folds
    n_values = n_rows * d if pairs.source == "y" else 2 * n_folds * d**2
    if not keeps_resume_state(resumable, math.inf if folded is None else n_values):
        return None
    state = PairState(pairs.source, pairs.pooled, n_folds, rounding, layout=layout)
    if isinstance(folded, GroupFolds):
        return replace(state, folds=folded, autocorrelation=pairs.autocorrelation or None)
    if folded is None:  # the solver that was checked holds no such matrices
        require_feature_memory(pairs, settings, n_folds)
    return state.with_batch(pairs, n_folds)


def require_state(state: PairState | None, resumable: Any, solver: str | None, d: int) -> None:
    """Refuse a further batch if the earlier fit, by this solver, left nothing to go on from."""
    if state is None and solver in ("samples", "iterative") and keeps_resume_state(resumable):
        raise ValueError(
            f"partial_fit cannot extend this fit: it used solver={solver!r}, which does not form "
            f"the {d:,} x {d:,} covariances that partial_fit goes on from. Refit with "
            "resumable=True, which forms them too. If they are too large for memory, call fit on "
            "all the rows at once."
        )
    require_resumable(resumable, state is not None)
