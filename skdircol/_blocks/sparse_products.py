"""Products of a sparse matrix with dense ones, where those live."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..backends import Array, Indices, backend_of
from .groups import plan_stacks

# Rows with down to this share of the fullest one's entries are padded to share its stack.
_LEAST_FILL = 0.5


def multiplier(matrix: Any, like: Array) -> Callable[[Array], Array]:
    """Return ``A -> matrix @ A``, for arrays with the device, dtype and width of ``like``.

    ``matrix`` is a CSR matrix on the host, with no empty row. The array API has no sparse product,
    so a device gathers the rows that each entry names, in stacks of one height.
    """
    if isinstance(like, np.ndarray):
        product: Callable[[Array], Array] = matrix.astype(like.dtype).__matmul__
        return product
    backend, sizes = backend_of(like), np.diff(matrix.indptr)
    most_entries = max(backend.block_size // like.shape[1], int(sizes.max()))
    plan = plan_stacks(
        np.repeat(np.arange(len(sizes)), sizes), most_entries, len(sizes), _LEAST_FILL
    )
    stacks = []
    for rows, entries in plan:
        is_entry = np.arange(entries.shape[1]) < sizes[rows, None]
        weights = backend.asarray((matrix.data[entries] * is_entry)[:, None, :], like.dtype)
        stacks.append((weights, backend.asarray(matrix.indices[entries.ravel()].astype(np.intp))))
    places: Indices = np.argsort(np.concatenate([rows for rows, _ in plan]))
    return partial(_gathered_product, stacks, backend.asarray(places))


def _gathered_product(stacks: list[tuple[Array, Array]], places: Array, A: Array) -> Array:
    xp, parts = backend_of(A).xp, []
    for weights, columns in stacks:
        gathered = xp.reshape(xp.take(A, columns, axis=0), (weights.shape[0], -1, A.shape[1]))
        parts.append((weights @ gathered)[:, 0, :])
    return xp.take(xp.concat(parts), places, axis=0)
