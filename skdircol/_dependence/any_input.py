"""Groups and fingerprints of whatever an estimator takes: texts, images or mixed columns too."""

import math
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np

from .._blocks.rows import Table
from .._input.containers import column_names, named_columns
from .._input.matrix import read_matrix
from ..backends import HostArray, Indices, Mask
from .fingerprints import ExactFingerprints, Fingerprints, seen_rows
from .groups import find_groups
from .hashes import combined, hash_cells, key_of

Remembered: TypeAlias = Fingerprints | ExactFingerprints | HostArray | None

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


def fingerprints_of(X: Any, rows: Indices) -> Remembered:
    """Return what recognises some rows of X. For texts, mixed columns or gaps: exact hashes."""
    table = as_table(X)
    if table is not None:
        with suppress(ValueError):  # a value is not finite
            return Fingerprints.of_table(table.select(rows))
    try:
        columns = np.array([hash_cells(column[rows]) for column in _columns(X)])
    except TypeError:
        return None
    hashes, firsts = np.unique(combined(list(columns)), return_index=True)
    # Rows of a few categories recur by chance, and a match would tell nothing.
    counts = (np.unique(column[firsts], return_counts=True)[1] for column in columns)
    chance = math.prod(float(n @ (n - 1)) / len(firsts) ** 2 for n in counts)
    return None if len(hashes) <= _MOST_CATEGORIES or chance * len(rows) > 0.05 else hashes


def find_matches(remembered: Remembered, X: Any, n_rows: int) -> Mask:
    """Tell which rows of X are among those remembered."""
    no_match = np.zeros(n_rows, bool)
    if isinstance(remembered, np.ndarray):
        with suppress(TypeError):
            return np.isin(combined(list(map(hash_cells, _columns(X)))), remembered)
        return no_match
    if remembered is None or (table := as_table(X)) is None:
        return no_match
    # The steps of a Pipeline may have been replaced since, by ones that take other columns.
    is_other = isinstance(remembered, Fingerprints) and remembered.width != table.shape[1]
    return no_match if is_other else seen_rows(remembered, table)


def _flattened(X: Any) -> Any:
    if isinstance(X, list | tuple) and getattr(X[0], "ndim", 1) > 1:
        return [image.reshape(-1) for image in X]
    return X.reshape(len(X), -1) if getattr(X, "ndim", 2) > 2 else X


def _columns(X: Any) -> list[HostArray]:
    if column_names(X) is not None:
        return [np.asarray(column) for _, column in named_columns(X)]
    if isinstance(X, list | tuple):
        return [np.fromiter(X, object, len(X))]
    if isinstance(X, np.ndarray) or (getattr(X, "ndim", 1) == 1 and hasattr(X, "to_numpy")):
        return list(np.asarray(X).reshape(len(X), -1).T)
    raise TypeError(f"A {type(X).__name__} has no cells to compare.")


def _cells_as_numbers(X: Any) -> HostArray:
    """Turn what a Pipeline may take, such as texts or missing values, into a matrix."""
    rng, numbers = np.random.default_rng(0), []
    for column in _columns(X):
        if column.dtype.kind in "biuf":
            numbers.append(np.nan_to_num(column, posinf=0, neginf=0))
        else:
            seen: dict[bytes, int] = {}
            cells = [seen.setdefault(key_of(cell), len(seen)) for cell in column]
            if len(seen) == len(cells):  # perhaps an id, which would hide the copies
                continue
            # Equal cells get equal numbers; one for a category, and as many as a vector for a text.
            width = 1 if len(seen) <= _MOST_CATEGORIES else 8
            numbers.append(rng.normal(size=(len(seen), width))[cells])
    return np.column_stack(numbers)
