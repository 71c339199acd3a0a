"""Few-shot error against shots."""

import math
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, Self

import numpy as np

from .._base.entry_point import entry_point
from .._bounds.methods import MARGIN_METHODS, METHODS
from .._episodes.learner import Learner
from .._episodes.measure import affordable_queries, fit_for_bounds, measure_error
from .._episodes.pilot import Pilot
from .._episodes.pool import read_pool
from .._input.arguments import (
    Seed,
    check_count,
    check_flag,
    check_fraction,
    check_n_ways,
    fixed_seed,
)
from ..fewshot import FewShotError, Forecast
from ._canvas.axes import (
    WIDE,
    Axes,
    Line2D,
    PolyCollection,
    add_legend,
    get_axes,
    label_log_axis,
    literal,
    pyplot,
    use_log_y,
)


class FewShotErrorDisplay:
    """The error of nearest centroid against shots: measured, bounded and forecast.

    Bounds from fitted moments are estimates, and nothing drawn here is a certificate. Make one
    with `from_data`.

    Parameters
    ----------
    n_ways : int
        The classes in a task, which set the chance line.
    measured : dict of int to skdircol.fewshot.FewShotError, optional
        By shots.
    forecasts : dict of int to skdircol.fewshot.Forecast, optional
        By shots.
    bounds : dict of str to dict of int to float, optional
        By method, and then by shots. An entry at ``math.inf`` is drawn as a level line. The axis
        ends just above chance, unless a published bound is drawn: those are shown whole.
    target_error : float, optional
        Drawn as a level line.
    shots_needed : skdircol.fewshot.Forecast, optional
        The shots that reach the target, for the legend.

    Attributes
    ----------
    line_ : matplotlib Line2D or None
        The measured error.
    forecast_line_ : matplotlib Line2D or None
    forecast_band_ : matplotlib PolyCollection or None
    bound_lines_, limit_lines_ : dict of str to matplotlib Line2D
        By method: the bound, and its limit at infinitely many shots.
    chance_line_ : matplotlib Line2D
    target_line_ : matplotlib Line2D or None
    off_axis_ : list of matplotlib Line2D
        Triangles on the edges of the log axis, for values that are 0 or infinite.
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure

    See Also
    --------
    skdircol.fewshot.forecast_curve : The forecast as numbers, and for any classifier.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skdircol.plotting import FewShotErrorDisplay
    >>> X, y = load_digits(return_X_y=True)
    >>> display = FewShotErrorDisplay.from_data(X[:200], y[:200], n_shots=[1, 5, 50], n_ways=2)
    >>> list(display.measured), list(display.forecasts)
    ([1, 5], [5, 50])
    """

    def __init__(
        self,
        *,
        n_ways: int,
        measured: Mapping[int, FewShotError] | None = None,
        forecasts: Mapping[int, Forecast] | None = None,
        bounds: Mapping[str, Mapping[float, float]] | None = None,
        target_error: float | None = None,
        shots_needed: Forecast | None = None,
    ) -> None:
        check_count("n_ways", n_ways, 2)
        check_fraction("target_error", target_error, optional=True)
        self.n_ways, self.target_error, self.shots_needed = n_ways, target_error, shots_needed
        self.measured = dict(sorted((measured or {}).items()))
        self.forecasts = dict(sorted((forecasts or {}).items()))
        self.bounds = {name: dict(sorted(curve.items())) for name, curve in (bounds or {}).items()}
        if not (self.measured or self.forecasts or self.bounds):
            raise ValueError("There is nothing to draw: no measured error, forecast or bound.")

    @classmethod
    @entry_point
    def from_data(
        cls,
        X: Any,
        y: Any,
        *,
        n_shots: Iterable[int] = (1, 2, 5, 10, 20, 50, 100, 200, 500),
        n_ways: int | None = None,
        methods: str | Iterable[str] = ("cantelli",),
        debias: bool = True,
        groups: Any = None,
        forecast: bool = True,
        target_error: float | None = None,
        n_episodes: int = 500,
        random_state: Seed = 0,
        ax: Axes | None = None,
    ) -> Self:
        """Measure the error as far as the rows allow, forecast it beyond, and draw the bounds.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        n_shots : sequence of int, default=(1, 2, 5, 10, 20, 50, 100, 200, 500)
            The error is measured at those below the size of the smallest class.
        n_ways : int, optional
            Tasks have this many random classes; all of them by default.
        methods : str or sequence of str, default=("cantelli",)
            The bounds to draw, if any. See `skdircol.theory.pairwise_error_bound`. With many
            ways, only ``"conditional"`` gets below chance.
        debias : bool, default=True
            Correct the bounds' moments for the optimism of a small sample.
        groups : array-like of shape (n_samples,), optional
            As in `skdircol.fewshot.few_shot_error`.
        forecast : bool, default=True
            Forecast the shots that cannot be measured, starting from the last that can. It takes
            4 rows of most classes.
        target_error : float, optional
            Draw this error as a line and, with ``forecast``, name the shots that reach it.
        n_episodes : int, default=500
            For each measured error. A large episode is scored on about 500 of its queries.
        random_state : int, Generator, RandomState or None, default=0
        ax : matplotlib Axes, optional
            By default those of a new figure.

        Returns
        -------
        FewShotErrorDisplay
        """
        pyplot()
        check_flag("forecast", forecast)
        shots = _read_shots(n_shots)
        check_fraction("target_error", target_error, optional=True)
        rows, pool = read_pool(X, y, "FewShotErrorDisplay.from_data", groups)
        ways, seed = check_n_ways(n_ways, len(pool.classes)), fixed_seed(random_state)
        bounds, methods = {}, [methods] if isinstance(methods, str) else list(methods)
        if methods:
            bound = partial(fit_for_bounds(rows, pool, methods, debias).error_bound, n_ways=ways)
            for name in methods:
                bounds[name] = {m: bound(m, method=name) for m in [*shots, math.inf]}
        learner, n_queries = Learner(rows, pool), affordable_queries(pool, ways)
        within = [m for m in shots if m < pool.sizes.min()]
        measured = {m: measure_error(learner, m, ways, n_episodes, n_queries, seed) for m in within}
        forecasts, shots_needed, beyond = {}, None, shots[len(within) :]
        if forecast and (beyond or target_error is not None):
            pilot = Pilot(learner, ways, seed)
            curve = pilot.curve(pilot.shots, level=0.9)
            forecasts = {m: curve.error(m) for m in (within[-1:] + beyond if beyond else [])}
            shots_needed = None if target_error is None else curve.shots_needed(target_error)
        return cls(
            n_ways=ways,
            measured=measured,
            forecasts=forecasts,
            bounds=bounds,
            target_error=target_error,
            shots_needed=shots_needed,
        ).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw the curves on log axes.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            By default those of a new figure.

        Returns
        -------
        self
        """
        beside, ax = ax is None, get_axes(ax, WIDE)
        ax.set_xscale("log")
        chance = 1 - 1 / self.n_ways
        self.chance_line_ = ax.axhline(chance, color="0.3", ls="-.", lw=1, label="chance")
        self._draw_bounds(ax, chance)
        self._draw_errors(ax)
        self.target_line_ = None
        if self.target_error is not None:
            label = f"target {self.target_error:g}{_describe_shots(self.shots_needed)}"
            self.target_line_ = ax.axhline(self.target_error, color="k", lw=1, label=label)
        curves = [*self.bound_lines_.values(), self.line_, self.forecast_line_]
        self.off_axis_ = use_log_y(ax, [line for line in curves if line is not None])
        self._complete_bounds(ax)
        self.forecast_band_ = self._draw_band(ax) if self.forecasts else None
        label_log_axis(ax, "x")
        ax.set(xlabel="Shots (labelled rows a class)", ylabel=f"Error of {self.n_ways}-way tasks")
        add_legend(ax, beside=beside)
        self.ax_, self.figure_ = ax, ax.figure
        return self

    def _draw_bounds(self, ax: Axes, chance: float) -> None:
        """Draw each bound where it is below chance: elsewhere a guess promises as much.

        The published ones are asked for to compare with, and lie above chance at most shots.
        """
        self.bound_lines_: dict[str, Line2D] = {}
        for number, (method, curve) in enumerate(self.bounds.items(), 1):
            shots, color = [m for m in curve if m != math.inf], f"C{number}"
            top = math.inf if method in METHODS and method not in MARGIN_METHODS else chance
            values = [curve[m] if curve[m] < top else math.nan for m in shots]
            label = f"estimated bound: {literal(method)}"
            if method == "cdnv":
                label = "CDNV proxy (not a bound)"
            if all(curve[m] >= chance for m in shots):
                label += "\n(no better than chance)"
            (self.bound_lines_[method],) = ax.plot(shots, values, ".-", color=color, label=label)
            if 0 < curve.get(math.inf, 0) < top:
                ax.update_datalim([(1, curve[math.inf])], updatex=False)

    def _complete_bounds(self, ax: Axes) -> None:
        """Add the bounds' limits, and their parts above chance, which must not stretch the axis."""
        ax.set_ylim(ax.get_ylim())
        self.limit_lines_: dict[str, Line2D] = {}
        for method, line in self.bound_lines_.items():
            curve = self.bounds[method]
            line.set_ydata([value for m, value in curve.items() if m != math.inf])
            if 0 < curve.get(math.inf, 0) < math.inf:
                self.limit_lines_[method] = ax.axhline(curve[math.inf], c=line.get_color(), ls=":")
        if any(self.bounds[method][math.inf] < ax.get_ylim()[1] for method in self.limit_lines_):
            color = "C1" if len(self.bounds) == 1 else "0.4"
            ax.plot([], [], ":", color=color, label="bound at infinite shots")

    def _draw_errors(self, ax: Axes) -> None:
        self.line_: Line2D | None = None
        self.forecast_line_: Line2D | None = None
        if self.measured:
            means = [result.mean for result in self.measured.values()]
            (self.line_,) = ax.plot(
                list(self.measured), means, "o-", c="C0", label="measured", zorder=3
            )
        if self.forecasts:
            means = [result.mean for result in self.forecasts.values()]
            (self.forecast_line_,) = ax.plot(
                list(self.forecasts), means, "o--", c="C0", mfc="white", label="forecast"
            )
            # An end near 0 must not stretch the log axis: the band runs off its foot instead.
            for m, result in self.forecasts.items():
                ends = [end for end in (result.low, result.high) if end > result.high / 30]
                ax.update_datalim([(m, end) for end in ends])

    def _draw_band(self, ax: Axes) -> PolyCollection:
        shots, results = np.array(list(self.forecasts)), list(self.forecasts.values())
        foot, _ = ax.get_ylim()
        return ax.fill_between(
            shots if len(shots) > 1 else shots * [0.95, 1.05],
            [max(result.low, foot) for result in results],
            [result.high for result in results],
            color="C0",
            alpha=0.2,
            linewidth=0,
            label=f"{100 * results[0].level:g}% forecast interval",
        )


def _describe_shots(needed: Forecast | None) -> str:
    if needed is None:
        return ""
    if needed.low == math.inf:
        return ":\nforecast to stay out of reach"
    if needed.mean == math.inf:
        return f":\nlikely out of reach\n({needed.low:,} shots at best)"
    high = "never" if needed.high == math.inf else f"{needed.high:,}"
    return f":\nabout {needed.mean:,} shots ({needed.low:,} to {high})"


def _read_shots(n_shots: Iterable[int]) -> list[int]:
    shots = list(n_shots) if isinstance(n_shots, Iterable) else []
    if not shots:
        raise ValueError(f"n_shots must list shot counts, such as [1, 5, 20]; got {n_shots!r}.")
    for m in shots:
        check_count("Each of n_shots", m)
    return sorted(set(map(int, shots)))
