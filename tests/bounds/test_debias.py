from collections import Counter
from dataclasses import replace
from itertools import permutations, product

import numpy as np
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st

from skdircol import NearestCentroidCertified, theory
from skdircol._bounds.debias import unbiased_moments
from skdircol.testing import class_distributions


def estimands(moments):
    return np.concatenate(
        [
            [moments.squared_distances[0, 1]],
            reference.off_diagonal(moments.axis_variances),
            reference.off_diagonal(moments.third_moments),
            moments.variances,
            moments.cross_traces.ravel(),
            moments.fourth_moments - moments.variances**2,
        ]
    )


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("sizes", [(4, 4), (4, 6)])
def test_exactly_unbiased_over_every_sample_of_a_skewed_law(sizes):
    points = np.random.default_rng(0).exponential(size=(2, 3, 2))
    draws = [Counter(tuple(sorted(draw)) for draw in product(range(3), repeat=n)) for n in sizes]
    expectation = 0
    for (first, a), (second, b) in product(draws[0].items(), draws[1].items()):
        X = np.vstack([points[0, list(first)], points[1, list(second)]])
        sample = theory.ClassMoments(**reference.class_moments(X, np.repeat([0, 1], sizes)))
        expectation += a * b * estimands(unbiased_moments(sample, sizes)) / 3 ** sum(sizes)
    truth = theory.ClassMoments(
        **reference.class_moments(points.reshape(6, 2), np.repeat([0, 1], 3))
    )
    np.testing.assert_allclose(expectation, estimands(truth), atol=1e-12)


@pytest.mark.filterwarnings("ignore:Classes .* fewer than 4 independent rows")
@given(class_distributions(), st.integers(2, 8), st.integers(0, 2**31), st.integers(1, 30))
def test_corrected_bounds_keep_their_order(distribution, n_rows, seed, n_shots):
    fitted = NearestCentroidCertified().fit(*distribution.sample(n_rows, seed))
    methods = "fourth_moment", "cantelli", "optimized"
    fourth, cantelli, optimized = (fitted.pairwise_error_bound(n_shots, method=m) for m in methods)
    assert np.all((fourth >= 0) & (fourth <= cantelli) & (cantelli <= 1))
    assert np.all(cantelli <= optimized * (1 + 1e-9))


def test_a_gap_that_noise_explains_is_unresolved():
    X, y = [[-1], [0], [1], [2], [-0.9], [0.1], [1.1], [2.1]], [0] * 4 + [1] * 4
    assert NearestCentroidCertified(debias=False).fit(X, y).moments_.squared_distances[0, 1] > 0
    assert NearestCentroidCertified().fit(X, y).pairwise_error_bound(50).tolist() == [
        [0, 1],
        [1, 0],
    ]


def test_too_few_rows_to_correct():
    fitted = NearestCentroidCertified().fit([[0], [1], [2], [8], [9], [10], [11]], list("aaabbbb"))
    with pytest.warns(UserWarning, match="Classes 'a' have fewer than 4 independent rows"):
        fitted.error_bound(5)


def sample_moments(sizes, seed=0, n_features=3, gap=3.0):
    rng, y = np.random.default_rng(seed), np.repeat(range(len(sizes)), sizes)
    X = rng.exponential(size=(len(y), n_features)) + gap * rng.normal(size=(3, n_features))[y]
    return X, y, theory.ClassMoments(**reference.class_moments(X, y))


@pytest.mark.parametrize("n", [2, 3])
def test_with_two_or_three_rows_the_missing_cumulants_are_zero(n):
    X, _, sample = sample_moments([n, 5])
    S, moments = np.cov(X[:n].T), unbiased_moments(sample, [n, 5])
    # Srivastava's estimate of tr Σ², which is unbiased for Gaussian rows, needs 3 of them.
    square_trace = np.sum(S**2) if n == 2 else np.sum(S**2) - np.trace(S) ** 2 / 2
    third = 0 if n == 2 else 9 / 2 * sample.third_moments[0, 1]
    assert moments.variances[0] == pytest.approx(np.trace(S))
    assert moments.cross_traces[0, 0] == pytest.approx(square_trace)
    assert moments.fourth_moments[0] == pytest.approx(np.trace(S) ** 2 + 2 * square_trace)
    assert moments.third_moments[0, 1] == pytest.approx(third)
    with_third = replace(sample, third_moments=np.ones((2, 2)))
    assert unbiased_moments(with_third, [n, 5]).third_moments[0, 1] == (0 if n == 2 else 4.5)


@pytest.mark.parametrize("seed", range(16))
def test_estimates_are_clipped_to_the_range_of_true_moments(seed):
    sizes = np.array([4 if seed < 8 else 2, 5, 9])
    sample = sample_moments(sizes, seed, n_features=1 + seed % 4, gap=0.8)[2]
    raw, clipped = unbiased_moments(sample, sizes), theory.debias_moments(sample, sizes)
    v = raw.variances
    traces = np.clip(raw.cross_traces, 0, np.outer(v, v))
    norm_variances = np.maximum(raw.fourth_moments - v**2, 0)
    np.testing.assert_allclose(clipped.cross_traces, traces)
    np.testing.assert_allclose(clipped.fourth_moments, v**2 + norm_variances)
    for i, j in permutations(range(3), 2):
        gap = max(raw.squared_distances[i, j], 0)
        noise = (traces[i, i] / sizes[i] + traces[i, j] / sizes[j]) * (2 / (sizes[i] - 1)) ** 0.5
        along = min(max(raw.axis_variances[i, j], noise), v[i] * gap)
        largest = (along * norm_variances[i]) ** 0.5
        assert clipped.squared_distances[i, j] == pytest.approx(gap)
        assert clipped.axis_variances[i, j] == pytest.approx(along)
        assert clipped.third_moments[i, j] == pytest.approx(
            np.clip(raw.third_moments[i, j], -largest, largest)
        )


def test_noise_does_not_pass_for_collapse():
    # The true directional CDNV is 1 / 3. The unbiased estimate is often negative.
    y, n_negative = np.repeat([0, 1], 10), 0
    for seed in range(40):
        X = np.random.default_rng(seed).normal(size=(20, 100)) + 0.03**0.5 * y[:, None]
        sample = theory.ClassMoments(**reference.class_moments(X, y))
        n_negative += unbiased_moments(sample, [10, 10]).axis_variances[0, 1] < 0
        values = theory.pairwise_directional_cdnv(theory.debias_moments(sample, [10, 10]))
        assert reference.off_diagonal(values).min() > 0.03
    assert n_negative > 5


def test_a_class_of_one_row_is_unresolved():
    moments = theory.debias_moments(sample_moments([5, 5, 5])[2], [1, 2, 5])
    assert (moments.squared_distances > 0).tolist() == [[0, 0, 0], [0, 0, 1], [0, 1, 0]]
    assert not theory.debias_moments(sample_moments([5, 5])[2], [1, 0]).squared_distances.any()


@pytest.mark.parametrize("counts", [5, [5, 5, 5], [5, -1], [5, np.nan], ["a", "b"]])
def test_bad_counts(counts):
    with pytest.raises(ValueError, match="rows in each of 2 classes"):
        theory.debias_moments(sample_moments([5, 5])[2], counts)
