"""From a sample of each class's rows to what the conditional bound needs of its queries."""

from typing import Any

import numpy as np

from .._blocks.groups import GroupMeans
from .._blocks.memory import require_memory
from .._blocks.rows import Table
from .._bounds.debias import debias_queries
from .._bounds.moments import ClassMoments, QueryMoments
from ..backends import Array, HostArray, backend_of
from .sample import RowSample

# The state grows with queries x classes, and the cost with queries x sampled rows x features.
_QUERIES, _FEWEST_QUERIES_A_CLASS = 4096, 4
_ROWS, _FEWEST_ROWS_A_CLASS, _MOST_ROWS_A_CLASS = 8192, 16, 1024
_SAMPLED_VALUES = 2**24
# Below this variance, in units of the data's size, the fourth moment would leave float32.
_NO_SPREAD = 1e-17


def query_sample_size(table: Table, n_classes: int) -> int:
    """Return how many rows to sample for the queries, or refuse a job that cannot fit."""
    n_rows = n_classes * rows_per_class(n_classes, table.shape[1])
    n_entries = max(_QUERIES, _FEWEST_QUERIES_A_CLASS * n_classes) * n_classes
    require_memory(
        table.backend,
        8.0 * (24 * n_entries + 6 * n_rows * table.shape[1]),
        f"bound='conditional', with {n_classes:,} classes of {table.shape[1]:,} features,",
        "Use fewer classes, or bound='cantelli'.",
    )
    return n_rows


def rows_per_class(n_classes: int, n_features: int) -> int:
    """Return how many rows of each class are used. It never grows as classes are added."""
    n_rows = min(_ROWS, _SAMPLED_VALUES // n_features)
    return min(max(n_rows // n_classes, _FEWEST_ROWS_A_CLASS), _MOST_ROWS_A_CLASS)


def query_moments(
    sample: RowSample, summary: GroupMeans, moments: ClassMoments, sizes: HostArray, *, debias: bool
) -> QueryMoments:
    """Return the moments of every class along its line to each query.

    The first sampled rows of each class serve as its queries. ``summary`` and ``moments`` come
    from all rows, and ``sizes`` counts the independent ones.
    """
    rows, copies = _by_class(sample)
    backend = backend_of(rows)
    xp, (n_classes, n_rows) = backend.xp, copies.shape
    n_queries = min(n_rows, max(_QUERIES // n_classes, _FEWEST_QUERIES_A_CLASS))
    means = summary.means - summary.centre()
    residuals = backend.asarray(rows, backend.float64) - summary.means[:, None, :]
    residuals = residuals * backend.asarray(1.0 * (copies > 0))[:, :, None]
    queries = residuals[:, :n_queries, :]

    # |x - μ_j|² - |x - μ_i|² = |μ_j - μ_i|² - 2 (μ_j - μ_i)ᵀe, for x = μ_i + e.
    pulls = xp.permute_dims(queries @ means.T, (1, 0, 2))
    margins = moments.squared_distances - 2 * (pulls - xp.linalg.diagonal(pulls)[:, :, None])

    sampled = _SampledClasses(means, residuals, copies, rows.dtype)
    along_lines = sampled.towards(queries)
    if debias:
        is_own = xp.eye(n_classes, dtype=xp.bool, device=backend.device)
        own = sampled.towards_own_left_out(queries)
        along_lines = [
            xp.where(is_own, ours.T[:, :, None], theirs)
            for ours, theirs in zip(own, along_lines, strict=True)
        ]
    weights = backend.asarray(_shares(copies[:, :n_queries]).T)
    result = QueryMoments(weights, margins, *along_lines)
    if not debias:
        return result
    n_sampled = np.minimum(np.count_nonzero(copies, axis=1), sizes)
    return debias_queries(result, xp.vecdot(queries, queries).T, moments, sizes, n_sampled)


def _by_class(sample: RowSample) -> tuple[Array, HostArray]:
    """Return the rows at [class, k], and how many copies each stands for; padding has 0."""
    backend, n_classes = backend_of(sample.rows), len(sample.n_seen)
    sizes = np.bincount(sample.codes, minlength=n_classes)
    ranks = np.arange(min(sizes.max(), rows_per_class(n_classes, sample.rows.shape[1])))
    is_row = ranks < sizes[:, None]
    index = np.where(is_row, (np.cumsum(sizes) - sizes)[:, None] + ranks, 0)
    rows = backend.xp.reshape(backend.take(sample.rows, index.ravel()), (*index.shape, -1))
    return rows, is_row * sample.weights[index]


class _SampledClasses:
    """The sampled rows about their own means, scaled so that float32 holds their powers."""

    def __init__(self, means: Array, residuals: Array, copies: HostArray, dtype: Any) -> None:
        backend = self.backend = backend_of(means)
        xp, self.copies, self.dtype = backend.xp, copies, dtype
        shares = backend.asarray(_shares(copies))
        centred = residuals - shares[:, None, :] @ residuals
        variances = xp.vecdot(shares, xp.vecdot(centred, centred))
        self.spreads = xp.sqrt(xp.where(variances > 0, variances, 1.0))
        self.rows = backend.asarray(centred / self.spreads[:, None, None], dtype)
        self.shares = backend.asarray(shares, dtype)
        present = backend.asarray(1.0 * (copies.sum(axis=1) > 0))
        self.means = means * present[:, None]
        size = xp.max(xp.vecdot(self.means, self.means) + variances)
        self.size = xp.sqrt(xp.where(size > 0, size, 1.0))

    def towards(self, queries: Array) -> list[Array]:
        """Return the moments at [k, i, j], from the residuals of the queries at [i, k]."""
        backend, xp = self.backend, self.backend.xp
        (n_classes, n_queries, n_features), n_rows = queries.shape, self.rows.shape[1]
        points = xp.permute_dims(queries + self.means[:, None, :], (1, 0, 2)) / self.size
        points = backend.asarray(xp.reshape(points, (-1, n_features)), self.dtype)
        offsets = backend.asarray(self.means / self.size, self.dtype)[:, None, :] @ self.rows.mT
        step = max(1, backend.block_size // (points.shape[0] * n_rows))
        blocks = []
        for start in range(0, n_classes, step):
            some = slice(start, min(start + step, n_classes))
            rows = self.rows[some, ...]
            products = points @ rows.mT - offsets[some, ...]
            blocks.append(_moments_of(products, self.shares[some, None, :], rows))
        joined = [xp.concat(parts).T for parts in zip(*blocks, strict=True)]
        variances, *shape = (xp.reshape(A, (n_queries, n_classes, n_classes)) for A in joined)
        return [self._unscaled(variances, self.spreads), *shape]

    def towards_own_left_out(self, queries: Array) -> list[Array]:
        """Return the moments at [i, k] of class i without its query k, towards that query."""
        backend, xp, n_queries = self.backend, self.backend.xp, queries.shape[1]
        others = self.copies[:, None, :] - np.eye(n_queries, self.copies.shape[1])
        shares = backend.asarray(_shares(np.maximum(others, 0)), self.dtype)
        products = backend.asarray(queries / self.size, self.dtype) @ self.rows.mT
        products = products - xp.vecdot(shares, products)[:, :, None]
        variances, *shape = _moments_of(products, shares, self.rows)
        return [self._unscaled(variances, self.spreads[:, None]), *shape]

    def _unscaled(self, variances: Array, spreads: Array) -> Array:
        return self.backend.asarray(variances, self.backend.float64) * (self.size * spreads) ** 2


def _moments_of(products: Array, shares: Array, rows: Array) -> list[Array]:
    """Return the last six fields of `QueryMoments`, from centred p at [class, query, row]."""
    xp = backend_of(products).xp
    norms = xp.vecdot(rows, rows)[:, None, :]
    norms = norms - xp.vecdot(shares, norms)[:, :, None]
    norm_spreads = xp.sqrt(xp.vecdot(shares, norms * norms))
    norms = norms / xp.where(norm_spreads > 0, norm_spreads, 1.0)[:, :, None]

    first = shares * products
    second = first * products
    third = second * products
    variances = xp.sum(second, axis=2)
    varies = variances > _NO_SPREAD
    divisors = xp.where(varies, variances, 1.0)
    spreads = xp.sqrt(divisors)
    # |Σr|² can be had from the rows or from their Gram matrix. Use whichever is smaller.
    if rows.shape[1] < rows.shape[2]:
        pulls = xp.vecdot(first @ (rows @ rows.mT), first)
    else:
        pulls = xp.sum((first @ rows) ** 2, axis=2)
    return [
        variances,
        xp.sum(third, axis=2) / (divisors * spreads),
        xp.where(varies, xp.vecdot(third, products) / divisors**2, 1.0),
        xp.vecdot(first, norms) / spreads,
        xp.vecdot(second, norms) / divisors,
        pulls / divisors,  # the rows are scaled to tr Σ = 1
    ]


def _shares(copies: HostArray) -> HostArray:
    totals = copies.sum(axis=-1, keepdims=True)
    return np.asarray(copies / np.where(totals > 0, totals, 1.0))
