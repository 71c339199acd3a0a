"""Finding wrong labels in a small set."""

from typing import Any

import numpy as np
from scipy import special
from sklearn.base import clone

from .._base.any_classifier import class_scores, count_rows, rows_of
from .._base.entry_point import entry_point
from .._base.result_table import ResultTable
from .._blocks.groups import rows_by_group
from .._blocks.rows import Table
from .._classify.calibration import fit_temperature
from .._classify.few_shot import FewShotClassifier
from .._classify.tuning import MOST_EXACT, draw_landmarks, tune_kernel_ridge
from .._input.labels import format_labels, read_classes
from .._input.matrix import read_matrix
from .._input.warn import warn
from ..backends import HostArray, Indices

_N_FOLDS = 5


@entry_point
def suspect_labels(X: Any, y: Any, *, estimator: Any = None) -> ResultTable:
    """Rank rows by how strongly the other rows contradict their label.

    Parameters
    ----------
    X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
    y : array-like of shape (n_samples,)
    estimator : classifier or Pipeline, optional
        Cloned, and judged in 5 folds. By default `~skdircol.FewShotClassifier`, which up to 3,000
        rows leaves out one row at a time.

    Returns
    -------
    ResultTable
        One line for each row, worst first. ``row`` is its position in X, ``label`` its label, and
        ``suggested`` the class that the other rows give it. ``score`` is one less the probability
        that they give its label. For an estimator with no probabilities, it is the best other
        class's decision function less the label's.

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
    classes, codes = read_classes(y, count_rows(X) if table is None else table.shape[0])
    alone = classes[np.bincount(codes) == 1]
    if len(alone):
        warn(f"Classes {format_labels(alone)} have one row, which no other row can support.")
    if table is not None and len(codes) <= MOST_EXACT:
        scores = _left_out_probabilities(table, codes)
    else:
        estimator = FewShotClassifier() if estimator is None else estimator
        scores = _held_out_scores(estimator, X, classes, codes)
    rows = np.arange(len(codes))
    own = scores[rows, codes]
    scores[rows, codes] = -np.inf
    margins = scores.max(axis=1) - own
    suggested = np.where(margins > 0, scores.argmax(axis=1), codes)
    # The label's own probability separates wrong labels from hard rows better than the margin does.
    doubts = 1 - own if estimator is None or hasattr(estimator, "predict_proba") else margins
    names = classes.tolist()
    return ResultTable(
        {
            "row": row,
            "label": names[codes[row]],
            "suggested": names[suggested[row]],
            "score": float(doubts[row]),
        }
        for row in np.lexsort((-margins, -doubts)).tolist()
    )


def _left_out_probabilities(table: Table, codes: Indices) -> HostArray:
    """Return what the classifier gives each row when fitted without that row and its copies."""
    landmarks = draw_landmarks(table, codes)
    left_out = tune_kernel_ridge(table, codes, landmarks).left_out
    temperature, _ = fit_temperature(left_out)
    probabilities = special.softmax(left_out.scores.astype(float) / temperature, axis=1)
    return np.asarray(probabilities[np.searchsorted(landmarks.rows, landmarks.originals)])


def _held_out_scores(estimator: Any, X: Any, classes: HostArray, codes: Indices) -> HostArray:
    order, _, sizes = rows_by_group(codes)
    folds = np.empty_like(order)
    folds[order] = np.arange(len(codes)) % _N_FOLDS
    # The only row of a class stays in every training set, so that all fits know all classes.
    scores = np.empty((len(codes), len(classes)))
    for fold in np.unique(folds):
        training, held_out = np.flatnonzero((folds != fold) | (sizes[codes] == 1)), folds == fold
        fitted = clone(estimator).fit(rows_of(X, training), classes[codes[training]])
        scores[held_out] = class_scores(fitted, rows_of(X, np.flatnonzero(held_out)))
    return scores
