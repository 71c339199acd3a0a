"""The default scaling: its formula, what its attributes mean, and that it does no harm."""

import numpy as np
import pytest
import reference
import scipy.linalg
from numpy.testing import assert_allclose, assert_array_equal
from outcomes import host
from scipy.spatial.distance import pdist
from sklearn.datasets import load_digits

from skdircol import PCAPlusPlus
from skdircol.datasets import load_digits_on_photos, make_contrastive_factors
from skdircol.fewshot import few_shot_error


@pytest.fixture
def tied():
    """Factors of unlike size that align about equally well, so that the solutions mix them."""
    rng = np.random.default_rng(0)
    views = rng.normal(size=(300, 6)) * (np.arange(6) < 4) + rng.normal(size=(2, 300, 6)) / 2
    return views * [9, 4, 2, 1, 20, 1] @ rng.normal(size=(6, 6)) + 7


def denoised(X, X_pos, k, shrinkage):
    """Return the estimate of each row's signal, in the columns of X."""
    shared, total = reference.view_covariances(X, X_pos)
    V = reference.pca_plus_plus(shared, total, k, None, shrinkage)[1].T
    alignments = np.diag(V.T @ shared @ V) / np.diag(V.T @ total @ V)
    patterns = np.linalg.solve(V.T @ total @ V, V.T @ total)
    kept, left_out = np.trace(total @ V @ np.linalg.pinv(V)), np.trace(total - total @ V @ patterns)
    estimate = V * alignments @ (kept * patterns + left_out * np.linalg.pinv(V)) / (kept + left_out)
    variance = np.trace(estimate.T @ total @ estimate)
    noise = estimate.T @ (total - shared) @ estimate
    damped = estimate @ np.linalg.inv(scipy.linalg.sqrtm(np.eye(len(V)) + 64 * noise / variance))
    return X @ damped * (variance / np.trace(damped.T @ total @ damped)) ** 0.5


@pytest.mark.parametrize("solver", ["features", "samples", "iterative"])
@pytest.mark.parametrize("shrinkage", [0, 0.05])
def test_distances_are_those_of_the_estimated_signal(backend, tied, solver, shrinkage):
    X, X_pos = map(backend.asarray, tied)
    model = PCAPlusPlus(4, truncation=6, shrinkage=shrinkage, scaling="denoise", solver=solver)
    Z = host(model.fit(X, X_pos=X_pos).transform(X))
    assert_allclose(pdist(Z), pdist(denoised(*tied, 4, shrinkage)), rtol=1e-6)


@pytest.mark.parametrize("shrinkage", [0, 0.05])
def test_each_attribute_speaks_of_its_own_column(tied, shrinkage):
    X, X_pos = tied
    model = PCAPlusPlus(shrinkage=shrinkage).fit(X, X_pos=X_pos)
    V, (shared, total) = model.components_.T, reference.view_covariances(X, X_pos)
    ridged = total + shrinkage * np.trace(total) / 6 * np.eye(6)
    assert_allclose(model.transform(X), (X - model.mean_) @ V, atol=1e-9)
    assert_allclose(model.eigenvalues_, np.diag(V.T @ shared @ V) / np.diag(V.T @ ridged @ V))
    assert np.all(np.diff(model.eigenvalues_) < 0)
    covariance = V.T @ total @ V
    assert_allclose(covariance, np.diag(np.diag(covariance)), atol=1e-8)
    restored = model.inverse_transform(model.transform(np.vstack(tied)))
    assert model.explained_variance_ratio_.sum() == pytest.approx(
        restored.var(axis=0).sum() / np.trace(total)
    )
    alignments = np.diag(V.T @ shared @ V) / np.diag(covariance)
    assert model.score(X, X_pos=X_pos) == pytest.approx(alignments.mean())


def test_where_everything_is_shared_distances_are_kept():
    rng = np.random.default_rng(0)
    X, X_pos = (rng.normal(size=(300, 20)) + rng.normal(size=(2, 300, 20)) / 100) / np.arange(1, 21)
    Z = PCAPlusPlus().fit_transform(X, X_pos=X_pos)
    assert_allclose(pdist(Z), pdist(X), rtol=0.01)


@pytest.mark.parametrize("strength", [1, 100])
def test_the_strength_of_the_background_drops_out(strength):
    rng = np.random.default_rng(0)
    signal = rng.normal(size=(400, 20)) / np.arange(1, 21) ** 0.5 * (np.arange(20) < 17)
    X, X_pos = signal + strength * rng.normal(size=(2, 400, 20)) * (np.arange(20) >= 17)
    assert_allclose(pdist(PCAPlusPlus().fit_transform(X, X_pos=X_pos)), pdist(signal), rtol=0.05)


def test_the_factors_come_out_in_their_own_units():
    data = make_contrastive_factors(5000, random_state=0)
    Z = PCAPlusPlus().fit_transform(data.X, X_pos=data.X_pos)
    assert_allclose(Z.var(axis=0), [50, 25, 20, 15, 10], rtol=0.1)


def test_what_auto_means(views):
    X, pairs = views.X, {"X_pos": views.X_pos}
    for scaling, parameters, arguments in [
        ("denoise", {}, pairs),
        ("whiten", {"n_components": 2}, pairs),
        ("signal", {"n_neighbors": 5}, {}),
        ("whiten", {"n_neighbors": 5, "n_components": 2}, {}),
    ]:
        default, named = (PCAPlusPlus(scaling=s, **parameters) for s in ("auto", scaling))
        assert_array_equal(*(model.fit(X, **arguments).components_ for model in (default, named)))


def test_a_count_that_fills_the_folds_goes_on():
    rng, ids = np.random.default_rng(0), np.repeat(np.arange(20), 10)
    X = rng.normal(size=(20, 60))[ids] + rng.normal(size=(200, 60)) / 20
    assert PCAPlusPlus(scaling="whiten").fit(X, pair_ids=ids).n_components_ <= 16
    assert PCAPlusPlus().fit(X, pair_ids=ids).n_components_ == 19


def test_components_that_do_not_align_stay_finite(views):
    model = PCAPlusPlus(7, truncation=None, shrinkage=0, scaling="denoise")
    model.fit(views.X, X_pos=views.X_pos)
    assert model.eigenvalues_[-1] < 0
    assert_allclose(model.inverse_transform(model.transform(views.X)), views.X, atol=1e-6)


@pytest.mark.parametrize("n_shots", [1, 5])
def test_few_shot_transfer(n_shots):
    def gain(X, X_pos, y, **parameters):
        Z = PCAPlusPlus(**parameters).fit(X[:900], X_pos=X_pos[:900]).transform(X[900:])
        before, after = (few_shot_error(A, y[900:], n_shots).mean for A in (X[900:], Z))
        return before - after

    digits, y = load_digits(return_X_y=True)
    # Views that share nearly every direction, as those of real embeddings do.
    alike = digits + np.random.default_rng(0).normal(size=(2, *digits.shape)) * digits.std(0) / 4
    assert gain(*alike, y) > -0.01
    assert gain(*alike, y, scaling="whiten") < -0.1
    photos = load_digits_on_photos()
    assert gain(photos.X, photos.X_pos, y) > (0.45 if n_shots == 5 else 0.25)
