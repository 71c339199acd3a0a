"""Bases of subspaces, and the rule that fixes their signs."""

from ..backends import Array, Backend, backend_of


def fixed_signs(columns: Array) -> Array:
    """Return, for each column, the sign that makes its largest entry positive.

    The first entry within 0.1% of the largest decides, so rounding cannot break a tie.
    """
    backend = backend_of(columns)
    xp, sizes = backend.xp, backend.xp.abs(columns)
    first = xp.argmax(xp.astype(sizes >= 0.999 * xp.max(sizes, axis=0), xp.int8), axis=0)
    is_first = xp.arange(columns.shape[0], device=backend.device)[:, None] == first
    leading = xp.sum(xp.where(is_first, columns, 0.0), axis=0)
    return xp.where(leading < 0, -1.0, xp.ones_like(leading))


def column_basis(A: Array, tolerance: float, floor: float = 0.0) -> Array:
    """Return orthonormal columns for the singular values above ``tolerance`` of the largest."""
    xp = backend_of(A).xp
    left, values, _ = xp.linalg.svd(A, full_matrices=False)
    return left[:, : int(xp.count_nonzero(values > tolerance * values[0] + floor))]


def orthonormalised(backend: Backend, columns: Array, inner: Array) -> Array:
    """Apply Gram-Schmidt, in order, to columns whose inner products are ``inner``."""
    xp = backend.xp
    scales = xp.linalg.diagonal(inner) ** -0.5
    factor = backend.cholesky(inner * scales[:, None] * scales[None, :])
    return columns @ backend.asarray(xp.linalg.inv(factor).T * scales[:, None], columns.dtype)
