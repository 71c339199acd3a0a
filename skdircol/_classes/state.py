"""What a class-based estimator has learnt, from one fit or from batches."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._base.estimators import (
    as_result,
    keeps_resume_state,
    require_resumable,
)
from .._blocks.groups import GroupMeans, group_means
from .._blocks.records import ON_HOST, move_record, stored
from .._blocks.rows import Rows, Table, rounding_unit
from .._blocks.sketch import GroupSketch
from .._bounds.debias import debias_moments
from .._bounds.moments import ClassMoments
from .._classify.calibration import Calibration, calibrate, read_priors
from .._classify.centroids import CentroidRule, left_out_scores
from .._input.labels import format_labels, positions_in, read_labels, read_weights, with_new_labels
from ..backends import HOST, Backend, HostArray, Indices, backend_of
from .moments import class_moments, require_class_memory, select_classes
from .queries import query_moments, query_sample_size, select_queries
from .sample import RowSample, calibration_size, fingerprints


@stored
@dataclass(frozen=True)
class ClassState:
    """The classes and their means, and what bounds and probabilities are made from.

    ``sketch`` and ``sample`` hold training rows, for `partial_fit`. While they are kept, the
    ``moments`` and the ``calibration`` may be left to work out on first use. If ``conditional``,
    the sample is large enough for that bound, and the moments include those of its queries.
    A temporary sample only defers the calibration, and is neither saved nor extended.
    """

    classes: HostArray = field(metadata=ON_HOST)
    summary: GroupMeans
    rounding: float
    debias: bool
    declared: bool = False
    sketch: GroupSketch | None = None
    moments: ClassMoments | None = None
    sample: RowSample | None = None
    calibration: Calibration | None = None
    priors: HostArray | None = field(default=None, metadata=ON_HOST)
    n_rows: int = 0
    conditional: bool = False
    sample_is_temporary: bool = False

    @property
    def counts(self) -> HostArray:
        return self.summary.counts

    @cached_property
    def rule(self) -> CentroidRule:
        return CentroidRule.of(self.summary)

    @cached_property
    def calibrated(self) -> Calibration | None:
        """The calibration; None for a model from before there was one."""
        if self.sample is None:
            return self.calibration
        is_seen = self.counts > 0
        with backend_of(self.sample.rows).active():
            sample = self.sample.first(
                calibration_size(self.sample.rows.shape[1], len(self.counts))
            )
            marks = fingerprints(Rows.of(sample.rows))
            left_out = left_out_scores(self.rule, self.summary, sample, marks)
        fresh = calibrate(left_out, None if self.priors is None else self.priors[is_seen], marks)
        # If a fit kept no sample, a small batch after it should not replace its calibration.
        return max(fresh, self.calibration or fresh, key=lambda found: len(found.shares))

    def attributes(self, table: Table, y: Any) -> dict[str, Any]:
        """Return the fitted attributes of an estimator with this state, where its input lives."""
        is_on_host = table.backend is table.input_backend is HOST
        return {
            "_state": self if is_on_host else move_record(self, table.input_backend),
            "classes_": backend_of(y).asarray(self.classes),
            "class_counts_": table.input_backend.asarray(self.summary.counts.copy()),
            "centroids_": as_result(self.summary.means, table),
        }

    def with_sketch_moments(self, backend: Backend) -> ClassState:
        """Work out the moments of the batches so far."""
        assert self.sketch is not None
        sketch = move_record(self.sketch, backend)
        moments = class_moments(sketch.residuals(), sketch.summary, self.rounding)
        if self.debias:
            moments = debias_moments(moments, self.summary.counts)
        return self.with_moments(moments)

    def with_moments(self, moments: ClassMoments) -> ClassState:
        """Return the state with these moments and, if they are wanted, those of the queries."""
        if self.conditional:
            assert self.sample is not None
            sample, summary = move_record(
                (self.sample, self.summary), backend_of(moments.variances)
            )
            queries = query_moments(sample, summary, moments, debias=self.debias)
            moments = replace(moments, queries=queries)
        return replace(self, moments=move_record(moments, backend_of(self.summary.means)))

    def without_resume_state(self) -> ClassState:
        """Return what gives the same answers, and holds no training row."""
        state = self
        if self.moments is None and self.sketch is not None:
            state = self.with_sketch_moments(backend_of(self.summary.means))
        return replace(
            state, sketch=None, sample=None, calibration=self.calibrated, sample_is_temporary=False
        )

    def without_classes(self, labels: Any) -> ClassState:
        """Return the state of the other classes alone."""
        if self.sample_is_temporary:
            return self.without_resume_state().without_classes(labels)
        labels = read_labels([labels] if np.isscalar(labels) else labels, None, name="labels")
        dropped = positions_in(self.classes, labels, "labels")
        if np.any(dropped < 0):
            raise ValueError(f"These labels are not classes: {format_labels(labels[dropped < 0])}.")
        kept = np.setdiff1d(np.arange(len(self.classes)), dropped)
        if np.count_nonzero(self.counts[kept]) < 2:
            raise ValueError("Dropping these labels would leave fewer than 2 classes with rows.")
        moments = self.moments and select_classes(self.moments, kept)
        if moments and self.moments and self.moments.queries:
            moments = replace(moments, queries=select_queries(self.moments.queries, kept))
        return replace(
            self,
            classes=self.classes[kept],
            summary=self.summary.select(kept),
            sketch=self.sketch and self.sketch.select(kept),
            moments=moments,
            sample=self.sample and self.sample.select(kept),
            priors=None if self.priors is None else self.priors[kept] / self.priors[kept].sum(),
        )


def read_frequencies(sample_weight: Any, codes: Indices) -> tuple[Indices, HostArray | None]:
    """Return the codes, with -1 for a row of weight 0, and the weights."""
    weights = read_weights(sample_weight, len(codes), rescale=False)
    return codes if weights is None else np.where(weights > 0, codes, -1), weights


def state_after_batch(
    state: ClassState | None,
    table: Table,
    y: Any,
    declared: Any,
    *,
    bounds: bool,
    debias: bool,
    resumable: Any,
    sample_weight: Any = None,
    sample_size: int = 0,
    priors: Any = "uniform",
    conditional: bool = False,
) -> ClassState:
    """Return the state after one more batch. ``declared`` is the user's list of all classes."""
    if state is not None:
        if bounds and state.moments is None and state.sketch is None:
            raise ValueError(
                "partial_fit cannot add bounds to a fit with bound=None, which kept centroids "
                "only. Set bound=None again, or refit."
            )
        require_resumable(resumable, state.sketch is not None or not bounds)
        state = state.without_resume_state() if state.sample_is_temporary else state
    labels = read_labels(y, table.shape[0])
    classes, is_declared = _classes_after(state, labels, declared)
    codes, weights = read_frequencies(sample_weight, positions_in(classes, labels))
    n_seen = 0 if state is None else state.n_rows or int(state.counts.sum())
    require_class_memory(
        table, len(classes), n_seen + len(codes), bounds, "classes" if is_declared else "y"
    )
    # The queries must be drawn from every batch, so that bound cannot be switched on later.
    if conditional := conditional and (state is None or state.conditional):
        sample_size = max(sample_size, query_sample_size(table, len(classes)))
    if state is None:
        empty = GroupSketch.empty(table.backend, 0, table.shape[1])
        state = ClassState(classes[:0], empty.summary, 0.0, debias, sketch=empty)
    earlier = positions_in(state.classes, classes)
    sketch = sample = None
    if bounds and state.sketch is not None:
        sketch = move_record(state.sketch, table.backend).select(earlier)
        sketch = sketch.updated(table, codes, weights)
        summary = sketch.summary
    else:
        summary = move_record(state.summary, table.backend).select(earlier)
        summary = summary.merge(group_means(table, codes, len(classes), weights))
    if sample_size:
        sample = state.sample and move_record(state.sample, table.backend).select(earlier)
        sample = RowSample.of(table, codes, weights, len(classes), sample_size, sample)
    new = ClassState(
        classes,
        summary,
        max(rounding_unit(table), state.rounding),
        debias,
        is_declared,
        sketch,
        sample=sample,
        calibration=state.calibration,
        priors=read_priors(priors, summary.counts),
        n_rows=n_seen + len(codes),
        conditional=conditional,
    )
    return new if keeps_resume_state(resumable) else new.without_resume_state()


def _classes_after(
    state: ClassState | None, labels: HostArray, declared: Any
) -> tuple[HostArray, bool]:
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
