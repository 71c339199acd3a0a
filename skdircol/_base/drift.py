"""Noticing rows in use that are far longer or shorter than those fitted.

The usual cause is that only one side was normalised. No score reveals that, and most answers are
then wrong.
"""

import math
from typing import TypeAlias

import numpy as np

from .._blocks.rows import Rows
from .._input.warn import warn
from ..backends import HOST, Array, HostArray, move

# The least and the greatest length of some fitted rows; empty if those were all zero.
LengthRange: TypeAlias = tuple[float, ...]

_FITTED_ROWS, _SERVED_ROWS = 32, 8
_SLACK = 1.1


def length_range(rows: Array, earlier: LengthRange = ()) -> LengthRange:
    """Return the range of lengths among some dense rows, and those of earlier batches."""
    lengths = [*_lengths(move(rows[:: 1 + rows.shape[0] // _FITTED_ROWS, :], HOST)), *earlier]
    return (min(lengths), max(lengths)) if lengths else ()


def warn_of_drift(fitted: LengthRange, rows: Rows) -> None:
    """Warn if each of a few rows is well outside the fitted range, on the same side."""
    shortest, longest = fitted
    # One row is quicker to read, and nearly always settles it.
    if isinstance(rows.data, np.ndarray):
        first = rows.data[0].astype(float)
        if shortest / _SLACK < math.sqrt(np.einsum("i,i", first, first)) < longest * _SLACK:
            return
    sample = rows.sample(_SERVED_ROWS)
    lengths = _lengths(sample)
    if not lengths:
        return
    # Allow more if lengths vary, if there are few rows to judge by, or if features are few.
    spread = math.log(longest / shortest) + 8 / rows.shape[1] + rows.shape[1] ** -0.5
    # A length of exactly 1 is no chance, unless the row is one word of a count vector.
    if np.allclose(lengths, 1, atol=1e-3) and np.count_nonzero(sample) > len(lengths):
        spread = 0
    slack = _SLACK * math.exp(spread / math.sqrt(len(lengths)))
    if max(lengths) * slack < shortest or min(lengths) > slack * longest:
        warn(
            f"The rows of {rows.name} are far {'longer' if lengths[0] > longest else 'shorter'} "
            f"than those fitted, whose length was {shortest:.3g} to {longest:.3g}, so results may "
            "be wrong. Use the same encoder, normalisation and scaling as for fit."
        )


def _lengths(rows: HostArray) -> list[float]:
    """Leave out empty rows, and those whose square is not finite."""
    squares = np.einsum("ij,ij->i", rows, rows).tolist()
    return [math.sqrt(square) for square in squares if 0 < square < math.inf]
