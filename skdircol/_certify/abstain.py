"""A classifier that answers only where a target error is certified."""

from __future__ import annotations

import math
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin, MetaEstimatorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._base.any_classifier import (
    count_fitted_rows,
    count_rows,
    fit_on_rows,
    judge_answers,
    top_scores,
    warn_if_fitted_on,
)
from .._base.entry_point import entry_point
from .._base.estimators import steps_of, swap_in
from .._base.storage import StoredEstimator
from .._confidence import abstention
from .._confidence.certificate import Certificate, by_group
from .._dependence.any_input import find_groups_in
from .._dependence.groups import COUNTED_ONCE, first_of_each, independent_rows
from .._input.arguments import Seed, check_fraction, read_seed
from .._input.labels import read_groups, read_labels, read_weights
from .._input.partial_labels import read_partial_labels
from .._input.warn import warn
from ..backends import HOST, Array, HostArray, Indices, Mask, move
from .snapshot import FitSnapshot


def _has_probabilities(wrapper: AbstainingClassifier) -> bool:
    return hasattr(wrapper.estimator, "predict_proba")


class AbstainingClassifier(ClassifierMixin, MetaEstimatorMixin, StoredEstimator):
    """Answer only the rows that a classifier is sure of, with a certified error among them.

    With probability ``confidence`` over the draw of the calibration rows, the error among the rows
    that `answers` accepts is at most ``target_error``. Those rows must be i.i.d. with the ones in
    use, which chosen rows are not. A label that the classifier does not know is out of scope, and
    answering it is an error. If the classifier is fitted again or changed afterwards, nothing is
    answered.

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
        without regard to class, as the certificate needs. Dependent rows stay on one side.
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
        None if nothing could be certified, or if the classifier has changed since.
    classes_ : array of shape (n_classes,)
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        If ``estimator_`` has them.

    See Also
    --------
    certify : The error over all rows.
    skdircol.labeling.plan_audit : For about 100 labels: fix the share to answer, not the error.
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

    __metadata_request__fit: ClassVar = {"sample_weight": True, "groups": True}

    estimator_: Any
    threshold_: float
    _certified: FitSnapshot | None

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
    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Fit the classifier, unless it is frozen, and certify a threshold on held-out rows.

        Parameters
        ----------
        X : whatever ``estimator`` takes, with one row for each label
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
            For the classifier's fit. The certificate counts all rows equally, but a weight of 0
            removes the row. A frozen classifier takes no other unequal weights.
        groups : array-like of shape (n_samples,), optional
            Ids of rows that belong together. A group stays on one side of the split, and one row
            is drawn from it for the certificate.

        Returns
        -------
        self
        """
        for name in "target_error", "confidence", "test_size":
            check_fraction(name, getattr(self, name))
        _refuse_unlabelled(self.estimator, y, count_rows(X))
        labels, rng = read_labels(y, count_rows(X)), read_seed(self.random_state)
        if len(labels) == 0:
            raise ValueError("X has 0 sample(s), so there is nothing to calibrate on.")
        weights = read_weights(sample_weight, len(labels), rescale=False)
        rows = np.arange(len(labels)) if weights is None else np.flatnonzero(weights)
        classes, codes = np.unique(labels, return_inverse=True)
        given = read_groups(groups, len(labels))
        found = find_groups_in(X, codes, given)
        is_weighted = weights is not None and np.ptp(weights[rows]) > 0
        fitted = self.estimator
        if isinstance(fitted, FrozenEstimator):
            if is_weighted:
                raise ValueError(
                    "estimator is frozen, and a certificate counts all rows equally, so nothing "
                    "would use sample_weight. Pass none, or 0 to remove a row and 1 to keep it."
                )
            warn_if_fitted_on(fitted, X)
            samples = independent_rows(found, given, rows)
        else:
            sides = found if given is None else given
            training, held_out = _split(rows, codes, sides, is_weighted, self.test_size, rng)
            fitted = fit_on_rows(fitted, X, labels, training, sample_weight=weights, groups=given)
            samples = _rows_to_count(found, given, training, held_out)
        calibration = self._calibrate(fitted, X, labels, samples, rng)
        if given is not None and calibration["certificate_"] is not None:
            calibration["certificate_"] = by_group(calibration["certificate_"])
        return swap_in(
            self, {"estimator_": fitted, "_certified": FitSnapshot.of(fitted), **calibration}
        )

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
        scores = top_scores(self.estimator_, X)
        return np.asarray((scores >= self.threshold_) & (self.certificate_ is not None))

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
    def certificate_(self) -> Certificate | None:
        """The promise about the rows that are answered."""
        check_is_fitted(self, "estimator_")
        if self._is_stale():
            warn(
                "The classifier has been refitted or changed since it was certified, so the "
                "certificate no longer holds and nothing is answered. Fit this "
                "AbstainingClassifier again, on held-out rows."
            )
            return None
        certificate: Certificate | None = vars(self)["certificate_"]
        return certificate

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

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if "_certified" in state:  # the identity of an object does not survive saving
            state["_certified"] = not self._is_stale()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "estimator_" in state:
            is_current = state.get("_certified", True)
            self._certified = FitSnapshot.of(self.estimator_) if is_current else None

    def _is_stale(self) -> bool:
        return self._certified is None or not self._certified.is_that_of(self.estimator_)

    def _count_fitted_rows(self, X: Any) -> int:
        return count_fitted_rows(self.estimator_, X)

    def _calibrate(
        self,
        fitted: Any,
        X: Any,
        labels: HostArray,
        samples: list[Indices],
        rng: np.random.Generator,
    ) -> dict[str, Any]:
        rows, goal = samples[0], (self.target_error, self.confidence)
        chosen = None if len(rows) == len(labels) else rows
        _, is_wrong = judge_answers(fitted, X, labels[rows], chosen)
        scores, is_distinct = top_scores(fitted, X, chosen), np.isin(rows, samples[-1])

        # The pilot rows place the starts, so they are not tested.
        distinct = rng.permutation(np.flatnonzero(is_distinct))
        pilot = distinct[: abstention.n_pilot_rows(len(distinct), *goal)]
        is_tested = ~np.isin(np.arange(len(rows)), pilot)
        starts = abstention.starting_thresholds(scores[pilot], len(distinct) - len(pilot), *goal)
        threshold = abstention.certified_threshold(
            scores[is_tested], is_wrong[is_tested], starts, *goal, is_distinct[is_tested]
        )
        if threshold == math.inf:
            self._warn_of_no_answer(scores[distinct], is_wrong[distinct])
            return {"threshold_": threshold, "coverage_": 0.0, "certificate_": None}

        errors = is_wrong[is_tested & is_distinct & (scores >= threshold)]
        upper, confidence = float(self.target_error), float(self.confidence)
        subject = "the error among answered rows"
        certificate = Certificate(
            upper, float(errors.mean()), confidence, len(errors), None, subject
        )
        return {
            "threshold_": threshold,
            "coverage_": float(np.mean(scores >= threshold)),
            "certificate_": certificate,
        }

    def _warn_of_no_answer(self, scores: HostArray, is_wrong: Mask) -> None:
        goal = self.target_error, self.confidence
        fewest = abstention.least_rows(self.target_error, 1 - self.confidence)
        n_rows = abstention.rows_that_would_help(scores, is_wrong, *goal) if len(scores) else fewest
        if n_rows is not None:
            advice = f"About {n_rows:,} calibration rows would help."
        else:
            advice = (
                "More rows are unlikely to help, as even the surest answers miss the target: raise "
                "target_error, or improve the classifier. With no error at all it takes "
                f"{fewest:,} rows."
            )
        warn(
            f"No threshold certifies target_error={self.target_error} from {len(scores):,} "
            f"independent calibration rows, so nothing is answered. {advice}{COUNTED_ONCE}"
        )


def _refuse_unlabelled(estimator: Any, y: Any, n_rows: int) -> None:
    """The labelled rows of a pool are usually chosen, so no part of them can be held out."""
    takes_a_pool = any(hasattr(step, "max_unlabeled") for step in steps_of(estimator))
    is_fitted_here = takes_a_pool and not isinstance(estimator, FrozenEstimator)
    if is_fitted_here and len(read_partial_labels(y, n_rows)[0]) < n_rows:
        raise ValueError(
            "y has unlabelled rows, and a certificate needs labelled ones that are random. Fit the "
            "SemiSupervisedClassifier first, and then use skdircol.labeling.plan_audit, or pass it "
            "here in a FrozenEstimator with held-out rows."
        )


def _split(
    rows: Indices,
    codes: Indices,
    groups: Indices,
    is_weighted: bool,
    test_size: float,
    rng: np.random.Generator,
) -> tuple[Indices, Indices]:
    """Return the training rows and the held-out ones. A group stays together."""
    groups = groups[rows]
    firsts = np.unique(groups, return_index=True)[1]
    # Groups are numbered by their values, so that a weight of 2 and a row given twice split alike.
    if not is_weighted and len(firsts) == len(rows):
        firsts = np.sort(firsts)
    shuffled = firsts[rng.permutation(len(firsts))]
    # Train on more rows if it takes more to see two classes. That rule reads no held-out label, so
    # the held-out rows stay i.i.d.
    n_for_two_classes = int(np.argmax(codes[rows[shuffled]] != codes[rows[shuffled[0]]])) + 1
    n_training = max(len(firsts) - math.ceil(test_size * len(firsts)), n_for_two_classes)
    if n_training == len(firsts):
        what = "sample(s)" if len(firsts) == len(rows) else "group(s) or distinct row(s)"
        raise ValueError(f"X has {len(firsts)} {what}, too few to fit on some and hold out others.")
    is_training = np.isin(groups, groups[shuffled[:n_training]])
    return rows[is_training], rows[~is_training]


def _rows_to_count(
    groups: Indices, given: Indices | None, training: Indices, held_out: Indices
) -> list[Indices]:
    """Return the `independent_rows` after a split. None of the last depends on a training row."""
    samples = independent_rows(groups, given, held_out)
    if given is not None:
        return [samples[0], samples[-1][~np.isin(groups[samples[-1]], groups[training])]]
    # The split keeps copies together, so a common message would be missing from the traffic if it
    # went to training. Its other copies stand in for it.
    repeats = np.setdiff1d(training, first_of_each(training, groups))
    return [np.union1d(samples[0], repeats), samples[-1]]
