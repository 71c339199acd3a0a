"""The within-class variance along the decision axis and off it, over checkpoints."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, Self

import numpy as np

from .._base.representations import Representations
from .._input.arguments import Seed, fixed_seed
from ..metrics import VarianceDecomposition, variance_decomposition
from ._canvas.axes import WIDE, Axes, add_legend, get_axes, pyplot
from ._canvas.checkpoints import check_one_each, draw_levels, measure_each


class VarianceDecompositionDisplay:
    """The within-class variance along the decision axis and orthogonal to it.

    Variances are in the units of each representation, so compare the gaps between the curves and
    not their heights. Make one with `from_representations` or `from_data`.

    Parameters
    ----------
    names : sequence
        One for each representation. Numbers, such as epochs, are positions on the x axis.
    decompositions : sequence of skdircol.metrics.VarianceDecomposition
        All with the same ``top_k``.

    Attributes
    ----------
    axis_line_, orthogonal_line_ : matplotlib Line2D
    top_lines_ : dict of int to matplotlib Line2D
        For each k, the variance in the top k orthogonal directions.
    off_axis_ : list of matplotlib Line2D
        Triangles on the lower edge of the log axis, for variances of 0.
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure

    See Also
    --------
    skdircol.metrics.variance_decomposition : The numbers that are drawn.
    CollapseDisplay : The same variances, over the squared gaps.

    References
    ----------
    Luthra, Salunkhe and Galanti, *Directional Neural Collapse Explains Few-Shot Transfer in
    Self-Supervised Learning*, arXiv:2603.03530, figure 4.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skdircol.plotting import VarianceDecompositionDisplay
    >>> X, y = load_digits(return_X_y=True)
    >>> display = VarianceDecompositionDisplay.from_data(X, y, top_k=(1, 10))
    >>> list(display.top_lines_)
    [1, 10]
    """

    def __init__(
        self, *, names: Sequence[Any], decompositions: Sequence[VarianceDecomposition]
    ) -> None:
        self.names = list(names)
        self.decompositions = list(decompositions)
        check_one_each(self.names, decompositions=self.decompositions)
        if len({frozenset(result.top_orthogonal) for result in self.decompositions}) > 1:
            raise ValueError("decompositions must all have the same top_k.")

    @classmethod
    def from_representations(
        cls,
        representations: Representations,
        y: Any,
        *,
        top_k: Iterable[int] = (1, 10, 100),
        n_pairs: int = 20,
        random_state: Seed = 0,
        ax: Axes | None = None,
    ) -> Self:
        """Decompose and draw several representations of the same rows, on the same class pairs.

        Parameters
        ----------
        representations : dict, or iterable of (name, X)
            A generator lets you hold one matrix at a time. Names that are numbers are sorted.
        y : array-like of shape (n_samples,)
        top_k, n_pairs, random_state
            As in `skdircol.metrics.variance_decomposition`.
        ax : matplotlib Axes, optional
            By default those of a new figure.

        Returns
        -------
        VarianceDecompositionDisplay
        """
        measure = partial(
            variance_decomposition,
            y=y,
            top_k=list(top_k) if isinstance(top_k, Iterable) else top_k,
            n_pairs=n_pairs,
            random_state=fixed_seed(random_state),
        )
        names, results = measure_each(representations, measure)
        return cls(names=names, decompositions=results).plot(ax)

    @classmethod
    def from_data(cls, X: Any, y: Any, **options: Any) -> Self:
        """Decompose and draw one representation.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        **options
            ``top_k``, ``n_pairs``, ``random_state`` and ``ax``, as in `from_representations`.

        Returns
        -------
        VarianceDecompositionDisplay
        """
        return cls.from_representations({None: X}, y, **options)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw each part of the variance on a log axis.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            By default those of a new figure.

        Returns
        -------
        self
        """
        beside = ax is None and len(self.names) > 1
        ax, results = get_axes(ax, WIDE if beside else None), self.decompositions
        top_k = sorted(results[0].top_orthogonal, reverse=True)
        shades = pyplot().colormaps["Oranges"](np.linspace(0.8, 0.4, len(top_k)))
        # Hollow and wide, so that it shows where the top k are all the directions there are.
        hollow = {"color": "0.25", "marker": "s", "markersize": 9, "markerfacecolor": "none"}
        levels = {"all\northogonal": ([result.orthogonal for result in results], hollow)}
        for k, shade in zip(top_k, shades, strict=True):
            style = {"color": shade, "marker": "D", "markersize": 4, "linestyle": "--"}
            levels[f"top {k}\northogonal"] = [result.top_orthogonal[k] for result in results], style
        along = [result.along_axis for result in results]
        levels["along the\ndecision axis"] = along, {"color": "C0", "marker": "o"}
        lines, self.off_axis_ = draw_levels(ax, self.names, levels)
        self.orthogonal_line_, *tops, self.axis_line_ = lines
        self.top_lines_ = dict(sorted(zip(top_k, tops, strict=True)))
        ax.set_ylabel("Within-class variance")
        add_legend(ax, beside=beside)
        self.ax_, self.figure_ = ax, ax.figure
        return self
