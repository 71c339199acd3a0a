"""What PCA++ and PCA+ share: reading pairs, and applying the fitted projection."""

from __future__ import annotations

import warnings
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import Bunch
from sklearn.utils.validation import check_is_fitted

from .._data.arguments import check_count, check_option
from .._data.dask_rows import DaskRows
from .._data.estimators import (
    MatrixTransformerMixin,
    as_result,
    read_for,
)
from .._data.labels import read_weights
from .._data.matrix import read_matrix
from .._data.products import centred_products, project
from .._data.records import move_record
from .._data.rows import Rows, Table, result_dtype
from .._data.seeds import Seed, read_seed
from .._storage import StoredEstimator
from ..backends._base import Array, Backend
from ..backends._select import move
from .components import mean_alignment
from .projection import Projection
from .solvers import SOLVERS
from .sources import Augment, read_pairs, require_pairs, two_views
from .state import Origin, PairState
from .views import Pairs

_PAIR_REQUESTS = {"X_pos": True, "pair_ids": True}


class PairProjector(MatrixTransformerMixin, StoredEstimator):
    """The methods of a fitted projection. Each subclass has its own ``fit``."""

    __metadata_request__fit: ClassVar[dict[str, bool]] = _PAIR_REQUESTS
    __metadata_request__partial_fit: ClassVar[dict[str, bool]] = _PAIR_REQUESTS
    __metadata_request__score: ClassVar[dict[str, bool]] = _PAIR_REQUESTS

    n_components: int | str
    n_components_: int
    augment: Augment | None
    solver: str
    backend: str | Backend
    random_state: Seed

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
            read_for(self, "transform", X, "components_"), self._origin.point, self.components_.T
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
        return table.apply(restore, self.n_features_in_, result_dtype(table, table.input_backend))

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
        table = read_for(self, "score", X, "components_")
        source, pairs = self._read_pairs(X, table, y, X_pos, pair_ids, pooled=True)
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

    def _read_pairs(
        self,
        X: Any,
        table: Rows | DaskRows,
        y: Any,
        X_pos: Any,
        pair_ids: Any,
        *,
        pooled: bool,
        seen: int = 0,
    ) -> tuple[str, Pairs]:
        check_count("n_components", self.n_components, also=["auto"])
        check_option("solver", self.solver, SOLVERS)
        if self.augment is not None and not callable(self.augment):
            raise ValueError(f"augment must be a function (X, rng) or None; got {self.augment!r}.")
        if not isinstance(self.n_components, str) and self.n_components > table.shape[1]:
            raise ValueError(
                f"n_components={self.n_components} exceeds the {table.shape[1]} feature(s) of X."
            )
        return read_pairs(
            X,
            table,
            y,
            X_pos,
            pair_ids,
            augment=self.augment,
            rng=read_seed(self.random_state, seen),
            backend=self.backend,
            pooled=pooled,
        )


def projection_attributes(
    fitted: Projection | None, state: PairState | None, table: Table, source: str, solver: str
) -> dict[str, Any]:
    """Return the fitted attributes, where the input lives. Without a solution, only the state."""
    attributes = {"_state": move_record(state, table.input_backend)}
    if fitted is None:
        return attributes
    fitted = fitted.with_fixed_signs()
    return {
        **attributes,
        "_origin": Origin(move(fitted.mean, table.input_backend, table.input_backend.float64)),
        "mean_": as_result(fitted.mean, table),
        "components_": as_result(fitted.filters.T, table),
        "patterns_": as_result(fitted.patterns.T, table),
        "eigenvalues_": as_result(fitted.eigenvalues, table),
        "n_components_": int(fitted.filters.shape[1]),
        "selection_": None if fitted.report is None else Bunch(**fitted.report),
        "pair_source_": source,
        "solver_": solver,
    }


def warn_of_count(n_components: int | str, fitted: Projection) -> None:
    """Warn if nothing is shared, or if there are fewer components than were asked for."""
    if n_components == "auto" and not fitted.is_aligned:
        message = "No component is clearly shared by the views; the best one is kept."
        warnings.warn(f"{message} Check the pairs, or bring more.", UserWarning, stacklevel=3)
    elif n_components not in ("auto", fitted.filters.shape[1]):
        message = f"n_components={n_components} is capped at the rank of X"
        warnings.warn(f"{message}, {fitted.filters.shape[1]}.", UserWarning, stacklevel=3)


def _restore(patterns: Array, mean: Array, rows: Rows) -> Array:
    products = centred_products(rows, np.zeros(rows.shape[1]), patterns)
    mean = move(mean, rows.backend, rows.dtype)
    return rows.gather_results((product + mean for product, _ in products), patterns.shape[1])
