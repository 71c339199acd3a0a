"""Drawing unlabelled rows, so that the work is bounded however many there are."""

from typing import Any

import numpy as np

from .._blocks.rows import Table, result_dtype
from .._dependence.copies import Copies
from ..backends import Indices

# A matrix with more values is kept in float32, which halves the time and costs no accuracy.
_MOST_IN_FLOAT64 = 10**7


def draw_rows(n_rows: int, taken: Indices, size: int, rng: np.random.Generator) -> Indices:
    """Return random rows that are not taken. To take a few more leaves the draw nearly the same."""
    shuffled = rng.permutation(n_rows)
    return shuffled[~np.isin(shuffled, taken)][:size]


def without_copies(table: Table, drawn: Indices, taken: Indices) -> Indices:
    """Drop each drawn row that is a near copy of an earlier one, or of a taken one."""
    if len(drawn) == 0:
        return drawn
    rows = np.union1d(drawn, taken)
    copies = Copies.of(table.select(rows), np.zeros(len(rows), np.intp))
    places = np.searchsorted(rows, drawn)
    _, first_drawn = np.unique(copies.originals[places], return_index=True)
    places = places[np.sort(first_drawn)]
    is_near_taken = copies.are_near(places, np.searchsorted(rows, taken))
    return rows[places[~is_near_taken]]


def working_dtype(table: Table, width: int) -> Any:
    """Return the dtype for a matrix with so many values for each row."""
    is_large = table.shape[0] * width > _MOST_IN_FLOAT64
    return table.backend.xp.float32 if is_large else result_dtype(table, table.backend)
