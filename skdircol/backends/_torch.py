"""The torch backend."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._base import Array, Backend, Indices


class TorchBackend(Backend):
    """Compute through torch. Tensors are detached: no gradient flows through skdircol.

    Parameters
    ----------
    device : str or torch.device, optional
        Where to compute; torch's default device if not given.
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

    def asarray(self, A: Array, dtype: Any = None) -> Array:
        if isinstance(A, np.ndarray):
            # torch takes neither read-only memory nor negative strides.
            if not A.flags.writeable or min(A.strides, default=0) < 0:
                A = A.copy()
        elif hasattr(A, "detach"):
            A = A.detach()
        return super().asarray(A, dtype)

    def to_numpy(self, A: Array) -> NDArray[Any]:
        A = A.detach().cpu()
        return np.asarray(A.float() if A.dtype == self.xp.bfloat16 else A)

    def add_rows(self, total: Array, rows: Indices, values: Array) -> None:
        total.index_add_(0, self.asarray(rows), values.to(total.dtype))

    def triangular_factor(self, A: Array) -> Array:
        return self.xp.linalg.qr(A, mode="r")[1]
