import numpy as np
import pytest

from skdircol import PCAPlus, PCAPlusPlus, theory
from skdircol.datasets import make_contrastive_factors
from skdircol.metrics import subspace_distance


def test_values():
    assert theory.fixed_aspect_error(2, 1) ** 2 == pytest.approx(0.5)
    assert theory.fixed_aspect_error(1, 1.5) == 1
    assert theory.growing_spike_error(30, 10) == pytest.approx(0.5)
    assert theory.pca_plus_alignment_trend(3, 50, 2) == pytest.approx(0.3)
    assert theory.pca_plus_error_rate(8, 2, 100, n_background=2, n_pairs=400) == pytest.approx(1)
    with pytest.raises(ValueError, match="signal_variance"):
        theory.fixed_aspect_error(0, 1)


def mean_error(model, **arguments):
    draws = (
        make_contrastive_factors(300, 270, **arguments, random_state=seed) for seed in range(8)
    )
    return np.mean(
        [subspace_distance(model.fit(d.X, X_pos=d.X_pos).components_, d.signal) for d in draws]
    )


def test_pooled_views_double_the_signal():
    error = mean_error(PCAPlusPlus(5, truncation=10, shrinkage=0))
    assert error == pytest.approx(theory.fixed_aspect_error(10, 0.9, pool_views=True), rel=0.15)


def test_pca_plus_degrades_with_the_background():
    errors = [
        mean_error(PCAPlus(1), signal_variances=[10], background_variances=[b])
        for b in (10, 300, 10_000)
    ]
    assert errors == sorted(errors)
