"""Which backend serves a request or an array, and how arrays pass between backends."""

from functools import cache
from typing import Any

import array_api_compat
import numpy as np

from ._base import Array, Backend
from ._cupy import CupyBackend
from ._numpy import NumpyBackend
from ._torch import TorchBackend

HOST = NumpyBackend()
_BY_NAME = {"numpy": NumpyBackend, "cupy": CupyBackend, "torch": TorchBackend}


def get_backend(backend: str | Backend = "auto", X: Any = None) -> Backend:
    """Return the backend that an estimator's ``backend`` parameter selects.

    Parameters
    ----------
    backend : {"auto", "numpy", "cupy", "torch"} or Backend, default="auto"
        ``"auto"`` is where ``X`` lives. A library that is named and missing is an ImportError.
    X : array-like, optional
        The input.

    Returns
    -------
    Backend

    See Also
    --------
    Backend : The primitives that a backend provides.

    Examples
    --------
    >>> from skdircol.backends import get_backend
    >>> get_backend("auto", [[1.0, 2.0]])
    NumpyBackend(numpy, device='cpu')
    """
    if isinstance(backend, Backend):
        if getattr(backend, "_namespace", "").partition(".")[0] == "jax":
            raise ValueError(
                "A backend needs arrays that can be written to, and JAX's cannot. Use "
                "backend='auto', which takes JAX arrays and computes through NumPy."
            )
        return backend
    if not isinstance(backend, str) or backend not in ("auto", *_BY_NAME):
        raise ValueError(
            "backend must be 'auto', 'numpy', 'cupy', 'torch' or an instance of "
            f"skdircol.backends.Backend; got {backend!r}."
        )
    input_backend = backend_of(X)
    if backend == "auto" or isinstance(input_backend, _BY_NAME[backend]):
        return input_backend
    if backend == "cupy":  # Name the current device, since other threads have their own.
        return _on_device(CupyBackend, CupyBackend().device.id)
    requested: Backend = _BY_NAME[backend]()
    return requested


def backend_of(A: Any) -> Backend:
    """Return the backend that computes on ``A`` in place.

    That is the host for lists, frames and sparse matrices, and for JAX arrays, which cannot be
    written to.
    """
    if isinstance(A, np.ndarray | np.generic):
        return HOST
    if array_api_compat.is_dask_array(A):
        return backend_of(A._meta)
    if array_api_compat.is_torch_array(A):
        return _on_device(TorchBackend, A.device)
    if array_api_compat.is_cupy_array(A):
        return _on_device(CupyBackend, A.device.id)
    if hasattr(A, "__array_namespace__") and not array_api_compat.is_jax_array(A):
        return Backend(array_api_compat.array_namespace(A), array_api_compat.device(A))
    return HOST


def move(A: Array, backend: Backend, dtype: Any = None) -> Array:
    """Return an array of any library as one of ``backend``."""
    if not backend.holds(A):
        A = backend_of(A).to_numpy(A)
    return backend.asarray(A, dtype)


@cache
def _on_device(kind: Any, device: Any) -> Backend:
    backend: Backend = kind(device)
    return backend
