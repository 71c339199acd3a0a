"""Rows about the centre of their group: what every second pass reads."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, TypeAlias, TypeVar

from numpy.typing import NDArray

from ..backends._base import Array, Indices
from ..backends._select import move
from .records import added
from .rows import Rows, Table
from .stacks import Stack, read_stacks

R = TypeVar("R")


class Sums(Protocol):
    """Running sums over stacks, and the width of what they make of each row and each group."""

    row_width: int
    group_width: int

    def add(self, stack: Stack) -> None: ...

    def totals(self) -> tuple[Array, ...]: ...


StartSums: TypeAlias = Callable[["Residuals"], Sums]


@dataclass(frozen=True)
class Residuals:
    """Rows, their groups, and the centre of each group.

    A sketch hands over rows that are centred already. They stand for the originals only in sums
    of products, so it also gives what stands for their squared norms. ``weights`` hold for sums
    of squares only.
    """

    table: Table
    codes: Indices
    n_groups: int
    centres: Array | None
    squared_norms: Array | None = None
    weights: NDArray[Any] | None = None

    def reduce(self, fill: Callable[[Residuals], R], merge: Callable[[R, R], R]) -> R:
        """Merge ``fill(residuals)`` over the parts of the table."""
        on_part = partial(_fill_part, fill, self.n_groups, self.centres, self.squared_norms)
        aligned = [self.codes] if self.weights is None else [self.codes, self.weights]
        return self.table.reduce(on_part, merge, *aligned)

    def sum(self, *starts: StartSums) -> tuple[Array, ...]:
        """Feed several running sums in one pass, and return all their totals in order."""
        return self.reduce(partial(_sum_part, starts), added)

    @property
    def rows(self) -> Rows:
        """The table, inside a pass."""
        assert isinstance(self.table, Rows)
        return self.table

    def stacks(
        self, *, row_width: int = 0, group_width: int = 1, codes: Indices | None = None
    ) -> Iterator[Stack]:
        """Yield centred stacks; ``codes`` may leave rows out with -1."""
        rows, backend = self.rows, self.table.backend
        centres = None if self.centres is None else move(self.centres, backend, rows.dtype)
        codes = self.codes if codes is None else codes
        for stack in read_stacks(rows, codes, row_width=row_width, group_width=group_width):
            values = stack.values
            if centres is not None:
                values -= backend.take(centres, stack.groups)[:, None, :]
            if self.weights is not None:
                values *= backend.asarray(self.weights[stack.index] ** 0.5, rows.dtype)[..., None]
            yield stack


def _fill_part(
    fill: Callable[[Residuals], R],
    n_groups: int,
    centres: Array | None,
    squared_norms: Array | None,
    rows: Rows,
    codes: Indices,
    weights: NDArray[Any] | None = None,
) -> R:
    return fill(Residuals(rows, codes, n_groups, centres, squared_norms, weights))


def _sum_part(starts: tuple[StartSums, ...], residuals: Residuals) -> tuple[Array, ...]:
    running = [start(residuals) for start in starts]
    row_width = max(sums.row_width for sums in running)
    group_width = max(sums.group_width for sums in running)
    for stack in residuals.stacks(row_width=row_width, group_width=group_width):
        for sums in running:
            sums.add(stack)
    return tuple(total for sums in running for total in sums.totals())
