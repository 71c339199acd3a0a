import math
import warnings
from dataclasses import replace
from itertools import pairwise, permutations, product

import bound_reference
import numpy as np
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ortho_group

from skdircol import NearestCentroidCertified, theory
from skdircol.datasets import ClassDistribution, make_anisotropic_classes, make_two_point_classes
from skdircol.testing import check_bound, class_distributions, simulate_pairwise_error

BOUNDS = ["fourth_moment", "cantelli", "optimized", "equal_weights", "luthra2025"]
shots = st.sampled_from([1, 2, 5, 20, math.inf])
seeds = st.integers(0, 2**31)


@pytest.mark.parametrize("noise", ["gaussian", "heavy_tailed", "skewed", "two_point"])
@pytest.mark.parametrize("method", BOUNDS)
@given(data=st.data(), n_shots=shots)
def test_no_bound_is_below_the_simulated_error(noise, method, data, n_shots):
    check_bound(data.draw(class_distributions(noises=[noise])), n_shots, method)


@pytest.mark.parametrize("method", BOUNDS[:2])
@given(class_distributions(), st.lists(shots, min_size=4, max_size=4))
def test_unequal_shots(method, distribution, n_shots):
    check_bound(distribution, n_shots[: len(distribution.means)], method)


@given(class_distributions(), shots, st.lists(st.floats(0.01, 100), min_size=3, max_size=3))
def test_order_of_the_bounds(distribution, n_shots, weights):
    moments = distribution.moments()
    values = [theory.pairwise_error_bound(moments, n_shots, method=method) for method in BOUNDS[:4]]
    for tighter, looser in [
        *pairwise(values),
        (values[2], theory.weighted_bound(moments, n_shots, weights)),
    ]:
        assert np.all(tighter <= looser * (1 + 1e-12))
    assert np.all(values[1] <= 1)


def small_law(seed):
    """Three skewed points in each of two classes."""
    rng = np.random.default_rng(seed)
    points = rng.exponential(size=(2, 3, 2)) + rng.normal(size=(2, 1, 2))
    return points, theory.ClassMoments(
        **reference.class_moments(points.reshape(6, 2), np.repeat([0, 1], 3))
    )


def every_margin(points, n_shots, i, j):
    own, rival = (
        [np.mean(draw, axis=0) for draw in product(points[c], repeat=n_shots[c])] for c in (i, j)
    )
    return np.array(
        [np.sum((z - b) ** 2 - (z - a) ** 2) for z in points[i] for a in own for b in rival]
    )


@given(seeds, st.tuples(st.integers(1, 3), st.integers(1, 3)))
def test_the_margin_by_exhaustive_enumeration(seed, n_shots):
    points, moments = small_law(seed)
    mean, variance = theory.margin_moments(moments, n_shots)
    for i, j in permutations(range(2)):
        margins = every_margin(points, n_shots, i, j)
        assert mean[i, j] == pytest.approx(margins.mean())
        assert variance[i, j] == pytest.approx(margins.var())
        assert theory.fourth_moment_bound(moments, n_shots)[i, j] >= np.mean(margins <= 0)


@pytest.mark.parametrize("value", [0.01, 0.05, 0.3])
def test_the_two_point_law_attains_the_bound(value):
    data, sharp = make_two_point_classes(directional_cdnv=value), 4 * value / (1 + 4 * value)
    for method in BOUNDS[:2]:
        assert theory.error_bound(data.moments, math.inf, method=method) == pytest.approx(sharp)
    errors = simulate_pairwise_error(data.distribution, math.inf, n_trials=100_000)
    np.testing.assert_allclose(
        reference.off_diagonal(errors), sharp, atol=5 * (sharp / 100_000) ** 0.5
    )


def test_the_check_catches_a_leading_4_made_2():
    def spoilt(moments, n_shots):
        directional = theory.pairwise_directional_cdnv(moments)
        return theory.optimized_bound(moments, n_shots) - 2 * directional

    distribution = make_two_point_classes().distribution
    check_bound(distribution, math.inf, theory.optimized_bound)
    with pytest.raises(AssertionError, match="is below the simulated error"):
        check_bound(distribution, math.inf, spoilt)


@given(class_distributions(max_classes=2), st.integers(1, 500))
def test_published_formulas(distribution, m):
    moments = distribution.moments()
    d2, (v_i, v_j) = moments.squared_distances[0, 1], moments.variances
    directional, V, theta = (
        moments.axis_variances[0, 1] / d2**2,
        (v_i + v_j) / d2,
        moments.fourth_moments.sum() / d2**2,
    )
    E = np.array([4 * (V**2 + V / 4) / m, V / m, (theta + 2 * (m - 1) * V**2) / m**3])
    alpha, weights = (v_j - v_i) / (m * d2), np.array([1.0, 2.0, 5.0])
    for actual, correction in [
        (theory.optimized_bound(moments, m), np.sqrt(E).sum() ** 2),
        (theory.weighted_bound(moments, m), 3 * E.sum()),
        (theory.weighted_bound(moments, m, weights), weights.sum() * np.sum(E / weights)),
    ]:
        assert actual[0, 1] == pytest.approx(
            (4 * directional + correction) / (1 + alpha) ** 2 if alpha > -1 else 1
        )
    assert theory.cdnv_proxy(moments, m)[0, 1] == pytest.approx((1 + 1 / m) * V)
    a = max(5, 4 + 2**2.5 / m) + np.geomspace(1e-9, 1e4, 50_000)
    earlier = directional / (0.5 - 2 / a - 2**1.5 / (a * m)) ** 2 + a / 4 * (
        2 / m**0.5 * (V**0.5 + V) + V / m
    )
    assert theory.luthra2025_bound(moments, m)[0, 1] == pytest.approx(earlier.min(), rel=1e-6)


@pytest.mark.parametrize("method", BOUNDS)
def test_the_limit_of_infinite_shots(method):
    moments = make_anisotropic_classes(random_state=0).moments
    limit = theory.error_bound(moments, math.inf, n_ways=2, method=method)
    assert theory.error_bound(moments, 10**15, n_ways=2, method=method) == pytest.approx(
        limit, rel=0.01
    )
    if method == "fourth_moment":
        assert limit < 0.02
    else:
        assert limit == pytest.approx(0.08 / 1.08 if method == "cantelli" else 0.08)


def test_a_margin_of_negative_mean_gives_1():
    moments = ClassDistribution([[0.0], [1.0]], [[[3.0]], [[0.1]]]).moments()
    for method in BOUNDS[:4]:
        assert theory.pairwise_error_bound(moments, 1, method=method)[0, 1] == 1


@given(class_distributions(), st.data())
def test_many_ways(distribution, data):
    moments, n_classes = distribution.moments(), len(distribution.means)
    n_ways = data.draw(st.integers(2, n_classes))
    by_pair = theory.optimized_bound(moments, 5)
    assert theory.error_bound(moments, 5, method="optimized") == pytest.approx(
        by_pair.sum() / n_classes
    )
    assert theory.error_bound(moments, 5, n_ways=n_ways, method="optimized") == pytest.approx(
        (n_ways - 1) * reference.off_diagonal(by_pair).mean()
    )
    assert theory.error_bound(moments, 5) == pytest.approx(
        np.minimum(theory.cantelli_bound(moments, 5).sum(axis=1), 1).mean()
    )


@given(class_distributions(), st.floats(0.01, 0.9), st.sampled_from(BOUNDS))
def test_shots_needed(distribution, target, method):
    def bound(n_shots):
        return theory.error_bound(distribution.moments(), n_shots, method=method)

    with warnings.catch_warnings(record=True, action="always") as caught:
        needed = theory.shots_needed(distribution.moments(), target, method=method)
    assert len(caught) == (needed == math.inf)
    if needed == math.inf:
        assert bound(2**52) > target
    else:
        assert bound(needed) <= target
        assert needed == 1 or bound(needed - 1) > target


@pytest.mark.parametrize("debias", [False, True])
@given(class_distributions(noises=["skewed"]), seeds, st.floats(-6, 6), st.sampled_from(BOUNDS))
def test_invariance(debias, distribution, seed, log_scale, method):
    X, y = distribution.sample(15, seed)
    rng, d = np.random.default_rng(seed), X.shape[1]
    rotation, names = ortho_group.rvs(d + 1, random_state=seed)[:d], rng.permutation(y.max() + 1)
    moved = (X @ rotation + 100 * rng.normal(size=d + 1)) * 10**log_scale
    first, second = (
        NearestCentroidCertified(debias=debias, bound=method).fit(*data).pairwise_error_bound(4)
        for data in ((X, y), (moved, names[y]))
    )
    np.testing.assert_allclose(second[np.ix_(names, names)], first, rtol=1e-6)


def test_shots_needed_where_the_bound_dips_below_its_limit():
    loadings = np.zeros((2, 400, 400))
    loadings[0, 0, 0], loadings[1, 1:, 1:] = 0.5, np.eye(399) * 0.16
    moments = ClassDistribution(np.eye(400)[0] * [[0], [1]], loadings).moments()
    bounds = np.array([theory.error_bound(moments, m) for m in range(1, 200)])
    assert bounds.min() < 0.245 < theory.error_bound(moments, math.inf)
    for target in 0.245, 1.0005 * bounds.min():
        assert theory.shots_needed(moments, target) == 1 + np.argmax(bounds <= target)
    with pytest.warns(UserWarning, match=f"floor is {bounds.min():.3g}"):
        theory.shots_needed(moments, 0.1)


def test_an_infinite_shots_needed_gives_the_floor_and_the_way_out():
    data = make_two_point_classes(directional_cdnv=0.0625)
    fitted = NearestCentroidCertified().fit(data.X, data.y)
    with pytest.warns(UserWarning, match=r"to 0\.1: its floor is 0\.2\. .*forecast_curve") as first:
        assert theory.shots_needed(data.moments, 0.1) == math.inf
    with pytest.warns(UserWarning, match="bound='conditional' is tighter") as second:
        assert fitted.shots_needed(0.01) == math.inf
    assert first[0].filename == second[0].filename == __file__


def test_shots_needed_from_one_to_very_many():
    moments = make_two_point_classes(directional_cdnv=0.0625).moments
    assert theory.shots_needed(moments, 0.9) == 1
    for n_shots in 2, 3, 10**7:
        assert theory.shots_needed(moments, theory.error_bound(moments, n_shots)) == n_shots


@pytest.mark.parametrize("n_shots", [(1, 1), (3, 2)])
@pytest.mark.parametrize("seed", range(6))
def test_the_fourth_moment_bound_by_exhaustive_enumeration(seed, n_shots):
    points, moments = small_law(seed)
    for i, j in permutations(range(2)):
        margins, means = every_margin(points, n_shots, i, j), points.mean(axis=1)
        x = 2 * (points[i] - means[i]) @ (means[j] - means[i]) / margins.mean()
        x = np.repeat(x, len(margins) // 3)
        q = 1 - x - margins / margins.mean()
        tails = [bound_reference.quartic_tail(x, q, point) for point in np.linspace(0, 1, 21)]
        expected = min(*tails, margins.var() / np.mean(margins**2)) if margins.mean() > 0 else 1
        assert theory.fourth_moment_bound(moments, n_shots)[i, j] == pytest.approx(expected)


@pytest.mark.parametrize("name", ["axis_skewness", "axis_kurtosis"])
def test_the_fourth_moment_bound_needs_both_shapes(name):
    with pytest.raises(ValueError, match="needs the skewness and kurtosis"):
        theory.fourth_moment_bound(replace(small_law(0)[1], **{name: None}), 5)


@pytest.mark.parametrize("n_shots", [3, math.inf])
@pytest.mark.parametrize("method", [*BOUNDS, "cdnv"])
def test_one_mean_gives_1_and_no_spread_gives_0(method, n_shots):
    points = ClassDistribution([[0.0], [0.0], [1.0]], np.zeros((3, 1, 1))).moments()
    bounds = theory.pairwise_error_bound(points, n_shots, method=method)
    assert bounds.tolist() == [[0, 1, 0], [1, 0, 0], [0, 0, 0]]
    for spread in 0.0, 1e-60, 1e60:
        same = ClassDistribution([[0.0], [0.0]], [[[spread]], [[2 * spread]]]).moments()
        assert theory.error_bound(same, n_shots, method=method) == 1


def test_a_variance_that_estimates_push_below_zero_counts_as_zero():
    moments = replace(small_law(0)[1], third_moments=np.full((2, 2), 1e6))
    assert theory.margin_moments(moments, 1)[1][0, 1] == 0


@pytest.mark.parametrize("weights", [2.0, (1, 2), (1, 2, 0)])
def test_bad_weights(weights):
    with pytest.raises(ValueError, match="weights must be"):
        theory.weighted_bound(small_law(0)[1], 5, weights)


def test_the_earlier_bound_keeps_a_at_5_or_more():
    # With no variance along the axis, the bound rises with a, and V is 2.
    moments = ClassDistribution([[0.0, 0.0], [1.0, 0.0]], [[[0.0], [1.0]]] * 2).moments()
    expected = 5 / 4 * (2 * (2**0.5 + 2) / 10 + 2 / 100)
    assert theory.luthra2025_bound(moments, 100)[0, 1] == pytest.approx(expected)


def test_the_interference_bound_takes_the_lower_of_its_two_forms():
    bounds = theory.interference_bound(
        [1.0, 0.5, 0.0], [0.01, 9.0, 1.0], 3, [0.25, 0], [0.04, 0], 2
    )
    expected = [[(6 * 0.04) ** 0.5, np.inf], [(6 * 0.04) ** 0.5 / 0.5, np.inf], [np.inf, np.inf]]
    np.testing.assert_allclose(bounds, expected)
    assert theory.interference_bound(1.0, 0.01, 2, 2.0, 9.0, 3) == pytest.approx(0.06**0.5 / 2)
    for n_classes in (1, 2), (2, 1):
        with pytest.raises(ValueError, match="at least 2"):
            theory.interference_bound(1.0, 1.0, n_classes[0], 1.0, 1.0, n_classes[1])


def test_the_upper_limit_of_a_mean_of_1_is_1():
    assert theory.chernoff_upper(1.0, 10) == theory.convex_order_upper(1.0, 10) == 1
