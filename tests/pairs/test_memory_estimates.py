"""What a fit asks of the memory limit is at least what it takes, and not far more."""

import tracemalloc

import numpy as np
import pytest

from skdircol import PCAPlusPlus
from skdircol._pairs.solving import solvers, wide_solvers


@pytest.mark.parametrize("settings", [{}, {"n_components": 2, "truncation": 4, "shrinkage": 0}])
@pytest.mark.parametrize(
    ("method", "solver", "shape"),
    [
        ("fit", "features", (400, 300)),
        ("partial_fit", "features", (2000, 300)),
        ("fit", "samples", (520, 1500)),
        ("fit", "iterative", (300, 3000)),
    ],
)
def test_the_estimate_covers_the_peak(method, solver, shape, settings, monkeypatch):
    rng, estimates = np.random.default_rng(0), []
    X, X_pos = rng.normal(size=(shape[0], 4)) @ rng.normal(size=(4, shape[1])) + rng.normal(
        size=(2, *shape)
    )
    for module in solvers, wide_solvers:
        monkeypatch.setattr(module, "require_memory", lambda _, size, *__: estimates.append(size))
    tracemalloc.start()
    getattr(PCAPlusPlus(solver=solver, **settings), method)(X, X_pos=X_pos)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    (estimate,) = estimates
    assert peak <= estimate <= 2.5 * peak
