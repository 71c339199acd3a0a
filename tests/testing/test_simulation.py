import math
import sys

import numpy as np
import pytest
from scipy import stats

from skdircol.datasets import ClassDistribution
from skdircol.testing import check_bound, class_distributions, simulate_pairwise_error

LINE = ClassDistribution([[0.0], [1.0]], [[[0.5]], [[1.0]]])


def test_known_centroids_give_the_gaussian_tail():
    errors = simulate_pairwise_error(LINE, math.inf, n_trials=100_000)
    np.testing.assert_allclose(errors, [[0, stats.norm.sf(1)], [stats.norm.sf(0.5), 0]], atol=0.006)


def test_unequal_shots_against_a_direct_simulation():
    rng = np.random.default_rng(1)
    query, own, rival = rng.normal([0, 0, 1], [0.5, 0.5, 1 / 3**0.5], size=(100_000, 3)).T
    errors = simulate_pairwise_error(LINE, [1, 3], n_trials=100_000)
    assert errors[0, 1] == pytest.approx(np.mean(abs(query - rival) < abs(query - own)), abs=0.009)


def test_the_check_allows_for_monte_carlo_error_and_no_more():
    exact = np.array([[0, stats.norm.sf(1)], [stats.norm.sf(0.5), 0]])
    for seed in range(20):
        check_bound(LINE, math.inf, lambda *_: exact, random_state=seed)
    for wrong in 0.7 * exact, exact * np.nan, -exact:
        with pytest.raises(AssertionError, match="below the simulated error"):
            check_bound(LINE, math.inf, lambda *_, wrong=wrong: wrong)


def test_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "hypothesis", None)
    with pytest.raises(ImportError, match="extra 'testing'"):
        class_distributions()
