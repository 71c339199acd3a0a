"""A heat map of the pairs of classes."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from scipy import stats
from scipy.cluster import hierarchy

from .. import theory
from .._base.estimators import bounding_step
from .._input.arguments import Shots, check_count, check_flag, check_option
from .._input.per_class import in_label_order, shown_names
from ..backends import HOST, HostArray, Indices, move
from ._canvas.axes import Axes, Colormap, Text, get_axes, literal, literal_names, pyplot

_SPREADS = {
    "directional_cdnv": (theory.pairwise_directional_cdnv, "Directional CDNV"),
    "cdnv": (theory.pairwise_cdnv, "CDNV"),
}
_MOST_WITH_VALUES = 12
# The optimal order of a tree's leaves takes cubic time.
_MOST_OPTIMALLY_ORDERED = 300


class ClassPairDisplay:
    """A heat map of how easily each class is taken for each other one.

    Confusable classes sit together, as dark blocks on the diagonal. Make one with
    `from_estimator`.

    Parameters
    ----------
    values : array-like of shape (n_classes, n_classes)
        Entry [i, j] is higher the more class i is taken for j. The diagonal is not drawn.
    class_names : sequence, optional
        By default the row numbers. They are drawn as written, and long ones are shortened.
    value_name : str, default=""
        The label of the colour bar.

    Attributes
    ----------
    im_ : matplotlib AxesImage
        Infinite values are black.
    colorbar_ : matplotlib Colorbar
    text_ : list of matplotlib Text
        The values in the cells, if there are at most 12 classes.
    order_ : ndarray of int
        The row of ``values`` that each drawn row shows.
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure

    See Also
    --------
    skdircol.metrics.most_confusable_pairs : The worst pairs, as a table.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skdircol import NearestCentroidCertified
    >>> from skdircol.plotting import ClassPairDisplay
    >>> classifier = NearestCentroidCertified().fit(*load_digits(return_X_y=True))
    >>> display = ClassPairDisplay.from_estimator(classifier, n_shots=10, max_classes=2)
    >>> display.order_
    array([1, 8])
    """

    def __init__(
        self, values: Any, *, class_names: Sequence[Any] | None = None, value_name: str = ""
    ) -> None:
        self.values = np.asarray(move(values, HOST), float)
        n_classes = len(self.values) if self.values.ndim else 0
        if self.values.shape != (n_classes, n_classes) or n_classes < 2:
            raise ValueError(
                f"values must be square, for at least 2 classes; got shape {self.values.shape}."
            )
        if np.isnan(self.values[~np.eye(n_classes, dtype=bool)]).any():
            raise ValueError("values contains NaN off its diagonal.")
        class_names = in_label_order(class_names)
        self.class_names = list(range(n_classes) if class_names is None else class_names)
        if len(self.class_names) != n_classes:
            n_names = len(self.class_names)
            raise ValueError(f"class_names has {n_names} names for {n_classes} classes.")
        self.value_name = value_name

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        *,
        kind: str = "bound",
        n_shots: Shots | None = None,
        method: str | None = None,
        class_names: Any = None,
        **options: Any,
    ) -> Self:
        """Draw the pairs of a fitted estimator's classes.

        Parameters
        ----------
        estimator : NearestCentroidCertified or DirectionalCollapseScorer
            Fitted, alone or at the end of a Pipeline.
        kind : {"bound", "directional_cdnv", "cdnv"}, default="bound"
            What the colour shows. The bound is that on the pair's two-way error.
        n_shots, method
            For the bound, as in the estimator's ``pairwise_error_bound``.
        class_names : sequence or dict, optional
            Names to show for the labels: one for each of ``classes_``, or by label.
        **options
            ``ax``, ``cluster``, ``max_classes`` and ``cmap``, as in `plot`.

        Returns
        -------
        ClassPairDisplay
        """
        check_option("kind", kind, ["bound", *_SPREADS])
        estimator = bounding_step(estimator)
        if kind == "bound":
            values = estimator.pairwise_error_bound(n_shots, method=method)
            is_proxy = (method or getattr(estimator, "bound", None)) == "cdnv"
            name = "Estimated bound on the two-way error"
            name = "CDNV proxy (not a bound)" if is_proxy else name
            if isinstance(n_shots, int | float | np.number):
                name += f", {n_shots:g}-shot".replace("inf-", "infinite-")
        elif n_shots is not None or method is not None:
            raise ValueError(f"n_shots and method are for kind='bound'; got kind={kind!r}.")
        elif not hasattr(estimator, "moments_"):
            raise ValueError("estimator has centroids only. Refit it with bound='cantelli'.")
        else:
            spread, name = _SPREADS[kind]
            values = spread(estimator.moments_)
        names = shown_names(estimator.classes_, class_names)
        return cls(values, class_names=names, value_name=name).plot(**options)

    def plot(
        self,
        ax: Axes | None = None,
        *,
        cluster: bool = True,
        max_classes: int | None = 100,
        cmap: str | Colormap = "Reds",
    ) -> Self:
        """Draw the heat map.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            By default those of a new figure, large enough for the names.
        cluster : bool, default=True
            Put confusable classes together. False keeps their order.
        max_classes : int or None, default=100
            With more classes than this, show those in the worst pairs, and say so in the title.
        cmap : str or matplotlib Colormap, default="Reds"

        Returns
        -------
        self
        """
        check_flag("cluster", cluster)
        check_count("max_classes", max_classes, 2, also=[None])
        colors = pyplot().get_cmap(cmap).with_extremes(bad="0.85", over="black")
        order = self.order_ = _arranged(self.values, max_classes, cluster)
        names, n = literal_names(self.class_names[row] for row in order), len(order)
        longest = max(map(len, names))
        inches = float(np.clip(0.13 * n, 4.2, 14))
        side = inches + longest * (0.075 if n < 30 else 0.055)
        is_own_figure = ax is None
        ax = get_axes(ax, (side + 1.4, side + 0.5))

        shown = np.ma.masked_array(self.values[np.ix_(order, order)], np.eye(n, dtype=bool))
        finite = shown.compressed()[np.isfinite(shown.compressed())]
        top = float(finite.max(initial=0)) or 1.0
        # imshow would mask an infinite value, and the worst pair would look like the diagonal.
        drawn = np.ma.minimum(shown, 2 * top)
        self.im_ = ax.imshow(drawn, cmap=colors, vmin=0, vmax=top, interpolation="nearest")
        has_infinite = bool(len(finite) < shown.count())
        self.colorbar_ = ax.figure.colorbar(
            self.im_,
            cax=ax.inset_axes((1.02, 0, 0.04 if n < 30 else 0.02, 1)),
            label=literal(self.value_name, 80) + " (black: infinite)" * has_infinite,
            extend="max" if has_infinite else "neither",
        )
        if not is_own_figure:
            inches = 0.8 * min(ax.bbox.size) / ax.figure.dpi
        row_points = 72 * inches / n
        size = min(10, 0.75 * row_points)
        ax.set_xticks(range(n), names, fontsize=size, rotation=90 if longest > 2 else 0)
        ax.set_yticks(range(n), names, fontsize=size)
        ax.set(xlabel="Taken for", ylabel="True class")
        if n < len(self.values):
            ax.set_title(f"The {n} most confusable of {len(self.values):,} classes")
        self.text_ = self._write_values(ax, shown, row_points) if n <= _MOST_WITH_VALUES else []
        self.ax_, self.figure_ = ax, ax.figure
        return self

    def _write_values(self, ax: Axes, shown: Any, row_points: float) -> list[Text]:
        texts, size = [], min(10, 0.3 * row_points)
        colors = np.asarray(self.im_.to_rgba(np.asarray(self.im_.get_array())))
        brightness = colors[..., :3] @ [0.3, 0.6, 0.1]
        for i, j in zip(*np.nonzero(~shown.mask), strict=True):
            value, color = shown[i, j], "white" if brightness[i, j] < 0.5 else "black"
            fits_two_decimals = self.im_.get_clim()[1] >= 0.1 and value < 10
            text = f"{value:.2f}" if fits_two_decimals else f"{value:.2g}"
            texts.append(ax.text(j, i, text, ha="center", va="center", color=color, fontsize=size))
        return texts


def _arranged(values: HostArray, max_classes: int | None, cluster: bool) -> Indices:
    """Return which classes to show, in the order to show them."""
    closeness = values + values.T
    np.fill_diagonal(closeness, -np.inf)
    kept = np.sort(np.argsort(-closeness.max(axis=1), kind="stable")[:max_classes])
    if not cluster or len(kept) < 3:
        return kept
    # Ranks, because the values may be infinite.
    distances = stats.rankdata(-closeness[np.ix_(kept, kept)][np.triu_indices(len(kept), 1)])
    is_small = len(kept) <= _MOST_OPTIMALLY_ORDERED
    tree = hierarchy.linkage(distances, "average", optimal_ordering=is_small)
    return np.asarray(kept[hierarchy.leaves_list(tree)])
