"""Reading sparse rows by the columns that occur, of which hashed words use few."""

from dataclasses import replace

import numpy as np
import scipy.sparse

from .._blocks.rows import Rows, Table
from ..backends import Indices

# Accuracy still rises up to so many rows. Of very wide rows, fewer are taken, to fit in memory.
_AUTO_ROWS, _LEAST_ROWS, _MOST_VALUES = 10_000, 1000, 2**25


def local_rows(table: Table, chosen: Indices) -> Rows:
    """Read some rows into memory. Sparse ones stay sparse, and others go to the backend."""
    if isinstance(table, Rows) and table.is_sparse:
        return replace(table, data=_matrix_of(table.select(chosen)), subset=None)
    return Rows.of(table.take(chosen), table.backend)


def occurring_columns(table: Table) -> Indices | None:
    """Return the columns in which sparse rows have values, or None if that is most of them."""
    if not (isinstance(table, Rows) and table.is_sparse):
        return None
    columns = np.flatnonzero(np.bincount(_matrix_of(table).indices))
    return columns if 0 < 2 * len(columns) < table.shape[1] else None


def dense_width(table: Table) -> int:
    """Return the width of these rows once they are `narrowed` to the columns that occur."""
    columns = occurring_columns(table)
    return table.shape[1] if columns is None else len(columns) + 1


def auto_size(table: Table) -> int:
    """Return how many of these rows to hold as a dense sample."""
    return int(np.clip(_MOST_VALUES // dense_width(table), _LEAST_ROWS, _AUTO_ROWS))


def narrowed(rows: Rows, columns: Indices | None) -> Rows:
    """Keep some columns, and add one for the length of the others. So a row keeps its length."""
    if columns is None:
        return rows
    is_other = np.ones(rows.shape[1])
    is_other[columns] = 0
    if rows.is_sparse:
        matrix = _matrix_of(rows)
        lengths = np.sqrt(matrix.astype(float).power(2) @ is_other)
        parts = [matrix[:, columns], scipy.sparse.csr_array(lengths[:, None])]
        return replace(rows, data=scipy.sparse.hstack(parts, format="csr"), subset=None)
    backend, xp = rows.backend, rows.backend.xp
    kept, is_other = backend.asarray(columns), backend.asarray(is_other[:, None], rows.dtype)
    blocks = (
        xp.concat([xp.take(block, kept, axis=1), xp.sqrt(block**2 @ is_other)], axis=1)
        for block in rows.blocks()
    )
    rows.require_room(len(columns) + 1, on=backend)
    data = rows.stack(blocks, len(columns) + 1, rows.dtype)
    return replace(rows, data=data, input_backend=backend, subset=None)


def _matrix_of(rows: Rows) -> scipy.sparse.csr_array:
    return rows.data if rows.subset is None else rows.data[rows.subset]
