"""The effective rank of a representation."""

import math
import operator
from typing import Any

import numpy as np

from .._base.entry_point import entry_point
from .._blocks.memory import block_bytes, require_memory
from .._blocks.products import second_moments
from .._blocks.rows import Rows, Table
from .._input.matrix import read_matrix
from ..backends import HOST, Array, Backend, move

# Wide rows are read in bands of columns, each as large as so many blocks.
_BLOCKS_PER_BAND = 8


@entry_point
def effective_rank(X: Any, *, backend: str | Backend = "auto") -> float:
    """Return RankMe: the exponential of the entropy of the normalised singular values of X.

    It counts the directions that a representation uses, with no labels. So it shows dimensional
    collapse, and ranks the checkpoints or settings of one way of training. It cannot tell signal
    from noise: pure noise, or whitened rows, get nearly the highest value.

    Parameters
    ----------
    X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
        It is not centred, as in the paper. Compare matrices of equally many rows, and take
        several times more rows than columns.
    backend : {"auto", "numpy", "cupy", "torch"} or Backend, default="auto"

    Returns
    -------
    float
        From 1 to ``min(n_samples, n_features)``; 0 if X is all zeros.

    See Also
    --------
    compare_representations : A ranking from a few labels.

    References
    ----------
    Garrido, Balestriero, Najman and LeCun, *RankMe: Assessing the Downstream Performance of
    Pretrained Self-Supervised Representations by Their Rank*, arXiv:2210.02885.

    Examples
    --------
    >>> from skdircol.metrics import effective_rank
    >>> round(effective_rank([[1, 0, 0], [0, 1, 0]]), 6)
    2.0
    """
    table = read_matrix(X, backend)
    squares = move(table.backend.xp.linalg.eigvalsh(_smaller_gram(table)), HOST)
    # The square root would turn rounding into singular values that count.
    singular = np.sqrt(squares[squares > 16 * np.finfo(squares.dtype).eps * squares.max()])
    if len(singular) == 0:
        return 0.0
    shares = singular / singular.sum()
    return math.exp(-float(shares @ np.log(shares)))


def _smaller_gram(table: Table) -> Array:
    """Return ``XᵀX`` or, for local rows that are fewer than the columns, ``X Xᵀ``."""
    backend, (n_rows, d) = table.backend, table.shape
    side = min(n_rows, d) if isinstance(table, Rows) else d
    job = f"The {side:,} x {side:,} Gram matrix of X"
    n_blocks = 1 if side == d else _BLOCKS_PER_BAND
    n_bytes = 32.0 * side**2 + 3 * n_blocks * block_bytes(backend, n_rows * d // n_blocks)
    require_memory(backend, n_bytes, job, "Pass a sample of the rows, not as a Dask array.")
    if side == d or not isinstance(table, Rows):
        return move(table.reduce(second_moments, operator.add), backend)
    width, gram = max(1, n_blocks * backend.block_size // n_rows), backend.zeros((n_rows, n_rows))
    with np.errstate(all="ignore"):
        for start in range(0, d, width):
            band = table.band(slice(start, min(start + width, d))).take(np.arange(n_rows))
            gram += backend.gram(backend.asarray(band, backend.float64).T)
    table.require_finite(gram)
    return gram
