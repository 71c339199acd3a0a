"""Accuracy, and each class's share, precision and recall, with intervals, from few labels."""

import warnings
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse, stats
from sklearn.utils.validation import check_is_fitted

from .._base.any_classifier import (
    as_last_step_sees,
    class_scores,
    classes_of,
    in_blocks,
    predicted_labels,
    scores_pairs,
    top_scores,
)
from .._base.entry_point import entry_point
from .._base.estimators import steps_of
from .._base.result_table import ResultTable
from .._blocks.groups import ranks_in_groups
from .._certify.abstain import abstainer_in, answered_rows
from .._confidence.survey import Survey
from .._input.arguments import Seed, check_count, check_fraction, fixed_seed, read_seed
from .._input.indexes import index_of
from .._input.labels import positions_in, with_new_labels
from .._tags.classifier import MultiLabelClassifier
from .._tags.read import number_tag_sets
from ..backends import HOST, HostArray, Indices, Mask, move
from ._sheet import index_keys, read_sheet, read_tag_sheet
from ._strata import stratify

_FEWEST_LABELS = 10


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The rows to label for a report. `plan_evaluation` makes one, and it can be pickled.

    Attributes
    ----------
    rows : ndarray of shape (n_rows,)
        The positions in X to label, in random order.

    See Also
    --------
    plan_evaluation : How the rows are drawn, and an example.
    """

    rows: Indices
    _classes: HostArray = field(repr=False)
    # For each of `rows`: which classes it is given, whether it is answered, and its stratum.
    _given: Mask = field(repr=False)
    _is_answered: Mask = field(repr=False)
    _strata: Indices = field(repr=False)
    # For each stratum: its rows that are answered with each class, then answered, then unanswered.
    _counts: Indices = field(repr=False)
    _has_tags: bool = field(repr=False)
    _abstains: bool = field(repr=False)
    _index: list[str] | None = field(repr=False)

    def report(self, labels: Any, *, level: float = 0.95) -> ResultTable:
        """Estimate each figure for all rows of X, with an interval.

        Parameters
        ----------
        labels : array-like of shape (n_rows,)
            The true label of each of ``rows``, as for `Audit.certify`. None may be missing. A label
            that the classifier does not know is a class that it never finds. For a
            `~skdircol.MultiLabelClassifier`, each row's tags; accuracy is then of whole rows.
        level : float, default=0.95
            How often each interval should cover its figure. That is approximate, and holds for
            each by itself: of 20 intervals, one may well miss.

        Returns
        -------
        skdircol.metrics.ResultTable
            With the columns ``metric``, ``label``, ``estimate``, ``low`` and ``high``. The first
            row is the ``"accuracy"``, with the label None. Each class then has its ``"share"`` of
            X, its ``"precision"`` and its ``"recall"``. If no labelled row bears on a figure, its
            estimate is NaN, and its interval is from 0 to 1. A class that neither the classifier
            nor the labels have is not listed.

            For a model that abstains, accuracy, precision and recall are among the answered rows.
            The share is still that of all rows, and the metric ``"answered"`` is the share of a
            class's rows that are answered.
        """
        check_fraction("level", level)
        sheet, known = (labels, self.rows, self._index), self._classes
        if self._has_tags:
            classes, truth = read_tag_sheet(*sheet, self._given, known)
        else:
            found = read_sheet(*sheet, known[self._given.argmax(axis=1)], known, "evaluation")
            classes = with_new_labels(known, np.unique(found))
            truth = positions_in(classes, found)[:, None] == np.arange(len(classes))
        given = np.zeros_like(truth)
        given[:, : len(known)] = self._given & self._is_answered[:, None]
        by_row = [self._strata, number_tag_sets(given), number_tag_sets(truth)]
        _, cells, counts = np.unique(by_row, axis=1, return_index=True, return_counts=True)
        survey = Survey.of(self._strata[cells], counts, self._counts[:, -2:].sum(1), float(level))
        names = [*(classes if classes.dtype.kind in "mM" else classes.tolist()), None]
        table = []
        rates = self._rates(given[cells], truth[cells], self._is_answered[cells])
        for metric, code, masks in rates:
            figures = dict(zip(("estimate", "low", "high"), survey.rate(*masks), strict=True))
            table.append({"metric": metric, "label": names[code], **figures})
        return ResultTable(table)

    def _rates(
        self, given: Mask, truth: Mask, is_answered: Mask
    ) -> Iterator[tuple[str, int, tuple[Mask, Mask, Mask, Mask]]]:
        """Yield each metric, its class, and the hits and misses that `Survey.rate` takes."""
        is_right = is_answered & np.all(given == truth, axis=1)
        n_answered, n_passed = self._counts[:, -2:].T
        has_answers, anywhere = n_answered > 0, np.ones(len(n_answered), bool)
        yield "accuracy", -1, (is_right, is_answered & ~is_right, has_answers, has_answers)
        for code in range(truth.shape[1]):
            n_given = self._counts[:, code] if code < len(self._classes) else 0 * n_answered
            is_own, is_given, gives = truth[:, code], given[:, code], n_given > 0
            is_found, is_missed = is_own & is_given, is_own & is_answered & ~is_given
            yield "share", code, (is_own, ~is_own, anywhere, anywhere)
            yield "precision", code, (is_found, is_given & ~is_own, gives, gives)
            yield "recall", code, (is_found, is_missed, gives, n_answered > n_given)
            if self._abstains:
                cells = is_own & is_answered, is_own & ~is_answered
                yield "answered", code, (*cells, has_answers, n_passed > 0)


@entry_point
def plan_evaluation(
    fitted: Any, X: Any, *, n_rows: int = 200, random_state: Seed = 0
) -> Evaluation:
    """Draw the rows whose labels will tell the classes' shares, and how well each is found.

    This is stratified sampling. The strata are the predicted classes, in tiers of confidence, and
    rare classes and doubtful rows get more than their share of the labels. The report weights each
    row accordingly, so a poor classifier widens the intervals and does not bias the shares.

    Parameters
    ----------
    fitted : classifier or Pipeline
        Any that has ``predict``, or an `~skdircol.fewshot.AbstainingClassifier`. For several tags
        a row, a `~skdircol.MultiLabelClassifier`.
    X : whatever ``fitted`` takes
        The rows to report on. The figures are those of X itself. They carry over to new rows if X
        is a large random sample of those, on which the classifier was not fitted.
    n_rows : int, default=200
        How many rows to label: at least 10. A class's precision and recall say little with fewer
        than about 10 for each class.
    random_state : int, Generator, RandomState or None, default=0

    Returns
    -------
    Evaluation

    See Also
    --------
    plan_audit : One upper confidence bound on the error, which is a certificate.
    skdircol.plotting.EvaluationDisplay : Draw the report.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skdircol import FewShotClassifier
    >>> from skdircol.labeling import plan_evaluation
    >>> X, digits = load_digits(return_X_y=True)
    >>> y = digits == 8
    >>> plan = plan_evaluation(FewShotClassifier().fit(X[:100], y[:100]), X[100:])
    >>> plan.report(y[100:][plan.rows])
    metric     label  estimate     low    high
    accuracy   None     0.9335  0.9039  0.9523
    share      False    0.9123  0.8827  0.9334
    precision  False    0.9648  0.9346  0.9826
    recall     False    0.9622  0.9494  0.9710
    share      True     0.0877  0.0666  0.1173
    precision  True     0.6173  0.4829  0.7082
    recall     True     0.6349  0.4730  0.7829
    """
    check_count("n_rows", n_rows, _FEWEST_LABELS)
    seed = fixed_seed(random_state)
    if hasattr(fitted, "fit"):
        check_is_fitted(fitted)
    last, abstains = (steps_of(fitted) or [None])[-1], abstainer_in(fitted) is not None
    if has_tags := isinstance(last, MultiLabelClassifier):
        classes, (given, kinds, confidences) = last.classes_, _predicted_tags(fitted, X)
    else:
        predicted = predicted_labels(fitted, X, "fitted")
        classes = with_new_labels(classes_of(fitted, predicted), predicted)
        kinds = positions_in(classes, predicted)
        confidences = _confidences(fitted, X, len(kinds))
        given = sparse.eye_array(len(classes), dtype=bool, format="csr")[kinds]
    if len(kinds) < n_rows:
        raise ValueError(
            f"X has {len(kinds):,} rows, too few to draw n_rows={n_rows:,} from. Pass more "
            "rows, or lower n_rows."
        )
    is_answered = answered_rows(fitted, X) if abstains else np.ones(len(kinds), bool)
    strata, quotas = stratify(kinds + len(classes) * ~is_answered, confidences, n_rows)

    # The seed alone would draw the same rows again for a model that has since learned their labels.
    rng = read_seed(seed, zlib.crc32(strata.tobytes()))
    shuffled = rng.permutation(len(strata))
    rows = rng.permutation(shuffled[ranks_in_groups(strata[shuffled]) < quotas[strata[shuffled]]])

    answered = sparse.csr_array((1 * is_answered, (strata, np.arange(len(strata)))))
    n_answered, index = answered.sum(axis=1), index_of(X)
    counts = np.c_[(answered @ given).toarray(), n_answered, np.bincount(strata) - n_answered]
    by_row = given[rows].toarray(), is_answered[rows], strata[rows]
    keys = None if index is None else index_keys(index[rows])
    return Evaluation(rows, classes, *by_row, counts, has_tags, abstains, keys)


def _predicted_tags(fitted: Any, X: Any) -> tuple[Any, Indices, HostArray]:
    """Return the tags as a sparse matrix, each row's rarest, and the chance that all are right."""
    parts, confidences, thresholds = [], [], move(steps_of(fitted)[-1].thresholds_, HOST)
    for block in in_blocks(fitted, X):
        p = class_scores(fitted, block)
        parts.append(sparse.csr_array(p >= thresholds))
        confidences.append(np.where(p >= thresholds, p, 1 - p).prod(axis=1))
    given = sparse.vstack(parts)
    ranks = given.multiply(1 + np.argsort(np.argsort(-given.sum(axis=0), kind="stable")))
    return given, ranks.max(axis=1).toarray().ravel(), np.concatenate(confidences)


def _confidences(fitted: Any, X: Any, n_rows: int) -> HostArray:
    """Return each row's top probability. Other scores are ranked, from 0.5 to 1."""
    if (abstainer := abstainer_in(fitted)) is not None:
        fitted, X = abstainer.estimator_, as_last_step_sees(fitted, X)
    if hasattr(fitted, "predict_proba"):
        with warnings.catch_warnings():  # the report does not rest on the probabilities
            warnings.filterwarnings("ignore", "Classes .* cannot be calibrated")
            return top_scores(fitted, X).clip(0, 1)
    if not hasattr(fitted, "decision_function") or scores_pairs(fitted):
        return np.ones(n_rows)
    return np.asarray(0.5 + 0.5 * stats.rankdata(top_scores(fitted, X)) / n_rows)
