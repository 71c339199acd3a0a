"""Sets cover on rows that are not independent: copies, groups, and discrete values."""

import numpy as np
import pytest
import sklearn
from outcomes import host
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate

from skdircol import FewShotClassifier, NearestCentroidCertified
from skdircol._base.labelled import LabelledRows
from skdircol._classify.centroids import CentroidRule
from skdircol._classify.left_out_centroids import left_out_scores
from skdircol._input.matrix import read_matrix

both = pytest.mark.parametrize("kind", [NearestCentroidCertified, FewShotClassifier])
pytestmark = pytest.mark.filterwarnings("error")
MEANS = 0.2 * np.random.default_rng(1).normal(size=(400, 200))


def draw(n_classes, n_each, rng):
    y = np.repeat(np.arange(n_classes), n_each)
    return MEANS[y] + rng.normal(size=(len(y), 200)), y


def coverage(model, X, y):
    return model.predict_set(X)[np.arange(len(y)), y].mean()


@both
@pytest.mark.parametrize("noise", [0, 1e-6, 1e-3])
def test_near_copies_give_the_result_of_the_originals(backend, kind, noise):
    rng = np.random.default_rng(0)
    (X, y), (fresh, _) = draw(10, 5, rng), draw(10, 5, rng)
    rows = rng.permutation(150) % 50
    copies = backend.asarray(X[rows] + noise * rng.normal(size=(150, 200)))
    actual = kind().fit(copies, y[rows]).predict_proba(fresh)
    np.testing.assert_allclose(host(actual), kind().fit(X, y).predict_proba(fresh), atol=5e-3)


@pytest.mark.parametrize(("n_classes", "n_copies"), [(20, 10), (20, 11), (100, 3), (400, 3)])
@pytest.mark.parametrize("layout", [np.repeat, np.tile])
def test_centroid_sets_cover_copies_that_its_sample_lacks(n_classes, n_copies, layout):
    rng = np.random.default_rng(0)
    X, y = draw(n_classes, 5, rng)
    rows = layout(np.arange(len(y)), n_copies)
    X = X[rows] + 1e-4 * rng.normal(size=(len(rows), 200))
    fitted = NearestCentroidCertified(bound=None).fit(X, y[rows])
    assert 0.85 < coverage(fitted, *draw(n_classes, 2000 // n_classes, rng)) < 0.96


def test_batches_of_oversampled_rows():
    rng, shares = np.random.default_rng(0), []
    for _ in range(5):
        (X, y), model = draw(40, 5, rng), NearestCentroidCertified(bound=None)
        for rows in rng.integers(200, size=(2, 4000)):
            model.partial_fit(X[rows], y[rows])
        shares.append(coverage(model, *draw(40, 25, rng)))
    # A batch's copies are estimated from the sample, which errs on the wide side.
    assert 0.87 < np.mean(shares) < 1


@both
@pytest.mark.parametrize("how", ["copies", "weights", "groups"])
def test_sets_cover_when_one_row_is_most_of_its_class(kind, how):
    rng, shares = np.random.default_rng(0), []
    for _ in range(5):
        (X, y), weights = draw(20, 6, rng), np.where(np.arange(120) % 6, 1, 30)
        rows = np.repeat(np.arange(120), weights)
        views = X[rows] + 0.3 * (how == "groups") * rng.normal(size=(len(rows), 200))
        data = (X, y, weights) if how == "weights" else (views, y[rows])
        fitted = kind().fit(*data, groups=rows if how == "groups" else None)
        shares.append(coverage(fitted, *draw(20, 50, rng)))
    assert 0.86 < np.mean(shares) < 0.99


def augmented(rng):
    """Four views of each of 80 instances."""
    X, y = draw(10, 8, rng)
    groups = np.repeat(np.arange(80), 4)
    views = X[groups] + 0.5 * rng.normal(size=(320, 200))
    return views, y[groups], groups


def customers(rng):
    """Each of 40 customers writes of a few classes, in a way of their own in each."""
    cells = rng.permutation(400)[:100].repeat(3)
    groups, y = np.divmod(cells, 10)
    habits = rng.normal(size=(400, 200))[cells] + 0.5 * rng.normal(size=(40, 200))[groups]
    return MEANS[y] + habits + 0.5 * rng.normal(size=(300, 200)), y, groups


@pytest.mark.parametrize("source", [augmented, customers])
@pytest.mark.parametrize(
    "model",
    [NearestCentroidCertified(bound=None), FewShotClassifier(), FewShotClassifier(n_landmarks=60)],
    ids=repr,
)
def test_sets_cover_new_groups(model, source):
    rng, shares = np.random.default_rng(0), []
    for _ in range(8):
        (X, y, groups), fresh = source(rng), source(rng)[:2]
        shares.append(coverage(model.fit(X, y, groups=groups.astype(str)), *fresh))
    assert 0.87 < np.mean(shares) < 0.97
    assert coverage(model.fit(X, y, groups=np.arange(len(y))), *fresh) < 0.8


@both
@pytest.mark.parametrize(("n_shots", "n_views"), [(2, 5), (5, 3), (5, 30), (50, 3)])
@pytest.mark.parametrize("noise", [0.1, 0.3])
def test_sets_cover_after_augmented_rows_without_groups(kind, n_shots, n_views, noise):
    rng, shares = np.random.default_rng(0), []
    model = FewShotClassifier(n_landmarks=200) if kind is FewShotClassifier else kind(bound=None)
    for _ in range(3):
        (X, y), rows = draw(20, n_shots, rng), rng.permutation(20 * n_shots * n_views) // n_views
        model.fit(X[rows] + noise * rng.normal(size=(len(rows), 200)), y[rows])
        shares.append(coverage(model, *draw(20, 50, rng)))
    assert 0.85 < np.mean(shares) < 0.99


@both
def test_a_search_that_keeps_groups_for_its_splitter_ends_in_sets_that_cover(kind):
    rng, shares = np.random.default_rng(0), []
    search = GridSearchCV(kind(), {"priors": ["uniform"]}, cv=GroupKFold(2))
    for _ in range(5):
        X, y, groups = augmented(rng)
        shares.append(coverage(search.fit(X, y, groups=groups).best_estimator_, *draw(10, 99, rng)))
    assert 0.86 < np.mean(shares) < 0.97


@both
def test_the_modes_of_a_class_are_no_groups(kind):
    rng, modes = np.random.default_rng(0), np.arange(400) % 20
    X = 50 * MEANS[modes] + rng.normal(size=(400, 200))
    assert coverage(kind().fit(X, modes % 10), X, modes % 10) > 0.85


def test_a_group_leaves_every_centroid_that_it_is_in(backend, labelled):
    (X, y), rng = labelled, np.random.default_rng(0)
    groups, weights = rng.integers(30, size=140), rng.uniform(0.5, 2, 140)
    rows = LabelledRows(
        read_matrix(backend.asarray(X)), np.arange(4), y, np.arange(140), weights, groups
    )
    summary = rows.means()
    actual = left_out_scores(CentroidRule.of(summary), summary, rows, np.zeros(4))

    def mean(members):
        return np.average(X[members], axis=0, weights=weights[members])

    expected, sizes = (
        np.empty((140, 4)),
        np.array([np.sum((groups == g) & (y == c)) for g, c in zip(groups, y, strict=True)]),
    )
    counted = np.minimum(weights / np.median(weights), 1) / sizes
    for label in range(4):
        is_in = y == label
        parts = np.bincount(groups[is_in], weights[is_in], 30) / weights[is_in].sum()
        near, noise = np.flatnonzero(parts[groups]), np.sum(parts**2)
        gaps = [np.sum((mean(is_in & (groups == groups[i])) - mean(is_in)) ** 2) for i in near]
        variance = np.average(gaps / (1 - 2 * parts[groups[near]] + noise), weights=counted[near])
        for row, group in enumerate(groups):
            others = np.delete(parts, group) / (1 - parts[group])
            distance = np.sum((X[row] - mean(is_in & (groups != group))) ** 2)
            expected[row, label] = variance * (np.sum(others**2) - noise) - distance
    np.testing.assert_allclose(actual.scores, expected)


@both
def test_few_groups_are_too_few_however_many_rows_they_have(kind):
    X, y = draw(2, 60, np.random.default_rng(0))
    fitted = kind().fit(X, y, groups=np.arange(120) // 20)
    with pytest.warns(UserWarning, match="6 independent rows are too few"):
        assert fitted.predict_set(X).all()


@both
def test_groups_of_one_row_change_nothing(kind, labelled):
    X, y = labelled
    actual = kind().fit(X, y, groups=np.arange(140)).predict_proba(X)
    np.testing.assert_array_equal(actual, kind().fit(X, y).predict_proba(X))


@both
def test_routed_groups_reach_the_fit(kind):
    X, y, groups = augmented(np.random.default_rng(0))
    with sklearn.config_context(enable_metadata_routing=True):
        options = {"params": {"groups": groups}, "return_estimator": True, "return_indices": True}
        result = cross_validate(kind(), X, y, cv=GroupKFold(4), **options)
    rows = result["indices"]["train"][0]
    expected = kind().fit(X[rows], y[rows], groups=groups[rows]).predict_proba(X)
    np.testing.assert_array_equal(result["estimator"][0].predict_proba(X), expected)


def test_a_group_too_large_to_leave_out_is_thinned_for_the_calibration_alone(monkeypatch):
    rng, shares = np.random.default_rng(0), []
    model = FewShotClassifier(ridge=0.3, whitening=False, priors="uniform")
    for _ in range(5):
        X, y, groups = augmented(rng)
        expected = model.fit(X, y, groups=groups).decision_function(X)
        with monkeypatch.context() as patch:
            patch.setattr("skdircol._kernel.kernel_fit._MOST_IN_A_GROUP", 2)
            np.testing.assert_allclose(
                model.fit(X, y, groups=groups).decision_function(X), expected
            )
        shares.append(coverage(model, *draw(10, 99, rng)))
    assert 0.86 < np.mean(shares) < 0.97


@both
@pytest.mark.parametrize("n_rows", [60, 2000])
def test_sets_cover_on_binary_features(kind, n_rows):
    rng, shares, sizes = np.random.default_rng(0), [], []
    rates = rng.uniform(0.05, 0.95, (3, 6))

    def binary(n_rows):
        y = np.arange(n_rows) % 3
        return 1.0 * (rng.random((n_rows, 6)) < rates[y]), y

    for _ in range(10):
        fitted, fresh = kind().fit(*binary(n_rows)), binary(1000)
        shares.append(coverage(fitted, *fresh))
        sizes.append(fitted.predict_set(fresh[0]).sum(axis=1).mean())
    assert 0.87 < np.mean(shares) < 0.96
    assert np.mean(sizes) < 2.2


def test_a_huge_constant_column_changes_nothing(labelled):
    X, y = labelled
    fitted = FewShotClassifier().fit(np.column_stack([X, np.full(140, 1.7e15)]), y)
    assert fitted.n_landmarks_ == 140
