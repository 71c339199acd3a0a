"""The torch backend."""

from contextlib import AbstractContextManager, nullcontext
from functools import cache, partial
from types import SimpleNamespace
from typing import Any

import array_api_compat
import numpy as np

from ._base import Array, Backend, HostArray, Indices

# Apple's GPUs have no kernel for these factorizations, or only in recent versions of torch.
_MISSING_LINALG = {"mps": ("eigh", "eigvalsh", "qr", "svd", "svdvals")}


class TorchBackend(Backend):
    """Compute through torch. Tensors are detached: only `skdircol.losses` has gradients.

    Parameters
    ----------
    device : str or torch.device, optional
        Where to compute; torch's default device if not given.

    See Also
    --------
    Backend : The primitives, and how to replace one.
    """

    def __init__(self, device: Any = None) -> None:
        try:
            import array_api_compat.torch as xp
        except ImportError as error:
            raise ImportError(
                "backend='torch' needs torch: pip install torch, or use backend='auto'."
            ) from error
        super().__init__(xp, xp.empty(0, device=device).device)
        if self.device.type != "cpu":
            self.block_size = 2**24

    @property
    def xp(self) -> Any:
        """The array API namespace."""
        missing = _MISSING_LINALG.get(self.device.type)
        return _with_host_linalg(super().xp, missing) if missing else super().xp

    def active(self) -> AbstractContextManager[Any]:
        import torch

        # Autocast would run every float32 product in 16 bits.
        try:
            context: AbstractContextManager[Any] = torch.autocast(self.device.type, enabled=False)
        except RuntimeError:  # this kind of device has no autocast
            return nullcontext()
        return context

    def holds(self, A: Array) -> bool:
        return bool(array_api_compat.is_torch_array(A) and A.device == self.device)

    def asarray(self, A: Array, dtype: Any = None) -> Array:
        if isinstance(A, np.ndarray):
            # torch takes neither read-only memory nor negative strides.
            if not A.flags.writeable or min(A.strides, default=0) < 0:
                A = A.copy()
        elif hasattr(A, "detach"):
            A = A.detach()
        return super().asarray(A, dtype)

    def to_numpy(self, A: Array) -> HostArray:
        A = A.detach().cpu()
        # NumPy has neither bfloat16 nor the 8-bit floats.
        is_unknown = A.is_floating_point() and A.itemsize < 4 and A.dtype != self.xp.float16
        return np.asarray(A.float() if is_unknown else A)

    def add_rows(self, total: Array, rows: Indices, values: Array) -> None:
        total.index_add_(0, self.asarray(rows), values.to(total.dtype))

    def triangular_factor(self, A: Array) -> Array:
        return self.xp.linalg.qr(A, mode="r")[1]

    def top_eigenpairs(self, S: Array, k: int) -> tuple[Array, Array]:
        import torch

        try:
            return super().top_eigenpairs(S, k)
        except torch.linalg.LinAlgError:
            # CUDA's solver can fail on a matrix of low rank that LAPACK solves in float64.
            values, vectors = _on_cpu(torch.linalg.eigh, S)
            return values.flip(-1)[..., :k], vectors.flip(-1)[..., :k]

    # This solver takes a stack too. A subclass that replaces the method above need not.
    top_eigenpairs_of_stack = top_eigenpairs

    def largest(self, A: Array, k: int) -> Array:
        return A.topk(k, dim=1, sorted=False).indices

    def free_memory(self) -> int | None:
        if self.device.type != "cuda":
            return None
        from torch import cuda

        cached = cuda.memory_reserved(self.device) - cuda.memory_allocated(self.device)
        return int(cuda.mem_get_info(self.device)[0] + cached)


@cache
def _with_host_linalg(xp: Any, names: tuple[str, ...]) -> Any:
    """Return a copy of the namespace in which these functions of ``linalg`` run on the CPU."""
    replaced = {name: partial(_on_cpu, getattr(xp.linalg, name)) for name in names}
    return SimpleNamespace(**vars(xp) | {"linalg": SimpleNamespace(**vars(xp.linalg) | replaced)})


def _on_cpu(function: Any, A: Array, **options: Any) -> Any:
    result = function(A.cpu().double(), **options)
    if not isinstance(result, tuple):
        return result.to(A.dtype).to(A.device)
    return type(result)([part.to(A.dtype).to(A.device) for part in result])
