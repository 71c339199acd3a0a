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
        # The two views of a pair may well be other rows of one frame.
        if _is_reordered(indexes[first], indexes[name], in_part=not name.endswith("_pos")):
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


def is_default(index: Any) -> bool:
    """Tell whether an index is the one that pandas gives, which names no rows."""
    return type(index).__name__ == "RangeIndex" and (index.start, index.step) == (0, 1)


def _is_reordered(first: Any, second: Any, *, in_part: bool) -> bool:
    """With ``in_part``, it is enough that two indexes that name rows share most of them."""
    if len(first) != len(second) or first.nlevels != second.nlevels or first.equals(second):
        return False
    own, others = first[first.isin(second)], second[second.isin(first)]
    least_share = 0.5 if in_part and not (is_default(first) or is_default(second)) else 1
    return min(len(own), len(others)) >= least_share * len(first) and not own.equals(others)
