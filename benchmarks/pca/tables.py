"""Means over draws, as text."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

Draws = Mapping[str, Sequence[float]]


def by_name(draws: Sequence[Mapping[str, float]]) -> dict[str, list[float]]:
    return {name: [draw[name] for draw in draws] for name in draws[0]}


def mean_and_error(values: ArrayLike, spec: str = ".3f") -> str:
    draws = np.asarray(values, dtype=float)
    error = draws.std(ddof=1) / len(draws) ** 0.5
    return f"{draws.mean():{spec}} ± {error:{spec.lstrip('+')}}"


def beside(percents: Draws, reference: str) -> list[list[str]]:
    """Return a table with gaps paired by draw, which cancels the luck of the split."""
    rows = [["method", "%", f"minus {reference}"]]
    for name, values in percents.items():
        gaps = np.subtract(values, percents[reference])
        gap = "" if name == reference else mean_and_error(gaps, "+.1f")
        rows.append([name, mean_and_error(values, ".1f"), gap])
    return rows


def publish(title: str, rows: Sequence[Sequence[str]], path: Path) -> None:
    """Print a table, and keep it in a file."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    text = "\n".join([title, *lines, ""])
    print(text, flush=True)
    path.write_text(text, encoding="utf-8")
