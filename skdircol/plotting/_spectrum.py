"""The spectrum of PCA++, its held-out choices, and the p-values of its components."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._base.estimators import steps_of
from .._base.result_table import ResultTable
from .._input.arguments import check_option
from .._input.containers import column_names
from .._pairs.projector import PairProjector
from ..backends import HOST, HostArray, move
from ._canvas.axes import Axes, Line2D, add_legend, get_axes, label_log_axis, pyplot, use_whole_x

_PANELS = ("spectrum", "alignment", "truncation", "p_values")


class SpectrumDisplay:
    """The spectrum of `~skdircol.PCAPlusPlus` or `~skdircol.PCAPlus`, and its held-out choices.

    It has up to four panels. ``"spectrum"`` shows the eigenvalues of the components kept.
    ``"alignment"`` shows each component's alignment on training and held-out pairs, and needs a
    held-out search. ``"truncation"`` shows the held-out score of each rank, and needs a search
    over ranks. ``"p_values"`` shows those that you pass. The axes count components from 1. Make one
    with `from_estimator`.

    ``scaling="denoise"`` mixes the solutions that it keeps into components. The first panel shows
    those components, and the others the solutions, from which the count was chosen.

    Parameters
    ----------
    eigenvalues : array-like of shape (n_components,)
    selection : dict, optional
        The estimator's ``selection_``.
    p_values : array-like, optional
        The column ``p_value`` of `~skdircol.metrics.permutation_test_components`, or its table. It
        may have more components than were kept.

    Attributes
    ----------
    lines_ : dict of str to matplotlib Line2D
        Those of the panels drawn: ``"eigenvalues"``; ``"training"``, ``"held_out"``,
        ``"threshold"``, ``"n_components"`` and, if it is above the threshold, ``"cutoff"``;
        ``"candidates"``, ``"scores"`` and ``"chosen"``; ``"p_values"`` and ``"level"``.
    axes_ : dict of str to matplotlib Axes
        By panel.
    ax_ : matplotlib Axes
        The first panel.
    figure_ : matplotlib Figure

    See Also
    --------
    ProjectionDisplay : The rows in two of the components.

    Examples
    --------
    >>> from skdircol import PCAPlusPlus
    >>> from skdircol.datasets import make_contrastive_factors
    >>> from skdircol.plotting import SpectrumDisplay
    >>> data = make_contrastive_factors(random_state=0)
    >>> display = SpectrumDisplay.from_estimator(PCAPlusPlus().fit(data.X, X_pos=data.X_pos))
    >>> list(display.axes_)
    ['spectrum', 'alignment', 'truncation']
    """

    def __init__(
        self, eigenvalues: Any, *, selection: Mapping[str, Any] | None = None, p_values: Any = None
    ) -> None:
        self.eigenvalues = move(eigenvalues, HOST)
        if self.eigenvalues.ndim != 1 or not self.eigenvalues.size:
            raise ValueError(
                f"eigenvalues must be 1-D and not empty; got shape {self.eigenvalues.shape}."
            )
        self.selection = selection
        self.p_values = None if p_values is None else _read_p_values(p_values)

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        *,
        p_values: Any = None,
        panels: str | Sequence[str] | None = None,
        ax: Axes | Sequence[Axes] | None = None,
    ) -> Self:
        """Draw what a fitted estimator found and chose.

        Parameters
        ----------
        estimator : PCAPlusPlus or PCAPlus
            Fitted, alone or as any step of a Pipeline. Of several, the last is drawn.
        p_values : array-like or ResultTable, optional
            From `~skdircol.metrics.permutation_test_components`.
        panels, ax
            As in `plot`.

        Returns
        -------
        SpectrumDisplay
        """
        steps = [step for step in steps_of(estimator) if isinstance(step, PairProjector)]
        if not steps:
            raise ValueError(
                "estimator must be a PCAPlusPlus or a PCAPlus, or a Pipeline with one; got "
                f"{estimator!r}."
            )
        fitted = steps[-1]
        check_is_fitted(fitted)
        display = cls(fitted.eigenvalues_, selection=fitted.selection_, p_values=p_values)
        return display.plot(ax, panels=panels)

    def plot(
        self, ax: Axes | Sequence[Axes] | None = None, *, panels: str | Sequence[str] | None = None
    ) -> Self:
        """Draw the panels side by side.

        Parameters
        ----------
        ax : matplotlib Axes or sequence of them, optional
            One for each panel, or one whose place the panels share. By default a new figure.
        panels : str or sequence of str, optional
            Among ``"spectrum"``, ``"alignment"``, ``"truncation"`` and ``"p_values"``. By default
            all that there are results for.

        Returns
        -------
        self
        """
        names = self._read_panels(panels)
        self.axes_ = dict(zip(names, _panel_axes(ax, len(names)), strict=True))
        self.lines_: dict[str, Line2D] = {}
        for name, axes in self.axes_.items():
            if name == "spectrum":
                self._draw_spectrum(axes)
            elif name == "p_values":
                self._draw_p_values(axes)
            else:
                assert self.selection is not None
                draw = self._draw_alignment if name == "alignment" else self._draw_truncation
                draw(axes, self.selection)
            add_legend(axes)
        self.ax_ = self.axes_[names[0]]
        self.figure_ = self.ax_.figure
        return self

    def _read_panels(self, panels: str | Sequence[str] | None) -> list[str]:
        n_ranks = 0 if self.selection is None else len(set(self.selection["truncations"]))
        available = list(_PANELS[: 1 + min(n_ranks, 2)])
        if self.p_values is not None:
            available.append("p_values")
        if panels is None:
            return available
        names = [panels] if isinstance(panels, str) else list(dict.fromkeys(panels))
        if not names:
            raise ValueError("panels must name at least one panel.")
        for name in names:
            check_option("Each of panels", name, _PANELS)
            if name == "p_values" and self.p_values is None:
                raise ValueError("That panel needs p_values, from permutation_test_components.")
            if name not in available:
                raise ValueError(
                    f"The {name!r} panel shows a held-out search that this fit did not make. It "
                    "takes enough pairs, and n_components='auto' or truncation='auto'."
                )
        return names

    def _draw_spectrum(self, ax: Axes) -> None:
        (self.lines_["eigenvalues"],) = _by_component(ax, self.eigenvalues, color="C2")
        ax.update_datalim([(1, 0)])
        ax.set(title="Spectrum", xlabel="Component kept", ylabel="Eigenvalue")

    def _draw_p_values(self, ax: Axes) -> None:
        (self.lines_["p_values"],) = _by_component(ax, self.p_values, color="C4", clip_on=False)
        self.lines_["level"] = ax.axhline(0.05, color="0.3", ls=":", label="0.05")
        ax.set(title="Permutation test", xlabel="Component of the half fit", yscale="log")
        ax.set(ylabel="Adjusted p-value", ylim=(None, 1))
        label_log_axis(ax, "y")

    def _draw_alignment(self, ax: Axes, selection: Mapping[str, Any]) -> None:
        lines, k = self.lines_, len(self.eigenvalues)
        (lines["training"],) = _by_component(
            ax, selection["training_alignment"], color="C1", marker="s", label="training"
        )
        (lines["held_out"],) = _by_component(
            ax, selection["held_out_alignment"], color="C0", label="held out"
        )
        lines["threshold"] = ax.axhline(
            selection["threshold"], color="0.3", ls=":", label="clearly above zero"
        )
        if selection.get("cutoff", -1) > selection["threshold"]:
            lines["cutoff"] = ax.axhline(
                selection["cutoff"], color="0.3", ls="-.", lw=1, label="strong enough to keep"
            )
        lines["n_components"] = ax.axvline(k + 0.5, color="C3", ls="--", lw=1, label=f"{k} kept")
        ax.set(title="Alignment", xlabel="Component", ylabel="Correlation between views")

    def _draw_truncation(self, ax: Axes, selection: Mapping[str, Any]) -> None:
        ranks, scores = (np.asarray(selection[key]) for key in ("truncations", "scores"))
        distinct, chosen, lines = np.unique(ranks), selection["chosen"], self.lines_
        best = [scores[ranks == rank].max() for rank in distinct]
        has_ridges = len(distinct) < len(ranks)
        ax.set_xscale("log")
        (lines["scores"],) = ax.plot(
            distinct, best, "o-", c="C0", ms=4, label="best shrinkage tried" if has_ridges else None
        )
        (lines["candidates"],) = ax.plot(
            ranks, scores, ".", c="0.65", zorder=1, label="other shrinkages" if has_ridges else None
        )
        label = f"chosen: rank {ranks[chosen]},\nshrinkage {selection['shrinkages'][chosen]:g}"
        (lines["chosen"],) = ax.plot(ranks[chosen], scores[chosen], "*", c="C3", ms=14, label=label)
        label_log_axis(ax, "x")
        ax.set(title="Choice of rank", xlabel="Truncation", ylabel="Held-out score")


def _read_p_values(given: Any) -> HostArray:
    if isinstance(given, ResultTable) or "p_value" in (column_names(given) or ()):
        given = np.asarray(given["p_value"])[np.argsort(list(given["component"]))]
    values = np.asarray(given, float)
    if values.ndim != 1 or not values.size or not np.all((values > 0) & (values <= 1)):
        raise ValueError("p_values must hold one number above 0 and at most 1 for each component.")
    return values


def _by_component(ax: Axes, values: Any, **style: Any) -> list[Line2D]:
    use_whole_x(ax)
    style = {"marker": "o", "markersize": 5 if len(values) <= 30 else 2, **style}
    return ax.plot(np.arange(1, len(values) + 1), values, **style)


def _panel_axes(ax: Any, n_panels: int) -> list[Axes]:
    if ax is not None and not isinstance(ax, pyplot().Axes):
        given = np.ravel(ax)
        if len(given) != n_panels:
            advice = "Pick some with panels."
            raise ValueError(f"ax has {len(given)} Axes for {n_panels} panels. {advice}")
        return [get_axes(axes) for axes in given]
    whole = get_axes(ax, (4.2 * n_panels, 3.8))
    if n_panels == 1:
        return [whole]
    place = whole.get_subplotspec()
    if place is None:
        raise ValueError(f"ax is not on a grid, so it cannot be split. Pass {n_panels} Axes.")
    grid = place.subgridspec(1, n_panels)
    axes = [whole.figure.add_subplot(grid[column]) for column in range(n_panels)]
    whole.remove()
    return axes
