"""What all estimators share: reading input, tags, and the stored format."""

from __future__ import annotations

from typing import Any

import sklearn
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from .._input.matrix import read_matrix
from .._moments.dask_rows import DaskRows
from .._moments.rows import Rows, Table, result_dtype
from .._storage import StoredEstimator
from ..backends._base import Array, Backend
from ..backends._select import move


class BlockedEstimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, StoredEstimator):
    backend: str | Backend

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.array_api_support = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _read_like_fitted(self, X: Any, *, for_fit: bool) -> Rows | DaskRows:
        """Read rows that must have the columns seen so far."""
        table = read_matrix(X, self.backend, for_fit=for_fit)
        self._check_columns(X, table, reset=False)
        return table

    def _read_for(
        self, method: str, X: Any, fitted: str, *, for_fit: bool = False
    ) -> Rows | DaskRows:
        """Read the input of a method that uses the fitted array of the given name."""
        check_is_fitted(self, fitted)
        table = self._read_like_fitted(X, for_fit=for_fit)
        # Fitted arrays follow the input, unless the user has opted into scikit-learn's rule.
        if sklearn.get_config()["array_api_dispatch"] and not table.home.holds(
            getattr(self, fitted)
        ):
            raise ValueError(
                f"With array_api_dispatch on, the input of {type(self).__name__}.{method}() "
                "must use the same namespace and device as that of fit. Move it, or turn that off."
            )
        return table

    def _check_columns(self, X: Any, table: Rows | DaskRows, *, reset: bool) -> None:
        validate_data(
            self, X if hasattr(X, "columns") else table.data, skip_check_array=True, reset=reset
        )


def as_result(A: Array, table: Table) -> Array:
    """Return a fitted array where the input lives, in float32 if the input is."""
    return move(A, table.home, result_dtype(table, table.home))
