"""How much each training row counts in kernel ridge regression, and what its targets are."""

from typing import Any

import numpy as np

from .._base.labelled import LabelledRows
from .._blocks.groups import count_by_code
from .._calibration.temperature import LeftOutScores
from ..backends import HostArray, Indices

# Toward its class's total, a row counts as at most so many typical ones. Otherwise one message
# that is given a thousand times would leave the class's other rows no weight.
_HEAVIEST = 10


def loss_weights(rows: LabelledRows) -> HostArray:
    """Return each row's weight in the loss. Classes weigh the same, and a row about 1."""
    assert rows.weights is not None  # `merge_and_group` gives each row one
    totals = count_by_code(rows.codes, weights=_capped_weights(rows))
    return np.asarray(rows.weights * (len(rows.codes) / len(totals) / totals)[rows.codes])


def one_hot(codes: Indices, n_classes: int, dtype: Any = np.float32) -> HostArray:
    return np.asarray(codes[:, None] == np.arange(n_classes), dtype)


def as_left_out(
    scores: HostArray, rows: LabelledRows, scored: Indices | slice = slice(None)
) -> LeftOutScores:
    """Return the out-of-group scores of some of the rows, with what calibration needs of those."""
    weights = _capped_weights(rows) * ~rows.is_single[rows.codes]
    rounding = 100 * float(np.finfo(scores.dtype).eps)
    groups = None if rows.groups is None else rows.groups[scored]
    return LeftOutScores(
        scores, rows.codes[scored], weights[scored], rows.is_single, rounding, groups
    )


def _capped_weights(rows: LabelledRows) -> HostArray:
    assert rows.weights is not None
    sizes, by_class = count_by_code(rows.codes), np.lexsort((rows.weights, rows.codes))
    medians = rows.weights[by_class[np.cumsum(sizes) - (sizes + 1) // 2]]
    return np.asarray(np.minimum(rows.weights, _HEAVIEST * medians[rows.codes]))
