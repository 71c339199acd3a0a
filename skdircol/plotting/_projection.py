"""A scatter plot of two components."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import scipy.sparse

from .._input.arguments import check_count
from .._input.indexes import check_index
from .._input.labels import read_labels
from .._input.per_class import shown_names
from ..backends import HOST, HostArray, move
from ._canvas.axes import Axes, Text, get_axes, literal_names, pyplot

# More colours than this cannot be told apart, so a legend would not help.
_MOST_IN_LEGEND = 20
# Names written among the points: how many at most, their size in points, and their length.
_MOST_NAMED, _NAME_SIZE, _NAME_LENGTH = 30, 7, 20


class ProjectionDisplay:
    """Rows in two components of a projection, coloured by label.

    Up to 20 classes get a legend. With more, 20 colours are reused so that classes near each other
    differ, and names are written at the centres of the outermost classes, as far as there is room.
    Make one with `from_estimator`.

    Parameters
    ----------
    Z : array-like of shape (n_samples, n_components)
        The projected rows.
    y : array-like of shape (n_samples,), optional
    class_names : sequence or dict, optional
        Names to show for the labels: one for each in sorted order, or by label.

    Attributes
    ----------
    scatter_ : matplotlib PathCollection
    legend_ : matplotlib Legend or None
        None without labels, or with more than 20 classes.
    texts_ : list of matplotlib Text
        The names written among the points.
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure

    See Also
    --------
    ClassPairDisplay : Which pairs of classes are confusable, in all dimensions at once.

    Examples
    --------
    >>> from skdircol import PCAPlusPlus
    >>> from skdircol.datasets import load_digits_on_photos
    >>> from skdircol.plotting import ProjectionDisplay
    >>> data = load_digits_on_photos()
    >>> model = PCAPlusPlus(2).fit(data.X, X_pos=data.X_pos)
    >>> ProjectionDisplay.from_estimator(model, data.X, data.y).Z.shape
    (1797, 2)
    """

    def __init__(self, Z: Any, y: Any = None, *, class_names: Any = None) -> None:
        check_index(Z=Z, y=y)
        self.Z = Z.tocsc() if scipy.sparse.issparse(Z) else move(Z, HOST)
        if self.Z.ndim != 2 or self.Z.shape[0] < 1 or self.Z.shape[1] < 2:
            raise ValueError(
                f"The projection needs rows and at least 2 components; got shape {self.Z.shape}."
            )
        self.y = None if y is None else read_labels(y, self.Z.shape[0])
        self.class_names = class_names

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Any, y: Any = None, *, class_names: Any = None, **options: Any
    ) -> Self:
        """Project rows with a fitted transformer, and draw them.

        Parameters
        ----------
        estimator : transformer or Pipeline
            Fitted. Of a Pipeline that ends in a classifier, pass ``pipeline[:-1]``.
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,), optional
            Only for the colours.
        class_names : sequence or dict, optional
            Names to show for the labels: one for each in sorted order, or by label.
        **options
            ``ax``, ``components`` and the style of the points, as in `plot`.

        Returns
        -------
        ProjectionDisplay
        """
        pyplot()
        check_index(X=X, y=y)
        if not hasattr(estimator, "transform"):
            raise ValueError(
                f"estimator must be a transformer; {estimator!r} has no transform. Of a Pipeline "
                "that ends in a classifier, pass pipeline[:-1]."
            )
        return cls(estimator.transform(X), y, class_names=class_names).plot(**options)

    def plot(
        self, ax: Axes | None = None, *, components: Sequence[int] = (0, 1), **style: Any
    ) -> Self:
        """Draw the scatter plot.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            By default those of a new figure.
        components : pair of int, default=(0, 1)
            The columns of ``Z`` to draw. The axis labels count from 1.
        **style
            For `matplotlib.axes.Axes.scatter`, such as ``s``, ``alpha`` or ``cmap``.

        Returns
        -------
        self
        """
        plt, (n_rows, width) = pyplot(), self.Z.shape
        if np.shape(components) != (2,):
            raise ValueError(f"components must be two column numbers; got {components!r}.")
        for column in components:
            check_count("Each of components", column, 0)
            if column >= width:
                raise ValueError(f"components has column {column}, and Z has only {width} columns.")
        points = self.Z[:, list(components)]
        points = points.toarray() if scipy.sparse.issparse(points) else points
        size = np.clip(20_000 / n_rows, 2, 30)
        defaults: dict[str, Any] = {"s": size, "alpha": 0.8, "edgecolors": "none"}
        names = []
        if self.y is not None:
            classes, codes = np.unique(self.y, return_inverse=True)
            names = shown_names(classes, self.class_names)
            n_colors = 10 if len(names) <= 10 else max(len(names), 20)
            cmap: Any = "tab10" if n_colors == 10 else "tab20"
            if len(names) > _MOST_IN_LEGEND:
                centres = _class_centres(points, codes)
                cmap = _colors_apart(centres)
            n_colors = len(names) if "cmap" in style else n_colors
            defaults |= {"c": codes, "cmap": cmap, "vmin": -0.5, "vmax": n_colors - 0.5}
        ax = get_axes(ax)
        self.scatter_ = ax.scatter(*points.T, **defaults | style)
        self.legend_ = None
        if 0 < len(names) <= _MOST_IN_LEGEND:
            colors = self.scatter_.to_rgba(np.arange(len(names)))
            self.legend_ = ax.legend(
                [plt.Line2D([], [], color=color, marker="o", ls="") for color in colors],
                literal_names(names, in_legend=True),
                loc="center left",
                bbox_to_anchor=(1, 0.5),
                fontsize="small",
                frameon=False,
            )
        self.texts_ = _write_names(ax, centres, names) if len(names) > _MOST_IN_LEGEND else []
        ax.set(xlabel=f"Component {components[0] + 1}", ylabel=f"Component {components[1] + 1}")
        self.ax_, self.figure_ = ax, ax.figure
        return self


def _class_centres(points: HostArray, codes: HostArray) -> HostArray:
    """Return the median of each class, which stray points do not pull away from its cloud."""
    sizes = np.bincount(codes)
    middles = np.cumsum(sizes) - sizes + sizes // 2
    medians = [axis[np.lexsort((axis, codes))[middles]] for axis in points.T]
    return np.column_stack(medians).astype(float)


def _colors_apart(centres: HostArray) -> Any:
    """Give each class in turn the colour whose nearest use so far is farthest away."""
    from matplotlib.colors import ListedColormap

    palette = np.array(pyplot().get_cmap("tab20").colors)
    places = centres / np.maximum(np.ptp(centres, axis=0), 1e-300)
    colors = np.zeros(len(centres), int)
    for i, place in enumerate(places):
        # Looking back a bounded way keeps the time linear in the classes.
        earlier, nearest = slice(max(0, i - 500), i), np.full(len(palette), np.inf)
        np.minimum.at(nearest, colors[earlier], np.sum((places[earlier] - place) ** 2, axis=1))
        colors[i] = np.argmax(nearest)
    return ListedColormap(palette[colors])


def _write_names(ax: Axes, centres: HostArray, names: list[Any]) -> list[Text]:
    """Write names from the outside in, and skip each that would cover an earlier one."""
    labels, texts = literal_names(names, _NAME_LENGTH), []
    ax.autoscale_view()
    places = ax.transData.transform(centres) * 72 / ax.figure.dpi
    # A generous guess at each name's width and height, as the layout is not yet final.
    sizes = _NAME_SIZE * np.array([(0.75 * len(label) + 1, 2.0) for label in labels])
    box = {"boxstyle": "round,pad=0.15", "fc": "white", "ec": "none", "alpha": 0.75}
    style: dict[str, Any] = {"size": _NAME_SIZE, "ha": "center", "va": "center"}
    written: list[int] = []
    for i in np.argsort(-np.sum((places - np.median(places, axis=0)) ** 2, axis=1)):
        is_apart = np.abs(places[written] - places[i]) > (sizes[written] + sizes[i]) / 2
        if is_apart.any(axis=1).all() and np.isfinite(places[i]).all():
            x, y = centres[i]
            texts.append(ax.text(x, y, labels[i], bbox=box, in_layout=False, **style))
            written.append(i)
        if len(written) == _MOST_NAMED:
            break
    return texts
