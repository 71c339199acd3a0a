"""Valid data that is numerically or statistically awkward."""

import math
import warnings

import numpy as np
import pytest
from outcomes import assert_same, every_job, host, outcome

from skdircol import DirectionalCollapseScorer, NearestCentroidCertified, PCAPlus, PCAPlusPlus
from skdircol.metrics import cdnv, directional_cdnv

METHODS = ["cantelli", "fourth_moment", "optimized", "equal_weights", "luthra2025", "cdnv"]
solvers = pytest.mark.parametrize("solver", ["features", "samples", "iterative"])


@every_job
@pytest.mark.parametrize(
    ("scale", "offset"), [(1, 1e4), (1e15, 0), (1e-15, 0), (1e3, 0), (1e-3, 0)]
)
def test_float32_agrees_with_float64(job, backend, labelled, scale, offset):
    X, y = (labelled[0] * scale + offset).astype(np.float32), labelled[1]
    assert_same(outcome(job, X, y, backend.asarray), outcome(job, X.astype(float), y), 1e-4)


@solvers
@pytest.mark.parametrize(("scale", "offset"), [(1, 1e4), (1e15, 0), (1e-15, 0)])
def test_every_solver_agrees_with_float64(labelled, solver, scale, offset):
    X, y = (labelled[0] * scale + offset).astype(np.float32), labelled[1]
    assert_same(
        outcome("pca++ X_pos", X, y, solver=solver),
        outcome("pca++ X_pos", X.astype(float), y),
        1e-4,
    )


@pytest.mark.parametrize("scale", [1e-15, 1e15])
def test_results_do_not_depend_on_the_scale(labelled, scale):
    X, y = labelled
    assert_same(*({"Z": PCAPlusPlus().fit_transform(A, y)} for A in (X * scale, X)))
    for method in METHODS:
        bounds = [
            NearestCentroidCertified().fit(A, y).error_bound(3, method=method)
            for A in (X * scale, X)
        ]
        assert bounds[0] == pytest.approx(bounds[1])


@solvers
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_constant_and_repeated_columns(views, solver, dtype):
    X, X_pos = (
        np.column_stack([A, A[:, :3], np.full(140, 0.1)]).astype(dtype)
        for A in (views.X, views.X_pos)
    )
    model = PCAPlusPlus(9, truncation=11, shrinkage=0, solver=solver).fit(X, X_pos=X_pos)
    assert (model.n_components_, model.truncation_) == (7, 7)
    expected = PCAPlusPlus(7, truncation=None, shrinkage=0).fit(views.X, X_pos=views.X_pos)
    np.testing.assert_allclose(model.eigenvalues_, expected.eigenvalues_, atol=1e-4)


@pytest.mark.parametrize("n_features", [60, 600])
@pytest.mark.parametrize(
    "model", [PCAPlusPlus(), PCAPlusPlus(2, truncation=None, shrinkage=0), PCAPlus(2)], ids=repr
)
def test_more_features_than_rows(n_features, model):
    rng, y = np.random.default_rng(0), np.arange(12) % 3
    X = rng.normal(size=(12, n_features)) + rng.normal(size=(3, n_features))[y]
    Z = model.fit(X, y).transform(np.vstack([X, rng.normal(size=(5, n_features))]))
    assert getattr(model, "truncation_", 11) == 11
    assert Z.dtype == np.float64
    assert np.abs(Z).max() < 1e4


@solvers
def test_no_variance_is_an_error(solver):
    X = np.full((30, 4), 0.1)
    with pytest.raises(ValueError, match="no variance"):
        PCAPlusPlus(solver=solver).fit(X, X_pos=X)


@pytest.mark.parametrize("debias", [False, True])
def test_one_row_a_class(backend, debias):
    X = backend.asarray(np.random.default_rng(0).normal(size=(30, 4)))
    with warnings.catch_warnings(action="error"):
        fitted = NearestCentroidCertified(debias=debias).fit(X, np.arange(30))
        assert host(fitted.predict(X)).tolist() == list(range(30))
    with pytest.warns(UserWarning, match="spread is unknown"):
        assert fitted.error_bound(5) == 1


def test_one_small_class_spoils_its_own_pairs_only(labelled):
    X, y = labelled
    fitted = NearestCentroidCertified().fit(np.vstack([X, X[:1] + 9]), np.append(y, 4))
    with pytest.warns(UserWarning, match="Classes 4 have fewer than"):
        bounds = fitted.pairwise_error_bound(5)
    np.testing.assert_allclose(
        bounds[:4, :4], NearestCentroidCertified().fit(X, y).pairwise_error_bound(5)
    )
    assert np.all(bounds[4, :4] == 1)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("offset", [0, 1e4])
@pytest.mark.parametrize("debias", [False, True])
def test_two_classes_with_one_mean(backend, labelled, dtype, offset, debias):
    X, y = labelled
    X = backend.asarray((np.vstack([X, X[y == 0][::-1]]) + offset).astype(dtype))
    y = np.append(y, [4] * 30)
    scorer = DirectionalCollapseScorer(debias=debias).fit(X, y)
    assert np.argwhere(np.isinf(host(scorer.pairwise_directional_cdnv_))).tolist() == [
        [0, 4],
        [4, 0],
    ]
    means = [scorer.cdnv_, -scorer.score(X, y)]
    means += [metric(X, y, debias=debias) for metric in (cdnv, directional_cdnv)]
    assert all(map(math.isfinite, means)) if debias else means == [math.inf] * 4
    assert scorer.components_.shape[0] == 3
    for method in METHODS:
        bounds = host(scorer.pairwise_error_bound(5, method=method))
        assert bounds[0, 4] == bounds[4, 0] == 1
        assert np.all(np.isfinite(bounds))


@pytest.mark.parametrize("method", METHODS)
def test_classes_without_spread(method):
    y = np.arange(12) % 3
    assert (
        NearestCentroidCertified().fit(np.eye(3)[y] / 10, y).error_bound(2, method=method) < 1e-12
    )
    assert (
        NearestCentroidCertified().fit(np.ones((12, 2)), y).error_bound(2, n_ways=2, method=method)
        == 1
    )


def test_a_label_never_seen(labelled):
    X, y = labelled
    held = np.where(y == 3, 7, y)
    with pytest.raises(ValueError, match="labels not seen in fit: 7"):
        DirectionalCollapseScorer().fit(X, y).score(X, held)
    fitted, X, held = NearestCentroidCertified().fit(X[::2], y[::2]), X[1::2], held[1::2]
    assert fitted.certify(X, held).error == np.mean(fitted.predict(X) != held) >= np.mean(held == 7)


@pytest.mark.parametrize("scale", [1e-15, 1e15])
def test_an_extreme_scale_that_a_sample_of_rows_does_not_show(labelled, scale):
    X, y = labelled[0].astype(np.float32), labelled[1]
    X[::9] = 0
    bounds = [NearestCentroidCertified().fit(A, y).error_bound(1, n_ways=2) for A in (X * scale, X)]
    assert bounds[0] == pytest.approx(bounds[1], rel=1e-4)
