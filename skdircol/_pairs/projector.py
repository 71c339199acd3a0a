"""What PCA++ and PCA+ share: fitting to pairs, and applying the fitted projection."""

from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._base.cross_fitting import LinearMap, cross_fitted
from .._base.drift import LengthRange, length_range
from .._base.entry_point import entry_point
from .._base.estimators import (
    MatrixTransformerMixin,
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
from .._input.arguments import Seed, check_count, check_flag, check_option, read_seed
from .._input.containers import column_names
from .._input.labels import by_first_appearance, read_ids, read_labels, read_weights
from .._input.matrix import read_matrix
from .._input.warn import warn
from ..backends import HOST, Array, Backend, Mask, move
from .alignment import mean_alignment
from .attributes import projection_attributes
from .checks.coordinates import require_same_coordinates
from .checks.diagnostics import PairSample, warn_of_count, warn_of_data
from .checks.outliers import find_faults
from .checks.repeats import find_repeated_pairs
from .solving.components import Projection
from .solving.selection import Settings
from .solving.side_by_side import SideBySide
from .solving.solvers import (
    SOLVERS,
    as_components,
    fit_moments,
    pick_solver,
    require_feature_memory,
    solve,
)
from .state import PairState, require_state, state_after_fit
from .views import sources
from .views.pairs import Pairs, paired_codes
from .views.sources import Augment, require_pairs, two_views, with_fold_ids

_PAIR_REQUESTS = {"X_pos": True, "pair_ids": True}


class PairProjector(MatrixTransformerMixin, StoredEstimator):
    """A projection that is learnt from pairs. A subclass says, in ``_settings``, what to solve."""

    __metadata_request__fit: ClassVar[dict[str, bool]] = _PAIR_REQUESTS | {"fold_ids": True}
    __metadata_request__partial_fit: ClassVar[dict[str, bool]] = _PAIR_REQUESTS
    __metadata_request__score: ClassVar[dict[str, bool]] = _PAIR_REQUESTS

    n_components: int | str
    n_components_: int
    pair_source_: str
    solver_: str
    augment: Augment | None
    solver: str
    resumable: bool | str
    backend: str | Backend
    random_state: Seed
    # The mean in full precision: mean_ may be float32, which is coarse far from zero.
    _origin: Array
    # None if the fit kept nothing for partial_fit.
    _state: PairState | None
    # PCA+ has none of these.
    pool_views: bool = True
    n_neighbors: int | None = None
    separate_views: bool | str = False
    outliers_: Array | None = None
    # These are None unless the views have different columns. The last has X_pos's width and names.
    components_pos_: Array | None = None
    _origin_pos: Array | None = None
    _columns_pos: tuple[int, list[str] | None] | None = None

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
        """Learn what the views of one instance share.

        Pairs come from the first of ``X_pos``, ``pair_ids``, the parameters ``augment`` or (in
        `PCAPlusPlus`) ``n_neighbors``, and ``y``. If a parameter is "auto", a pair that repeats an
        earlier one is left out, unless pairs come from ``y`` or neighbours.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
        y : array-like of shape (n_samples,), optional
            Rows of one class are views of one instance.
        X_pos : array-like of shape (n_samples, n_features_pos), optional
            Row i is another view of row i of X. For `PCAPlusPlus` it may have other columns.
        pair_ids : array-like of shape (n_samples,) or (n_samples, n_columns), optional
            Rows with one id are views of one instance; in several columns, all must match. A row
            that has no partner is left out.
        fold_ids : array-like of shape (n_samples,) or (n_samples, n_columns), optional
            The trial, batch or subject of each row. "auto" holds out the rows of one id together.

        Returns
        -------
        self
        """
        table = read_matrix(X, self.backend)
        views = self._read_pairs(X, table, y, X_pos, pair_ids)
        views, settings = with_fold_ids(views, fold_ids), self._settings(views)
        require_pairs(views, to_fit=True)
        solver = pick_solver(views, settings, self.solver)
        is_fault = find_faults(views, settings)
        pairs, layout, sample = _prepare(views.select(~is_fault), settings)
        solutions, folded = solve(pairs, settings, solver, read_seed(self.random_state))
        fitted = as_components(pairs, solutions, settings, layout)
        _check(pairs, sample, settings, fitted, expects_more=False)
        state = state_after_fit(pairs, folded, settings, self.resumable, layout)
        attributes = projection_attributes(fitted, table, settings, solver, is_fault)
        attributes["_state"] = move_record(state, table.input_backend)
        attributes |= {"_lengths": _lengths(views, is_fault, sample), "_fingerprints": None}
        attributes["_columns_pos"] = _columns_pos(views, X_pos)
        return swap_in(self, attributes, columns_of(X, table))

    @entry_point
    def fit_transform(
        self,
        X: Any,
        y: Any = None,
        *,
        X_pos: Any = None,
        pair_ids: Any = None,
        fold_ids: Any = None,
    ) -> Array:
        """Fit, and transform X. With pairs from ``y``, cross-fit as ``TargetEncoder`` does.

        Each row is then projected by a fit on the other four of five folds, so that a later step
        of a Pipeline is calibrated on rows that look like new ones. The result differs from
        ``fit(X, y).transform(X)``, unless every class has at least 5 rows for each column. The rows
        of one of the ``fold_ids`` share a fold, and ``pair_ids`` that equal ``y`` count as ``y``.

        Parameters
        ----------
        X, y, X_pos, pair_ids, fold_ids
            As in `fit`.

        Returns
        -------
        array of shape (n_samples, n_components)
        """
        self.fit(X, y, X_pos=X_pos, pair_ids=pair_ids, fold_ids=fold_ids)
        table = read_matrix(X, self.backend)
        n_rows = table.shape[0]
        if self.pair_source_ == "y":
            labels, codes = by_first_appearance(read_labels(y, n_rows))
        elif self.pair_source_ == "pair_ids" and sources.are_the_classes(pair_ids, y, n_rows):
            labels, codes = None, read_ids(pair_ids, n_rows, "pair_ids")
        else:
            return project(table, *self._linear_map())
        fit_on = partial(self._fit_on, Pairs(self.pair_source_, (table,), codes, labels=labels))
        if self.outliers_ is not None:
            codes = np.where(np.isin(np.arange(n_rows), move(self.outliers_, HOST)), -1, codes)
        groups = None if fold_ids is None else read_ids(fold_ids, n_rows, "fold_ids")
        return cross_fitted(self, table, codes, self._linear_map(), fit_on, groups)

    @entry_point
    def partial_fit(
        self, X: Any, y: Any = None, *, X_pos: Any = None, pair_ids: Any = None
    ) -> Self:
        """Add a batch of pairs, and solve again.

        With ``X_pos`` or ``y`` and independent rows, batches give the result of one `fit`, the
        "auto" choices included. So do ``pair_ids`` if no group spans two batches: an id counts
        within its batch only. Neighbours, outliers, repeated pairs and autocorrelation are also
        found within each batch. The estimator is not fitted until two different instances each
        have two views.

        Parameters
        ----------
        X, y, X_pos, pair_ids
            As in `fit`.

        Returns
        -------
        self
        """
        table, earlier = read_like_fitted(self, X, for_fit=True), getattr(self, "_state", None)
        is_first, seen = not hasattr(self, "_state"), 0 if earlier is None else earlier.n_groups
        views = self._read_pairs(X, table, y, X_pos, pair_ids, seen=seen, like_fitted=not is_first)
        settings = self._settings(views)
        if not is_first:
            require_state(earlier, self.resumable, getattr(self, "solver_", None), table.shape[1])
        state = earlier or PairState(views.source, views.pooled, settings.n_folds, 0.0)
        require_feature_memory(views, settings, state.n_folds)
        is_fault = find_faults(views, settings, is_batch=True)
        pairs, layout, sample = _prepare(views.select(~is_fault), settings, state.layout)
        state = replace(state, layout=layout).with_batch(pairs, settings.n_folds)
        kept = state if keeps_resume_state(self.resumable) else None
        attributes: dict[str, Any] = {"_state": move_record(kept, table.input_backend)}
        if is_first:
            attributes["_columns_pos"] = _columns_pos(views, X_pos)
        layout, folded = state.folded()
        solutions = fit_moments(
            table.backend, folded, settings, state.rounding, state.autocorrelation
        )
        if solutions is not None:
            fitted = as_components(pairs, solutions, settings, layout)
            # Further batches may bring enough independent pairs, unless they are a time series.
            _check(pairs, sample, settings, fitted, expects_more=not state.autocorrelation)
            attributes["_lengths"] = _lengths(
                views, is_fault, sample, getattr(self, "_lengths", ())
            )
            attributes |= projection_attributes(fitted, table, settings, "features", is_fault)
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
        return project(table, *self._linear_map())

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
        pairs = self._read_pairs(X, table, y, X_pos, pair_ids, like_fitted=True)
        require_pairs(pairs, to_fit=False)
        if pairs.source == "X_pos":
            if not pairs.separate:
                require_same_coordinates(PairSample.of(pairs), self.components_.T)
        elif pairs.source != "pair_ids" and self.pair_source_ in _PAIR_REQUESTS:
            warn(
                f"This model was fitted on pairs from {self.pair_source_}, and is scored on pairs "
                f"from {pairs.source}. In a search or cross_val_score, {self.pair_source_} reaches "
                "score only with sklearn.set_config(enable_metadata_routing=True)."
            )
        maps = self._linear_map(), self._linear_map(second_view=pairs.separate)
        projected = (project(view, *own) for view, own in zip(pairs.tables, maps, strict=False))
        tables = tuple(read_matrix(Z, self.backend) for Z in projected)
        pairs = replace(pairs, tables=two_views(*tables) if tables[1:] else tables, pooled=True)
        return mean_alignment(pairs, read_weights(sample_weight, table.shape[0]))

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

    def _settings(self, pairs: Pairs) -> Settings:
        raise NotImplementedError

    def _linear_map(self, *, second_view: bool = False) -> LinearMap:
        if second_view and self._origin_pos is not None and self.components_pos_ is not None:
            return self._origin_pos, self.components_pos_.T
        return self._origin, self.components_.T

    def _fit_on(self, pairs: Pairs, is_training: Mask) -> LinearMap | None:
        """Solve on some of the rows, with the settings that the fit on all of them chose."""
        rows = np.flatnonzero(is_training)
        # A class that has one row left would drop out of the fit, so pair that row with itself.
        rows = np.append(rows, rows[paired_codes(pairs.groups[rows]) < 0])
        classes, groups = np.unique(pairs.groups[rows], return_inverse=True)
        n_classes, labels = len(classes), None if pairs.labels is None else pairs.labels[classes]
        pairs = replace(pairs, tables=(pairs.tables[0].select(rows),), groups=groups, labels=labels)
        settings = self._chosen(self._settings(pairs))
        if self.n_components == "auto":
            settings = replace(settings, n_components=min(self.n_components_, n_classes - 1))
        solutions, _ = solve(pairs, settings, self.solver_, read_seed(self.random_state))
        if solutions is None:
            return None
        fitted = as_components(pairs, solutions, settings, None)
        return fitted.mean, fitted.filters

    def _chosen(self, settings: Settings) -> Settings:
        """Return the settings with the fitted truncation and shrinkage, if there are any."""
        return settings

    def _require_columns_pos(self, X_pos: Any, table: Table) -> None:
        assert self._columns_pos is not None
        (width, names), given = self._columns_pos, _names_of(X_pos)
        if table.shape[1] != width:
            raise ValueError(f"X_pos has {table.shape[1]} features, and had {width} in fit.")
        if None not in (names, given) and given != names:
            raise ValueError("X_pos must have the columns that it had in fit, in the same order.")

    def _read_pairs(
        self,
        X: Any,
        table: Table,
        y: Any,
        X_pos: Any,
        pair_ids: Any,
        *,
        seen: int = 0,
        like_fitted: bool = False,
    ) -> Pairs:
        """Return the pairs from the first source that is given. ``seen`` groups came earlier."""
        check_flag("separate_views", self.separate_views, also=["auto"])
        check_flag("pool_views", self.pool_views)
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
        rng, pooled = read_seed(self.random_state, seen), bool(self.pool_views)
        if X_pos is not None:
            separate = self._columns_pos is not None if like_fitted else self.separate_views
            pairs = sources.from_second_view(X, table, X_pos, self.backend, pooled, separate)
            if like_fitted and separate:
                self._require_columns_pos(X_pos, pairs.tables[1])
            return pairs
        if pair_ids is not None:
            return sources.from_ids(table, pair_ids)
        if self.augment is not None:
            return sources.from_augment(table, self.augment, rng, self.backend, pooled)
        if self.n_neighbors is not None:
            return sources.from_neighbors(table, self.n_neighbors, self.backend)
        return sources.from_labels(table, y, is_batch=like_fitted)


def _prepare(
    views: Pairs, settings: Settings, earlier: SideBySide | None = None
) -> tuple[Pairs, SideBySide | None, PairSample]:
    """Return the pairs to solve on, the layout of their columns if it takes one, and a sample.

    No held-out pair may depend on a fitted one. So repeats are left out, and a time series is held
    out in runs. A later batch takes the ``earlier`` layout.
    """

    def sampled(views: Pairs) -> tuple[Pairs, SideBySide | None, PairSample]:
        layout = earlier or (SideBySide.of(views) if views.separate else None)
        pairs = layout.padded(views) if layout and views.separate else views
        return pairs, layout, PairSample.of(pairs)

    pairs, layout, sample = sampled(views)
    if settings.searches and pairs.source != "y":
        is_repeat = find_repeated_pairs(pairs, sample)
        if is_repeat.any():
            pairs, layout, sample = sampled(views.select(~is_repeat))
    if sample.autocorrelation:
        pairs = pairs.in_runs(sample.autocorrelation)
    return pairs, layout, sample


def _check(
    pairs: Pairs, sample: PairSample, settings: Settings, fitted: Projection, *, expects_more: bool
) -> None:
    if pairs.source == "X_pos" and not settings.separate:
        require_same_coordinates(sample, fitted.filters)
    warn_of_data(pairs, sample, settings, fitted.choice.shrinkage)
    warn_of_count(pairs, settings, fitted, expects_more=expects_more)


def _lengths(
    views: Pairs, is_fault: Mask, sample: PairSample, earlier: LengthRange = ()
) -> LengthRange:
    """Return the range of lengths of the rows that ``transform`` takes."""
    if views.separate:  # the sample is padded
        rows = np.flatnonzero(~is_fault)
        return length_range(views.tables[0].take(rows[:: 1 + len(rows) // 32]), earlier)
    return length_range(sample.first, length_range(sample.second, earlier))


def _columns_pos(views: Pairs, X_pos: Any) -> tuple[int, list[str] | None] | None:
    return (views.tables[1].shape[1], _names_of(X_pos)) if views.separate else None


def _names_of(frame: Any) -> list[str] | None:
    names = column_names(frame)
    return None if names is None else list(map(str, names))


def _restore(patterns: Array, mean: Array, rows: Rows) -> Array:
    products = centred_products(rows, np.zeros(rows.shape[1]), patterns)
    mean = move(mean, rows.backend, rows.dtype)
    return rows.gather_results((product + mean for product, _ in products), patterns.shape[1])
