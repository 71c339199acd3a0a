"""Arguments that name rows of X."""

from typing import Any

import numpy as np

from .._input.arguments import brief
from .._input.columns import read_column
from ..backends import Indices


def read_positions(rows: Any, n_rows: int, name: str) -> Indices:
    """Return positions from 0, given those or a boolean mask."""
    positions = read_column(list(rows) if isinstance(rows, set) else rows, None, name)
    is_zero_or_one = (
        positions.dtype.kind in "iuf" and n_rows > 2 and np.isin(positions, [0, 1]).all()
    )
    if len(positions) == n_rows and (positions.dtype.kind == "b" or is_zero_or_one):
        return np.flatnonzero(positions)
    # Whole floats come of joining an empty list to integers.
    is_whole = positions.dtype.kind in "iuf" and np.all(positions == np.floor(positions))
    if len(positions) and not (is_whole and positions.min() >= 0 and positions.max() < n_rows):
        raise ValueError(
            f"{name} must hold positions from 0 to {n_rows - 1:,}, whatever the index of X is, or "
            f"True or False for each of its {n_rows:,} rows; got {brief(positions)}."
        )
    return positions.astype(np.intp)
