"""Certificates for a fitted classifier, from held-out rows."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._bounds.certificate import Certificate
from .._bounds.confidence import clopper_pearson_upper
from .._data.arguments import check_fraction
from .._data.labels import positions_in, read_labels


def certify(fitted_estimator: Any, X: Any, y: Any, *, confidence: float = 0.95) -> Certificate:
    """Certify a fitted classifier's error, by the exact binomial limit on held-out rows.

    Parameters
    ----------
    fitted_estimator : classifier or Pipeline
    X : array-like of shape (n_samples, n_features)
        I.i.d. rows that played no part in fitting or choosing the model or its representation.
    y : array-like of shape (n_samples,)
        A label that the model has never seen counts as a miss.
    confidence : float, default=0.95

    Returns
    -------
    Certificate

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> from skdircol.fewshot import certify
    >>> X, y = load_iris(return_X_y=True)
    >>> certify(KNeighborsClassifier().fit(X[::2], y[::2]), X[1::2], y[1::2])
    Certificate(with 95% confidence, this fitted model's error is at most 0.0617; observed 0.0133
    on 75 held-out rows; assumes i.i.d. rows that no fit has seen)
    """
    check_fraction("confidence", confidence)
    if not hasattr(fitted_estimator, "predict"):
        raise ValueError(
            f"fitted_estimator must be a classifier; {fitted_estimator!r} has no predict."
        )
    predicted = read_labels(fitted_estimator.predict(X), None, name="fitted_estimator.predict(X)")
    classes, codes = np.unique(read_labels(y, len(predicted)), return_inverse=True)
    n_errors, n_rows = int(np.count_nonzero(positions_in(classes, predicted) != codes)), len(codes)
    upper = clopper_pearson_upper(n_errors, n_rows, confidence)
    return Certificate(upper, n_errors / n_rows, float(confidence), n_rows)
