"""Rows about the centre of their group: what every second pass reads."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from ..backends._base import Array, Indices
from ..backends._select import move
from .rows import Rows, Table
from .stacks import Stack, read_stacks

R = TypeVar("R")


@dataclass(frozen=True)
class Residuals:
    """Rows, their groups, and the centre of each group.

    A sketch hands over rows that are centred already. They stand for the originals only in sums
    of products, so it also gives what stands for their squared norms.
    """

    table: Table
    codes: Indices
    n_groups: int
    centres: Array | None
    squared_norms: Array | None = None

    def reduce(self, fill: Callable[..., R], merge: Callable[[R, R], R], *aligned: Any) -> R:
        """Merge ``fill(residuals, *aligned)`` over the parts of the table."""
        on_part = partial(_fill_part, fill, self.n_groups, self.centres, self.squared_norms)
        return self.table.reduce(on_part, merge, self.codes, *aligned)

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
            if centres is not None:
                values = stack.values
                values -= backend.take(centres, stack.groups)[:, None, :]
            yield stack


def _fill_part(
    fill: Callable[..., R],
    n_groups: int,
    centres: Array | None,
    squared_norms: Array | None,
    rows: Rows,
    codes: Indices,
    *aligned: Any,
) -> R:
    return fill(Residuals(rows, codes, n_groups, centres, squared_norms), *aligned)
