"""float32 data for timing."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from skdircol.datasets import make_contrastive_factors


def labelled(
    n_rows: int,
    n_features: int,
    n_classes: int,
    out: NDArray | None = None,
    separation: float = 0.1,
) -> tuple[NDArray, ...]:
    """Return X, y and the true means. Rows come in random order of class."""
    rng = np.random.default_rng(0)
    means = separation * rng.standard_normal((n_classes, n_features), dtype=np.float32)
    y = rng.integers(n_classes, size=n_rows)
    y[: 5 * n_classes] = np.arange(5 * n_classes) % n_classes
    X = np.empty((n_rows, n_features), np.float32) if out is None else out
    for start in range(0, n_rows, 10_000):
        centres = means[y[start : start + 10_000]]
        X[start : start + 10_000] = centres + rng.standard_normal(centres.shape, dtype=np.float32)
    return X, y, means


@cache
def paired(n_rows: int, n_features: int) -> tuple[NDArray, NDArray]:
    """Return two views with 10 signal and 5 background factors."""
    signal = np.linspace(50, 10, 10)
    data = make_contrastive_factors(n_rows, n_features, signal_variances=signal, random_state=0)
    return data.X.astype(np.float32), data.X_pos.astype(np.float32)
