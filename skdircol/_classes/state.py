"""What a class-based estimator has learnt, from one fit or from batches."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._bounds.debias import debias_moments
from .._bounds.moments import ClassMoments
from .._data.estimators import (
    as_result,
    keeps_resume_state,
    require_resumable,
)
from .._data.groups import GroupMeans, group_means
from .._data.labels import format_labels, positions_in, read_labels, with_new_labels
from .._data.records import ON_HOST, move_record, stored
from .._data.rows import Table, rounding_unit
from .._data.sketch import GroupSketch
from ..backends._base import Backend
from ..backends._select import backend_of
from .centroids import CentroidRule
from .moments import class_moments, require_class_memory


@stored
@dataclass(frozen=True)
class ClassState:
    """The classes and their means; for bounds also their moments, or a sketch that yields them."""

    classes: NDArray[Any] = field(metadata=ON_HOST)
    summary: GroupMeans
    rounding: float
    debias: bool
    declared: bool = False
    sketch: GroupSketch | None = None
    moments: ClassMoments | None = None

    @cached_property
    def rule(self) -> CentroidRule:
        return CentroidRule.of(self.summary)

    def attributes(self, table: Table, y: Any) -> dict[str, Any]:
        """Return the fitted attributes of an estimator with this state, where its input lives."""
        return {
            "_state": move_record(self, table.input_backend),
            "classes_": backend_of(y).asarray(self.classes),
            "class_counts_": table.input_backend.asarray(self.summary.counts.copy()),
            "centroids_": as_result(self.summary.means, table),
        }

    def with_moments(self, backend: Backend) -> ClassState:
        """Work out the moments of the batches so far."""
        assert self.sketch is not None
        sketch = move_record(self.sketch, backend)
        moments = class_moments(sketch.residuals(), sketch.summary, self.rounding)
        if self.debias:
            moments = debias_moments(moments, self.summary.counts)
        return replace(self, moments=move_record(moments, backend_of(self.summary.means)))

    def without_resume_state(self) -> ClassState:
        """Return what gives the same answers, and holds no training row."""
        state = self
        if self.moments is None and self.sketch is not None:
            state = self.with_moments(backend_of(self.summary.means))
        return replace(state, sketch=None)


def state_after_batch(
    state: ClassState | None,
    table: Table,
    y: Any,
    declared: Any,
    *,
    bounds: bool,
    debias: bool,
    resumable: Any,
) -> ClassState:
    """Return the state after one more batch. ``declared`` is the user's list of all classes."""
    if state is not None:
        if bounds and state.moments is None and state.sketch is None:
            raise ValueError(
                "partial_fit cannot add bounds to a fit with bound=None, which kept centroids "
                "only. Set bound=None again, or refit."
            )
        require_resumable(resumable, state.sketch is not None or not bounds)
    labels = read_labels(y, table.shape[0])
    classes, is_declared = _classes_after(state, labels, declared)
    codes = positions_in(classes, labels)
    n_seen = 0 if state is None else int(state.summary.counts.sum())
    require_class_memory(
        table, len(classes), n_seen + len(codes), bounds, "classes" if is_declared else "y"
    )
    rounding = rounding_unit(table)
    sketch = GroupSketch.empty(table.backend, len(classes), table.shape[1])
    summary = sketch.summary
    if state is not None:
        earlier, rounding = positions_in(state.classes, classes), max(rounding, state.rounding)
        summary = move_record(state.summary, table.backend).select(earlier)
        if bounds and state.sketch is not None:
            sketch = move_record(state.sketch, table.backend).select(earlier)
    if bounds:
        sketch = sketch.updated(table, codes)
        new = ClassState(classes, sketch.summary, rounding, debias, is_declared, sketch)
    else:
        summary = summary.merge(group_means(table, codes, len(classes)))
        new = ClassState(classes, summary, rounding, debias, is_declared)
    return new if keeps_resume_state(resumable) else new.without_resume_state()


def _classes_after(
    state: ClassState | None, labels: NDArray[Any], declared: Any
) -> tuple[NDArray[Any], bool]:
    """Return the sorted classes after a batch, and whether the user has fixed them."""
    known = labels[:0] if state is None else state.classes
    if declared is not None:
        classes = np.unique(read_labels(declared, None, name="classes"))
        if len(classes) < 2:
            raise ValueError(f"classes has {len(classes)} class, and at least 2 are needed.")
        is_fixed = state is not None and state.declared
        if np.any(positions_in(classes, known) < 0) or (is_fixed and len(classes) != len(known)):
            raise ValueError(f"classes differs from that of earlier calls: {format_labels(known)}.")
    elif state is not None and state.declared:
        classes = known
    else:
        return np.sort(with_new_labels(known, labels)), False
    if len(unknown := np.unique(labels[positions_in(classes, labels) < 0])):
        raise ValueError(f"y has labels that are not in classes: {format_labels(unknown)}.")
    return classes, True
