"""Labels that only some rows have."""

from numbers import Real
from typing import Any

import numpy as np

from ..backends import HostArray, Indices, Mask
from .columns import read_cells
from .containers import is_missing
from .labels import marks_no_label, read_labels
from .warn import warn

# What NumPy or a spreadsheet makes of a gap among strings. "None" is not here: it is often a class.
_GAPS_AS_TEXT = ("-1", "-1.0", "", "nan", "<NA>")
# These may be classes or gaps. The first line has what unsigned or short dtypes make of -1.
_LIKE_GAPS = {str(2**bits - 1) for bits in (8, 16, 32, 64)} | {"-"}
_LIKE_GAPS |= {"-1", "-100", "", "?", "none", "nan", "na", "n/a", "null"}


def read_partial_labels(y: Any, n_rows: int, name: str = "y") -> tuple[Indices, HostArray]:
    """Return the positions of the rows that have a label, and those labels."""
    if y is None:
        raise ValueError(f"This requires {name} to be passed, but the target {name} is None.")
    if isinstance(y, np.ma.MaskedArray) and np.ma.is_masked(y):
        y = np.where(y.mask, np.array(None), y.data)
    cells = read_cells(y, n_rows, name)
    if cells.dtype.kind == "f" and hasattr(y, "to_list") and np.isnan(cells).any():
        cells = read_cells(y.to_list(), n_rows, name)  # NumPy makes floats of integers with gaps
    labelled = np.flatnonzero(~_are_gaps(cells))
    if len(labelled) == 0:
        return labelled, np.zeros(0, np.intp)
    labels = read_labels(cells[labelled], None, name=name)
    _warn_of_misread_gaps(cells, labels, name)
    return labelled, labels


def _warn_of_misread_gaps(cells: HostArray, labels: HostArray, name: str) -> None:
    classes, counts = np.unique(labels, return_counts=True)
    if len(labels) == len(cells):
        commonest = classes.tolist()[counts.argmax()]
        text = commonest.decode("latin-1") if isinstance(commonest, bytes) else str(commonest)
        if 2 * counts.max() > len(labels) and text.strip().lower() in _LIKE_GAPS:
            warn(
                f"Most of {name} is {commonest!r}, which is taken as a class. If it means no "
                "label, use None or -1 (in a dtype that can hold it)."
            )
    elif labels.dtype.kind in "if":
        n_minus_ones = sum(isinstance(cell, int | float) and cell == -1 for cell in cells.tolist())
        has_other_gaps = len(labels) + n_minus_ones < len(cells)
        is_scale = -2 in classes or (has_other_gaps and classes.max() == 1)
        if n_minus_ones and is_scale:
            warn(f"-1 in {name} is taken to mean no label. If it is a class, rename it.")


def _are_gaps(cells: HostArray) -> Mask:
    if cells.dtype.kind == "O":
        return np.fromiter(map(_is_gap, cells), bool, len(cells))
    if cells.dtype.kind in "UT":
        return np.asarray(np.any([cells == text for text in _GAPS_AS_TEXT], axis=0))
    is_nan = cells != cells
    return np.asarray(is_nan | (cells == -1) if cells.dtype.kind in "if" else is_nan)


def _is_gap(cell: Any) -> bool:
    if isinstance(cell, str):
        return cell in _GAPS_AS_TEXT
    return is_missing(cell) or (isinstance(cell, Real) and cell == -1)


def read_known_labels(
    y: Any, n_rows: int, classes: HostArray, name: str = "y"
) -> tuple[Indices, HostArray]:
    """`read_partial_labels` for a fitted model, of which -1 may be a class."""
    if marks_no_label(classes).any():
        return np.arange(n_rows), read_labels(y, n_rows, name=name)
    return read_partial_labels(y, n_rows, name)


def read_partial_classes(y: Any, n_rows: int) -> tuple[HostArray, Indices]:
    """Return the sorted classes, and the code of each row's class; -1 if it has no label."""
    positions, labels = read_partial_labels(y, n_rows)
    # If y holds only -1 and +1, nothing could be fitted unless both are classes.
    if 0 < len(labels) < n_rows and labels.dtype.kind in "if" and np.all(labels == 1):
        cells = read_cells(y, n_rows, "y")
        if cells.dtype.kind in "if" and np.all(np.abs(cells) == 1):
            warn(
                "y holds only -1 and 1, so both are taken as classes, and no row as unlabelled. "
                "If -1 means no label, label some rows of another class."
            )
            positions, labels = np.arange(n_rows), read_labels(cells, n_rows)
    codes = np.full(n_rows, -1)
    classes, codes[positions] = np.unique(labels, return_inverse=True)
    return classes, codes
