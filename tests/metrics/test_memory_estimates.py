"""A job that is accepted under a memory limit stays within it."""

import tracemalloc

import numpy as np
import pytest

from skdircol import metrics
from skdircol.datasets import make_anisotropic_classes


def labels(X, n_classes):
    return np.arange(len(X)) % n_classes


JOBS = {
    "decomposition": lambda X: metrics.variance_decomposition(X, labels(X, 2)),
    "interference": lambda X: metrics.task_interference(X, labels(X, 40), labels(X, 31)),
    "rank": metrics.effective_rank,
    "subspaces": lambda X: metrics.subspace_distance(X, X),
    "generator": lambda X: make_anisotropic_classes(len(X) // 40, 61, n_classes=60),
}


@pytest.mark.filterwarnings("ignore:The bound does not apply")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(800, 750), (80, 20_000), (8000, 200)])
@pytest.mark.parametrize("job", JOBS)
def test_a_limit_below_the_peak_is_refused(job, shape, dtype, monkeypatch):
    X = np.random.default_rng(0).standard_normal(shape, dtype)
    monkeypatch.setattr("skdircol._blocks.memory._ALWAYS_FITS", 0)
    tracemalloc.start()
    try:
        JOBS[job](X)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    monkeypatch.setenv("SKDIRCOL_MEMORY_LIMIT", str(peak / 1e9))
    with pytest.raises(ValueError, match="would need about"):
        JOBS[job](X)
