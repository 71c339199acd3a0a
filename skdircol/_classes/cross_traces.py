"""``tr(Σ_i Σ_j)`` for all pairs of classes, exactly and in bounded memory."""

import math
import mmap
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import accumulate, pairwise

import numpy as np

from .._blocks.dask_rows import DaskRows
from .._blocks.groups import Residuals, Stack, StartSums
from .._blocks.memory import memory_limit, threads_that_fit
from .._blocks.records import add_sums
from .._blocks.rows import TOO_LARGE, Rows, Table, count_bytes
from ..backends import Array, Backend
from ..backends._threads import RESULTS_AHEAD, map_in_threads

_TILE = 192
_PASS_BYTES = 3 * 2**27
# A pass over Dask blocks holds one such state for each running task.
_DASK_PASS_BYTES = 2**27
_Tile = tuple[slice, slice]


def scatter_products(residuals: Residuals, alongside: StartSums) -> tuple[Array, ...]:
    """Return ``tr(S_i S_j)`` for the scatter matrices S, and then the totals of ``alongside``.

    Those sums are filled in the first pass, which saves reading the rows once more.
    """
    with np.errstate(all="ignore"):
        products, *others = _by_cheapest_route(residuals, alongside)
    xp = residuals.table.backend.xp
    if not bool(xp.all(xp.isfinite(products))):
        raise ValueError(f"Input X contains {TOO_LARGE}.")
    return products, *others


def _by_cheapest_route(residuals: Residuals, alongside: StartSums) -> tuple[Array, ...]:
    table, n_classes = residuals.table, residuals.n_groups
    n_rows, n_features = table.shape
    # The cost of each route, in multiplications. The constants stand for the work around them.
    by_rows = n_rows**2 * (n_features + 200)
    by_features = n_features**2 * (n_rows + n_classes**2 / 2 + 50 * n_classes)
    prefers_rows = isinstance(table, Rows) and by_rows < by_features
    # Both routes may read the rows many times, which is slow for a file or a Dask graph.
    if not _is_in_memory(table) and (prefers_rows or len(_plan_passes(residuals)) > 1):
        if count_bytes(table, n_rows * n_features) <= memory_limit(table.backend) / 4:
            return _by_cheapest_route(_loaded(residuals, 0, n_rows), alongside)
        on_disk = count_bytes(table, n_classes * n_features * (n_features + _TILE) / 2)
        has_room = on_disk < shutil.disk_usage(tempfile.gettempdir()).free / 2
        if not prefers_rows and table.backend.xp is np and has_room:
            return _through_scratch_file(residuals, alongside)
    if prefers_rows:
        others = residuals.sum(alongside)
        return _through_rows(residuals), *others
    return _through_features(residuals, alongside)


def _through_features(residuals: Residuals, alongside: StartSums) -> tuple[Array, ...]:
    """Take inner products of the scatters, by tiles of one triangle, as many as fit per pass."""
    backend, total = residuals.table.backend, 0.0
    others: list[Array] = []
    for tiles in _plan_passes(residuals):
        extra_sums = [] if others else [alongside]
        results = residuals.sum(partial(_TileSums, tiles=tiles), *extra_sums)
        total = total + _tile_products(backend, tiles, results[: len(tiles)])
        others += results[len(tiles) :]
        del results
    return total, *others


def _through_scratch_file(residuals: Residuals, alongside: StartSums) -> tuple[Array, ...]:
    """Read the rows once, and sum all tiles of all scatters in a temporary file."""
    table, n_classes = residuals.table, residuals.n_groups
    tiles = next(_passes(table.shape[1], sys.maxsize))
    shapes = [(n_classes, a.stop - a.start, b.stop - b.start) for a, b in tiles]
    ends = np.cumsum([math.prod(shape) for shape in shapes])
    with tempfile.TemporaryFile() as file:
        values = np.memmap(file, np.float32 if table.is_float32 else np.float64, shape=ends[-1])
        parts = np.split(np.asarray(values), ends[:-1])
        scatters = [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]
        start = partial(_TileSums, tiles=tiles, scatters=scatters)
        totals = (slab.sum(start, alongside)[len(tiles) :] for slab in _slabs(residuals))
        others = reduce(add_sums, totals)
        flat = [part.reshape(n_classes, -1) for part in parts]
        return _tile_products(table.backend, tiles, flat), *others


def _tile_products(backend: Backend, tiles: list[_Tile], scatters: Sequence[Array]) -> Array:
    bytes_each = RESULTS_AHEAD * 8.0 * scatters[0].shape[0] ** 2
    n_threads = threads_that_fit(backend, sum(math.prod(S.shape) for S in scatters), bytes_each)
    grams = map_in_threads(lambda S: backend.gram(S.T), scatters, n_threads)
    # A tile off the diagonal also stands for its mirror image.
    return sum(
        (1 if first == second else 2) * backend.asarray(gram, backend.float64)
        for (first, second), gram in zip(tiles, grams, strict=True)
    )


def _is_in_memory(table: Table) -> bool:
    if not isinstance(table, Rows):
        return False
    owner = table.data
    while isinstance(owner, np.ndarray):
        owner = owner.base
    return not isinstance(owner, mmap.mmap)


def _slabs(residuals: Residuals) -> Iterator[Residuals]:
    """Yield local residuals: all of them, or a Dask array's a few blocks at a time."""
    table = residuals.table
    if not isinstance(table, DaskRows):
        yield residuals
        return
    ends = np.cumsum(table.data.chunks[0])
    slab_of = count_bytes(table, ends * table.shape[1]) // (memory_limit(table.backend) / 4)
    edges = np.unique([0, *ends[np.flatnonzero(np.diff(slab_of))], ends[-1]]).tolist()
    for start, stop in pairwise(edges):
        yield _loaded(residuals, start, stop)


def _loaded(residuals: Residuals, start: int, stop: int) -> Residuals:
    """Return the residuals of some consecutive rows, held in memory."""
    table, weights = residuals.table, residuals.weights
    rows = Rows.of(table.take(np.arange(start, stop)), table.backend).with_safe_precision()
    weights = None if weights is None else weights[start:stop]
    return replace(residuals, table=rows, codes=residuals.codes[start:stop], weights=weights)


def _plan_passes(residuals: Residuals) -> list[list[_Tile]]:
    table = residuals.table
    budget = _PASS_BYTES if isinstance(table, Rows) else _DASK_PASS_BYTES
    values = min(budget, memory_limit(table.backend) / 4) / count_bytes(table, residuals.n_groups)
    return list(_passes(table.shape[1], max(1, int(values))))


def _passes(n_features: int, values_per_class: int) -> Iterator[list[_Tile]]:
    side = max(1, min(_TILE, int(values_per_class**0.5)))
    spans = [slice(start, min(start + side, n_features)) for start in range(0, n_features, side)]
    tiles = [(first, second) for i, first in enumerate(spans) for second in spans[i:]]
    step = values_per_class // side**2
    return (tiles[start : start + step] for start in range(0, len(tiles), step))


class _TileSums:
    """Some tiles of each class's scatter matrix."""

    def __init__(
        self, residuals: Residuals, *, tiles: list[_Tile], scatters: list[Array] | None = None
    ) -> None:
        self.backend, self.tiles = residuals.table.backend, tiles
        shapes = [(residuals.n_groups, a.stop - a.start, b.stop - b.start) for a, b in tiles]
        self.row_width, self.group_width = 0, max(a * b for _, a, b in shapes)
        self.scatters = scatters or [self.backend.zeros(s, residuals.rows.dtype) for s in shapes]
        self.has_rows = np.full(residuals.n_groups, scatters is not None)

    def add(self, stack: Stack) -> None:
        for (first, second), scatter in zip(self.tiles, self.scatters, strict=True):
            left, right = stack.values[:, :, first], stack.values[:, :, second]
            if self.has_rows[stack.groups[0]]:
                self.backend.add_rows(scatter, stack.groups, left.mT @ right)
            else:
                self.backend.set_products(scatter, stack.groups, left, right)
        self.has_rows[stack.groups] = True

    def totals(self) -> tuple[Array, ...]:
        return tuple(self.backend.xp.reshape(S, (S.shape[0], -1)) for S in self.scatters)


def _through_rows(residuals: Residuals) -> Array:
    """Sum the squared inner products of residuals, which is cheaper when classes are small."""
    backend, xp, n_classes = residuals.table.backend, residuals.table.backend.xp, residuals.n_groups
    total = backend.zeros((n_classes, n_classes))
    # A band of rows is held while it meets itself and all later rows.
    rows, height = residuals.rows, min(2048, 16 * residuals.rows.rows_per_block())
    if rows.shape[0] > _TILE:
        # It is held twice, beside its products with a stack.
        most = memory_limit(backend) / 4 / count_bytes(rows, 3 * (rows.shape[1] + height))
        height = max(_TILE, min(height, int(most)))
    ranks = np.argsort(np.argsort(residuals.codes, kind="stable"))
    places = (ranks - np.count_nonzero(residuals.codes < 0)) // height
    n_bands = int(places.max()) + 1
    for place in range(n_bands):
        held = list(residuals.stacks(codes=np.where(places == place, residuals.codes, -1)))
        band = xp.concat([xp.reshape(stack.values, (stack.index.size, -1)) for stack in held])
        for stack in held:
            # Halved, since adding the transpose below counts the pairs within a band twice.
            products = _band_products(backend, stack, held, band, n_classes) / 2
            backend.add_rows(total, stack.groups, products)
        later = np.where(places > place, residuals.codes, -1)
        for stack in residuals.stacks(codes=later, row_width=height, group_width=n_classes):
            products = _band_products(backend, stack, held, band, n_classes)
            backend.add_rows(total, stack.groups, products)
    return total + total.T


def _band_products(
    backend: Backend, stack: Stack, held: list[Stack], band: Array, n_classes: int
) -> Array:
    """Return the squared inner products of a stack with a band, summed by class on both sides."""
    xp, n_groups = backend.xp, len(stack.groups)
    inner = xp.reshape(stack.values, (stack.index.size, -1)) @ band.T
    inner *= inner
    by_row = xp.sum(xp.reshape(inner, (*stack.index.shape, -1)), axis=1).T
    by_class = backend.zeros((n_classes, n_groups))
    for other, end in zip(held, accumulate(other.index.size for other in held), strict=True):
        part = xp.reshape(by_row[end - other.index.size : end, :], (*other.index.shape, n_groups))
        backend.add_rows(by_class, other.groups, xp.sum(part, axis=1))
    return by_class.T
