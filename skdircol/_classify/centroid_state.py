"""What the centroid classifier has learnt: its classes, and what calibrates its probabilities."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from .._base.labelled import LabelledRows, merge_and_group, merge_copies
from .._blocks.groups import count_by_code
from .._blocks.records import ON_HOST, move_record, stored
from .._blocks.rows import Rows
from .._calibration.calibration import Calibration, calibrate
from .._calibration.temperature import LeftOutScores
from .._classes.queries import query_moments, query_sample_size
from .._classes.sample import RowSample, choose_rows
from .._classes.state import ClassState
from .._dependence.copies import Copies
from .._dependence.fingerprints import ExactFingerprints, Fingerprints
from .._dependence.groups import find_groups, screened_groups, squared_weights
from .._input.labels import positions_in
from .._input.priors import priors_among, read_priors
from ..backends import Backend, HostArray, Indices, backend_of
from .centroids import CentroidRule
from .left_out_centroids import left_out_scores

# Enough for a temperature, and for prediction sets at up to 99.9%.
_CALIBRATION_ROWS = 1024
_CALIBRATION_VALUES = 2**22


@stored
@dataclass(frozen=True)
class CentroidState(ClassState):
    """``priors`` is None for equal ones. ``listed`` has the classes before any was dropped.

    While ``calibration`` is None, it is worked out on first use from the ``sample`` of training
    rows. If ``has_queries``, that sample also serves the conditional bound. If batches came after
    the sample was given up, it is of those alone, and ``earlier`` is the calibration before them.
    While ``fingerprints`` is None, the sample holds every row, and they too are left for later.
    """

    priors: HostArray | None = field(default=None, metadata=ON_HOST)
    listed: HostArray | None = field(default=None, metadata=ON_HOST)
    calibration: Calibration | None = None
    sample: RowSample | None = None
    has_queries: bool = False
    earlier: Calibration | None = None
    fingerprints: Fingerprints | ExactFingerprints | None = None

    @cached_property
    def rule(self) -> CentroidRule:
        return CentroidRule.of(self.summary)

    @cached_property
    def calibrated(self) -> Calibration | None:
        if self.calibration is not None or self.sample is None:
            return self.calibration
        return self.calibration_of_sample(self.left_out_of_sample())

    @cached_property
    def remembered(self) -> Fingerprints | ExactFingerprints | None:
        if self.fingerprints is not None or self.sample is None:
            return self.fingerprints
        return self._fingerprints_of_sample()

    @property
    def sampled_rows(self) -> LabelledRows:
        """The part of the sample to calibrate on."""
        assert self.sample is not None
        size = _calibration_size(self.sample.rows.shape[1], len(self.classes))
        sample = self.sample.first(size)
        return LabelledRows.read(Rows.of(sample.rows), self.classes, sample.codes, sample.weights)

    def left_out_of_sample(self, given: Indices | None = None) -> LeftOutScores:
        assert self.sample is not None
        rows, n_seen = self.sampled_rows, np.maximum(self.sample.n_seen, 1)
        missing = 1 - count_by_code(rows.codes, len(self.classes)) / n_seen
        with rows.table.backend.active():
            copies = Copies.of(rows.table, rows.codes, self.rule.origin)
            groups = find_groups(rows.table, rows.codes, given, copies)
            # The rows outside the sample are in a row's group at the rate at which those in it are.
            unsampled = missing * _match_rates(rows, groups)
            merged = merge_copies(rows, copies, groups)
            return left_out_scores(self.rule, self.summary, merged, unsampled)

    def calibration_of_sample(self, left_out: LeftOutScores) -> Calibration:
        assert self.sample is not None
        # A sample of the later batches alone may lack some classes, or be the smaller one.
        sampled = self._shares() * (self.sample.n_seen > 0)
        fresh = self._calibrate(left_out)
        fresh = fresh.carried_over(sampled / sampled.sum(), self._shares())
        return max(fresh, self.earlier or fresh, key=_rows_in_the_tail)

    def with_groups(self, rows: LabelledRows, given: Indices | None) -> Self:
        """Calibrate on all rows of a fit now, if the sample would not show their groups."""
        size = _calibration_size(rows.table.shape[1], len(self.classes))
        if given is None and (rows.groups is None or len(rows.codes) <= size):
            return self
        rows, _ = merge_and_group(replace(rows, groups=given), self.rule.origin)
        scored, _ = choose_rows(rows.codes, size, np.zeros(len(self.classes), np.intp))
        left_out = left_out_scores(
            self.rule, self.summary, rows, np.zeros(len(self.classes)), scored
        )
        return replace(self._without_sample(), calibration=self._calibrate(left_out))

    def remembering(self, rows: LabelledRows, before: Self | None = None) -> Self:
        """Add the fingerprints of new rows, once the sample no longer holds every row."""
        assert self.sample is not None
        known = self.fingerprints
        if known is None:
            if len(self.sample.codes) == self.sample.n_seen.sum():
                return self
            known = replace(self._fingerprints_of_sample(), n_rows=0)
            if before is not None and before.sample is not None:
                known = known.with_rows(Rows.of(before.sample.rows))
        used = rows.select(np.flatnonzero(rows.codes >= 0))
        return replace(self, fingerprints=known.with_rows(used.table))

    def after_batch(
        self, batch: LabelledRows, bound: str | None, debias: bool, priors: Any, declared: Any
    ) -> Self:
        places, kept, earlier = positions_in(self.classes, batch.classes), None, self.calibration
        if self.sample is not None:
            kept = move_record(self.sample, batch.table.backend).select(places)
            earlier = self.earlier
        # The queries must be drawn from every batch, so that bound cannot be switched on later.
        has_queries = (self.n_rows == 0 or self.has_queries) and bound == "conditional"
        size = sample_size(batch, has_queries)
        sample = RowSample.of(batch.table, batch.codes, batch.weights, len(places), size, kept)
        state = self.with_batch(batch, bounds=bound is not None, debias=debias, declared=declared)
        priors = priors_among(priors, state.classes, self.listed)
        state = replace(state, priors=read_priors(priors, state.classes, state.counts))
        if earlier is not None:
            earlier = earlier.carried_over(np.append(self._shares(), 0)[places], state._shares())
        state = replace(
            state, calibration=None, sample=sample, has_queries=has_queries, earlier=earlier
        )
        return state.remembering(batch, before=self)

    def with_moments(self, backend: Backend) -> Self:
        """Also work out the moments of the queries, if they are wanted."""
        state = self
        if self.moments is None and self.sketch is not None and self.sample is not None:
            state = replace(self, squares=np.maximum(self.squares, self._squares_across_batches()))
        state = ClassState.with_moments(state, backend)
        moments = state.moments
        if moments is None or moments.queries is not None or not self.has_queries:
            return state
        assert self.sample is not None
        inputs = move_record((self.sample, self.summary, moments), backend)
        queries = query_moments(*inputs, state.sizes, debias=self.debias)
        queries = move_record(queries, backend_of(self.summary.means))
        return replace(state, moments=replace(moments, queries=queries))

    def for_saving(self, resumable: bool) -> Self:
        state = replace(super().for_saving(resumable), calibration=self.calibrated)
        return state if resumable else replace(state._without_sample(), earlier=None)

    def with_only(self, kept: Indices) -> Self:
        priors = None if self.priors is None else self.priors[kept] / self.priors[kept].sum()
        listed = self.classes if self.listed is None else self.listed
        state = replace(super().with_only(kept), priors=priors, listed=listed)
        then, now = self._shares()[kept], state._shares()
        # With very many classes, the sample may hold no row of those that are kept.
        if self.sample is not None and np.isin(self.sample.codes, kept).any():
            earlier = self.earlier and self.earlier.carried_over(then, now)
            return replace(
                state, calibration=None, sample=self.sample.select(kept), earlier=earlier
            )
        calibration = self.calibrated and self.calibrated.carried_over(then, now)
        state = replace(state, calibration=calibration, fingerprints=self.remembered)
        return state._without_sample()

    def _without_sample(self) -> Self:
        return replace(self, sample=None, has_queries=False, fingerprints=self.remembered)

    def _fingerprints_of_sample(self) -> Fingerprints:
        assert self.sample is not None
        rows = Rows.of(self.sample.rows)
        with rows.backend.active():
            return Fingerprints.of(Copies.of(rows, self.sample.codes, self.rule.origin))

    def _calibrate(self, left_out: LeftOutScores) -> Calibration:
        is_seen = self.counts > 0
        priors = None if self.priors is None else self.priors[is_seen]
        return calibrate(left_out, self.classes[is_seen], priors)

    def _squares_across_batches(self) -> HostArray:
        """Estimate the `squared_weights` from the sample, which shows what batches share."""
        assert self.sample is not None
        rows = self.sampled_rows
        groups = screened_groups(rows.table, rows.codes)
        rates = _match_rates(rows, groups)
        # Two random rows are in one group if they are the same row, or else at that rate.
        chances = (rates > 0) * (rates + (1 - rates) / np.maximum(self.sample.n_seen, 1))
        return np.asarray(chances * self.counts**2)

    def _shares(self) -> HostArray:
        """Return the share of each class in use; 0 for one that has no rows."""
        shares = (self.counts > 0) * (1.0 if self.priors is None else self.priors)
        return np.asarray(shares / shares.sum())


def sample_size(rows: LabelledRows, has_queries: bool) -> int:
    """Return how many rows to sample, or refuse queries that would not fit in memory."""
    for_queries = query_sample_size(rows.table, len(rows.classes)) if has_queries else 0
    return max(_calibration_size(rows.table.shape[1]), for_queries)


def _calibration_size(n_features: int, n_classes: int = 1) -> int:
    """Return how many rows to calibrate on; fewer if the rows, or their scores, are very wide."""
    by_features = max(64, _CALIBRATION_VALUES // n_features)
    return min(_CALIBRATION_ROWS, by_features, max(16, _CALIBRATION_VALUES // n_classes))


def _match_rates(rows: LabelledRows, groups: Indices | None) -> HostArray:
    """Return, for each class, the share of the pairs of its rows that are in one group."""
    n_rows = count_by_code(rows.codes, len(rows.classes))
    n_matches = squared_weights(rows.codes, len(n_rows), None, groups) - n_rows
    return np.asarray(n_matches / np.maximum(n_rows * (n_rows - 1), 1))


def _rows_in_the_tail(calibration: Calibration) -> tuple[int, int]:
    """Rank a calibration by its rows in the lowest tenth, where 90% sets cut, and then by all."""
    return int(np.searchsorted(calibration.shares, 0.1 + 1e-12)), len(calibration.shares)
