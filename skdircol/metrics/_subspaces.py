"""The distance between two subspaces."""

from typing import Any

import numpy as np

from .._base.entry_point import entry_point
from .._blocks.memory import require_memory
from .._blocks.rows import rounding_unit
from .._blocks.subspaces import column_basis
from .._input.matrix import read_local_matrix
from ..backends import Array, backend_of, move


@entry_point
def subspace_distance(A: Any, B: Any) -> float:
    """Return the sine of the largest principal angle between the spans of two sets of rows.

    Parameters
    ----------
    A, B : array-like of shape (n_rows, n_features)
        Such as ``components_``. The rows need not be orthonormal. If the spans differ in
        dimension, the smaller is compared with its best match inside the larger.

    Returns
    -------
    float
        From 0, if one span holds the other, to 1.

    See Also
    --------
    scipy.linalg.subspace_angles : All principal angles, between spans of columns.

    Examples
    --------
    >>> from skdircol.metrics import subspace_distance
    >>> round(subspace_distance([[1, 0]], [[1, 1]]), 4)
    0.7071
    """
    first, second = _basis(A, "A"), _basis(B, "B")
    if first.shape[0] != second.shape[0]:
        raise ValueError(
            f"A and B must have the same number of columns; got {first.shape[0]} and "
            f"{second.shape[0]}. Each row is one direction."
        )
    backend = backend_of(first)
    small, large = sorted((first, move(second, backend, first.dtype)), key=lambda Q: Q.shape[1])
    # From the residual, since 1 - cos² loses small angles.
    return min(float(backend.xp.linalg.svdvals(small - large @ (large.T @ small))[0]), 1.0)


def _basis(A: Any, name: str) -> Array:
    rows = read_local_matrix(A, "subspace_distance", name=name)
    backend, (n_rows, n_features) = rows.backend, rows.shape
    require_memory(
        backend,
        48.0 * n_rows * n_features,
        f"A dense basis of the {n_rows:,} rows and {n_features:,} columns of {name}",
        "Pass fewer rows, or drop the empty columns.",
    )
    with backend.active():  # A and B may be on two devices
        rows.check_values()
        directions = backend.asarray(rows.take(np.arange(n_rows)), backend.float64)
        lengths = backend.xp.linalg.vector_norm(directions, axis=1, keepdims=True)
        unit_rows = directions / backend.xp.where(lengths > 0, lengths, 1.0)
        basis = column_basis(unit_rows.T, 64 * rounding_unit(rows))
    if basis.shape[1] == 0:
        raise ValueError(f"{name} is all zeros, so it spans nothing.")
    return basis
