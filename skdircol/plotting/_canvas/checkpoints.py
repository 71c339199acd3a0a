"""Named representations: measuring each in turn, and laying them along the x axis."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from itertools import pairwise
from numbers import Real
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from ..._base.representations import Representations, read_representations
from ...backends import HostArray
from .axes import Axes, Line2D, literal, literal_names, pyplot, use_log_y, use_whole_x

Result = TypeVar("Result")

# Names are slanted once they would take more characters than this, side by side.
_LEVEL_CHARACTERS = 70


def measure_each(
    representations: Representations, measure: Callable[[Any], Result]
) -> tuple[list[Any], list[Result]]:
    """Return the names and the result for each, in rising order if the names are numbers."""
    pyplot()
    results = []
    for name, X in read_representations(representations, "call from_data"):
        try:
            results.append((name, measure(X)))
        except ValueError as error:
            if name is None:
                raise
            raise ValueError(f"For representations[{name!r}]: {error}") from error
    if _are_numbers([name for name, _ in results]):
        results.sort(key=lambda result: result[0])
    return [name for name, _ in results], [result for _, result in results]


def check_one_each(names: Sized, **results: Sized) -> None:
    if not len(names):
        raise ValueError("There must be at least one representation.")
    for argument, values in results.items():
        if len(values) != len(names):
            raise ValueError(f"{argument} has {len(values)} entries for {len(names)} names.")


def place_names(ax: Axes, names: Sequence[Any]) -> HostArray:
    """Label the x axis, and return the position of each name: its value, if all are numbers."""
    if len(names) > 1 and _are_numbers(names):
        positions = np.array(names, float)
        ax.set_xlabel("Checkpoint")
        if np.all(positions == np.round(positions)):
            use_whole_x(ax)
        return positions
    labels = literal_names("" if name is None else name for name in names)
    ax.set_xticks(range(len(names)), labels)
    longest = max(len(line) for label in labels for line in label.split("\n"))
    if len(names) * longest > _LEVEL_CHARACTERS:
        pyplot().setp(ax.get_xticklabels(), rotation=35, ha="right", rotation_mode="anchor")
    ax.set_xlim(-0.5, len(names) - 0.5)
    return np.arange(len(names), dtype=float)


def draw_levels(
    ax: Axes, names: Sequence[Any], levels: Mapping[str, tuple[ArrayLike, dict[str, Any]]]
) -> tuple[list[Line2D], list[Line2D]]:
    """Draw styled series on a log axis, and return their lines and the markers on its edges.

    One representation has no course to show, so its levels stand side by side with their values.
    """
    lines = []
    if len(names) > 1:
        x = place_names(ax, names)
        for label, (values, style) in levels.items():
            lines += ax.plot(x, values, label=label.replace("\n", " "), **style)
            if not is_sequence(names):  # a line would suggest a course between unrelated points
                lines[-1].set_linestyle("none")
    else:
        places = place_names(ax, list(levels))
        for place, (values, style) in zip(places, levels.values(), strict=True):
            lines += ax.plot([place], values, **style)
            lines[-1].set_markersize(9)
            value = np.asarray(values).item()
            if 0 < value < np.inf:
                text, point = f"{value:.3g}", (place, value)
                ax.annotate(text, point, (9, 0), textcoords="offset points", va="center")
        if names[0] is not None:
            ax.set_title(literal(names[0], 60))
    ax.margins(y=0.15)
    return lines, use_log_y(ax, lines)


def is_sequence(names: Sequence[Any]) -> bool:
    """Tell whether the names are numbers, or one text around rising numbers, as in "layer 3"."""
    if _are_numbers(names):
        return True
    parts = [re.split(r"(\d+)", str(name)) for name in names]
    numbers = [[int(number) for number in part[1::2]] for part in parts]
    has_one_text = all(part[::2] == parts[0][::2] for part in parts)
    return has_one_text and all(before < after for before, after in pairwise(numbers))


def _are_numbers(names: Iterable[Any]) -> bool:
    return all(isinstance(name, Real) and not isinstance(name, bool) for name in names)
