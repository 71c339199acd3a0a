from itertools import product

import numpy as np
import pytest
import reference
from sklearn.datasets import load_digits

from skdircol import datasets
from skdircol.metrics import cdnv, directional_cdnv


def test_true_moments_by_enumeration():
    rng, p = np.random.default_rng(0), 0.25
    distribution = datasets.ClassDistribution(
        rng.normal(size=(3, 2)), rng.normal(size=(3, 2, 3)), "two_point", p
    )
    factors = (np.array(list(product([0, 0, 0, 1], repeat=3))) - p) / np.sqrt(p * (1 - p))
    X = np.vstack(
        [
            mean + factors @ L.T
            for mean, L in zip(distribution.means, distribution.loadings, strict=True)
        ]
    )
    for name, expected in reference.class_moments(X, np.repeat(range(3), 64)).items():
        defined = ~np.isnan(expected)
        np.testing.assert_allclose(
            getattr(distribution.moments(), name)[defined], expected[defined], atol=1e-12
        )


@pytest.mark.parametrize("noise", ["gaussian", "heavy_tailed", "skewed", "two_point"])
def test_samples_have_the_true_moments(noise):
    data = datasets.make_anisotropic_classes(200_000, 4, n_classes=2, noise=noise, random_state=0)
    sample = reference.class_moments(data.X, data.y)
    for name in "squared_distances", "axis_variances", "variances", "cross_traces":
        np.testing.assert_allclose(sample[name], getattr(data.moments, name), rtol=0.04)
    # The eighth moment of Student's t is infinite, so its fourth converges slowly.
    np.testing.assert_allclose(
        sample["fourth_moments"],
        data.moments.fourth_moments,
        rtol=0.25 if noise == "heavy_tailed" else 0.05,
    )


@pytest.mark.parametrize("factors", ["gaussian", "skewed"])
def test_contrastive_factors(factors):
    data = datasets.make_contrastive_factors(
        100_000,
        5,
        signal_variances=[4, 2],
        background_variances=[9],
        overlap=0.6,
        factors=factors,
        random_state=0,
    )
    shared, total = reference.view_covariances(data.X, data.X_pos)
    signal = data.signal.T @ np.diag([4, 2]) @ data.signal
    np.testing.assert_allclose(shared, signal, atol=0.2)
    np.testing.assert_allclose(
        total, signal + 9 * data.background.T @ data.background + np.eye(5), atol=0.2
    )
    np.testing.assert_allclose(data.signal @ data.background[0], [0.6, 0], atol=1e-12)
    assert np.mean(data.latent[:, 0] ** 3) / 8 == pytest.approx(2 * (factors == "skewed"), abs=0.2)


def test_multitask_factors():
    data = datasets.make_multitask_factors(
        40_000, 10, gaps=[1, 2, 3], nuisance_variance=1, random_state=0
    )
    assert np.unique(data.Y, axis=0, return_counts=True)[1].tolist() == [5000] * 8
    for task, y in enumerate(data.Y.T):
        gap = data.X[y == 1].mean(axis=0) - data.X[y == 0].mean(axis=0)
        np.testing.assert_allclose(gap, (task + 1) * data.axes[task], atol=0.02)
        assert directional_cdnv(data.X, y) == pytest.approx(data.directional_cdnv[task], rel=0.05)
        assert cdnv(data.X, y) == pytest.approx(data.cdnv[task], rel=0.05)


def test_digits_on_photos():
    data, (digits, y) = datasets.load_digits_on_photos(), load_digits(return_X_y=True)
    np.testing.assert_array_equal(data.y, y)
    first, second = data.X - digits / 64, data.X_pos - digits / 64
    assert data.digits.max() == 0.25
    assert (
        -1e-12 <= min(first.min(), second.min()) < 0.9 < max(first.max(), second.max()) <= 1 + 1e-12
    )
    assert abs(np.corrcoef(first.mean(axis=1), second.mean(axis=1))[0, 1]) < 0.1
    np.testing.assert_array_equal(datasets.load_digits_on_photos().X, data.X)


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (datasets.make_contrastive_factors, {"n_features": 9}),
        (datasets.make_contrastive_factors, {"overlap": 2}),
        (datasets.make_contrastive_factors, {"signal_variances": [-1]}),
        (datasets.make_contrastive_factors, {"factors": "cauchy"}),
        (datasets.make_anisotropic_classes, {"n_features": 5}),
        (datasets.make_two_point_classes, {"directional_cdnv": 0}),
        (datasets.make_multitask_factors, {"gaps": [1, 2]}),
    ],
)
def test_bad_arguments(function, arguments):
    with pytest.raises(ValueError, match=f"^{next(iter(arguments))}"):
        function(**arguments)
