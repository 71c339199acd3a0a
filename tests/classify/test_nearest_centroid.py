import math

import numpy as np
import pytest
import reference
from outcomes import host
from scipy.spatial.distance import cdist
from sklearn.neighbors import NearestCentroid

from skdircol import DirectionalCollapseScorer, NearestCentroidCertified, theory
from skdircol.datasets import make_anisotropic_classes

METHODS = ["cantelli", "fourth_moment", "optimized", "equal_weights", "luthra2025", "cdnv"]


@pytest.mark.parametrize("bound", ["cantelli", None])
def test_agrees_with_scikit_learn(backend, labelled, small_blocks, bound):
    X, y = labelled
    expected = NearestCentroid().fit(X, y)
    queries = 3 * np.random.default_rng(1).normal(size=(50, 7))
    fitted = NearestCentroidCertified(bound=bound).fit(backend.asarray(X), backend.asarray(y))
    distances, on_device = cdist(queries, expected.centroids_), backend.asarray(queries)
    np.testing.assert_allclose(host(fitted.centroids_), expected.centroids_)
    np.testing.assert_array_equal(host(fitted.class_counts_), np.bincount(y))
    np.testing.assert_array_equal(host(fitted.predict(on_device)), expected.predict(queries))
    np.testing.assert_allclose(host(fitted.transform(on_device)), distances)
    np.testing.assert_allclose(host(fitted.decision_function(on_device)), -(distances**2))
    weights = np.arange(50.0)
    assert fitted.score(on_device, y[:50], weights) == pytest.approx(
        expected.score(queries, y[:50], weights)
    )


def test_two_classes_give_one_decision_column(backend, labelled):
    X, y = labelled[0], labelled[1] % 2
    fitted = NearestCentroidCertified().fit(backend.asarray(X), y)
    squares = cdist(X, host(fitted.centroids_), "sqeuclidean")
    np.testing.assert_allclose(
        host(fitted.decision_function(backend.asarray(X))), squares[:, 0] - squares[:, 1]
    )


def test_close_centroids_far_from_the_others_in_float32():
    rng = np.random.default_rng(0)
    y = np.arange(400) % 4
    X = (
        np.array([[0, 0], [0, 1], [3000, 0], [3000, 1]])[y] + 0.05 * rng.normal(size=(400, 2))
    ).astype("f4")
    assert NearestCentroidCertified().fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("method", METHODS)
def test_bounds_are_those_of_the_theory_and_of_the_scorer(backend, labelled, method):
    X, y = labelled
    expected = theory.pairwise_error_bound(
        theory.ClassMoments(**reference.class_moments(X, y)), 7, method=method
    )
    classifier = NearestCentroidCertified(bound=method, debias=False).fit(backend.asarray(X), y)
    scorer = DirectionalCollapseScorer(debias=False).fit(backend.asarray(X), y)
    assert backend.holds(classifier.pairwise_error_bound(7))
    np.testing.assert_allclose(host(classifier.pairwise_error_bound(7)), expected)
    np.testing.assert_allclose(host(scorer.pairwise_error_bound(7, method=method)), expected)
    assert scorer.error_bound(7, method=method) == pytest.approx(classifier.error_bound(7))


def test_default_shots_are_the_class_sizes(labelled):
    fitted = NearestCentroidCertified().fit(*labelled)
    assert fitted.error_bound() == fitted.error_bound([30, 45, 45, 20]) != fitted.error_bound(20)
    assert fitted.error_bound(method="optimized") == fitted.error_bound(20, method="optimized")
    with pytest.raises(ValueError, match="n_shots differs between classes"):
        fitted.error_bound([30, 45, 45, 20], method="optimized")


def test_shots_needed(backend):
    data = make_anisotropic_classes(random_state=0)
    fitted = NearestCentroidCertified().fit(backend.asarray(data.X), data.y)
    shots = fitted.shots_needed(0.1, n_ways=2)
    assert fitted.error_bound(shots, n_ways=2) <= 0.1 < fitted.error_bound(shots - 1, n_ways=2)
    with pytest.warns(UserWarning, match="its floor is"):
        assert fitted.shots_needed(0.01, n_ways=2) == math.inf


def test_debiasing_removes_most_of_a_pilots_optimism():
    data = make_anisotropic_classes(
        n_features=200, n_classes=10, nuisance_variance=1, random_state=0
    )
    truth, rng = theory.error_bound(data.moments, 10, n_ways=2), np.random.default_rng(0)
    pilots = [data.distribution.sample(10, rng) for _ in range(20)]
    plain, corrected = (
        np.mean(
            [
                NearestCentroidCertified(debias=debias).fit(*pilot).error_bound(10, n_ways=2)
                for pilot in pilots
            ]
        )
        for debias in (False, True)
    )
    assert abs(corrected - truth) < abs(plain - truth)
    assert 0.93 < corrected / truth < 1.15


def test_bound_none_refuses_bounds(labelled):
    fitted = NearestCentroidCertified(bound=None).fit(*labelled)
    assert not hasattr(fitted, "moments_")
    with pytest.raises(ValueError, match="fitted with bound=None"):
        fitted.error_bound(5, method="cantelli")
