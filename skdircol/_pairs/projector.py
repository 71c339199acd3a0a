"""What PCA++ and PCA+ share: fitting to pairs, and applying the fitted projection."""

from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import Bunch
from sklearn.utils.validation import check_is_fitted

from .._base.entry_point import entry_point
from .._base.estimators import (
    MatrixTransformerMixin,
    as_result,
    columns_of,
    keeps_resume_state,
    read_for,
    read_like_fitted,
    swap_in,
    swap_in_batch,
)
from .._base.result_table import ResultTable
from .._base.storage import StoredEstimator
from .._blocks.products import centred_products, project
from .._blocks.records import move_record
from .._blocks.rows import Rows, Table
from .._input.arguments import check_count, check_flag, check_option
from .._input.labels import read_weights
from .._input.matrix import read_matrix
from .._input.seeds import Seed, read_seed
from .._input.warn import warn
from ..backends import HOST, Array, Backend, HostArray, Indices, backend_of, move
from . import sources
from .components import ALIGNMENT_ONLY, Choice, Projection, ratio_or_zero
from .diagnostics import PairSample, warn_of_faults
from .outliers import without_outliers
from .selection import Settings
from .solvers import SOLVERS, fit_moments, pick_solver, solve
from .sources import Augment, require_pairs, two_views, with_fold_ids
from .state import Origin, PairState, require_state, state_after_fit
from .views import Pairs, paired_codes, partner_means

_PAIR_REQUESTS = {"X_pos": True, "pair_ids": True}


class PairProjector(MatrixTransformerMixin, StoredEstimator):
    """A projection that is learnt from pairs. A subclass says, in ``_settings``, what to solve."""

    __metadata_request__fit: ClassVar[dict[str, bool]] = _PAIR_REQUESTS | {"fold_ids": True}
    __metadata_request__partial_fit: ClassVar[dict[str, bool]] = _PAIR_REQUESTS
    __metadata_request__score: ClassVar[dict[str, bool]] = _PAIR_REQUESTS

    n_components: int | str
    n_components_: int
    pair_source_: str
    augment: Augment | None
    solver: str
    resumable: bool | str
    backend: str | Backend
    random_state: Seed
    # None if the fit kept nothing for partial_fit.
    _state: PairState | None
    # PCA+ has no such parameters.
    pool_views: bool = True
    n_neighbors: int | None = None
    robust: bool = False

    @entry_point
    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        X_pos: Any = None,
        pair_ids: Any = None,
        fold_ids: Any = None,
    ) -> Self:
        """Learn what the views of one thing share.

        Pairs come from the first of ``X_pos``, ``pair_ids``, the parameters ``augment`` or (in
        `PCAPlusPlus`) ``n_neighbors``, and ``y``.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
        y : array-like of shape (n_samples,), optional
            Rows of one class are views of one thing.
        X_pos : array-like of the shape of X, optional
            Row i is another view of row i of X.
        pair_ids : array-like of shape (n_samples,) or (n_samples, n_columns), optional
            Rows with one id are views of one thing; in several columns, all must match. A row that
            has no partner is left out.
        fold_ids : array-like of shape (n_samples,) or (n_samples, n_columns), optional
            The trial, batch or subject of each row. "auto" holds out the rows of one id together.

        Returns
        -------
        self
        """
        table = read_matrix(X, self.backend)
        pairs = self._read_pairs(X, table, y, X_pos, pair_ids, pooled=self.pool_views)
        pairs, settings = with_fold_ids(pairs, fold_ids), self._settings(pairs.source)
        require_pairs(pairs, to_fit=True)
        solver = pick_solver(pairs, settings, self.solver)
        pairs, outliers = without_outliers(pairs) if self.robust else (pairs, None)
        sample = PairSample.of(pairs)
        if sample.autocorrelation:
            pairs = pairs.in_runs(sample.autocorrelation)
        fitted, folded = solve(pairs, settings, solver, read_seed(self.random_state))
        warn_of_faults(pairs, sample, settings, fitted, is_batch=False)
        state = state_after_fit(pairs, folded, settings.n_folds, self.resumable)
        attributes = projection_attributes(fitted, table, pairs.source, solver)
        attributes |= self._choices(fitted.choice, outliers, table)
        attributes["_state"] = move_record(state, table.input_backend)
        attributes["_lengths"] = sample.lengths()
        return swap_in(self, attributes, columns_of(X, table))

    @entry_point
    def partial_fit(
        self, X: Any, y: Any = None, *, X_pos: Any = None, pair_ids: Any = None
    ) -> Self:
        """Add a batch of pairs, and solve again.

        With ``X_pos`` or ``y`` and independent rows, batches give the result of one `fit`, the
        "auto" choices included. So do ``pair_ids`` if no group spans two batches: an id counts
        within its batch only. Neighbours and outliers are also found within each batch. The
        estimator is not fitted until two different things each have two views.

        Parameters
        ----------
        X, y, X_pos, pair_ids
            As in `fit`.

        Returns
        -------
        self
        """
        table, earlier = read_like_fitted(self, X, for_fit=True), getattr(self, "_state", None)
        seen = 0 if earlier is None else earlier.n_groups
        pairs = self._read_pairs(X, table, y, X_pos, pair_ids, pooled=self.pool_views, seen=seen)
        settings = self._settings(pairs.source)
        pairs, outliers = without_outliers(pairs) if self.robust else (pairs, None)
        if hasattr(self, "_state"):
            require_state(earlier, self.resumable, getattr(self, "solver_", None), table.shape[1])
        state = earlier or PairState(pairs.source, pairs.pooled, settings.n_folds, 0.0)
        state = state.with_batch(pairs, settings.n_folds)
        kept = state if keeps_resume_state(self.resumable) else None
        attributes = {"_state": move_record(kept, table.input_backend)}
        fitted = fit_moments(table.backend, state.folded(), settings, state.rounding)
        if fitted is not None:
            sample = PairSample.of(pairs)
            warn_of_faults(pairs, sample, settings, fitted, is_batch=True)
            attributes["_lengths"] = sample.lengths(getattr(self, "_lengths", ()))
            attributes |= projection_attributes(fitted, table, pairs.source, "features")
            attributes |= self._choices(fitted.choice, outliers, table)
        return swap_in_batch(self, attributes, X, table)

    @entry_point
    def transform(self, X: Any) -> Array:
        """Return ``(X - mean_) @ components_.T``.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)

        Returns
        -------
        array of shape (n_samples, n_components)
        """
        table = read_for(self, "transform", X, "components_")
        return project(table, self._origin.point, self.components_.T)

    @entry_point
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
        return table.apply(restore, self.n_features_in_)

    @entry_point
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
            As in `fit`. A model that was fitted on ``X_pos`` or ``pair_ids`` warns if it gets
            neither, as then it is scored on pairs of another kind.
        sample_weight : array-like of shape (n_samples,), optional
            The weight of each row of X, with its view in ``X_pos``.

        Returns
        -------
        float
            At most 1, and near 0 for unrelated views. Greater is better.
        """
        table = read_for(self, "score", X, "components_")
        pairs = self._read_pairs(X, table, y, X_pos, pair_ids, pooled=True)
        require_pairs(pairs, to_fit=False)
        if pairs.source == "X_pos":
            PairSample.of(pairs).warn_if_unlike()
        elif pairs.source != "pair_ids" and self.pair_source_ in _PAIR_REQUESTS:
            warn(
                f"This model was fitted on pairs from {self.pair_source_}, and is scored on pairs "
                f"from {pairs.source}. In a search or cross_val_score, {self.pair_source_} reaches "
                "score only with sklearn.set_config(enable_metadata_routing=True)."
            )
        projected = (project(view, self._origin.point, self.components_.T) for view in pairs.tables)
        tables = tuple(read_matrix(Z, self.backend) for Z in projected)
        pairs = replace(pairs, tables=two_views(*tables) if tables[1:] else tables, pooled=True)
        return _mean_alignment(pairs, read_weights(sample_weight, table.shape[0]))

    @entry_point
    def loadings(self, n_top: int = 10) -> ResultTable:
        """List the features in which each component appears most strongly.

        Parameters
        ----------
        n_top : int, default=10
            How many features to list for each component, by the size of their ``pattern``.

        Returns
        -------
        ResultTable
            ``component`` is the row of ``components_``. ``feature`` is the column's name, or
            ``x0``, ``x1``... if X had none. ``pattern`` and ``filter`` are its entries in
            ``patterns_`` and ``components_``.
        """
        check_is_fitted(self)
        check_count("n_top", n_top)
        patterns, filters = move(self.patterns_, HOST), move(self.components_, HOST)
        names = getattr(self, "feature_names_in_", None)
        return ResultTable(
            {
                "component": component,
                "feature": f"x{column}" if names is None else str(names[column]),
                "pattern": float(pattern[column]),
                "filter": float(filters[component, column]),
            }
            for component, pattern in enumerate(patterns)
            for column in np.argsort(-np.abs(pattern), kind="stable")[:n_top]
        )

    @property
    def explained_variance_ratio_(self) -> Array:
        """The share of a view's variance that each component's pattern carries."""
        check_is_fitted(self)
        if not hasattr(self, "_variance_ratios"):
            raise AttributeError(
                "explained_variance_ratio_ is not in a model stored by skdircol 0.1. Refit it."
            )
        return self._variance_ratios

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "components_")

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def _settings(self, source: str) -> Settings:
        raise NotImplementedError

    def _choices(self, choice: Choice, outliers: Indices | None, table: Table) -> dict[str, Any]:
        """Return the fitted attributes that only a subclass has."""
        return {}

    def _read_pairs(
        self, X: Any, table: Table, y: Any, X_pos: Any, pair_ids: Any, pooled: bool, seen: int = 0
    ) -> Pairs:
        """Return the pairs from the first source that is given. ``seen`` groups came earlier."""
        check_flag("pool_views", pooled)
        check_count("n_components", self.n_components, also=["auto"])
        check_count("n_neighbors", self.n_neighbors, also=[None])
        check_option("solver", self.solver, SOLVERS)
        if self.augment is not None and not callable(self.augment):
            raise ValueError(f"augment must be a function (X, rng) or None; got {self.augment!r}.")
        if not isinstance(self.n_components, str) and self.n_components > table.shape[1]:
            raise ValueError(
                f"n_components={self.n_components} exceeds the {table.shape[1]} feature(s) of X."
            )
        if X_pos is not None and pair_ids is not None:
            raise ValueError("X_pos and pair_ids were both given. Pass one of them.")
        if self.augment is not None and self.n_neighbors is not None:
            raise ValueError("augment and n_neighbors are both set. Set one of them to None.")
        rng = read_seed(self.random_state, seen)
        if X_pos is not None:
            return sources.from_second_view(X, table, X_pos, self.backend, bool(pooled))
        if pair_ids is not None:
            return sources.from_ids(table, pair_ids)
        if self.augment is not None:
            return sources.from_augment(table, self.augment, rng, self.backend, bool(pooled))
        if self.n_neighbors is not None:
            return sources.from_neighbors(table, self.n_neighbors, self.backend)
        return sources.from_labels(table, y)


def projection_attributes(
    fitted: Projection, table: Table, source: str, solver: str
) -> dict[str, Any]:
    """Return the fitted attributes, where the input lives."""
    backend, report = table.input_backend, fitted.choice.report
    fitted = fitted.with_fixed_signs()
    return {
        "_origin": Origin(move(fitted.mean, backend, backend.float64)),
        "_variance_ratios": as_result(fitted.explained_variance_ratio, table),
        "mean_": as_result(fitted.mean, table),
        "components_": as_result(fitted.filters.T, table),
        "patterns_": as_result(fitted.patterns.T, table),
        "eigenvalues_": _eigenvalues(fitted, table),
        "n_components_": int(fitted.filters.shape[1]),
        "selection_": None if report is None else Bunch(**report),
        "pair_source_": source,
        "solver_": solver,
    }


def _eigenvalues(fitted: Projection, table: Table) -> Array:
    """PCA+'s are in squared units of X, so they stay in float64 if float32 cannot hold them."""
    if table.is_float32 and fitted.choice.shrinkage == ALIGNMENT_ONLY:
        xp = backend_of(fitted.eigenvalues).xp
        if not 1e-30 < float(xp.max(xp.abs(fitted.eigenvalues))) < 1e38:
            return move(fitted.eigenvalues, table.input_backend, table.input_backend.float64)
    return as_result(fitted.eigenvalues, table)


def _mean_alignment(pairs: Pairs, weights: HostArray | None) -> float:
    """Return the mean, over columns, of the correlation between views."""
    backend, xp = pairs.tables[0].backend, pairs.tables[0].backend.xp
    if weights is None:
        moments = pairs.folded(1).whole()
        assert moments is not None
        diagonals = map(xp.linalg.diagonal, (moments.shared, moments.total))
        return float(xp.mean(ratio_or_zero(*diagonals)))
    views = [table.data for table in pairs.tables if isinstance(table, Rows)]
    if not views:
        raise ValueError("sample_weight is not supported when the pairs are Dask arrays.")
    codes = np.tile(pairs.groups, len(views))
    weights = np.tile(weights, len(views)) * (paired_codes(codes) >= 0)
    if not weights.any():
        raise ValueError("sample_weight is zero for every row that has a partner.")
    shares = backend.asarray(weights / weights.sum())
    Z = xp.concat([move(view, backend, backend.float64) for view in views])
    Z = Z - shares @ Z
    return float(xp.mean(ratio_or_zero(shares @ (Z * partner_means(Z, codes)), shares @ Z**2)))


def _restore(patterns: Array, mean: Array, rows: Rows) -> Array:
    products = centred_products(rows, np.zeros(rows.shape[1]), patterns)
    mean = move(mean, rows.backend, rows.dtype)
    return rows.gather_results((product + mean for product, _ in products), patterns.shape[1])
