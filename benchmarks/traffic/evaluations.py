"""How often the intervals of a report cover, and how wide they are beside others."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy import stats
from tasks import POOL_SIZE, Row, active, shuffled

from skdircol import FewShotClassifier
from skdircol.labeling import plan_evaluation

TASKS = {"sms_spam_minilm": 0, "clinc150_minilm": 5, "tweet_emotion_minilm": 0, "mnist5k": 0}
N_DRAWS, N_LABELS = 400, 200


def evaluations(folder: Path, seeds: range) -> Iterator[Row]:
    """95% intervals from 200 labels. Widths are over Wilson's on as many random rows."""
    for name, n_kept in TASKS.items():
        X, y = shuffled(folder, name, n_kept, seeds[0])
        size = min(POOL_SIZE, len(y) // 3)
        known = active(X[:size], y[:size], n_batches=5)
        fitted = FewShotClassifier().fit(X[:size][known >= 0], known[known >= 0])
        yield {"task": name, **_judge(fitted, X[size:], y[size:])}


def _judge(fitted: FewShotClassifier, X: NDArray, y: NDArray) -> Row:
    predicted, rng = fitted.predict(X), np.random.default_rng(0)
    # Each figure is the share of some rows that have a property.
    figures = {("accuracy", None): (np.ones(len(y), bool), predicted == y)}
    for label in np.unique(y).tolist():
        figures["share", label] = np.ones(len(y), bool), y == label
        figures["recall", label] = y == label, predicted == label
        if np.any(predicted == label):
            figures["precision", label] = predicted == label, y == label
    truths = np.array([has[among].mean() for among, has in figures.values()])
    is_share = np.array([metric == "share" for metric, _ in figures])

    ours, wilson, ppi = [], [], []
    probabilities = fitted.predict_proba(X) @ np.eye(y.max() + 1)[fitted.classes_]
    for draw in range(N_DRAWS):
        plan = plan_evaluation(fitted, X, n_rows=N_LABELS, random_state=draw)
        ends = {(r["metric"], r["label"]): (r["low"], r["high"]) for r in plan.report(y[plan.rows])}
        # A class that neither the classifier nor the sample has gets no interval.
        ours.append([ends.get(key, (np.nan, np.nan)) for key in figures])
        rows = rng.choice(len(y), N_LABELS, replace=False)
        wilson.append([_wilson(has[rows][among[rows]]) for among, has in figures.values()])
        ppi.append([_ppi(y == c, probabilities[:, c], rows) for c in np.unique(y)])

    def covers(ends: list, truths: NDArray) -> NDArray:
        low, high = np.moveaxis(np.array(ends), 2, 0)
        is_covered = (low - 1e-9 <= truths) & (truths <= high + 1e-9)
        return np.mean(is_covered, axis=0, where=~np.isnan(low))

    width, random_width, ppi_width = (np.nanmean(np.ptp(e, axis=2), 0) for e in (ours, wilson, ppi))
    return {
        "covers": covers(ours, truths).mean(),
        "worst": covers(ours, truths).min(),
        "width": width.mean() / random_width.mean(),
        "shares' width": width[is_share].mean() / random_width[is_share].mean(),
        "PPI++ covers": covers(ppi, truths[is_share]).mean(),
        "its worst": covers(ppi, truths[is_share]).min(),
        "its width": ppi_width.mean() / random_width[is_share].mean(),
    }


def _wilson(hits: NDArray) -> tuple[float, float]:
    if len(hits) == 0:
        return 0.0, 1.0
    return tuple(stats.binomtest(int(hits.sum()), len(hits)).proportion_ci(method="wilson"))


def _ppi(is_own: NDArray, probabilities: NDArray, rows: NDArray) -> tuple[float, float]:
    # Imported late, so that the other sections need no ppi-python.
    from ppi_py import ppi_mean_ci

    others = np.delete(probabilities, rows)
    # Its tuning would divide by 0 for a class that the classifier does not know.
    options = {"alpha": 0.05, "lam": None if probabilities.any() else 0.0}
    low, high = ppi_mean_ci(1.0 * is_own[rows], probabilities[rows], others, **options)
    return max(low.item(), 0.0), min(high.item(), 1.0)
