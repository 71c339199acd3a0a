"""A small table of results that needs no data frame library."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any


class ResultTable:
    """Rows of results that print as a table.

    ``table["column"]`` is a list, ``table[0]`` a row as a dict, and iteration yields the rows, so
    ``pandas.DataFrame(table)`` works.

    Parameters
    ----------
    rows : iterable of dict
        All with the same keys.

    See Also
    --------
    compare_representations : A function that returns one.

    Examples
    --------
    >>> from skdircol.metrics import ResultTable
    >>> ResultTable([{"name": "a", "error": 0.25}, {"name": "b", "error": 0.125}]).sorted("error")
    name   error
    b     0.1250
    a     0.2500
    """

    def __init__(self, rows: Iterable[dict[str, Any]]) -> None:
        self._rows = list(rows)

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iter(self._rows)

    def __getitem__(self, key: int | str) -> Any:
        return [row[key] for row in self._rows] if isinstance(key, str) else self._rows[key]

    def __repr__(self) -> str:
        columns = []
        for name in self._rows[0] if self._rows else ():
            is_number = isinstance(self._rows[0][name], float)
            cells = [name, *(_number(value) if is_number else str(value) for value in self[name])]
            pad, width = str.rjust if is_number else str.ljust, max(map(len, cells))
            columns.append([pad(cell, width) for cell in cells])
        return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))

    def sorted(self, column: str) -> ResultTable:
        """Return the rows in rising order of a column, with NaN last."""
        # NaN alone differs from itself, and it has no place in an order.
        missing = [row for row in self._rows if row[column] != row[column]]
        others = (row for row in self._rows if row[column] == row[column])
        return ResultTable([*sorted(others, key=lambda row: row[column]), *missing])


def _number(value: float) -> str:
    return f"{value:.4f}" if value == 0 or 1e-3 <= abs(value) < 1e4 else f"{value:.2e}"
