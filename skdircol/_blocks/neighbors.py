"""The nearest neighbours of each row by cosine, and their mean."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse

from ..backends import HOST, Array, Indices, move
from .rows import Rows

# The search compares all pairs of rows. Past this many multiplications it takes hours on a CPU.
_MOST_WORK = 2e14
# Ranking one similarity takes about as long as this many multiplications.
_RANKING_COST = 200


def neighbor_means(rows: Rows, n_neighbors: int) -> Any:
    """Return ``L @ X``, where L links two rows if either is among the other's nearest.

    Each row of L sums to 1, so the result moves with X, and is sparse if X is.
    """
    graph = link_both_ways(nearest_neighbors(rows, n_neighbors))
    degrees = np.diff(graph.indptr)
    graph.data /= np.repeat(degrees, degrees)
    if rows.is_sparse:
        return (graph @ rows.data).astype(np.float32 if rows.is_float32 else np.float64)
    return rows.gather_results(_graph_products(rows, graph), rows.shape[1])


def link_both_ways(nearest: Indices) -> Any:
    """Return a sparse matrix that is 1 where either row is among the other's nearest."""
    n, k = nearest.shape
    starts = np.arange(0, nearest.size + 1, k)
    graph = scipy.sparse.csr_array((np.ones(nearest.size), nearest.ravel(), starts), shape=(n, n))
    return graph.maximum(graph.T).tocsr()


def nearest_neighbors(rows: Rows, k: int) -> Indices:
    """Return the k other rows nearest to each row by cosine, in any order."""
    backend, xp = rows.backend, rows.backend.xp
    _require_feasible(rows, k)
    height = math.isqrt(4 * backend.block_size)
    if not rows.stays_sparse:
        height = min(height, max(64, 8 * backend.block_size // rows.shape[1]))
    tiles, found = rows.slices(height), []
    for here, queries in zip(tiles, _unit_rows(rows, tiles), strict=True):
        # The best columns so far, and their cosines.
        nearest = backend.asarray(np.zeros((queries.shape[0], 0), np.intp))
        best = backend.asarray(nearest, rows.dtype)
        for there, keys in zip(tiles, _unit_rows(rows, tiles), strict=True):
            cosines = queries @ keys.T
            cosines = cosines.toarray() if rows.stays_sparse else cosines
            if here == there:
                is_self = xp.eye(cosines.shape[0], dtype=xp.bool, device=backend.device)
                cosines = xp.where(is_self, -2.0, cosines)
            columns = backend.largest(cosines, min(k, cosines.shape[1]))
            best = xp.concat([best, xp.take_along_axis(cosines, columns, axis=1)], axis=1)
            nearest = xp.concat([nearest, columns + there.start], axis=1)
            kept = backend.largest(best, min(k, best.shape[1]))
            best = xp.take_along_axis(best, kept, axis=1)
            nearest = xp.take_along_axis(nearest, kept, axis=1)
        found.append(nearest)
    return np.asarray(move(xp.concat(found), HOST), np.intp)


def _require_feasible(rows: Rows, k: int) -> None:
    n, d = rows.shape
    if k >= n:
        raise ValueError(f"n_neighbors={k} needs more than {k} rows, and X has {n} sample(s).")
    values_per_row = rows.data.nnz / n if rows.is_sparse else d
    if n**2 * (values_per_row + _RANKING_COST) > _MOST_WORK:
        raise ValueError(
            f"n_neighbors would compare all {n**2 / 2:.1e} pairs of the {n:,} rows of X. Fit on a "
            "sample of them, or call partial_fit on batches: it finds neighbours within each."
        )
    if not rows.is_sparse:
        rows.require_room(d)
    if not rows.is_sparse or not np.all(np.isfinite(rows.data.data)):
        rows.check_values()


def _unit_rows(rows: Rows, tiles: list[slice]) -> Iterator[Any]:
    """Yield blocks of rows of length 1; a row of zeros stays so."""
    if rows.stays_sparse:
        for tile in tiles:
            block = scipy.sparse.csr_array(rows.data[tile], dtype=float)
            lengths = np.sqrt(block.multiply(block).sum(axis=1))
            yield scipy.sparse.diags_array(1 / np.where(lengths > 0, lengths, 1)) @ block
        return
    xp = rows.backend.xp
    for block in rows.blocks(tiles):
        lengths = xp.linalg.vector_norm(block, axis=1, keepdims=True)
        yield block / xp.where(lengths > 0, lengths, 1.0)


def _graph_products(rows: Rows, graph: Any) -> Iterator[Array]:
    """Yield ``graph @ X`` by block: gather one row for each link, and sum them in one product."""
    backend, xp, mean_degree = rows.backend, rows.backend.xp, graph.nnz / graph.shape[0]
    # The gathered rows and the dense weights on them each stay well within a block.
    height = min(rows.rows_per_block() / mean_degree, (backend.block_size / mean_degree) ** 0.5 / 2)
    bands = [graph[where] for where in rows.slices(max(1, int(height)))]
    linked = rows.blocks(band.indices.astype(np.intp) for band in bands)
    for band, block in zip(bands, linked, strict=True):
        owners = backend.asarray(np.repeat(np.arange(band.shape[0]), np.diff(band.indptr)))
        is_own = xp.arange(band.shape[0], device=backend.device)[:, None] == owners
        yield xp.where(is_own, backend.asarray(band.data, block.dtype), 0.0) @ block
