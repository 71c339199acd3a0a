"""What the centroid classifier has learnt: its classes, and what calibrates its probabilities.

The type of a state's ``calibrator`` says where probabilities and label sets come from::

    fit           -> SampledRows or UnsavedRows
    with_groups   any case -> FixedCalibration
    after_batch   any case -> SampledRows
    without_rows  SampledRows and UnsavedRows -> FixedCalibration
    for_saving    UnsavedRows -> FixedCalibration
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from .._base.ties import TOLERATED_COPIES
from .._blocks.groups import count_units
from .._blocks.records import ON_HOST, move_record, stored
from .._blocks.rows import Rows
from .._calibration.calibration import Calibration, calibrate
from .._calibration.temperature import LeftOutScores
from .._classes.queries import query_moments, query_sample_size
from .._classes.sample import RowSample, choose_rows
from .._classes.state import ClassState, FinalMoments, LabelledRows, ResumableMoments
from .._dependence.copies import Copies, may_have_copies
from .._dependence.fingerprints import Fingerprints
from .._input.labels import positions_in
from .._input.priors import priors_among, read_priors
from ..backends import HOST, Backend, HostArray, Indices, Mask, backend_of, move
from .centroids import CentroidRule
from .left_out_centroids import without_copies, without_groups

# Enough for a temperature, and for label sets at up to 99.9%.
_CALIBRATION_ROWS = 1024
_CALIBRATION_VALUES = 2**22
_SCREENED_ROWS = 48
_FROM_NO_ROWS = Calibration(1.0, np.zeros(0), np.zeros(0), None)


@stored
@dataclass(frozen=True)
class NoCalibration:
    """A model from skdircol 0.1, which had no probabilities."""


@stored
@dataclass(frozen=True)
class FixedCalibration:
    """A calibration whose rows are gone."""

    calibration: Calibration


@stored
@dataclass(frozen=True)
class SampledRows:
    """A sample of the training rows, to calibrate on at first use.

    If ``has_queries``, it is large enough for the conditional bound. If batches came after the
    calibration was fixed, the sample is of those alone, and ``earlier`` is that calibration.
    """

    sample: RowSample
    has_queries: bool
    earlier: Calibration = _FROM_NO_ROWS


class UnsavedRows(SampledRows):
    """Sampled rows that stay in memory only, so that the saved model holds no training row."""


@stored
@dataclass(frozen=True)
class CentroidState(ClassState):
    """``priors`` is None for equal ones. ``listed`` has the classes before any was dropped."""

    calibrator: NoCalibration | FixedCalibration | SampledRows = field(default=NoCalibration())
    priors: HostArray | None = field(default=None, metadata=ON_HOST)
    listed: HostArray | None = field(default=None, metadata=ON_HOST)

    @cached_property
    def rule(self) -> CentroidRule:
        return CentroidRule.of(self.summary)

    @cached_property
    def calibrated(self) -> Calibration | None:
        match self.calibrator:
            case NoCalibration():
                return None
            case FixedCalibration(calibration):
                return calibration
            case SampledRows(sample, _, earlier):
                return max(self._calibrate_on(sample), earlier, key=_rows_in_the_tail)

    def after_batch(
        self, batch: LabelledRows, bound: str | None, debias: bool, priors: Any
    ) -> Self:
        was, places = self.calibrator, positions_in(self.classes, batch.classes)
        kept, earlier, has_queries = None, _FROM_NO_ROWS, self.n_rows == 0
        if isinstance(was, FixedCalibration):
            earlier = was.calibration
        elif isinstance(was, SampledRows):
            kept = move_record(was.sample, batch.table.backend).select(places)
            earlier, has_queries = was.earlier, was.has_queries
        # The queries must be drawn from every batch, so that bound cannot be switched on later.
        has_queries = has_queries and bound == "conditional"
        size = sample_size(batch, has_queries)
        state = self.with_batch(batch, bounds=bound is not None, debias=debias)
        priors = priors_among(priors, state.classes, self.listed)
        state = replace(state, priors=read_priors(priors, state.classes, state.counts))
        sample = RowSample.of(batch.table, batch.codes, batch.weights, len(places), size, kept)
        earlier = earlier.carried_over(np.append(self._shares(), 0)[places], state._shares())
        return replace(state, calibrator=SampledRows(sample, has_queries, earlier))

    def with_groups(self, rows: LabelledRows, groups: Indices | None) -> Self:
        """Calibrate on all rows now, as a sample holds only part of a group or of the copies."""
        table, codes = rows.table, rows.codes
        size = _calibration_size(table.shape[1], len(self.classes))
        copies = Copies.of(table, codes, self.rule.origin)
        is_clumped = groups is None and copies.is_clumped
        groups = copies.groups if groups is None else groups[copies.groups]
        sampled, _ = choose_rows(codes, size, np.zeros(len(self.classes), np.intp))
        left_out = without_groups(self.rule, self.summary, rows, groups, sampled)
        is_single = count_units(codes, groups, len(self.classes)) == 1
        calibration = self._calibrate(left_out, is_single, copies, is_clumped)
        return replace(self, calibrator=FixedCalibration(calibration))

    def with_moments(self, backend: Backend) -> Self:
        """Work out the moments if they are pending, and those of the queries if they are wanted."""
        state = super().with_moments(backend)
        match state.spread, state.calibrator:
            case (FinalMoments() | ResumableMoments()) as spread, SampledRows(sample, True):
                if spread.moments.queries is None:
                    inputs = move_record((sample, self.summary, spread.moments), backend)
                    queries = query_moments(*inputs, debias=self.debias)
                    queries = move_record(queries, backend_of(self.summary.means))
                    moments = replace(spread.moments, queries=queries)
                    return replace(state, spread=replace(spread, moments=moments))
        return state

    def without_rows(self) -> Self:
        state = super().without_rows()
        if self.calibrated is None:
            return state
        return replace(state, calibrator=FixedCalibration(self.calibrated))

    def for_saving(self, resumable: bool) -> Self:
        return super().for_saving(resumable and not isinstance(self.calibrator, UnsavedRows))

    def with_only(self, kept: Indices) -> Self:
        priors = None if self.priors is None else self.priors[kept] / self.priors[kept].sum()
        listed = self.classes if self.listed is None else self.listed
        state = replace(super().with_only(kept), priors=priors, listed=listed)
        then, now, was = self._shares()[kept], state._shares(), self.calibrator
        # With very many classes, the sample may hold no row of those that are kept.
        if isinstance(was, SampledRows) and np.isin(was.sample.codes, kept).any():
            earlier = was.earlier.carried_over(then, now)
            rows = replace(was, sample=was.sample.select(kept), earlier=earlier)
            return replace(state, calibrator=rows)
        if self.calibrated is None:
            return state
        return replace(state, calibrator=FixedCalibration(self.calibrated.carried_over(then, now)))

    def _calibrate_on(self, sample: RowSample) -> Calibration:
        with backend_of(sample.rows).active():
            sample = sample.first(_calibration_size(sample.rows.shape[1], len(self.classes)))
            copies = Copies.of(Rows.of(sample.rows), sample.codes, self.rule.origin)
            left_out = without_copies(self.rule, self.summary, sample, copies)
        is_single = (sample.n_seen == 1) & (self.counts <= 1)
        fresh = self._calibrate(left_out, is_single, copies, copies.is_clumped)
        # A sample of the later batches alone may lack some classes.
        sampled = self._shares() * (sample.n_seen > 0)
        return fresh.carried_over(sampled / sampled.sum(), self._shares())

    def _calibrate(
        self, left_out: LeftOutScores, is_single: Mask, copies: Copies, is_clumped: bool
    ) -> Calibration:
        is_seen, codes = self.counts > 0, left_out.codes
        classes, is_single = self.classes[is_seen], is_single[is_seen]
        # For a class with sampled rows, what counts is whether one of them could be left out.
        is_single[codes] = np.bincount(codes, left_out.weights)[codes] == 0
        priors = None if self.priors is None else self.priors[is_seen]
        return calibrate(left_out, classes, is_single, priors, Fingerprints.of(copies), is_clumped)

    def _shares(self) -> HostArray:
        """Return the share of each class in use; 0 for one that has no rows."""
        shares = (self.counts > 0) * (1.0 if self.priors is None else self.priors)
        return np.asarray(shares / shares.sum())


def sample_size(rows: LabelledRows, has_queries: bool) -> int:
    """Return how many rows to sample, or refuse queries that would not fit in memory."""
    for_queries = query_sample_size(rows.table, len(rows.classes)) if has_queries else 0
    return max(_calibration_size(rows.table.shape[1]), for_queries)


def draw_sample(rows: LabelledRows, counts: HostArray, size: int) -> tuple[RowSample, bool]:
    """Return a sample, and whether the rows seem to have copies that it would not show."""
    table, codes, screened = rows.table, rows.codes, np.zeros(0, np.intp)
    if len(codes) > _calibration_size(table.shape[1], len(counts)):
        # Look at the first rows of the smallest classes, where a copy does the most harm. A class
        # of one row has none.
        smallest = np.argsort(np.where(counts == 1, np.inf, counts), kind="stable")
        for code in smallest[:_SCREENED_ROWS]:
            screened = np.append(screened, np.flatnonzero(codes == code))[:_SCREENED_ROWS]
            if len(screened) == _SCREENED_ROWS:
                break
    n_earlier = np.zeros(len(counts), np.intp)
    sample, values = RowSample.with_others(table, codes, rows.weights, n_earlier, size, screened)
    with np.errstate(all="ignore"):  # a square that overflows only ends the search
        if values is None or not may_have_copies(move(values, HOST)):
            return sample, False
    copies = Copies.of(Rows.of(values), codes[screened])
    n_distinct = len(np.unique(copies.groups))
    return sample, copies.is_clumped or n_distinct < (1 - TOLERATED_COPIES) * len(screened)


def _calibration_size(n_features: int, n_classes: int = 1) -> int:
    """Return how many rows to calibrate on; fewer if the rows, or their scores, are very wide."""
    by_features = max(64, _CALIBRATION_VALUES // n_features)
    return min(_CALIBRATION_ROWS, by_features, max(16, _CALIBRATION_VALUES // n_classes))


def _rows_in_the_tail(calibration: Calibration) -> tuple[int, int]:
    """Rank a calibration by its rows in the lowest tenth, where 90% sets cut, and then by all."""
    return int(np.searchsorted(calibration.shares, 0.1 + 1e-12)), len(calibration.shares)
