"""``tr(Σ_i Σ_j)`` for all pairs of classes, exactly and in bounded memory."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import accumulate

import numpy as np

from ..backends._base import Array, Backend
from ..backends._memory import memory_limit
from .records import added
from .residuals import Residuals
from .rows import TOO_LARGE, Rows
from .stacks import Stack

_TILE = 256
_PASS_BYTES = 2**30
# A pass over Dask blocks holds one such state for each running task.
_DASK_PASS_BYTES = 2**27
_Tile = tuple[slice, slice]


def scatter_products(residuals: Residuals) -> Array:
    """Return ``tr(S_i S_j)`` for the scatter matrices S, by the cheaper of two routes."""
    table, n_classes = residuals.table, residuals.n_groups
    n_rows, n_features = table.shape
    by_rows = n_rows**2 * (n_features + 200)
    by_features = n_features**2 * (n_rows + n_classes**2 / 2 + 50 * n_classes)
    route = (
        _through_rows if isinstance(table, Rows) and by_rows < by_features else _through_features
    )
    with np.errstate(all="ignore"):
        products = route(residuals)
    if not bool(table.backend.xp.all(table.backend.xp.isfinite(products))):
        raise ValueError(f"Input X contains {TOO_LARGE}.")
    return products


def _through_features(residuals: Residuals) -> Array:
    """Take inner products of the scatters, by tiles of one triangle, as many as fit per pass."""
    table, backend = residuals.table, residuals.table.backend
    budget = _PASS_BYTES if isinstance(table, Rows) else _DASK_PASS_BYTES
    budget = int(min(budget, memory_limit(backend) / 4))
    values_per_class = max(1, budget // ((4 if table.is_single else 8) * residuals.n_groups))
    total = backend.zeros((residuals.n_groups,) * 2)
    for tiles in _passes(table.shape[1], values_per_class):
        scatters = list(residuals.reduce(partial(_fill_tiles, tiles), added))
        for first, second in tiles:
            products = backend.asarray(backend.gram(scatters.pop(0).T), backend.wide)
            total += products if first == second else 2 * products
    return total


def _passes(n_features: int, values_per_class: int) -> Iterator[list[_Tile]]:
    side = max(1, min(_TILE, int(values_per_class**0.5)))
    spans = [slice(start, min(start + side, n_features)) for start in range(0, n_features, side)]
    tiles = [(first, second) for i, first in enumerate(spans) for second in spans[i:]]
    step = values_per_class // side**2
    return (tiles[start : start + step] for start in range(0, len(tiles), step))


def _fill_tiles(tiles: list[_Tile], residuals: Residuals) -> tuple[Array, ...]:
    backend, xp = residuals.table.backend, residuals.table.backend.xp
    areas = [(a.stop - a.start) * (b.stop - b.start) for a, b in tiles]
    scatters = tuple(
        backend.zeros((residuals.n_groups, area), residuals.rows.dtype) for area in areas
    )
    for stack in residuals.stacks(group_width=max(areas)):
        for (first, second), area, scatter in zip(tiles, areas, scatters, strict=True):
            product = stack.values[:, :, first].mT @ stack.values[:, :, second]
            backend.add_rows(scatter, stack.groups, xp.reshape(product, (-1, area)))
    return scatters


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
                total, stack.groups, _meeting(backend, stack, held, band, n_classes) / 2
            )
        if place + 1 < last:
            later = np.where(places > place, residuals.codes, -1)
            for stack in residuals.stacks(codes=later, row_width=height, group_width=n_classes):
                backend.add_rows(
                    total, stack.groups, _meeting(backend, stack, held, band, n_classes)
                )
    return total + total.T


def _meeting(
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
