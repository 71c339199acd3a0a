"""Sums of residuals along every decision axis, from one product with the class means."""

from __future__ import annotations

from functools import partial
from typing import Any

from numpy.typing import NDArray

from ..backends._base import Array
from ..backends._select import move
from .records import added
from .residuals import Residuals


def axis_sums(
    residuals: Residuals, points: Array, *, higher: bool, weights: NDArray[Any] | None = None
) -> tuple[Array, ...]:
    """Sum, over the residuals e of class i, powers of ``p = e · (points[j] - points[i])``.

    Return the sums of |e|² (C,) and p² (C, C); with ``higher`` also those of |e|⁴ (C,),
    p|e|², p³ and p⁴. ``points`` should be centred and of about unit length. ``weights`` applies
    to the first two.
    """
    aligned = () if weights is None else (weights,)
    return residuals.reduce(partial(_fill, points, higher), added, *aligned)


def _fill(
    points: Array, higher: bool, residuals: Residuals, weights: NDArray[Any] | None = None
) -> tuple[Array, ...]:
    backend, xp, dtype = residuals.table.backend, residuals.table.backend.xp, residuals.rows.dtype
    n_classes, n_features = points.shape
    points = move(points, backend, dtype)
    shapes = [(n_classes,), (n_classes, n_classes)]
    if higher:
        shapes += [(n_classes,), *[(n_classes, n_classes)] * 3]
    totals = tuple(backend.zeros(shape) for shape in shapes)
    for stack in residuals.stacks(row_width=n_classes):
        e, shape = stack.values, stack.index.shape
        if weights is not None:
            e = e * backend.asarray(weights[stack.index] ** 0.5, dtype)[..., None]
        p = xp.reshape(xp.reshape(e, (-1, n_features)) @ points.T, (*shape, n_classes))
        p -= e @ backend.take(points, stack.groups)[:, :, None]
        norms, squares = xp.vecdot(e, e), p * p
        parts = [xp.sum(norms, axis=1), xp.sum(squares, axis=1)]
        if higher:
            if residuals.squared_norms is not None:
                norms = backend.take(residuals.squared_norms, stack.index.ravel())
                norms = xp.reshape(backend.asarray(norms, dtype), shape)
            parts += [
                xp.vecdot(norms, norms),
                (norms[:, None, :] @ p)[:, 0, :],
                xp.sum(squares * p, axis=1),
                xp.sum(squares * squares, axis=1),
            ]
        for total, part in zip(totals, parts, strict=True):
            backend.add_rows(total, stack.groups, part)
    residuals.rows.require_finite(*totals)
    return totals
