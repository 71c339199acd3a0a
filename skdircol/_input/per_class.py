"""Arguments with one value for each class: in the order of the classes, or by label."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..backends import HOST, HostArray, move
from .containers import is_cudf
from .indexes import is_default
from .labels import check_label_type, format_labels, positions_in, read_labels


def by_label(values: Any) -> tuple[Any, HostArray] | None:
    """Return the labels and the values of a dict or a Series; None for anything else."""
    if isinstance(values, Mapping):
        # NumPy does not know pandas' timestamps.
        keys = [key.to_numpy() if hasattr(key, "to_numpy") else key for key in values]
        return keys, np.asarray(list(values.values()))
    values = values.to_pandas() if is_cudf(values) else values
    if hasattr(getattr(values, "index", None), "get_level_values"):
        return values.index.get_level_values(0), np.asarray(values.tolist())
    return None


def read_per_class(values: Any, classes: HostArray, name: str) -> HostArray:
    """Return a dict or a Series in the order of ``classes``, and anything else as it is.

    Labels that are not classes are passed over, since a fold or a batch may lack some.
    """
    labelled = by_label(values)
    if labelled is None:
        return np.asarray(move(values, HOST))
    keys, given = labelled
    if is_unlabelled_series(values, classes):
        return given
    places = positions_in(read_keys(keys, classes, name), classes)
    if np.any(places < 0):
        raise ValueError(
            f"{name} is read by label, and has no value for {format_labels(classes[places < 0])}."
        )
    return given[places]


def read_keys(keys: Any, classes: HostArray, name: str) -> HostArray:
    """Return the labels of a dict or a Series, which must be distinct and like the classes."""
    labels = read_labels(keys, None, name=f"the labels of {name}", ids=True)
    check_label_type(classes, labels, f"{name} is read by label, and its index")
    if len(np.unique(labels)) < len(labels):
        raise ValueError(f"{name} is read by label, and its index has a label twice.")
    return labels


def is_unlabelled_series(values: Any, classes: HostArray) -> bool:
    """Tell whether a Series has pandas' default index, which cannot be these classes' labels."""
    positions = list(range(len(classes)))
    index: Any = getattr(values, "index", None)
    return is_default(index) and len(index) == len(positions) and classes.tolist() != positions


def in_label_order(values: Any) -> Any:
    """Sort a dict or a Series by label, as classes are, where their labels are not known."""
    labelled = by_label(values)
    return values if labelled is None else labelled[1][np.argsort(labelled[0], kind="stable")]


def shown_names(classes: Any, class_names: Any) -> list[Any]:
    """Return what to show for each class. One that a dict or a Series lacks shows its label."""
    classes = move(classes, HOST)
    if class_names is None:
        return list(classes.tolist())
    labelled = by_label(class_names)
    if labelled is not None and not is_unlabelled_series(class_names, classes):
        names = dict(
            class_names.items()
            if isinstance(class_names, Mapping)
            else zip(labelled[0], labelled[1].tolist(), strict=True)
        )
        return [names.get(label, label) for label in classes.tolist()]
    if len(class_names) != len(classes):
        raise ValueError(f"class_names has {len(class_names)} names for {len(classes)} classes.")
    return list(np.asarray(class_names).tolist())
