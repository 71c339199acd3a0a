"""The estimator that scores a representation by its directional collapse."""

import math
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from .._base.cross_fitting import LinearMap, cross_fitted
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
from .._base.labelled import LabelledRows
from .._base.storage import StoredEstimator
from .._blocks.groups import GroupMeans, group_means
from .._blocks.products import project
from .._blocks.records import move_record
from .._blocks.rows import Table
from .._blocks.subspaces import column_basis, fixed_signs
from .._bounds.collapse import pairwise_cdnv, pairwise_directional_cdnv, unresolve_small_classes
from .._bounds.methods import error_bound
from .._bounds.moments import ClassSpreads
from .._input.arguments import check_count, check_flag
from .._input.labels import (
    as_classes,
    format_labels,
    positions_in,
    read_classes,
    read_groups,
    read_labels,
    read_weights,
)
from .._input.matrix import read_matrix
from ..backends import Array, Backend, HostArray, Mask, backend_of
from .bounds import BoundsMixin
from .collapse import mean_cdnv, read_spreads, warn_of_small_classes
from .held_out import held_out_cdnv
from .moments import require_class_memory
from .state import ClassState, with_screened_groups

_STRATIFY = (
    "scikit-learn makes stratified folds only for a classifier, so in cross-validation pass "
    "cv=StratifiedKFold(), and drop the classes that have fewer rows than there are folds."
)


class DirectionalCollapseScorer(BoundsMixin, MatrixTransformerMixin, StoredEstimator):
    """Score a representation by its variance along the axes between class means.

    The directional CDNV governs the error of nearest centroid when shots are many. For few shots
    set ``n_shots``, which also counts the variance off the axes. An instance is also a
    ``scoring=`` callable.

    Parameters
    ----------
    n_shots : int or math.inf, optional
        Score by minus the 2-way ``"cantelli"`` bound on the error with so many labelled rows a
        class, in place of minus the directional CDNV. The bound is that of the scored rows alone.
    debias : bool, default=True
        Remove what sampling noise adds to the moments. False gives the paper's plug-in values, by
        which wide noise looks collapsed. The two agree for large classes.
    resumable : bool or "auto", default="auto"
        What becomes of the state that `partial_fit` goes on from. ``"auto"`` keeps it in memory,
        after `fit` only if it has at most 2,097,152 values, and never saves it. True always keeps
        and saves it: **training rows can be recovered from it**. False keeps none.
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
    (0.037, 1.453)
    >>> scorer.transform(X).shape
    (1797, 9)
    """

    __metadata_request__fit: ClassVar = {"groups": True}

    def __init__(
        self,
        *,
        n_shots: float | None = None,
        debias: bool = True,
        resumable: bool | str = "auto",
        backend: str | Backend = "auto",
    ) -> None:
        self.n_shots = n_shots
        self.debias = debias
        self.resumable = resumable
        self.backend = backend

    @entry_point
    def fit(self, X: Any, y: Any, *, groups: Any = None) -> Self:
        """Learn the classes' centroids and moments.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
            Class labels.
        groups : array-like of shape (n_samples,), optional
            Ids of rows that belong together, as in `NearestCentroidCertified.fit`.

        Returns
        -------
        self
        """
        self._check_parameters()
        table = read_matrix(X, self.backend)
        classes, codes = read_classes(y, table.shape[0], advice=_STRATIFY)
        resumable = keeps_resume_state(self.resumable, math.prod(table.shape))
        state = self._learn(LabelledRows.read(table, classes, codes, groups=groups), resumable)
        attributes = _attributes(state, table, y) | {"_fingerprints": None}
        return swap_in(self, attributes, columns_of(X, table))

    @entry_point
    def fit_transform(self, X: Any, y: Any, *, groups: Any = None) -> Array:
        """Fit, and transform X with cross-fitting, as `skdircol.PCAPlusPlus.fit_transform` does.

        Parameters
        ----------
        X, y, groups
            As in `fit`.

        Returns
        -------
        array of shape (n_samples, n_axes)
        """
        self.fit(X, y, groups=groups)
        table, state = read_matrix(X, self.backend), self._state
        codes = positions_in(state.classes, read_labels(y, table.shape[0]))

        def fit_on(is_training: Mask) -> LinearMap:
            summary = group_means(table, np.where(is_training, codes, -1), len(state.classes))
            return summary.centre(), axis_basis(summary, state.rounding).T

        fitted = state.summary.centre(), self.components_.T
        if self._n_features_out == table.shape[1]:  # a rotation cannot overfit
            return project(table, *fitted)
        return cross_fitted(self, table, codes, fitted, fit_on, read_groups(groups, len(codes)))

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
        self._check_parameters()
        table = read_like_fitted(self, X, for_fit=True)
        state = self._state if hasattr(self, "_state") else ClassState.before_batches(table)
        state.require_resumable(self.resumable, bounds=True)
        batch = state.read_batch(table, y, classes, bounds=True)
        state = state.with_batch(batch, bounds=True, debias=bool(self.debias), declared=classes)
        state = state if keeps_resume_state(self.resumable) else state.for_saving(False)
        return swap_in_batch(self, _attributes(state, table, y), X, table)

    @entry_point
    def __call__(self, estimator: Any, X: Any, y: Any) -> float:
        """Score a fitted estimator's representation of X. Greater is better.

        If the estimator ends in a `NearestCentroidCertified`, the axes are those between its
        centroids, as in `score`. They come from the training fold, which is larger than the test
        fold. Otherwise, or without ``debias``, this is minus `skdircol.metrics.directional_cdnv`.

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
        self._check_parameters()
        Z, steps = _representation(estimator, X), steps_of(estimator)
        table = read_matrix(Z, self.backend)
        labels = read_labels(y, table.shape[0])
        if self.n_shots is not None:
            return -self._two_way_bound(table, labels, None)
        if self.debias and steps and _is_centroid_classifier(steps[-1]):
            check_is_fitted(steps[-1])
            state = steps[-1]._state
            codes = positions_in(state.classes[state.counts > 0], labels)
            # A rare class may have its only row here. Whole new classes have no fitted axes.
            new = labels[codes < 0]
            if len(np.unique(new)) == len(new):
                return -held_out_cdnv(state, table, codes, None, debias=True)
        spreads, counts = read_spreads(table, labels, self.debias, advice=_STRATIFY)
        return -mean_cdnv(spreads, counts, directional=True, debias=self.debias)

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
        """The mean over pairs, with the ceiling of `skdircol.metrics.directional_cdnv`."""
        return self._mean(directional=True)

    @property
    def cdnv_(self) -> float:
        """The mean over pairs, with the ceiling of `skdircol.metrics.cdnv`."""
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
        """Return minus the directional CDNV of these rows, along the fitted axes.

        It averages over the pairs of classes present, less those of one row if others have more.
        A lone class, or without ``debias`` each class, is set against every other fitted one. With
        ``n_shots`` it is minus the bound, between the classes present.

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
        self._check_parameters()
        state = self._state
        labels = as_classes(read_labels(y, table.shape[0]), state.classes)
        weights = read_weights(sample_weight, table.shape[0])
        codes = positions_in(state.classes[state.counts > 0], labels)
        if np.any(codes < 0):
            unknown = format_labels(np.unique(labels[codes < 0]))
            raise ValueError(f"y has labels not seen in fit: {unknown}. {_STRATIFY}")
        if self.n_shots is not None:
            return -self._two_way_bound(table, labels, weights)
        return -held_out_cdnv(state, table, codes, weights, debias=state.debias)

    @property
    def _n_features_out(self) -> int:
        return int(self.components_.shape[0])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _check_parameters(self) -> None:
        check_flag("debias", self.debias)
        if not (isinstance(self.n_shots, float) and self.n_shots == math.inf):
            check_count("n_shots", self.n_shots, also=[None])

    def _learn(self, rows: LabelledRows, resumable: bool) -> ClassState:
        require_class_memory(rows.table, len(rows.classes), len(rows.codes), bounds=True)
        rows, debias = with_screened_groups(rows), bool(self.debias)
        return ClassState.of_fit(rows, bounds=True, debias=debias, resumable=resumable)

    def _two_way_bound(self, table: Table, labels: HostArray, weights: HostArray | None) -> float:
        classes, codes = read_classes(labels, None, advice=_STRATIFY)
        state = self._learn(LabelledRows.read(table, classes, codes, weights), resumable=False)
        assert self.n_shots is not None
        assert state.moments is not None
        warn_of_small_classes(classes, state.sizes, self.debias)
        moments = unresolve_small_classes(state.moments, state.sizes)
        return error_bound(moments, self.n_shots, n_ways=2)

    def _spreads(self) -> ClassSpreads:
        """Return the moments, and warn of the small classes among those seen so far."""
        moments, state = self.moments_, self._state
        seen = state.counts > 0
        warn_of_small_classes(state.classes[seen], state.sizes[seen], state.debias)
        return moments

    def _mean(self, *, directional: bool) -> float:
        spreads, sizes = self._spreads(), self._state.sizes
        if np.count_nonzero(sizes) < 2:
            raise AttributeError("The batches so far hold 1 class, and a CDNV needs 2.")
        return mean_cdnv(spreads, sizes, directional=directional, debias=self._state.debias)


def _attributes(state: ClassState, table: Table, y: Any) -> dict[str, Any]:
    basis = axis_basis(state.summary, state.rounding)
    return {**state.attributes(table, y), "components_": as_result(basis, table)}


def _is_centroid_classifier(step: Any) -> bool:
    return is_classifier(step) and isinstance(step, BoundsMixin)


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
