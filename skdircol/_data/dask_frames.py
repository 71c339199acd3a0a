"""A Dask DataFrame, or a Dask Series of vectors, as an array with one block for each partition."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from .containers import as_host_matrix, is_frame


def is_dask_frame(data: Any) -> bool:
    """Tell whether ``data`` is a Dask DataFrame or Series, without importing Dask."""
    return hasattr(type(data), "map_partitions") and hasattr(type(data), "to_delayed")


def frame_as_array(frame: Any, name: str) -> Any:
    """Return a lazy array of the rows. Finding the shapes of its blocks reads the frame once."""
    import dask
    import dask.array

    parts = frame.to_delayed()
    layouts = dask.compute(*(dask.delayed(_layout)(part, name) for part in parts))
    filled = [(part, *layout) for part, layout in zip(parts, layouts, strict=True) if layout]
    if not filled:
        return dask.array.empty((0, 1))
    if len(widths := sorted({shape[1] for _, shape, _ in filled})) > 1:
        raise ValueError(f"The rows of {name} differ in length: from {widths[0]} to {widths[-1]}.")
    dtype = np.result_type(*{dtype for _, _, dtype in filled})
    return dask.array.concatenate(
        [
            dask.array.from_delayed(dask.delayed(_block)(part, name, dtype), shape, dtype)
            for part, shape, _ in filled
        ]
    )


def _layout(part: Any, name: str) -> tuple[tuple[int, ...], Any] | None:
    if len(part) == 0:
        return None
    block = _block(part, name, None)
    return block.shape, block.dtype if block.dtype.kind == "f" else np.dtype(np.float64)


def _block(part: Any, name: str, dtype: Any) -> NDArray[Any]:
    matrix = as_host_matrix(part, name)
    if scipy.sparse.issparse(matrix):
        matrix = matrix.toarray()
    block = np.asarray(matrix.to_numpy() if is_frame(matrix) else matrix, dtype)
    return block
