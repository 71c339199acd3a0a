"""Products of centred rows with thin matrices. Sparse rows are centred implicitly."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from ..backends import HOST, Array, HostArray, move
from .rows import Rows, Table, concat_parts


def centred_products(
    rows: Rows, origin: Array, weights: Array, shift: Array = None, *, with_norms: bool = False
) -> Iterator[tuple[Array, Array]]:
    """Yield ``(x - origin) @ weights + shift`` by block, with ``|x - origin|²`` or else None."""
    backend, xp, width = rows.backend, rows.backend.xp, weights.shape[1]
    if rows.stays_sparse:
        origin = move(origin, HOST, np.float64)
        weights = np.ascontiguousarray(move(weights, HOST, np.float64))
        offset = (0 if shift is None else move(shift, HOST)) - origin @ weights
        for _, block in rows.sparse_blocks(width):
            norms = None
            if with_norms:
                norms = block.power(2) @ np.ones(len(origin)) - 2 * (block @ origin)
                norms += origin @ origin
            yield block @ weights + offset, norms
        return
    weights = move(weights, backend, rows.dtype)
    rounded, remainder = rows.rounded(origin)
    offset = None if shift is None else backend.asarray(shift, rows.dtype)
    # The remainder can go into the rows or into their products. The norms need it in the rows.
    if not with_norms:
        offset = remainder @ weights if offset is None else remainder @ weights + offset
    for block in rows.blocks(rows.slices(rows.rows_per_block(width))):
        centred = block - rounded
        if with_norms:
            centred += remainder
        product = centred @ weights
        if offset is not None:
            product += offset
        yield product, xp.vecdot(centred, centred) if with_norms else None


def project(table: Table, origin: Array, weights: Array) -> Array:
    """Return ``(X - origin) @ weights`` where X lives; it is lazy if X is a Dask array."""
    return table.apply(partial(_project_part, origin, weights), weights.shape[1])


def project_on_host(
    table: Table, origin: Array, weights: Array, *, as_float32: bool = False
) -> HostArray:
    """Return `project` as a NumPy array, in float64 whatever X is, unless ``as_float32``."""
    return concat_parts(table, partial(_host_part, origin, weights, as_float32))


def back_project(rows: Rows, origin: Array, coefficients: Array) -> Array:
    """Return ``(X - origin).T @ coefficients``, on the backend."""
    backend, width = rows.backend, coefficients.shape[1]
    total = backend.zeros((rows.shape[1], width))
    if rows.stays_sparse:
        for where, block in rows.sparse_blocks(width):
            total += block.T @ coefficients[where]
        return total - np.outer(origin, coefficients.sum(axis=0, dtype=np.float64))
    rounded, remainder = rows.rounded(origin)
    # Each block adds a whole result to the sum, so a wide result gets taller, fewer blocks.
    slices = rows.slices(max(rows.rows_per_block(), min(4 * width, 512)))
    for where, block in zip(slices, rows.blocks(slices), strict=True):
        part = (block - rounded).T @ backend.asarray(coefficients[where, :], rows.dtype)
        total += backend.asarray(part, backend.float64)
    sums = backend.xp.sum(backend.asarray(coefficients, backend.float64), axis=0)
    return total + backend.asarray(remainder, backend.float64)[:, None] * sums[None, :]


def second_moments(rows: Rows) -> Array:
    """Return ``X.T @ X`` in float64, with no centring."""
    backend = rows.backend
    total = sum(backend.gram(backend.asarray(block, backend.float64)) for block in rows.blocks())
    rows.require_finite(total)
    return total


def _host_part(origin: Array, weights: Array, as_float32: bool, rows: Rows) -> HostArray:
    blocks = (product for product, _ in centred_products(rows, origin, weights))
    dtype = rows.backend.xp.float32 if as_float32 else rows.backend.float64
    result = np.asarray(move(rows.stack(blocks, weights.shape[1], dtype), HOST))
    result = result if as_float32 else result.astype(float, copy=False)
    rows.require_finite(np.vecdot(result, result))
    return result


def _project_part(origin: Array, weights: Array, rows: Rows) -> Array:
    blocks = (product for product, _ in centred_products(rows, origin, weights))
    return rows.gather_results(blocks, weights.shape[1])
