"""Too few rows must not look like perfect collapse, at any entry point."""

import math
import warnings

import numpy as np
import pytest
from outcomes import host
from sklearn.preprocessing import FunctionTransformer

from skdircol import DirectionalCollapseScorer, NearestCentroidCertified, metrics, theory

MEANS = {
    "cdnv": lambda X, y, debias: metrics.cdnv(X, y, debias=debias),
    "directional_cdnv": lambda X, y, debias: metrics.directional_cdnv(X, y, debias=debias),
    "cdnv_": lambda X, y, debias: scorer(debias).fit(X, y).cdnv_,
    "directional_cdnv_": lambda X, y, debias: scorer(debias).fit(X, y).directional_cdnv_,
    "partial_fit": lambda X, y, debias: scorer(debias).partial_fit(X, y).directional_cdnv_,
    "scoring": lambda X, y, debias: -scorer(debias)(FunctionTransformer().fit(X), X, y),
}
every_mean = pytest.mark.parametrize("mean", MEANS.values(), ids=MEANS)


def scorer(debias):
    return DirectionalCollapseScorer(debias=debias)


def with_extra_class(X, y, n_rows=1):
    return np.vstack([X, X[:n_rows] + 9]), np.append(y, [4] * n_rows)


@every_mean
@pytest.mark.parametrize("debias", [False, True])
def test_a_mean_leaves_out_a_class_of_one_row(labelled, mean, debias):
    with warnings.catch_warnings(action="error"):
        expected = mean(*labelled, debias)
    with pytest.warns(UserWarning, match="Classes 4 have fewer than.*left out") as caught:
        assert mean(*with_extra_class(*labelled), debias) == pytest.approx(expected)
    assert [warning.filename for warning in caught] == [__file__]
    with pytest.warns(UserWarning, match="fewer than"):
        assert mean(labelled[0][:5], [0, 0, 0, 0, 1], debias) == math.inf


# The correction of the plain CDNV is unbiased from two rows on.
@pytest.mark.parametrize("name", [name for name in MEANS if name != "cdnv"])
def test_the_correction_warns_below_four_rows(labelled, name):
    mean = MEANS[name]
    with pytest.warns(UserWarning, match="Classes 4 have fewer than 4 independent rows"):
        mean(*with_extra_class(*labelled, 3), True)
    with warnings.catch_warnings(action="error"):
        mean(*with_extra_class(*labelled, 4), True)
        assert mean(labelled[0][:4], [0, 0, 1, 1], False) < math.inf


@pytest.mark.parametrize("debias", [False, True])
def test_the_pairs_of_a_class_of_one_row(backend, labelled, debias):
    X, y = with_extra_class(*labelled)
    fitted = scorer(debias).fit(backend.asarray(X), y)
    for name in "pairwise_cdnv_", "pairwise_directional_cdnv_":
        with pytest.warns(UserWarning, match="Classes 4 have fewer than"):
            values = host(getattr(fitted, name))
        assert np.isinf(values).sum() == np.isinf([values[4], values[:, 4]]).sum() == 8
    for method in "cantelli", "fourth_moment", "optimized", "luthra2025", "cdnv":
        bounds = host(theory.pairwise_error_bound(fitted.moments_, 5, method=method))
        assert bounds[4].tolist() == bounds[:, 4].tolist() == [1, 1, 1, 1, 0]


def test_score_leaves_out_a_row_that_is_its_own_centroid(backend, labelled):
    X, y = with_extra_class(*labelled)
    fitted = scorer(False).fit(backend.asarray(X), y)
    with warnings.catch_warnings(action="error"):
        expected = fitted.score(backend.asarray(X[:-1, :]), y[:-1])
        assert -math.inf < fitted.score(backend.asarray(X[-1:, :] + 0.01), y[-1:]) < 0
    with pytest.warns(UserWarning, match="Classes 4 have fewer than"):
        assert fitted.score(backend.asarray(X), y) == pytest.approx(expected)
    with pytest.warns(UserWarning, match="Classes 4 have fewer than"):
        assert fitted.score(backend.asarray(X[-1:, :]), y[-1:]) == -math.inf


@pytest.mark.parametrize("seed", range(8))
def test_classes_that_overlap_in_many_dimensions_look_confused(seed):
    # The true directional CDNV is 1 / 3, and the true 5-shot error about 0.4.
    y = np.repeat([0, 1], 10)
    X = np.random.default_rng(seed).normal(size=(20, 100)) + 0.03**0.5 * y[:, None]
    assert all(mean(X, y, True) > 0.03 for mean in MEANS.values())
    assert NearestCentroidCertified().fit(X, y).error_bound(math.inf) > 0.1
