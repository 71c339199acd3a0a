"""A classifier that answers only where a target error is certified."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin, MetaEstimatorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._base.any_classifier import (
    as_last_step_sees,
    classes_of,
    count_rows,
    fit_on_rows,
    predicted_labels,
    rows_of,
    top_scores,
)
from .._base.entry_point import entry_point
from .._base.estimators import steps_of, swap_in
from .._base.storage import StoredEstimator
from .._confidence import abstention
from .._confidence.certificate import Certificate, by_group
from .._dependence.any_input import Remembered, find_groups_in, fingerprints_of
from .._dependence.groups import COUNTED_ONCE, independent_rows
from .._input.arguments import Seed, check_fraction, read_seed
from .._input.labels import (
    are_wrong,
    check_classes,
    positions_in,
    read_groups,
    read_held_out,
    read_labels,
    read_weights,
)
from .._input.partial_labels import read_known_labels
from .._input.warn import warn
from ..backends import HOST, Array, HostArray, Indices, Mask, move
from .enclosing import enclosing_pipeline, refuse_supervised_steps
from .lengths import (
    AcceptedLengths,
    accepted_lengths,
    are_within,
    have_accepted_lengths,
    squared_lengths,
    zero_row,
)
from .seen import held_out_samples, remember
from .snapshot import FitSnapshot, checksum
from .split import samples_after_split, split_rows

AMONG_ANSWERED = "the error among answered rows"


def _has_probabilities(wrapper: AbstainingClassifier) -> bool:
    return hasattr(wrapper.estimator, "predict_proba")


class AbstainingClassifier(ClassifierMixin, MetaEstimatorMixin, StoredEstimator):
    """Answer only the rows that a classifier is sure of, with a certified error among them.

    With probability ``confidence`` over the draw of the calibration rows, the error among the rows
    that `answers` accepts is at most ``target_error``. Those rows must be i.i.d. with the ones in
    use, which chosen rows are not. A label that the classifier does not know is out of scope, and
    answering it is an error.

    A row that is far longer or shorter than the calibration rows is not answered. If the classifier
    is fitted again or changed afterwards, or a step ahead of it in a Pipeline, no row is.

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
    # A model from an audit or from an earlier release lacks some of these.
    _accepted_lengths: AcceptedLengths = None
    _calibration_rows: Remembered = None
    # Of the steps ahead in a Pipeline: the steps, their checksums, and their `zero_row`.
    _ahead: Sequence[Any] = ()
    _checksums_ahead: tuple[int, ...] = ()
    _zero_row: HostArray | None = None
    _pipeline: Callable[[], Any] | None = None  # a weak reference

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
        (pipeline, raw_X), n_rows = enclosing_pipeline(self), count_rows(X)
        refuse_supervised_steps(pipeline, self)
        _refuse_unlabelled(self.estimator, y, n_rows)
        labels, rng = read_labels(y, n_rows), read_seed(self.random_state)
        if n_rows == 0:
            raise ValueError("X has 0 sample(s), so there is nothing to calibrate on.")
        weights = read_weights(sample_weight, n_rows, rescale=False)
        given = read_groups(groups, n_rows)
        rows = np.arange(n_rows) if weights is None else np.flatnonzero(weights)
        is_weighted = weights is not None and np.ptp(weights[rows]) > 0
        classes, codes = np.unique(labels, return_inverse=True)
        found = find_groups_in(X, codes, given)

        # Fit on some of the rows, unless the classifier is frozen.
        fitted = self.estimator
        remembered = dict.fromkeys(["_fingerprints", "_fitted_groups", "_pipeline_rows"])
        if isinstance(fitted, FrozenEstimator):
            if is_weighted:
                raise ValueError(
                    "estimator is frozen, and a certificate counts all rows equally, so nothing "
                    "would use sample_weight. Pass none, or 0 to remove a row and 1 to keep it."
                )
            samples = independent_rows(found, given, rows)
        else:
            if not _is_ours(fitted):
                check_classes(classes, codes)
            sides = found if given is None else given
            training, held_out = split_rows(rows, codes, sides, is_weighted, self.test_size, rng)
            fitted = fit_on_rows(fitted, X, labels, training, sample_weight=weights, groups=given)
            samples = samples_after_split(found, given, training, held_out)
            remembered = remember(self, groups, training, n_rows)
            remembered["_fingerprints"] = fingerprints_of(X, training)

        # Certify a threshold on the others.
        samples = held_out_samples(fitted, X, groups, found, samples)
        origin = remembered["_zero_row"] = zero_row(steps_of(pipeline)[:-1], raw_X, fitted)
        calibration = self._calibrate(fitted, X, labels, samples, origin, rng)
        if given is not None and calibration["certificate_"] is not None:
            calibration["certificate_"] = by_group(calibration["certificate_"])
        remembered["_calibration_rows"] = fingerprints_of(X, samples[0])
        return swap_in(self, {**watching(fitted, pipeline), **calibration, **remembered})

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
        is_usual = have_accepted_lengths(
            self.estimator_, X, self._zero_row, self._accepted_lengths, len(scores)
        )
        return np.asarray((scores >= self.threshold_) & is_usual & (self.certificate_ is not None))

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

    @entry_point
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
        if not _is_ours(self.estimator_):
            y = read_held_out(y, count_rows(X), move(self.classes_, HOST))
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        return float(self.estimator_.score(X, y, **weights))

    @property
    def certificate_(self) -> Certificate | None:
        """The promise about the rows that are answered."""
        check_is_fitted(self, "estimator_")
        if self._is_stale():
            warn(
                "The classifier has been refitted or changed since it was certified, or a step "
                "ahead of it has, so the certificate no longer holds and nothing is answered. Fit "
                "this AbstainingClassifier again, on held-out rows."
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
        state.pop("_pipeline", None)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "estimator_" in state:
            is_current = state.get("_certified", True)
            self._certified = FitSnapshot.of(self.estimator_, self._ahead) if is_current else None

    def _is_stale(self) -> bool:
        steps = steps_of(self._pipeline and self._pipeline())
        if steps and steps[-1] is self and list(map(id, steps[:-1])) != list(map(id, self._ahead)):
            return True
        return self._certified is None or not self._certified.is_that_of(self.estimator_)

    def _calibrate(
        self,
        fitted: Any,
        X: Any,
        labels: HostArray,
        samples: list[Indices],
        origin: HostArray | None,
        rng: np.random.Generator,
    ) -> dict[str, Any]:
        """Certify a threshold for all the samples. The first holds the rows of the others."""
        rows, goal = samples[0], (self.target_error, self.confidence)
        X = X if len(rows) == len(labels) else rows_of(X, rows)
        scores, predicted = top_scores(fitted, X), predicted_labels(fitted, X)
        classes, squares = classes_of(fitted, predicted), squared_lengths(fitted, X, origin)
        is_wrong = are_wrong(predicted, read_held_out(labels[rows], len(rows), classes))
        accepted = accepted_lengths(squares)
        is_usual = are_within(squares, accepted, len(rows))
        subsets = [np.isin(rows, sample) & is_usual for sample in samples]

        # The pilot rows place the starts, so they are not tested.
        distinct = rng.permutation(np.flatnonzero(subsets[-1]))
        pilot = distinct[: abstention.n_pilot_rows(len(distinct), *goal)]
        tested = np.setdiff1d(np.flatnonzero(is_usual), pilot)
        starts = abstention.starting_thresholds(scores[pilot], len(distinct) - len(pilot), *goal)
        threshold = abstention.certified_threshold(
            scores[tested], is_wrong[tested], starts, *goal, [s[tested] for s in subsets[1:]]
        )
        is_answered, certificate = is_usual & (scores >= threshold), None
        if threshold == math.inf:
            self._warn_of_no_answer(scores[distinct], is_wrong[distinct])
        else:
            errors = is_wrong[tested][(subsets[-1] & is_answered)[tested]]
            certificate = Certificate(
                float(self.target_error),
                float(errors.mean()),
                float(self.confidence),
                len(errors),
                subject=AMONG_ANSWERED,
                never_answered=never_answered(classes, predicted[is_answered]),
            )
        return answering(threshold, accepted, float(is_answered.mean()), certificate)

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


def abstainer_in(estimator: Any) -> AbstainingClassifier | None:
    """Return the estimator, or its last step, if that abstains."""
    last = steps_of(estimator)[-1]
    return last if isinstance(last, AbstainingClassifier) else None


def answered_rows(estimator: Any, X: Any) -> Mask:
    """Tell, on the host, which rows the `abstainer_in` an estimator answers."""
    answers = steps_of(estimator)[-1].answers(as_last_step_sees(estimator, X))
    return np.asarray(move(answers, HOST))


def watching(fitted: Any, pipeline: Any = None) -> dict[str, Any]:
    """Return the attributes that hold a classifier, and notice a change to it or its Pipeline."""
    ahead = steps_of(pipeline)[:-1]
    return {
        "estimator_": fitted,
        "_certified": FitSnapshot.of(fitted, ahead),
        "_ahead": ahead,
        "_checksums_ahead": tuple(map(checksum, ahead)),
        "_pipeline": None if pipeline is None else weakref.ref(pipeline),
    }


def answering(
    threshold: float, accepted: AcceptedLengths, coverage: float, certificate: Certificate | None
) -> dict[str, Any]:
    """Return the attributes that tell which rows are answered, and what is promised of them."""
    return {
        "threshold_": threshold,
        "_accepted_lengths": accepted,
        "coverage_": coverage,
        "certificate_": certificate,
    }


def never_answered(classes: HostArray, answers: HostArray) -> tuple[Any, ...]:
    """Return the classes that are not among the answers, as values that any file can hold."""
    missing = classes[positions_in(np.unique(answers), classes) < 0]
    values = missing.astype(str) if missing.dtype.kind in "mM" else missing
    return tuple(v.item() if isinstance(v, np.generic) else v for v in values.tolist())


def _is_ours(estimator: Any) -> bool:
    """Tell whether an estimator reads its labels as skdircol does."""
    return isinstance(steps_of(estimator)[-1], StoredEstimator)


def _refuse_unlabelled(estimator: Any, y: Any, n_rows: int) -> None:
    """The labelled rows of a pool are usually chosen, so no part of them can be held out."""
    takes_a_pool = any(hasattr(step, "max_unlabeled") for step in steps_of(estimator))
    is_fitted_here = takes_a_pool and not isinstance(estimator, FrozenEstimator)
    if is_fitted_here and len(read_known_labels(y, n_rows, np.zeros(0))[0]) < n_rows:
        raise ValueError(
            "y has unlabelled rows, and a certificate needs labelled ones that are random. Fit the "
            "SemiSupervisedClassifier first, and then use skdircol.labeling.plan_audit, or pass it "
            "here in a FrozenEstimator with held-out rows."
        )
