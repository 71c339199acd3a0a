"""A scatter plot of two components."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import scipy.sparse

from .._data.arguments import check_count
from .._data.labels import read_labels, shown_names
from ..backends._select import HOST, move
from ._axes import get_axes, pyplot

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# More colours than this cannot be told apart, so a legend would not help.
_MOST_IN_LEGEND = 20


class ProjectionDisplay:
    """Rows in two components of a projection, coloured by label.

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
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure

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
        defaults: dict[str, Any] = {
            "s": np.clip(20_000 / n_rows, 2, 30),
            "alpha": 0.8,
            "edgecolors": "none",
        }
        names = []
        if self.y is not None:
            classes, codes = np.unique(self.y, return_inverse=True)
            names = shown_names(classes, self.class_names)
            n_colors = 10 if len(names) <= 10 else max(len(names), 20)
            cmap = {10: "tab10", 20: "tab20"}.get(n_colors, "turbo")
            n_colors = len(names) if "cmap" in style else n_colors
            defaults |= {"c": codes, "cmap": cmap, "vmin": -0.5, "vmax": n_colors - 0.5}
        ax = get_axes(ax)
        self.scatter_ = ax.scatter(*points.T, **defaults | style)
        self.legend_ = None
        if 0 < len(names) <= _MOST_IN_LEGEND:
            colors = self.scatter_.to_rgba(np.arange(len(names)))
            self.legend_ = ax.legend(
                [plt.Line2D([], [], color=color, marker="o", ls="") for color in colors],
                map(str, names),
                loc="center left",
                bbox_to_anchor=(1, 0.5),
                fontsize="small",
                frameon=False,
            )
        ax.set(xlabel=f"Component {components[0] + 1}", ylabel=f"Component {components[1] + 1}")
        self.ax_, self.figure_ = ax, ax.figure
        return self
