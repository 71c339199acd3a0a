"""From labelled rows to the moments that the CDNVs are made of."""

import math
from typing import Any, Literal

import numpy as np

from .._base.entry_point import entry_point
from .._blocks.groups import Residuals, group_means
from .._blocks.rows import rounding_unit
from .._bounds.collapse import mean_over_pairs, pairwise_cdnv, pairwise_directional_cdnv
from .._bounds.moments import ClassSpreads
from .._input.arguments import check_flag
from .._input.labels import format_labels, read_classes
from .._input.matrix import read_matrix
from .._input.warn import warn
from ..backends import Backend, HostArray, Indices
from .moments import class_spreads, estimate_moments, require_class_memory


def read_spreads(
    X: Any, y: Any, debias: bool, backend: str | Backend
) -> tuple[ClassSpreads, Indices]:
    """Return the second moments and the sizes of the classes, and warn of small ones."""
    check_flag("debias", debias)
    table = read_matrix(X, backend)
    classes, codes = read_classes(y, table.shape[0])
    require_class_memory(table, len(classes), len(codes), bounds=True if debias else None)
    summary = group_means(table, codes, len(classes))
    if debias:
        spreads: ClassSpreads = estimate_moments(table, codes, summary, debias=True)
    else:
        residuals = Residuals(table, codes, len(classes), summary.means)
        spreads = class_spreads(residuals, summary, rounding_unit(table))
    counts = np.bincount(codes)
    warn_of_small_classes(classes, counts, debias, "CDNV")
    return spreads, counts


@entry_point
def mean_cdnv(spreads: ClassSpreads, counts: HostArray, *, directional: bool) -> float:
    """Average over the pairs of classes with 2 rows or more; infinite if there is no such pair."""
    known = np.flatnonzero(counts >= 2)
    if len(known) < 2:
        return math.inf
    pairwise = pairwise_directional_cdnv(spreads) if directional else pairwise_cdnv(spreads)
    return mean_over_pairs(pairwise, known, known)


@entry_point
def both_cdnvs(X: Any, y: Any, *, debias: bool) -> tuple[float, float]:
    """Return the CDNV and the directional CDNV, from one reading of the rows."""
    classes = read_spreads(X, y, debias, "auto")
    return mean_cdnv(*classes, directional=False), mean_cdnv(*classes, directional=True)


def warn_of_small_classes(
    classes: HostArray, counts: HostArray, debiased: bool, result: Literal["bound", "CDNV"]
) -> None:
    """Warn of classes whose spread is unknown, or cannot be corrected for their few rows."""
    is_unknown = counts < 2
    is_small = ~is_unknown & (counts < 4)
    if is_unknown.any():
        effect = "1" if result == "bound" else "infinite, and left out of the mean"
        warn(
            f"Classes {format_labels(classes[is_unknown])} have one row or none, so their spread "
            f"is unknown and the {result} of their pairs is {effect}. It takes at least 2 rows a "
            "class."
        )
    if debiased and is_small.any():
        warn(
            f"Classes {format_labels(classes[is_small])} have fewer than 4 rows, too few to "
            f"correct the optimism of their moments. Their {result}s may be far too low."
        )
