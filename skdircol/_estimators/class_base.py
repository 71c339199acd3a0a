"""What the classifier and the scorer share: fitting class moments, and the bounds from them."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._input.labels import read_classes
from .._input.matrix import read_matrix
from .._input.small_classes import vouched_for
from .._math import bounds
from .._math.arguments import Shots, check_flag, check_option
from .._moments.class_moments import ClassMoments
from .._moments.rows import Table
from ..backends._base import Array
from ..backends._select import backend_of, get_backend
from .base import BlockedEstimator, as_result
from .class_state import ClassState


class ClassEstimator(BlockedEstimator):
    debias: bool
    _state: ClassState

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
        options, table = self._options(), read_matrix(X, self.backend)
        classes, codes = read_classes(y, table.shape[0])
        state = ClassState.fitted(table, classes, codes, **options)
        self._check_columns(X, table, reset=True)
        self.classes_ = backend_of(y).asarray(state.classes)
        return self._adopt(state, table)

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
        options, earlier = self._options(), getattr(self, "_state", None)
        if earlier is None:
            table = read_matrix(X, self.backend)
        else:
            table = self._read_like_fitted(X, for_fit=True)
        state = ClassState.updated(earlier, table, y, classes, **options)
        if earlier is None:
            self._check_columns(X, table, reset=True)
        self.classes_ = backend_of(y).asarray(state.classes)
        return self._adopt(state, table)

    @property
    def moments_(self) -> ClassMoments:
        """The class moments, as the functions of `skdircol.theory` take them."""
        check_is_fitted(self)
        if self._state.moments is None:
            if self._state.sketch is None:
                raise AttributeError("moments_ is not kept with bound=None.")
            # After partial_fit they are worked out on first use, so that batches stay cheap.
            backend = get_backend(self.backend, self._state.summary.means)
            self._state = self._state.with_moments(backend)
        assert self._state.moments is not None
        return self._state.moments

    def error_bound(
        self, n_shots: Shots | None = None, *, n_ways: int | None = None, method: str | None = None
    ) -> float:
        """Bound the expected class-balanced error of nearest centroid with ``n_shots`` a class.

        The bound holds for the true moments. From fitted moments it is an estimate, and not a
        certificate.

        Parameters
        ----------
        n_shots : int, math.inf or array-like of shape (n_classes,), optional
            By default the fitted class sizes; for the published methods, which need equal shots,
            the smallest of them.
        n_ways : int, optional
            Tasks have this many random classes; all of them by default.
        method : str, optional
            See `skdircol.theory.pairwise_error_bound`. By default the classifier's ``bound``, and
            ``"cantelli"`` for the scorer.

        Returns
        -------
        float
        """
        moments, method = self._moments_for(method)
        return bounds.error_bound(
            moments, self._shots(n_shots, method), n_ways=n_ways, method=method
        )

    def pairwise_error_bound(
        self, n_shots: Shots | None = None, *, method: str | None = None
    ) -> Array:
        """Bound how often class i is taken for class j, in a task of those two.

        Parameters
        ----------
        n_shots, method
            As in `error_bound`.

        Returns
        -------
        array of shape (n_classes, n_classes)
            With a zero diagonal.
        """
        moments, method = self._moments_for(method)
        return bounds.pairwise_error_bound(moments, self._shots(n_shots, method), method=method)

    def shots_needed(
        self, target_error: float, *, n_ways: int | None = None, method: str | None = None
    ) -> int | float:
        """Return the shots a class at which `error_bound` falls to ``target_error``.

        Parameters
        ----------
        target_error : float
            Strictly between 0 and 1.
        n_ways, method
            As in `error_bound`.

        Returns
        -------
        int or math.inf
            ``math.inf`` if no number of shots brings the bound that low.
        """
        moments, method = self._moments_for(method)
        return bounds.shots_needed(moments, target_error, n_ways=n_ways, method=method)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _default_method(self) -> str | None:
        return "cantelli"

    def _options(self) -> dict[str, bool]:
        check_flag("debias", self.debias)
        check_option("bound", self._default_method(), [*bounds.METHODS, None])
        return {"bounds": self._default_method() is not None, "debias": bool(self.debias)}

    def _adopt(self, state: ClassState, table: Table) -> Self:
        self._state = state
        self.class_counts_ = table.home.asarray(state.summary.counts.copy())
        self.centroids_ = as_result(state.summary.means, table)
        return self

    def _shots(self, n_shots: Shots | None, method: str) -> Shots:
        if n_shots is not None:
            return n_shots
        sizes = np.maximum(self._state.summary.counts, 1)
        return sizes if method in bounds.MARGIN_METHODS else int(sizes.min())

    def _require_two_classes(self) -> None:
        check_is_fitted(self)
        if np.count_nonzero(self._state.summary.counts) < 2:
            raise ValueError("The batches so far hold 1 class, and at least 2 classes are needed.")

    def _moments_for(self, method: str | None) -> tuple[ClassMoments, str]:
        self._require_two_classes()
        if self._state.moments is None and self._state.sketch is None:
            raise ValueError(
                "This estimator was fitted with bound=None, which keeps centroids only. "
                "Refit with bound='cantelli' to get bounds."
            )
        method = (self._default_method() or "cantelli") if method is None else method
        state = self._state
        return vouched_for(self.moments_, state.classes, state.summary.counts, state.debias), method
