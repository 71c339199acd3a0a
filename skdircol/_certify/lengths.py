"""The lengths of the rows that a certificate speaks of.

Rows of another scale, as when only one side was normalised, can get high scores and wrong answers.
"""

import math
from typing import Any, TypeAlias

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.preprocessing import Normalizer

from .._base.any_classifier import transformed
from .._base.estimators import steps_of
from .._blocks.rows import Rows, concat_parts, needs_float64_range
from .._dependence.any_input import as_table
from ..backends import HOST, HostArray, Mask, move

# The least and the greatest Euclidean length that is answered. None accepts every row.
AcceptedLengths: TypeAlias = tuple[float, float] | None

# So large a share of the rows at each end may be wild, and does not widen the range.
_TAIL = 0.01
_SLACK = 1.25


def count_steps_before(estimator: Any) -> int:
    """Return after how many steps a row is measured. One may undo a scale, or drop an id."""
    return sum(isinstance(step, Normalizer | ColumnTransformer) for step in steps_of(estimator)[:1])


def row_lengths(estimator: Any, X: Any, *, in_float64: bool = True) -> HostArray | None:
    """Return the length of each row, in which a NaN counts as 0; None unless X is of numbers."""
    X = transformed(steps_of(estimator)[: count_steps_before(estimator)], X)
    dtypes = (np.float64,) if in_float64 else (np.float32, np.float64)
    if type(X) is np.ndarray and X.ndim == 2 and X.dtype in dtypes:  # in one call, as most rows are
        squares = np.einsum("ij,ij->i", X, X)
        if not math.isnan(squares.max()):
            return np.asarray(np.sqrt(squares))
    table = as_table(X)
    return None if table is None else np.sqrt(concat_parts(table, _squared_lengths))


def accepted_lengths(lengths: HostArray | None) -> AcceptedLengths:
    """Go beyond each tail by as much again as it lies from the median, on a log scale."""
    if lengths is None:
        return None
    rising, n_wild = np.sort(lengths).tolist(), int(_TAIL * len(lengths))
    low, middle, high = rising[n_wild], rising[len(rising) // 2], rising[-1 - n_wild]
    if not 0 < middle <= high < math.inf:
        return None
    reach = 1 + 20 / len(lengths)  # a few rows show little of the tails
    return low * (low / middle) ** reach / _SLACK, high * (high / middle) ** reach * _SLACK


def are_within(lengths: HostArray | None, accepted: AcceptedLengths, n_rows: int) -> Mask:
    if lengths is None or accepted is None:
        return np.ones(n_rows, bool)
    return np.asarray((lengths >= accepted[0]) & (lengths <= accepted[1]))


def have_accepted_lengths(estimator: Any, X: Any, accepted: AcceptedLengths, n_rows: int) -> Mask:
    if accepted is None:
        return np.ones(n_rows, bool)
    lengths = row_lengths(estimator, X, in_float64=needs_float64_range(accepted[1]))
    return are_within(lengths, accepted, n_rows)


def _squared_lengths(rows: Rows) -> HostArray:
    if rows.is_sparse:
        squares = (block.power(2) for _, block in rows.sparse_blocks())
        return np.concatenate([_sum_without_nan(block) for block in squares])
    xp, by_block = rows.backend.xp, []
    for block in rows.blocks():
        wide = rows.backend.asarray(block, rows.backend.float64)
        wide = xp.where(xp.isnan(wide), 0.0, wide)
        by_block.append(xp.vecdot(wide, wide))
    return np.asarray(move(xp.concat(by_block), HOST, np.float64))


def _sum_without_nan(squares: Any) -> HostArray:
    squares.data[np.isnan(squares.data)] = 0
    return np.asarray(squares @ np.ones(squares.shape[1]))
