"""From labelled rows to the moments that the CDNVs are made of."""

import math
from functools import partial
from typing import Any

import numpy as np

from .._base.entry_point import entry_point
from .._blocks.groups import GroupMeans, Residuals, group_means
from .._blocks.rows import Table, rounding_unit
from .._bounds.collapse import capped, mean_over_pairs, pairwise_cdnv, pairwise_directional_cdnv
from .._bounds.debias import corrected_moments, debias_spreads
from .._bounds.moments import ClassSpreads
from .._dependence.groups import effective_sizes, screened_groups, squared_weights
from .._input.arguments import check_flag
from .._input.labels import format_labels, read_classes
from .._input.matrix import read_matrix
from .._input.warn import warn
from ..backends import Array, HostArray, Indices
from .moments import class_spreads, estimate_moments, require_class_memory
from .sample import choose_rows

# With classes this large the correction is small, and past so many values its exact terms would
# take several times as long as the rest. They then come from a sample of rows.
_LARGE_CLASS, _MANY_VALUES = 256, 2**23
_SAMPLED_ROWS, _LEAST_SAMPLED_A_CLASS = 400, 4


def read_spreads(
    table: Table, y: Any, debias: bool, *, directional: bool = True, advice: str = ""
) -> tuple[ClassSpreads, HostArray]:
    """Return the second moments and the classes' effective sizes, and warn of small ones.

    Without ``directional``, the variances along the axes are not corrected.
    """
    check_flag("debias", debias)
    classes, codes = read_classes(y, table.shape[0], advice=advice)
    counts, corrects_axes = np.bincount(codes), bool(debias and directional)
    require_class_memory(table, len(classes), len(codes), bounds=corrects_axes or None)
    summary = group_means(table, codes, len(classes))
    groups = screened_groups(table, codes) if debias else None
    sizes = effective_sizes(counts, squared_weights(codes, len(classes), None, groups))
    is_large = sizes.min() >= _LARGE_CLASS and math.prod(table.shape) > _MANY_VALUES
    if corrects_axes and not is_large:
        spreads: ClassSpreads = corrected_moments(estimate_moments(table, codes, summary), sizes)
    else:
        residuals = Residuals(table, codes, len(classes), summary.means)
        spreads = class_spreads(residuals, summary, rounding_unit(table))
        if corrects_axes:
            spreads = debias_spreads(spreads, sizes, _sampled_traces(table, codes, summary))
        elif debias:
            spreads = debias_spreads(spreads, sizes, 0 * spreads.axis_variances)
    warn_of_small_classes(classes, sizes, corrects_axes)
    return spreads, sizes


@entry_point
def mean_cdnv(
    spreads: ClassSpreads, counts: HostArray, *, directional: bool, debias: bool
) -> float:
    """Average over the pairs of classes with 2 rows or more; infinite if there is no such pair."""
    known = np.flatnonzero(counts >= 2)
    if len(known) < 2:
        return math.inf
    pairwise = pairwise_directional_cdnv(spreads) if directional else pairwise_cdnv(spreads)
    if debias:
        pairwise = capped(pairwise, counts, directional=directional)
    return mean_over_pairs(pairwise, known, known)


@entry_point
def both_cdnvs(X: Any, y: Any, *, debias: bool) -> tuple[float, float]:
    """Return the CDNV and the directional CDNV, from one reading of the rows."""
    mean = partial(mean_cdnv, *read_spreads(read_matrix(X), y, debias), debias=debias)
    return mean(directional=False), mean(directional=True)


def warn_of_small_classes(classes: HostArray, sizes: HostArray, debiased: bool) -> None:
    """Warn of classes whose spread is unknown, or cannot be corrected for their few rows."""
    fewest = 4 if debiased else 2
    if np.any(sizes < fewest):
        warn(
            f"Classes {format_labels(classes[sizes < fewest])} have fewer than {fewest} "
            "independent rows, so their bounds and CDNVs may be far off. Below 2 a class's spread "
            "is unknown: its bounds are 1, and its CDNVs are infinite and left out of the mean."
        )


def _sampled_traces(table: Table, codes: Indices, summary: GroupMeans) -> Array:
    """Estimate ``tr(Σ_i Σ_j)``: the mean squared inner product of two different rows' residuals."""
    backend, xp, n_classes = table.backend, table.backend.xp, len(summary.counts)
    size = max(_LEAST_SAMPLED_A_CLASS, _SAMPLED_ROWS // n_classes)
    chosen, _ = choose_rows(codes, size * n_classes, np.zeros(n_classes, np.intp))
    residuals = backend.asarray(table.take(chosen), backend.float64)
    residuals -= backend.take(summary.means, codes[chosen])
    squares = backend.gram(residuals.T) ** 2
    with_itself = xp.sum(xp.reshape(xp.linalg.diagonal(squares), (n_classes, size)), axis=1)
    sums = xp.sum(xp.reshape(squares, (n_classes, size, n_classes, size)), axis=(1, 3))
    is_own = xp.eye(n_classes, dtype=xp.bool, device=backend.device)
    return xp.where(is_own, (sums - with_itself) / (size * (size - 1)), sums / size**2)
