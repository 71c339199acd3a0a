"""A certificate from few labels, all of them spent on rows that will be answered."""

import copy
import math
import zlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from .._base.any_classifier import (
    as_last_step_sees,
    count_fitted_rows,
    predicted_labels,
    top_scores,
)
from .._base.entry_point import entry_point
from .._base.estimators import steps_of, swap_in
from .._certify.abstain import AbstainingClassifier
from .._certify.snapshot import FitSnapshot
from .._confidence.binomial import clopper_pearson_upper
from .._confidence.certificate import Certificate
from .._input.arguments import (
    Seed,
    check_count,
    check_fraction,
    check_number,
    fixed_seed,
    read_seed,
)
from .._input.columns import read_cells
from .._input.labels import are_wrong, by_first_appearance, format_labels, read_held_out
from .._input.matrix import read_matrix
from .._input.partial_labels import read_known_labels
from .._pool.semi_supervised import SemiSupervisedClassifier
from ..backends import HOST, HostArray, Indices, move

_ON_NEW_ROWS = "the error among answered rows"
_ON_THE_POOL = "the error among the answered rows of this pool"
_ON_THE_UNLABELLED = "the error among the answered unlabelled rows of this pool"
_ROUNDING, _MOST_TAKEN_IN = 3e-5, 16


@dataclass(frozen=True, eq=False)
class Audit:
    """The rows to label for a certificate. `plan_audit` makes one, and it can be pickled.

    Attributes
    ----------
    rows : ndarray of shape (n_rows,)
        The positions in X to label, in random order.
    threshold : float
        The least score that is answered. It lies just below a row's, to allow for rounding.

    See Also
    --------
    plan_audit : What the certificate promises, and an example.
    """

    rows: Indices
    threshold: float
    _predicted: HostArray = field(repr=False)
    _uncertified: AbstainingClassifier = field(repr=False)
    _subject: str = field(repr=False)

    def certify(self, labels: Any, *, confidence: float = 0.95) -> AbstainingClassifier:
        """Count the errors among the audit's rows, and return the certified model.

        Parameters
        ----------
        labels : array-like of shape (n_rows,)
            The true label of each of ``rows``, in that order. None may be missing. A label that the
            classifier does not know, such as "other" or an unused number, counts as an error.
        confidence : float, default=0.95

        Returns
        -------
        skdircol.fewshot.AbstainingClassifier
            Fitted. Its ``certificate_`` has the exact binomial bound on the error among the rows
            that it ``answers``.
        """
        check_fraction("confidence", confidence)
        if self._uncertified._is_stale():
            raise ValueError(
                "The classifier has been refitted or changed since this audit was planned, so its "
                "rows say nothing of it. Plan a new audit."
            )
        n_errors, n_rows = self._count_errors(labels), len(self.rows)
        upper = clopper_pearson_upper(n_errors, n_rows, confidence)
        certificate = Certificate(
            upper,
            n_errors / n_rows,
            float(confidence),
            n_rows,
            subject=self._subject,
            holds_for_new_rows=self._subject == _ON_NEW_ROWS,
        )
        attributes = {"target_error": upper, "confidence": confidence, "certificate_": certificate}
        return swap_in(copy.copy(self._uncertified), attributes)

    def _count_errors(self, labels: Any) -> int:
        n_rows, n_given = len(self.rows), len(read_cells(labels, None, "labels"))
        if n_given != n_rows:
            raise ValueError(
                f"labels must have one label for each of the {n_rows:,} audit.rows, in that order; "
                f"got {n_given:,}."
            )
        classes = move(getattr(self._uncertified, "classes_", self._predicted), HOST)
        given, truth = read_known_labels(labels, n_rows, classes, "labels")
        if len(given) < n_rows:
            raise ValueError(
                f"Rows {format_labels(np.delete(self.rows, given))} have no label. To skip a row "
                "voids the audit, as hard rows are the ones skipped. If no class fits, give any "
                "unused label of the same type, other than -1: it counts as an error."
            )
        return int(are_wrong(self._predicted, read_held_out(truth, n_rows, classes, "labels")).sum())


@entry_point
def plan_audit(
    fitted: Any, X: Any, *, coverage: float = 0.5, n_rows: int = 100, random_state: Seed = 0
) -> Audit:
    """Fix the share of rows to answer, and draw the rows whose labels will certify their error.

    The threshold is a quantile of the unlabelled rows' scores, and the rows to label are drawn at
    random from those at or above it. No label is spent on finding the threshold.

    **Plan once.** To try another coverage, seed or model after seeing a result, and keep the best,
    voids the certificate.

    Parameters
    ----------
    fitted : classifier or Pipeline
        With ``predict_proba``, or else ``decision_function``: a row's score is their highest.
    X : whatever ``fitted`` takes
        Unlabelled rows, drawn as those in use will be. Copies count as often as they occur. If the
        classifier has not seen them, the bound holds for new rows. If it has, as a semi-supervised
        one has seen its pool, the bound holds for X alone, and the certificate says so. Given the
        X that it was fitted on, a `~skdircol.SemiSupervisedClassifier` is audited on the
        unlabelled rows.
    coverage : float, default=0.5
        The share of the rows to answer, up to 1. Rows with equal scores can raise it.
    n_rows : int, default=100
        How many rows to label; fewer if fewer are answered. With no error, 100 certify 0.03.
    random_state : int, Generator, RandomState or None, default=0

    Returns
    -------
    Audit

    See Also
    --------
    skdircol.fewshot.AbstainingClassifier : Fix the error, and not the share; for 1,000 labels.

    Notes
    -----
    Only skdircol's classifiers can tell which rows they have seen, and not with one column, or a
    few discrete ones. Another's is taken to have seen X if it has ``transduction_``. Whether an
    earlier step of a Pipeline has seen X is for you to know.

    If many rows tie at the threshold, the bound for new rows assumes that they are right no more
    often than those above, or else that X has many times ``n_rows`` rows.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skdircol import FewShotClassifier
    >>> from skdircol.labeling import plan_audit
    >>> X, y = load_digits(return_X_y=True)
    >>> audit = plan_audit(FewShotClassifier().fit(X[:50], y[:50]), X[50:])
    >>> audit.certify(y[50:][audit.rows]).certificate_
    Certificate(with 95% confidence, the error among answered rows is at most 0.0466; observed
    0.0100 on 100 held-out rows; assumes i.i.d. rows that no fit has seen)
    """
    check_number("coverage", coverage, positive=True)
    if coverage > 1:
        raise ValueError(f"coverage must be a share of the rows, at most 1; got {coverage}.")
    check_count("n_rows", n_rows)
    seed = fixed_seed(random_state)
    check_is_fitted(fitted)
    scores, predicted = top_scores(fitted, X), predicted_labels(fitted, X)
    labelled, subject = _scope(fitted, X)
    population = np.delete(np.arange(len(scores)), labelled)

    threshold = _threshold(scores[population], coverage)
    answered = population[scores[population] >= threshold]
    # The seed alone would draw the same rows again for a model that has since learned their labels.
    answers = np.append(answered, by_first_appearance(predicted)[1])
    rng = read_seed(seed, zlib.crc32(answers.tobytes()))
    rows = rng.choice(answered, min(n_rows, len(answered)), replace=False)

    frozen = FrozenEstimator(fitted)
    attributes = {
        "estimator_": frozen,
        "_certified": FitSnapshot.of(frozen),
        "threshold_": threshold,
        "coverage_": len(answered) / len(population),
        "certificate_": None,
    }
    uncertified = swap_in(AbstainingClassifier(frozen), attributes)
    return Audit(rows, threshold, predicted[rows], uncertified, subject)


def _threshold(scores: HostArray, coverage: float) -> float:
    """Return a little less than the least score that must be answered.

    In another batch a row's score rounds differently. That must not drop all copies of a row.
    """
    least = np.sort(scores)[-max(math.ceil(round(coverage * len(scores), 6)), 1)]
    lower = np.unique(scores[scores < least])
    # Where scores crowd, as probabilities near 1 do, take in only a few more.
    floor = lower[-_MOST_TAKEN_IN] if len(lower) >= _MOST_TAKEN_IN else -math.inf
    return float(max(least - _ROUNDING * np.abs(scores).max(), floor))


def _scope(fitted: Any, X: Any) -> tuple[Indices, str]:
    """Return the rows of X to leave out as labelled, and what the certificate will be about."""
    last, none = steps_of(fitted)[-1], np.zeros(0, np.intp)
    if isinstance(last, SemiSupervisedClassifier):
        if last._labelled.are_those_of(read_matrix(as_last_step_sees(fitted, X), for_fit=False)):
            return last._labelled.positions, _ON_THE_UNLABELLED
    elif hasattr(last, "transduction_"):
        return none, _ON_THE_POOL
    return none, _ON_THE_POOL if count_fitted_rows(fitted, X) else _ON_NEW_ROWS
