from collections import Counter
from itertools import product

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


@pytest.mark.filterwarnings("ignore:Classes .* fewer than 4 rows")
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
    with pytest.warns(UserWarning, match="Classes 'a' have fewer than 4 rows"):
        fitted.error_bound(5)
