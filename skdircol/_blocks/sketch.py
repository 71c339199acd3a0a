"""What ``partial_fit`` keeps of each group, since the final means are not yet known.

Each row x becomes ``[1, e, |e|²]``, with e = x - anchor, times the root of its weight. Every sum
that a fit needs is a sum of products of two such columns, and moving the centre is linear in them.
So any matrix with the same Gram matrix can replace the rows, and a QR factor has only d + 2 rows.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..backends import Array, Backend, HostArray, Indices, backend_of
from .groups import GroupMeans, Residuals, count_by_code, group_means, select_rows
from .memory import require_memory
from .records import stored
from .rows import Rows, Table, count_bytes

_Factors = tuple[Array | None, ...]


@stored
@dataclass(frozen=True)
class GroupSketch:
    """The means of the groups, and a factor of each about its anchor."""

    summary: GroupMeans
    anchors: Array
    factors: _Factors

    @classmethod
    def empty(cls, backend: Backend, n_groups: int, n_features: int) -> GroupSketch:
        zeros = backend.zeros((n_groups, n_features))
        return cls(GroupMeans(np.zeros(n_groups, np.intp), zeros), zeros, (None,) * n_groups)

    @classmethod
    def of(
        cls, table: Table, codes: Indices, summary: GroupMeans, weights: HostArray | None = None
    ) -> GroupSketch:
        """Sketch rows whose means are known."""
        _require_memory(table, count_by_code(codes))
        empty = cls.empty(table.backend, len(summary.counts), table.shape[1])
        return empty._extended(table, codes, summary, weights)

    def select(self, groups: Indices) -> GroupSketch:
        """Return the given groups, in that order; -1 gives a new, empty one."""
        factors = (*self.factors, None)
        return GroupSketch(
            self.summary.select(groups),
            select_rows(self.anchors, groups),
            tuple(factors[group] for group in groups),
        )

    def updated(
        self, table: Table, codes: Indices, weights: HostArray | None = None
    ) -> GroupSketch:
        """Return the sketch of the earlier rows and these."""
        n_groups = len(self.factors)
        heights = [0 if factor is None else factor.shape[0] for factor in self.factors]
        _require_memory(table, heights + count_by_code(codes, n_groups))
        return self._extended(table, codes, group_means(table, codes, n_groups, weights), weights)

    def residuals(self) -> Residuals:
        """Return rows that stand for the residuals about the group means."""
        backend = backend_of(self.anchors)
        xp, shifts = backend.xp, self.summary.means - self.anchors
        centred, norms, codes = [], [], []
        for group, factor in enumerate(self.factors):
            if factor is not None:
                shift = backend.asarray(shifts[group, :], factor.dtype)
                ones, offsets, squares = factor[:, 0], factor[:, 1:-1], factor[:, -1]
                centred.append(offsets - ones[:, None] * shift[None, :])
                norms.append(squares - 2 * (offsets @ shift) + ones * (shift @ shift))
                codes.append(np.full(factor.shape[0], group, np.intp))
        rows = Rows.of(xp.concat(centred)).with_safe_precision()
        return Residuals(rows, np.concatenate(codes), len(self.factors), None, xp.concat(norms))

    def _extended(
        self, table: Table, codes: Indices, batch: GroupMeans, weights: HostArray | None
    ) -> GroupSketch:
        backend, xp = table.backend, table.backend.xp
        is_new = backend.asarray(self.summary.counts == 0)[:, None]
        anchors = xp.where(is_new, batch.means, self.anchors)
        merge = partial(_merge, backend)
        residuals = Residuals(table, codes, len(self.factors), anchors, weights=weights)
        factors = residuals.reduce(_fill, merge)
        return GroupSketch(self.summary.merge(batch), anchors, merge(self.factors, factors))


def _require_memory(table: Table, n_rows: HostArray) -> None:
    """Refuse a sketch of groups with so many rows, if it cannot fit."""
    width = table.shape[1] + 2
    require_memory(
        table.backend,
        3 * count_bytes(table, width * np.minimum(n_rows, 2 * width).sum()),
        f"partial_fit, with up to 2(d + 2) rows of d = {width - 2:,} features for each class,",
        "Call fit on a memory map or a Dask array, without resumable=True: it reads the rows "
        "again instead.",
    )


def _fill(residuals: Residuals) -> _Factors:
    backend, xp = residuals.table.backend, residuals.table.backend.xp
    factors: list[Array | None] = [None] * residuals.n_groups
    assert residuals.centres is not None
    # The stacks subtract anchors rounded to this batch's dtype. Add the difference back, so that
    # float32 and float64 batches share one anchor.
    _, rounding = residuals.rows.rounded(residuals.centres)
    largest = backend.zeros((), residuals.rows.dtype)
    for stack in replace(residuals, weights=None).stacks(pad=False):
        offsets = stack.values + backend.take(rounding, stack.groups)[:, None, :]
        squares = xp.vecdot(offsets, offsets)[..., None]
        largest = xp.maximum(largest, xp.max(squares))
        extended = xp.concat([xp.ones_like(squares), offsets, squares], axis=2)
        if residuals.weights is not None:
            roots = residuals.weights[stack.index] ** 0.5
            extended *= backend.asarray(roots, extended.dtype)[..., None]
        # Copies, since a view of one group would keep the whole batch in memory.
        for position, group in enumerate(stack.groups.tolist()):
            new_rows = xp.asarray(extended[position, ...], copy=True)
            factors[group] = _joined(backend, factors[group], new_rows)
    residuals.rows.require_finite(largest * largest)
    return tuple(factors)


def _merge(backend: Backend, first: _Factors, second: _Factors) -> _Factors:
    return tuple(map(partial(_joined, backend), first, second))


def _joined(backend: Backend, first: Array | None, second: Array | None) -> Array | None:
    if second is None:
        return first
    rows = second if first is None else backend.xp.concat([first, second])
    return backend.triangular_factor(rows) if rows.shape[0] > 2 * rows.shape[1] else rows
