"""A Dask array as a table: each pass runs per block, and its records merge in a tree."""

import math
import os
import pickle
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any, Self, TypeVar

import numpy as np
import scipy.sparse

from ..backends import HOST, Array, Backend, Indices, backend_of, get_backend, move
from ..backends._foreign import is_foreign, read_foreign
from .rows import Rows, Table, holds_float32, is_frame, result_dtype

R = TypeVar("R")

# More values are fetched a block at a time, as a worker must load all that it sends at once.
_MOST_FETCHED = 2**22


@dataclass(frozen=True)
class DaskRows:
    """A Dask array whose blocks span all columns and have known heights."""

    data: Any
    name: str
    request: str | Backend
    for_fit: bool
    check: Callable[[Rows], None] | None = None

    @classmethod
    def of(cls, data: Any, request: str | Backend, name: str, for_fit: bool) -> Self:
        if any(math.isnan(size) for size in data.shape):
            data = data.copy().compute_chunk_sizes()  # on a copy, as it works in place
        return cls(data.rechunk({1: -1}), name, request, for_fit)

    @property
    def shape(self) -> tuple[int, int]:
        return int(self.data.shape[0]), int(self.data.shape[1])

    @property
    def backend(self) -> Backend:
        return get_backend(self.request, self.data)

    @property
    def input_backend(self) -> Backend:
        return backend_of(self.data)

    @property
    def is_float32(self) -> bool:
        return holds_float32(self.data, self.input_backend)

    def like(self, other: Table) -> Self:
        """Return ``other`` cut into the same blocks of rows as this table."""
        import dask.array

        chunks = self.data.chunks[0], (other.shape[1],)
        if isinstance(other, Rows):
            data = other.data.to_numpy() if is_frame(other.data) else other.data
            data = data if other.is_sparse else move(data, self.input_backend)
            # Not from_array, which would send all of a sparse or device matrix to one worker.
            name = f"rows-{uuid.uuid4().hex}"
            blocks = {(name, i, 0): data[where, :] for i, where in enumerate(self._slices)}
            data = dask.array.Array(blocks, name, chunks, meta=data)
        else:
            data = other.data.rechunk(chunks)
        return replace(self, data=data, name=other.name)

    def select(self, chosen: Indices) -> Self:
        return replace(self, data=self.data[chosen])

    def take(self, chosen: Indices) -> Array:
        """Read some rows. Only the blocks that hold them are computed."""
        import dask

        if len(chosen) == 0:
            return self.backend.zeros((0, self.shape[1]))
        distinct, places = np.unique(chosen, return_inverse=True)
        parts = self.select(distinct)._tasks(_take_part)
        with _on_input_device(self.input_backend) as options:
            if len(distinct) * self.shape[1] <= _MOST_FETCHED:
                parts = dask.compute(*parts, **options)
            else:
                parts = [part.compute(**options) for part in dask.persist(*parts, **options)]
            rows = self.backend.xp.concat(parts)
        return self.backend.take(rows, places)

    def checked(self, check: Callable[[Rows], None]) -> Self:
        return replace(self, check=check)

    def grouped(self, codes: Indices) -> tuple[Self, Indices]:
        """Reorder the rows and their codes so that no group spans two blocks."""
        data = self.data
        if np.any(np.diff(codes) < 0):
            order = np.argsort(codes, kind="stable")
            data, codes = data[order], codes[order]
        # Code -1 is no group, so a block may end after any such row.
        may_end = (np.diff(codes) > 0) | (codes[:-1] < 0)
        edges = np.append(np.flatnonzero(may_end) + 1, len(codes))
        ends = np.unique(edges[np.searchsorted(edges, np.cumsum(data.chunks[0]))])
        heights = tuple(np.diff(ends, prepend=0).tolist())
        return replace(self, data=data.rechunk({0: heights, 1: -1})), codes

    def reduce(self, fill: Callable[..., R], merge: Callable[[R, R], R], *aligned: Any) -> R:
        from dask import delayed

        level = self._tasks(fill, *aligned)
        join = delayed(partial(_merge_parts, merge, self.backend))
        # The tree is fixed, so the result does not depend on which worker ran what, or how often.
        while len(level) > 1:
            pairs = [level[i : i + 2] for i in range(0, len(level), 2)]
            level = [join(*pair) if len(pair) == 2 else pair[0] for pair in pairs]
        with _on_input_device(self.input_backend) as options:
            result: R = level[0].compute(**options)
        return result

    def apply(self, function: Callable[[Rows], Array], width: int | None, dtype: Any = None) -> Any:
        import dask.array

        dtype = result_dtype(self, self.input_backend) if dtype is None else dtype
        like = self.data._meta
        tail = () if width is None else (width,)
        if self.input_backend is HOST or np.dtype(dtype).kind not in "biuf":
            like = np.empty(0)
        with self.input_backend.active():
            empty = np.empty_like(like, shape=(0, *tail), dtype=dtype)
            meta = np.empty_like(empty, shape=(0,) * empty.ndim)
        return dask.array.map_blocks(
            _call,
            _shared_node(partial(_apply_to_part, function, self._reader, empty)),
            self.data,
            chunks=(self.data.chunks[0], *((size,) for size in tail)),
            drop_axis=() if tail else 1,
            meta=meta,
        )

    def _tasks(self, fill: Callable[..., Any], *aligned: Any) -> Any:
        """Return ``fill(rows, *aligned)`` of each block that has rows, not yet computed."""
        from dask import delayed

        tables = [self, *(item for item in aligned if isinstance(item, DaskRows))]
        readers = [table._reader for table in tables]
        call, node = delayed(_call), _shared_node(partial(_fill_part, fill, readers))
        columns = [table.data.to_delayed().ravel() for table in tables]
        on_host = [item for item in aligned if not isinstance(item, DaskRows)]
        return [
            call(node, [column[i] for column in columns], *(item[where] for item in on_host))
            for i, where in enumerate(self._slices)
            if where.stop > where.start
        ]

    @property
    def _slices(self) -> list[slice]:
        edges = np.cumsum([0, *self.data.chunks[0]]).tolist()
        return [slice(start, stop) for start, stop in pairwise(edges)]

    @property
    def _reader(self) -> Callable[[Array], Rows]:
        request = "auto" if self.request == "auto" else self.backend
        return partial(_read_part, request, self.input_backend, self.name, self.for_fit, self.check)


class _Parcel:
    """A function that a worker can receive without importing skdircol. Call this to get it.

    The import takes seconds. While one worker spent them on a node that every task needs, the
    others could only read blocks, and would fill their memory with the whole array.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def __call__(self) -> Callable[..., Any]:
        return self.function

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle

        return partial, (pickle.loads, cloudpickle.dumps(self.function))


def _shared_node(function: Callable[..., Any]) -> Any:
    """Make a function one node of the graph, so that the arrays in it go to each worker once."""
    from dask import delayed

    return delayed(_Parcel(function), traverse=False)


def _call(parcel: Callable[[], Callable[..., R]], *arguments: Any) -> R:
    return parcel()(*arguments)


@contextmanager
def _on_input_device(input_backend: Backend) -> Iterator[dict[str, Any]]:
    """Yield options that make this device current in every thread, as Dask's slicing needs."""
    import dask.base
    import dask.threaded

    if input_backend is HOST or dask.base.get_scheduler() not in (None, dask.threaded.get):
        yield {}
        return
    n_threads = dask.config.get("num_workers", None) or os.cpu_count()
    # The threads end with the pool, so they need not leave the context.
    with ThreadPoolExecutor(
        n_threads, initializer=lambda: input_backend.active().__enter__()
    ) as pool:
        yield {"pool": pool}


def _read_part(
    request: str | Backend,
    input_backend: Backend,
    name: str,
    for_fit: bool,
    check: Callable[[Rows], None] | None,
    block: Array,
) -> Rows:
    if is_foreign(block):
        block = read_foreign(block)
    elif input_backend is not HOST:  # The blocks of one array may lie on several devices.
        block = move(block, input_backend)
    rows = Rows.of(block.tocsr() if scipy.sparse.issparse(block) else block, request, name)
    rows = rows if check is None else rows.checked(check)
    return rows.with_safe_precision() if for_fit else rows


def _fill_part(
    fill: Callable[..., R],
    readers: list[Callable[[Array], Rows]],
    blocks: list[Array],
    *on_host: Any,
) -> R:
    first, *others = (read(block) for read, block in zip(readers, blocks, strict=True))
    # A worker's thread has its own current device and autocast state.
    with first.backend.active(), np.errstate(all="ignore"):
        return fill(first, *others, *on_host)


def _take_part(rows: Rows) -> Array:
    return rows.take(np.arange(rows.shape[0]))


def _merge_parts(merge: Callable[[R, R], R], backend: Backend, first: R, second: R) -> R:
    with backend.active():
        return merge(first, second)


def _apply_to_part(
    function: Callable[[Rows], Array], read: Callable[[Array], Rows], empty: Array, block: Array
) -> Array:
    return read(block).apply(function, None) if block.shape[0] else empty
