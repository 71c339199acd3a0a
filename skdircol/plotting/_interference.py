"""The overlap between two labelings' decision axes, over checkpoints."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from .._base.representations import Representations
from ..metrics import TaskInterference, task_interference
from ._canvas.axes import Axes, add_legend, get_axes
from ._canvas.checkpoints import check_one_each, is_sequence, measure_each, place_names


class TaskInterferenceDisplay:
    """The cosines between two labelings' decision axes, and the bound on them.

    It draws the median cosine over all pairs of axes, the band between the quartiles, and the
    median bound. Make one with `from_representations` or `from_data`.

    Parameters
    ----------
    names : sequence
        One for each representation. Numbers, such as epochs, are positions on the x axis. Points
        are joined only if the names form a sequence.
    interferences : sequence of skdircol.metrics.TaskInterference

    Attributes
    ----------
    line_ : matplotlib Line2D
        The median cosine.
    band_ : matplotlib PolyCollection or None
        None if both labelings are binary, as they then have one cosine.
    bound_line_ : matplotlib Line2D
        The median bound, capped at 1. Its label says so if the bound does not apply.
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure

    See Also
    --------
    skdircol.metrics.task_interference : The numbers that are drawn.

    References
    ----------
    Luthra, Salunkhe and Galanti, *Directional Neural Collapse Explains Few-Shot Transfer in
    Self-Supervised Learning*, arXiv:2603.03530, figure 5.

    Examples
    --------
    >>> from skdircol.datasets import make_multitask_factors
    >>> from skdircol.plotting import TaskInterferenceDisplay
    >>> data = make_multitask_factors(random_state=0)
    >>> display = TaskInterferenceDisplay.from_data(data.X, data.Y[:, 0], data.Y[:, 1])
    >>> display.line_.get_ydata() <= display.bound_line_.get_ydata()
    array([ True])
    """

    def __init__(self, *, names: Sequence[Any], interferences: Sequence[TaskInterference]) -> None:
        self.names, self.interferences = list(names), list(interferences)
        check_one_each(self.names, interferences=self.interferences)

    @classmethod
    def from_representations(
        cls, representations: Representations, y1: Any, y2: Any, *, ax: Axes | None = None
    ) -> Self:
        """Measure and draw several representations of the same rows.

        Parameters
        ----------
        representations : dict, or iterable of (name, X)
            A generator lets you hold one matrix at a time. Names that are numbers are sorted.
        y1, y2 : array-like of shape (n_samples,)
            The bound needs them to be balanced and independent, and a warning says if they are not.
        ax : matplotlib Axes, optional
            By default those of a new figure.

        Returns
        -------
        TaskInterferenceDisplay
        """
        names, results = measure_each(representations, lambda X: task_interference(X, y1, y2))
        return cls(names=names, interferences=results).plot(ax)

    @classmethod
    def from_data(cls, X: Any, y1: Any, y2: Any, *, ax: Axes | None = None) -> Self:
        """Measure and draw one representation.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
        y1, y2, ax
            As in `from_representations`.

        Returns
        -------
        TaskInterferenceDisplay
        """
        return cls.from_representations({None: X}, y1, y2, ax=ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw the median, the quartile band and the bound.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            By default those of a new figure.

        Returns
        -------
        self
        """
        ax, results = get_axes(ax), self.interferences
        x = place_names(ax, self.names)
        low, median, high = np.transpose(
            [np.percentile(result.cosines, [25, 50, 75]) for result in results]
        )
        bounds = np.array([np.median(result.bounds) for result in results])
        prefix = "median " if any(result.cosines.size > 1 for result in results) else ""
        label = f"{prefix}bound" + ", capped at 1" * bool(np.any(bounds > 1))
        if not all(result.applies for result in results):
            label += "\n(does not apply to these labels)"
        (self.bound_line_,) = ax.plot(x, np.minimum(bounds, 1), "s--", color="C1", label=label)
        (self.line_,) = ax.plot(x, median, "o-", color="C0", label=f"{prefix}cosine", clip_on=False)
        self.band_ = None
        # A line or a band would suggest a course between unrelated points.
        if not is_sequence(self.names):
            self.line_.set_linestyle("none")
            self.bound_line_.set_linestyle("none")
        if prefix:
            if len(x) == 1 or not is_sequence(self.names):  # a box at each, with NaN between
                x = (x[:, None] + np.array([-0.08, 0.08, np.nan])).ravel()
                low, high = np.repeat(low, 3), np.repeat(high, 3)
            self.band_ = ax.fill_between(
                x, low, high, color="C0", alpha=0.25, linewidth=0, label="quartiles"
            )
        ax.set_ylim(bottom=0)
        ax.set_ylabel("|cosine| between the tasks' axes")
        add_legend(ax)
        self.ax_, self.figure_ = ax, ax.figure
        return self
