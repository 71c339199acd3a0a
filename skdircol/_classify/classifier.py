"""The answers of a fitted classifier, which all follow from its class scores."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin

from .._base.entry_point import entry_point
from .._base.estimators import read_for
from .._blocks.rows import Rows, Table
from .._calibration.calibration import Calibration, set_thresholds
from .._certify.certify import certify
from .._confidence.certificate import Certificate
from .._dependence.fingerprints import ExactFingerprints, Fingerprints
from .._input.arguments import check_flag, check_fraction
from .._input.labels import (
    format_labels,
    positions_in,
    read_held_out,
    read_weights,
    take_labels,
)
from .._input.warn import warn
from .._kernel.kernel import KernelRule
from ..backends import HOST, Array, HostArray, Indices, Mask, backend_of, move
from .centroids import CentroidRule, first_best


@dataclass(frozen=True)
class Decision:
    """A rule, and the offsets by which priors shift its scores. Dask sends it to each block."""

    rule: CentroidRule | KernelRule
    classes: HostArray
    is_seen: Mask
    offsets: HostArray | None = None

    @classmethod
    def of(cls, state: Any) -> Self:
        """``state`` is a `CentroidState` or a `KernelState`."""
        is_seen, offsets = state.counts > 0, None
        if state.priors is not None and (calibration := state.calibrated) is not None:
            offsets, priors = calibration.offsets, state.priors[is_seen]
            offsets = np.log(priors / priors.mean()) if offsets is None else offsets
            offsets = calibration.temperature * offsets
        return cls(state.rule, state.classes, is_seen, offsets)

    def winners(self, rows: Rows) -> Array:
        """Return the position of each row's best class among those seen. Ties go to the first."""
        xp, winners, checks = rows.backend.xp, [], []
        for scores in self._relative_scores(rows):
            first, best = first_best(scores, self.rule.extent)
            winners.append(first)
            checks.append(best)
        rows.require_finite(xp.concat(checks))
        return xp.concat(winners)

    def labels(self, rows: Rows) -> Array:
        return take_labels(self.classes[self.is_seen], self.winners(rows), rows.input_backend)

    def accuracy(self, table: Table, labels: HostArray, sample_weight: Any) -> float:
        truth = positions_in(self.classes[self.is_seen], labels)
        weights = read_weights(sample_weight, len(labels))
        weights = np.ones(len(labels)) if weights is None else weights
        return table.reduce(self.hits, float.__add__, truth, weights) / len(labels)

    def hits(self, rows: Rows, truth: Indices, weights: HostArray) -> float:
        return float(weights[move(self.winners(rows), HOST) == truth].sum())

    def scores(self, rows: Rows) -> Array:
        if len(self.classes) == self.is_seen.sum() == 2:
            blocks = self._relative_scores(rows)
            return rows.gather_results((b[:, 1:2] - b[:, :1] for b in blocks), 1)[:, 0]
        scores = self.columns(rows, self._shifted(self.rule.scores(rows)), -math.inf)
        return scores[:, 1] - scores[:, 0] if len(self.classes) == 2 else scores

    def best_scores(self, rows: Rows) -> Array:
        blocks = (rows.backend.xp.max(b, axis=1, keepdims=True) for b in self.rule.scores(rows))
        return rows.gather_results(blocks, 1)[:, 0]

    def log_probabilities(self, temperature: float, rows: Rows) -> Array:
        blocks = (_log_softmax(scores, temperature) for scores in self._relative_scores(rows))
        return self.columns(rows, blocks, -math.inf)

    def probabilities(self, temperature: float, rows: Rows) -> Array:
        blocks = (_softmax(scores, temperature) for scores in self._relative_scores(rows))
        return self.columns(rows, blocks, 0.0)

    def sets(
        self, temperature: float, thresholds: HostArray, allow_empty: bool, rows: Rows
    ) -> Array:
        backend, checks = rows.backend, []
        least, codes = backend.asarray(thresholds), backend.asarray(np.arange(len(thresholds)))

        def members(scores: Array) -> Array:
            values = _log_softmax(scores, temperature)
            checks.append(backend.xp.abs(values[:, 0]))  # NaN in a row shows in every column
            if allow_empty:
                return values >= least
            winners, _ = first_best(scores, self.rule.extent)
            return (values >= least) | (codes == winners[:, None])

        sets = self.columns(rows, map(members, self._relative_scores(rows)), False)
        rows.require_finite(backend.xp.concat(checks))
        return sets

    def columns(self, rows: Rows, blocks: Iterator[Array], unseen: float | bool) -> Array:
        """Stack the blocks, and give a column of ``unseen`` to each class without rows."""
        backend, flags = rows.input_backend, isinstance(unseen, bool)
        values = rows.gather_results(blocks, int(self.is_seen.sum()), flags=flags)
        if self.is_seen.all():
            return values
        with backend.active():
            columns = backend.asarray(np.maximum(np.cumsum(self.is_seen) - 1, 0))
            values = backend.xp.take(values, columns, axis=1)
            is_seen = backend.asarray(self.is_seen)
            return values & is_seen if flags else backend.xp.where(is_seen, values, unseen)

    def _relative_scores(self, rows: Rows) -> Iterator[Array]:
        return self._shifted(self.rule.relative_scores(rows))

    def _shifted(self, blocks: Iterator[Array]) -> Iterator[Array]:
        for block in blocks:
            if self.offsets is not None:
                block += backend_of(block).asarray(self.offsets, block.dtype)
            yield block


def _logits(scores: Array, temperature: float) -> Array:
    backend = backend_of(scores)
    logits = backend.asarray(scores, backend.float64)
    return (logits - backend.xp.max(logits, axis=1, keepdims=True)) / temperature


def _log_softmax(scores: Array, temperature: float) -> Array:
    xp, logits = backend_of(scores).xp, _logits(scores, temperature)
    return logits - xp.log(xp.sum(xp.exp(logits), axis=1, keepdims=True))


def _softmax(scores: Array, temperature: float) -> Array:
    xp = backend_of(scores).xp
    odds = xp.exp(_logits(scores, temperature))
    return odds / xp.sum(odds, axis=1, keepdims=True)


class ScoringClassifierMixin(ClassifierMixin):
    """The methods that the classifiers share. They read the fitted ``_state``.

    That has the ``classes``, their ``counts`` (0 for one that was only declared), the ``priors``
    (None for equal ones), the ``rule``, what it is ``calibrated`` by, and the rows ``remembered``.
    """

    _state: Any

    @entry_point
    def predict(self, X: Any) -> Array:
        """Return the class with the highest score, for each row.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)

        Returns
        -------
        array of shape (n_samples,)
            Where X lives, unless the labels are not numbers.
        """
        table, decision = self._read("predict", X)
        return table.apply(decision.labels, None, decision.classes.dtype)

    @entry_point
    def decision_function(self, X: Any) -> Array:
        """Return the score of each class, shifted by an offset unless the priors are uniform.

        For nearest centroid, the score is minus the squared distance. It compares the classes
        within a row, and not rows with each other: to rank rows, as a ROC curve does, use
        `predict_proba`.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)

        Returns
        -------
        array of shape (n_samples, n_classes)
            With two classes, of shape (n_samples,): the second column less the first.
        """
        table, decision = self._read("decision_function", X)
        width = None if len(decision.classes) == 2 else len(decision.classes)
        return table.apply(decision.scores, width)

    @entry_point
    def predict_proba(self, X: Any) -> Array:
        """Return the probability of each class, calibrated by leaving out training rows in turn.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)

        Returns
        -------
        array of shape (n_samples, n_classes)
        """
        table, decision = self._read("predict_proba", X)
        function = partial(decision.probabilities, self._calibration().temperature)
        return table.apply(function, len(decision.classes))

    @entry_point
    def predict_log_proba(self, X: Any) -> Array:
        """Return the logarithm of `predict_proba`, without its underflow.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)

        Returns
        -------
        array of shape (n_samples, n_classes)
        """
        table, decision = self._read("predict_log_proba", X)
        function = partial(decision.log_probabilities, self._calibration().temperature)
        return table.apply(function, len(decision.classes))

    @entry_point
    def predict_set(
        self, X: Any, *, confidence: float = 0.9, by_class: bool = False, allow_empty: bool = True
    ) -> Array:
        """Return, for each row, a set of classes that is likely to hold the true one.

        The threshold comes from leaving out training rows in turn, so the coverage is approximate
        and is not a certificate. Classes of one row or one group cannot be left out, so they are
        in every set, unless they are rare and ``by_class`` is False.

        The training rows must be random. On rows from `skdircol.labeling.rows_to_label` the
        sets can be too small after a first batch, and are too large after many.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
        confidence : float, default=0.9
            The share of rows whose set should hold their class, if classes come as in ``priors``.
            Unless those were given, a class that may be common in use, and that the sets would
            miss significantly more often, gets a threshold of its own.
        by_class : bool, default=False
            Aim at that share within each class, and not only the hard ones. A class's own rows
            set half of its threshold once they number ``2 / (1 - confidence)``, and the common
            threshold is the rest. So with few rows a class may still fall short. So it may with
            many classes, as a large fit leaves out only 1,000 to 3,000 rows in all.
        allow_empty : bool, default=True
            An empty set tells that no class is probable enough. With False, every set holds the
            class that `predict` gives, which raises the coverage.

        Returns
        -------
        bool array of shape (n_samples, n_classes)
            The columns are in the order of ``classes_``.
        """
        check_fraction("confidence", confidence)
        check_flag("by_class", by_class)
        check_flag("allow_empty", allow_empty)
        table, decision = self._read("predict_set", X)
        calibration, priors = self._calibration(), self._state.priors
        classes = decision.classes[decision.is_seen]
        priors = None if priors is None else priors[decision.is_seen]
        thresholds = set_thresholds(calibration, classes, priors, confidence, by_class)
        function = partial(decision.sets, calibration.temperature, thresholds, allow_empty)
        return table.apply(function, len(decision.classes), np.bool_)

    @entry_point
    def score_samples(self, X: Any) -> Array:
        """Return the best class score of each row. A low one suggests that it is out of scope.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)

        Returns
        -------
        array of shape (n_samples,)
            Greater is more like a known class. The priors play no part.
        """
        table, decision = self._read("score_samples", X)
        return table.apply(decision.best_scores, None)

    @entry_point
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        float
        """
        table, decision = self._read("score", X)
        labels = read_held_out(y, table.shape[0], decision.classes)
        return decision.accuracy(table, labels, sample_weight)

    def certify(
        self,
        X: Any,
        y: Any,
        *,
        confidence: float = 0.95,
        class_weight: Any = None,
        groups: Any = None,
    ) -> Certificate:
        """Certify the error of this fitted classifier on held-out rows.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
            I.i.d. rows, not actively selected, that neither classifier nor representation has seen.
        y : array-like of shape (n_samples,)
        confidence : float, default=0.95
        class_weight : "balanced", dict, Series or array-like, optional
        groups : array-like of shape (n_samples,), optional
            Both as in `skdircol.fewshot.certify`.

        Returns
        -------
        skdircol.fewshot.Certificate
        """
        return certify(self, X, y, confidence=confidence, class_weight=class_weight, groups=groups)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.array_api_support = True
        return tags

    def _read(self, method: str, X: Any) -> tuple[Table, Decision]:
        return read_for(self, method, X, "class_counts_"), Decision.of(self._state)

    @property
    def _fingerprints(self) -> Fingerprints | ExactFingerprints | None:
        """What a certificate recognises the training rows by."""
        fingerprints: Fingerprints | ExactFingerprints | None = self._state.remembered
        return fingerprints

    def _calibration(self) -> Calibration:
        calibration: Calibration | None = self._state.calibrated
        if calibration is None:
            raise ValueError(
                f"This {type(self).__name__} was fitted by skdircol 0.1, which kept nothing to "
                "calibrate probabilities with. Refit it."
            )
        classes = self._state.classes[self._state.counts > 0]
        if len(calibration.shares):
            classes = classes[positions_in(calibration.uncalibrated, classes) >= 0]
        if len(classes):
            warn(
                f"Classes {format_labels(classes)} have one distinct row or too few groups, so "
                "they cannot be calibrated: probabilities are a cautious guess, and sets are "
                "wider. Label another row of each, from another group."
            )
        return calibration
