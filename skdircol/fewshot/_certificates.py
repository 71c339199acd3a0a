"""Statements about error that hold with a stated confidence, for any distribution."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._input.labels import positions_in, read_classes, read_labels
from .._input.matrix import read_local_matrix
from .._input.seeds import Seed, read_seed
from .._math.arguments import check_count, check_fraction
from .._math.confidence import clopper_pearson_upper, convex_order_upper
from ._episodes import Pool
from ._nearest import EpisodeRunner
from ._progress import tracked


@dataclass(frozen=True)
class Certificate:
    """An upper limit on an error, which holds with a stated confidence.

    Attributes
    ----------
    upper : float
        The limit.
    error : float
        The error that was observed.
    confidence : float
        The least probability, over the draw of the rows, that the limit holds.
    n_trials : int
        The independent trials behind it: held-out rows, or disjoint support sets.
    n_shots : int or None
        The shots that it speaks of; None for a fitted model.
    """

    upper: float
    error: float
    confidence: float
    n_trials: int
    n_shots: int | None = None

    def __repr__(self) -> str:
        subject, trials = "this fitted model's error", "held-out rows"
        if self.n_shots is not None:
            subject = f"the expected class-balanced {self.n_shots}-shot error of nearest centroid"
            trials = "disjoint support sets"
        return (
            f"Certificate(with {100 * self.confidence:.12g}% confidence, {subject} is at most "
            f"{math.ceil(1e4 * self.upper) / 1e4:.4f}; observed {self.error:.4f} on "
            f"{self.n_trials:,} {trials}; assumes i.i.d. rows that no fit has seen)"
        )


def certify(fitted_estimator: Any, X: Any, y: Any, *, confidence: float = 0.95) -> Certificate:
    """Certify a fitted classifier's error, by the exact binomial limit on held-out rows.

    Parameters
    ----------
    fitted_estimator : classifier or Pipeline
    X : array-like of shape (n_samples, n_features)
        I.i.d. rows that played no part in fitting or choosing the model or its representation.
    y : array-like of shape (n_samples,)
        A label that the model has never seen counts as a miss.
    confidence : float, default=0.95

    Returns
    -------
    Certificate

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> from skdircol.fewshot import certify
    >>> X, y = load_iris(return_X_y=True)
    >>> certify(KNeighborsClassifier().fit(X[::2], y[::2]), X[1::2], y[1::2])
    Certificate(with 95% confidence, this fitted model's error is at most 0.0617; observed 0.0133
    on 75 held-out rows; assumes i.i.d. rows that no fit has seen)
    """
    check_fraction("confidence", confidence)
    if not hasattr(fitted_estimator, "predict"):
        raise ValueError(
            f"fitted_estimator must be a classifier; {fitted_estimator!r} has no predict."
        )
    predicted = read_labels(fitted_estimator.predict(X), None, name="fitted_estimator.predict(X)")
    classes, codes = np.unique(read_labels(y, len(predicted)), return_inverse=True)
    n_errors, n_rows = int(np.count_nonzero(positions_in(classes, predicted) != codes)), len(codes)
    upper = clopper_pearson_upper(n_errors, n_rows, confidence)
    return Certificate(upper, n_errors / n_rows, float(confidence), n_rows)


def certify_few_shot(
    X: Any,
    y: Any,
    n_shots: int,
    *,
    confidence: float = 0.95,
    n_splits: int = 10,
    random_state: Seed = 0,
    progress: bool = False,
) -> Certificate:
    """Certify the expected class-balanced error of nearest centroid with ``n_shots`` a class.

    With N rows in the smallest class, the pool yields ``N // (n_shots + 1)`` independent trials.
    Their number sets the width of the certificate, whatever the number of classes.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        Rows, i.i.d. within each class, that the representation was not fitted on.
    y : array-like of shape (n_samples,)
    n_shots : int
    confidence : float, default=0.95
    n_splits : int, default=10
        Random splits into disjoint support sets to average. More make the result steadier.
    random_state : int, Generator, RandomState or None, default=0
        Fix it beforehand: the best of several seeds is no certificate.
    progress : bool, default=False
        Show a progress bar, with tqdm.

    Returns
    -------
    Certificate

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skdircol.fewshot import certify_few_shot
    >>> certificate = certify_few_shot(*load_digits(return_X_y=True), n_shots=5)
    >>> round(certificate.error, 2), round(certificate.upper, 2), certificate.n_trials
    (0.17, 0.34, 29)
    """
    check_count("n_shots", n_shots)
    check_count("n_splits", n_splits)
    check_fraction("confidence", confidence)
    rows = read_local_matrix(X, "certify_few_shot")
    pool = Pool(*read_classes(y, rows.shape[0]))
    pool.require(n_shots + 1, f"A certificate for n_shots={n_shots}")
    n_sets, n_classes = int(pool.sizes.min()) // (n_shots + 1), len(pool.classes)
    runner, rng, total = EpisodeRunner(rows, pool), read_seed(random_state), 0.0
    for _ in tracked(range(n_splits), n_splits, "splits", progress):
        shuffled = rng.permutation(len(pool.codes))
        by_class = np.split(
            shuffled[np.argsort(pool.codes[shuffled], kind="stable")], np.cumsum(pool.sizes)[:-1]
        )
        support = np.stack(
            [members[: n_sets * n_shots].reshape(n_sets, n_shots) for members in by_class], 1
        )
        is_left = np.ones(len(pool.codes), bool)
        is_left[support] = False
        for batch in np.array_split(support, math.ceil(n_sets / runner.batch_size(n_classes))):
            for part in runner.misses(batch):
                total += part.is_missed[is_left[part.rows]].sum() / (
                    part.class_size - n_sets * n_shots
                )
    error = min(float(total) / (n_splits * n_sets * n_classes), 1.0)
    upper = convex_order_upper(error, n_sets, confidence)
    return Certificate(upper, error, float(confidence), n_sets, int(n_shots))
