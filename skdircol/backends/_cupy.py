"""The CUDA backend."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, NamedTuple

import array_api_compat
import numpy as np

from ._base import Array, Backend, HostArray, Indices
from ._piles import largest_by_piles

_BLOCKS_IN_FLIGHT = 3


class CupyBackend(Backend):
    """Compute on a CUDA device, through CuPy.

    Parameters
    ----------
    device : int or cupy.cuda.Device, optional
        Where to compute; the current device if not given.

    See Also
    --------
    Backend : The primitives, and how to replace one.
    """

    block_size = 2**24
    float64 = np.float64

    def __init__(self, device: Any = None) -> None:
        try:
            import array_api_compat.cupy as xp
        except ImportError as error:
            raise ImportError(
                "backend='cupy' needs CuPy and an NVIDIA GPU. Install skdircol's extra 'cuda12' or "
                "'cuda13' (pip install cupy-cuda12x, or cupy-cuda13x), or use backend='auto'."
            ) from error
        import cupy

        try:
            super().__init__(xp, cupy.cuda.Device(device))
        except cupy.cuda.runtime.CUDARuntimeError as error:
            raise RuntimeError(
                f"backend='cupy' found CuPy but no usable GPU ({error}). Install an NVIDIA driver, "
                "or use backend='auto'."
            ) from error
        self._is_chosen = device is not None

    def __reduce__(self) -> tuple[Any, ...]:
        # Without a chosen device, a copy computes on the one that is current where it is loaded.
        return type(self), (self.device.id,) if self._is_chosen else ()

    def active(self) -> AbstractContextManager[Any]:
        import cupy

        # A new object each time, since a Device keeps the one to go back to, for all threads.
        context: AbstractContextManager[Any] = cupy.cuda.Device(self.device.id)
        return context

    def holds(self, A: Array) -> bool:
        return bool(array_api_compat.is_cupy_array(A) and A.device.id == self.device.id)

    def zeros(self, shape: tuple[int, ...], dtype: Any = None) -> Array:
        with self.active():
            return super().zeros(shape, dtype)

    def take(self, A: Array, rows: Indices) -> Array:
        with self.active():
            return super().take(A, rows)

    def to_numpy(self, A: Array) -> HostArray:
        on_host: HostArray = A.get()
        return on_host

    def stream(self, blocks: Iterable[HostArray]) -> Iterator[Array]:
        with self.active():
            copy = _copy_stream(self.device.id)
        # A pinned buffer must outlive its copy, or the pool hands it out again.
        in_flight: deque[_Upload] = deque()
        try:
            for block in blocks:
                if len(in_flight) == _BLOCKS_IN_FLIGHT:
                    in_flight[0].arrival.synchronize()
                    in_flight.popleft()
                in_flight.append(self._start_upload(block, copy))
                # One block behind, so that the next copy overlaps the kernels on this block.
                if len(in_flight) > 1:
                    yield self._finish_upload(in_flight[-2])
            if in_flight:
                yield self._finish_upload(in_flight[-1])
        finally:
            copy.synchronize()

    def add_rows(self, total: Array, rows: Indices, values: Array) -> None:
        if len(rows) and np.all(np.diff(rows) == 1):  # one launch, where an index takes three
            run = total[rows[0] : rows[-1] + 1]
            run += values
        else:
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

    # This solver takes a stack too. A subclass that replaces the method above need not.
    top_eigenpairs_of_stack = top_eigenpairs

    def largest(self, A: Array, k: int) -> Array:
        depth = math.isqrt(A.shape[1] // k)  # so that about 2√(nk) values a row are sorted
        if depth < 4:
            return super().largest(A, k)
        return largest_by_piles(self.xp, A, k, depth, super().largest)

    def free_memory(self) -> int | None:
        import cupy

        with self.active():
            pool = cupy.get_default_memory_pool()
            free, limit = self.device.mem_info[0] + pool.free_bytes(), pool.get_limit()
            return int(max(min(free, limit - pool.used_bytes()), 0) if limit else free)

    def _start_upload(self, block: HostArray, copy: Any) -> _Upload:
        import cupy
        import cupyx

        with self.active():
            pinned = cupyx.empty_pinned(block.shape, block.dtype)
            pinned[...] = block
            # The block belongs to the pool of the stream that computes, so the caller may keep or
            # drop it. Kernels that are still queued may use that memory, so the copy follows them.
            on_device = cupy.empty(block.shape, block.dtype)
            copy.wait_event(cupy.cuda.get_current_stream().record())
            on_device.set(pinned, stream=copy)
            return _Upload(pinned, on_device, copy.record())

    def _finish_upload(self, upload: _Upload) -> Array:
        import cupy

        with self.active():
            cupy.cuda.get_current_stream().wait_event(upload.arrival)
        return upload.on_device


class _Upload(NamedTuple):
    pinned: HostArray
    on_device: Array
    arrival: Any


@cache
def _copy_stream(device_id: int) -> Any:
    """Return the one stream that copies to this device, which must be current."""
    import cupy

    return cupy.cuda.Stream(non_blocking=True)
