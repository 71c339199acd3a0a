"""What all records share: they move between backends, and sums add."""

import dataclasses
from typing import Any, TypeVar, cast

import array_api_compat
import numpy as np

from ..backends import Backend, move

R = TypeVar("R")
ON_HOST = {"on_host": True}
STORED_RECORDS: dict[str, type] = {}


def stored(record: type[R]) -> type[R]:
    """Mark a dataclass that estimators keep. Its name and fields are part of the stored format."""
    STORED_RECORDS[record.__name__] = record
    return record


def move_record(record: R, backend: Backend) -> R:
    """Return a record, or a tuple of them, with its arrays on ``backend``.

    Integer NumPy arrays, which are counts, stay on the host, as do fields marked `ON_HOST`.
    """
    value: Any = record
    if isinstance(value, tuple):
        value = tuple(move_record(item, backend) for item in value)
    elif isinstance(value, np.ndarray):
        value = move(value, backend) if value.dtype.kind == "f" else value
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        names = [field.name for field in dataclasses.fields(value) if field.metadata != ON_HOST]
        moved = {name: move_record(getattr(value, name), backend) for name in names}
        value = dataclasses.replace(value, **moved)
    elif not isinstance(value, np.generic) and array_api_compat.is_array_api_obj(value):
        value = move(value, backend)
    return cast(R, value)


def add_sums(first: tuple[Any, ...], second: tuple[Any, ...]) -> tuple[Any, ...]:
    """Merge two tuples of sums."""
    return tuple(a + b for a, b in zip(first, second, strict=True))
