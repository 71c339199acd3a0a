"""What an estimator has learnt of its classes, from one fit or from batches.

The type of a state's ``spread`` says whether it gives bounds, and whether it can take a batch::

    fit           -> NoMoments, FinalMoments or ResumableMoments
    with_batch    NoMoments stays; PendingMoments and ResumableMoments -> PendingMoments
    with_moments  PendingMoments -> ResumableMoments
    without_rows  PendingMoments and ResumableMoments -> FinalMoments
"""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from .._base.estimators import as_result, require_resumable
from .._blocks.groups import GroupMeans, group_means
from .._blocks.records import ON_HOST, move_record, stored
from .._blocks.rows import Table, rounding_unit
from .._blocks.sketch import GroupSketch
from .._bounds.debias import debias_moments
from .._bounds.moments import ClassMoments
from .._input.labels import (
    format_labels,
    positions_in,
    read_labels,
    read_weights,
    warn_of_unlabelled,
    with_new_labels,
)
from ..backends import HOST, Backend, HostArray, Indices, backend_of
from .moments import class_moments, estimate_moments, require_class_memory, select_classes


@stored
@dataclass(frozen=True)
class NoMoments:
    """Centroids only, as with ``bound=None``. They can always take a batch."""


@stored
@dataclass(frozen=True)
class FinalMoments:
    """Moments alone. They cannot take a batch, as they are taken about the present means."""

    moments: ClassMoments


@stored
@dataclass(frozen=True)
class PendingMoments:
    """A sketch of the rows. Its moments are worked out on first use, so that batches stay cheap."""

    sketch: GroupSketch


@stored
@dataclass(frozen=True)
class ResumableMoments:
    """Moments, and the sketch from which another batch goes on."""

    moments: ClassMoments
    sketch: GroupSketch


Spread = NoMoments | FinalMoments | PendingMoments | ResumableMoments


@dataclass(frozen=True)
class LabelledRows:
    """Rows with the code of their class among ``classes``; -1 for a row of weight 0.

    ``declared`` is whether the user has fixed the classes.
    """

    table: Table
    classes: HostArray
    codes: Indices
    weights: HostArray | None
    declared: bool = False

    @classmethod
    def of(cls, table: Table, classes: HostArray, codes: Indices, sample_weight: Any) -> Self:
        weights = read_weights(sample_weight, len(codes), rescale=False)
        codes = codes if weights is None else np.where(weights > 0, codes, -1)
        return cls(table, classes, codes, weights)

    def means(self) -> GroupMeans:
        return group_means(self.table, self.codes, len(self.classes), self.weights)


@stored
@dataclass(frozen=True)
class ClassState:
    """The classes, their means, and what is known of their spread.

    ``rounding`` is the relative error of the coarsest rows so far. ``declared`` is whether the user
    has fixed the classes, so that no batch may bring another.
    """

    classes: HostArray = field(metadata=ON_HOST)
    summary: GroupMeans
    spread: Spread
    rounding: float
    debias: bool
    n_rows: int
    declared: bool = False

    @classmethod
    def of_fit(cls, rows: LabelledRows, bounds: bool, debias: bool, resumable: bool) -> Self:
        table, codes, weights, summary = rows.table, rows.codes, rows.weights, rows.means()
        spread: Spread = NoMoments()
        if bounds:
            moments = estimate_moments(table, codes, summary, weights, debias=debias)
            spread = FinalMoments(moments)
            if resumable:
                spread = ResumableMoments(moments, GroupSketch.of(table, codes, summary, weights))
        return cls(rows.classes, summary, spread, rounding_unit(table), debias, len(codes))

    @classmethod
    def before_batches(cls, table: Table) -> Self:
        empty = GroupSketch.empty(table.backend, 0, table.shape[1])
        return cls(np.empty(0), empty.summary, PendingMoments(empty), 0.0, False, 0)

    @property
    def counts(self) -> HostArray:
        return self.summary.counts

    def attributes(self, table: Table, y: Any) -> dict[str, Any]:
        """Return the fitted attributes of an estimator with this state, where its input lives."""
        is_on_host = table.backend is table.input_backend is HOST
        return {
            "_state": self if is_on_host else move_record(self, table.input_backend),
            "classes_": backend_of(y).asarray(self.classes),
            "class_counts_": table.input_backend.asarray(self.counts.copy()),
            "centroids_": as_result(self.summary.means, table),
        }

    def require_resumable(self, resumable: Any, *, bounds: bool) -> None:
        """Refuse a further batch, if the rows so far did not leave what it needs."""
        if bounds and isinstance(self.spread, NoMoments):
            raise ValueError(
                "partial_fit cannot add bounds to a fit with bound=None, which kept centroids "
                "only. Set bound=None again, or refit."
            )
        if self.n_rows:
            require_resumable(resumable, not (bounds and isinstance(self.spread, FinalMoments)))

    def read_batch(
        self, table: Table, y: Any, declared: Any, sample_weight: Any = None, *, bounds: bool
    ) -> LabelledRows:
        """Number a batch's labels among all classes. ``declared`` is the user's list, or None."""
        labels = read_labels(y, table.shape[0])
        is_declared = self.declared or declared is not None
        classes = self._classes_with(labels, declared)
        codes = positions_in(classes, labels)
        if np.any(codes < 0):
            unknown = format_labels(np.unique(labels[codes < 0]))
            raise ValueError(f"y has labels that are not in classes: {unknown}.")
        if not is_declared:
            warn_of_unlabelled(classes, codes)
        name = "classes" if is_declared else "y"
        require_class_memory(table, len(classes), self.n_rows + len(codes), bounds, name)
        return replace(LabelledRows.of(table, classes, codes, sample_weight), declared=is_declared)

    def with_batch(self, batch: LabelledRows, *, bounds: bool, debias: bool) -> Self:
        table, earlier = batch.table, positions_in(self.classes, batch.classes)
        spread: Spread = NoMoments()
        if bounds and isinstance(self.spread, PendingMoments | ResumableMoments):
            sketch = move_record(self.spread.sketch, table.backend).select(earlier)
            sketch = sketch.updated(table, batch.codes, batch.weights)
            summary, spread = sketch.summary, PendingMoments(sketch)
        else:
            summary = move_record(self.summary, table.backend).select(earlier).merge(batch.means())
        rounding, n_rows = max(rounding_unit(table), self.rounding), self.n_rows + table.shape[0]
        merged = ClassState(
            batch.classes, summary, spread, rounding, debias, n_rows, batch.declared
        )
        return replace(self, **vars(merged))

    def with_moments(self, backend: Backend) -> Self:
        """Work out the moments on the given backend, if they are pending."""
        if not isinstance(self.spread, PendingMoments):
            return self
        sketch = move_record(self.spread.sketch, backend)
        moments = class_moments(sketch.residuals(), sketch.summary, self.rounding)
        moments = debias_moments(moments, self.counts) if self.debias else moments
        moments = move_record(moments, backend_of(self.summary.means))
        return replace(self, spread=ResumableMoments(moments, self.spread.sketch))

    def without_rows(self) -> Self:
        """Return what gives the same answers, and holds no training row."""
        spread = self.with_moments(backend_of(self.summary.means)).spread
        if isinstance(spread, ResumableMoments):
            spread = FinalMoments(spread.moments)
        return replace(self, spread=spread)

    def for_saving(self, resumable: bool) -> Self:
        return self if resumable else self.without_rows()

    def with_only(self, kept: Indices) -> Self:
        """Return the state of some of the classes."""
        spread = self.spread
        if isinstance(spread, FinalMoments | ResumableMoments):
            spread = replace(spread, moments=select_classes(spread.moments, kept))
        if isinstance(spread, PendingMoments | ResumableMoments):
            spread = replace(spread, sketch=spread.sketch.select(kept))
        summary = self.summary.select(kept)
        return replace(self, classes=self.classes[kept], summary=summary, spread=spread)

    def _classes_with(self, labels: HostArray, declared: Any) -> HostArray:
        known = self.classes
        if declared is None:
            return known if self.declared else np.sort(with_new_labels(known, labels))
        classes = np.unique(read_labels(declared, None, name="classes"))
        if len(classes) < 2:
            raise ValueError(f"classes has {len(classes)} class, and at least 2 are needed.")
        adds_a_class = self.declared and len(classes) != len(known)
        if adds_a_class or np.any(positions_in(classes, known) < 0):
            raise ValueError(f"classes differs from that of earlier calls: {format_labels(known)}.")
        return classes
