"""Hashes of ids, and of rows that are not all numbers, that are the same in any container."""

from typing import Any

import numpy as np
from sklearn.utils import murmurhash3_32

from .._input.labels import columns_of_ids, read_labels
from .._input.spelling import clean
from ..backends import HostArray
from .fingerprints import shortened

_MIX = np.uint32(0x9E3779B1)


def hash_ids(ids: Any) -> tuple[HostArray, bool]:
    """Return a hash of each row's id, alike for 7, 7.0 and "7", and whether they are 0, 1, 2..."""
    columns = [read_labels(c, None, name="groups", ids=True) for c in columns_of_ids(ids)]
    is_numbering = len(columns) == 1 and np.array_equal(columns[0], np.arange(len(columns[0])))
    return combined([_hash_id_column(column) for column in columns]), is_numbering


def hash_cells(column: HostArray) -> HostArray:
    """Return a hash of each cell of a column of X. Numbers count as in float32."""
    if column.dtype.kind in "biuf":
        with np.errstate(over="ignore"):  # adding 0 turns -0 into 0
            return (np.nan_to_num(column.astype(np.float32)) + 0).view(np.uint32)
    return np.array([murmurhash3_32(key_of(cell), positive=True) for cell in column], np.uint32)


def key_of(cell: Any) -> bytes:
    """Return the bytes of an array or an image, and the text of anything else."""
    has_bytes = hasattr(cell, "tobytes") and not isinstance(cell, np.generic)
    return bytes(cell.tobytes()) if has_bytes else str(cell).encode(errors="replace")


def combined(columns: list[HostArray]) -> HostArray:
    """Return one hash for each row, from those of its columns."""
    hashes = np.zeros(len(columns[0]), np.uint32)
    for column in columns:
        hashes = (hashes ^ (hashes >> 15)) * _MIX + column
    return hashes


def _hash_id_column(column: HostArray) -> HostArray:
    if column.dtype.kind == "M":
        column = column.astype("datetime64[us]").astype(np.int64)
    if column.dtype.kind in "biu":
        return _hash_integers(column.astype(np.int64))
    distinct, codes = np.unique(column, return_inverse=True)
    texts = [clean(str(value)) for value in distinct.tolist()]
    numbers = [int(t) if t.removeprefix("-").isdecimal() and len(t) < 19 else None for t in texts]
    keys = [
        murmurhash3_32(t) + 2**62 if n is None else n for t, n in zip(texts, numbers, strict=True)
    ]
    return _hash_integers(np.array(keys, np.int64))[codes]


def _hash_integers(values: HostArray) -> HostArray:
    return shortened(values.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15))
