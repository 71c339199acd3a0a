"""Sums of residuals along every decision axis, from one product with the class means."""

from __future__ import annotations

from ..backends._base import Array
from ..backends._select import move
from .residuals import Residuals
from .stacks import Stack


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
        p = xp.reshape(xp.reshape(e, (stack.index.size, -1)) @ self.points.T, (*shape, -1))
        p -= e @ backend.take(self.points, stack.groups)[:, :, None]
        norms, squares = xp.vecdot(e, e), p * p
        parts = [xp.sum(norms, axis=1), xp.sum(squares, axis=1)]
        if self.higher:
            if self.residuals.squared_norms is not None:
                norms = backend.take(self.residuals.squared_norms, stack.index.ravel())
                norms = xp.reshape(backend.asarray(norms, e.dtype), shape)
            parts += [
                xp.vecdot(norms, norms),
                (norms[:, None, :] @ p)[:, 0, :],
                xp.sum(squares * p, axis=1),
                xp.sum(squares * squares, axis=1),
            ]
        for total, part in zip(self.sums, parts, strict=True):
            backend.add_rows(total, stack.groups, part)

    def totals(self) -> tuple[Array, ...]:
        self.residuals.rows.require_finite(*self.sums)
        return self.sums
