"""The nearest-centroid classifier that knows its own few-shot error."""

from __future__ import annotations

import math
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin

from .._bounds.certificate import Certificate
from .._bounds.methods import METHODS
from .._data.arguments import check_flag, check_option
from .._data.estimators import (
    MatrixTransformerMixin,
    columns_of,
    keeps_resume_state,
    read_for,
    read_like_fitted,
    swap_in,
)
from .._data.groups import group_means
from .._data.labels import positions_in, read_classes, read_labels, read_weights
from .._data.matrix import read_matrix
from .._data.rows import Rows, Table, result_dtype, rounding_unit
from .._data.sketch import GroupSketch
from .._storage import StoredEstimator
from ..backends._base import Array, Backend, Indices
from ..backends._select import HOST, move
from .bounds import BoundsMixin
from .centroids import CentroidRule
from .certify import certify
from .moments import estimate_moments, require_class_memory
from .state import ClassState, state_after_batch


class NearestCentroidCertified(
    BoundsMixin, ClassifierMixin, MatrixTransformerMixin, StoredEstimator
):
    """Nearest-centroid classifier, with bounds on its few-shot error and certificates.

    Parameters
    ----------
    bound : str or None, default="cantelli"
        The default ``method`` of the bounds: see `skdircol.theory.pairwise_error_bound`.
        None keeps centroids only, which is several times faster to fit.
    debias : bool, default=True
        Correct the moments for the optimism of a small sample.
    resumable : bool or "auto", default="auto"
        Whether to keep the state that `partial_fit` goes on from. **Training rows can be recovered
        from it**, unless ``bound=None``. True always keeps it, and False never does. ``"auto"``
        keeps it after `partial_fit`, and after `fit` if it has at most 2,097,152 values. Setting
        False on a fitted model leaves the state out when the model is saved.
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
        resumable: bool | str = "auto",
        backend: str | Backend = "auto",
    ) -> None:
        self.bound = bound
        self.debias = debias
        self.resumable = resumable
        self.backend = backend

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the classes' centroids and moments.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
            Class labels.

        Returns
        -------
        self
        """
        self._check_parameters()
        table = read_matrix(X, self.backend)
        classes, codes = read_classes(y, table.shape[0])
        require_class_memory(table, len(classes), len(codes), bounds=self.bound is not None)
        summary = group_means(table, codes, len(classes))
        moments = sketch = None
        if self.bound is not None:
            moments = estimate_moments(table, codes, summary, debias=self.debias)
            if keeps_resume_state(self.resumable, math.prod(table.shape)):
                sketch = GroupSketch.of(table, codes, summary)
        state = ClassState(
            classes, summary, rounding_unit(table), bool(self.debias), False, sketch, moments
        )
        return swap_in(self, state.attributes(table, y), columns_of(X, table))

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Add a batch of rows. Any split into batches gives the result of one `fit`.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        classes : array-like, optional
            All labels that may appear. Without it, classes are added as they come.

        Returns
        -------
        self
        """
        self._check_parameters()
        table, earlier = read_like_fitted(self, X, for_fit=True), getattr(self, "_state", None)
        state = state_after_batch(
            earlier, table, y, classes,
            bounds=self.bound is not None, debias=bool(self.debias), resumable=self.resumable,
        )  # fmt: skip
        columns = columns_of(X, table) if earlier is None else None
        return swap_in(self, state.attributes(table, y), columns)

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
        table = read_for(self, "predict", X, "centroids_")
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
        table = read_for(self, "decision_function", X, "centroids_")
        if len(self._state.classes) == self._seen.sum() == 2:
            return table.apply(
                partial(_margins, self._state.rule), None, result_dtype(table, table.input_backend)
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
        return self._distances(read_for(self, "transform", X, "centroids_"), power=0.5)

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
        table = read_for(self, "score", X, "centroids_")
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

    def _check_parameters(self) -> None:
        check_flag("debias", self.debias)
        check_option("bound", self.bound, [*METHODS, None])
        keeps_resume_state(self.resumable)

    def _distances(self, table: Table, power: float) -> Array:
        function = partial(_distances, self._state.rule, self._seen, power)
        return table.apply(
            function, len(self._state.classes), result_dtype(table, table.input_backend)
        )


def _predict(rule: CentroidRule, labels: NDArray[Any], rows: Rows) -> Array:
    nearest = rule.nearest(rows)
    if rows.input_backend is HOST or labels.dtype.kind not in "biuf":
        return labels[move(nearest, HOST)]
    if labels.dtype.kind == "u":  # torch cannot index most unsigned dtypes
        labels = labels.astype(np.int64)
    return rows.input_backend.xp.take(
        rows.input_backend.asarray(labels), move(nearest, rows.input_backend)
    )


def _hits(rule: CentroidRule, rows: Rows, truth: Indices, weights: NDArray[Any]) -> float:
    return float(weights[move(rule.nearest(rows), HOST) == truth].sum())


def _margins(rule: CentroidRule, rows: Rows) -> Array:
    return rows.gather_results(rule.margins(rows), 1)[:, 0]


def _distances(rule: CentroidRule, seen: NDArray[np.bool_], power: float, rows: Rows) -> Array:
    blocks = (squares**power for squares in rule.squared_distances(rows))
    distances = rows.gather_results(blocks, int(seen.sum()))
    if seen.all():
        return distances
    xp, columns = (
        rows.input_backend.xp,
        rows.input_backend.asarray(np.maximum(np.cumsum(seen) - 1, 0)),
    )
    return xp.where(rows.input_backend.asarray(seen), xp.take(distances, columns, axis=1), math.inf)
