"""Whether a classifier's confidence can be trusted."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._base.any_classifier import judge_answers, top_scores
from .._base.entry_point import entry_point
from .._input.arguments import check_count, check_fraction, check_option
from ..backends import HOST, move
from ._canvas.axes import Axes, add_legend, get_axes, literal, pyplot


class ReliabilityDisplay:
    """Accuracy against confidence, and error against the share of rows answered.

    Parameters
    ----------
    confidence : array-like of shape (n_samples,)
        The probability that was given to each row's predicted class.
    is_correct : array-like of bool, of shape (n_samples,)
    n_bins : int, default=10
        Bins of confidence, of equal width.
    target_error : float, optional
        Drawn as a line across the risk-coverage curve.
    name : str, optional
        The classifier's name, for the legend.

    Attributes
    ----------
    calibration_error_ : float
        The gap between confidence and accuracy in each bin, averaged over rows.
    bin_confidence_, bin_accuracy_, bin_counts_ : ndarray
        For each bin that has rows.
    coverage_, risk_ : ndarray
        For each distinct confidence, falling: the share of rows that reach it, and their error.
    lines_ : dict of str to Line2D
        By kind of plot.
    ax_ : Axes, or an array of two
    figure_ : Figure

    See Also
    --------
    skdircol.fewshot.AbstainingClassifier : Certify a point on the risk-coverage curve.
    sklearn.calibration.CalibrationDisplay : The reliability of one class against the rest.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skdircol import FewShotClassifier
    >>> from skdircol.plotting import ReliabilityDisplay
    >>> X, y = load_digits(return_X_y=True)
    >>> classifier = FewShotClassifier().fit(X[::18], y[::18])
    >>> display = ReliabilityDisplay.from_estimator(classifier, X[1::2], y[1::2])
    >>> display.calibration_error_ < 0.1
    True
    """

    def __init__(
        self,
        confidence: ArrayLike,
        is_correct: ArrayLike,
        *,
        n_bins: int = 10,
        target_error: float | None = None,
        name: str | None = None,
    ) -> None:
        check_count("n_bins", n_bins)
        check_fraction("target_error", target_error, optional=True)
        scores, hits = move(confidence, HOST, np.float64), move(is_correct, HOST, np.bool_)
        if scores.ndim != 1 or scores.shape != hits.shape or len(scores) == 0:
            raise ValueError(
                "confidence and is_correct must each hold one value a row; got shapes "
                f"{scores.shape} and {hits.shape}."
            )
        if not np.all((scores >= 0) & (scores <= 1 + 1e-6)):
            raise ValueError("confidence must hold probabilities, from 0 to 1.")
        self.confidence, self.is_correct = scores, hits
        self.n_bins, self.target_error, self.name = n_bins, target_error, name
        bins = np.unique(np.minimum(scores * n_bins // 1, n_bins - 1), return_inverse=True)[1]
        self.bin_counts_ = np.bincount(bins)
        self.bin_confidence_ = np.bincount(bins, scores) / self.bin_counts_
        self.bin_accuracy_ = np.bincount(bins, hits) / self.bin_counts_
        gaps = np.abs(self.bin_confidence_ - self.bin_accuracy_)
        self.calibration_error_ = float(np.average(gaps, weights=self.bin_counts_))
        levels = np.unique(-scores, return_inverse=True)[1]
        n_answered = np.cumsum(np.bincount(levels))
        self.coverage_ = n_answered / len(scores)
        self.risk_ = np.cumsum(np.bincount(levels, ~hits)) / n_answered

    @classmethod
    @entry_point
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any,
        *,
        n_bins: int = 10,
        target_error: float | None = None,
        name: str | None = None,
        kind: str = "both",
        ax: Any = None,
    ) -> Self:
        """Draw a fitted classifier's reliability on held-out rows.

        Parameters
        ----------
        estimator : classifier or Pipeline
            With ``predict_proba``.
        X : whatever ``estimator`` takes
        y : array-like of shape (n_samples,)
            A label that the classifier does not know counts as an error.
        n_bins, target_error, name
            As for the class. An `~skdircol.fewshot.AbstainingClassifier` gives its own target.
        kind, ax
            As in `plot`.

        Returns
        -------
        ReliabilityDisplay
        """
        pyplot()
        if not hasattr(estimator, "predict_proba"):
            raise ValueError(f"estimator must have predict_proba; {estimator!r} has none.")
        confidence = top_scores(estimator, X)
        _, is_wrong = judge_answers(estimator, X, y)
        target_error = target_error or getattr(estimator, "target_error", None)
        display = cls(confidence, ~is_wrong, n_bins=n_bins, target_error=target_error, name=name)
        return display.plot(ax, kind=kind)

    def plot(self, ax: Any = None, *, kind: str = "both") -> Self:
        """Draw the display.

        Parameters
        ----------
        ax : Axes, or two of them for ``kind="both"``, optional
            Pass another display's ``ax_`` to compare classifiers.
        kind : {"both", "reliability", "risk_coverage"}, default="both"

        Returns
        -------
        self
        """
        draw = {"reliability": self._draw_reliability, "risk_coverage": self._draw_risk}
        check_option("kind", kind, ["both", *draw])
        if kind != "both":
            ax = get_axes(ax)
            axes = {kind: ax}
        else:
            if ax is None:
                ax = pyplot().subplots(1, 2, figsize=(9, 4), layout="constrained")[1]
            if np.shape(ax) != (2,):
                raise ValueError("kind='both' needs two Axes as ax. For one, choose a kind.")
            axes = dict(zip(draw, map(get_axes, ax), strict=True))
        self.lines_ = {name: draw[name](one) for name, one in axes.items()}
        self.ax_, self.figure_ = ax, next(iter(axes.values())).figure
        return self

    def _draw_reliability(self, ax: Axes) -> Any:
        if not ax.lines:
            ax.plot([0, 1], [0, 1], ":", color="gray", label="perfect")
        name = "calibration error" if self.name is None else self._label() + ","
        label = f"{name} {self.calibration_error_:.3f}"
        (line,) = ax.plot(self.bin_confidence_, self.bin_accuracy_, "o-", label=label)
        ax.set(xlabel="Probability of the predicted class", ylabel="Accuracy")
        add_legend(ax)
        return line

    def _draw_risk(self, ax: Axes) -> Any:
        label = None if self.name is None else self._label()
        marker = "o" if len(self.risk_) < 20 else None
        (line,) = ax.plot(self.coverage_, self.risk_, marker=marker, label=label)
        if self.target_error is not None:
            ax.axhline(self.target_error, linestyle="--", color="gray", label="target")
        ax.set(xlabel="Share of rows answered", ylabel="Error among them", xlim=(0, 1.02))
        add_legend(ax)
        return line

    def _label(self) -> str:
        return literal(self.name, in_legend=True)
