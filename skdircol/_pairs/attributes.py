"""From a projection to the fitted attributes of PCA++ and PCA+."""

from typing import Any

import numpy as np
from sklearn.utils import Bunch

from .._base.estimators import as_result
from .._blocks.rows import Table
from .._blocks.subspaces import fixed_signs
from ..backends import Array, Mask, backend_of, move
from .solving.components import ALIGNMENT_ONLY, Projection
from .solving.selection import Settings


def projection_attributes(
    fitted: Projection, table: Table, settings: Settings, solver: str, is_fault: Mask
) -> dict[str, Any]:
    """Return the fitted attributes, where the input lives."""
    backend, choice = table.input_backend, fitted.choice
    fitted = fitted.rescaled(fixed_signs(fitted.filters))
    xp = backend_of(fitted.patterns).xp
    ratios = (
        xp.linalg.diagonal(fitted.covariance) / fitted.trace * xp.sum(fitted.patterns**2, axis=0)
    )
    origin_pos = components_pos = None
    if fitted.filters_pos is not None:
        origin_pos = move(fitted.mean_pos, backend, backend.float64)
        components_pos = as_result(fitted.filters_pos.T, table)
    attributes = {
        "_origin_pos": origin_pos,
        "components_pos_": components_pos,
        "_origin": move(fitted.mean, backend, backend.float64),
        "_variance_ratios": as_result(ratios, table),
        "mean_": as_result(fitted.mean, table),
        "components_": as_result(fitted.filters.T, table),
        "patterns_": as_result(fitted.patterns.T, table),
        "eigenvalues_": _eigenvalues(fitted, table),
        "n_components_": int(fitted.filters.shape[1]),
        "selection_": None if choice.report is None else Bunch(**choice.report),
        "pair_source_": settings.source,
        "solver_": solver,
    }
    if choice.shrinkage != ALIGNMENT_ONLY:  # PCA+ has none of these
        outliers = move(np.flatnonzero(is_fault), backend) if settings.robust else None
        attributes.update(
            truncation_=choice.truncation, shrinkage_=choice.shrinkage, outliers_=outliers
        )
    return attributes


def _eigenvalues(fitted: Projection, table: Table) -> Array:
    """PCA+'s are in squared units of X, so they stay in float64 if float32 cannot hold them."""
    if table.is_float32 and fitted.choice.shrinkage == ALIGNMENT_ONLY:
        xp = backend_of(fitted.eigenvalues).xp
        if not 1e-30 < float(xp.max(xp.abs(fitted.eigenvalues))) < 1e38:
            return move(fitted.eigenvalues, table.input_backend, table.input_backend.float64)
    return as_result(fitted.eigenvalues, table)
