"""The answers of a fitted classifier, which all follow from its class scores."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from .._base.entry_point import entry_point
from .._base.estimators import read_for
from .._blocks.copies import fingerprints
from .._blocks.rows import Rows, Table
from .._certify.certify import certify
from .._confidence.certificate import Certificate
from .._input.arguments import check_fraction
from .._input.labels import positions_in, read_labels, read_weights, take_labels
from .._input.matrix import read_matrix
from .._input.warn import warn
from ..backends import HOST, Array, HostArray, Indices, Mask, backend_of, move
from .calibration import Calibration

# Real data has a few repeated rows, so a smaller overlap with the training rows draws no warning.
_TOLERATED_OVERLAP = 0.05


class Rule(Protocol):
    """What scores rows against the classes that have training rows."""

    def scores(self, rows: Rows) -> Iterator[Array]:
        """Yield blocks of scores: the greater, the more like that class."""

    def relative_scores(self, rows: Rows) -> Iterator[Array]:
        """Yield the scores, less any one number for each row. That can be quicker."""


class ClassifierState(Protocol):
    """What a fitted classifier's methods read."""

    @property
    def classes(self) -> HostArray: ...

    @property
    def counts(self) -> HostArray:
        """The size of each class; 0 for one that was declared and has no rows."""

    @property
    def priors(self) -> HostArray | None:
        """The share of each class in use; None for equal shares."""

    @property
    def n_rows(self) -> int: ...

    @property
    def rule(self) -> Rule: ...

    @property
    def calibrated(self) -> Calibration | None:
        """None for a model from skdircol 0.1."""


@dataclass(frozen=True)
class Decision:
    """A rule, and the offsets by which priors shift its scores. Dask sends it to each block."""

    rule: Rule
    classes: HostArray
    is_seen: Mask
    offsets: HostArray | None = None

    def winners(self, rows: Rows) -> Array:
        """Return the position of each row's best class among those seen. Ties go to the first."""
        xp, winners, checks = rows.backend.xp, [], []
        for scores in self._shifted(self.rule.relative_scores(rows)):
            winners.append(xp.argmax(scores, axis=1))
            checks.append(xp.max(xp.abs(scores[:, 0])))  # NaN in a row shows in every score
        rows.require_finite(xp.stack(checks))
        return xp.concat(winners)

    def labels(self, rows: Rows) -> Array:
        return take_labels(self.classes[self.is_seen], self.winners(rows), rows.input_backend)

    def hits(self, rows: Rows, truth: Indices, weights: HostArray) -> float:
        return float(weights[move(self.winners(rows), HOST) == truth].sum())

    def scores(self, rows: Rows) -> Array:
        if len(self.classes) == self.is_seen.sum() == 2:
            blocks = self._shifted(self.rule.relative_scores(rows))
            return rows.gather_results((b[:, 1:2] - b[:, :1] for b in blocks), 1)[:, 0]
        scores = self.columns(rows, self._shifted(self.rule.scores(rows)), -math.inf)
        return scores[:, 1] - scores[:, 0] if len(self.classes) == 2 else scores

    def best_scores(self, rows: Rows) -> Array:
        blocks = (rows.backend.xp.max(b, axis=1, keepdims=True) for b in self.rule.scores(rows))
        return rows.gather_results(blocks, 1)[:, 0]

    def log_probabilities(self, temperature: float, rows: Rows) -> Array:
        return self.columns(rows, self._log_softmax(temperature, rows), -math.inf)

    def probabilities(self, temperature: float, rows: Rows) -> Array:
        blocks = map(rows.backend.xp.exp, self._log_softmax(temperature, rows))
        return self.columns(rows, blocks, 0.0)

    def sets(self, temperature: float, threshold: float, rows: Rows) -> Array:
        values = self.log_probabilities(temperature, rows)
        with rows.input_backend.active():
            return values >= threshold

    def columns(self, rows: Rows, blocks: Iterator[Array], unseen: float) -> Array:
        """Stack the blocks, and give a column of ``unseen`` to each class without rows."""
        values, backend = rows.gather_results(blocks, int(self.is_seen.sum())), rows.input_backend
        if self.is_seen.all():
            return values
        with backend.active():
            columns = backend.asarray(np.maximum(np.cumsum(self.is_seen) - 1, 0))
            values = backend.xp.take(values, columns, axis=1)
            return backend.xp.where(backend.asarray(self.is_seen), values, unseen)

    def _log_softmax(self, temperature: float, rows: Rows) -> Iterator[Array]:
        backend, xp = rows.backend, rows.backend.xp
        for scores in self._shifted(self.rule.relative_scores(rows)):
            logits = backend.asarray(scores, backend.float64)
            logits = (logits - xp.max(logits, axis=1, keepdims=True)) / temperature
            yield logits - xp.log(xp.sum(xp.exp(logits), axis=1, keepdims=True))

    def _shifted(self, blocks: Iterator[Array]) -> Iterator[Array]:
        for block in blocks:
            if self.offsets is not None:
                block += backend_of(block).asarray(self.offsets, block.dtype)
            yield block


class ScoringClassifierMixin(ClassifierMixin):
    """The methods that both classifiers share. They read the fitted ``_state``."""

    _state: ClassifierState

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
        """Return the score of each class, shifted by the priors unless they are uniform.

        For nearest centroid, the score is minus the squared distance.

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
    def predict_set(self, X: Any, *, confidence: float = 0.9) -> Array:
        """Return, for each row, a set of classes that is likely to hold the true one.

        The threshold comes from leaving out training rows in turn, so the coverage is approximate
        and is not a certificate. A set is empty if no class is probable enough.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
        confidence : float, default=0.9
            The share of rows whose set should hold their class, if classes come as in ``priors``.

        Returns
        -------
        bool array of shape (n_samples, n_classes)
            The columns are in the order of ``classes_``.
        """
        check_fraction("confidence", confidence)
        table, decision = self._read("predict_set", X)
        calibration = self._calibration()
        threshold = calibration.threshold(confidence)
        holds_every_class = threshold == -math.inf and len(calibration.shares) > 0
        if holds_every_class and calibration.is_carried_over:
            warn(
                "The classes or their priors have changed too much since this model gave up the "
                "rows that it was calibrated on, so each set holds every class. Give partial_fit "
                "more rows of every class, or refit with resumable=True."
            )
        elif holds_every_class:
            warn(
                f"{len(calibration.shares):,} rows to calibrate on are too few for "
                f"confidence={confidence}, so each set holds every class. Lower the confidence."
            )
        function = partial(decision.sets, calibration.temperature, threshold)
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
        n_rows = table.shape[0]
        truth = positions_in(decision.classes[decision.is_seen], read_labels(y, n_rows))
        weights = read_weights(sample_weight, n_rows)
        weights = np.ones(n_rows) if weights is None else weights
        return table.reduce(decision.hits, float.__add__, truth, weights) / n_rows

    def certify(
        self, X: Any, y: Any, *, confidence: float = 0.95, class_weight: Any = None
    ) -> Certificate:
        """Certify the error of this fitted classifier on held-out rows.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
            Rows that neither this classifier nor the representation has seen.
        y : array-like of shape (n_samples,)
        confidence : float, default=0.95
        class_weight : "balanced", dict or array-like, optional
            As in `skdircol.fewshot.certify`.

        Returns
        -------
        skdircol.fewshot.Certificate
        """
        return certify(self, X, y, confidence=confidence, class_weight=class_weight)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.array_api_support = True
        return tags

    def _read(self, method: str, X: Any) -> tuple[Table, Decision]:
        table = read_for(self, method, X, "class_counts_")
        state, offsets = self._state, None
        is_seen = state.counts > 0
        if state.priors is not None and state.calibrated is not None:
            priors = state.priors[is_seen]
            offsets = state.calibrated.temperature * np.log(priors / priors.mean())
        return table, Decision(state.rule, state.classes, is_seen, offsets)

    def _warn_if_fitted_on(self, X: Any) -> None:
        check_is_fitted(self)
        calibration, n_fitted = self._state.calibrated, self._state.n_rows
        if calibration is None or len(calibration.fingerprints) == 0:
            return
        hashes = fingerprints(read_matrix(X, for_fit=False))
        n_matches = int(np.isin(calibration.fingerprints, hashes).sum())
        # Only some training rows have a fingerprint, so the overlap is an estimate.
        n_shared = n_matches / len(calibration.fingerprints) * n_fitted
        if n_matches > 2 and n_shared > _TOLERATED_OVERLAP * min(len(hashes), n_fitted):
            warn(
                f"About {min(round(n_shared), len(hashes)):,} of these {len(hashes):,} rows are "
                "among those that the classifier was fitted on, so the certificate does not hold. "
                "Pass held-out rows."
            )

    def _calibration(self) -> Calibration:
        calibration = self._state.calibrated
        if calibration is None:
            raise ValueError(
                f"This {type(self).__name__} was fitted by skdircol 0.1, which kept nothing to "
                "calibrate probabilities with. Refit it."
            )
        if len(calibration.shares) == 0:
            warn(
                "With one row a class there is nothing to calibrate on: the probabilities are a "
                "guess, and each set holds every class. Give at least 2 distinct rows a class."
            )
        return calibration
