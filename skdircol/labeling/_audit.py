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
    classes_of,
    predicted_labels,
    rows_of,
    top_scores,
)
from .._base.entry_point import entry_point
from .._base.estimators import steps_of, swap_in
from .._certify.abstain import (
    AMONG_ANSWERED,
    AbstainingClassifier,
    answering,
    never_answered,
    watching,
)
from .._certify.lengths import accepted_lengths, are_within, squared_lengths
from .._certify.seen import (
    find_seen,
    has_enough_unseen,
    in_seen_groups,
    with_and_without,
    with_whole_clusters,
)
from .._confidence.binomial import clopper_pearson_upper
from .._confidence.certificate import Certificate, by_group
from .._dependence.any_input import find_groups_in
from .._dependence.groups import first_of_each, independent_rows
from .._input.arguments import (
    Seed,
    check_count,
    check_fraction,
    check_number,
    fixed_seed,
    read_seed,
)
from .._input.indexes import index_of
from .._input.labels import are_wrong, by_first_appearance, read_groups
from .._input.matrix import read_matrix
from .._pool.semi_supervised import SemiSupervisedClassifier
from ..backends import HostArray, Indices, Mask
from ._sheet import index_keys, read_sheet

_ON_THE_POOL = "the error among the answered rows of this pool"
_ON_THE_UNLABELLED = "the error among the answered unlabelled rows of this pool"
_ROUNDING, _MOST_TAKEN_IN = 3e-5, 16
# Copies and clusters are sought among the audit's rows and so many other answered ones.
_SEARCHED_ROWS = 10_000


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
    # The bound must hold on all rows, and on each of these subsets, given as places in `rows`.
    _subsets: tuple[Indices, ...] = field(default=(), repr=False)
    _never_answered: tuple[Any, ...] = field(default=(), repr=False)
    _is_by_group: bool = field(default=False, repr=False)
    _index: list[str] | None = field(default=None, repr=False)

    def certify(self, labels: Any, *, confidence: float = 0.95) -> AbstainingClassifier:
        """Count the errors among the audit's rows, and return the certified model.

        Parameters
        ----------
        labels : array-like of shape (n_rows,)
            The true label of each of ``rows``, in that order. A pandas Series whose index is
            ``rows``, or their index in X, may be in any order. None may be missing. Case and stray
            spaces do not matter. A label that the classifier does not know, such as "other" or an
            unused number, counts as an error.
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
        classes = classes_of(self._uncertified, self._predicted)
        truth = read_sheet(labels, self.rows, self._index, self._predicted, classes, "audit")
        is_wrong = are_wrong(self._predicted, truth, "labels")
        counted = [is_wrong, *(is_wrong[subset] for subset in self._subsets)]
        certificates = [self._certificate(errors, float(confidence)) for errors in counted]
        highest = max(certificates, key=lambda certificate: certificate.upper)
        attributes = {
            "target_error": highest.upper,
            "confidence": confidence,
            "certificate_": by_group(highest) if self._is_by_group else highest,
        }
        return swap_in(copy.copy(self._uncertified), attributes)

    def _certificate(self, is_wrong: Mask, confidence: float) -> Certificate:
        n_errors, n_rows = int(is_wrong.sum()), len(is_wrong)
        return Certificate(
            clopper_pearson_upper(n_errors, n_rows, confidence) if n_rows else 1.0,
            n_errors / max(n_rows, 1),
            confidence,
            n_rows,
            subject=self._subject,
            holds_for_new_rows=self._subject == AMONG_ANSWERED,
            never_answered=self._never_answered,
        )


@entry_point
def plan_audit(
    fitted: Any,
    X: Any,
    *,
    coverage: float = 0.5,
    n_rows: int = 100,
    groups: Any = None,
    random_state: Seed = 0,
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
        Unlabelled rows, drawn as those in use will be. If the classifier was fitted on most of
        them, as a semi-supervised one was on its pool, the bound holds for X alone, and the
        certificate says so. Given the X that it was fitted on, a
        `~skdircol.SemiSupervisedClassifier` is audited on the unlabelled rows.
    coverage : float, default=0.5
        The share of the rows to answer, up to 1. Rows with equal scores can raise it.
    n_rows : int, default=100
        How many rows to label; fewer if fewer are answered. With no error, 100 certify 0.03.
    groups : array-like of shape (n_samples,), optional
        Ids of rows that belong together. One row is drawn from each group, as in
        `~skdircol.fewshot.certify`.
    random_state : int, Generator, RandomState or None, default=0

    Returns
    -------
    Audit

    See Also
    --------
    skdircol.fewshot.AbstainingClassifier : Fix the error, and not the share; for 1,000 labels.

    Notes
    -----
    A bound for new rows is the highest of several: on all of the audit's rows, on one of each set
    of copies, without those that the classifier was fitted on, and without those that tie at the
    threshold. So its ``n_trials`` may be fewer than ``n_rows``.

    Only skdircol's classifiers can tell which rows they have seen, and not with one column, or a
    few discrete ones. Another's is taken to have seen X if it has ``transduction_``.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skdircol import FewShotClassifier
    >>> from skdircol.labeling import plan_audit
    >>> X, y = load_digits(return_X_y=True)
    >>> audit = plan_audit(FewShotClassifier().fit(X[:50], y[:50]), X[50:])
    >>> audit.certify(y[50:][audit.rows]).certificate_
    Certificate(with 95% confidence, the error among answered rows is at most 0.0892; observed
    0.0400 on 100 held-out rows; assumes i.i.d. rows that no fit has seen)
    """
    check_number("coverage", coverage, positive=True)
    if coverage > 1:
        raise ValueError(f"coverage must be a share of the rows, at most 1; got {coverage}.")
    check_count("n_rows", n_rows)
    seed = fixed_seed(random_state)
    check_is_fitted(fitted)
    scores, predicted = top_scores(fitted, X), predicted_labels(fitted, X)
    given, squares = read_groups(groups, len(scores)), squared_lengths(fitted, X)
    population, subject = _population(fitted, X, len(scores))
    if given is not None:
        population = first_of_each(read_seed(seed).permutation(population), given)

    # Fix which rows are answered, and draw some of them.
    accepted = accepted_lengths(None if squares is None else squares[population])
    usual = population[are_within(squares, accepted, len(scores))[population]]
    n_needed = int(np.clip(math.ceil(round(coverage * len(population), 6)), 1, len(usual)))
    least = float(np.sort(scores[usual])[-n_needed])
    threshold = _just_below(least, scores[usual])
    answered = usual[scores[usual] >= threshold]
    # The seed alone would draw the same rows again for a model that has since learned their labels.
    answers = np.append(answered, by_first_appearance(predicted)[1])
    rng = read_seed(seed, zlib.crc32(answers.tobytes()))
    rows = rng.choice(answered, min(n_rows, len(answered)), replace=False)

    # Those are a random sample of X. To stand for new rows, they must be i.i.d. too.
    samples: list[Indices] = []
    if subject == AMONG_ANSWERED:
        samples = _samples(fitted, X, groups, predicted, rows, answered)
        subject = AMONG_ANSWERED if samples else _ON_THE_POOL
    is_tied = scores <= least + (least - threshold)
    if samples and _ties_may_be_too_many(is_tied[answered], n_needed):
        samples = with_and_without(samples, is_tied[rows])

    frozen, index = FrozenEstimator(fitted), index_of(X)
    attributes = answering(threshold, accepted, len(answered) / len(population), None)
    return Audit(
        rows,
        threshold,
        predicted[rows],
        swap_in(AbstainingClassifier(frozen), watching(frozen) | attributes),
        subject,
        tuple(samples[1:]),
        never_answered(classes_of(fitted, predicted), predicted[answered]),
        given is not None,
        None if index is None else index_keys(index[rows]),
    )


def _ties_may_be_too_many(is_tied: Mask, n_needed: int) -> bool:
    """The ties are answered since too few rows lay above them, and that may have been bad luck."""
    return bool(is_tied.sum() > 1 and np.sum(~is_tied) > max(n_needed - 4 * n_needed**0.5, 0))


def _just_below(least: float, scores: HostArray) -> float:
    """Return a threshold a little below the least score that must be answered.

    In another batch a row's score rounds differently. That must not drop all copies of a row.
    """
    lower = np.unique(scores[scores < least])
    # Where scores crowd, as probabilities near 1 do, take in only a few more.
    floor = lower[-_MOST_TAKEN_IN] if len(lower) >= _MOST_TAKEN_IN else -math.inf
    return float(max(least - _ROUNDING * np.abs(scores).max(), floor))


def _population(fitted: Any, X: Any, n_rows: int) -> tuple[Indices, str]:
    """Return the rows of X to audit, and what the certificate can be about at best."""
    last, rows = steps_of(fitted)[-1], np.arange(n_rows)
    if not isinstance(last, SemiSupervisedClassifier):
        return rows, _ON_THE_POOL if hasattr(last, "transduction_") else AMONG_ANSWERED
    if last._labelled.are_those_of(read_matrix(as_last_step_sees(fitted, X), for_fit=False)):
        return np.delete(rows, last._labelled.positions), _ON_THE_UNLABELLED
    return rows, AMONG_ANSWERED


def _samples(
    fitted: Any, X: Any, groups: Any, predicted: HostArray, rows: Indices, answered: Indices
) -> list[Indices]:
    """Return the ways to count the audit's rows, as places among them; none if too few are new."""
    searched = np.union1d(rows, answered[:_SEARCHED_ROWS])
    some, codes = rows_of(X, searched), np.unique(predicted[searched], return_inverse=True)[1]
    # Each given group has one row here, and an id for each row says that there are no clusters.
    found = find_groups_in(some, codes, None if groups is None else np.arange(len(searched)))
    is_seen = with_whole_clusters(find_seen(fitted, some, len(searched)), found, groups)
    is_seen |= in_seen_groups(fitted, groups, len(predicted))[searched]
    if not has_enough_unseen(independent_rows(found, None), is_seen):
        return []
    places = np.searchsorted(searched, rows)
    return with_and_without(independent_rows(found[places], None), is_seen[places])
