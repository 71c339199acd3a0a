"""From a projection to the fitted attributes of PCA++ and PCA+."""

from typing import Any

from sklearn.utils import Bunch

from .._base.estimators import as_result
from .._blocks.rows import Table
from ..backends import Array, backend_of, move
from .solving.components import ALIGNMENT_ONLY, Projection
from .state import Origin


def projection_attributes(
    fitted: Projection, table: Table, source: str, solver: str
) -> dict[str, Any]:
    """Return the fitted attributes, where the input lives."""
    backend, report = table.input_backend, fitted.choice.report
    fitted = fitted.with_fixed_signs()
    origin_pos = components_pos = None
    if fitted.filters_pos is not None:
        origin_pos = Origin(move(fitted.mean_pos, backend, backend.float64))
        components_pos = as_result(fitted.filters_pos.T, table)
    return {
        "_origin_pos": origin_pos,
        "components_pos_": components_pos,
        "_origin": Origin(move(fitted.mean, backend, backend.float64)),
        "_variance_ratios": as_result(fitted.explained_variance_ratio, table),
        "mean_": as_result(fitted.mean, table),
        "components_": as_result(fitted.filters.T, table),
        "patterns_": as_result(fitted.patterns.T, table),
        "eigenvalues_": _eigenvalues(fitted, table),
        "n_components_": int(fitted.filters.shape[1]),
        "selection_": None if report is None else Bunch(**report),
        "pair_source_": source,
        "solver_": solver,
    }


def _eigenvalues(fitted: Projection, table: Table) -> Array:
    """PCA+'s are in squared units of X, so they stay in float64 if float32 cannot hold them."""
    if table.is_float32 and fitted.choice.shrinkage == ALIGNMENT_ONLY:
        xp = backend_of(fitted.eigenvalues).xp
        if not 1e-30 < float(xp.max(xp.abs(fitted.eigenvalues))) < 1e38:
            return move(fitted.eigenvalues, table.input_backend, table.input_backend.float64)
    return as_result(fitted.eigenvalues, table)
