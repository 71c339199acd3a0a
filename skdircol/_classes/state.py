"""What an estimator has learnt of its classes, from one fit or from batches."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from .._base.estimators import as_result, require_resumable
from .._base.labelled import LabelledRows
from .._blocks.groups import GroupMeans
from .._blocks.records import ON_HOST, move_record, stored
from .._blocks.rows import Table, rounding_unit
from .._blocks.sketch import GroupSketch
from .._bounds.debias import corrected_moments
from .._bounds.moments import ClassMoments
from .._dependence.groups import effective_sizes, screened_groups, squared_weights
from .._input.labels import (
    check_classes,
    format_labels,
    positions_in,
    read_labels,
    with_new_labels,
)
from ..backends import HOST, Backend, HostArray, Indices, backend_of
from .moments import class_moments, estimate_moments, require_class_memory, select_classes


@stored
@dataclass(frozen=True)
class ClassState:
    """The classes, their means, and what is known of their spread.

    ``moments`` give the bounds, and the ``sketch`` lets a batch extend them. After a batch there is
    only the sketch, until the moments are first used. With ``bound=None`` there is neither.

    ``squares`` are the classes' `squared_weights`. ``rounding`` is the relative error of the
    coarsest rows so far. ``declared`` is whether the user has fixed the classes.
    """

    classes: HostArray = field(metadata=ON_HOST)
    summary: GroupMeans
    squares: HostArray = field(metadata=ON_HOST)
    rounding: float
    debias: bool
    n_rows: int
    declared: bool = False
    moments: ClassMoments | None = None
    sketch: GroupSketch | None = None

    @classmethod
    def of_fit(cls, rows: LabelledRows, *, bounds: bool, debias: bool, resumable: bool) -> Self:
        """The rows' groups must be the `screened_groups`."""
        table, codes, weights, summary = rows.table, rows.codes, rows.weights, rows.means()
        squares = squared_weights(codes, len(rows.classes), weights, rows.groups)
        state = cls(rows.classes, summary, squares, rounding_unit(table), debias, len(codes))
        if not bounds:
            return state
        moments = state._corrected(estimate_moments(table, codes, summary, weights))
        sketch = GroupSketch.of(table, codes, summary, weights) if resumable else None
        return replace(state, moments=moments, sketch=sketch)

    @classmethod
    def before_batches(cls, table: Table) -> Self:
        empty = GroupSketch.empty(table.backend, 0, table.shape[1])
        return cls(np.empty(0), empty.summary, np.zeros(0), 0.0, False, 0, sketch=empty)

    @property
    def counts(self) -> HostArray:
        """The rows of each class, or their total weight."""
        return self.summary.counts

    @property
    def sizes(self) -> HostArray:
        """The independent samples of each class."""
        return effective_sizes(self.counts, self.squares)

    @property
    def has_bounds(self) -> bool:
        return self.moments is not None or self.sketch is not None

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
        if bounds and not self.has_bounds:
            raise ValueError(
                "partial_fit cannot add bounds to a fit with bound=None, which kept centroids "
                "only. Set bound=None again, or refit."
            )
        if self.n_rows:
            require_resumable(resumable, self.sketch is not None or not bounds)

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
            check_classes(classes, codes, is_batch=len(classes) < 2 or self.n_rows > 0)
        name = "classes" if is_declared else "y"
        require_class_memory(table, len(classes), self.n_rows + len(codes), bounds, name)
        return with_screened_groups(LabelledRows.read(table, classes, codes, sample_weight))

    def with_batch(self, batch: LabelledRows, *, bounds: bool, debias: bool, declared: Any) -> Self:
        table, earlier, sketch = batch.table, positions_in(self.classes, batch.classes), None
        if bounds and self.sketch is not None:
            sketch = move_record(self.sketch, table.backend).select(earlier)
            sketch = sketch.updated(table, batch.codes, batch.weights)
            summary = sketch.summary
        else:
            summary = move_record(self.summary, table.backend).select(earlier).merge(batch.means())
        squares = squared_weights(batch.codes, len(earlier), batch.weights, batch.groups)
        return replace(
            self,
            classes=batch.classes,
            summary=summary,
            squares=np.append(self.squares, 0)[earlier] + squares,
            rounding=max(rounding_unit(table), self.rounding),
            debias=debias,
            n_rows=self.n_rows + table.shape[0],
            declared=self.declared or declared is not None,
            moments=None,
            sketch=sketch,
        )

    def with_moments(self, backend: Backend) -> Self:
        """Work out the moments on the given backend, if a batch has left only the sketch."""
        if self.moments is not None or self.sketch is None:
            return self
        sketch = move_record(self.sketch, backend)
        moments = self._corrected(class_moments(sketch.residuals(), sketch.summary, self.rounding))
        return replace(self, moments=move_record(moments, backend_of(self.summary.means)))

    def for_saving(self, resumable: bool) -> Self:
        """Leave nothing to work out later. Unless ``resumable``, drop all that holds rows."""
        state = self.with_moments(backend_of(self.summary.means))
        return state if resumable else replace(state, sketch=None)

    def with_only(self, kept: Indices) -> Self:
        """Return the state of some of the classes."""
        return replace(
            self,
            classes=self.classes[kept],
            summary=self.summary.select(kept),
            squares=self.squares[kept],
            moments=None if self.moments is None else select_classes(self.moments, kept),
            sketch=None if self.sketch is None else self.sketch.select(kept),
        )

    def _corrected(self, moments: ClassMoments) -> ClassMoments:
        return corrected_moments(moments, self.sizes) if self.debias else moments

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


def with_screened_groups(rows: LabelledRows) -> LabelledRows:
    return replace(rows, groups=screened_groups(rows.table, rows.codes, rows.groups))
