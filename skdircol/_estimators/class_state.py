"""What a class-based estimator has learnt, from one fit or from batches."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._input.labels import named, positions_in, read_labels, with_new_labels
from .._math.centroid_rule import CentroidRule
from .._math.debias import debias_moments
from .._moments.class_moments import ClassMoments, class_moments, require_pairwise_memory
from .._moments.group_means import GroupMeans, group_means
from .._moments.records import ON_HOST, moved, stored
from .._moments.residuals import Residuals
from .._moments.rows import Table, rounding_unit
from .._moments.sketch import MAX_RESUMABLE_VALUES, GroupSketch
from ..backends._base import Backend, Indices
from ..backends._memory import require_memory
from ..backends._select import backend_of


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

    @classmethod
    def fitted(
        cls, table: Table, classes: NDArray[Any], codes: Indices, *, bounds: bool, debias: bool
    ) -> ClassState:
        _require_memory(table, len(classes), len(codes), bounds)
        summary = group_means(table, codes, len(classes))
        state = cls(classes, summary, rounding_unit(table), debias)
        if bounds:
            state = state._with_moments_of(Residuals(table, codes, len(classes), summary.means))
            if table.shape[0] * table.shape[1] <= MAX_RESUMABLE_VALUES:
                state = replace(state, sketch=GroupSketch.of(table, codes, summary))
        return moved(state, table.home)

    @classmethod
    def updated(
        cls,
        state: ClassState | None,
        table: Table,
        y: Any,
        declared: Any,
        *,
        bounds: bool,
        debias: bool,
    ) -> ClassState:
        """Return the state after one more batch."""
        labels = read_labels(y, table.shape[0])
        classes, is_declared = _classes_after(state, labels, declared)
        codes = positions_in(classes, labels)
        n_seen = 0 if state is None else int(state.summary.counts.sum())
        _require_memory(table, len(classes), n_seen + len(codes), bounds)
        rounding = rounding_unit(table)
        sketch = GroupSketch.empty(table.backend, len(classes), table.shape[1])
        summary = sketch.summary
        if state is not None:
            earlier, rounding = positions_in(state.classes, classes), max(rounding, state.rounding)
            summary = moved(state.summary, table.backend).select(earlier)
            if bounds:
                sketch = moved(state._resumable_sketch(), table.backend).select(earlier)
        if bounds:
            sketch = sketch.updated(table, codes)
            new = cls(classes, sketch.summary, rounding, debias, is_declared, sketch)
        else:
            summary = summary.merge(group_means(table, codes, len(classes)))
            new = cls(classes, summary, rounding, debias, is_declared)
        return moved(new, table.home)

    def with_moments(self, backend: Backend) -> ClassState:
        """Work out the moments of the batches so far."""
        assert self.sketch is not None
        sketch = moved(self.sketch, backend)
        state = replace(self, summary=sketch.summary)._with_moments_of(sketch.residuals())
        return replace(self, moments=moved(state.moments, backend_of(self.summary.means)))

    def _with_moments_of(self, residuals: Residuals) -> ClassState:
        moments = class_moments(residuals, self.summary, self.rounding)
        return replace(
            self, moments=debias_moments(moments, self.summary.counts) if self.debias else moments
        )

    def _resumable_sketch(self) -> GroupSketch:
        if self.sketch is None:
            raise ValueError(
                "partial_fit cannot extend this fit: the state that it needs is not kept with "
                f"bound=None, nor by fit beyond {MAX_RESUMABLE_VALUES:,} values of X. On a fresh "
                "estimator, call partial_fit from the first batch on."
            )
        return self.sketch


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
            raise ValueError(f"classes differs from that of earlier calls: {named(known)}.")
    elif state is not None and state.declared:
        classes = known
    else:
        return np.sort(with_new_labels(known, labels)), False
    if len(strangers := np.unique(labels[positions_in(classes, labels) < 0])):
        raise ValueError(f"y has labels that are not in classes: {named(strangers)}.")
    return classes, True


def _require_memory(table: Table, n_classes: int, n_rows: int, bounds: bool) -> None:
    if bounds:
        require_pairwise_memory(table.backend, n_classes, n_rows, bounds=True)
    require_memory(
        table.backend,
        4 * 8.0 * n_classes * table.shape[1],
        f"The means of the {n_classes:,} classes in y, of {table.shape[1]:,} features each,",
        "Use fewer classes or fewer features.",
    )
