"""The lengths of the rows that a certificate speaks of.

Rows of another scale, as when only one side was normalised, can get high scores and wrong answers.
"""

import math
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.preprocessing import Normalizer

from .._base.estimators import steps_of
from .._blocks.rows import Rows, concat_parts
from .._dependence.any_input import as_table
from ..backends import HOST, HostArray, Mask, move

# The least and the greatest Euclidean length that is answered. None accepts every row.
AcceptedLengths: TypeAlias = tuple[float, float] | None

# The first step of a Pipeline may undo a scale, or drop an id. Rows are then measured after it.
MEASURED_AFTER = Normalizer, ColumnTransformer
# In this share of the rows at each end, one that is so many times beyond the others is wild.
_TAIL, _WILD = 0.01, 4
_SLACK = 1.25


def squared_lengths(estimator: Any, X: Any, *, in_float64: bool = True) -> HostArray | None:
    """Return each row's sum of squares, without its NaNs; None unless X is of numbers."""
    first = steps_of(estimator)[0]
    X = first.transform(X) if isinstance(first, MEASURED_AFTER) else X
    if type(X) is np.ndarray and X.ndim == 2 and X.dtype.char in ("d" if in_float64 else "fd"):
        with np.errstate(over="ignore"):
            squares: HostArray = np.vecdot(X, X)
        if not np.isnan(squares).any():
            return squares
    table = as_table(X)
    if table is None:
        return None
    squares = concat_parts(table, partial(_squares, in_float64, False))
    has_nan = np.isnan(squares).any()
    return concat_parts(table, partial(_squares, in_float64, True)) if has_nan else squares


def accepted_lengths(squares: HostArray | None) -> AcceptedLengths:
    """Widen the range of the rows that are not wild: more if they vary, and if they are few."""
    if squares is None:
        return None
    rising, n_tail = np.sqrt(np.sort(squares)), int(_TAIL * len(squares))
    low, middle, high = rising[[n_tail, len(rising) // 2, -1 - n_tail]].tolist()
    if not 0 < middle <= high < math.inf:
        return None
    is_wild = (rising < low * (low / middle) / _WILD) | (rising > high * (high / middle) * _WILD)
    low, high = rising[~is_wild][[0, -1]].tolist()
    reach = min(0.1 + 100 / len(rising), 2)
    return low * (low / middle) ** reach / _SLACK, high * (high / middle) ** reach * _SLACK


def are_within(squares: HostArray | None, accepted: AcceptedLengths, n_rows: int) -> Mask:
    if squares is None or accepted is None:
        return np.ones(n_rows, bool)
    return (squares >= accepted[0] ** 2) & (squares <= accepted[1] ** 2)


def have_accepted_lengths(estimator: Any, X: Any, accepted: AcceptedLengths, n_rows: int) -> Mask:
    if accepted is None:
        return np.ones(n_rows, bool)
    squares = squared_lengths(estimator, X, in_float64=squares_need_float64(accepted))
    return are_within(squares, accepted, n_rows)


def squares_need_float64(accepted: tuple[float, float]) -> bool:
    return not 1e-12 < accepted[1] < 1e18


def _squares(in_float64: bool, skips_nan: bool, rows: Rows) -> HostArray:
    if rows.is_sparse:
        return np.concatenate([_sparse_squares(block) for _, block in rows.sparse_blocks()])
    xp, blocks = rows.backend.xp, replace(rows, in_float64=in_float64).blocks()
    if skips_nan:
        blocks = (xp.where(xp.isnan(block), 0.0, block) for block in blocks)
    return np.asarray(move(xp.concat([xp.vecdot(b, b) for b in blocks]), HOST, np.float64))


def _sparse_squares(block: Any) -> HostArray:
    squares = block.power(2)
    squares.data[np.isnan(squares.data)] = 0
    return np.asarray(squares @ np.ones(squares.shape[1]))
