"""Each representation's difference in error from a baseline, with its interval."""

from typing import Any, Self

import numpy as np

from .._base.representations import Representations
from ..metrics import compare_representations
from ._canvas.axes import Axes, add_legend, get_axes, literal, literal_names, pyplot

_COLUMNS = ("representation", "labeling", "lead", "lead_low", "lead_high")


class LeadDisplay:
    """Each representation's lead in few-shot error over a baseline, with its interval.

    A lead is the difference in error, and is clear if its interval does not cross zero. Make one
    with `from_representations`, or from a table that you have.

    Parameters
    ----------
    table : ResultTable or data frame
        What `~skdircol.metrics.compare_representations` returns for a ``baseline``. It is drawn
        from the top down, so sort it as you like.

    Attributes
    ----------
    errorbars_ : dict of matplotlib ErrorbarContainer
        By labeling.
    zero_line_ : matplotlib Line2D
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure

    See Also
    --------
    skdircol.metrics.compare_representations : What the intervals cover.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skdircol.plotting import LeadDisplay
    >>> X, y = load_digits(return_X_y=True)
    >>> halves = {"top": X[:, :32], "bottom": X[:, 32:], "whole": X}
    >>> LeadDisplay.from_representations(halves, y, baseline="top").ax_.get_xlabel()
    'Lead in few-shot error over top (more is better)'
    """

    def __init__(self, table: Any) -> None:
        try:
            self.table = {name: list(table[name]) for name in _COLUMNS}
        except (KeyError, IndexError, TypeError) as error:
            raise ValueError(
                "table must be what compare_representations returns when it is given a baseline."
            ) from error

    @classmethod
    def from_representations(
        cls,
        representations: Representations,
        y: Any,
        *,
        baseline: Any,
        ax: Axes | None = None,
        **options: Any,
    ) -> Self:
        """Compare several representations of the same rows, and draw their leads.

        Parameters
        ----------
        representations, y, baseline
            As in `~skdircol.metrics.compare_representations`.
        ax : matplotlib Axes, optional
        **options
            Its other arguments, such as ``n_shots``, ``estimator`` and ``level``.

        Returns
        -------
        LeadDisplay
        """
        pyplot()
        table = compare_representations(representations, y, baseline=baseline, **options)
        return cls(table).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw the leads.

        Parameters
        ----------
        ax : matplotlib Axes, optional

        Returns
        -------
        self
        """
        table = self.table
        names, labelings = (
            list(dict.fromkeys(table[key])) for key in ("representation", "labeling")
        )
        lead, low, high = (np.array(table[key], float) for key in ("lead", "lead_low", "lead_high"))
        places = np.array([names.index(name) for name in table["representation"]])
        ax = get_axes(ax, (6.4, max(2.5, 1.2 + 0.3 * len(lead))))
        self.zero_line_ = ax.axvline(0, color="0.3", lw=1)
        self.errorbars_ = {}
        labels = literal_names(labelings, in_legend=True)
        for number, labeling in enumerate(labelings):
            own = np.array([each == labeling for each in table["labeling"]])
            shift = 0.7 * ((number + 0.5) / len(labelings) - 0.5)
            self.errorbars_[labeling] = ax.errorbar(
                lead[own],
                places[own] + shift,
                xerr=[(lead - low)[own], (high - lead)[own]],
                fmt="o",
                capsize=3,
                label=labels[number] if len(labelings) > 1 else None,
            )
        ax.set_yticks(range(len(names)), literal_names(names))
        ax.set_ylim(len(names) - 0.5, -0.5)
        # Only the baseline's own interval has no width.
        baselines = [names[place] for place in places[low == high]] or ["the baseline"]
        ax.set_xlabel(f"Lead in few-shot error over {literal(baselines[0])} (more is better)")
        add_legend(ax)
        self.ax_, self.figure_ = ax, ax.figure
        return self
