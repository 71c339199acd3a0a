"""Calling any scikit-learn classifier on some of a user's rows."""

import math
from collections.abc import Iterator
from typing import Any

import array_api_compat
import numpy as np
import scipy.sparse
import sklearn
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, get_tags
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from .._input.containers import libraries_of
from .._input.labels import are_wrong, read_discrete, read_held_out
from .._input.matrix import read_matrix
from ..backends import HOST, HostArray, Indices, Mask, move
from .estimators import steps_of

# The class scores that are held at once, and the values of dense rows, which a classifier may copy.
_BLOCK_SCORES, _BLOCK_VALUES = 2**22, 2**24


def count_rows(X: Any) -> int:
    return len(X) if _may_hold_anything(X) else read_matrix(X, for_fit=False).shape[0]


def rows_of(X: Any, rows: Indices) -> Any:
    """Return some rows of a matrix, or of what a Pipeline takes, such as texts or mixed columns."""
    if _may_hold_anything(X):
        return X.take(rows) if "pyarrow" in libraries_of(X) else _safe_indexing(X, rows)
    table = read_matrix(X, for_fit=False)
    if table.input_backend is HOST or array_api_compat.is_dask_array(table.data):
        return table.data[rows]
    return table.input_backend.take(table.data, rows)


def require_plain_rows(estimator: Any) -> None:
    """Refuse an estimator whose columns stand for training rows, as picking rows would cut both."""
    if hasattr(estimator, "__sklearn_tags__") and get_tags(estimator).input_tags.pairwise:
        raise ValueError(
            "estimator takes a precomputed kernel or distances, whose rows cannot be split here. "
            "Pass the features, and an estimator that computes the kernel itself."
        )


def fit_on_rows(
    estimator: Any, X: Any, labels: HostArray, rows: Indices, **by_row: HostArray | None
) -> Any:
    """Fit a clone on some rows, with their ``sample_weight``, and ``groups`` if it takes them."""
    require_plain_rows(estimator)
    last, prefix = estimator, ""
    while isinstance(last, Pipeline):
        name, last = last.steps[-1]
        prefix += f"{name}__"
    splitter = get_routing_for_object(getattr(last, "cv", None))
    takes_groups = has_fit_parameter(last, "groups") or splitter.consumes("split", ["groups"])
    parameters = {
        prefix + name: values[rows]
        for name, values in by_row.items()
        if values is not None and (name != "groups" or takes_groups)
    }
    # With routing on, a Pipeline would refuse the names of its steps.
    with sklearn.config_context(enable_metadata_routing=False if parameters else None):
        return clone(estimator).fit(rows_of(X, rows), labels[rows], **parameters)


def in_blocks(estimator: Any, X: Any, rows: Indices | None = None) -> Iterator[Any]:
    """Yield the rows of X, or the given ones, so few at a time that they take little memory."""
    step = _BLOCK_SCORES // np.shape(getattr(estimator, "classes_", [0]))[0]
    if not scipy.sparse.issparse(X) and not array_api_compat.is_dask_array(X):
        step = min(step, _BLOCK_VALUES // max(math.prod(getattr(X, "shape", ())[1:]), 1))
    step = max(step, 1)
    if rows is None:
        n_rows = len(X) if isinstance(X, list | tuple) else getattr(X, "shape", [0])[0]
        # What is small, or does not know its size, goes to the estimator as it is.
        if not isinstance(n_rows, int) or n_rows <= step:
            yield X
            return
        rows = np.arange(n_rows)
    X = X if _may_hold_anything(X) else read_matrix(X, for_fit=False).data
    for start in range(0, len(rows), step):
        yield rows_of(X, rows[start : start + step])


def class_scores(estimator: Any, X: Any) -> HostArray:
    """Return a fitted classifier's probabilities, or else its decision function, by class."""
    name = "predict_proba" if hasattr(estimator, "predict_proba") else "decision_function"
    if not hasattr(estimator, name):
        raise ValueError(
            f"estimator must have predict_proba or decision_function; {estimator!r} has neither."
        )
    scores = getattr(estimator, name)(X)
    if isinstance(scores, list) and np.ndim(scores[0]) == 2:
        raise ValueError("estimator scores each tag apart. Wrap it in OneVsRestClassifier.")
    scores = scores.compute() if array_api_compat.is_dask_array(scores) else scores
    on_host: HostArray = move(scores, HOST, np.float64)
    if np.isnan(on_host).any():
        raise ValueError(f"The class scores of {estimator!r} contain NaN.")
    if on_host.ndim == 1:
        return np.stack([-on_host, on_host], axis=1)
    if name == "decision_function" and scores_pairs(estimator):
        raise ValueError(
            "estimator scores pairs of classes, and not classes. Set decision_function_shape='ovr'."
        )
    return on_host


def scores_pairs(estimator: Any) -> bool:
    """Tell whether a decision function has a column for each pair of classes."""
    return getattr(steps_of(estimator)[-1], "decision_function_shape", None) == "ovo"


def top_scores(estimator: Any, X: Any) -> HostArray:
    """Return the highest of the `class_scores` of each row of X."""
    blocks = in_blocks(estimator, X)
    return np.concatenate([_row_maxima(class_scores(estimator, block)) for block in blocks])


def predicted_labels(estimator: Any, X: Any, name: str = "estimator") -> HostArray:
    blocks = map(estimator.predict, in_blocks(estimator, X))
    return np.concatenate([read_discrete(b, None, f"{name}.predict(X)") for b in blocks])


def judge_answers(
    estimator: Any, X: Any, y: Any, name: str = "estimator"
) -> tuple[HostArray, Mask]:
    """Return the labels, and which a fitted classifier gets wrong. An unknown label is wrong."""
    predicted = predicted_labels(estimator, X, name)
    labels = read_held_out(y, len(predicted), classes_of(estimator, predicted))
    return labels, are_wrong(predicted, labels)


def classes_of(estimator: Any, predicted: HostArray) -> HostArray:
    """Return a classifier's classes on the host; if it does not list them, those that it gave."""
    has_classes = hasattr(estimator, "classes_")
    return np.asarray(move(estimator.classes_, HOST)) if has_classes else np.unique(predicted)


def as_last_step_sees(estimator: Any, X: Any) -> Any:
    return transformed(steps_of(estimator)[:-1], X)


def transformed(steps: list[Any], X: Any) -> Any:
    for step in steps:
        X = step.transform(X) if hasattr(step, "transform") else X  # a resampler has none
    return X


def _row_maxima(scores: HostArray) -> HostArray:
    """`numpy.max` is several times slower along short rows."""
    return np.asarray(scores[np.arange(len(scores)), scores.argmax(axis=1)])


def _may_hold_anything(X: Any) -> bool:
    """Tell whether X is a container that a Pipeline may get texts, categories or images in."""
    libraries = {"numpy", "pandas", "polars", "pyarrow"}
    is_images = getattr(X, "ndim", 2) > 2
    return is_images or isinstance(X, list | tuple) or not libraries.isdisjoint(libraries_of(X))
