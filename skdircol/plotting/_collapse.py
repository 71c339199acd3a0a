"""CDNV and directional CDNV over checkpoints."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._base.representations import Representations, read_labelings
from .._classes.collapse import both_cdnvs
from ._canvas.axes import Axes, add_legend, get_axes, literal_names
from ._canvas.checkpoints import check_one_each, draw_levels, measure_each


class CollapseDisplay:
    """CDNV and directional CDNV over checkpoints, layers or encoders.

    The directional CDNV can fall during training while the CDNV stays high. Make
    one with `from_representations` or `from_data`.

    Parameters
    ----------
    names : sequence
        One for each representation. Numbers, such as epochs, are positions on the x axis. Points
        are joined if the names are numbers, or differ only in a rising one, as in "layer 3".
    cdnv, directional_cdnv : array-like of shape (n_representations,)
        With ``labelings``, of shape (n_representations, n_labelings).
    labelings : sequence, optional
        The names of several labelings. Each gets a colour of its own.

    Attributes
    ----------
    cdnv_line_, directional_line_ : matplotlib Line2D
        Those of the first labeling.
    lines_ : dict of name to pair of matplotlib Line2D
        Both lines of each labeling. A single one has the name None.
    off_axis_ : list of matplotlib Line2D
        Triangles on the edges of the log axis, for values that are 0 or infinite.
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure

    See Also
    --------
    skdircol.metrics.compare_representations : The same values, with bounds and errors.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skdircol.plotting import CollapseDisplay
    >>> X, y = load_digits(return_X_y=True)
    >>> display = CollapseDisplay.from_representations({"top half": X[:, :32], "whole": X}, y)
    >>> display.directional_cdnv.round(2)
    array([0.08, 0.04])
    """

    def __init__(
        self,
        *,
        names: Sequence[Any],
        cdnv: ArrayLike,
        directional_cdnv: ArrayLike,
        labelings: Sequence[Any] | None = None,
    ) -> None:
        self.names = list(names)
        self.labelings = None if labelings is None else list(labelings)
        self.cdnv = np.array(cdnv, float, ndmin=1)
        self.directional_cdnv = np.array(directional_cdnv, float, ndmin=1)
        check_one_each(self.names, cdnv=self.cdnv, directional_cdnv=self.directional_cdnv)
        shape = (len(self.names), *([] if self.labelings is None else [len(self.labelings)]))
        if not self.cdnv.shape == self.directional_cdnv.shape == shape:
            raise ValueError(
                f"cdnv and directional_cdnv must have shape {shape}, for these names and "
                f"labelings; got {self.cdnv.shape} and {self.directional_cdnv.shape}."
            )

    @classmethod
    def from_representations(
        cls,
        representations: Representations,
        y: Any,
        *,
        debias: bool = True,
        ax: Axes | None = None,
    ) -> Self:
        """Measure and draw several representations of the same rows.

        Parameters
        ----------
        representations : dict, or iterable of (name, X)
            A generator lets you hold one matrix at a time. Names that are numbers are sorted.
        y : array-like of shape (n_samples,), or a dict or data frame of them
            One labeling, or several by name, such as classes and superclasses.
        debias : bool, default=True
            As in `skdircol.metrics.directional_cdnv`.
        ax : matplotlib Axes, optional
            By default those of a new figure.

        Returns
        -------
        CollapseDisplay
        """
        labelings = read_labelings(y)
        if not labelings:
            raise ValueError("y must hold at least one labeling.")
        names, results = measure_each(
            representations,
            lambda X: [both_cdnvs(X, labels, debias=debias) for labels in labelings.values()],
        )
        total, directional = np.moveaxis(np.reshape(results, (-1, len(labelings), 2)), 2, 0)
        if len(labelings) == 1:
            return cls(names=names, cdnv=total[:, 0], directional_cdnv=directional[:, 0]).plot(ax)
        display = cls(names=names, cdnv=total, directional_cdnv=directional, labelings=[*labelings])
        return display.plot(ax)

    @classmethod
    def from_data(cls, X: Any, y: Any, *, debias: bool = True, ax: Axes | None = None) -> Self:
        """Measure and draw one representation.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
        y, debias, ax
            As in `from_representations`.

        Returns
        -------
        CollapseDisplay
        """
        return cls.from_representations({None: X}, y, debias=debias, ax=ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw both measures on a log axis.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            By default those of a new figure.

        Returns
        -------
        self
        """
        ax = get_axes(ax)
        lines, self.off_axis_ = draw_levels(ax, self.names, self._levels())
        pairs = zip(lines[::2], lines[1::2], strict=True)
        self.lines_ = dict(zip(self.labelings or [None], pairs, strict=True))
        self.cdnv_line_, self.directional_line_ = lines[:2]
        ax.set_ylabel("Within-class variance / squared gap")
        add_legend(ax)
        self.ax_, self.figure_ = ax, ax.figure
        return self

    def _levels(self) -> dict[str, tuple[ArrayLike, dict[str, Any]]]:
        """Return the values and the style of each line, by its label."""
        if self.labelings is None:
            return {
                "CDNV": (self.cdnv, {"color": "C1", "marker": "s"}),
                "directional CDNV": (self.directional_cdnv, {"color": "C0", "marker": "o"}),
            }
        levels: dict[str, tuple[ArrayLike, dict[str, Any]]] = {}
        for column, name in enumerate(literal_names(self.labelings)):
            hollow = {"color": f"C{column}", "marker": "s", "linestyle": "--", "fillstyle": "none"}
            levels[f"CDNV,\n{name}"] = self.cdnv[:, column], hollow
            filled = {"color": f"C{column}", "marker": "o"}
            levels[f"directional CDNV,\n{name}"] = self.directional_cdnv[:, column], filled
        return levels
