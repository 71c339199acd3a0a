"""Labels, ids and weights: one value a row, always handled on the host."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from numbers import Real
from typing import Any

import array_api_compat
import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import DataConversionWarning

from ..backends._base import Indices
from ..backends._select import HOST, move


def read_labels(y: Any, n_rows: int | None, *, name: str = "y", ids: bool = False) -> NDArray[Any]:
    """Return discrete labels as a 1-D array. ``ids`` may be any floats, and not just whole ones."""
    if y is None:
        raise ValueError(f"This requires {name} to be passed, but the target {name} is None.")
    labels = _read_column(y, n_rows, name)
    if labels.dtype.kind == "O":
        labels = _from_objects(labels, name)
    if labels.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} must hold labels.")
    if labels.dtype.kind == "f":
        if not np.all(np.isfinite(labels)):
            raise ValueError(f"Input {name} contains NaN or infinity. Drop the unlabelled rows.")
        if not ids and np.any(labels != np.floor(labels)):
            raise ValueError(f"Unknown label type: {name} is continuous, and must hold classes.")
    return labels


def read_classes(y: Any, n_rows: int | None, *, name: str = "y") -> tuple[NDArray[Any], Indices]:
    """Return the sorted classes, of which there must be two, and the code of each row."""
    classes, codes = np.unique(read_labels(y, n_rows, name=name), return_inverse=True)
    if len(classes) < 2:
        raise ValueError(f"{name} has {len(classes)} class, and at least 2 classes are needed.")
    return classes, codes


def read_weights(sample_weight: Any, n_rows: int) -> NDArray[np.float64] | None:
    if sample_weight is None:
        return None
    weights = _read_column(sample_weight, n_rows, "sample_weight")
    valid = weights.dtype.kind in "biuf" and np.all((weights >= 0) & np.isfinite(weights))
    if not valid or not weights.any():
        raise ValueError("sample_weight must be finite numbers, none negative and not all zero.")
    scaled: NDArray[np.float64] = weights / np.mean(weights, dtype=np.float64)
    return scaled


def positions_in(classes: NDArray[Any], labels: NDArray[Any]) -> Indices:
    """Return where each label is in ``classes``, in any order, or -1 if it is not there."""
    distinct, codes = np.unique(labels, return_inverse=True)
    lookup = {label: position for position, label in enumerate(classes.tolist())}
    return np.array([lookup.get(label, -1) for label in distinct.tolist()], np.intp)[codes]


def by_first_appearance(labels: NDArray[Any]) -> tuple[NDArray[Any], Indices]:
    """Return the distinct labels, and each row's code, in an order that their names do not set."""
    distinct, first, codes = np.unique(labels, return_index=True, return_inverse=True)
    order = np.argsort(first)
    return distinct[order], np.argsort(order)[codes]


def with_new_labels(known: NDArray[Any], labels: NDArray[Any]) -> NDArray[Any]:
    """Return ``known`` followed by the labels that it lacks, in order of first appearance."""
    new = labels[positions_in(known, labels) < 0]
    if len(new) == 0:
        return known
    if len(known) and (known.dtype.kind in "biuf") != (new.dtype.kind in "biuf"):
        raise ValueError(
            f"y mixes strings and numbers: earlier labels were like {known[:1].tolist()[0]!r}, "
            f"and these are like {new[:1].tolist()[0]!r}."
        )
    new, _ = by_first_appearance(new)
    return np.concatenate([known, new]) if len(known) else new


def format_labels(labels: NDArray[Any]) -> str:
    """List a few labels for a message."""
    shown = ", ".join(map(repr, labels[:5].tolist()))
    return shown if len(labels) <= 5 else f"{shown} and {len(labels) - 5:,} more"


def shown_names(classes: Any, class_names: Any) -> list[Any]:
    """Return what to show for each class, given names in their order or by label."""
    labels: list[Any] = move(classes, HOST).tolist()
    if class_names is None:
        return labels
    if isinstance(class_names, Mapping):
        return [class_names.get(label, label) for label in labels]
    if len(class_names) != len(labels):
        raise ValueError(f"class_names has {len(class_names)} names for {len(labels)} classes.")
    return list(np.asarray(class_names).tolist())


def _read_column(values: Any, n_rows: int | None, name: str) -> NDArray[Any]:
    if array_api_compat.is_dask_array(values):
        values = values.compute()
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has masked values. Drop those rows.")
    column: NDArray[Any] = move(values, HOST)
    if column.dtype.kind == "U" and isinstance(values, list | tuple):
        _from_objects(np.array(values, dtype=object).ravel(), name)  # NumPy turns 1 into "1"
    if column.ndim == 2 and column.shape[1] == 1:
        warnings.warn(
            f"A column-vector {name} was passed when a 1d array was expected. Pass {name}.ravel().",
            DataConversionWarning,
            stacklevel=4,
        )
        column = column[:, 0]
    if column.ndim != 1:
        raise ValueError(f"{name} should be a 1d array, one value a row; got shape {column.shape}.")
    if n_rows is not None and len(column) != n_rows:
        raise ValueError(
            f"X and {name} have inconsistent numbers of samples: {n_rows} and {len(column)}."
        )
    return column


def _from_objects(labels: NDArray[Any], name: str) -> NDArray[Any]:
    kinds = set(map(type, labels))
    if all(issubclass(kind, str) for kind in kinds):
        return labels
    if all(issubclass(kind, Real | np.bool_) for kind in kinds):
        return np.array(labels.tolist())
    raise ValueError(
        f"Unknown label type: {name} must be all strings or all numbers, with none missing; it "
        f"holds {', '.join(sorted(kind.__name__ for kind in kinds))}."
    )
