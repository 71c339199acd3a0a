"""Calling any scikit-learn classifier on some of a user's rows."""

from __future__ import annotations

from typing import Any

import array_api_compat
import numpy as np

from .._input.labels import positions_in, read_labels
from .._input.matrix import read_matrix
from ..backends import HOST, HostArray, Indices, Mask, backend_of, move


def count_rows(X: Any) -> int:
    if isinstance(X, list | tuple) or type(X).__module__.startswith(("numpy", "pandas", "polars")):
        return len(X)
    return read_matrix(X, for_fit=False).shape[0]


def rows_of(X: Any, rows: Indices) -> Any:
    """Return some rows of a matrix, or of what a Pipeline takes, such as texts or mixed columns."""
    if isinstance(X, list | tuple):
        return [X[row] for row in rows.tolist()]
    library = type(X).__module__.partition(".")[0]
    if library == "pandas":
        return X.iloc[rows]
    if library in ("numpy", "polars"):
        return X[rows]
    data = read_matrix(X, for_fit=False).data
    if (backend := backend_of(data)) is HOST or array_api_compat.is_dask_array(data):
        return data[rows]
    return backend.take(data, rows)


def class_scores(estimator: Any, X: Any) -> HostArray:
    """Return a fitted classifier's probabilities, or else its decision function, by class."""
    method = getattr(estimator, "predict_proba", None) or getattr(
        estimator, "decision_function", None
    )
    if method is None:
        raise ValueError(
            f"estimator must have predict_proba or decision_function; {estimator!r} has neither."
        )
    scores = method(X)
    scores = scores.compute() if array_api_compat.is_dask_array(scores) else scores
    on_host: HostArray = move(scores, HOST, np.float64)
    if np.isnan(on_host).any():
        raise ValueError(f"The class scores of {estimator!r} contain NaN.")
    return np.stack([-on_host, on_host], axis=1) if on_host.ndim == 1 else on_host


def wrong_answers(estimator: Any, X: Any, y: Any) -> Mask:
    """Tell which rows a fitted classifier gets wrong. A label that it does not know is wrong."""
    answers = read_labels(estimator.predict(X), None, name="estimator.predict(X)")
    predicted, codes = np.unique(answers, return_inverse=True)
    return np.asarray(positions_in(predicted, read_labels(y, len(codes))) != codes)
