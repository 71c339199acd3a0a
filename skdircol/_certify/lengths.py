"""The lengths of the rows that a certificate speaks of.

Rows of another scale, as when only one side was normalised, can get high scores and wrong answers.
"""

import math
import warnings
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.preprocessing import Normalizer
from sklearn.utils import _safe_indexing

from .._base.any_classifier import rows_of, transformed
from .._base.estimators import steps_of
from .._blocks.rows import Rows, concat_parts
from .._dependence.any_input import as_table
from .._input.matrix import read_matrix
from ..backends import HOST, HostArray, Mask, move

# The least and the greatest Euclidean length that is answered, and whether a row of zeros is too.
# None accepts every row.
AcceptedLengths: TypeAlias = tuple[float, float, bool] | None

# In this share of the rows at each end, one that is so many times beyond the others is wild.
_TAIL, _WILD = 0.01, 4
_SLACK = 1.25


def zero_row(ahead: list[Any], raw_X: Any, estimator: Any) -> HostArray | None:
    """Return what the steps ahead make of a row of zeros, unless that is zeros too.

    Lengths are measured from there, or a step that centres the rows would hide a smaller scale.
    """
    if not ahead or as_table(raw_X) is None or isinstance(steps_of(estimator)[0], Normalizer):
        return None
    first = rows_of(raw_X, np.zeros(1, np.intp))
    # A step may refuse zeros in any way.
    with suppress(Exception), warnings.catch_warnings(action="ignore"):
        zeros = np.zeros_like(first) if isinstance(first, list | np.ndarray) else first * 0
        table = read_matrix(transformed(ahead, zeros))
        row: HostArray = move(table.take(np.zeros(1, np.intp)), HOST, np.float64)[0]
        return row if row.any() and np.isfinite(row).all() else None
    return None


def squared_lengths(
    estimator: Any, X: Any, origin: HostArray | None = None, *, in_float64: bool = True
) -> HostArray | None:
    """Return each row's sum of squares, without its NaNs; None unless X is of numbers."""
    first = steps_of(estimator)[0]
    if isinstance(first, Normalizer):  # it undoes any scale
        X = first.transform(X)
    elif (columns := used_columns(first)) is not None:
        X = _safe_indexing(X, columns, axis=1)
        X = X.select_dtypes("number") if hasattr(X, "select_dtypes") else X
        origin = None if origin is None else origin[columns]
    is_plain = type(X) is np.ndarray and X.ndim == 2 and origin is None
    if is_plain and X.dtype.char in ("d" if in_float64 else "fd"):
        with np.errstate(over="ignore"):
            squares: HostArray = np.vecdot(X, X)
        if not np.isnan(squares).any():
            return squares
    table = as_table(X)
    if table is None:
        return None
    squares = concat_parts(table, partial(_squares, origin, in_float64, False))
    has_nan = np.isnan(squares).any()
    return concat_parts(table, partial(_squares, origin, in_float64, True)) if has_nan else squares


def used_columns(first: Any) -> list[int] | None:
    """Return the columns that a first step does not drop, as it may an id; None if it takes all."""
    if not isinstance(first, ColumnTransformer):
        return None
    names = [name for name, inner, _ in first.transformers_ if inner != "drop"]
    return sorted({int(i) for name in names for i in first._transformer_to_input_indices[name]})


def accepted_lengths(squares: HostArray | None) -> AcceptedLengths:
    """Widen the range of the rows that are not wild: more if they vary, and if they are few."""
    if squares is None or not squares.any():
        return None
    rising = np.sqrt(np.sort(squares[squares > 0]))
    n_tail, has_zeros = int(_TAIL * len(rising)), len(rising) < (1 - _TAIL) * len(squares)
    low, middle, high = rising[[n_tail, len(rising) // 2, -1 - n_tail]].tolist()
    if high == math.inf:
        return None
    is_wild = (rising < low * (low / middle) / _WILD) | (rising > high * (high / middle) * _WILD)
    low, high = rising[~is_wild][[0, -1]].tolist()
    reach = min(0.1 + 100 / len(rising), 2)
    return (
        low * (low / middle) ** reach / _SLACK,
        high * (high / middle) ** reach * _SLACK,
        has_zeros,
    )


def are_within(squares: HostArray | None, accepted: AcceptedLengths, n_rows: int) -> Mask:
    if squares is None or accepted is None:
        return np.ones(n_rows, bool)
    low, high, has_zeros = accepted
    is_within: Mask = (squares >= low**2) & (squares <= high**2)
    return is_within | (squares == 0) if has_zeros else is_within


def have_accepted_lengths(
    estimator: Any, X: Any, origin: HostArray | None, accepted: AcceptedLengths, n_rows: int
) -> Mask:
    if accepted is None:
        return np.ones(n_rows, bool)
    squares = squared_lengths(estimator, X, origin, in_float64=squares_need_float64(accepted))
    return are_within(squares, accepted, n_rows)


def squares_need_float64(accepted: tuple[float, float, bool]) -> bool:
    return not 1e-15 < accepted[0] <= accepted[1] < 1e18


def _squares(origin: HostArray | None, in_float64: bool, skips_nan: bool, rows: Rows) -> HostArray:
    if rows.is_sparse and origin is None:
        return np.concatenate([_sparse_squares(block) for _, block in rows.sparse_blocks()])
    xp, blocks = rows.backend.xp, replace(rows, in_float64=in_float64).blocks()
    if origin is not None:
        shift = rows.backend.asarray(origin, replace(rows, in_float64=in_float64).dtype)
        blocks = (block - shift for block in blocks)
    if skips_nan:
        blocks = (xp.where(xp.isnan(block), 0.0, block) for block in blocks)
    return np.asarray(move(xp.concat([xp.vecdot(b, b) for b in blocks]), HOST, np.float64))


def _sparse_squares(block: Any) -> HostArray:
    squares = block.power(2)
    squares.data[np.isnan(squares.data)] = 0
    return np.asarray(squares @ np.ones(squares.shape[1]))
