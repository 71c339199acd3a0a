"""A Dask array as a table: each pass runs per block, and its records merge in a tree."""

import math
import operator
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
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


@dataclass(frozen=True)
class DaskRows:
    """A Dask array whose blocks span all columns and have known heights."""

    data: Any
    name: str
    request: str | Backend
    for_fit: bool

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

        if isinstance(other, Rows):
            data = other.data.to_numpy() if is_frame(other.data) else other.data
            data = data if other.is_sparse else move(data, self.input_backend)
            data = dask.array.from_array(data, chunks=self.data.chunks, name=False, asarray=False)
        else:
            data = other.data.rechunk(self.data.chunks)
        return replace(self, data=data, name=other.name)

    def select(self, chosen: Indices) -> Self:
        return replace(self, data=self.data[chosen])

    def take(self, chosen: Indices) -> Array:
        """Read some rows. Only the blocks that hold them are computed."""
        if len(chosen) == 0:
            return self.backend.zeros((0, self.shape[1]))
        distinct, places = np.unique(chosen, return_inverse=True)
        rows = self.backend.xp.concat(self.select(distinct).reduce(_take_part, operator.add))
        return self.backend.take(rows, places)

    def grouped(self, codes: Indices) -> tuple[Self, Indices]:
        """Reorder the rows and their codes so that no group spans two blocks."""
        data = self.data
        if np.any(np.diff(codes) < 0):
            order = np.argsort(codes, kind="stable")
            data, codes = data[order], codes[order]
        edges = np.append(np.flatnonzero(np.diff(codes)) + 1, len(codes))
        ends = np.unique(edges[np.searchsorted(edges, np.cumsum(data.chunks[0]))])
        heights = tuple(np.diff(ends, prepend=0).tolist())
        return replace(self, data=data.rechunk({0: heights, 1: -1})), codes

    def reduce(self, fill: Callable[..., R], merge: Callable[[R, R], R], *aligned: Any) -> R:
        from dask import delayed

        tables = [self, *(item for item in aligned if isinstance(item, DaskRows))]
        readers = [table._reader for table in tables]
        # `fill` may carry large arrays. As one node of the graph, it goes to each worker once.
        task = delayed([partial(_fill_part, fill, readers)], traverse=False)[0]
        columns = [table.data.to_delayed().ravel() for table in tables]
        on_host = [item for item in aligned if not isinstance(item, DaskRows)]
        edges = np.cumsum([0, *self.data.chunks[0]]).tolist()
        level = [
            task([column[i] for column in columns], *(item[start:stop] for item in on_host))
            for i, (start, stop) in enumerate(pairwise(edges))
            if stop > start
        ]
        join = delayed(partial(_merge_parts, merge, self.backend))
        # The tree is fixed, so the result does not depend on which worker ran what, or how often.
        while len(level) > 1:
            pairs = [level[i : i + 2] for i in range(0, len(level), 2)]
            level = [join(*pair) if len(pair) == 2 else pair[0] for pair in pairs]
        result: R = _compute(level[0], self.input_backend)
        return result

    def apply(self, function: Callable[[Rows], Array], width: int | None, dtype: Any = None) -> Any:
        dtype = result_dtype(self, self.input_backend) if dtype is None else dtype
        like = self.data._meta
        tail = () if width is None else (width,)
        if self.input_backend is HOST or np.dtype(dtype).kind not in "biuf":
            like = np.empty(0)
        with self.input_backend.active():
            empty = np.empty_like(like, shape=(0, *tail), dtype=dtype)
            meta = np.empty_like(empty, shape=(0,) * empty.ndim)
        return self.data.map_blocks(
            partial(_apply_to_part, function, self._reader, empty),
            chunks=(self.data.chunks[0], *((size,) for size in tail)),
            drop_axis=() if tail else 1,
            meta=meta,
        )

    @property
    def _reader(self) -> Callable[[Array], Rows]:
        request = "auto" if self.request == "auto" else self.backend
        return partial(_read_part, request, self.input_backend, self.name, self.for_fit)


def _compute(task: Any, input_backend: Backend) -> Any:
    """Compute with the input's device current in every thread, as Dask's own slicing needs."""
    import dask.base
    import dask.threaded

    if input_backend is HOST or dask.base.get_scheduler() not in (None, dask.threaded.get):
        return task.compute()
    n_threads = dask.config.get("num_workers", None) or os.cpu_count()
    # The threads end with the pool, so they need not leave the context.
    with ThreadPoolExecutor(
        n_threads, initializer=lambda: input_backend.active().__enter__()
    ) as pool:
        return task.compute(pool=pool)


def _read_part(
    request: str | Backend, input_backend: Backend, name: str, for_fit: bool, block: Array
) -> Rows:
    if is_foreign(block):
        block = read_foreign(block)
    elif input_backend is not HOST:  # The blocks of one array may lie on several devices.
        block = move(block, input_backend)
    rows = Rows.of(block.tocsr() if scipy.sparse.issparse(block) else block, request, name)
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


def _take_part(rows: Rows) -> list[Array]:
    return [rows.take(np.arange(rows.shape[0]))]


def _merge_parts(merge: Callable[[R, R], R], backend: Backend, first: R, second: R) -> R:
    with backend.active():
        return merge(first, second)


def _apply_to_part(
    function: Callable[[Rows], Array], read: Callable[[Array], Rows], empty: Array, block: Array
) -> Array:
    return read(block).apply(function, None) if block.shape[0] else empty
