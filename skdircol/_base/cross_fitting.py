"""Cross-fitting a projection that is learnt from labels, for ``fit_transform``.

A projection pulls the rows that it was fitted on toward their own class. A later step that is
calibrated on those rows would then be far too sure of new ones. See doc/theory.rst.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._blocks.dask_rows import DaskRows
from .._blocks.groups import count_groups, deal_groups_to_folds, group_means
from .._blocks.products import project
from .._blocks.rows import Rows, Table, result_dtype
from .._dependence.copies import Copies
from .._dependence.fingerprints import Fingerprints
from .._dependence.groups import find_groups
from .._input.matrix import read_matrix
from ..backends import Array, Indices, Mask, backend_of, move
from .estimators import swap_in

_N_FOLDS = 5
# With so many rows of every class for each column, a projection hardly overfits.
ROWS_PER_COLUMN = 5
# The least that the class means keep of their spread, so that later steps still tell them apart.
_LEAST_SPREAD = 0.05

# An origin, and a column of weights for each output.
LinearMap = tuple[Array, Array]


def cross_fitted(
    estimator: Any,
    table: Table,
    codes: Indices,
    fitted: LinearMap,
    fit_on: Callable[[Mask], LinearMap | None],
    groups: Indices | None = None,
) -> Array:
    """Return each row as projected by a fit without it, in the coordinates of the ``fitted`` map.

    ``codes`` has each row's class, or -1 if the fit left it out. ``fit_on`` fits on the marked
    rows, and returns None if they are too few. The rows of one of the ``groups`` are held out
    together. The estimator gets the fingerprints of the rows: a later classifier never sees their
    ``transform``, and so could not keep them out of a certificate.
    """
    # A dependent row among the training rows would give a held-out one away.
    copies = Copies.of(table, codes, fitted[0])
    groups = find_groups(table, codes, groups, copies)
    sizes = count_groups(codes, groups)
    if sizes[sizes > 0].min() >= ROWS_PER_COLUMN * table.shape[1]:
        return project(table, *fitted)
    backend, xp = table.backend, table.backend.xp
    folds = np.where(codes < 0, -1, deal_groups_to_folds(codes, groups, _N_FOLDS))

    seen = unseen = _projected(table, fitted)
    for fold in np.unique(folds[folds >= 0]):
        is_training = (folds >= 0) & (folds != fold)
        without = fit_on(is_training) if is_training.any() else None
        if without is not None:
            rotated = _rotated_onto(seen, _projected(table, without), np.flatnonzero(is_training))
            unseen = xp.where(backend.asarray(folds == fold)[:, None], rotated, unseen)
    result = _about_fitted_means(unseen, seen, codes, sizes)
    result = move(result, table.input_backend, result_dtype(table, table.input_backend))
    swap_in(estimator, {"_fingerprints": Fingerprints.of(copies)})
    return table.like(Rows.of(result)).data if isinstance(table, DaskRows) else result


def _projected(table: Table, mapping: LinearMap) -> Array:
    """Return the projected rows in memory, on the backend."""
    Z = read_matrix(project(table, *mapping), table.backend, for_fit=False)
    return table.backend.asarray(Z.take(np.arange(Z.shape[0])), table.backend.float64)


def _rotated_onto(target: Array, Z: Array, rows: Indices) -> Array:
    """Shift and rotate Z so that the given rows match the target (orthogonal Procrustes)."""
    backend, xp = backend_of(Z), backend_of(Z).xp
    own, other = backend.take(Z, rows), backend.take(target, rows)
    own_mean, other_mean = xp.mean(own, axis=0), xp.mean(other, axis=0)
    left, _, right = xp.linalg.svd((own - own_mean).T @ (other - other_mean), full_matrices=False)
    return (Z - own_mean) @ (left @ right) + other_mean


def _about_fitted_means(unseen: Array, seen: Array, codes: Indices, sizes: Indices) -> Array:
    """Move each class to its fitted mean, shrunk toward the centre as much as held-out rows are.

    The means of a few held-out rows are too noisy to train on: at 2 shots they can halve the
    accuracy. ``sizes`` counts the independent samples of each class.
    """
    backend, xp = backend_of(seen), backend_of(seen).xp
    held_out, fitted = (group_means(Rows.of(Z), codes, len(sizes)) for Z in (unseen, seen))
    centre = fitted.centre()
    own_means, means = (each.select(codes).means for each in (held_out, fitted))
    is_used = backend.asarray(codes >= 0)[:, None]
    offsets = xp.where(is_used, means - centre, 0.0)
    overlap, spread = float(xp.sum((own_means - centre) * offsets)), float(xp.sum(offsets**2))
    shrinkage = max(overlap / spread, _LEAST_SPREAD) if spread > 0 else 1.0
    # Bessel's correction: rows lie nearer to their own mean than to the true one.
    stretch = backend.asarray(np.sqrt(sizes / np.maximum(sizes - 1, 1))[codes])[:, None]
    return xp.where(is_used, centre + shrinkage * offsets + stretch * (unseen - own_means), seen)
