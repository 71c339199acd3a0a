"""The host backend."""

import threading
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import numpy as np
import scipy.linalg
from threadpoolctl import ThreadpoolController

from ._base import Array, Backend, Indices
from ._piles import largest_by_piles

_PILE_DEPTH = 16


class NumpyBackend(Backend):
    """Compute on the host, through NumPy's BLAS and LAPACK.

    See Also
    --------
    Backend : The primitives, and how to replace one.
    """

    xp = np
    float64 = np.float64

    def __init__(self) -> None:
        super().__init__(np, "cpu")

    def holds(self, A: Array) -> bool:
        return isinstance(A, np.ndarray | np.generic)

    def asarray(self, A: Array, dtype: Any = None) -> Array:
        return np.asarray(A, dtype=dtype)

    def take(self, A: Array, rows: Indices) -> Array:
        # np.take is faster, but would first copy all of an array that is not in C order.
        if A.flags.c_contiguous and A.flags.aligned:
            return A.take(rows, axis=0)
        return np.ascontiguousarray(A[rows])

    def add_rows(self, total: Array, rows: Indices, values: Array) -> None:
        total[rows] += values

    def set_products(self, total: Array, rows: Indices, A: Array, B: Array) -> None:
        if A.shape[2] * B.shape[2] <= 4096:
            total[rows] = A.mT @ B
            return
        for row, a, b in zip(rows, A, B, strict=True):
            np.matmul(a.T, b, out=total[row])

    def triangular_factor(self, A: Array) -> Array:
        return np.linalg.qr(A, mode="r")

    def inverse_cholesky(self, S: Array) -> Array:
        # LAPACK works in place on the transpose, which is the same matrix in its own order.
        with _scipy_threads(len(S)):
            root = scipy.linalg.cholesky(S.T, overwrite_a=True, check_finite=False)
            return scipy.linalg.get_lapack_funcs("trtri", (root,))(root, overwrite_c=True)[0]

    def top_eigenpairs(self, S: Array, k: int) -> tuple[Array, Array]:
        n = len(S)
        # Only SciPy can solve for a few pairs, which pays on all but small problems.
        if n > 128 and 4 * k < n:
            values, vectors = _scipy_eigh(S, subset_by_index=(n - k, n - 1))
            if len(values) == k:  # LAPACK can return fewer from a tight cluster
                return values[::-1], np.ascontiguousarray(vectors[:, ::-1])
        if S.dtype == np.float32:  # NumPy would solve it in float64
            values, vectors = _scipy_eigh(S, driver="evd")
        else:
            values, vectors = np.linalg.eigh(S)
        return values[::-1][:k], np.ascontiguousarray(vectors[:, ::-1][:, :k])

    def largest(self, A: Array, k: int) -> Array:
        if A.shape[1] // _PILE_DEPTH < 4 * k:
            return np.argpartition(A, -k, axis=1)[:, -k:].copy()
        return largest_by_piles(np, A, k, _PILE_DEPTH, self.largest)


@cache
def thread_pools() -> Any:
    """Return the libraries whose thread limit is ours too.

    Apple's Accelerate has no limit that threadpoolctl can read, so scikit-learn's OpenMP stands in.
    """
    loaded = ThreadpoolController()
    return loaded.select(user_api="blas") or loaded.select(user_api="openmp")


def serial_blas() -> AbstractContextManager[Any]:
    """Limit BLAS to one thread. That may bind the whole process, so only its main thread may."""
    is_main = threading.current_thread() is threading.main_thread()
    return thread_pools().limit(limits=1) if is_main else nullcontext()


def _scipy_threads(n: int) -> AbstractContextManager[Any]:
    """At these sizes threads gain little, and would go on spinning against NumPy's afterwards."""
    return serial_blas() if 128 < n <= 1024 else nullcontext()


def _scipy_eigh(S: Array, **options: Any) -> Any:
    with _scipy_threads(len(S)):
        return scipy.linalg.eigh(S, **options)
