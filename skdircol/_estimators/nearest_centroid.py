"""The nearest-centroid classifier that knows its own few-shot error."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin

from .._input.labels import positions_in, read_labels, read_weights
from .._math.centroid_rule import CentroidRule
from .._moments.rows import Rows, Table, result_dtype
from ..backends._base import Array, Backend, Indices
from ..backends._select import HOST, move
from ..fewshot._certificates import Certificate, certify
from .class_base import ClassEstimator


class NearestCentroidCertified(ClassifierMixin, ClassEstimator):
    """Nearest-centroid classifier, with bounds on its few-shot error and certificates.

    Parameters
    ----------
    bound : str or None, default="cantelli"
        The default ``method`` of the bounds: see `skdircol.theory.pairwise_error_bound`.
        None keeps centroids only, which is several times faster to fit.
    debias : bool, default=True
        Correct the moments for the optimism of a small sample.
    backend : {"auto", "numpy", "cupy", "torch"} or Backend, default="auto"
        Where to compute; ``"auto"`` is where the input lives. Results go where the input lives.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
    centroids_ : array of shape (n_classes, n_features)
    class_counts_ : array of shape (n_classes,)
        A class that `partial_fit` was told of and has not seen has count 0, and is never predicted.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X has string column names.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skdircol import NearestCentroidCertified
    >>> X, y = load_digits(return_X_y=True)
    >>> classifier = NearestCentroidCertified().fit(X[::2], y[::2])
    >>> round(classifier.error_bound(n_shots=10, n_ways=2), 2)
    0.16
    >>> round(classifier.certify(X[1::2], y[1::2]).upper, 2)
    0.12
    """

    def __init__(
        self,
        *,
        bound: str | None = "cantelli",
        debias: bool = True,
        backend: str | Backend = "auto",
    ) -> None:
        self.bound = bound
        self.debias = debias
        self.backend = backend

    def predict(self, X: Any) -> Array:
        """Return the class of each row's nearest centroid.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)

        Returns
        -------
        array of shape (n_samples,)
            Where X lives, unless the labels are not numbers.
        """
        table = self._read_for("predict", X, "centroids_")
        labels = self._state.classes[self._seen]
        return table.apply(partial(_predict, self._state.rule, labels), None, labels.dtype)

    def decision_function(self, X: Any) -> Array:
        """Return minus the squared distance to each centroid.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)

        Returns
        -------
        array of shape (n_samples, n_classes)
            With two classes, of shape (n_samples,): the second column less the first.
        """
        table = self._read_for("decision_function", X, "centroids_")
        if len(self._state.classes) == self._seen.sum() == 2:
            return table.apply(
                partial(_margins, self._state.rule), None, result_dtype(table, table.home)
            )
        scores = -self._distances(table, power=1.0)
        return scores[:, 1] - scores[:, 0] if len(self._state.classes) == 2 else scores

    def transform(self, X: Any) -> Array:
        """Return the distance to each centroid.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)

        Returns
        -------
        array of shape (n_samples, n_classes)
        """
        return self._distances(self._read_for("transform", X, "centroids_"), power=0.5)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        float
        """
        table = self._read_for("score", X, "centroids_")
        n_rows = table.shape[0]
        truth = positions_in(self._state.classes[self._seen], read_labels(y, n_rows))
        weights = read_weights(sample_weight, n_rows)
        weights = np.ones(n_rows) if weights is None else weights
        return (
            table.reduce(partial(_hits, self._state.rule), float.__add__, truth, weights) / n_rows
        )

    def certify(self, X: Any, y: Any, *, confidence: float = 0.95) -> Certificate:
        """Certify the error of this fitted classifier on held-out rows.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
            Rows that neither this classifier nor the representation has seen.
        y : array-like of shape (n_samples,)
        confidence : float, default=0.95

        Returns
        -------
        skdircol.fewshot.Certificate
        """
        return certify(self, X, y, confidence=confidence)

    @property
    def _n_features_out(self) -> int:
        return len(self._state.classes)

    @property
    def _seen(self) -> NDArray[np.bool_]:
        return self._state.summary.counts > 0

    def _default_method(self) -> str | None:
        return self.bound

    def _distances(self, table: Table, power: float) -> Array:
        function = partial(_distances, self._state.rule, self._seen, power)
        return table.apply(function, len(self._state.classes), result_dtype(table, table.home))


def _predict(rule: CentroidRule, labels: NDArray[Any], rows: Rows) -> Array:
    nearest = rule.nearest(rows)
    if rows.home is HOST or labels.dtype.kind not in "biuf":
        return labels[move(nearest, HOST)]
    if labels.dtype.kind == "u":  # torch cannot index most unsigned dtypes
        labels = labels.astype(np.int64)
    return rows.home.xp.take(rows.home.asarray(labels), move(nearest, rows.home))


def _hits(rule: CentroidRule, rows: Rows, truth: Indices, weights: NDArray[Any]) -> float:
    return float(weights[move(rule.nearest(rows), HOST) == truth].sum())


def _margins(rule: CentroidRule, rows: Rows) -> Array:
    return rows.gather_results(rule.margins(rows), 1)[:, 0]


def _distances(rule: CentroidRule, seen: NDArray[np.bool_], power: float, rows: Rows) -> Array:
    blocks = (squares**power for squares in rule.squared_distances(rows))
    distances = rows.gather_results(blocks, int(seen.sum()))
    if seen.all():
        return distances
    xp, columns = rows.home.xp, rows.home.asarray(np.maximum(np.cumsum(seen) - 1, 0))
    return xp.where(rows.home.asarray(seen), xp.take(distances, columns, axis=1), math.inf)
