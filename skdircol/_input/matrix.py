"""From any matrix that users pass to a table, without copying it whole."""

from typing import Any

import array_api_compat
import scipy.sparse

from .._blocks.dask_rows import DaskRows
from .._blocks.rows import Rows, Table
from ..backends import HOST, Backend, backend_of
from ..backends._foreign import is_foreign, with_standard_dtype
from .containers import as_host_matrix, column_names, frame_as_array, is_dask_frame


def read_matrix(
    X: Any, backend: str | Backend = "auto", *, name: str = "X", for_fit: bool = True
) -> Table:
    """Check the shape and dtype of ``X``. NaN and infinity are refused when the rows are read."""
    if is_dask_frame(X):
        X = frame_as_array(X, name)
    if array_api_compat.is_dask_array(X):
        X = with_standard_dtype(X)
        _check_real_matrix(X, name, X.dtype.kind in "biuf")
        table = DaskRows.of(X, backend, name, for_fit)
        _check_not_empty(table.shape, name)
        return table
    input_backend = backend_of(X)
    if input_backend is not HOST and not is_foreign(X):
        _check_real_matrix(X, name, not input_backend.xp.isdtype(X.dtype, "complex floating"))
    else:
        X = as_host_matrix(X, name)
        if scipy.sparse.issparse(X):
            _check_real_matrix(X, name, X.dtype.kind in "biuf")
            X = X.tocsr()
    _check_not_empty(tuple(X.shape), name)
    rows = Rows.of(X, backend, name)
    return rows.with_safe_precision() if for_fit else rows


def read_local_matrix(X: Any, caller: str, *, name: str = "X") -> Rows:
    """Read a matrix for a function that needs its rows in any order."""
    if is_dask_frame(X):
        raise ValueError(
            f"{caller} does not take a Dask DataFrame as {name}. Pass a sample of its rows, such "
            f"as {name}.head(100_000, npartitions=-1), or a memory map."
        )
    table = read_matrix(X, name=name)
    if not isinstance(table, Rows):
        raise ValueError(
            f"{caller} does not take a Dask array as {name}. Pass a sample of its rows, such as "
            f"{name}[:100_000].compute(), or a memory map."
        )
    return table


def feature_source(X: Any, table: Table) -> Any:
    """Return what shows scikit-learn the number and the names of the features of ``X``."""
    if is_dask_frame(X) and X.ndim == 2:
        if len(X.columns) == table.shape[1]:
            return X._meta
        if len(X.columns) > 1:
            return as_host_matrix(X.head(1, npartitions=-1), table.name)
    # A column of vectors is one column and many features.
    is_plain = len(column_names(X) or ()) == table.shape[1]
    return X if is_plain else table.data


def _check_real_matrix(X: Any, name: str, is_real: bool) -> None:
    if X.ndim != 2:
        raise ValueError(
            f"{name} must be 2-D, with one row per sample; got shape {tuple(X.shape)}. "
            "Reshape your data."
        )
    if not is_real:
        raise ValueError(f"{name} must hold real numbers; got dtype {X.dtype}.")


def _check_not_empty(shape: tuple[int, ...], name: str) -> None:
    for size, what in zip(shape, ("sample(s)", "feature(s)"), strict=True):
        if size == 0:
            raise ValueError(
                f"{name} has 0 {what} (shape={shape}) while a minimum of 1 is required."
            )
