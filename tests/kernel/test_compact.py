import dask.array as da
import numpy as np
import pool_reference
import pytest
from outcomes import host
from sklearn.datasets import load_digits

from skdircol import FewShotClassifier
from skdircol._kernel import compact_fit

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def cuts(monkeypatch):
    """The groups of each cut."""
    found, cut = [], compact_fit.cut_into_groups

    def spy(points, *arguments):
        found.append(cut(points, *arguments))
        return found[-1]

    monkeypatch.setattr(compact_fit, "cut_into_groups", spy)
    return found


def expected_scores(X, y, known, new, members, whitening):
    Z, Z_new = (pool_reference.points(A, X[known], whitening) for A in (X, new))
    all_members = np.full(len(X), -1)
    all_members[known] = members
    K, K_new = pool_reference.compact_kernels(Z, Z_new, all_members)
    targets = np.eye(y.max() + 1)[y[known]] - 1 / (y.max() + 1)
    return K_new[:, known] @ pool_reference.label_ridge(K, y, known, 0.3 + 0.1) @ targets


@pytest.mark.parametrize("whitening", [False, True])
@pytest.mark.parametrize("n_features", [7, 100])
def test_the_rule_and_its_held_out_scores_against_dense_formulas(
    backend, small_blocks, cuts, monkeypatch, whitening, n_features
):
    rng, y = np.random.default_rng(0), np.repeat([0, 1, 2], [3, 16, 31])
    X, new = rng.normal(size=(2, 50, n_features)) + np.eye(3, n_features)[y]
    seen, gather = [], compact_fit.Folds.left_out
    monkeypatch.setattr(compact_fit.Folds, "left_out", lambda *a: seen.extend(a) or gather(*a))
    model = FewShotClassifier(ridge=0.3, whitening=whitening, compact=True, backend=backend)
    model.set_params(priors="uniform")
    actual = model.fit(X, y).decision_function(new)
    expected = expected_scores(X, y, np.arange(50), new, cuts[-1], whitening)
    np.testing.assert_allclose(actual, expected, atol=1e-8)
    assert model.n_landmarks_ == cuts[-1].max() + 1
    folds, _, scores = seen
    for is_known, scored, members, actual in zip(
        folds.known, folds.scored, cuts, scores, strict=False
    ):
        held_out = expected_scores(X, y, np.flatnonzero(is_known), X[scored], members, whitening)
        np.testing.assert_allclose(host(actual), held_out, atol=1e-8)


def test_rows_outside_the_sample_are_fitted_too():
    rng, y = np.random.default_rng(0), np.arange(6000) % 3
    X = rng.normal(size=(6000, 20)) + 1.2 * np.eye(3, 20)[y]
    model = FewShotClassifier(compact=True, n_landmarks=3, ridge=1, whitening=False)
    best = np.mean(X[3000:, :3].argmax(axis=1) == y[3000:])
    assert model.fit(X[:30], y[:30]).score(X[3000:], y[3000:]) < best - 0.05
    assert model.fit(X[:3000], y[:3000]).score(X[3000:], y[3000:]) > best - 0.015
    assert model.n_landmarks_ == 3
    expected = model.predict_proba(X)
    model.fit(da.from_array(X[:3000], chunks=(700, -1)), y[:3000])
    np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-8)


def test_it_costs_little_accuracy_on_digits():
    X, y = load_digits(return_X_y=True)
    losses = []
    for seed in range(4):
        train, new = np.split(np.random.default_rng(seed).permutation(len(y)), [200])
        full, compact = (
            FewShotClassifier(compact=c).fit(X[train], y[train]) for c in (False, True)
        )
        losses.append(full.score(X[new], y[new]) - compact.score(X[new], y[new]))
    assert np.mean(losses) < 0.03


def test_prototypes_separate_what_no_line_does():
    X = np.random.default_rng(0).normal(size=(1200, 3))
    y = X[:, 0] * X[:, 1] > 0
    assert FewShotClassifier(compact=True).fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.9


@pytest.mark.simulation
@pytest.mark.parametrize("case", ["2 shots", "10 shots", "groups", "sample and one fold"])
def test_sets_cover_new_rows(case, monkeypatch, n_runs):
    n_rows = {"2 shots": 40, "10 shots": 200, "groups": 100}.get(case, 600)
    model, covered = FewShotClassifier(compact=True), []
    if case == "sample and one fold":
        monkeypatch.setattr("skdircol._kernel.folds._MOST_ROWS", 100)
        model.set_params(n_landmarks=20)
    for seed in range(n_runs(quick=15, long=100)):
        rng, y = np.random.default_rng(seed), np.arange(n_rows + 500) % 20
        X = 0.6 * rng.normal(size=(20, 40))[y] + rng.normal(size=(len(y), 40))
        rows = np.tile(np.arange(n_rows), 3 if case == "groups" else 1)
        noise = 0.4 * (case == "groups") * rng.normal(size=(len(rows), 40))
        sets = model.fit(X[rows] + noise, y[rows], groups=rows).predict_set(X[n_rows:])
        covered.append(sets[np.arange(500), y[n_rows:]].mean())
    assert 0.88 < np.mean(covered) < 0.96


def test_what_it_refuses(labelled):
    X, y = labelled
    with pytest.raises(ValueError, match="only 4 distinct rows"):
        FewShotClassifier(compact=True).fit(np.tile(X[:4], (3, 1)), [0, 0, 1, 1] * 3)
    with pytest.raises(ValueError, match="compact must be"):
        FewShotClassifier(compact="yes").fit(X, y)
    with pytest.raises(ValueError, match="keeps no training row"):
        FewShotClassifier(compact=True).fit(X, y).kneighbors(X)
