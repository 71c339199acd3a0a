"""Getting matplotlib's axes, scaling them, and putting users' names on them."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

# matplotlib is an extra, so its classes are imported for type checkers only.
if TYPE_CHECKING:
    from matplotlib.axes import Axes as Axes
    from matplotlib.collections import PolyCollection as PolyCollection
    from matplotlib.colors import Colormap as Colormap
    from matplotlib.lines import Line2D as Line2D
    from matplotlib.text import Text as Text
else:
    Axes = Colormap = Line2D = PolyCollection = Text = Any

# The size of a figure with its legend beside it.
WIDE = (8.0, 4.5)
# Longer names in a legend or on a tick would take the room of the plot.
NAME_LENGTH = 28
# matplotlib leaves labels that start with "_" out of legends, so this invisible mark goes first.
_KEEP_IN_LEGEND = "\u200b"
_TEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "^": r"\^{}", "~": r"\~{}"}
)


def pyplot() -> Any:
    """Import pyplot. Displays call this before they compute, so that no work is lost."""
    try:
        import matplotlib.pyplot
    except ImportError as error:
        raise ImportError(
            "Plotting needs matplotlib: install skdircol's plot extra (pip install matplotlib)."
        ) from error
    return matplotlib.pyplot


def get_axes(ax: Axes | None, figsize: tuple[float, float] | None = None) -> Axes:
    """Return ``ax``, or the axes of a new figure."""
    plt = pyplot()
    if ax is None:
        ax = plt.subplots(figsize=figsize, layout="constrained")[1]
    if not isinstance(ax, plt.Axes):
        raise ValueError(f"ax must be one matplotlib Axes or None; got {type(ax).__name__}.")
    axes: Axes = ax
    return axes


def literal(name: Any, length: int = NAME_LENGTH, *, in_legend: bool = False) -> str:
    """Return a label that draws a user's name as it is written, in at most so many characters."""
    return literal_names([name], length, in_legend=in_legend)[0]


def literal_names(
    names: Iterable[Any], length: int = NAME_LENGTH, *, in_legend: bool = False
) -> list[str]:
    """Return `literal` of each name. Names that shortening makes equal are numbered."""
    texts = [str(name) for name in names]
    sharing: dict[str, list[str]] = {}
    for text in dict.fromkeys(texts):
        sharing.setdefault(_shortened(text, length), []).append(text)
    shown = {
        text: short if len(group) == 1 else f"{short} ({number})"
        for short, group in sharing.items()
        for number, text in enumerate(group, 1)
    }
    labels = [_escaped(shown[text]) for text in texts]
    mark = _KEEP_IN_LEGEND if in_legend else ""
    return [mark + label if label.startswith("_") else label for label in labels]


def use_log_y(ax: Axes, lines: Sequence[Line2D]) -> list[Line2D]:
    """Make the y axis logarithmic, and return markers on its edges for 0 and infinity.

    Left to itself, matplotlib would drop those points in silence.
    """
    values = np.concatenate([np.asarray(line.get_ydata(), float) for line in lines])
    edges = [(np.inf, 1, "^", "infinite")]
    if np.any((values > 0) & (values < np.inf)):
        ax.set_yscale("log", nonpositive="mask")
        label_log_axis(ax, "y")
        edges.append((0.0, 0, "v", "zero"))
    markers = []
    for value, height, shape, label in edges:
        hits = [line for line in lines if value in np.asarray(line.get_ydata())]
        for number, line in enumerate(hits):
            x = np.asarray(line.get_xdata())[np.asarray(line.get_ydata()) == value]
            # Each is smaller than the one before, so that none is hidden.
            markers += ax.plot(
                x,
                [height] * len(x),
                shape,
                color=line.get_color(),
                markersize=7 + 8 * (len(hits) - 1 - number) / max(len(hits) - 1, 1),
                transform=ax.get_xaxis_transform(),
                clip_on=False,
                zorder=3,
            )
        if hits:
            ax.plot([], [], shape, color="0.4", label=f"{label}: off the axis")
    return markers


def label_log_axis(ax: Axes, which: str) -> None:
    """Write plain numbers at 1, 2 and 5, or at powers of ten if the axis is long."""
    from matplotlib import ticker

    axis, span = getattr(ax, f"{which}axis"), np.ptp(np.log10(getattr(ax, f"get_{which}lim")()))
    axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if span < 3.5 else (1,), numticks=12))
    axis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    axis.set_minor_formatter(ticker.NullFormatter())


def use_whole_x(ax: Axes) -> None:
    """Put the x ticks on integers."""
    from matplotlib import ticker

    ax.xaxis.set_major_locator(
        ticker.MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1)
    )


def add_legend(ax: Axes, *, beside: bool = False) -> None:
    """Add a faint grid, and a legend if anything is labelled.

    ``beside`` is for figures made here, whose layout leaves room for it.
    """
    ax.grid(alpha=0.25)
    if beside:
        ax.legend(fontsize="small", loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    elif ax.get_legend_handles_labels()[0]:
        ax.legend(fontsize="small")


def _shortened(text: str, length: int) -> str:
    if len(text) > length or text.count("\n") > 1:
        text = " ".join(text.split())
    if len(text) <= length:
        return text
    # Both ends stay, as paths and checkpoints often differ only at the end.
    tail = (length - 1) // 3
    return f"{text[: length - 1 - tail]}…{text[len(text) - tail :]}"


def _escaped(text: str) -> str:
    settings = pyplot().rcParams
    if settings["text.usetex"]:
        return text.translate(_TEX_ESCAPES)
    return text.replace("$", r"\$") if settings["text.parse_math"] else text
