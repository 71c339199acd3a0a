"""From any matrix that users pass to a table, without copying it whole."""

from __future__ import annotations

from typing import Any

import array_api_compat
import numpy as np
import scipy.sparse
from sklearn.utils import check_array

from ..backends._base import Backend
from ..backends._select import HOST, backend_of
from .dask_rows import DaskRows
from .rows import Rows, is_frame

_NUMERIC_COLUMNS = ("bool", "int", "uint", "float")


def read_matrix(
    X: Any, backend: str | Backend = "auto", *, name: str = "X", for_fit: bool = True
) -> Rows | DaskRows:
    """Check the shape and dtype of ``X``. The passes find NaN and infinity, at no extra cost."""
    if array_api_compat.is_dask_array(X):
        _check_dimensions(X, name)
        _check_real(X.dtype.kind in "biuf", X, name)
        table = DaskRows.of(X, backend, name, for_fit)
        _check_not_empty(table.shape, name)
        return table
    if (input_backend := backend_of(X)) is not HOST:
        _check_dimensions(X, name)
        _check_real(not input_backend.xp.isdtype(X.dtype, "complex floating"), X, name)
    else:
        X = _as_host_matrix(X, name)
    _check_not_empty(tuple(X.shape), name)
    rows = Rows.of(X, backend, name)
    return rows.with_safe_precision() if for_fit else rows


def read_local_matrix(X: Any, caller: str, *, name: str = "X") -> Rows:
    """Read a matrix for a function that needs its rows in any order."""
    table = read_matrix(X, name=name)
    if not isinstance(table, Rows):
        raise ValueError(
            f"{caller} does not take a Dask array as {name}. Pass a sample of its rows, such as "
            f"{name}[:100_000].compute(), or a memory map."
        )
    return table


def _as_host_matrix(X: Any, name: str) -> Any:
    if np.ma.is_masked(X):
        raise ValueError(f"{name} has masked values. Drop or impute those rows first.")
    if isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "biuf":
        return np.asarray(X)
    if scipy.sparse.issparse(X):
        _check_dimensions(X, name)
        _check_real(X.dtype.kind in "biuf", X, name)
        return X.tocsr()
    if is_frame(X) and all(map(_is_plain_column, set(X.dtypes))):
        return X
    if X is None:
        raise ValueError(f"{name} must be a 2-D array; got None.")
    try:
        X = check_array(
            X, "csr", ensure_all_finite=False, ensure_min_samples=0, ensure_min_features=0
        )
        return X if X.dtype.kind in "biuf" else _as_floats(X)
    except ValueError as error:
        raise ValueError(f"{name} is not a 2-D matrix of real numbers. {error}") from error


def _as_floats(X: Any) -> Any:
    if X.dtype.kind != "O":
        raise ValueError(f"Its dtype is {X.dtype}.")
    return X.astype(np.float64)


def _is_plain_column(dtype: Any) -> bool:
    """Tell whether a column converts to floats block by block; pandas' nullable ones do not."""
    return str(dtype).lower().startswith(_NUMERIC_COLUMNS) and not hasattr(dtype, "na_value")


def _check_dimensions(X: Any, name: str) -> None:
    if X.ndim != 2:
        raise ValueError(
            f"{name} must be 2-D, with one row per sample; got shape {tuple(X.shape)}. "
            "Reshape your data."
        )


def _check_real(is_real: bool, X: Any, name: str) -> None:
    if not is_real:
        raise ValueError(f"{name} must hold real numbers; got dtype {X.dtype}.")


def _check_not_empty(shape: tuple[int, ...], name: str) -> None:
    for size, what in zip(shape, ("sample(s)", "feature(s)"), strict=True):
        if size == 0:
            raise ValueError(
                f"{name} has 0 {what} (shape={shape}) while a minimum of 1 is required."
            )
