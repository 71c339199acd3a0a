"""What PCA++ and PCA+ share: taking pairs, and being a linear projection."""

from __future__ import annotations

import warnings
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import Bunch
from sklearn.utils.validation import check_is_fitted

from .._input.labels import read_weights
from .._input.matrix import read_matrix
from .._input.pair_sources import Augment, read_pairs, require_pairs, two_views
from .._input.seeds import Seed, read_seed
from .._math.arguments import check_count, check_option
from .._math.projection import Projection, Settings, fit_projection
from .._math.view_alignment import mean_alignment
from .._moments.dask_rows import DaskRows
from .._moments.pairs import Pairs
from .._moments.products import centred_products, project
from .._moments.records import moved
from .._moments.rows import Rows, Table, result_dtype, rounding_unit
from .._moments.sketch import MAX_RESUMABLE_VALUES
from ..backends._base import Array
from ..backends._select import move
from .base import BlockedEstimator, as_result
from .pair_state import Origin, PairState, resumable_state
from .solvers import SOLVERS, fit_in_subspace, pick_solver, require_feature_memory

_PAIR_REQUESTS = {"X_pos": True, "pair_ids": True}


class PairEstimator(BlockedEstimator):
    __metadata_request__fit: ClassVar[dict[str, bool]] = _PAIR_REQUESTS
    __metadata_request__partial_fit: ClassVar[dict[str, bool]] = _PAIR_REQUESTS
    __metadata_request__score: ClassVar[dict[str, bool]] = _PAIR_REQUESTS

    n_components: int | str
    augment: Augment | None
    solver: str
    random_state: Seed

    def fit(self, X: Any, y: Any = None, *, X_pos: Any = None, pair_ids: Any = None) -> Self:
        """Learn what the views of one thing share.

        Pairs come from the first of ``X_pos``, ``pair_ids``, the parameter ``augment`` and ``y``.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
        y : array-like of shape (n_samples,), optional
            Rows of one class are views of one thing.
        X_pos : array-like of the shape of X, optional
            Row i is another view of row i of X.
        pair_ids : array-like of shape (n_samples,), optional
            Rows with one id are views of one thing. A row whose id is its alone is left out.

        Returns
        -------
        self
        """
        table = read_matrix(X, self.backend)
        source, pairs, settings = self._read_pairs(X, table, y, X_pos, pair_ids)
        require_pairs(source, pairs, to_fit=True)
        solver, state = pick_solver(pairs, settings, self.solver), None
        if solver == "features":
            n_folds = settings.n_folds
            require_feature_memory(pairs, n_folds)
            folded = pairs.folded(n_folds)
            fitted = fit_projection(table.backend, folded, settings, rounding_unit(*pairs.tables))
            state = resumable_state(source, pairs, folded, n_folds)
        else:
            fitted = fit_in_subspace(pairs, settings, solver, read_seed(self.random_state))
        if fitted is None:
            raise ValueError("X has no variance: all of its paired rows are the same.")
        self._check_columns(X, table, reset=True)
        self._state = moved(state, table.home)
        return self._adopt(fitted, table, source, solver)

    def partial_fit(
        self, X: Any, y: Any = None, *, X_pos: Any = None, pair_ids: Any = None
    ) -> Self:
        """Add a batch of pairs, and solve again.

        With ``X_pos`` or ``y``, batches give the result of one `fit`, the "auto" choices included.
        So do ``pair_ids`` if no group spans two batches: an id counts within its batch only. The
        estimator is not fitted until two different things each have two views.

        Parameters
        ----------
        X, y, X_pos, pair_ids
            As in `fit`.

        Returns
        -------
        self
        """
        is_first = not hasattr(self, "_state")
        table = (
            read_matrix(X, self.backend) if is_first else self._read_like_fitted(X, for_fit=True)
        )
        seen = 0 if is_first or self._state is None else self._state.n_groups
        source, pairs, settings = self._read_pairs(X, table, y, X_pos, pair_ids, seen)
        n_folds = settings.n_folds
        state = PairState(source, pairs.pooled, n_folds, 0.0) if is_first else self._state
        if state is None or state.n_folds < n_folds:
            raise ValueError(
                "partial_fit cannot extend this fit: fit keeps the state that it needs only up to "
                f"{MAX_RESUMABLE_VALUES:,} values, and folds only if a parameter is 'auto'. On a "
                "fresh estimator, call partial_fit from the first batch on."
            )
        require_feature_memory(pairs, state.n_folds)
        state = state.updated(source, pairs)
        fitted = fit_projection(table.backend, state.folded(), settings, state.rounding)
        if is_first:
            self._check_columns(X, table, reset=True)
        self._state = moved(state, table.home)
        if fitted is None:
            return self
        return self._adopt(fitted, table, source, "features", warn=False)

    def transform(self, X: Any) -> Array:
        """Return ``(X - mean_) @ components_.T``.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)

        Returns
        -------
        array of shape (n_samples, n_components)
        """
        return project(
            self._read_for("transform", X, "components_"), self._origin.point, self.components_.T
        )

    def inverse_transform(self, Z: Any) -> Array:
        """Return ``Z @ patterns_ + mean_``: the least-squares estimate of the rows.

        Parameters
        ----------
        Z : array-like or Dask array of shape (n_samples, n_components)

        Returns
        -------
        array of shape (n_samples, n_features)
        """
        check_is_fitted(self)
        table = read_matrix(Z, self.backend, name="Z", for_fit=False)
        if table.shape[1] != self.n_components_:
            raise ValueError(f"Z has {table.shape[1]} columns for {self.n_components_} components.")
        restore = partial(_restore, self.patterns_, self.mean_)
        return table.apply(restore, self.n_features_in_, result_dtype(table, table.home))

    def score(
        self,
        X: Any,
        y: Any = None,
        *,
        X_pos: Any = None,
        pair_ids: Any = None,
        sample_weight: Any = None,
    ) -> float:
        """Return the alignment of these pairs: the components' mean correlation between views.

        Parameters
        ----------
        X, y, X_pos, pair_ids
            As in `fit`.
        sample_weight : array-like of shape (n_samples,), optional
            The weight of each row of X, with its view in ``X_pos``.

        Returns
        -------
        float
            At most 1, and near 0 for unrelated views. Greater is better.
        """
        table = self._read_for("score", X, "components_")
        source, pairs, _ = self._read_pairs(X, table, y, X_pos, pair_ids, pooled=True)
        require_pairs(source, pairs, to_fit=False)
        projected = (project(view, self._origin.point, self.components_.T) for view in pairs.tables)
        tables = [read_matrix(Z, self.backend) for Z in projected]
        pairs = (
            two_views(tables[0], tables[1])
            if len(tables) == 2
            else replace(pairs, tables=(tables[0],))
        )
        return mean_alignment(pairs, read_weights(sample_weight, table.shape[0]))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "components_")

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def _settings(self, source: str) -> Settings:
        raise NotImplementedError

    def _pools_views(self) -> bool:
        return True

    def _read_pairs(
        self,
        X: Any,
        table: Rows | DaskRows,
        y: Any,
        X_pos: Any,
        pair_ids: Any,
        seen: int = 0,
        pooled: bool = False,
    ) -> tuple[str, Pairs, Settings]:
        check_count("n_components", self.n_components, also=["auto"])
        check_option("solver", self.solver, SOLVERS)
        if self.augment is not None and not callable(self.augment):
            raise ValueError(f"augment must be a function (X, rng) or None; got {self.augment!r}.")
        if not isinstance(self.n_components, str) and self.n_components > table.shape[1]:
            raise ValueError(
                f"n_components={self.n_components} exceeds the {table.shape[1]} feature(s) of X."
            )
        source, pairs = read_pairs(
            X,
            table,
            y,
            X_pos,
            pair_ids,
            augment=self.augment,
            rng=read_seed(self.random_state, seen),
            backend=self.backend,
            pooled=pooled or self._pools_views(),
        )
        return source, pairs, self._settings(source)

    def _adopt(
        self, fitted: Projection, table: Table, source: str, solver: str, warn: bool = True
    ) -> Self:
        fitted = fitted.with_fixed_signs()
        self._origin = Origin(move(fitted.mean, table.home, table.home.wide))
        self.mean_ = as_result(fitted.mean, table)
        self.components_ = as_result(fitted.filters.T, table)
        self.patterns_ = as_result(fitted.patterns.T, table)
        self.eigenvalues_ = as_result(fitted.eigenvalues, table)
        self.n_components_ = int(fitted.filters.shape[1])
        self.selection_ = None if fitted.report is None else Bunch(**fitted.report)
        self.pair_source_, self.solver_ = source, solver
        if warn and self.n_components == "auto" and not fitted.is_aligned:
            message = "No component is clearly shared by the views; the best one is kept."
            warnings.warn(f"{message} Check the pairs, or bring more.", UserWarning, stacklevel=3)
        elif warn and self.n_components not in ("auto", self.n_components_):
            message = f"n_components={self.n_components} is capped at the rank of X"
            warnings.warn(f"{message}, {self.n_components_}.", UserWarning, stacklevel=3)
        return self


def _restore(patterns: Array, mean: Array, rows: Rows) -> Array:
    products = centred_products(rows, np.zeros(rows.shape[1]), patterns)
    mean = move(mean, rows.backend, rows.dtype)
    return rows.gather_results((product + mean for product, _ in products), patterns.shape[1])
