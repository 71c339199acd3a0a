"""The nearest-centroid classifier that knows its own few-shot error."""

import math
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._base.drift import length_range
from .._base.entry_point import entry_point
from .._base.estimators import (
    MatrixTransformerMixin,
    columns_of,
    keeps_resume_state,
    read_like_fitted,
    swap_in,
    swap_in_batch,
)
from .._base.labelled import LabelledRows
from .._base.storage import StoredEstimator
from .._blocks.rows import Rows
from .._bounds.methods import METHODS
from .._certify.seen import remember
from .._classes.bounds import BoundsMixin
from .._classes.moments import require_class_memory
from .._classes.sample import RowSample
from .._classes.state import with_screened_groups
from .._input.arguments import check_flag, check_option
from .._input.labels import format_labels, positions_in, read_classes, read_labels
from .._input.matrix import read_matrix
from .._input.priors import read_priors
from ..backends import Array, Backend, backend_of
from .centroid_state import CentroidState, sample_size
from .classifier import Decision, ScoringClassifierMixin
from .old_centroids import as_released


class NearestCentroidCertified(
    BoundsMixin, ScoringClassifierMixin, MatrixTransformerMixin, StoredEstimator
):
    """Nearest-centroid classifier, with probabilities, bounds on its error, and certificates.

    Parameters
    ----------
    bound : str or None, default="cantelli"
        The default ``method`` of the bounds: see `skdircol.theory.pairwise_error_bound`.
        ``"conditional"`` is the tightest, and the only one of use with many classes at once. It
        must be chosen before fitting, as it keeps seven numbers for each class and each of about
        4,000 rows. None keeps centroids only, which is several times faster to fit.
    debias : bool, default=True
        Correct the moments for the optimism of a small sample.
    priors : {"uniform", "empirical"}, dict, Series or array-like, default="uniform"
        How often each class is expected in use: by label, or in the order of ``classes_``. Priors
        shift the predictions and probabilities; the bounds speak of uniform ones.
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
        A class that `partial_fit` was told of and has not seen has count 0, and is never predicted.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X has string column names.

    See Also
    --------
    FewShotClassifier : More accurate, but with no bounds and no `partial_fit`.
    skdircol.fewshot.AbstainingClassifier : Answer only where a target error is certified.
    sklearn.neighbors.NearestCentroid : The same rule, without bounds.

    References
    ----------
    Luthra, Salunkhe and Galanti, *Directional Neural Collapse Explains Few-Shot Transfer in
    Self-Supervised Learning*, arXiv:2603.03530.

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

    __metadata_request__fit: ClassVar = {"groups": True}

    classes_: Array
    centroids_: Array
    _state: CentroidState

    def __init__(
        self,
        *,
        bound: str | None = "cantelli",
        debias: bool = True,
        priors: Any = "uniform",
        resumable: bool | str = "auto",
        backend: str | Backend = "auto",
    ) -> None:
        self.bound = bound
        self.debias = debias
        self.priors = priors
        self.resumable = resumable
        self.backend = backend

    @entry_point
    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Learn the classes' centroids and moments.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
            Class labels.
        sample_weight : array-like of shape (n_samples,), optional
            A weight of 2 counts as the row given twice, which is still one sample of its class.
        groups : array-like of shape (n_samples,), optional
            Ids of rows that belong together, such as the augmentations of one image. They are
            left out together, so that probabilities and sets hold for new groups, and the bounds
            count them once. So it is for copies and tight clusters, which need no id.

        Returns
        -------
        self
        """
        self._check_parameters()
        table = read_matrix(X, self.backend)
        rows = LabelledRows.read(table, *read_classes(y, table.shape[0]), sample_weight, groups)
        bounds, has_queries = self.bound is not None, self.bound == "conditional"
        require_class_memory(table, len(rows.classes), table.shape[0], bounds)
        size = sample_size(rows, has_queries)
        resumable = keeps_resume_state(self.resumable, math.prod(table.shape))

        given, rows = rows.groups, with_screened_groups(rows)
        state = CentroidState.of_fit(
            rows, bounds=bounds, debias=bool(self.debias), resumable=resumable
        )
        sample = RowSample.of(table, rows.codes, rows.weights, len(rows.classes), size)
        priors = read_priors(self.priors, state.classes, state.counts)
        state = replace(state, sample=sample, has_queries=has_queries, priors=priors)
        state = state.remembering(rows).with_moments(table.backend).with_groups(rows, given)
        state = state if keeps_resume_state(self.resumable) else state.for_saving(False)
        attributes = {
            **state.attributes(table, y),
            "_lengths": length_range(sample.rows),
            **remember(self, groups, np.flatnonzero(rows.codes >= 0), table.shape[0]),
        }
        return swap_in(self, attributes, columns_of(X, table))

    @entry_point
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add a batch of rows. Any split into batches gives the result of one `fit`.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        classes : array-like, optional
            All labels that may appear. Without it, classes are added as they come.
        sample_weight : array-like of shape (n_samples,), optional
            As in `fit`.

        Returns
        -------
        self
        """
        self._check_parameters()
        table, bounds = read_like_fitted(self, X, for_fit=True), self.bound is not None
        state = self._state if hasattr(self, "_state") else CentroidState.before_batches(table)
        state.require_resumable(self.resumable, bounds=bounds)
        batch = state.read_batch(table, y, classes, sample_weight, bounds=bounds)
        state = state.after_batch(batch, self.bound, bool(self.debias), self.priors, classes)
        assert state.sample is not None
        lengths = length_range(state.sample.rows, getattr(self, "_lengths", ()))
        state = state if keeps_resume_state(self.resumable) else state.for_saving(False)
        return swap_in_batch(self, state.attributes(table, y) | {"_lengths": lengths}, X, table)

    @entry_point
    def drop_classes(self, labels: Any) -> Self:
        """Forget some classes, as if their rows had never been given.

        A model that holds no rows (see ``resumable``) keeps its temperature, and widens its
        prediction sets, as the classes that remain may be those that it missed most.

        Parameters
        ----------
        labels : array-like
            Classes to forget. At least 2 must remain.

        Returns
        -------
        self
        """
        check_is_fitted(self)
        labels = read_labels([labels] if np.isscalar(labels) else labels, None, name="labels")
        dropped = positions_in(self._state.classes, labels, "labels")
        if np.any(dropped < 0):
            raise ValueError(f"These labels are not classes: {format_labels(labels[dropped < 0])}.")
        kept = np.setdiff1d(np.arange(len(self._state.classes)), dropped)
        if np.count_nonzero(self._state.counts[kept]) < 2:
            raise ValueError("Dropping these labels would leave fewer than 2 classes with rows.")
        state, backend = self._state.with_only(kept), backend_of(self.centroids_)
        attributes = {
            "_state": state,
            "classes_": backend_of(self.classes_).asarray(state.classes),
            "class_counts_": backend.asarray(state.counts.copy()),
            "centroids_": backend.asarray(state.summary.means, self.centroids_.dtype),
        }
        return swap_in(self, attributes)

    @entry_point
    def transform(self, X: Any) -> Array:
        """Return the distance to each centroid.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)

        Returns
        -------
        array of shape (n_samples, n_classes)
        """
        table, decision = self._read("transform", X)
        return table.apply(partial(_distances, decision), len(decision.classes))

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_state" in state and state["_format_version"] <= 3:
            with backend_of(self.centroids_).active():
                self._state = as_released(self._state, state["_format_version"])

    @property
    def _n_features_out(self) -> int:
        return len(self._state.classes)

    def _check_parameters(self) -> None:
        check_flag("debias", self.debias)
        check_option("bound", self.bound, [*METHODS, None])
        keeps_resume_state(self.resumable)


def _distances(decision: Decision, rows: Rows) -> Array:
    blocks = (abs(scores) ** 0.5 for scores in decision.rule.scores(rows))
    return decision.columns(rows, blocks, math.inf)
