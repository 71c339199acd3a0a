"""The CUDA backend: the only code that a machine without a GPU cannot run."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

from numpy.typing import NDArray

from ._base import Array, Backend, Indices

_BLOCKS_IN_FLIGHT = 3


class CupyBackend(Backend):
    """Compute on the current CUDA device, through CuPy."""

    block_size = 2**24

    def __init__(self) -> None:
        try:
            import array_api_compat.cupy as xp
        except ImportError as error:
            raise ImportError(
                "backend='cupy' needs CuPy and an NVIDIA GPU. Install skdircol's extra 'cuda12' or "
                "'cuda13' (pip install cupy-cuda12x, or cupy-cuda13x), or use backend='auto'."
            ) from error
        import cupy

        try:
            super().__init__(xp, cupy.cuda.Device())
        except cupy.cuda.runtime.CUDARuntimeError as error:
            raise RuntimeError(
                f"backend='cupy' found CuPy but no usable GPU ({error}). Install an NVIDIA driver, "
                "or use backend='auto'."
            ) from error

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ()

    def to_numpy(self, A: Array) -> NDArray[Any]:
        on_host: NDArray[Any] = A.get()
        return on_host

    def stream(self, blocks: Iterable[NDArray[Any]]) -> Iterator[Array]:
        import cupy
        import cupyx

        compute, copy = cupy.cuda.get_current_stream(), cupy.cuda.Stream(non_blocking=True)
        # Both buffers of a block must outlive the kernels that read it, or the pools reuse them.
        in_flight: deque[tuple[Any, Array, Array]] = deque()
        try:
            for block in blocks:
                if len(in_flight) == _BLOCKS_IN_FLIGHT:
                    # Back-pressure only: later blocks are queued, so the device does not wait.
                    in_flight[0][0].synchronize()
                    in_flight.popleft()
                pinned = cupyx.empty_pinned(block.shape, block.dtype)
                pinned[...] = block
                with copy:
                    on_device = cupy.empty(block.shape, block.dtype)
                    on_device.set(pinned, stream=copy)
                compute.wait_event(copy.record())
                yield on_device
                in_flight.append((compute.record(), pinned, on_device))
        finally:
            compute.synchronize()

    def add_rows(self, total: Array, rows: Indices, values: Array) -> None:
        total[self.asarray(rows)] += values

    def gram(self, A: Array) -> Array:
        import cupy.cublas

        # With input and output both in C order, syrk copies neither. It fills one triangle.
        half = self.zeros((A.shape[1], A.shape[1]), A.dtype)
        cupy.cublas.syrk("T", cupy.ascontiguousarray(A), out=half)
        return half + half.T - cupy.diag(half.diagonal())

    def cholesky(self, S: Array) -> Array:
        import cupyx

        with cupyx.errstate(linalg="raise"):
            return super().cholesky(S)

    def top_eigenpairs(self, S: Array, k: int) -> tuple[Array, Array]:
        import cupyx

        with cupyx.errstate(linalg="raise"):
            return super().top_eigenpairs(S, k)

    def free_memory(self) -> int | None:
        import cupy

        return int(self.device.mem_info[0] + cupy.get_default_memory_pool().free_bytes())
