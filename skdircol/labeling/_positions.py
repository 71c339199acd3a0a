"""Arguments that name rows of X."""

from numbers import Real
from typing import Any

import numpy as np

from .._input.arguments import brief
from .._input.columns import read_cells, read_column
from .._input.containers import is_missing
from .._input.indexes import check_index
from ..backends import Indices


def read_positions(rows: Any, X: Any, n_rows: int, name: str) -> Indices:
    """Return positions from 0, given those or a boolean mask, in which a blank is False."""
    cells = read_cells(list(rows) if isinstance(rows, set) else rows, None, name)
    if cells.dtype.kind in "Of" and len(cells) == n_rows:
        flags = [False if is_missing(cell) else cell for cell in cells.tolist()]
        cells = np.array(flags, bool) if all(flag in (0, 1) for flag in flags) else cells
    is_numbers = cells.dtype.kind != "O" or all(isinstance(c, Real | np.bool_) for c in cells)
    positions = read_column(cells, None, name) if is_numbers else cells
    is_zero_or_one = (
        positions.dtype.kind in "iuf" and n_rows > 2 and np.isin(positions, [0, 1]).all()
    )
    if len(positions) == n_rows and (positions.dtype.kind == "b" or is_zero_or_one):
        check_index(**{"X": X, name: rows})
        return np.flatnonzero(positions)
    # Whole floats come of joining an empty list to integers.
    is_whole = positions.dtype.kind in "iuf" and np.all(positions == np.floor(positions))
    if len(positions) and not (is_whole and positions.min() >= 0 and positions.max() < n_rows):
        raise ValueError(
            f"{name} must hold positions from 0 to {n_rows - 1:,}, whatever the index of X is, or "
            f"True or False for each of its {n_rows:,} rows; got {brief(positions)}."
        )
    return positions.astype(np.intp)
