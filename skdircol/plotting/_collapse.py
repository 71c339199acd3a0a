"""CDNV and directional CDNV over checkpoints."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._classes.collapse import both_cdnvs
from .._input.representations import Representations
from ._canvas.axes import Axes, add_legend, get_axes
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

    Attributes
    ----------
    cdnv_line_, directional_line_ : matplotlib Line2D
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
        self, *, names: Sequence[Any], cdnv: ArrayLike, directional_cdnv: ArrayLike
    ) -> None:
        self.names = list(names)
        self.cdnv = np.array(cdnv, float, ndmin=1)
        self.directional_cdnv = np.array(directional_cdnv, float, ndmin=1)
        check_one_each(self.names, cdnv=self.cdnv, directional_cdnv=self.directional_cdnv)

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
        y : array-like of shape (n_samples,)
        debias : bool, default=True
            Correct for the optimism of a small sample, as
            `skdircol.metrics.compare_representations` does. False gives the published values.
        ax : matplotlib Axes, optional
            By default those of a new figure.

        Returns
        -------
        CollapseDisplay
        """
        names, results = measure_each(representations, lambda X: both_cdnvs(X, y, debias=debias))
        total, directional = np.reshape(results, (-1, 2)).T
        return cls(names=names, cdnv=total, directional_cdnv=directional).plot(ax)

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
        levels = {
            "CDNV": (self.cdnv, {"color": "C1", "marker": "s"}),
            "directional CDNV": (self.directional_cdnv, {"color": "C0", "marker": "o"}),
        }
        lines, self.off_axis_ = draw_levels(ax, self.names, levels)
        self.cdnv_line_, self.directional_line_ = lines
        ax.set_ylabel("Within-class variance / squared gap")
        add_legend(ax)
        self.ax_, self.figure_ = ax, ax.figure
        return self
