"""Pandas arguments whose rows are those of X in another order."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from .containers import is_cudf
from .warn import warn


def check_index(**arguments: Any) -> None:
    """Warn of each argument whose index is that of the first indexed one, reordered."""
    first: tuple[str, Any] | None = None
    for name, value in arguments.items():
        if (index := _index_of(value)) is None:
            continue
        if first is None:
            first = name, index
        elif _is_reordered(first[1], index):
            warn(
                f"{name} has the index of {first[0]} in another order, and rows are matched by "
                f"position. To match them by index, pass {name}.loc[{first[0]}.index]. If the "
                f"positions are right, pass {name}.to_numpy()."
            )


def _index_of(value: Any) -> Any:
    if value is None or isinstance(value, np.ndarray):
        return None
    pandas = sys.modules.get("pandas")
    if pandas is not None and isinstance(value, pandas.DataFrame | pandas.Series):
        return value.index
    if is_cudf(value) and hasattr(value, "index"):
        return value.index.to_pandas()
    return None


def _is_reordered(first: Any, second: Any) -> bool:
    if len(first) != len(second) or first.nlevels != second.nlevels or first.equals(second):
        return False
    return bool(first.isin(second).all() and second.isin(first).all())
