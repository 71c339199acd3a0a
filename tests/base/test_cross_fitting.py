"""A step behind a projection that was fitted on the same labels must be calibrated honestly."""

import pickle

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from outcomes import host
from scipy.linalg import orthogonal_procrustes
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skdircol import (
    DirectionalCollapseScorer,
    FewShotClassifier,
    NearestCentroidCertified,
    PCAPlus,
    PCAPlusPlus,
)
from skdircol.fewshot import certify

pytestmark = pytest.mark.filterwarnings(
    "ignore:No component is clearly", "ignore:There are too few"
)
PROJECTIONS = [PCAPlusPlus(), DirectionalCollapseScorer()]
each_projection = pytest.mark.parametrize("projection", PROJECTIONS, ids=repr)


def draw(seed, n_shots, n_classes=8, n_features=60, gap=3):
    rng = np.random.default_rng(seed)
    y = np.arange(n_classes * (n_shots + 100)) % n_classes
    X = rng.normal(size=(len(y), n_features)) + gap * np.eye(n_features)[y]
    n = n_classes * n_shots
    return X[:n], y[:n], X[n:], y[n:]


def coverage_and_accuracy(classifier, Z, y):
    return classifier.predict_set(Z)[np.arange(len(y)), y].mean(), classifier.score(Z, y)


@pytest.mark.simulation
@each_projection
@pytest.mark.parametrize(
    ("classifier", "n_shots", "copies"),
    [
        (NearestCentroidCertified(bound=None), 2, 1),
        (NearestCentroidCertified(bound=None), 8, 1),
        (NearestCentroidCertified(bound=None), 8, 3),
        (FewShotClassifier(), 8, 1),
    ],
)
def test_sets_cover_and_accuracy_stays(projection, classifier, n_shots, copies, n_runs):
    results = []
    for seed in range(n_runs(quick=6, long=100)):
        X, y, X_new, y_new = draw(seed, n_shots)
        X, y = np.repeat(X, copies, axis=0), np.repeat(y, copies)
        step, last = make_pipeline(clone(projection), clone(classifier)).fit(X, y)
        plain, Z = clone(classifier).fit(step.transform(X), y), step.transform(X_new)
        results.append([coverage_and_accuracy(model, Z, y_new) for model in (last, plain)])
    (coverage, accuracy), (plain_coverage, plain_accuracy) = np.mean(results, axis=0)
    assert plain_coverage < 0.8 < 0.86 < coverage
    # Centroids lose nothing. The kernel classifier pays a few points for its noisier rows.
    assert accuracy > plain_accuracy - (0.04 if isinstance(classifier, FewShotClassifier) else 0.01)


@pytest.mark.simulation
@each_projection
@pytest.mark.parametrize("n_shots", [99, 100])
def test_both_sides_of_the_limit_of_rows_for_each_column(projection, n_shots, n_runs):
    covered = []
    for seed in range(n_runs(quick=15, long=200)):
        X, y, X_new, y_new = draw(seed, n_shots, n_classes=2, n_features=20, gap=1.5)
        Z = projection.fit_transform(X, y)
        assert np.allclose(Z, projection.transform(X)) == (n_shots == 100)
        classifier = NearestCentroidCertified(bound=None).fit(Z, y)
        covered.append(coverage_and_accuracy(classifier, projection.transform(X_new), y_new)[0])
    assert np.mean(covered) > 0.86


@pytest.mark.parametrize(
    "projection", [PCAPlusPlus(3, truncation=8, shrinkage=1), PCAPlus(3), PROJECTIONS[1]], ids=repr
)
def test_against_a_fit_for_each_fold(backend, projection):
    X, y, *_ = draw(0, 10, n_classes=4, n_features=12)
    seen = clone(projection).fit(X, y).transform(X)
    unseen, folds = seen.copy(), np.arange(40) // 4 % 5
    for fold in range(5):
        rest = folds != fold
        Z = clone(projection).fit(X[rest], y[rest]).transform(X)
        Z -= Z[rest].mean(axis=0)
        rotation, _ = orthogonal_procrustes(Z[rest], seen[rest] - seen[rest].mean(axis=0))
        unseen[~rest] = Z[~rest] @ rotation + seen[rest].mean(axis=0)
    fitted, held_out = (np.array([Z[y == c].mean(axis=0) for c in y]) for Z in (seen, unseen))
    shrunk = fitted * np.sum(fitted * held_out) / np.sum(fitted**2)
    actual = clone(projection).fit_transform(backend.asarray(X), y)
    assert backend.holds(actual)
    assert_allclose(host(actual), shrunk + (10 / 9) ** 0.5 * (unseen - held_out), atol=1e-8)


@pytest.mark.parametrize("solver", ["samples", "iterative"])
def test_the_wide_solvers(solver):
    X, y, *_ = draw(0, 6, n_classes=4, n_features=40)
    expected = PCAPlusPlus(solver="features").fit_transform(X, y)
    actual = PCAPlusPlus(solver=solver).fit_transform(scipy.sparse.csr_array(X), y)
    assert_allclose(actual, expected, atol=1e-6)


def test_other_pairs_are_not_cross_fitted(views):
    model, y = PCAPlusPlus(), np.arange(140) % 20
    assert_allclose(model.fit_transform(views.X, y, X_pos=views.X_pos), model.transform(views.X))


@each_projection
def test_classes_of_one_or_two_rows_and_an_outlier(projection):
    X, y, *_ = draw(0, 8)
    y[:3], X[9] = [8, 9, 9], 1e4
    Z = projection.fit_transform(X, y)
    assert np.isfinite(Z).all()
    if isinstance(projection, PCAPlusPlus):
        assert projection.outliers_.tolist() == [9]
        assert np.abs(np.delete(Z, 9, axis=0)).max() < 20
    assert np.isfinite(projection.fit_transform(X[10:14], [0, 0, 1, 1])).all()


@each_projection
def test_a_certificate_still_knows_the_training_rows(projection):
    X, y, X_new, y_new = draw(0, 8)
    pipeline = make_pipeline(StandardScaler(), clone(projection), NearestCentroidCertified())
    loaded = pickle.loads(pickle.dumps(pipeline.fit(X, y)))
    with pytest.raises(ValueError, match="was fitted on"):
        certify(loaded, X, y)
    assert certify(loaded, np.vstack([X, X_new]), np.append(y, y_new)) == certify(
        loaded, X_new, y_new
    )


@pytest.mark.simulation
def test_replicates_stay_in_one_fold(n_runs):
    covered = []
    for seed in range(n_runs(quick=5, long=100)):
        X, y, X_new, y_new = draw(seed, 8)
        ids = np.repeat(np.arange(64), 4)
        X, y = X[ids] + np.random.default_rng(seed).normal(size=(256, 60)) / 3, y[ids]
        step, both = PCAPlusPlus(), []
        for fold_ids in ids, None, np.arange(256):
            Z = step.fit_transform(X, y, fold_ids=fold_ids)
            classifier = NearestCentroidCertified(bound=None).fit(Z, y, groups=ids)
            both.append(coverage_and_accuracy(classifier, step.transform(X_new), y_new)[0])
        covered.append(both)
    given, found, ignored = np.mean(covered, axis=0)
    assert ignored < 0.7 < 0.85 < min(given, found)


def test_pair_ids_that_are_the_labels():
    X, y, *_ = draw(0, 8)
    model = PCAPlusPlus(7, truncation=None, shrinkage=1, scaling="within")
    expected = model.fit_transform(X, y)
    assert_allclose(model.fit_transform(X, y, pair_ids=(-y).astype(str)), expected, atol=1e-9)
    for other in None, y % 2, np.where(y == 0, np.nan, y):
        assert_allclose(model.fit_transform(X, other, pair_ids=y), model.transform(X))


def test_a_scorer_that_only_rotates_does_not_cross_fit():
    X, y, *_ = draw(0, 3, n_features=8)
    scorer = DirectionalCollapseScorer()
    assert_allclose(scorer.fit_transform(X[:, :7], y), scorer.transform(X[:, :7]))
