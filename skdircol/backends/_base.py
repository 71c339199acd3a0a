"""The backend protocol, with an implementation in the array API standard alone."""

import importlib
import sys
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import Any, TypeAlias

import array_api_compat
import numpy as np
from numpy.typing import NDArray

from ._standard_2023 import Standard2023Adapter

# An array on any backend. The array libraries share no static type.
Array: TypeAlias = Any
HostArray: TypeAlias = NDArray[Any]
Indices: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]


class Backend:
    """The primitives that skdircol needs from an array library.

    As it stands this class serves any library that follows the array API standard, has its
    ``linalg`` extension and lets arrays be written to. Subclass it to replace a primitive with
    a faster one, and pass an instance as ``backend=``.

    Parameters
    ----------
    xp : module
        The array API namespace.
    device : object, optional
        The device to compute on, as ``xp.asarray`` takes it.

    Attributes
    ----------
    block_size : int
        How many values one block of rows holds.

    See Also
    --------
    get_backend : The backend that a ``backend`` parameter selects.

    Examples
    --------
    >>> import numpy as np
    >>> from skdircol import PCAPlus
    >>> from skdircol.backends import Backend
    >>> class EinsumBackend(Backend):
    ...     def gram(self, A):
    ...         return np.einsum("ni,nj->ij", A, A)
    >>> X = np.random.default_rng(0).normal(size=(50, 4))
    >>> PCAPlus(2, backend=EinsumBackend(np)).fit(X, X_pos=X + X[::-1] / 9).components_.shape
    (2, 4)
    """

    block_size: int = 2**20

    def __init__(self, xp: Any, device: Any = None) -> None:
        # A name, unlike a module, survives `clone` and pickle.
        self._namespace: str = xp.__name__
        self.device = device

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._namespace}, device={self.device!r})"

    @property
    def xp(self) -> Any:
        """The array API namespace."""
        xp = sys.modules.get(self._namespace) or importlib.import_module(self._namespace)
        return (
            Standard2023Adapter(xp) if getattr(xp, "__array_api_version__", "") == "2023.12" else xp
        )

    @cached_property
    def float64(self) -> Any:
        """The dtype of running sums: float64, or float32 on a device that has nothing wider.

        A subclass may set it as a class attribute.
        """
        if not hasattr(self.xp, "__array_namespace_info__"):  # NumPy has it from 2.1
            return self.xp.float64
        floats = self.xp.__array_namespace_info__().dtypes(device=self.device, kind="real floating")
        return floats.get("float64", self.xp.float32)

    def active(self) -> AbstractContextManager[Any]:
        """Return a context in which arithmetic runs on this device, at the precision of its dtype.

        It is entered for every public call and every Dask task, and may be nested.
        """
        return nullcontext()

    def holds(self, A: Array) -> bool:
        """Tell whether ``A`` is an array of this library, on this device."""
        probe = self.zeros(())
        return isinstance(A, type(probe)) and bool(
            array_api_compat.device(A) == array_api_compat.device(probe)
        )

    def asarray(self, A: Array, dtype: Any = None) -> Array:
        """Put a NumPy array, or one of this library, on the device. Copy only if needed."""
        if dtype is None and isinstance(A, np.ndarray) and A.dtype == np.float64:
            dtype = self.float64
        return self.xp.asarray(A, dtype=dtype, device=self.device)

    def to_numpy(self, A: Array) -> HostArray:
        """Bring an array of this library to the host."""
        if hasattr(self.xp, "Device"):  # array-api-strict exports from its CPU device only
            A = self.xp.asarray(A, device=self.xp.Device("CPU_DEVICE"))
        return np.asarray(A)

    def stream(self, blocks: Iterable[HostArray]) -> Iterator[Array]:
        """Yield host blocks on the device, in order. The caller may keep one and write to it."""
        return map(self.asarray, blocks)

    def zeros(self, shape: tuple[int, ...], dtype: Any = None) -> Array:
        """Return zeros on the device, of dtype `float64` unless another is given."""
        return self.xp.zeros(
            shape, dtype=self.float64 if dtype is None else dtype, device=self.device
        )

    def take(self, A: Array, rows: Indices) -> Array:
        """Return a new array that holds the given rows of ``A``."""
        return self.xp.take(A, self.asarray(rows), axis=0)

    def add_rows(self, total: Array, rows: Indices, values: Array) -> None:
        """Do ``total[rows] += values``. No row is named twice, so the result is deterministic."""
        values = self.asarray(values, total.dtype)
        for position, row in enumerate(rows.tolist()):
            total[row, ...] += values[position, ...]

    def set_products(self, total: Array, rows: Indices, A: Array, B: Array) -> None:
        """Put the batched products ``A.mT @ B`` in ``total[rows]``, which holds zeros."""
        self.add_rows(total, rows, A.mT @ B)

    def gram(self, A: Array) -> Array:
        """Return ``A.T @ A``, with both triangles filled."""
        return A.T @ A

    def triangular_factor(self, A: Array) -> Array:
        """Return R of the reduced QR decomposition of ``A``."""
        return self.xp.linalg.qr(A)[1]

    def cholesky(self, S: Array) -> Array:
        """Return the lower Cholesky factor, and raise if there is none."""
        return self.xp.linalg.cholesky(S)

    def inverse_cholesky(self, S: Array) -> Array:
        """Return the upper triangular R with ``R.T @ S @ R = I``. ``S`` may be written to."""
        return self.xp.linalg.inv(self.cholesky(S)).T

    def top_eigenpairs(self, S: Array, k: int) -> tuple[Array, Array]:
        """Return the k largest eigenvalues of symmetric ``S``, falling, and their columns."""
        values, vectors = self.xp.linalg.eigh(S)
        return self.xp.flip(values, axis=-1)[..., :k], self.xp.flip(vectors, axis=-1)[..., :k]

    def top_eigenpairs_of_stack(self, S: Array, k: int) -> tuple[Array, Array]:
        """Return `top_eigenpairs` of each matrix in ``S``, of shape (..., n, n).

        The results have shapes (..., k) and (..., n, k). This calls `top_eigenpairs` on one matrix
        at a time. The CuPy and torch backends instead give the whole stack to their own solver.
        """
        xp, n = self.xp, S.shape[-1]
        matrices = xp.reshape(S, (-1, n, n))
        pairs = [self.top_eigenpairs(matrices[i, ...], k) for i in range(matrices.shape[0])]
        values, vectors = (xp.stack(parts) for parts in zip(*pairs, strict=True))
        return xp.reshape(values, (*S.shape[:-2], -1)), xp.reshape(vectors, (*S.shape[:-1], -1))

    def largest(self, A: Array, k: int) -> Array:
        """Return the columns of the k largest entries in each row of ``A``, in any order."""
        return self.xp.argsort(A, axis=1)[:, A.shape[1] - k :]

    def free_memory(self) -> int | None:
        """Return the bytes that the device can still allocate, or None if it uses the host's."""
        return None
