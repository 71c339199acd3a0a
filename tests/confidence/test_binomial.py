import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from skdircol.theory import chernoff_upper, clopper_pearson_upper, convex_order_upper


@pytest.mark.parametrize(("n_errors", "n_trials"), [(0, 1), (0, 50), (7, 50), (50, 50)])
def test_clopper_pearson(n_errors, n_trials):
    interval = stats.binomtest(n_errors, n_trials, alternative="less").proportion_ci(0.9)
    assert clopper_pearson_upper(n_errors, n_trials, 0.9) == pytest.approx(interval.high)


def test_chernoff_solves_its_equation():
    p = chernoff_upper(0.2, 30, 0.9)
    assert 30 * stats.entropy([0.2, 0.8], [p, 1 - p]) == pytest.approx(np.log(10))
    assert p > 0.2


@given(st.integers(1, 60), st.floats(0, 1), st.floats(0.5, 0.999))
def test_the_convex_order_limit_lies_between_the_others(n, share, confidence):
    k = round(share * n)
    upper = convex_order_upper(k / n, n, confidence)
    assert (
        clopper_pearson_upper(k, n, confidence) - 1e-9
        <= upper
        <= chernoff_upper(k / n, n, confidence) + 1e-9
    )


@pytest.mark.parametrize("n", [1, 5, 20])
@pytest.mark.parametrize("values", [(0, 1), (0.1, 1), (0, 0.6), (0.3, 0.9)])
def test_exact_miss_rate_on_two_point_terms(n, values):
    low, high = values
    limits = np.array(
        [convex_order_upper(low + (high - low) * k / n, n, 0.9) for k in range(n + 1)]
    )
    for p in np.linspace(0.01, 0.99, 50):
        assert stats.binom.pmf(np.arange(n + 1), n, p) @ (limits < low + (high - low) * p) <= 0.1


@pytest.mark.parametrize("arguments", [(1.5, 10), (-0.1, 10), (0.5, 0), (0.5, 10, 1.0)])
def test_bad_arguments(arguments):
    with pytest.raises(ValueError, match="must be"):
        convex_order_upper(*arguments)
