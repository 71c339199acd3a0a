"""The conditional bound as a formula, on laws small enough to list every support set."""

import math
import pickle
from dataclasses import replace
from itertools import combinations, permutations, product

import bound_reference
import numpy as np
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st

from skdircol import theory
from skdircol._blocks.records import move_record
from skdircol._bounds import conditional
from skdircol._bounds.moments import QueryMoments
from skdircol._bounds.tails import MarginNoise, quartic_tail
from skdircol.backends import Backend
from skdircol.datasets import ClassDistribution
from skdircol.testing import check_bound, class_distributions
from skdircol.testing._simulation import exact_query_moments

shots = st.sampled_from([1, 2, 5, 20, math.inf])


def small_law(seed, n_classes=3, gap=2.0):
    """Return three skewed points in each class, and the moments with every point as a query."""
    rng = np.random.default_rng(seed)
    points = rng.exponential(size=(n_classes, 3, 2)) + gap * rng.normal(size=(n_classes, 1, 2))
    return points, moments_of(points)


def moments_of(points):
    X, y = np.concatenate(points), np.repeat(np.arange(len(points)), points.shape[1])
    return theory.ClassMoments(
        **reference.class_moments(X, y),
        queries=QueryMoments(**bound_reference.query_moments(points)),
    )


def centroids(rows, n_shots):
    return np.array([np.mean(draw, axis=0) for draw in product(rows, repeat=n_shots)])


def every_margin(points, n_shots, k, i, j):
    """Return the mean margin of a query, and the linear part and the rest of its fall."""
    x, own, rival = points[i, k], centroids(points[i], n_shots[i]), centroids(points[j], n_shots[j])
    margins = np.sum((x - rival) ** 2, axis=1) - np.sum((x - own) ** 2, axis=1)[:, None]
    pulls = [2 * (c - c.mean(axis=0)) @ (x - c.mean(axis=0)) for c in (own, rival)]
    linear = (pulls[1] - pulls[0][:, None]).ravel()
    return margins.mean(), linear, margins.mean() - margins.ravel() - linear


def bounds_by_query(moments, n_shots):
    return np.concatenate([block for _, block in conditional.query_bounds(moments, n_shots)])


@pytest.mark.parametrize("n_shots", [(1, 1, 1), (3, 2, 4)])
def test_the_moments_of_each_margin(n_shots):
    points, moments = small_law(0)
    mean, noise = conditional.query_margins(moments, moments.queries, 1 / np.array(n_shots))
    unit = moments.squared_distances.max() + moments.variances.max()
    for k, (i, j) in product(range(3), permutations(range(3), 2)):
        expected, x, q = (part / unit for part in every_margin(points, n_shots, k, i, j))
        assert mean[k, i, j] == pytest.approx(expected)
        np.testing.assert_allclose(
            [np.broadcast_to(values, mean.shape)[k, i, j] for values in vars(noise).values()],
            np.mean([x**2, x**3, x**4, q**2, x * q, x**2 * q], axis=1),
        )


@pytest.mark.parametrize("point", [0.0, 0.3, 0.7, 1.0])
@pytest.mark.parametrize("spread", [0.1, 0.5, 2.0])
def test_the_quartic_tail_is_a_clipped_least_squares_fit(point, spread):
    draws = np.random.default_rng(0).exponential(size=(2, 200))
    for sign in (1, -1):
        x, q = sign * spread * draws[0], spread * (0.1 * draws[0] ** 2 + 0.3 * draws[1])
        x, q = x - x.mean(), q - q.mean()
        noise = MarginNoise(*np.mean([x**2, x**3, x**4, q**2, x * q, x**2 * q], axis=1))
        assert quartic_tail(noise, point) == pytest.approx(
            bound_reference.quartic_tail(x, q, point)
        )
        assert quartic_tail(noise, point) >= np.mean(x + q >= 1)


def test_the_quartic_tail_of_a_law_on_two_points():
    def tail(x, point):
        return quartic_tail(MarginNoise(*np.mean([x**2, x**3, x**4], axis=1), 0.0), point)

    # f can vanish at both values of x, as they are short of the margin.
    for size in np.linspace(0.3, 0.9, 20):
        assert 0 <= tail(np.array([-size, size]), 1.0) < 1e-12
    # Here least squares gives a negative c.
    x = np.array([2.0, 2.0, -4.0])
    assert tail(x, 0.0) == pytest.approx(bound_reference.quartic_tail(x, 0, 0.0))


@pytest.mark.parametrize("seed", range(3))
def test_each_query_gets_the_lower_of_two_valid_bounds(seed):
    (points, moments), n_shots = small_law(seed), (3, 2, 4)
    bounds = bounds_by_query(moments, n_shots)
    for k, (i, j) in product(range(3), permutations(range(3), 2)):
        mean, x, q = every_margin(points, n_shots, k, i, j)
        if mean <= 0:
            assert bounds[k, i, j] == 1
            continue
        x, q = x / mean, q / mean
        cantelli = np.var(x + q) / (1 + np.var(x + q))
        point = conditional._tangent_point(MarginNoise(*np.mean([x**2, x**3, x**4, q**2], axis=1)))
        expected = min(cantelli, bound_reference.quartic_tail(x, q, point))
        assert bounds[k, i, j] == pytest.approx(expected)
        assert np.mean(x + q >= 1) <= bounds[k, i, j] <= cantelli * (1 + 1e-9)


def test_the_tangent_point_nearly_solves_its_cubic():
    ratios = np.geomspace(1e-3, 1e6, 30)
    point = conditional._tangent_point(MarginNoise(np.full(30, 0.2), 0.0, 0.14, ratios / 20))
    roots = [np.roots([ratio, 0, 1, -1]).real.max() for ratio in ratios]
    np.testing.assert_allclose(point, roots, rtol=0.03)


@pytest.mark.parametrize("n_chosen", range(1, 7))
def test_the_mean_over_subsets_of_rivals(n_chosen):
    chances = np.random.default_rng(0).random((4, 6)) ** 3
    subsets = [list(subset) for subset in combinations(range(6), n_chosen)]
    expected = np.mean([1 - np.prod(1 - chances[:, s], axis=1) for s in subsets], axis=0)
    np.testing.assert_allclose(conditional.chance_of_any(chances, n_chosen), expected)
    np.testing.assert_allclose(
        conditional.chance_of_any(1e-30 * chances, n_chosen), 1e-30 * n_chosen * chances.mean(1)
    )


@pytest.mark.parametrize("n_ways", [2, 3, 4])
@pytest.mark.parametrize("seed", range(3))
def test_a_task_takes_the_product_first_and_stays_above_the_exact_error(seed, n_ways):
    (points, moments), n_shots = small_law(seed, 4), (2, 1, 2, 3)
    bounds, expected, exact = bounds_by_query(moments, n_shots), [], []
    for task in combinations(range(4), n_ways):
        for i, k in product(task, range(3)):
            rivals = [j for j in task if j != i]
            expected.append(1 - np.prod(1 - bounds[k, i, rivals]))
            far = {
                c: np.sum((points[i, k] - centroids(points[c], n_shots[c])) ** 2, axis=1)
                for c in task
            }
            wins = [np.mean(far[j] > far[i][:, None], axis=1) for j in rivals]
            exact.append(1 - np.prod(wins, axis=0).mean())
    bound = theory.error_bound(moments, n_shots, n_ways=n_ways, method="conditional")
    assert bound == pytest.approx(np.mean(expected))
    assert np.all(np.array(exact) <= np.array(expected) + 1e-12)


@given(st.integers(0, 2**31), st.lists(shots, min_size=3, max_size=3))
def test_never_above_cantelli_with_the_true_moments(seed, n_shots):
    moments = small_law(seed)[1]
    pairwise = theory.pairwise_error_bound(moments, n_shots, method="conditional")
    assert np.all(pairwise <= theory.cantelli_bound(moments, n_shots) + 1e-12)
    assert theory.error_bound(moments, n_shots, n_ways=2, method="conditional") == pytest.approx(
        reference.off_diagonal(pairwise).mean()
    )


def test_it_tends_to_the_error_of_the_true_centroids():
    points, moments = small_law(1, 5, gap=0.7)
    distances = np.sum((points[:, :, None] - points.mean(axis=1)) ** 2, axis=-1)
    error = np.mean(distances.argmin(axis=2) != np.arange(5)[:, None])
    assert 0 < error < 1
    for n_shots in 10**12, math.inf:
        assert theory.error_bound(moments, n_shots, method="conditional") == pytest.approx(error)


@pytest.mark.parametrize("noise", ["gaussian", "heavy_tailed", "skewed", "two_point"])
@given(data=st.data(), n_shots=st.lists(shots, min_size=4, max_size=4))
def test_not_below_the_simulated_error(noise, data, n_shots):
    distribution = data.draw(class_distributions(noises=[noise]))
    check_bound(distribution, n_shots[: len(distribution.means)], "conditional", n_trials=1000)


def test_the_simulation_notices_a_bound_that_ignores_the_shots(monkeypatch):
    distribution = ClassDistribution([[0.0], [1.0]], [[[0.5]], [[0.5]]])
    check_bound(distribution, 1, "conditional")
    monkeypatch.setattr(conditional, "inverse_shots", lambda n_shots, like: 0 * like)
    with pytest.raises(AssertionError, match="below the simulated error"):
        check_bound(distribution, 1, "conditional")


def test_the_exact_moments_where_every_row_is_equally_far_from_its_mean():
    for seed in range(20):
        rng = np.random.default_rng(seed)
        loadings = np.linalg.qr(rng.normal(size=(2, 4, 4)))[0] * rng.random((2, 1, 4))
        law = ClassDistribution(np.eye(2, 4), loadings, "two_point", 0.5)
        queries = exact_query_moments(law, law.means[None])
        assert all(np.all(np.isfinite(value)) for value in vars(queries).values())


def test_the_exact_moments_of_a_distribution_towards_its_queries():
    # A rare probability of 1/4 makes the law uniform on 16 points.
    rng, values = np.random.default_rng(0), np.array([3, -1, -1, -1]) / 3**0.5
    law = ClassDistribution(rng.normal(size=(2, 3)), rng.normal(size=(2, 3, 2)), "two_point", 0.25)
    points = law.means[:, None] + np.array(list(product(values, repeat=2))) @ law.loadings.mT
    actual = exact_query_moments(law, points.swapaxes(0, 1))
    for name, expected in bound_reference.query_moments(points).items():
        np.testing.assert_allclose(getattr(actual, name), expected, atol=1e-12, err_msg=name)


@pytest.mark.parametrize("scale", [1e-55, 1e55])
def test_the_scale_does_not_matter(scale):
    moments = small_law(0)[1]
    shapes = vars(moments.queries)
    powers = {"squared_distances": 2, "variances": 2, "axis_skewness": 0, "axis_kurtosis": 0}
    fields = {k: v * scale ** powers.get(k, 4) for k, v in vars(moments).items() if k != "queries"}
    sizes = {"margins": shapes["margins"] * scale**2, "variances": shapes["variances"] * scale**4}
    scaled = theory.ClassMoments(**fields, queries=replace(moments.queries, **sizes))
    np.testing.assert_allclose(bounds_by_query(scaled, 3), bounds_by_query(moments, 3))


def test_blocks_of_queries_on_a_backend(backend, monkeypatch):
    moments = small_law(0, 4)[1]
    expected = theory.pairwise_error_bound(moments, 3, method="conditional")
    overall = theory.error_bound(moments, 3, n_ways=3, method="conditional")
    for kind in Backend, type(backend):
        monkeypatch.setattr(kind, "block_size", 1024)
    moments = move_record(moments, backend)
    assert [len(backend.to_numpy(w)) for w, _ in conditional.query_bounds(moments, 3)] == [2, 1]
    actual = theory.pairwise_error_bound(moments, 3, method="conditional")
    assert backend.holds(actual)
    np.testing.assert_allclose(backend.to_numpy(actual), expected)
    assert theory.error_bound(moments, 3, n_ways=3, method="conditional") == pytest.approx(overall)


def test_an_unresolved_pair_and_a_class_without_queries_count_as_errors():
    moments = small_law(0, 4, gap=1e4)[1]
    moments.squared_distances[[0, 1], [1, 0]] = 0
    assert bounds_by_query(moments, 5)[:, 0, 1].tolist() == [1, 1, 1]
    assert theory.pairwise_error_bound(moments, 5, method="conditional")[0, 1] == 1
    assert theory.error_bound(moments, 5, method="conditional") == pytest.approx(2 / 4, abs=1e-5)
    moments.queries.weights[:, 3] = 0
    assert theory.error_bound(moments, 5, method="conditional") == pytest.approx(3 / 4, abs=1e-5)


def test_norms_whose_variance_was_clipped_to_zero_covary_with_nothing():
    moments = small_law(0)[1]
    moments = replace(moments, fourth_moments=moments.variances**2)
    assert not conditional.query_margins(moments, moments.queries, np.ones(3))[1].with_x.any()


@pytest.mark.filterwarnings("error")
def test_norms_whose_variance_rounds_below_zero():
    points = np.array([[[-1.0], [1.0]], [[9.0], [9.0]]])
    law = ClassDistribution([[0.0], [9.0]], [[[1.0]], [[0.0]]], "two_point", 0.5)
    exact = replace(law.moments(), queries=exact_query_moments(law, points.swapaxes(0, 1)))
    rounded = replace(exact, fourth_moments=exact.fourth_moments * (1 - 1e-15))
    np.testing.assert_allclose(bounds_by_query(rounded, 1), bounds_by_query(exact, 1), atol=1e-12)


def test_rounding_lifts_no_bound_above_1():
    moments = small_law(0, 2)[1]
    moments.queries.weights[:] += 1e-15
    moments.queries.margins[:] = -1
    assert theory.error_bound(moments, math.inf, method="conditional") == 1
    assert theory.pairwise_error_bound(moments, math.inf, method="conditional").max() == 1


def test_moments_without_queries_say_what_to_fit():
    moments = replace(small_law(0)[1], queries=None)
    for function in theory.error_bound, theory.pairwise_error_bound:
        with pytest.raises(ValueError, match=r"Certified\(bound='conditional'\)"):
            function(moments, 5, method="conditional")


def test_a_pickle_of_the_moments_names_no_private_class():
    moments = small_law(0)[1]
    data = pickle.dumps(moments)
    assert b"skdircol._" not in data
    assert pickle.loads(pickle.dumps(replace(moments, queries=None))).queries is None
    np.testing.assert_array_equal(
        bounds_by_query(pickle.loads(data), 3), bounds_by_query(moments, 3)
    )
