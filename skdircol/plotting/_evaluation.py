"""Each class's share, precision and recall, with their intervals."""

from typing import Any, Self

import numpy as np

from ..labeling import Evaluation
from ._canvas.axes import Axes, add_legend, get_axes, literal_names, pyplot

_COLUMNS = ("metric", "label", "estimate", "low", "high")
_MARKERS = {"accuracy": "D", "share": "s", "precision": "o", "recall": "^", "answered": "v"}
_MOST_CLASSES = 30


class EvaluationDisplay:
    """The report of an evaluation: accuracy at the top, and then each class's figures.

    Make one with `from_labels`, or from a report that you have. Of more than 30 classes, those with
    the largest shares are drawn. A figure with no estimate is left out.

    Parameters
    ----------
    table : ResultTable or data frame
        What `skdircol.labeling.Evaluation.report` returns, or some of its rows.

    Attributes
    ----------
    errorbars_ : dict of matplotlib ErrorbarContainer
        By metric.
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure

    See Also
    --------
    skdircol.labeling.plan_evaluation : Draw the rows to label.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skdircol import FewShotClassifier
    >>> from skdircol.labeling import plan_evaluation
    >>> from skdircol.plotting import EvaluationDisplay
    >>> X, y = load_digits(return_X_y=True)
    >>> plan = plan_evaluation(FewShotClassifier().fit(X[:50], y[:50]), X[50:])
    >>> list(EvaluationDisplay.from_labels(plan, y[50:][plan.rows]).errorbars_)
    ['accuracy', 'share', 'precision', 'recall']
    """

    def __init__(self, table: Any) -> None:
        try:
            self.table = {name: list(table[name]) for name in _COLUMNS}
        except (KeyError, IndexError, TypeError) as error:
            raise ValueError("table must be what the report of an Evaluation is.") from error

    @classmethod
    def from_labels(
        cls, plan: Evaluation, labels: Any, *, level: float = 0.95, ax: Axes | None = None
    ) -> Self:
        """Make the report of an evaluation, and draw it.

        Parameters
        ----------
        plan : skdircol.labeling.Evaluation
        labels, level
            As in its ``report``.
        ax : matplotlib Axes, optional

        Returns
        -------
        EvaluationDisplay
        """
        pyplot()
        if not isinstance(plan, Evaluation):
            raise ValueError(
                f"plan must be what plan_evaluation returns; got {type(plan).__name__}."
            )
        return cls(plan.report(labels, level=level)).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw the estimates and their intervals.

        Parameters
        ----------
        ax : matplotlib Axes, optional

        Returns
        -------
        self
        """
        metrics = np.array(self.table["metric"])
        estimates, low, high = (np.array(self.table[name], float) for name in _COLUMNS[2:])
        # A data frame turns the accuracy's label into NaN, and so integers into floats.
        labels = np.fromiter(map(_whole, self.table["label"]), object)
        labels[metrics == "accuracy"] = None
        shown = _largest(labels, np.where(metrics == "share", estimates, 0))
        places = np.array([shown.index(label) if label in shown else -1 for label in labels])

        beside = ax is None
        ax = get_axes(ax, (7.5, max(2.5, 1.2 + 0.42 * len(shown))))
        present = [name for name in _MARKERS if name in metrics]
        by_class = [name for name in present if name != "accuracy"]
        self.errorbars_ = {}
        for name in present:
            own = (metrics == name) & (places >= 0) & ~np.isnan(estimates)
            slot = (by_class.index(name) + 0.5) / len(by_class) if name in by_class else 0.5
            self.errorbars_[name] = ax.errorbar(
                estimates[own],
                places[own] + 0.75 * (slot - 0.5),
                xerr=[(estimates - low)[own], (high - estimates)[own]],
                fmt=_MARKERS[name],
                markersize=5,
                label=name,
            )
        names = literal_names("all classes" if label is None else label for label in shown)
        ax.set_yticks(range(len(shown)), names)
        ax.set(xlim=(-0.02, 1.02), ylim=(len(shown) - 0.5, -0.5), xlabel="Estimate and interval")
        add_legend(ax, beside=beside)
        ax.grid(False, axis="y")
        ax.hlines(np.arange(1, len(shown)) - 0.5, -0.02, 1.02, color="0.85", lw=0.8)
        self.ax_, self.figure_ = ax, ax.figure
        return self


def _whole(label: Any) -> Any:
    return int(label) if isinstance(label, float) and label.is_integer() else label


def _largest(labels: Any, shares: Any) -> list[Any]:
    """Return the labels to draw, in their own order. None, for all classes, is always one."""
    by_share = dict.fromkeys(labels[np.argsort(-shares, kind="stable")])
    largest = [label for label in by_share if label is not None][:_MOST_CLASSES]
    return [label for label in dict.fromkeys(labels) if label is None or label in largest]
