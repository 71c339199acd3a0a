"""From any container of one value a row to a 1-D NumPy array that holds the same values."""

from collections.abc import Sequence
from datetime import date, datetime
from numbers import Integral, Real
from typing import Any

import array_api_compat
import numpy as np
import scipy.sparse
from sklearn.exceptions import DataConversionWarning

from ..backends import HOST, HostArray, backend_of, move
from ..backends._foreign import is_foreign, read_foreign
from .containers import is_cudf, is_dask_frame, is_missing, libraries_of, stack_cells
from .warn import warn


def read_column(values: Any, n_rows: int | None, name: str, advice: str = "") -> HostArray:
    """Return values of one type, none of them None or masked. ``advice`` is for 2-D input."""
    column = read_cells(values, n_rows, name, advice)
    return _from_objects(column, name, advice) if column.dtype.kind == "O" else column


def read_cells(values: Any, n_rows: int | None, name: str, advice: str = "") -> HostArray:
    """Return one value for each row, whatever their types."""
    column = on_host(values, name, advice)
    if column.ndim == 2 and column.shape[1] == 1:
        warn(
            f"A column-vector {name} was passed when a 1d array was expected. Pass the column "
            f"itself, or {name}.ravel().",
            DataConversionWarning,
        )
        column = column[:, 0]
    if column.ndim != 1:
        raise ValueError(
            f"{name} should be a 1d array, one value a row; got shape {column.shape}.{advice}"
        )
    if n_rows is not None and len(column) != n_rows:
        raise ValueError(
            f"X and {name} have inconsistent numbers of samples: {n_rows} and {len(column)}."
        )
    if hasattr(column.dtype, "na_object"):  # NumPy's strings that may be missing
        column = column.astype(object)
    return column


def are_lists(cells: HostArray) -> bool:
    kinds = set(map(type, cells.flat)) if cells.dtype.kind == "O" else ()
    return not {list, tuple, set, frozenset, np.ndarray}.isdisjoint(kinds)


def exact_numbers(values: Sequence[Any]) -> HostArray:
    """Return numbers in a dtype that changes none. NumPy would round integers past 2**53."""
    array = np.array(values)
    if array.dtype.kind != "f" or not np.all(np.isfinite(array) & (array == np.floor(array))):
        return array
    if np.all(np.abs(array) < 2**53) and not all(isinstance(v, Integral) for v in values):
        return array
    whole = [int(value) for value in values]
    for dtype in np.int64, np.uint64:
        if np.iinfo(dtype).min <= min(whole) and max(whole) <= np.iinfo(dtype).max:
            return np.array(whole, dtype)
    return np.array(whole, object)


def on_host(values: Any, name: str, advice: str = "") -> HostArray:
    if type(values) is np.ndarray:
        return values
    if array_api_compat.is_dask_array(values) or is_dask_frame(values):
        values = values.compute()
    if is_cudf(values):
        values = values.to_pandas()
    if "pyarrow" in libraries_of(values):
        column = values.column(0) if getattr(values, "num_columns", 0) == 1 else values
        if getattr(column, "null_count", 0):  # NumPy would turn a null category into a real one
            values = column.to_pylist()
    if is_foreign(values):
        values = read_foreign(values)
    if scipy.sparse.issparse(values):
        raise ValueError(f"{name} is sparse, and should be a dense 1d array.{advice}")
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        return np.where(values.mask, np.array(None), values.data)
    if isinstance(values, list | tuple) and len(values):
        return _from_list(values, name)
    return np.asarray(move(values, HOST))


def _from_list(values: Sequence[Any], name: str) -> HostArray:
    first = values[0]
    if isinstance(first, np.ndarray) and len(set(map(np.shape, values))) > 1:
        return np.fromiter(values, object, len(values))
    if backend_of(first) is not HOST or is_foreign(first) or isinstance(first, np.ndarray):
        return np.asarray(stack_cells(values, name))
    # Left to choose a dtype, NumPy would turn 1 into "1" among strings, and masked into NaN.
    if isinstance(first, list | tuple):
        return np.array(values, dtype=object)
    kinds = set(map(type, values))
    if kinds == {int}:  # as objects they would be read twice
        return exact_numbers(values)
    if _are_text(kinds) or (len(kinds) == 1 and isinstance(first, float | np.number)):
        return np.array(values)
    return np.fromiter(values, object, len(values))


def _are_text(kinds: set[type]) -> bool:
    return any(all(issubclass(kind, text) for kind in kinds) for text in (str, bytes))


def _from_objects(column: HostArray, name: str, advice: str) -> HostArray:
    kinds = set(map(type, column))
    if _are_text(kinds):
        return column
    if kinds in ({np.datetime64}, {np.timedelta64}):
        return np.array(column.tolist())
    if kinds <= {date, datetime} and not any(getattr(day, "tzinfo", None) for day in column):
        return np.array(column.tolist(), "datetime64")
    if all(issubclass(kind, Real | np.bool_) for kind in kinds):
        if any(issubclass(kind, Integral) for kind in kinds):
            return exact_numbers(column.tolist())
        return np.array(column.tolist())
    if are_lists(column):
        raise ValueError(f"Unknown label type: {name} has lists, and not one value a row.{advice}")
    problem = f"Unknown label type: {name} must be all strings or all numbers, with none missing"
    for row, value in enumerate(column):
        if is_missing(value) or (isinstance(value, str) and not value.strip()):
            shown = "masked" if value is np.ma.masked else repr(value)
            raise ValueError(f"{problem}; row {row} is {shown}. Drop the unlabelled rows.")
    held = ", ".join(sorted(kind.__name__ for kind in kinds))
    raise ValueError(f"{problem}; it holds {held}.")
