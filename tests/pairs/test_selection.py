import warnings

import numpy as np
import pytest
import reference

from skdircol import PCAPlusPlus
from skdircol._pairs.views.pairs import fold_of
from skdircol.datasets import make_contrastive_factors
from skdircol.metrics import subspace_distance
from skdircol.theory import fixed_aspect_error


@pytest.mark.parametrize("n_features", [50, 200])
def test_the_defaults_find_the_rank_and_beat_the_published_limit(n_features):
    errors, counts = [], []
    for seed in range(6):
        data = make_contrastive_factors(500, n_features, random_state=seed)
        errors.append(
            subspace_distance(PCAPlusPlus(5).fit(data.X, X_pos=data.X_pos).components_, data.signal)
        )
        counts.append(PCAPlusPlus().fit(data.X, X_pos=data.X_pos).n_components_)
    assert np.mean(errors) <= 0.85 * fixed_aspect_error(10, n_features / 500)
    assert counts.count(5) >= 5


def test_scores_are_those_of_plain_cross_validation(views):
    model = PCAPlusPlus(2).fit(views.X, X_pos=views.X_pos)
    report, folds = model.selection_, fold_of(np.arange(140), 5)
    whole_trace = np.trace(reference.view_covariances(views.X, views.X_pos)[1])
    table = []
    for truncation, shrinkage in zip(report.truncations, report.shrinkages, strict=True):
        table.append([])
        for fold in range(5):
            shared, total = reference.view_covariances(
                views.X[folds != fold], views.X_pos[folds != fold]
            )
            V = reference.pca_plus_plus(
                shared, total, 2, truncation, shrinkage * whole_trace / np.trace(total)
            )[1].T
            mean = (views.X + views.X_pos)[folds != fold].mean(axis=0) / 2
            A, B = ((view[folds == fold] - mean) @ V for view in (views.X, views.X_pos))
            table[-1].append(np.mean(2 * np.sum(A * B, axis=0) / np.sum(A**2 + B**2, axis=0)))
    np.testing.assert_allclose(report.scores, np.mean(table, axis=1), atol=1e-9)
    is_tied = report.scores >= report.scores.max() - 0.005
    assert model.truncation_ == report.truncations[is_tied].min()
    assert model.truncation_ == report.truncations[report.chosen]
    gaps = np.array(table[np.argmax(report.scores)]) - table
    np.testing.assert_allclose(report.std_errors, gaps.std(axis=1, ddof=1) / 5**0.5, atol=1e-9)
    assert model.shrinkage_ == report.shrinkages[report.chosen]


def test_folds_do_not_split_a_group():
    # Views that agree only by chance would look aligned if a group sat on both sides of a fold.
    rng = np.random.default_rng(0)
    with pytest.warns(UserWarning, match="No component is clearly shared"):
        model = PCAPlusPlus().fit(rng.normal(size=(240, 150)), pair_ids=rng.permutation(240) // 6)
    assert model.n_components_ == 1


def test_labels_give_at_most_one_less_than_the_classes(labelled):
    assert PCAPlusPlus().fit(*labelled).n_components_ == 3
    with pytest.warns(UserWarning, match="exceeds what the views share: only 3"):
        assert PCAPlusPlus(5).fit(*labelled).n_components_ == 5


def test_labels_whose_means_span_few_directions():
    rng = np.random.default_rng(0)
    y = np.arange(2000) % 10
    X = rng.normal(size=(2000, 20))
    X[:, :3] += 2 * rng.normal(size=(10, 3))[y]
    assert PCAPlusPlus().fit(X, y).n_components_ == 3


def test_few_labels_drop_no_direction():
    rng = np.random.default_rng(0)
    y = np.arange(40) % 8
    model = PCAPlusPlus().fit(rng.normal(size=(40, 30)) + 0.5 * rng.normal(size=(8, 30))[y], y)
    assert (model.n_components_, model.truncation_) == (7, 30)
    assert model.shrinkage_ >= 0.1


def test_tiny_inputs_follow_the_rule(views):
    with pytest.warns(UserWarning, match="too few independent pairs.*needs 10"):
        model = PCAPlusPlus().fit(views.X[:9], X_pos=views.X_pos[:9])
    assert (model.selection_, model.truncation_, model.shrinkage_) == (None, 7, 1.0)
    every = PCAPlusPlus(7, truncation=None, shrinkage=1, scaling="within").fit(
        views.X[:9], X_pos=views.X_pos[:9]
    )
    shared, total = reference.view_covariances(
        every.transform(views.X[:9]), every.transform(views.X_pos[:9])
    )
    assert model.n_components_ == np.sum(np.diag(shared) / np.diag(total) > 0.5)


def test_a_weak_signal_under_many_strong_backgrounds():
    data = make_contrastive_factors(
        2000,
        120,
        signal_variances=[6, 5],
        background_variances=np.geomspace(1e4, 20, 70),
        random_state=0,
    )
    model = PCAPlusPlus().fit(data.X, X_pos=data.X_pos)
    assert (model.n_components_, model.truncation_) == (2, 72)


def test_outliers_cost_no_factor():
    for seed in range(6):
        data = make_contrastive_factors(500, 100, random_state=seed)
        data.X[:5] += 10 * data.X.std() * np.random.default_rng(seed + 100).normal(size=(5, 100))
        model = PCAPlusPlus(5).fit(data.X, X_pos=data.X_pos)
        Z = model.transform(data.X_pos)
        unexplained = np.linalg.lstsq(Z, data.latent - data.latent.mean(axis=0))[1]
        assert np.all(unexplained < 0.5 * 500 * data.latent.var(axis=0))


@pytest.mark.parametrize("n_groups", [4, 7, 12])
def test_a_few_large_groups_lose_no_signal(n_groups):
    rng, ids = np.random.default_rng(0), np.arange(600) % n_groups
    X = rng.normal(size=(600, 30))
    X[:, :2] += 5 * rng.normal(size=(n_groups, 2))[ids]
    model = PCAPlusPlus().fit(X, pair_ids=ids)
    assert model.n_components_ >= 2
    assert subspace_distance(model.components_[:2], np.eye(30)[:2]) < 0.5


def test_wide_data_does_not_smear_the_signal_over_many_components():
    data = make_contrastive_factors(100, 2000, signal_variances=[400, 300, 200], random_state=0)
    assert PCAPlusPlus().fit(data.X, X_pos=data.X_pos).n_components_ == 3


def test_many_weakly_shared_directions_do_not_drown_the_strong_ones():
    data = make_contrastive_factors(
        3000, 60, signal_variances=[20] * 4 + [0.3] * 40, background_variances=[], random_state=0
    )
    model = PCAPlusPlus().fit(data.X, X_pos=data.X_pos)
    assert model.n_components_ == 4
    assert model.selection_.threshold < 0.1 < 0.35 < model.selection_.cutoff < 0.4
    # The weak ones are real, so asking for them is no fault.
    with warnings.catch_warnings(action="error"):
        PCAPlusPlus(20).fit(data.X, X_pos=data.X_pos)


@pytest.mark.filterwarnings("ignore:No component", "ignore:There are too few")
@pytest.mark.parametrize("seed", range(8))
def test_a_dozen_wide_pairs_choose_alike_in_batches(seed):
    rng, n = np.random.default_rng(seed), 10 + seed % 3
    X, X_pos = rng.normal(size=(n, 50)) * (np.arange(50) < 2) + rng.normal(size=(2, n, 50)) / 2
    whole, streamed = PCAPlusPlus().fit(X, X_pos=X_pos), PCAPlusPlus()
    for start in range(0, n, 4):
        streamed.partial_fit(X[start : start + 4], X_pos=X_pos[start : start + 4])
    report = whole.selection_
    assert report.truncations[report.shrinkages == 0].max() < n
    np.testing.assert_allclose(streamed.selection_.scores, report.scores, atol=1e-7)
    np.testing.assert_allclose(streamed.components_, whole.components_, atol=1e-7)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_plenty_of_pairs_in_many_features(dtype):
    data = make_contrastive_factors(5400, 270, random_state=0)
    model = PCAPlusPlus().fit(data.X.astype(dtype), X_pos=data.X_pos.astype(dtype))
    assert (model.n_components_, model.truncation_) == (5, 10)
    # All 270 axes with no ridge are solved in float32, and are only a little worse.
    assert 0 < model.selection_.scores.max() - model.selection_.scores[-1] < 0.05
