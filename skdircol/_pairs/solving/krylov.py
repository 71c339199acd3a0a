"""The largest eigenpairs of a symmetric operator, in few passes over the data.

SciPy's solvers take host arrays only, and ARPACK reads the data once for every vector.
"""

from collections.abc import Callable

import numpy as np

from ...backends import Array, Backend

_STEPS_PER_RESTART = 6
_MOST_PROJECTIONS = 5


def krylov_eigenpairs(
    apply: Callable[[Array], Array],
    backend: Backend,
    size: int,
    k: int,
    rng: np.random.Generator,
    *,
    tolerance: float,
    max_restarts: int | None,
) -> tuple[Array, Array, bool]:
    """Run block Lanczos with thick restarts, and tell whether it converged.

    With ``max_restarts=None`` it takes about 2k products in narrow blocks. That finds the
    eigenvalues that stand out from the rest, and only a rough basis for the others.
    """
    xp = backend.xp
    if max_restarts is None:
        width, most = min(size, max(16, k // 6)), min(size, 3 * k // 2 + 64)
        kept, max_restarts = k, 0
    else:
        width = min(size, max(8, min(k + 4, 64), k // 4))
        kept = min(size, k + width // 2)
        most = min(size, kept + _STEPS_PER_RESTART * width)
    basis, images, used = backend.zeros((size, most)), backend.zeros((size, most)), 0
    block = backend.asarray(rng.standard_normal((size, width)))
    for _ in range(max_restarts + 1):
        while used < most and (used + width <= most or most == size):
            block = _new_directions(
                backend, block[:, : min(width, most - used)], basis[:, :used], rng
            )
            new = slice(used, used + block.shape[1])
            basis[:, new], block = block, apply(block)
            images[:, new], used = block, new.stop
        known = basis[:, :used]
        block = block - known @ (known.T @ block)
        projected = known.T @ images[:, :used]
        values, rotation = backend.top_eigenpairs((projected + projected.T) / 2, kept)
        basis[:, :kept], images[:, :kept] = known @ rotation, images[:, :used] @ rotation
        used = kept
        residuals = xp.linalg.vector_norm(images[:, :k] - basis[:, :k] * values[:k], axis=0)
        scale = float(xp.linalg.matrix_norm(projected))
        converged = most == size or float(xp.max(residuals)) <= tolerance * scale
        if converged:
            break
    return values[:k], xp.asarray(basis[:, :k], copy=True), converged


def _new_directions(
    backend: Backend, block: Array, known: Array, rng: np.random.Generator
) -> Array:
    """Orthonormalise a block against ``known``; a trace of noise refills what has run dry."""
    xp = backend.xp
    level = float(xp.finfo(block.dtype).eps) * float(xp.max(xp.abs(block))) or 1.0
    block = block + level * backend.asarray(rng.standard_normal(tuple(block.shape)))
    for n_done in range(_MOST_PROJECTIONS):
        block, factor = xp.linalg.qr(block - known @ (known.T @ block))
        # A column that lost most of its length is mostly rounding, which is not orthogonal yet.
        if n_done and float(xp.min(xp.abs(xp.linalg.diagonal(factor)))) > 0.5:
            break
    return block
