"""The limits that audits give, against the error that they are meant to bound."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from ours import semi_supervised
from protocol import UNLABELED, random_pool

from skdircol import SemiSupervisedClassifier
from skdircol.labeling import plan_audit

N_AUDITS = 40


def audits(path: Path, seeds: range) -> Iterator[dict[str, Any]]:
    """Audits of 100 labels that answer half the rows, on Banking77 at 5 random labels a class."""
    outside, inside = [], []
    for seed in seeds:
        task = random_pool(path, seed)
        y = task.shots(5)
        fitted = semi_supervised(task.X, y)
        states = range(seed * N_AUDITS, (seed + 1) * N_AUDITS)
        outside += _audit(fitted, task.X_test, task.y_test, slice(None), states)
        # An audit of the pool speaks only of its rows that had no label.
        inside += _audit(fitted, task.X, task.y, y == UNLABELED, states)
    for name, runs in ("outside the pool", outside), ("the pool", inside):
        answered, errors, limits = np.transpose(runs)
        yield {
            "rows": name,
            "audits": len(runs),
            "answered": float(answered.mean()),
            "true error": float(errors.mean()),
            "median 95% limit": float(np.median(limits)),
            "limit misses": float(np.mean(limits < errors)),
        }


def _audit(
    fitted: SemiSupervisedClassifier,
    X: NDArray,
    y: NDArray,
    population: NDArray | slice,
    random_states: range,
) -> Iterator[tuple[float, float, float]]:
    """Yield each audit's share of rows answered, the true error among them, and its limit."""
    is_wrong = (fitted.predict(X) != y)[population]
    for random_state in random_states:
        audit = plan_audit(fitted, X, coverage=0.5, n_rows=100, random_state=random_state)
        certified = audit.certify(y[audit.rows])
        is_answered = certified.answers(X[population])
        yield is_answered.mean(), is_wrong[is_answered].mean(), certified.certificate_.upper
