"""float32 scores cannot separate centroids that are close next to their distance from the rest."""

import numpy as np
import pytest
from outcomes import host
from scipy.spatial.distance import cdist

from skdircol import NearestCentroidCertified
from skdircol._blocks.groups import GroupMeans
from skdircol._classify.centroids import CentroidRule


def test_close_centroids_far_from_the_others_are_told_apart(backend):
    rng, y = np.random.default_rng(0), np.arange(300) % 3
    far, step = rng.normal(size=(2, 8))
    means = np.array([100 * far, 100 * far + 0.01 * step, -100 * far])
    X = (means[y] + 0.003 * rng.normal(size=(300, 8))).astype(np.float32)
    fitted = NearestCentroidCertified(bound=None).fit(backend.asarray(X), y)
    centroids = [X[y == label].mean(axis=0, dtype=np.float64) for label in range(3)]
    expected = cdist(X, centroids).argmin(axis=1)
    np.testing.assert_array_equal(host(fitted.predict(backend.asarray(X))), expected)


@pytest.mark.parametrize(
    ("gap", "scale", "expected"),
    [
        (0.009, 1.0, True),
        (0.011, 1.0, False),
        (0.009, 1e3, True),
        (0.011, 1e-3, False),
        (0.011, 1e3, False),
        (0.5, 1e4, True),
        (0.5, 1e-4, True),
    ],
)
def test_float64_is_used_only_for_close_centroids_and_extreme_scales(gap, scale, expected):
    means = scale * np.array([[0.6, 0.0], [-0.6, 0.0], [0.0, 1.0], [0.0, -1.0], [0.6, gap]])
    assert CentroidRule.of(GroupMeans(np.ones(5, int), means)).needs_float64 == expected
