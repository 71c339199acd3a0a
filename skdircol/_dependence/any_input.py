"""Finding the groups in whatever a user's estimator takes: texts, images or mixed columns too."""

from typing import Any

import numpy as np

from .._blocks.rows import Table
from .._input.containers import column_names, named_columns
from .._input.matrix import read_matrix
from ..backends import HostArray, Indices
from .fingerprints import Fingerprints
from .groups import find_groups

# A column with more distinct texts than this holds messages or ids, and not categories.
_MOST_CATEGORIES = 20


def find_groups_in(X: Any, codes: Indices, given: Indices | None = None) -> Indices:
    """`find_groups` for any X. If only the user's estimator can read it, none is found."""
    for as_matrix in _flattened, _cells_as_numbers:
        try:
            return find_groups(read_matrix(as_matrix(X), for_fit=False), codes, given)
        except (TypeError, ValueError):
            continue
    return np.arange(len(codes)) if given is None else given


def as_table(X: Any) -> Table | None:
    """Read rows or images of numbers. Return None for texts, or for columns of mixed types."""
    try:
        return read_matrix(_flattened(X), for_fit=False)
    except (TypeError, ValueError):
        return None


def fingerprints_of(X: Any, codes: Indices, rows: Indices) -> Fingerprints | None:
    """Return the fingerprints of some rows of X, or None unless they are finite numbers."""
    table = as_table(X)
    try:
        return None if table is None else Fingerprints.of_table(table.select(rows), codes[rows])
    except ValueError:
        return None


def _flattened(X: Any) -> Any:
    if isinstance(X, list | tuple) and getattr(X[0], "ndim", 1) > 1:
        return [image.reshape(-1) for image in X]
    return X.reshape(len(X), -1) if getattr(X, "ndim", 2) > 2 else X


def _cells_as_numbers(X: Any) -> HostArray:
    """Turn what a Pipeline may take, such as texts or missing values, into a matrix."""
    if column_names(X) is not None:
        columns = [np.asarray(column) for _, column in named_columns(X)]
    elif isinstance(X, list | tuple):
        columns = [np.fromiter(X, object, len(X))]
    elif isinstance(X, np.ndarray) or (getattr(X, "ndim", 1) == 1 and hasattr(X, "to_numpy")):
        columns = list(np.asarray(X).reshape(len(X), -1).T)
    else:
        raise TypeError(f"A {type(X).__name__} has no cells to compare.")
    rng, numbers = np.random.default_rng(0), []
    for column in columns:
        if column.dtype.kind in "biuf":
            numbers.append(np.nan_to_num(column, posinf=0, neginf=0))
        else:
            seen: dict[str | bytes, int] = {}
            keys = (cell.tobytes() if hasattr(cell, "tobytes") else str(cell) for cell in column)
            cells = [seen.setdefault(key, len(seen)) for key in keys]
            if len(seen) == len(cells):  # perhaps an id, which would hide the copies
                continue
            # Equal cells get equal numbers; one for a category, and as many as a vector for a text.
            width = 1 if len(seen) <= _MOST_CATEGORIES else 8
            numbers.append(rng.normal(size=(len(seen), width))[cells])
    return np.column_stack(numbers)
