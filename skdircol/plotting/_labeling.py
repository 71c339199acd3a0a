"""The share of predictions that each batch of labels changed."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..labeling import labeling_curve
from ._canvas.axes import Axes, add_legend, get_axes, pyplot, use_whole_x


class LabelingCurveDisplay:
    """The share of predictions that each batch changed, which bounds its gain in accuracy.

    Make one with `from_data`, or from the columns of `~skdircol.labeling.labeling_curve`. The first
    batch has nothing to differ from, and is not drawn.

    Parameters
    ----------
    n_labels, n_classes, changed : array-like of shape (n_batches,)

    Attributes
    ----------
    line_ : matplotlib Line2D
    new_classes_ : matplotlib Line2D
        Rings around the batches that found a new class.
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure

    See Also
    --------
    skdircol.labeling.labeling_curve : The same figures as a table.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import load_digits
    >>> from skdircol.plotting import LabelingCurveDisplay
    >>> X, y = load_digits(return_X_y=True)
    >>> display = LabelingCurveDisplay.from_data(X[:300], y[:300], np.arange(60).reshape(3, 20))
    >>> display.n_labels
    array([20, 40, 60])
    """

    def __init__(self, *, n_labels: ArrayLike, n_classes: ArrayLike, changed: ArrayLike) -> None:
        self.n_labels = np.array(n_labels, ndmin=1)
        self.n_classes = np.array(n_classes, ndmin=1)
        self.changed = np.array(changed, float, ndmin=1)
        if not self.n_labels.shape == self.n_classes.shape == self.changed.shape:
            raise ValueError("n_labels, n_classes and changed must have one entry for each batch.")

    @classmethod
    def from_data(cls, X: Any, y: Any, batches: Iterable[Any], *, ax: Axes | None = None) -> Self:
        """Fit after each batch, and draw.

        Parameters
        ----------
        X, y, batches
            As in `~skdircol.labeling.labeling_curve`.
        ax : matplotlib Axes, optional

        Returns
        -------
        LabelingCurveDisplay
        """
        pyplot()
        curve = labeling_curve(X, y, batches)
        columns = {name: curve[name] for name in ("n_labels", "n_classes", "changed")}
        return cls(**columns).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw the curve.

        Parameters
        ----------
        ax : matplotlib Axes, optional

        Returns
        -------
        self
        """
        ax = get_axes(ax)
        n_labels, changed, is_new = self.n_labels[1:], self.changed[1:], np.diff(self.n_classes) > 0
        (self.line_,) = ax.plot(n_labels, changed, marker="o", clip_on=False)
        (self.new_classes_,) = ax.plot(
            n_labels[is_new],
            changed[is_new],
            "o",
            color=self.line_.get_color(),
            markersize=13,
            fillstyle="none",
            label="found a new class" if is_new.any() else None,
        )
        ax.set(xlabel="Labels", ylabel="Share of predictions changed by the batch")
        ax.set_ylim(0, 1.15 * max(changed.max(initial=0), 0.01))
        use_whole_x(ax)
        add_legend(ax)
        self.ax_, self.figure_ = ax, ax.figure
        return self
