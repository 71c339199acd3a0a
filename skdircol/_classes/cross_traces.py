"""``tr(Σ_i Σ_j)`` for all pairs of classes, exactly and in bounded memory."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import accumulate

import numpy as np

from .._data.groups import Residuals, Stack, StartSums
from .._data.memory import memory_limit
from .._data.rows import TOO_LARGE, Rows
from ..backends._base import Array, Backend

_TILE = 192
_PASS_BYTES = 2**30
# A pass over Dask blocks holds one such state for each running task.
_DASK_PASS_BYTES = 2**27
_Tile = tuple[slice, slice]


def scatter_products(residuals: Residuals, alongside: StartSums) -> tuple[Array, ...]:
    """Return ``tr(S_i S_j)`` for the scatter matrices S, and then the totals of ``alongside``.

    Those sums ride on the first pass, which saves reading the rows once more.
    """
    table, n_classes = residuals.table, residuals.n_groups
    n_rows, n_features = table.shape
    by_rows = n_rows**2 * (n_features + 200)
    by_features = n_features**2 * (n_rows + n_classes**2 / 2 + 50 * n_classes)
    with np.errstate(all="ignore"):
        if isinstance(table, Rows) and by_rows < by_features:
            others = list(residuals.sum(alongside))
            products = _through_rows(residuals)
        else:
            products, *others = _through_features(residuals, alongside)
    if not bool(table.backend.xp.all(table.backend.xp.isfinite(products))):
        raise ValueError(f"Input X contains {TOO_LARGE}.")
    return products, *others


def _through_features(residuals: Residuals, alongside: StartSums) -> tuple[Array, ...]:
    """Take inner products of the scatters, by tiles of one triangle, as many as fit per pass."""
    table, backend = residuals.table, residuals.table.backend
    budget = _PASS_BYTES if isinstance(table, Rows) else _DASK_PASS_BYTES
    budget = int(min(budget, memory_limit(backend) / 4))
    values_per_class = max(1, budget // ((4 if table.is_float32 else 8) * residuals.n_groups))
    total = backend.zeros((residuals.n_groups,) * 2)
    others: list[Array] = []
    for tiles in _passes(table.shape[1], values_per_class):
        extra_sums = [] if others else [alongside]
        results = list(residuals.sum(partial(_TileSums, tiles=tiles), *extra_sums))
        for first, second in tiles:
            products = backend.asarray(backend.gram(results.pop(0).T), backend.float64)
            total += products if first == second else 2 * products
        others += results
    return total, *others


def _passes(n_features: int, values_per_class: int) -> Iterator[list[_Tile]]:
    side = max(1, min(_TILE, int(values_per_class**0.5)))
    spans = [slice(start, min(start + side, n_features)) for start in range(0, n_features, side)]
    tiles = [(first, second) for i, first in enumerate(spans) for second in spans[i:]]
    step = values_per_class // side**2
    return (tiles[start : start + step] for start in range(0, len(tiles), step))


class _TileSums:
    """Some tiles of each class's scatter matrix."""

    def __init__(self, residuals: Residuals, *, tiles: list[_Tile]) -> None:
        self.backend, self.tiles = residuals.table.backend, tiles
        shapes = [(residuals.n_groups, a.stop - a.start, b.stop - b.start) for a, b in tiles]
        self.row_width, self.group_width = 0, max(a * b for _, a, b in shapes)
        self.scatters = [self.backend.zeros(shape, residuals.rows.dtype) for shape in shapes]
        self.has_rows = np.zeros(residuals.n_groups, bool)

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
    height = min(2048, 16 * residuals.rows.rows_per_block())
    places = np.argsort(np.argsort(residuals.codes, kind="stable")) // height
    for place in range(last := int(places.max()) + 1):
        held = list(residuals.stacks(codes=np.where(places == place, residuals.codes, -1)))
        band = xp.concat([xp.reshape(stack.values, (stack.index.size, -1)) for stack in held])
        for stack in held:
            backend.add_rows(
                total, stack.groups, _band_products(backend, stack, held, band, n_classes) / 2
            )
        if place + 1 < last:
            later = np.where(places > place, residuals.codes, -1)
            for stack in residuals.stacks(codes=later, row_width=height, group_width=n_classes):
                backend.add_rows(
                    total, stack.groups, _band_products(backend, stack, held, band, n_classes)
                )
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
