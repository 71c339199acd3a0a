"""The estimator that scores a representation by its directional collapse."""

import math
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier

from .._base.entry_point import entry_point
from .._base.estimators import (
    MatrixTransformerMixin,
    as_result,
    columns_of,
    keeps_resume_state,
    read_for,
    read_like_fitted,
    steps_of,
    swap_in,
    swap_in_batch,
)
from .._base.storage import StoredEstimator
from .._blocks.groups import GroupMeans, Residuals
from .._blocks.products import project
from .._blocks.records import move_record
from .._blocks.rows import Table
from .._blocks.subspaces import column_basis, fixed_signs
from .._bounds.collapse import mean_over_pairs, pairwise_cdnv, pairwise_directional_cdnv
from .._bounds.moments import ClassSpreads
from .._input.arguments import check_flag
from .._input.labels import format_labels, positions_in, read_classes, read_labels, read_weights
from .._input.matrix import read_matrix
from ..backends import HOST, Array, Backend, backend_of, move
from .bounds import BoundsMixin
from .collapse import mean_cdnv, read_spreads, warn_of_small_classes
from .moments import AxisSums, decision_points, require_class_memory, squared_distances
from .state import ClassState, LabelledRows


class DirectionalCollapseScorer(BoundsMixin, MatrixTransformerMixin, StoredEstimator):
    """Score a representation by its variance along the axes between class means.

    The directional CDNV governs the error of nearest centroid when shots are many. For few shots
    compare `error_bound`, which also counts the variance off the axes. An instance is also a
    ``scoring=`` callable.

    Parameters
    ----------
    debias : bool, default=False
        False takes the moments of the rows as they are, which is the published definition. True
        corrects them for the optimism of a small sample.
    resumable : bool or "auto", default="auto"
        Whether to keep the state that `partial_fit` goes on from. **Training rows can be recovered
        from it**. True always keeps it, and False never does. ``"auto"`` keeps it after
        `partial_fit`, and after `fit` if it has at most 2,097,152 values. Setting False on a fitted
        model leaves the state out when the model is saved.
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

    See Also
    --------
    skdircol.metrics.directional_cdnv : The score as a function.
    skdircol.metrics.compare_representations : Scores, bounds and errors of several encoders.
    NearestCentroidCertified : The classifier whose error the score governs.

    References
    ----------
    Luthra, Salunkhe and Galanti, *Directional Neural Collapse Explains Few-Shot Transfer in
    Self-Supervised Learning*, arXiv:2603.03530.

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

    def __init__(
        self,
        *,
        debias: bool = False,
        resumable: bool | str = "auto",
        backend: str | Backend = "auto",
    ) -> None:
        self.debias = debias
        self.resumable = resumable
        self.backend = backend

    @entry_point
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
        check_flag("debias", self.debias)
        table = read_matrix(X, self.backend)
        rows = LabelledRows(table, *read_classes(y, table.shape[0]), weights=None)
        require_class_memory(table, len(rows.classes), table.shape[0], bounds=True)
        resumable = keeps_resume_state(self.resumable, math.prod(table.shape))
        state = ClassState.of_fit(rows, bounds=True, debias=bool(self.debias), resumable=resumable)
        return swap_in(self, _attributes(state, table, y), columns_of(X, table))

    @entry_point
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
        check_flag("debias", self.debias)
        table = read_like_fitted(self, X, for_fit=True)
        state = self._state if hasattr(self, "_state") else ClassState.before_batches(table)
        state.require_resumable(self.resumable, bounds=True)
        batch = state.read_batch(table, y, classes, bounds=True)
        state = state.with_batch(batch, bounds=True, debias=bool(self.debias))
        state = state if keeps_resume_state(self.resumable) else state.without_rows()
        return swap_in_batch(self, _attributes(state, table, y), X, table)

    @entry_point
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
        spreads, counts = read_spreads(_representation(estimator, X), y, self.debias, self.backend)
        return -mean_cdnv(spreads, counts, directional=True)

    @property
    def pairwise_directional_cdnv_(self) -> Array:
        """Entry [i, j]: the variance of class i along the axis to j, over the squared gap."""
        return pairwise_directional_cdnv(self._spreads())

    @property
    def pairwise_cdnv_(self) -> Array:
        """Entry [i, j]: the total variance of both classes, over the squared gap."""
        return pairwise_cdnv(self._spreads())

    @property
    def directional_cdnv_(self) -> float:
        """The mean of ``pairwise_directional_cdnv_`` over the classes with 2 rows or more."""
        return self._mean(directional=True)

    @property
    def cdnv_(self) -> float:
        """The mean of ``pairwise_cdnv_`` over the classes with 2 rows or more."""
        return self._mean(directional=False)

    @entry_point
    def transform(self, X: Any) -> Array:
        """Return coordinates in an orthonormal basis of the decision axes.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)

        Returns
        -------
        array of shape (n_samples, n_axes)
        """
        table = read_for(self, "transform", X, "components_")
        centre = move_record(self._state.summary, table.backend).centre()
        return project(table, centre, self.components_.T)

    @entry_point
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
        table = read_for(self, "score", X, "components_", for_fit=True)
        self._require_two_classes()
        seen = np.flatnonzero(self._state.counts)
        labels = read_labels(y, table.shape[0])
        weights = read_weights(sample_weight, table.shape[0])
        codes = positions_in(self._state.classes[seen], labels)
        if np.any(codes < 0):
            unknown = format_labels(np.unique(labels[codes < 0]))
            raise ValueError(f"y has labels not seen in fit: {unknown}.")
        summary = move_record(self._state.summary, table.backend).select(seen)
        points, unit = decision_points(summary)
        residuals = Residuals(table, codes, len(seen), summary.means, weights=weights)
        norms, squares = residuals.sum(partial(AxisSums, points=points, higher=False))
        sizes = np.bincount(codes, weights, minlength=len(seen))
        divisors = table.backend.asarray(np.where(sizes > 0, sizes, 1.0))
        variances = table.backend.take(move(self.moments_.variances, table.backend), seen)
        distances = squared_distances(summary, variances, self._state.rounding)
        spreads = ClassSpreads(distances, squares * unit**2 / divisors[:, None], variances)
        # Leave out a class that is scored on its only training row: that row is its centroid, and
        # would pass for perfect collapse.
        is_centroid = (summary.counts < 2) & (sizes > 0)
        if is_centroid.any():
            lengths = table.backend.xp.vecdot(summary.means, summary.means)
            is_centroid &= move(norms <= self._state.rounding**2 * lengths * divisors, HOST)
            left_out = self._state.classes[seen][is_centroid]
            warn_of_small_classes(left_out, summary.counts[is_centroid], False, "CDNV")
        scored = np.flatnonzero((sizes > 0) & ~is_centroid)
        if len(scored) == 0:
            return -math.inf
        return -mean_over_pairs(pairwise_directional_cdnv(spreads), scored)

    @property
    def _n_features_out(self) -> int:
        return int(self.components_.shape[0])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _spreads(self) -> ClassSpreads:
        """Return the moments, and warn of the small classes among those seen so far."""
        moments, state = self.moments_, self._state
        seen = state.counts > 0
        warn_of_small_classes(state.classes[seen], state.counts[seen], state.debias, "CDNV")
        return moments

    def _mean(self, *, directional: bool) -> float:
        spreads, counts = self._spreads(), self._state.counts
        if np.count_nonzero(counts) < 2:
            raise AttributeError("The batches so far hold 1 class, and a CDNV needs 2.")
        return mean_cdnv(spreads, counts, directional=directional)


def _attributes(state: ClassState, table: Table, y: Any) -> dict[str, Any]:
    basis = axis_basis(state.summary, state.rounding)
    return {**state.attributes(table, y), "components_": as_result(basis, table)}


def _representation(estimator: Any, X: Any) -> Any:
    steps = steps_of(estimator)
    if steps and is_classifier(steps[-1]):
        # A lone classifier that projects, such as LDA, is scored on its projection. The transform
        # of our centroid classifier gives distances, and is no projection.
        last = steps[-1]
        projects = hasattr(last, "transform") and not isinstance(last, BoundsMixin)
        steps = steps if last is estimator and projects else steps[:-1]
    for step in steps:
        if not hasattr(step, "transform"):
            raise ValueError(
                f"estimator must be a transformer, a classifier or a Pipeline; got {step!r}."
            )
        X = step.transform(X)
    return X


def axis_basis(summary: GroupMeans, rounding: float) -> Array:
    """Return orthonormal rows that span the differences of the means; one zero row if none."""
    backend = backend_of(summary.means)
    xp, means = backend.xp, backend.take(summary.means, np.flatnonzero(summary.counts))
    floor = 8 * xp.finfo(means.dtype).eps * float(xp.linalg.vector_norm(means))
    differences = (means - xp.mean(means, axis=0)).T
    basis = column_basis(differences, max(64 * rounding, 1e-10), float(floor))
    basis = basis[:, : min(basis.shape[1], means.shape[0] - 1)]
    if basis.shape[1] == 0:
        return backend.zeros((1, means.shape[1]))
    return (basis * fixed_signs(basis)).T
