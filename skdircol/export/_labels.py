"""Class labels as ONNX has them: 64-bit integers or strings."""

from typing import Any

import numpy as np

from .._input.labels import format_labels
from .._tags.classifier import MultiLabelClassifier
from ..backends import HOST, HostArray, move


def onnx_classes(classifier: Any) -> HostArray:
    """Return ``classes_`` as an array of strings or of 64-bit integers."""
    found = move(classifier.classes_, HOST)
    # An array of objects may hold NumPy's own scalars.
    classes = [np.asarray(label).item() for label in found]
    if all(isinstance(label, str) for label in classes):
        return np.array(classes, np.str_)
    if found.dtype.kind not in "mM" and all(map(_is_integer, classes)):
        return np.array(classes, np.int64)
    raise ValueError(
        f"ONNX labels are strings or 64-bit integers, and the classes are "
        f"{format_labels(found)}. Fit on labels of either kind, such as y.astype(str)."
    )


def no_label(classifier: Any) -> int | str:
    """Return a value that is no class, for a row that is not finite."""
    if isinstance(classifier, MultiLabelClassifier):
        return -1
    classes = onnx_classes(classifier)
    if classes.dtype == np.int64:
        return int(classes.min(initial=0)) - 1
    longer_than_any = "?" * (max(map(len, classes)) + 1)
    return longer_than_any if "" in classes else ""


def _is_integer(label: Any) -> bool:
    return isinstance(label, int | float) and abs(label) < 2**63 and label % 1 == 0
