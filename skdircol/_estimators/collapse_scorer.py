"""The estimator that scores a representation by its directional collapse."""

from __future__ import annotations

from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier

from .._input.fitted import steps_of
from .._input.labels import named, positions_in, read_labels, read_weights
from .._math.collapse import mean_over_pairs, pairwise_cdnv, pairwise_directional_cdnv
from .._math.subspaces import axis_basis
from .._moments.axis_sums import AxisSums
from .._moments.class_moments import ClassSpreads, decision_points, squared_distances
from .._moments.products import project
from .._moments.records import moved
from .._moments.residuals import Residuals
from .._moments.rows import Table
from ..backends._base import Array, Backend
from ..backends._select import move
from ..metrics._collapse import directional_cdnv
from .base import as_result
from .class_base import ClassEstimator
from .class_state import ClassState
from .nearest_centroid import NearestCentroidCertified


class DirectionalCollapseScorer(ClassEstimator):
    """Score a representation by its variance along the axes between class means.

    The directional CDNV governs the error of nearest centroid when shots are many. For few shots
    compare `error_bound`, which also counts the variance off the axes. An instance is also a
    ``scoring=`` callable.

    Parameters
    ----------
    debias : bool, default=False
        False takes the moments of the rows as they are, which is the published definition. True
        corrects them for the optimism of a small sample.
    backend : {"auto", "numpy", "cupy", "torch"} or Backend, default="auto"
        Where to compute; ``"auto"`` is where the input lives. Results go where the input lives.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
    centroids_ : array of shape (n_classes, n_features)
    class_counts_ : array of shape (n_classes,)
    components_ : array of shape (n_axes, n_features)
        An orthonormal basis of the decision axes, in falling order of the centroids' spread.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X has string column names.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skdircol import DirectionalCollapseScorer
    >>> X, y = load_digits(return_X_y=True)
    >>> scorer = DirectionalCollapseScorer().fit(X, y)
    >>> round(scorer.directional_cdnv_, 3), round(scorer.cdnv_, 3)
    (0.037, 1.431)
    >>> scorer.transform(X).shape
    (1797, 9)
    """

    def __init__(self, *, debias: bool = False, backend: str | Backend = "auto") -> None:
        self.debias = debias
        self.backend = backend

    def __call__(self, estimator: Any, X: Any, y: Any) -> float:
        """Return minus the directional CDNV of a fitted estimator's representation of X.

        Parameters
        ----------
        estimator : estimator
            A transformer, a classifier or a Pipeline, whose final classifier is left off. A
            classifier that learns no projection represents X as it is.
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)

        Returns
        -------
        float
        """
        Z = _representation(estimator, X)
        return -directional_cdnv(Z, y, debias=self.debias, backend=self.backend)

    @property
    def pairwise_directional_cdnv_(self) -> Array:
        """Entry [i, j]: the variance of class i along the axis to j, over the squared gap."""
        return pairwise_directional_cdnv(self.moments_)

    @property
    def pairwise_cdnv_(self) -> Array:
        """Entry [i, j]: the total variance of both classes, over the squared gap."""
        return pairwise_cdnv(self.moments_)

    @property
    def directional_cdnv_(self) -> float:
        """The mean of ``pairwise_directional_cdnv_`` over ordered pairs."""
        return self._mean(self.pairwise_directional_cdnv_)

    @property
    def cdnv_(self) -> float:
        """The mean of ``pairwise_cdnv_`` over pairs."""
        return self._mean(self.pairwise_cdnv_)

    def transform(self, X: Any) -> Array:
        """Return coordinates in an orthonormal basis of the decision axes.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)

        Returns
        -------
        array of shape (n_samples, n_axes)
        """
        table = self._read_for("transform", X, "components_")
        return project(table, self._state.summary.centre(), self.components_.T)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return minus the directional CDNV of these rows about the fitted centroids and axes.

        It averages over the classes present, each against every other fitted class.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
            Weights of the rows within their class.

        Returns
        -------
        float
        """
        table = self._read_for("score", X, "components_", for_fit=True)
        self._require_two_classes()
        seen = np.flatnonzero(self._state.summary.counts)
        labels, weights = (
            read_labels(y, table.shape[0]),
            read_weights(sample_weight, table.shape[0]),
        )
        codes = positions_in(self._state.classes[seen], labels)
        if np.any(codes < 0):
            raise ValueError(
                f"y has labels not seen in fit: {named(np.unique(labels[codes < 0]))}."
            )
        summary = moved(self._state.summary, table.backend).select(seen)
        points, unit = decision_points(summary)
        residuals = Residuals(table, codes, len(seen), summary.means, weights=weights)
        _, squares = residuals.sum(partial(AxisSums, points=points, higher=False))
        sizes = np.bincount(codes, weights, minlength=len(seen))
        divisors = table.backend.asarray(np.where(sizes > 0, sizes, 1.0))
        variances = table.backend.take(move(self.moments_.variances, table.backend), seen)
        spreads = ClassSpreads(
            squared_distances(summary, variances, self._state.rounding),
            squares * unit**2 / divisors[:, None],
            variances,
        )
        return -mean_over_pairs(pairwise_directional_cdnv(spreads), np.flatnonzero(sizes))

    @property
    def _n_features_out(self) -> int:
        return int(self.components_.shape[0])

    def _adopt(self, state: ClassState, table: Table) -> Self:
        summary = moved(state.summary, table.backend)
        self.components_ = as_result(axis_basis(summary, state.rounding), table)
        return super()._adopt(state, table)

    def _mean(self, pairwise: Array) -> float:
        seen = np.flatnonzero(self._state.summary.counts)
        if len(seen) < 2:
            raise AttributeError("The batches so far hold 1 class, and a CDNV needs 2.")
        return mean_over_pairs(pairwise, seen, seen)


def _representation(estimator: Any, X: Any) -> Any:
    steps = steps_of(estimator)
    if steps and is_classifier(last := steps[-1]):
        # A lone classifier that projects, such as LDA, is scored on its projection.
        projects = hasattr(last, "transform") and not isinstance(last, NearestCentroidCertified)
        steps = steps if last is estimator and projects else steps[:-1]
    for step in steps:
        if not hasattr(step, "transform"):
            raise ValueError(
                f"estimator must be a transformer, a classifier or a Pipeline; got {step!r}."
            )
        X = step.transform(X)
    return X
