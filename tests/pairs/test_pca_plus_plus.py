import numpy as np
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from outcomes import host
from scipy.stats import ortho_group

from skdircol import PCAPlus, PCAPlusPlus
from skdircol.datasets import make_contrastive_factors
from skdircol.metrics import subspace_distance
from skdircol.testing import paired_view_models
from skdircol.theory import fixed_aspect_error, growing_spike_error

seeds = st.integers(0, 2**31)


@given(
    paired_view_models(), st.booleans(), st.sampled_from([None, 4, 6]), st.sampled_from([0, 0.3])
)
def test_agrees_with_the_generalized_eigenproblem(backend, data, pooled, truncation, shrinkage):
    model = PCAPlusPlus(3, truncation=truncation, shrinkage=shrinkage, pool_views=pooled)
    model.fit(backend.asarray(data.X), X_pos=backend.asarray(data.X_pos))
    covariances = reference.view_covariances(data.X, data.X_pos, pooled)
    values, vectors = reference.pca_plus_plus(*covariances, 3, truncation, shrinkage)
    np.testing.assert_allclose(host(model.eigenvalues_), values, atol=1e-9)
    assert subspace_distance(model.components_, vectors) < 1e-7
    if shrinkage == 0:
        components = host(model.components_)
        np.testing.assert_allclose(
            components, reference.with_signs_of(vectors, components), atol=1e-7
        )


@pytest.mark.parametrize("source", ["pair_ids", "y"])
@pytest.mark.parametrize("n_components", [3, "auto"])
def test_groups_of_any_size(backend, labelled, small_blocks, source, n_components):
    X = labelled[0][:60]
    ids = labelled[1][:60] * 10 + np.random.default_rng(0).integers(3, size=60)
    ids[:2] = 98, 99
    model = PCAPlusPlus(n_components, truncation=None, shrinkage=0, scaling="whiten")
    components = host(model.fit(backend.asarray(X), **{source: ids}).components_)
    values, vectors = reference.pca_plus_plus(*reference.group_covariances(X, ids), len(components))
    assert model.pair_source_ == source
    np.testing.assert_allclose(host(model.eigenvalues_), values, atol=1e-10)
    np.testing.assert_allclose(components, reference.with_signs_of(vectors, components), atol=1e-8)
    np.testing.assert_allclose(host(model.mean_), X[np.bincount(ids)[ids] > 1].mean(axis=0))


def test_pca_plus_is_the_top_eigenvectors_of_the_shared_covariance(backend, views):
    model = PCAPlus(3).fit(backend.asarray(views.X), X_pos=backend.asarray(views.X_pos))
    values, vectors = np.linalg.eigh(reference.view_covariances(views.X, views.X_pos)[0])
    components = host(model.components_)
    np.testing.assert_allclose(host(model.eigenvalues_), values[::-1][:3])
    np.testing.assert_allclose(
        components, reference.with_signs_of(vectors.T[::-1][:3], components), atol=1e-9
    )


def test_pair_sources_agree_and_take_turns(views):
    X, X_pos, y = views.X, views.X_pos, np.arange(140) % 3
    expected = PCAPlusPlus().fit(X, X_pos=X_pos)
    by_ids = PCAPlusPlus().fit(np.vstack([X, X_pos]), pair_ids=np.tile(-np.arange(140) / 3, 2))
    augmented = PCAPlusPlus(augment=lambda X, rng: X_pos)
    np.testing.assert_allclose(by_ids.selection_.scores, expected.selection_.scores, atol=1e-9)
    np.testing.assert_allclose(by_ids.components_, expected.components_, atol=1e-9)
    np.testing.assert_allclose(augmented.fit(X, y).components_, expected.components_)
    augmented.set_params(n_components=2)
    assert augmented.fit(X, y).pair_source_ == "augment"
    assert augmented.fit(X, y, pair_ids=np.arange(140) // 2).pair_source_ == "pair_ids"
    assert augmented.fit(X, y, X_pos=X_pos).pair_source_ == "X_pos"


def test_augment_is_seeded_and_may_work_in_place(views):
    def jitter(X, rng):
        X += rng.normal(size=X.shape)
        return X

    X = views.X.copy()
    first, again, other = (
        PCAPlusPlus(2, augment=jitter, random_state=seed).fit(X) for seed in (0, 0, 1)
    )
    np.testing.assert_array_equal(X, views.X)
    np.testing.assert_array_equal(first.components_, again.components_)
    assert not np.allclose(first.components_, other.components_)


@given(paired_view_models(), st.sampled_from([0, 1.0, "auto"]))
def test_whiten_gives_identity_covariance(data, shrinkage):
    model = PCAPlusPlus(3, shrinkage=shrinkage).fit(data.X, X_pos=data.X_pos)
    fitted_on = np.delete([data.X, data.X_pos], model.outliers_, axis=1)
    Z = model.transform(np.vstack(fitted_on))
    np.testing.assert_allclose(Z.T @ Z / len(Z), np.eye(3), atol=1e-8)


def test_the_other_scalings(backend, views, labelled):
    def fit(scaling):
        model = PCAPlusPlus(2, shrinkage=0, scaling=scaling)
        return host(
            model.fit(backend.asarray(views.X), X_pos=backend.asarray(views.X_pos)).components_
        )

    gaps = (views.X - views.X_pos) @ fit("within").T
    np.testing.assert_allclose(gaps.T @ gaps / (2 * len(gaps)), np.eye(2), atol=1e-9)
    np.testing.assert_allclose(fit("orthonormal") @ fit("orthonormal").T, np.eye(2), atol=1e-12)
    assert subspace_distance(fit("orthonormal"), fit("whiten")) < 1e-9
    np.testing.assert_array_equal(fit("auto"), fit("whiten"))
    np.testing.assert_array_equal(
        PCAPlusPlus().fit(*labelled).components_,
        PCAPlusPlus(scaling="within").fit(*labelled).components_,
    )


@given(paired_view_models())
def test_symmetric_in_the_views(data):
    first, second = (
        PCAPlusPlus().fit(data.X, X_pos=data.X_pos),
        PCAPlusPlus().fit(data.X_pos, X_pos=data.X),
    )
    np.testing.assert_allclose(first.components_, second.components_, atol=1e-8)


@given(paired_view_models(), seeds)
def test_equivariant_under_rotation(data, seed):
    rotation = ortho_group.rvs(data.X.shape[1], random_state=seed)
    model = PCAPlusPlus(robust=False)  # outliers are measured from the columns' medians
    expected = model.fit(data.X, X_pos=data.X_pos).components_ @ rotation
    rotated = model.fit(data.X @ rotation, X_pos=data.X_pos @ rotation).components_
    np.testing.assert_allclose(rotated, reference.with_signs_of(expected, rotated), atol=1e-7)


@given(seeds)
def test_a_stronger_background_hurts_pca_plus_only(seed):
    def error(model, strength):
        data = make_contrastive_factors(
            500,
            20,
            signal_variances=[20, 10],
            background_variances=[strength] * 5,
            random_state=seed,
        )
        return subspace_distance(model.fit(data.X, X_pos=data.X_pos).components_, data.signal)

    # The error is near 0.05 at any strength; the allowance is for its scatter.
    assert error(PCAPlusPlus(2), 1e5) < error(PCAPlusPlus(2), 30) + 0.02
    assert error(PCAPlus(2), 1e5) > max(0.7, 2 * error(PCAPlus(2), 30))


@pytest.mark.parametrize("n_features", [50, 450, 900])
def test_the_published_estimator_meets_the_corrected_limit(n_features):
    errors = []
    for seed in range(6):
        data = make_contrastive_factors(500, n_features, random_state=seed)
        model = PCAPlusPlus(5, truncation=10, shrinkage=0, pool_views=False)
        errors.append(
            subspace_distance(model.fit(data.X, X_pos=data.X_pos).components_, data.signal)
        )
    assert np.mean(errors) == pytest.approx(fixed_aspect_error(10, n_features / 500), rel=0.15)


def test_growing_spikes_meet_their_limit():
    data = make_contrastive_factors(
        200, 4000, signal_variances=[100], background_variances=[900], random_state=0
    )
    model = PCAPlusPlus(1, truncation=2, shrinkage=0, pool_views=False).fit(
        data.X, X_pos=data.X_pos
    )
    assert subspace_distance(model.components_, data.signal) == pytest.approx(
        growing_spike_error(100, 20), rel=0.15
    )


def test_patterns_span_the_signal_when_the_background_overlaps_it():
    data = make_contrastive_factors(5000, 30, overlap=0.6, random_state=0)
    model = PCAPlusPlus(5).fit(data.X, X_pos=data.X_pos)
    assert (
        subspace_distance(model.patterns_, data.signal)
        < 0.2
        < 0.5
        < subspace_distance(model.components_, data.signal)
    )


@pytest.mark.parametrize("scaling", ["denoise", "whiten", "within", "signal", "orthonormal"])
def test_inverse_transform_is_least_squares(backend, views, scaling):
    model = PCAPlusPlus(2, shrinkage=0.5, scaling=scaling)
    model.fit(backend.asarray(views.X + 3), X_pos=backend.asarray(views.X_pos + 3))
    both = np.vstack([views.X, views.X_pos]) + 3
    Z = model.transform(backend.asarray(both))
    design = np.column_stack([host(Z), np.ones(len(both))])
    expected = design @ np.linalg.lstsq(design, both)[0]
    np.testing.assert_allclose(host(model.inverse_transform(Z)), expected, atol=1e-9)


def test_score_is_the_mean_correlation_between_views(backend, views):
    model = PCAPlusPlus(2).fit(
        backend.asarray(views.X[:90]), X_pos=backend.asarray(views.X_pos[:90])
    )
    A, B, V = views.X[90:], views.X_pos[90:], host(model.components_)

    def expected(rows):
        shared, total = reference.view_covariances(A[rows] @ V.T, B[rows] @ V.T)
        return pytest.approx(np.mean(np.diag(shared) / np.diag(total)))

    weights, X, X_pos = np.arange(50) % 3, backend.asarray(A), backend.asarray(B)
    assert model.score(X, X_pos=X_pos) == expected(np.arange(50))
    assert model.score(X, X_pos=X_pos, sample_weight=weights) == expected(
        np.repeat(np.arange(50), weights)
    )
    ids = np.arange(50) // 7
    assert model.score(X, pair_ids=ids, sample_weight=np.ones(50)) == pytest.approx(
        model.score(X, pair_ids=ids)
    )


def test_the_largest_entry_of_a_component_is_positive(views):
    components = PCAPlusPlus(4).fit(views.X, X_pos=views.X_pos).components_
    assert np.all(components[np.arange(4), np.abs(components).argmax(axis=1)] > 0)
    np.testing.assert_allclose(
        PCAPlusPlus(4).fit(-views.X, X_pos=-views.X_pos).components_, components, atol=1e-9
    )
