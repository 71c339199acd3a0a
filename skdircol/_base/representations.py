"""Several matrices of the same rows, by name."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeAlias

from .._input.containers import column_names, named_columns
from .._input.indexes import check_order, index_of

Representations: TypeAlias = Mapping[Any, Any] | Iterable[tuple[Any, Any]]


def read_representations(representations: Any, for_one: str) -> Iterator[tuple[Any, Any]]:
    """Yield each name with its matrix. ``for_one`` tells a user with a single matrix what to do."""
    wanted = "representations must be a dict of matrices by name, or (name, X) pairs."
    if hasattr(representations, "shape") or not isinstance(representations, Iterable):
        raise ValueError(f"{wanted} For one matrix, {for_one}.")
    entries = representations.items() if isinstance(representations, Mapping) else representations
    first: dict[str, Any] = {}  # the index of the first frame
    for entry in entries:
        if not isinstance(entry, tuple | list) or len(entry) != 2:
            raise ValueError(f"{wanted} Got an entry of type {type(entry).__name__}.")
        if (index := index_of(entry[1])) is not None:
            own = {f"representations[{entry[0]!r}]": index}
            check_order(first | own)
            first = first or own
        yield entry[0], entry[1]


def read_labelings(y: Any) -> Mapping[Any, Any]:
    """Return the labelings by name: those of a dict or a frame, or else one that is called "y"."""
    if isinstance(y, Mapping):
        return y
    return {"y": y} if column_names(y) is None else dict(named_columns(y))
