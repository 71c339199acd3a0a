"""Arrays that no backend computes on: JAX's, sparse or masked tensors, and cupyx sparse matrices.

They are read as NumPy arrays or SciPy matrices, and results go back to their library and device.
"""

import sys
from typing import Any

import array_api_compat
import numpy as np
import scipy.sparse

from ._base import Array, HostArray
from ._select import HOST, backend_of, move


def is_foreign(X: Any) -> bool:
    """Tell whether ``X`` is read through `read_foreign`."""
    if isinstance(X, np.ndarray):
        return False
    return array_api_compat.is_jax_array(X) or _is_special_tensor(X) or _is_cupy_sparse(X)


def read_foreign(X: Any) -> Any:
    """Return ``X`` on the host. Sparse matrices stay sparse; JAX's CPU memory is not copied."""
    if _is_cupy_sparse(X):
        return X.get()
    if not _is_special_tensor(X):
        return with_standard_dtype(np.asarray(X))
    if hasattr(X, "get_mask"):  # torch's mask marks the entries that are present
        return np.ma.array(move(X.get_data(), HOST), mask=~move(X.get_mask(), HOST))
    X = X.detach().to_sparse_coo().coalesce()
    if X.dense_dim():  # whole rows are stored
        return move(X.to_dense(), HOST)
    values = move(X.values(), HOST)
    values = values.astype(np.float32) if values.dtype == np.float16 else values  # SciPy has none
    return scipy.sparse.coo_array((values, tuple(move(X.indices(), HOST))), shape=tuple(X.shape))


def like_foreign(result: HostArray, X: Any) -> Array:
    """Return a result as a dense array of the library and device of ``X``.

    It stays a NumPy array if it holds labels that the library would change.
    """
    if not array_api_compat.is_jax_array(X):
        backend = backend_of(X.data if _is_cupy_sparse(X) else X)
        narrowest = np.float32 if backend.float64 == backend.xp.float32 else np.float64
        is_float = result.dtype.kind == "f"
        fits = survives_as(result, narrowest if is_float else np.int64)
        return backend.asarray(result) if fits else result
    import jax

    if result.dtype.kind not in "biuf":
        return result
    # JAX keeps 32 bits unless its x64 mode is on.
    if not survives_as(result, jax.dtypes.canonicalize_dtype(result.dtype)):
        return result
    devices = X.devices()
    return jax.device_put(result, next(iter(devices)) if len(devices) == 1 else None)


def survives_as(values: HostArray, dtype: Any) -> bool:
    """Tell whether a cast keeps labels as they are. Other floats may round."""
    if values.dtype.kind not in "biuf":
        return False
    if np.can_cast(values.dtype, dtype):
        return True
    if values.dtype.kind == "f" and (values.ndim != 1 or np.any(values != np.floor(values))):
        return True
    with np.errstate(over="ignore"):
        return bool(np.all(values.astype(dtype) == values))


def with_standard_dtype(A: Array) -> Array:
    """Return a NumPy or Dask array in float32 if it has one of JAX's dtypes, such as bfloat16."""
    return A.astype(np.float32) if A.dtype.type.__module__ == "ml_dtypes" else A


def _is_special_tensor(X: Any) -> bool:
    is_tensor = array_api_compat.is_torch_array(X)
    return bool(is_tensor and (hasattr(X, "get_mask") or "sparse" in str(X.layout)))


def _is_cupy_sparse(X: Any) -> bool:
    sparse = sys.modules.get("cupyx.scipy.sparse")
    return sparse is not None and bool(sparse.issparse(X))
