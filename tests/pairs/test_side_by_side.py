"""Views with different columns."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
import scipy.sparse
from numpy.testing import assert_allclose
from outcomes import host
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skdircol import NearestCentroidCertified, PCAPlus, PCAPlusPlus
from skdircol.metrics import permutation_test_components

pytestmark = pytest.mark.filterwarnings("error")
PLAIN = {"truncation": None, "shrinkage": 0}


def sensors(n=300, widths=(5, 12), seed=0):
    """Two sensors see two factors, each in units and about an origin of its own."""
    rng = np.random.default_rng(seed)
    factors = rng.normal(size=(n, 2))
    X, X_pos = (factors @ rng.normal(size=(2, d)) + rng.normal(size=(n, d)) / 2 for d in widths)
    return X + 30, 1e3 * X_pos - 500, factors


def outputs(model, X, X_pos):
    return np.hstack([host(model.transform(X)), host(model.transform_pos(X_pos))])


@pytest.mark.parametrize("solver", ["features", "samples", "iterative"])
def test_it_is_canonical_correlation_analysis(backend, solver):
    X, X_pos, _ = sensors(100)
    views = backend.asarray(X), backend.asarray(X_pos)
    model = PCAPlusPlus(3, truncation=17, shrinkage=0, solver=solver).fit(views[0], X_pos=views[1])
    angles = scipy.linalg.subspace_angles(X - X.mean(axis=0), X_pos - X_pos.mean(axis=0))
    correlations, Z = np.diag(np.cos(angles)[::-1][:3]), outputs(model, *views)
    assert_allclose(host(model.eigenvalues_), np.diag(correlations))
    expected = np.block([[np.eye(3), correlations], [correlations, np.eye(3)]])
    assert_allclose(Z.T @ Z / len(Z), expected, atol=1e-8)
    assert model.score(views[0], X_pos=views[1]) == pytest.approx(correlations.trace() / 3)


@pytest.mark.parametrize("scaling", ["denoise", "whiten", "within", "signal", "orthonormal"])
def test_the_attributes_are_those_of_the_first_view(scaling):
    X, X_pos, _ = sensors()
    model = PCAPlusPlus(2, shrinkage=0.5, scaling=scaling).fit(X, X_pos=X_pos)
    Z = model.transform(X)
    assert_allclose(Z, (X - X.mean(axis=0)) @ model.components_.T, atol=1e-9)
    assert_allclose(
        model.transform_pos(X_pos), (X_pos - X_pos.mean(0)) @ model.components_pos_.T, atol=1e-9
    )
    design = np.column_stack([Z, np.ones(len(Z))])
    assert_allclose(model.inverse_transform(Z), design @ np.linalg.lstsq(design, X)[0])
    parts = Z.var(axis=0) * np.sum(model.patterns_**2, axis=1)
    assert_allclose(model.explained_variance_ratio_, parts / X.var(axis=0).sum())


@pytest.mark.parametrize("widths", [(5, 12), (12, 5), (3, 700), (1, 6)])
def test_the_default_finds_the_shared_factors(widths):
    X, X_pos, _ = sensors(widths=widths)
    model = PCAPlusPlus().fit(X[:200], X_pos=X_pos[:200])
    assert model.n_components_ == min(2, *widths)
    assert model.score(X[200:], X_pos=X_pos[200:]) > 0.5
    rescaled = PCAPlusPlus().fit(X[:200], X_pos=X_pos[:200] / 77 + 3)
    assert_allclose(outputs(rescaled, X, X_pos / 77 + 3), outputs(model, X, X_pos), atol=1e-7)


def test_batches_and_containers_give_one_fit(backend):
    X, X_pos, _ = sensors()
    expected = outputs(PCAPlusPlus().fit(X, X_pos=X_pos), X, X_pos)
    streamed = PCAPlusPlus()
    for rows in np.split(np.arange(300), [1, 3, 150]):
        streamed.partial_fit(backend.asarray(X[rows]), X_pos=backend.asarray(X_pos[rows]))
    started = PCAPlusPlus(resumable=True).fit(X[:99], X_pos=X_pos[:99])
    resumed = pickle.loads(pickle.dumps(started))
    resumed.partial_fit(X[99:], X_pos=X_pos[99:])
    sparse = PCAPlusPlus(backend=backend).fit(scipy.sparse.csr_array(X), X_pos=X_pos)
    for model in streamed, resumed, sparse:
        assert_allclose(outputs(model, X, X_pos), expected, atol=1e-7)


def test_batches_give_each_view_the_ridge_and_the_variance_of_one_fit():
    X, X_pos, _ = sensors()
    X_pos[:20] *= 1.5  # so that the first batch has another spread than the whole
    whole, streamed = (PCAPlusPlus(2, truncation=None, shrinkage=1) for _ in range(2))
    whole.fit(X, X_pos=X_pos)
    streamed.partial_fit(X[:20], X_pos=X_pos[:20]).partial_fit(X[20:], X_pos=X_pos[20:])
    assert_allclose(outputs(streamed, X, X_pos), outputs(whole, X, X_pos), atol=1e-7)
    assert_allclose(streamed.explained_variance_ratio_, whole.explained_variance_ratio_)


@pytest.mark.parametrize("are_lazy", [(True, True), (True, False), (False, True)])
def test_dask(are_lazy):
    da, (X, X_pos, _) = pytest.importorskip("dask.array"), sensors()
    first, second = (
        da.from_array(view, (height, 3)) if is_lazy else view
        for view, height, is_lazy in zip((X, X_pos), (110, 160), are_lazy, strict=True)
    )
    model, expected = PCAPlusPlus().fit(first, X_pos=second), PCAPlusPlus().fit(X, X_pos=X_pos)
    assert_allclose(outputs(model, first, second), outputs(expected, X, X_pos), atol=1e-7)
    assert model.score(first, X_pos=second) == pytest.approx(expected.score(X, X_pos=X_pos))


def test_views_of_one_width_need_names_or_the_parameter():
    X, X_pos, _ = sensors(widths=(6, 6))
    with pytest.raises(ValueError, match="separate_views=True"):
        PCAPlusPlus().fit(X, X_pos=X_pos)
    expected = outputs(PCAPlusPlus(separate_views=True).fit(X, X_pos=X_pos), X, X_pos)
    frames = pd.DataFrame(X).add_prefix("image"), pd.DataFrame(X_pos).add_prefix("text")
    model = PCAPlusPlus().fit(frames[0], X_pos=frames[1])
    assert_allclose(outputs(model, *frames), expected, atol=1e-9)
    with pytest.raises(ValueError, match="columns that it had in fit"):
        model.transform_pos(frames[1].iloc[:, ::-1])


def test_a_refit_on_views_with_the_same_columns_forgets_the_others(views):
    X, X_pos, _ = sensors()
    model = PCAPlusPlus().fit(X, X_pos=X_pos).fit(views.X, X_pos=views.X_pos)
    assert model.components_pos_ is None
    assert_allclose(model.transform_pos(views.X_pos), model.transform(views.X_pos))


@pytest.mark.parametrize("seed", range(4))
def test_unrelated_views_draw_the_usual_warning(seed):
    X, X_pos = sensors(seed=seed)[0], sensors(seed=seed + 9)[1]
    with pytest.warns(UserWarning, match="No component is clearly shared"):
        model = PCAPlusPlus().fit(X, X_pos=X_pos)
    assert np.isfinite(outputs(model, X, X_pos)).all()


def test_outliers_go_and_a_rare_event_in_both_views_stays():
    X, X_pos, _ = sensors()
    X[7] += 500
    X_pos[[3, 9]] += 1e6 * np.random.default_rng(1).normal(size=(2, 12))
    X[[20, 21], 0] += 100
    X_pos[[20, 21], 0] += 1e5
    assert PCAPlusPlus().fit(X, X_pos=X_pos).outliers_.tolist() == [3, 7, 9]


def test_in_a_pipeline_and_in_the_permutation_test():
    X, X_pos, factors = sensors()
    steps, pairs = [StandardScaler(), PCAPlusPlus()], {"pcaplusplus__X_pos": X_pos}
    pipeline = make_pipeline(*steps, NearestCentroidCertified())
    assert cross_val_score(pipeline, X, factors[:, 0] > 0, params=pairs).mean() > 0.75
    for estimator in PCAPlusPlus(), make_pipeline(*steps):
        table = permutation_test_components(estimator, X, X_pos=X_pos, n_permutations=99)
        assert np.sum(np.array(table["p_value"]) <= 0.05) == 2


def test_bad_input():
    X, X_pos, _ = sensors()
    model = PCAPlusPlus().fit(X, X_pos=X_pos)
    for call, message in [
        (lambda: model.transform_pos(X), "X_pos has 5 features, and had 12"),
        (lambda: model.score(X, X_pos=X), "X_pos has 5 features, and had 12"),
        (lambda: model.partial_fit(X, X_pos=X), "X_pos has 5 features, and had 12"),
        (lambda: model.partial_fit(X, np.arange(300) % 2), "All batches must agree"),
        (lambda: model.fit(X, X_pos=X_pos[1:]), "a row for each of the 300 rows of X; got 299"),
        (lambda: model.fit(X, X_pos=X_pos * np.nan), "X_pos contains NaN"),
        (lambda: model.fit(X, X_pos=0 * X_pos), "Check that both vary"),
        (lambda: PCAPlusPlus(truncation=1).fit(X, X_pos=X_pos), "truncation is large enough"),
        (lambda: PCAPlusPlus(separate_views=False).fit(X, X_pos=X_pos), "the shape of X"),
        (lambda: PCAPlusPlus(separate_views="yes").fit(X, X_pos=X_pos), "separate_views must be"),
        (lambda: PCAPlus().fit(X, X_pos=X_pos), "the shape of X"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert PCAPlusPlus(8, **PLAIN).fit(X_pos, X_pos=X).n_components_ == 5
