"""A classifier that answers only where a target error is certified."""

from __future__ import annotations

import math
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._base.any_classifier import (
    class_scores,
    count_rows,
    judge_answers,
    rows_of,
    warn_if_fitted_on,
)
from .._base.entry_point import entry_point
from .._base.estimators import swap_in
from .._base.storage import StoredEstimator
from .._confidence import abstention
from .._confidence.certificate import Certificate
from .._input.arguments import check_fraction
from .._input.labels import read_labels
from .._input.seeds import Seed, read_seed
from .._input.warn import warn
from ..backends import Array, HostArray, Indices, Mask


def _has_probabilities(wrapper: AbstainingClassifier) -> bool:
    return hasattr(wrapper.estimator, "predict_proba")


class AbstainingClassifier(ClassifierMixin, MetaEstimatorMixin, StoredEstimator):
    """Answer only the rows that a classifier is sure of, with a certified error among them.

    With probability ``confidence`` over the draw of the calibration rows, the error among the rows
    that `answers` accepts is at most ``target_error``. Those rows must be i.i.d. with the ones in
    use. A label that the classifier does not know is out of scope, and answering it is an error.

    Parameters
    ----------
    estimator : classifier or Pipeline
        With ``predict_proba``, or else ``decision_function``: a row's score is the highest of
        those. A `~sklearn.frozen.FrozenEstimator` is calibrated on all rows. Any other is cloned,
        fitted on some rows and calibrated on the rest.
    target_error : float, default=0.05
    confidence : float, default=0.95
    test_size : float, default=0.5
        The share of the rows to calibrate on, unless ``estimator`` is frozen. They are drawn
        without regard to class, as the certificate needs.
    random_state : int, Generator, RandomState or None, default=0
        Fix it beforehand: the best of several seeds is no certificate.

    Attributes
    ----------
    estimator_ : classifier
    threshold_ : float
        The least score that is answered. It is infinite if nothing could be certified.
    coverage_ : float
        The share of the calibration rows that is answered: an estimate of the share in use.
    certificate_ : Certificate or None
        None if nothing could be certified.
    classes_ : array of shape (n_classes,)
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        If ``estimator_`` has them.

    See Also
    --------
    certify : The error over all rows.
    skdircol.plotting.ReliabilityDisplay : Error against the share of rows answered.

    References
    ----------
    Angelopoulos, Bates, Candès, Jordan and Lei, *Learn then Test: Calibrating Predictive Algorithms
    to Achieve Risk Control*, arXiv:2110.01052.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skdircol import NearestCentroidCertified
    >>> from skdircol.fewshot import AbstainingClassifier
    >>> X, y = load_digits(return_X_y=True)
    >>> model = AbstainingClassifier(NearestCentroidCertified()).fit(X, y)
    >>> round(model.coverage_, 1), model.answers(X[:3])
    (0.9, array([ True,  True, False]))
    """

    estimator_: Any
    threshold_: float

    def __init__(
        self,
        estimator: Any,
        *,
        target_error: float = 0.05,
        confidence: float = 0.95,
        test_size: float = 0.5,
        random_state: Seed = 0,
    ) -> None:
        self.estimator = estimator
        self.target_error = target_error
        self.confidence = confidence
        self.test_size = test_size
        self.random_state = random_state

    @entry_point
    def fit(self, X: Any, y: Any) -> Self:
        """Fit the classifier, unless it is frozen, and certify a threshold on held-out rows.

        Parameters
        ----------
        X : whatever ``estimator`` takes, with one row for each label
        y : array-like of shape (n_samples,)

        Returns
        -------
        self
        """
        for name in "target_error", "confidence", "test_size":
            check_fraction(name, getattr(self, name))
        labels, rng = read_labels(y, count_rows(X)), read_seed(self.random_state)
        if len(labels) == 0:
            raise ValueError("X has 0 sample(s), so there is nothing to calibrate on.")
        fitted = self.estimator
        if isinstance(fitted, FrozenEstimator):
            warn_if_fitted_on(fitted, X)
        else:
            training, held_out = _split(labels, self.test_size, rng)
            fitted = clone(fitted).fit(rows_of(X, training), labels[training])
            X, labels = rows_of(X, held_out), labels[held_out]
        _, is_wrong = judge_answers(fitted, X, labels)
        scores = class_scores(fitted, X).max(axis=1)
        return swap_in(self, {"estimator_": fitted, **self._calibrate(scores, is_wrong, rng)})

    @entry_point
    def answers(self, X: Any) -> Mask:
        """Tell for each row whether its prediction is covered by the certificate.

        Parameters
        ----------
        X : whatever ``estimator`` takes

        Returns
        -------
        bool ndarray of shape (n_samples,)
        """
        check_is_fitted(self, "estimator_")
        scores = class_scores(self.estimator_, X).max(axis=1)
        return np.asarray((scores >= self.threshold_) & (self.threshold_ < math.inf))

    def predict(self, X: Any) -> Array:
        """Return the classifier's best guess for every row. Use `answers` to tell which to trust.

        Parameters
        ----------
        X : whatever ``estimator`` takes

        Returns
        -------
        array of shape (n_samples,)
        """
        check_is_fitted(self, "estimator_")
        return self.estimator_.predict(X)

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Array:
        """Return the classifier's probabilities.

        Parameters
        ----------
        X : whatever ``estimator`` takes

        Returns
        -------
        array of shape (n_samples, n_classes)
        """
        check_is_fitted(self, "estimator_")
        return self.estimator_.predict_proba(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the classifier's accuracy on all rows, answered or not.

        Parameters
        ----------
        X : whatever ``estimator`` takes
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        float
        """
        check_is_fitted(self, "estimator_")
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        return float(self.estimator_.score(X, y, **weights))

    @property
    def classes_(self) -> Array:
        """The classes of ``estimator_``."""
        return self.estimator_.classes_

    @property
    def n_features_in_(self) -> int:
        """The number of features that ``estimator_`` was fitted on."""
        return int(self.estimator_.n_features_in_)

    @property
    def feature_names_in_(self) -> Array:
        """The names of the features that ``estimator_`` was fitted on."""
        return self.estimator_.feature_names_in_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self.estimator).input_tags
        return tags

    def _calibrate(
        self, scores: HostArray, is_wrong: Mask, rng: np.random.Generator
    ) -> dict[str, Any]:
        goal = self.target_error, self.confidence
        n_pilot = abstention.n_pilot_rows(len(scores), *goal)
        pilot, tested = np.split(rng.permutation(len(scores)), [n_pilot])
        starts = abstention.starting_thresholds(scores[pilot], len(tested), *goal)
        threshold = abstention.certified_threshold(scores[tested], is_wrong[tested], starts, *goal)
        if threshold == math.inf:
            self._warn_of_no_answer(scores, is_wrong)
            return {"threshold_": threshold, "coverage_": 0.0, "certificate_": None}
        answered = tested[scores[tested] >= threshold]
        upper, error = float(self.target_error), float(is_wrong[answered].mean())
        subject = "the error among answered rows"
        certificate = Certificate(
            upper, error, float(self.confidence), len(answered), None, subject
        )
        coverage = float(np.mean(scores >= threshold))
        return {"threshold_": threshold, "coverage_": coverage, "certificate_": certificate}

    def _warn_of_no_answer(self, scores: HostArray, is_wrong: Mask) -> None:
        goal = self.target_error, self.confidence
        n_rows = abstention.rows_that_would_help(scores, is_wrong, *goal)
        if n_rows is not None:
            advice = f"About {n_rows:,} calibration rows would help."
        else:
            advice = (
                "More rows are unlikely to help, as even the surest answers miss the target: raise "
                "target_error, or improve the classifier. With no error at all it takes "
                f"{abstention.least_rows(self.target_error, 1 - self.confidence):,} rows."
            )
        warn(
            f"No threshold certifies target_error={self.target_error} from {len(scores):,} "
            f"calibration rows, so nothing is answered. {advice}"
        )


def _split(
    labels: HostArray, test_size: float, rng: np.random.Generator
) -> tuple[Indices, Indices]:
    """Return the training rows and the held-out ones."""
    shuffled = rng.permutation(len(labels))
    # Train on more rows if it takes more to see two classes. That rule reads no held-out label, so
    # the held-out rows stay i.i.d.
    n_for_two_classes = int(np.argmax(labels[shuffled] != labels[shuffled[:1]])) + 1
    n_training = max(len(labels) - math.ceil(test_size * len(labels)), n_for_two_classes)
    if n_training == len(labels):
        raise ValueError(
            f"X has {len(labels)} sample(s), too few to fit on some and hold out others."
        )
    return np.sort(shuffled[:n_training]), np.sort(shuffled[n_training:])
