"""Certificates for the error of a few-shot procedure, whatever the distribution."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._bounds.certificate import Certificate
from .._bounds.confidence import convex_order_upper
from .._data.arguments import check_count, check_fraction
from .._data.labels import read_classes
from .._data.matrix import read_local_matrix
from .._data.seeds import Seed, read_seed
from ._episodes import Pool
from ._nearest import EpisodeRunner
from ._progress import with_progress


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
    for _ in with_progress(range(n_splits), n_splits, "splits", progress):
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
