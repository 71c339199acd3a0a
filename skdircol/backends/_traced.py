"""What the losses ask of an array, in ways that ``torch.compile`` and ``jax.jit`` can trace.

A tensor is recognised first, as the compiler warns of each cached helper of array-api-compat.
"""

import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import array_api_compat

from ._base import Array
from ._select import backend_of


def namespace_of(value: Any) -> Any:
    """Return the array API namespace of an array, or None for anything else."""
    if _is_tensor(value):
        from array_api_compat import torch as namespace

        return namespace
    if isinstance(value, (float, int)) or not array_api_compat.is_array_api_obj(value):
        return None
    return array_api_compat.array_namespace(value)


def device_of(A: Array) -> Any:
    """JAX places new arrays by itself, and a traced array has no device."""
    return A.device if _is_tensor(A) or not array_api_compat.is_jax_array(A) else None


def full_precision(A: Array) -> AbstractContextManager[Any]:
    """Return a context in which products with A run on its device, and keep its dtype.

    torch's autocast, and JAX on a GPU or a TPU, would multiply float32 in fewer bits.
    """
    context: AbstractContextManager[Any]
    if _is_tensor(A):
        torch, kind = sys.modules["torch"], A.device.type
        context = nullcontext() if kind == "meta" else torch.autocast(kind, enabled=False)
    elif array_api_compat.is_jax_array(A):
        context = sys.modules["jax"].default_matmul_precision("highest")
    else:
        context = backend_of(A).active()
    return context


def _is_tensor(value: Any) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)
