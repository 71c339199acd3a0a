"""From labelled rows to the moments that the CDNVs are made of."""

from __future__ import annotations

from typing import Any

from .._bounds.moments import ClassMoments, ClassSpreads
from .._data.arguments import check_flag
from .._data.groups import Residuals, group_means
from .._data.labels import read_classes
from .._data.matrix import read_matrix
from .._data.rows import Table, rounding_unit
from ..backends._base import Backend, Indices
from .moments import class_spreads, estimate_moments, require_class_memory


def labelled_moments(table: Table, codes: Indices, n_classes: int, *, debias: bool) -> ClassMoments:
    """Return all moments of the classes."""
    require_class_memory(table, n_classes, len(codes), bounds=True)
    return estimate_moments(table, codes, group_means(table, codes, n_classes), debias=debias)


def read_spreads(X: Any, y: Any, debias: bool, backend: str | Backend) -> ClassSpreads:
    check_flag("debias", debias)
    table = read_matrix(X, backend)
    classes, codes = read_classes(y, table.shape[0])
    if debias:
        return labelled_moments(table, codes, len(classes), debias=True)
    require_class_memory(table, len(classes), len(codes), bounds=None)
    summary = group_means(table, codes, len(classes))
    residuals = Residuals(table, codes, len(classes), summary.means)
    return class_spreads(residuals, summary, rounding_unit(table))
