"""Rows are matched by position, so pandas indexes must not tell another story."""

import sys
from itertools import combinations
from typing import Any

from .containers import is_cudf


def check_index(**arguments: Any) -> None:
    """Refuse an argument whose index is that of an earlier one, reordered."""
    check_order({name: index_of(value) for name, value in arguments.items()})


def check_order(indexes: dict[str, Any]) -> None:
    """`check_index`, given the `index_of` each argument."""
    indexed = [name for name, index in indexes.items() if index is not None]
    for first, name in combinations(indexed, 2):
        if is_reordered(indexes[first], indexes[name]):
            raise ValueError(
                f"{name} has the index of {first} in another order, and rows are matched by "
                f"position. To match them by index, pass {name}.loc[{first}.index]. If the "
                f"positions are right, pass {name}.to_numpy()."
            )


def index_of(value: Any) -> Any:
    """Return the pandas index of a frame or a column; None for anything else."""
    pandas = sys.modules.get("pandas")
    if pandas is not None and isinstance(value, pandas.DataFrame | pandas.Series):
        return value.index
    if is_cudf(value) and hasattr(value, "index"):
        return value.index.to_pandas()
    return None


def is_reordered(first: Any, second: Any) -> bool:
    if len(first) != len(second) or first.nlevels != second.nlevels or first.equals(second):
        return False
    return bool(first.isin(second).all() and second.isin(first).all())
