import warnings
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given

from skdircol.metrics import task_interference
from skdircol.testing import multilabel_designs


def axes(X, y):
    """Yield each pair's unit axis, gap, and largest directional CDNV over all classes."""
    for a, b in combinations(np.unique(y), 2):
        gap = X[y == a].mean(axis=0) - X[y == b].mean(axis=0)
        length = np.linalg.norm(gap)
        yield gap / length, length, max(np.var(X[y == c] @ gap) for c in np.unique(y)) / length**4


@given(multilabel_designs())
def test_proposition_4_2_on_full_factorials(backend, design):
    X, (y1, y2) = design.X, design.Y.T
    result = task_interference(backend.asarray(X), y1, y2)
    assert result.applies
    assert max(result.imbalance, result.dependence) < 1e-12
    assert np.all(result.cosines <= result.bounds + 1e-7)
    k1, k2 = y1.max() + 1, y2.max() + 1
    for i, (u1, d1, v1) in enumerate(axes(X, y1)):
        for j, (u2, d2, v2) in enumerate(axes(X, y2)):
            assert result.cosines[i, j] == pytest.approx(abs(u1 @ u2), abs=1e-9)
            bound = min(d1 / d2 * np.sqrt(2 * k2 * v1), d2 / d1 * np.sqrt(2 * k1 * v2))
            assert result.bounds[i, j] == pytest.approx(bound, abs=1e-6)


def test_pairs_are_named_in_order():
    rng = np.random.default_rng(0)
    result = task_interference(rng.normal(size=(6, 3)), list("cabcab"), [5, 5, 5, -1, -1, -1])
    assert (result.pairs1, result.pairs2) == ([("a", "b"), ("a", "c"), ("b", "c")], [(-1, 5)])


def test_warns_when_the_bound_does_not_apply():
    rng = np.random.default_rng(0)
    X, (y1, y2) = rng.normal(size=(600, 4)), rng.integers(3, size=(2, 600))
    with warnings.catch_warnings(action="error"):
        assert task_interference(X, y1, y2).applies
    with pytest.warns(UserWarning, match="does not apply"):
        assert task_interference(X, np.arange(600) % 2, np.arange(600) % 2).dependence == 0.5
    with pytest.warns(UserWarning, match="does not apply"):
        assert task_interference(
            X, np.arange(600) < 60, np.arange(600) % 2
        ).imbalance == pytest.approx(0.4)


def test_a_pair_with_one_mean():
    with warnings.catch_warnings(action="error"):
        result = task_interference([[0, 1], [0, -1], [1, -1], [1, 1]], [0, 0, 1, 1], [0, 1, 0, 1])
    assert (result.cosines[0, 0], result.bounds[0, 0]) == (0, np.inf)
