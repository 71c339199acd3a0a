"""Class labels as ONNX has them: 64-bit integers or strings."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._input.labels import format_labels
from ..backends import HOST, move


@dataclass(frozen=True)
class Labels:
    """``no_label`` is no class, and is given to a row that is not finite."""

    classes: list[Any]
    no_label: int | str
    dtype: Any

    @classmethod
    def of(cls, classifier: Any) -> Self:
        found = move(classifier.classes_, HOST)
        # An array of objects may hold NumPy's own scalars.
        classes = [np.asarray(label).item() for label in found]
        if all(isinstance(label, str) for label in classes):
            longer_than_any = "?" * (max(map(len, classes)) + 1)
            return cls(classes, longer_than_any if "" in classes else "", np.str_)
        if found.dtype.kind not in "mM" and all(map(_is_integer, classes)):
            classes = list(map(int, classes))
            return cls(classes, min(0, *classes) - 1, np.int64)
        raise ValueError(
            f"ONNX labels are strings or 64-bit integers, and the classes are "
            f"{format_labels(found)}. Fit on labels of either kind, such as y.astype(str)."
        )


def _is_integer(label: Any) -> bool:
    return isinstance(label, int | float) and abs(label) < 2**63 and label % 1 == 0
