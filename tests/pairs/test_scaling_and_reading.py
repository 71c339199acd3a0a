import pickle

import numpy as np
import pandas as pd
import pytest
import reference
import scipy.linalg
from outcomes import host
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError

from skdircol import PCAPlus, PCAPlusPlus
from skdircol._pairs.views.pairs import fold_of
from skdircol.datasets import make_contrastive_factors


def signal_filters(shared, total, ridge):
    values, vectors = scipy.linalg.eigh(shared, total + ridge * np.eye(len(total)))
    kept = np.flatnonzero(values > 0)[::-1]
    return vectors[:, kept] * np.sqrt(values[kept] / (1 - values[kept]))


def test_signal_weighs_each_component_by_its_signal_over_its_noise(backend, views):
    model = PCAPlusPlus(scaling="signal").fit(
        backend.asarray(views.X), X_pos=backend.asarray(views.X_pos)
    )
    shared, total = reference.view_covariances(views.X, views.X_pos)
    expected = signal_filters(shared, total, model.shrinkage_ * np.trace(total) / 7).T
    components = host(model.components_)
    assert model.truncation_ == 7
    assert len(components) > 2
    np.testing.assert_allclose(components, reference.with_signs_of(expected, components), atol=1e-9)


def test_signal_chooses_its_ridge_by_held_out_separation(views):
    report = PCAPlusPlus(scaling="signal").fit(views.X, X_pos=views.X_pos).selection_
    unit = np.trace(reference.view_covariances(views.X, views.X_pos)[1]) / 7
    table = np.zeros((len(report.shrinkages), 5))
    for fold in range(5):
        out = fold_of(np.arange(140), 5) == fold
        shared, total = reference.view_covariances(views.X[~out], views.X_pos[~out])
        mean = (views.X + views.X_pos)[~out].mean(axis=0) / 2
        for row, shrinkage in enumerate(report.shrinkages):
            V = signal_filters(shared, total, shrinkage * unit)
            A, B = (views.X[out] - mean) @ V, (views.X_pos[out] - mean) @ V
            noise = np.mean(np.sum((A - B) @ (V.T @ total @ V) * (A - B), axis=1)) / 2
            table[row, fold] = np.mean(np.sum(A * B, axis=1)) / np.sqrt(noise)
    np.testing.assert_allclose(report.scores, table.mean(axis=1), rtol=1e-7)
    assert report.chosen == np.argmax(report.scores >= (1 - 140**-0.5) * report.scores.max())


def test_signal_distances_hardly_depend_on_the_count():
    data = make_contrastive_factors(1000, 60, random_state=0)

    def change(scaling):
        few, many = (
            PCAPlusPlus(k, truncation=None, shrinkage=0.03, scaling=scaling)
            .fit(data.X, X_pos=data.X_pos)
            .transform(data.X)
            for k in (5, 25)
        )
        return np.sum(many**2) / np.sum(few**2) - 1

    assert change("signal") < 0.05 < 3 < change("whiten")


def test_signal_stays_finite_for_components_that_are_opposed_or_exact(views):
    X_pos = views.X * [1, 1, 1, -1, -1, -1, -1]
    model = PCAPlusPlus(7, truncation=None, shrinkage=0, scaling="signal").fit(views.X, X_pos=X_pos)
    Z = model.transform(views.X)
    assert np.abs(Z[:, 3:]).max() < 1e-4
    np.testing.assert_allclose(model.inverse_transform(Z), views.X, atol=1e-6)


@pytest.mark.parametrize("solver", ["features", "samples", "iterative"])
@pytest.mark.parametrize("scaling", ["denoise", "whiten", "within", "signal", "orthonormal"])
def test_explained_variance_is_that_of_each_components_part(views, solver, scaling):
    model = PCAPlusPlus(2, truncation=5, shrinkage=0.2, scaling=scaling, solver=solver)
    both = np.vstack([views.X, views.X_pos])
    Z = model.fit(views.X, X_pos=views.X_pos).transform(both)
    parts = [np.outer(z, pattern) for z, pattern in zip(Z.T, model.patterns_, strict=True)]
    expected = [part.var(axis=0).sum() / both.var(axis=0).sum() for part in parts]
    np.testing.assert_allclose(model.explained_variance_ratio_, expected)


@pytest.mark.filterwarnings("ignore:In about 100% of the pairs")
def test_explained_variance_of_equal_views_is_pcas(backend, views):
    X = backend.asarray(views.X)
    ratios = host(PCAPlus(3).fit(X, X_pos=X).explained_variance_ratio_)
    np.testing.assert_allclose(ratios, PCA(3).fit(views.X).explained_variance_ratio_)


def test_a_model_stored_without_the_new_attributes(views):
    model = PCAPlusPlus().fit(views.X, X_pos=views.X_pos)
    del model._variance_ratios, model.outliers_
    model = pickle.loads(pickle.dumps(model))
    assert model.outliers_ is None
    with pytest.raises(AttributeError, match="Refit"):
        model.explained_variance_ratio_  # noqa: B018


def test_loadings_name_the_features_that_carry_the_signal():
    rng = np.random.default_rng(0)
    signal = rng.normal(size=(400, 2)) @ [[0, 6, 0, -3, 0], [0, 0, 1, 0, 2]]
    X, X_pos = (
        pd.DataFrame(signal + rng.normal(size=(400, 5)), columns=list("abcde")) for _ in "ab"
    )
    model = PCAPlusPlus(2).fit(X, X_pos=X_pos)
    table = model.loadings(2)
    assert table["component"] == [0, 0, 1, 1]
    assert table["feature"] == ["b", "d", "e", "c"]
    assert table[1]["pattern"] == model.patterns_[0, 3] == pytest.approx(-3, abs=0.4)
    assert table[1]["filter"] == model.components_[0, 3]
    assert len(model.loadings()) == 10
    assert model.fit(X.to_numpy(), X_pos=X_pos.to_numpy()).loadings(1)["feature"] == ["x1", "x4"]
    with pytest.raises(ValueError, match="n_top"):
        model.loadings(0)
    with pytest.raises(NotFittedError):
        PCAPlus().loadings()


@pytest.mark.parametrize("solver", ["features", "samples", "iterative"])
@pytest.mark.parametrize("scale", [1e30, 1e-30])
def test_pca_plus_on_float32_of_extreme_size(views, solver, scale):
    X, X_pos = ((scale * view).astype(np.float32) for view in (views.X, views.X_pos))
    model, plain = (
        PCAPlus(2, solver=solver).fit(X, X_pos=X_pos),
        PCAPlus(2).fit(views.X, X_pos=views.X_pos),
    )
    np.testing.assert_allclose(model.eigenvalues_, scale**2 * plain.eigenvalues_, rtol=1e-4)
    np.testing.assert_allclose(
        model.explained_variance_ratio_, plain.explained_variance_ratio_, rtol=1e-4
    )
    assert model.score(X, X_pos=X_pos) == pytest.approx(
        plain.score(views.X, X_pos=views.X_pos), abs=1e-4
    )
    assert model.transform(X).dtype == np.float32
