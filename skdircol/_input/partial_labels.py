"""Labels that only some rows have."""

from numbers import Real
from typing import Any

import numpy as np

from ..backends import HostArray, Indices, Mask
from .columns import read_cells
from .containers import is_missing
from .labels import SEVERAL_LABELS, format_labels, read_classes, read_labels, require_two_classes
from .spelling import are_minus_one, caseless, clean, is_minus_one_a_class, warn_of_doubtful_classes
from .warn import warn

# What NumPy or a spreadsheet makes of a gap among strings. "None" is not here: it is often a class.
_GAPS_AS_TEXT = ("-1", "nan", "<NA>")
# These are classes, unless most rows have them. Unsigned or short dtypes make the first of -1.
_OFTEN_GAPS = {str(2**bits - 1) for bits in (8, 16, 32, 64)} | {"-"}
_OFTEN_GAPS |= {"-1", "-100", "nan", "none", "unknown", "skip", "skipped"}


def read_partial_labels(y: Any, n_rows: int, name: str = "y") -> tuple[Indices, HostArray]:
    """Return the positions of the rows that have a label, and those labels."""
    cells = _read_cells_with_gaps(y, n_rows, name)
    positions, labels = _without_gaps(cells, name)
    if len(labels):
        classes, counts = np.unique(labels, return_counts=True)
        warn_of_doubtful_classes(classes, name)
        _warn_if_a_class_may_be_a_gap(classes, counts, n_rows, name)
        _warn_if_a_gap_may_be_a_class(classes, np.delete(cells, positions), name)
    return positions, labels


def read_partial_classes(y: Any, n_rows: int) -> tuple[HostArray, Indices]:
    """Return the sorted classes, and the code of each row's class; -1 if it has no label."""
    cells = _read_cells_with_gaps(y, n_rows, "y")
    # If y holds only -1 and +1, nothing could be fitted unless both are classes.
    if cells.dtype.kind in "if" and set(np.unique(cells).tolist()) == {-1, 1}:
        warn(
            "y holds only -1 and 1, so both are taken as classes, and no row as unlabelled. "
            "If -1 means no label, label some rows of another class."
        )
        positions, labels = np.arange(n_rows), read_labels(cells, n_rows)
    else:
        positions, labels = read_partial_labels(cells, n_rows)
    codes = np.full(n_rows, -1)
    classes, codes[positions] = np.unique(labels, return_inverse=True)
    return classes, codes


def read_classes_among(y: Any, n_rows: int) -> tuple[Indices, HostArray, Indices]:
    """Return the labelled rows, their classes and their codes, for what needs no pool.

    If y has no other gap, -1 is a class wherever it is one to a supervised estimator.
    """
    cells = _read_cells_with_gaps(y, n_rows, "y")
    positions, labels = _without_gaps(cells, "y", keeps_minus_one=True)
    if len(labels) < n_rows or not is_minus_one_a_class(*np.unique(labels, return_counts=True)):
        positions, labels = read_partial_labels(cells, n_rows)
        classes, codes = np.unique(labels, return_inverse=True)
        require_two_classes(classes)
        return positions, classes, codes
    return positions, *read_classes(labels, None)


def read_known_labels(
    y: Any, n_rows: int, classes: HostArray, name: str = "y"
) -> tuple[Indices, HostArray]:
    """`read_partial_labels` beside known classes, of which -1 may be one. It gives no warning."""
    cells = _read_cells_with_gaps(y, n_rows, name)
    return _without_gaps(cells, name, keeps_minus_one=bool(are_minus_one(classes).any()))


def refuse_skipped(rows: Indices, job: str) -> None:
    """Refuse a random sample in which these rows, if any, were left without a label."""
    if len(rows):
        raise ValueError(
            f"Rows {format_labels(rows)} have no label. To skip a row voids the {job}, as hard "
            "rows are the ones skipped. If no class fits, give any unused label of the same type, "
            "other than -1: it counts as an error."
        )


def warn_if_gaps_were_encoded(classes: HostArray, codes: Indices) -> None:
    """Warn if a pool looks as it does after `~sklearn.preprocessing.LabelEncoder`."""
    if codes.min() < 0 or len(classes) < 3 or classes.tolist() != list(range(len(classes))):
        return
    counts = np.bincount(codes)
    if 2 * counts[0] > len(codes) or counts[0] > 3 * counts[1:].max():
        warn(
            f"y has no unlabelled row, and {counts[0]:,} of its {len(codes):,} rows are of the "
            "class 0. VotingClassifier, StackingClassifier and cross_val_predict for probabilities "
            "turn -1 into that class, so they cannot take a pool. If 0 is a real class, use "
            "FewShotClassifier, which gives the same model."
        )


def _read_cells_with_gaps(y: Any, n_rows: int, name: str) -> HostArray:
    if y is None:
        raise ValueError(f"This requires {name} to be passed, but the target {name} is None.")
    cells = read_cells(y, n_rows, name, SEVERAL_LABELS)
    if cells.dtype.kind == "f" and hasattr(y, "to_list") and np.isnan(cells).any():
        return read_cells(y.to_list(), n_rows, name)  # NumPy makes floats of integers with gaps
    return cells


def _without_gaps(
    cells: HostArray, name: str, *, keeps_minus_one: bool = False
) -> tuple[Indices, HostArray]:
    is_gap = _are_gaps(cells)
    if keeps_minus_one:
        is_gap[is_gap] = ~_are_marked(cells[is_gap])
    positions = np.flatnonzero(~is_gap)
    if len(positions) == 0:
        return positions, np.zeros(0, np.intp)
    return positions, read_labels(cells[positions], None, name=name)


def _warn_if_a_class_may_be_a_gap(
    classes: HostArray, counts: Indices, n_rows: int, name: str
) -> None:
    commonest = classes.tolist()[counts.argmax()]
    text = commonest.decode("latin-1") if isinstance(commonest, bytes) else str(commonest)
    if 2 * counts.max() > n_rows and caseless(text) in _OFTEN_GAPS:
        warn(
            f"Most of {name} is {commonest!r}, which is taken as a class. If it means no "
            "label, use None or -1 (in a dtype that can hold it)."
        )


def _warn_if_a_gap_may_be_a_class(classes: HostArray, gaps: HostArray, name: str) -> None:
    """-1 may be a point on a scale, if that goes lower, or if gaps have another mark too."""
    numerals = {clean(str(label)) for label in classes.tolist()}
    if all(numeral.removeprefix("-").isdigit() for numeral in numerals):
        is_marked = _are_marked(gaps)
        if is_marked.any() and ("-2" in numerals or not is_marked.all()):
            warn(
                f"-1 in {name} is taken to mean no label. If it is a class, rename it. If not, "
                "mark all unlabelled rows in one way."
            )


def _are_gaps(cells: HostArray) -> Mask:
    if cells.dtype.kind in "OSUT":
        values, text = cells.tolist(), (str, bytes)
        texts = {cell for cell in values if isinstance(cell, text)}
        gaps = {cell for cell in texts if not clean(cell) or clean(cell) in _GAPS_AS_TEXT}
        return np.array([c in gaps if isinstance(c, text) else _is_gap(c) for c in values], bool)
    is_nan = cells != cells
    return np.asarray(is_nan | (cells == -1) if cells.dtype.kind in "if" else is_nan)


def _is_gap(cell: Any) -> bool:
    return is_missing(cell) or (isinstance(cell, Real) and cell == -1)


def _are_marked(gaps: HostArray) -> Mask:
    """Tell which gaps are -1, and not blank or missing."""
    if gaps.dtype.kind in "OSUT":
        return np.array([clean(str(gap)) == "-1" for gap in gaps.tolist()], bool)
    return np.asarray(gaps == gaps)
