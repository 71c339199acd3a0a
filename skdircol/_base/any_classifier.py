"""Calling any scikit-learn classifier on some of a user's rows."""

from typing import Any

import array_api_compat
import numpy as np
from sklearn.utils import _safe_indexing

from .._input.labels import positions_in, read_labels
from .._input.matrix import read_matrix
from ..backends import HOST, HostArray, Indices, Mask, move
from .estimators import steps_of


def count_rows(X: Any) -> int:
    return len(X) if _may_hold_anything(X) else read_matrix(X, for_fit=False).shape[0]


def rows_of(X: Any, rows: Indices) -> Any:
    """Return some rows of a matrix, or of what a Pipeline takes, such as texts or mixed columns."""
    if _may_hold_anything(X):
        return _safe_indexing(X, rows)
    table = read_matrix(X, for_fit=False)
    if table.input_backend is HOST or array_api_compat.is_dask_array(table.data):
        return table.data[rows]
    return table.input_backend.take(table.data, rows)


def class_scores(estimator: Any, X: Any) -> HostArray:
    """Return a fitted classifier's probabilities, or else its decision function, by class."""
    name = "predict_proba" if hasattr(estimator, "predict_proba") else "decision_function"
    if not hasattr(estimator, name):
        raise ValueError(
            f"estimator must have predict_proba or decision_function; {estimator!r} has neither."
        )
    scores = getattr(estimator, name)(X)
    scores = scores.compute() if array_api_compat.is_dask_array(scores) else scores
    on_host: HostArray = move(scores, HOST, np.float64)
    if np.isnan(on_host).any():
        raise ValueError(f"The class scores of {estimator!r} contain NaN.")
    return np.stack([-on_host, on_host], axis=1) if on_host.ndim == 1 else on_host


def judge_answers(
    estimator: Any, X: Any, y: Any, name: str = "estimator"
) -> tuple[HostArray, Mask]:
    """Return the labels, and which a fitted classifier gets wrong. An unknown label is wrong."""
    answers = read_labels(estimator.predict(X), None, name=f"{name}.predict(X)")
    predicted, codes = np.unique(answers, return_inverse=True)
    labels = read_labels(y, len(codes))
    return labels, positions_in(predicted, labels) != codes


def warn_if_fitted_on(estimator: Any, X: Any) -> None:
    """Warn if a skdircol classifier, alone or ending a Pipeline, was fitted on many rows of X."""
    while type(estimator).__name__ in ("FrozenEstimator", "AbstainingClassifier"):
        estimator = getattr(estimator, "estimator_", estimator.estimator)
    *ahead, last = steps_of(estimator) or [None]
    if last is not None and hasattr(last, "_warn_if_fitted_on"):
        for step in ahead:
            X = step.transform(X) if hasattr(step, "transform") else X  # a resampler has none
        last._warn_if_fitted_on(X)


def _may_hold_anything(X: Any) -> bool:
    """Tell whether X is a container that a Pipeline may get texts or categories in."""
    library = type(X).__module__.partition(".")[0]
    return isinstance(X, list | tuple) or library in ("numpy", "pandas", "polars")
