"""The second pass over labelled rows: from residuals to the moments of the classes."""

from functools import partial

import numpy as np

from .._blocks.groups import GroupMeans, Residuals, Stack, can_read_in_order, sums_by_group
from .._blocks.memory import require_memory, threads_that_fit
from .._blocks.rows import Rows, Table, count_bytes, rounding_unit
from .._bounds.moments import ClassMoments, ClassSpreads, QueryMoments
from ..backends import HOST, Array, HostArray, Indices, backend_of, move
from ..backends._numpy import serial_blas
from ..backends._threads import RESULTS_AHEAD, map_in_threads
from .cross_traces import scatter_products

# How many C x C float64 arrays are alive at the peak. The bounds have 21, and must leave a quarter
# of the limit to `scatter_products`.
_ARRAYS_FOR_SPREADS, _ARRAYS_FOR_BOUNDS = 8, 28


def require_class_memory(
    table: Table, n_classes: int, n_rows: int, bounds: bool | None, name: str = "y"
) -> None:
    """Refuse too many classes for all moments, the second ones alone (None), or means (False)."""
    hint = "y looks like row ids: pass class labels. " * (name == "y" and 2 * n_classes > n_rows)
    n_arrays = _ARRAYS_FOR_SPREADS if bounds is None else _ARRAYS_FOR_BOUNDS * bounds
    require_memory(
        table.backend,
        8.0 * n_classes * (n_arrays * n_classes + 4 * table.shape[1]),
        f"The moments of the {n_classes:,} classes in {name}, of {table.shape[1]:,} features,",
        f"{hint}Use fewer classes or features, or NearestCentroidCertified(bound=None), which "
        "keeps centroids only.",
    )


def estimate_moments(
    table: Table, codes: Indices, summary: GroupMeans, weights: HostArray | None = None
) -> ClassMoments:
    """Return the moments of labelled rows whose means are known, as they are (divisor n)."""
    residuals = Residuals(table, codes, len(summary.counts), summary.means, weights=weights)
    return class_moments(residuals, summary, rounding_unit(table))


def select_classes(moments: ClassMoments, kept: Indices) -> ClassMoments:
    """Return the moments of some of the classes."""
    backend = backend_of(moments.variances)
    xp, index, selected = backend.xp, backend.asarray(kept), {}

    def on_axes(values: Array, first_axis: int) -> Array:
        """Select along the given axis and all later ones, which all run over the classes."""
        for axis in range(first_axis, values.ndim):
            values = xp.take(values, index, axis=axis)
        return values

    for name, values in vars(moments).items():
        if isinstance(values, QueryMoments):
            selected[name] = QueryMoments(*(on_axes(array, 1) for array in vars(values).values()))
        elif values is not None:
            selected[name] = on_axes(values, 0)
    return ClassMoments(**selected)


def decision_points(summary: GroupMeans) -> tuple[Array, float]:
    """Return the centred means in a unit that makes the longest of length 1, and that unit."""
    backend = backend_of(summary.means)
    xp = backend.xp
    has_rows = backend.asarray(1.0 * (summary.counts > 0))
    centred = (summary.means - summary.centre()) * has_rows[:, None]
    with np.errstate(over="ignore"):  # the pass over the rows reports values that are too large
        unit = float(xp.max(xp.vecdot(centred, centred))) ** 0.5 or 1.0
    return centred / unit, unit


def squared_distances(summary: GroupMeans, variances: Array, rounding: float) -> Array:
    """Return ``|μ_j - μ_i|²``, with exact zeros where rounding could explain all of it."""
    backend = backend_of(summary.means)
    xp, (points, unit) = backend.xp, decision_points(summary)
    inner = backend.gram(points.T) * unit**2
    lengths = xp.linalg.diagonal(inner)
    distances = lengths[:, None] + lengths[None, :] - 2 * inner
    eps = float(xp.finfo(backend.float64).eps)
    noise = (
        8 * eps * lengths
        + (16 * rounding) ** 2 * variances
        + (4 * eps) ** 2 * xp.vecdot(summary.means, summary.means)
    )
    seen = backend.asarray(summary.counts > 0)
    resolved = (distances > noise[:, None] + noise[None, :]) & seen[:, None] & seen[None, :]
    return xp.where(resolved, distances, 0.0)


def class_spreads(residuals: Residuals, summary: GroupMeans, rounding: float) -> ClassSpreads:
    """Return the second moments of the rows as they are (divisor n)."""
    points, unit = decision_points(summary)
    table = residuals.table
    if isinstance(table, Rows) and can_read_in_order(table, residuals.codes, residuals.n_groups):
        with np.errstate(all="ignore"):
            sums = _squares_in_row_order(residuals, points)
    else:
        sums = residuals.sum(partial(AxisSums, points=points, higher=False))
    return _spreads(summary, unit, rounding, *sums)


def _squares_in_row_order(residuals: Residuals, points: Array) -> tuple[Array, ...]:
    """Return the first two totals of `AxisSums`, from host rows as they lie."""
    rows, codes, n_classes = residuals.rows, residuals.codes, residuals.n_groups
    centres = move(residuals.centres, HOST)
    with serial_blas():  # or its threads would go on spinning against those below
        offsets = (centres @ points.T).astype(rows.dtype)
    points, step = points.astype(rows.dtype), 2 * rows.rows_per_block(n_classes)
    lengths = np.empty(len(codes))

    def squares_of(where: slice) -> Array:
        block, own = rows.data[where], codes[where]
        lengths[where] = np.vecdot(block, block)
        p = block @ points.T
        p -= offsets[own]
        p -= p[np.arange(len(own)), own][:, None]
        return sums_by_group(np.square(p, out=p), own, n_classes)

    # A thread holds two arrays of products, and the results that wait to be added.
    bytes_each = count_bytes(rows, (2 * step + RESULTS_AHEAD * n_classes) * n_classes)
    n_threads = threads_that_fit(rows.backend, rows.data.size, bytes_each)
    parts = map_in_threads(squares_of, rows.slices(step), n_threads)
    squares = sum(parts, np.zeros((n_classes, n_classes)))
    norms = np.bincount(codes, lengths - np.vecdot(centres, centres)[codes], minlength=n_classes)
    rows.require_finite(norms, squares)
    return norms, squares


def class_moments(residuals: Residuals, summary: GroupMeans, rounding: float) -> ClassMoments:
    """Return all moments of the rows as they are (divisor n)."""
    xp, (points, unit) = residuals.table.backend.xp, decision_points(summary)
    along_axes = partial(AxisSums, points=points, higher=True)
    traces, norms, squares, norms4, mixed, cubes, quartics = scatter_products(residuals, along_axes)
    spreads, counts = _spreads(summary, unit, rounding, norms, squares), _divisors(summary)
    skewness = kurtosis = None
    if residuals.squared_norms is None:  # a sketch does not keep these
        varies = squares > 0
        variance = xp.where(varies, squares / counts[:, None], 1.0)
        skewness = cubes / counts[:, None] / variance / xp.sqrt(variance)
        kurtosis = xp.where(varies, quartics / counts[:, None] / variance / variance, 1.0)
    del squares, cubes, quartics
    return ClassMoments(
        **vars(spreads),
        cross_traces=traces / (counts[:, None] * counts[None, :]),
        third_moments=xp.where(spreads.squared_distances > 0, mixed * unit / counts[:, None], 0.0),
        fourth_moments=norms4 / counts,
        axis_skewness=skewness,
        axis_kurtosis=kurtosis,
    )


def _spreads(
    summary: GroupMeans, unit: float, rounding: float, norms: Array, squares: Array
) -> ClassSpreads:
    xp, counts = backend_of(norms).xp, _divisors(summary)
    distances = squared_distances(summary, norms / counts, rounding)
    along_axes = xp.where(distances > 0, squares * unit**2 / counts[:, None], 0.0)
    return ClassSpreads(distances, along_axes, norms / counts)


def _divisors(summary: GroupMeans) -> Array:
    return backend_of(summary.means).asarray(summary.divisors)


class AxisSums:
    """Sums, over the residuals e of class i, of powers of ``p = e · (points[j] - points[i])``.

    The totals are those of |e|² (C,) and p² (C, C); with ``higher`` also those of |e|⁴ (C,),
    p|e|², p³ and p⁴. ``points`` should be centred and of about unit length.
    """

    def __init__(self, residuals: Residuals, *, points: Array, higher: bool) -> None:
        self.residuals, self.higher = residuals, higher
        backend, n_classes = residuals.table.backend, residuals.n_groups
        self.row_width, self.group_width = n_classes, n_classes
        self.points = move(points, backend, residuals.rows.dtype)
        ranks = (1, 2, 1, 2, 2, 2) if higher else (1, 2)
        self.sums = tuple(backend.zeros((n_classes,) * rank) for rank in ranks)

    def add(self, stack: Stack) -> None:
        backend, e, shape = self.residuals.table.backend, stack.values, stack.index.shape
        xp = backend.xp
        # Of shape (classes, groups, rows), so that each sum over rows is a contiguous dot product.
        p = xp.reshape(self.points @ xp.reshape(e, (stack.index.size, -1)).T, (-1, *shape))
        own = stack.groups * shape[0] + np.arange(shape[0])
        p -= backend.take(xp.reshape(p, (-1, shape[1])), own)
        norms = xp.vecdot(e, e)
        parts = [xp.sum(norms, axis=1), xp.vecdot(p, p).T]
        if self.higher:
            squares = p * p
            if self.residuals.squared_norms is not None:
                norms = backend.take(self.residuals.squared_norms, stack.index.ravel())
                norms = xp.reshape(backend.asarray(norms, e.dtype), shape)
                if stack.weights is not None:
                    norms = norms * backend.asarray(stack.weights, e.dtype)
            elif self.residuals.weights is not None and stack.weights is not None:
                # Each residual is scaled by √w. Divide its squares by √w, so that the products
                # below, of three or four factors, are weighted by w and no higher power.
                roots = np.where(stack.weights > 0, stack.weights, 1.0) ** 0.5
                roots = backend.asarray(roots, e.dtype)
                norms, squares = norms / roots, squares / roots
            parts += [
                xp.vecdot(norms, norms),
                xp.vecdot(p, norms).T,
                xp.vecdot(squares, p).T,
                xp.vecdot(squares, squares).T,
            ]
        for total, part in zip(self.sums, parts, strict=True):
            backend.add_rows(total, stack.groups, part)

    def totals(self) -> tuple[Array, ...]:
        self.residuals.rows.require_finite(*self.sums)
        return self.sums
