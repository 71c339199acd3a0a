"""How much each batch of labels has changed the predictions."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from .._base.entry_point import entry_point
from .._base.result_table import ResultTable
from .._input.matrix import read_matrix
from .._input.partial_labels import read_partial_labels
from .._pool.semi_supervised import SemiSupervisedClassifier
from ..backends import HOST, HostArray, Indices, move
from ._positions import read_positions


@entry_point
def labeling_curve(X: Any, y: Any, batches: Iterable[Any]) -> ResultTable:
    """Tell when more labels have stopped helping, with no held-out labels.

    A `~skdircol.SemiSupervisedClassifier` is fitted after each batch. Its accuracy on X cannot have
    risen by more than the share of rows whose ``transduction_`` that batch changed. So a small
    share bounds the last gain. It only suggests the next one, and says nothing of the accuracy
    itself, or of a class that has not been found.

    Parameters
    ----------
    X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
    y : array-like of shape (n_samples,)
        The labels so far. Only those of the batches are used, and skipped rows are passed over.
    batches : sequence of array-like
        The positions in X of each batch, in the order in which they were labelled.

    Returns
    -------
    skdircol.metrics.ResultTable
        A row for each batch: ``n_labels`` and ``n_classes`` so far, and the share ``changed``,
        which is 1 for the first.

    See Also
    --------
    skdircol.plotting.LabelingCurveDisplay : Draw it.
    plan_audit : Certify the accuracy.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import load_digits
    >>> from skdircol.labeling import labeling_curve
    >>> X, y = load_digits(return_X_y=True)
    >>> labeling_curve(X[:300], y[:300], np.arange(60).reshape(3, 20))
    n_labels  n_classes  changed
    20        10          1.0000
    40        10          0.0...
    60        10          0.0...
    """
    n_rows = read_matrix(X).shape[0]
    labelled, labels = read_partial_labels(y, n_rows)
    codes = np.full(n_rows, -1)
    codes[labelled] = np.unique(labels, return_inverse=True)[1]

    curve, before = [], np.full(n_rows, -1)
    for known in _labels_after_each(batches, X, codes):
        classes = np.unique(known[known >= 0])
        after = _transduce(X, known) if len(classes) > 1 else np.full(n_rows, classes[0])
        n_labels, changed = int(np.sum(known >= 0)), float(np.mean(after != before))
        curve.append({"n_labels": n_labels, "n_classes": len(classes), "changed": changed})
        before = after
    return ResultTable(curve)


def _transduce(X: Any, known: Indices) -> HostArray:
    """Number the classes from 2, so that neither -1 and 1 alone nor a common 0 draws a warning."""
    fitted = SemiSupervisedClassifier().fit(X, np.where(known < 0, -1, known + 2))
    return np.asarray(move(fitted.transduction_, HOST) - 2)


def _labels_after_each(batches: Iterable[Any], X: Any, codes: Indices) -> list[Indices]:
    """Return the codes that are known after each batch, with -1 for the others."""
    stages = [np.full(len(codes), -1)]
    for number, batch in enumerate(batches):
        if np.isscalar(batch):
            raise ValueError(f"batches must hold arrays of positions, one a batch; got {batch!r}.")
        rows, known = read_positions(batch, X, len(codes), f"batches[{number}]"), stages[-1].copy()
        known[rows] = codes[rows]
        if np.array_equal(known, stages[-1]):  # it would look like a batch that did not help
            raise ValueError(f"batches[{number}] has no new row with a label in y.")
        stages.append(known)
    if len(stages) == 1:
        raise ValueError("batches is empty. Give the positions of each batch that was labelled.")
    return stages[1:]
