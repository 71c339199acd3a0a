"""A matrix that is read in blocks of rows, wherever and however it is stored."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from typing import Any, Protocol, Self, TypeVar

import numpy as np
import scipy.sparse
from sklearn.utils import _safe_indexing

from ..backends import HOST, Array, Backend, HostArray, Indices, backend_of, get_backend, move
from .memory import require_memory

R = TypeVar("R")

# Fourth powers of values in these ranges, summed over many rows, stay within the dtype.
_FLOAT32_SCALES = (2.0**-12, 2.0**12)
_FLOAT64_SCALES = (1e-60, 1e60)
TOO_LARGE = "values too large to square. Pass it as float64, or rescale it"


class Table(Protocol):
    """Rows in one part (`Rows`) or in many (`DaskRows`). Passes are written against this."""

    @property
    def data(self) -> Any: ...

    @property
    def name(self) -> str:
        """What messages call these rows."""

    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def backend(self) -> Backend:
        """Where the arithmetic runs."""

    @property
    def input_backend(self) -> Backend:
        """Where the input lives, and so where results go."""

    @property
    def is_float32(self) -> bool:
        """Whether results are float32."""

    def reduce(self, fill: Callable[..., R], merge: Callable[[R, R], R], *aligned: Any) -> R:
        """Merge ``fill(rows, *aligned)`` over the parts; ``aligned`` is cut as the rows are."""

    def apply(self, function: Callable[[Rows], Array], width: int | None, dtype: Any = None) -> Any:
        """Stack ``function(rows)`` over the parts. It has ``width`` columns, or is 1-D if None.

        A lazy result must know its ``dtype`` beforehand; by default it is `result_dtype`.
        """

    def select(self, chosen: Indices) -> Self:
        """Return some of the rows as a table, without reading them."""

    def take(self, chosen: Indices) -> Array:
        """Read some of the rows into a dense array on the backend."""

    def checked(self, check: Callable[[Rows], None]) -> Self:
        """Call ``check`` on each part: now or, if the table is lazy, when that part is read."""


@dataclass(frozen=True)
class Rows:
    """A NumPy or device array, a memory map, a CSR matrix or a data frame, or some of its rows."""

    data: Any
    name: str
    backend: Backend
    input_backend: Backend
    is_float32: bool
    in_float64: bool = False
    subset: Indices | None = None

    @classmethod
    def of(cls, data: Any, backend: str | Backend = "auto", name: str = "X") -> Self:
        input_backend = backend_of(data)
        if input_backend is not HOST:
            data = input_backend.asarray(data)
        elif isinstance(data, np.ma.MaskedArray):
            refuse_masked(data, name)
            data = np.asarray(data)
        is_float32 = holds_float32(data, input_backend)
        return cls(data, name, get_backend(backend, data), input_backend, is_float32)

    @property
    def shape(self) -> tuple[int, int]:
        return self.data.shape[0] if self.subset is None else len(self.subset), self.data.shape[1]

    @property
    def is_sparse(self) -> bool:
        return bool(scipy.sparse.issparse(self.data))

    @property
    def stays_sparse(self) -> bool:
        """Whether products use the sparse matrix itself. A device gets dense blocks."""
        return self.is_sparse and self.backend.xp is np

    @property
    def dtype(self) -> Any:
        """The dtype of blocks, and so of the large products."""
        use_float32 = self.is_float32 and not self.in_float64
        return self.backend.xp.float32 if use_float32 else self.backend.float64

    def reduce(self, fill: Callable[..., R], merge: Callable[[R, R], R], *aligned: Any) -> R:
        # What is not finite is reported from the result.
        with self.backend.active(), np.errstate(all="ignore"):
            return fill(self, *aligned)

    def apply(self, function: Callable[[Rows], Array], width: int | None, dtype: Any = None) -> Any:
        with self.backend.active(), np.errstate(all="ignore"):
            return function(self)

    def select(self, chosen: Indices) -> Self:
        return replace(self, subset=chosen if self.subset is None else self.subset[chosen])

    def section(self, where: slice) -> Self:
        """`select` consecutive rows, so that the blocks of a NumPy array stay views."""
        if isinstance(self.data, np.ndarray) and self.subset is None:
            return replace(self, data=self.data[where])
        return self.select(np.arange(where.start, where.stop))

    def band(self, where: slice) -> Self:
        """Return consecutive columns of these rows."""
        by_position = getattr(self.data, "iloc", self.data)  # pandas indexes by label
        return replace(self, data=by_position[:, where])

    def take(self, chosen: Indices) -> Array:
        rows, dtype = self.select(chosen), result_dtype(self, self.backend)
        rows.require_room(rows.shape[1], on=self.backend)
        if 0 < rows.shape[0] <= rows.rows_per_block():
            return self.backend.asarray(next(rows.blocks()), dtype)
        return rows.stack(rows.blocks(), rows.shape[1], dtype)

    def checked(self, check: Callable[[Rows], None]) -> Self:
        check(self)
        return self

    def rows_per_block(self, width: int = 0) -> int:
        """Return the height of a block that is also turned into one of ``width`` columns."""
        return max(1, self.backend.block_size // max(self.shape[1], width))

    def slices(self, step: int) -> list[slice]:
        n_rows = self.shape[0]
        return [slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]

    def blocks(self, selections: Iterable[slice | Indices] | None = None) -> Iterator[Array]:
        """Yield dense blocks on the backend: the given selections of rows, or else all rows.

        A block that is picked by index is a copy, and may be written to. A slice may be a view.
        """
        if selections is None:
            selections = self.slices(self.rows_per_block())
        blocks: Iterable[Array] = map(self._read, selections)
        is_in_place = self.backend is self.input_backend
        if not is_in_place and not self.backend.holds(self._read(slice(0, 1))):
            blocks = self.backend.stream(move(block, HOST, self._host_dtype) for block in blocks)
        dtype = self.dtype
        return (self.backend.asarray(block, dtype) for block in blocks)

    def sparse_blocks(self, width: int = 1) -> Iterator[tuple[slice, Any]]:
        """Yield sparse blocks in float64: they are centred after a product, which loses digits."""
        values_per_row = max(self.data.nnz // self.data.shape[0], width)
        for where in self.slices(max(1, 2 * HOST.block_size // values_per_row)):
            block = self.data[where if self.subset is None else self.subset[where]]
            yield where, block.astype(float, copy=False)

    def sample(self, n_rows: int) -> Array:
        """Return a few evenly spaced rows on the host, less the empty columns of sparse ones."""
        return self._sparse_sample(n_rows) if self.is_sparse else self._dense_sample(n_rows)

    def with_safe_precision(self) -> Self:
        """Return these rows, read as float64 if their fourth powers would leave float32."""
        sample = self.sample(16)
        with np.errstate(all="ignore"):
            spread = float(np.max(np.abs(sample - sample[:1]), initial=0))
        if 0 < spread < math.inf and not _FLOAT64_SCALES[0] < spread < _FLOAT64_SCALES[1]:
            raise ValueError(
                f"{self.name} varies on a scale of {spread:.1e}, where its fourth moments leave "
                "the range of float64. Rescale it: no result depends on the scale."
            )
        return replace(self, in_float64=True) if needs_float64_range(spread) else self

    def rounded(self, origin: Array) -> tuple[Array, Array]:
        """Return an origin in the dtype of blocks, and what to add back after subtracting it.

        Far from zero, the rounding of the origin is itself large next to the spread.
        """
        backend = self.backend
        origin = move(origin, backend, backend.float64)
        rounded = backend.asarray(origin, self.dtype)
        remainder = backend.asarray(rounded, backend.float64) - origin
        return rounded, backend.asarray(remainder, self.dtype)

    def require_finite(self, *results: Array, partner: Rows | None = None) -> None:
        """Name what is wrong with the rows, or their partner, if a result is not finite."""
        for result in results:
            backend = backend_of(result)
            with backend.active():
                is_finite = bool(backend.xp.all(backend.xp.isfinite(result)))
            if not is_finite:
                if partner is not None:
                    partner.check_values()
                self.check_values()
                raise ValueError(f"Input {self.name} contains {TOO_LARGE}.")

    def check_values(self) -> None:
        """Read every row, and refuse NaN and infinity."""
        xp = self.backend.xp
        by_block = [xp.stack([xp.any(xp.isnan(b)), xp.any(xp.isinf(b))]) for b in self.blocks()]
        flags = xp.stack(by_block)
        for column, found in enumerate(("NaN", "infinity")):
            if bool(xp.any(flags[:, column])):
                advice = "Drop or impute those rows first."
                raise ValueError(f"Input {self.name} contains {found}. {advice}")

    def gather_results(self, blocks: Iterable[Array], width: int, *, flags: bool = False) -> Array:
        """Stack the results of consecutive blocks where the rows live, and check them.

        ``flags`` are booleans, so their caller must check for NaN.
        """
        self.require_room(width, flags=flags)
        target = self.input_backend
        dtype = target.xp.bool if flags else result_dtype(self, target)
        result, start = target.zeros((self.shape[0], width), dtype), 0
        # The next block is started before this one is copied, so that a device is never idle.
        ahead: Iterable[Array] = chain(blocks, [None])
        for block, _ in pairwise(ahead):
            with target.active():  # the blocks may be computed on another device
                result[start : start + block.shape[0], :] = move(block, target, dtype)
            start += block.shape[0]
        if flags:
            return result
        with target.active():
            extremes = target.xp.stack([target.xp.max(result), target.xp.min(result)])
        self.require_finite(extremes)
        return result

    def stack(self, blocks: Iterable[Array], width: int, dtype: Any) -> Array:
        """Stack the results of consecutive blocks on the backend."""
        result, start = self.backend.zeros((self.shape[0], width), dtype), 0
        for block in blocks:
            result[start : start + block.shape[0], :] = self.backend.asarray(block, dtype)
            start += block.shape[0]
        return result

    def require_room(self, width: int, *, flags: bool = False, on: Backend | None = None) -> None:
        """Refuse an array of so many columns that cannot fit ``on`` a backend, or the input's."""
        require_memory(
            on or self.input_backend,
            self.shape[0] * width * (1 if flags else count_bytes(self, 1)),
            f"A dense array of {self.shape[0]:,} rows and {width:,} columns",
            f"Pass {self.name} in batches, as a Dask array of small chunks, or with fewer columns.",
        )

    def _dense_sample(self, n_rows: int) -> Array:
        """Return at most so many evenly spaced rows, on the host; fewer if they are very wide."""
        n_rows = max(2, min(n_rows, HOST.block_size // self.shape[1]))
        chosen = np.arange(0, self.shape[0], math.ceil(self.shape[0] / n_rows))
        return move(self._read(chosen), HOST, self._host_dtype)

    def _sparse_sample(self, n_rows: int) -> Array:
        """Return evenly spaced sparse rows as dense ones, less their empty columns."""
        values_per_row = max(1, self.data.nnz // self.data.shape[0])
        n_rows = max(2, min(n_rows, math.isqrt(HOST.block_size // values_per_row)))
        sample = self.data[:: -(-self.data.shape[0] // n_rows)]
        used, columns = np.unique(sample.indices, return_inverse=True)
        narrow = scipy.sparse.csr_array(
            (sample.data.astype(float), columns, sample.indptr), (sample.shape[0], len(used))
        )
        return narrow.toarray()

    def _read(self, selection: slice | Indices) -> Array:
        data = self.data
        if self.subset is not None:
            selection = self.subset[selection]
        if is_frame(data):
            return np.array(_safe_indexing(data, selection).to_numpy(), self._host_dtype, order="C")
        if self.input_backend is HOST and self.is_sparse:
            return data[selection].toarray()
        if isinstance(selection, slice):
            return data[selection, :]
        return self.input_backend.take(data, selection)

    @property
    def _host_dtype(self) -> Any:
        return np.float32 if self.is_float32 else np.float64


def concat_parts(table: Table, function: Callable[[Rows], HostArray]) -> HostArray:
    """Join the host arrays that a function makes of each part of a table."""
    parts = table.reduce(lambda rows: [function(rows)], operator.add)
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def in_batches(items: Iterable[R], size_of: Callable[[R], int], least: int) -> Iterator[list[R]]:
    """Gather consecutive items until their sizes reach ``least``. The last batch may fall short."""
    batch, size = [], 0
    for item in items:
        batch.append(item)
        size += size_of(item)
        if size >= least:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def holds_float32(data: Any, input_backend: Backend) -> bool:
    """Tell whether results for ``data`` are float32: it holds floats of at most 32 bits."""
    if is_frame(data):
        return all(str(dtype).lower() in ("float16", "float32") for dtype in data.dtypes)
    if input_backend is HOST:
        return bool(data.dtype.kind == "f" and data.dtype.itemsize <= 4)
    xp = input_backend.xp
    return bool(
        input_backend.float64 == xp.float32
        or (xp.isdtype(data.dtype, "real floating") and xp.finfo(data.dtype).bits <= 32)
    )


def needs_float64_range(scale: float) -> bool:
    """Tell whether a scale is too extreme for float32. A scale of 0 is unknown, and counts too."""
    return not _FLOAT32_SCALES[0] < scale < _FLOAT32_SCALES[1]


def result_dtype(table: Table, backend: Backend) -> Any:
    return backend.xp.float32 if table.is_float32 else backend.float64


def count_bytes(table: Table, n_values: Any) -> Any:
    """Return the size of so many values of `result_dtype`."""
    return (4.0 if table.is_float32 else 8.0) * n_values


def rounding_unit(*tables: Table) -> float:
    """Return the relative rounding error of the products that read these tables."""
    any_float32 = any(t.is_float32 or t.backend.float64 == t.backend.xp.float32 for t in tables)
    return float(np.finfo(np.float32 if any_float32 else np.float64).eps)


def is_frame(data: Any) -> bool:
    """Tell whether ``data`` is a pandas, polars or cuDF frame, without importing any of them."""
    return hasattr(data, "to_numpy") and hasattr(type(data), "columns")


def refuse_masked(data: Any, name: str) -> None:
    """Refuse an array with masked entries, whose hidden values NumPy would hand over."""
    if isinstance(data, np.ma.MaskedArray) and np.ma.is_masked(data):
        raise ValueError(f"{name} has masked values. Drop or impute those rows first.")
