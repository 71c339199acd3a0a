"""Finding wrong labels in a small set."""

import warnings
from typing import Any

import numpy as np
from scipy import special

from .._base.any_classifier import class_scores, count_rows, fit_on_rows, in_blocks, rows_of
from .._base.entry_point import entry_point
from .._base.labelled import LabelledRows, merge_and_group
from .._base.result_table import ResultTable
from .._blocks.groups import deal_groups_to_folds
from .._calibration.shares import estimate_shares
from .._classify.few_shot import FewShotClassifier
from .._dependence.any_input import find_groups_in
from .._input.arguments import read_seed
from .._input.labels import read_groups
from .._input.matrix import read_matrix
from .._input.partial_labels import read_classes_among
from .._kernel.kernel_fit import MOST_EXACT, learn_kernel_rule
from .._tags.classifier import MultiLabelClassifier
from .._tags.read import has_tags, number_tag_sets, read_tags
from ..backends import HostArray, Indices

_N_FOLDS = 5


@entry_point
def suspect_labels(X: Any, y: Any, *, estimator: Any = None, groups: Any = None) -> ResultTable:
    """Rank rows by how strongly the other rows contradict their label.

    Parameters
    ----------
    X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
    y : array-like of shape (n_samples,)
        Rows with no label, marked as for `~skdircol.SemiSupervisedClassifier`, are passed over.
        Or the ``Y`` of `~skdircol.MultiLabelClassifier`, which is then the default estimator.
    estimator : classifier or Pipeline, optional
        Cloned, and judged in 5 folds. By default `~skdircol.FewShotClassifier`, which up to 3,000
        distinct rows leaves out one row at a time.
    groups : array-like of shape (n_samples,), optional
        Ids of rows that belong together. They are left out together, as copies and tight clusters
        always are.

    Returns
    -------
    ResultTable
        One line for each labelled row, worst first. ``row`` is its position in X, ``label`` its
        label, and ``suggested`` the class that the other rows give it. ``score`` is one less the
        probability that they give its label. For an estimator with no probabilities, it is the best
        other class's decision function less the label's. No other row can support the label of a
        class of one row or group, so its score says little.
        With several tags a row, ``label`` is the row's most doubtful tag, ``suggested`` is "add" or
        "remove", and ``score`` is the probability of that, shifted so that both kinds rank alike.

    See Also
    --------
    skdircol.metrics.most_confusable_pairs : Classes, and not rows, that are hard to tell apart.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skdircol.fewshot import suspect_labels
    >>> X, y = load_digits(return_X_y=True)
    >>> y = y[:200].copy()
    >>> y[30] = 7
    >>> suspect_labels(X[:200], y)[0]
    {'row': 30, 'label': 7, 'suggested': 0, 'score': ...}
    """
    table = read_matrix(X) if estimator is None else None
    n_rows = count_rows(X) if table is None else table.shape[0]
    given = read_groups(groups, n_rows)
    if has_tags(y):
        return _suspect_tags(X, *read_tags(y, n_rows, name="y"), estimator, given)
    labelled, classes, codes = read_classes_among(y, n_rows)
    if len(labelled) < n_rows:
        X, given = rows_of(X, labelled), None if given is None else given[labelled]
        table = None if table is None else read_matrix(X)
    if table is None:
        judged = _held_out(estimator, X, classes, codes, given)
    else:
        judged = _by_few_shot_classifier(X, LabelledRows.read(table, classes, codes, groups=given))
    own, rival, rivals = judged[:, 0], judged[:, 1], judged[:, 2].astype(np.intp)
    margins = rival - own
    suggested = np.where(margins > 0, rivals, codes)
    # The label's own probability separates wrong labels from hard rows better than the margin does.
    doubts = 1 - own if estimator is None or hasattr(estimator, "predict_proba") else margins
    names = classes.tolist()
    return ResultTable(
        {
            "row": int(labelled[row]),
            "label": names[codes[row]],
            "suggested": names[suggested[row]],
            "score": float(doubts[row]),
        }
        for row in np.lexsort((-margins, -doubts)).tolist()
    )


def _suspect_tags(
    X: Any, labelled: Indices, names: HostArray, tags: Any, estimator: Any, given: Indices | None
) -> ResultTable:
    if tags.nnz == 0:
        raise ValueError("No row of y has a tag, so there is none to check.")
    X, given = rows_of(X, labelled), None if given is None else given[labelled]
    codes, Y, p = number_tag_sets(tags), tags.toarray(), np.empty(tags.shape)
    folds = deal_groups_to_folds(codes, find_groups_in(X, codes, given), _N_FOLDS)
    estimator = MultiLabelClassifier() if estimator is None else estimator
    for is_held in np.unique(folds)[:, None] == folds:
        fitted = fit_on_rows(estimator, X, 1 * Y, np.flatnonzero(~is_held), groups=given)
        scores = class_scores(fitted, rows_of(X, np.flatnonzero(is_held)))
        scores = scores if hasattr(fitted, "predict_proba") else special.expit(scores)
        p[is_held] = np.where(Y[~is_held].any(axis=0), scores, Y[is_held])  # or nothing is known
    # Few entries are 1, so a true 1 is more surprising than a true 0.
    doubts = np.abs(Y - special.expit(special.logit(p) - special.logit(Y.mean()) / 4))
    worst, scores, labels = doubts.argmax(axis=1), doubts.max(axis=1), names.tolist()
    return ResultTable(
        {
            "row": int(labelled[row]),
            "label": labels[worst[row]],
            "suggested": "remove" if Y[row, worst[row]] else "add",
            "score": float(scores[row]),
        }
        for row in np.argsort(-scores, kind="stable").tolist()
    )


def _by_few_shot_classifier(X: Any, rows: LabelledRows) -> HostArray:
    """Return `_against_rival` of each row, from a fit without its group."""
    distinct, copies = merge_and_group(rows)
    if len(distinct.codes) > MOST_EXACT:
        return _held_out(FewShotClassifier(), X, rows.classes, rows.codes, rows.groups)
    left_out = learn_kernel_rule(distinct, read_seed(0), MOST_EXACT).left_out
    weighting = estimate_shares(left_out, np.bincount(distinct.codes), None)
    logits = left_out.scores.astype(float) / weighting.temperature + weighting.offsets
    probabilities = special.softmax(logits, axis=1)
    places = np.searchsorted(distinct.positions, copies.firsts)
    return _against_rival(probabilities, left_out.codes)[places]


def _held_out(
    estimator: Any, X: Any, classes: HostArray, codes: Indices, given: Indices | None
) -> HostArray:
    """Return `_against_rival` of each row, from a fit on the folds that its group is not in."""
    folds = deal_groups_to_folds(codes, find_groups_in(X, codes, given), _N_FOLDS)
    judged = np.empty((len(codes), 3))
    for fold in np.unique(folds):
        # A class that lies wholly in this fold stays in, so that all fits know all classes.
        is_training = (folds != fold) | ~np.isin(codes, codes[folds != fold])
        training = np.flatnonzero(is_training)
        fitted = fit_on_rows(estimator, X, classes[codes], training, groups=given)
        waiting = np.flatnonzero(folds == fold)
        for block in in_blocks(fitted, X, waiting):
            with warnings.catch_warnings():  # a fold may leave a class one row
                warnings.filterwarnings("ignore", "Classes .* cannot be calibrated")
                scores = class_scores(fitted, block)
            rows, waiting = np.split(waiting, [len(scores)])
            judged[rows] = _against_rival(scores, codes[rows])
    return judged


def _against_rival(scores: HostArray, codes: Indices) -> HostArray:
    """Return three columns: the score of each row's label, the best other one, and its class."""
    is_own = codes[:, None] == np.arange(scores.shape[1])
    others = np.where(is_own, -np.inf, scores)
    return np.column_stack([scores[is_own], others.max(axis=1), others.argmax(axis=1)])
