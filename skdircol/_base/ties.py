"""Which rows of any input are not independent: copies, and the rows of one group."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._dependence.copies import Copies
from .._input.containers import column_names, named_columns
from .._input.matrix import read_matrix
from .._input.warn import warn
from ..backends import HostArray, Indices

# Real data has a few copies. Up to this share of the rows, they hardly change a count.
TOLERATED_COPIES = 0.05
COUNTED_ONCE = " Copies of a row count once, as do the rows of a group."
# A column with more distinct texts than this holds messages or ids, and not categories.
_MOST_CATEGORIES = 20


@dataclass(frozen=True)
class Ties:
    """``originals`` has the first row that each is a copy of; ``groups`` the user's ids, if any.

    ``keys`` put the rows in an order that depends on their values alone.
    """

    originals: Indices
    groups: Indices | None
    keys: HostArray

    @classmethod
    def of(cls, X: Any, codes: Indices, groups: Indices | None = None) -> Self:
        copies = _copies_in(X, codes)
        if copies is None or copies.are_all_equal:
            return cls(np.arange(len(codes)), groups, np.arange(len(codes)))
        if groups is None and copies.is_clumped:
            warn_of_clumps("Most rows of X", "the result is too good")
        return cls(copies.groups, groups, copies.points[:, 0].copy())

    @property
    def units(self) -> Indices:
        """Number the sets of rows that go out together. A copy follows its original."""
        ids = self.originals if self.groups is None else self.groups[self.originals]
        return np.unique(ids, return_inverse=True)[1]

    def samples(self, rows: Indices | None = None) -> list[Indices]:
        """Return the one or two ways to count these rows as i.i.d. A promise must hold for both.

        A random row stands for each group. Copies may be independent, as a common message is in
        real traffic, or may have been made. Nothing tells which, so the second way drops them.
        """
        rows = np.arange(len(self.originals)) if rows is None else rows
        if self.groups is not None:
            shuffled = np.random.default_rng(0).permutation(rows)
            rows = _first_of_each(shuffled, self.groups)
        distinct = _first_of_each(rows, self.originals)
        return [rows] if len(distinct) >= (1 - TOLERATED_COPIES) * len(rows) else [rows, distinct]

    def samples_beside(self, training: Indices, held_out: Indices) -> list[Indices]:
        """Return `samples` of held-out rows. No row of the last is a copy of a training row."""
        samples = self.samples(held_out)
        if self.groups is not None:
            is_new = ~np.isin(self.originals[samples[-1]], self.originals[training])
            return [samples[0], samples[-1][is_new]]
        # The split keeps copies together, so a common message would be missing from the traffic if
        # it went to training. Its other copies stand in for it.
        repeats = np.setdiff1d(training, _first_of_each(training, self.originals))
        return [np.union1d(samples[0], repeats), samples[-1]]


def warn_of_clumps(rows: str, harm: str) -> None:
    warn(
        f"{rows} lie in small, tight clumps. If they are augmented, oversampled or repeated "
        f"measurements, {harm}: pass groups, with one id for the rows of one thing, or keep one "
        "row of each."
    )


def _first_of_each(rows: Indices, ids: Indices) -> Indices:
    return np.sort(rows[np.unique(ids[rows], return_index=True)[1]])


def _copies_in(X: Any, codes: Indices) -> Copies | None:
    """Return None for input that only the user's own estimator can read."""
    for as_matrix in _flattened, _cells_as_numbers:
        try:
            return Copies.of(read_matrix(as_matrix(X), for_fit=False), codes)
        except (TypeError, ValueError):
            continue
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
