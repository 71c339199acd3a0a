import lzma
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from outcomes import host
from sklearn.exceptions import NotFittedError

from skdircol import FewShotClassifier, SemiSupervisedClassifier


def plain_distances(X, fitted, whitening):
    """Return the distances to the fitted rows, from explicit whitened rows of unit length."""
    mean, S, W = fitted.mean(axis=0), np.cov(fitted.T, bias=True), np.eye(X.shape[1])
    if whitening:
        values, vectors = np.linalg.eigh(S + 3 * np.trace(S) / len(S) * W)
        W = vectors / np.sqrt(values)
    lift = np.sqrt(np.mean(((fitted - mean) @ W) ** 2))
    Z, T = (np.column_stack([(A - mean) @ W, np.full(len(A), lift)]) for A in (X, fitted))
    Z, T = (A / np.linalg.norm(A, axis=1, keepdims=True) for A in (Z, T))
    return np.linalg.norm(Z[:, None] - T, axis=2)


@pytest.mark.parametrize("whitening", [False, True])
@pytest.mark.parametrize("k", [1, 4, 90])
def test_equals_a_plain_search(backend, labelled, small_blocks, whitening, k):
    X, y = labelled
    fitted = FewShotClassifier(whitening=whitening).fit(backend.asarray(X[:90]), y[:90])
    distances, positions = fitted.kneighbors(backend.asarray(X[90:]), k)
    assert backend.holds(distances)
    assert backend.holds(positions)
    expected = plain_distances(X[90:], X[:90], whitening)
    np.testing.assert_array_equal(host(positions), expected.argsort(axis=1)[:, :k])
    np.testing.assert_allclose(host(distances), np.sort(expected)[:, :k], atol=1e-8)


@pytest.mark.parametrize("dtype", ["f", "d"])
@pytest.mark.parametrize("n_landmarks", ["auto", 40])
def test_positions_allow_for_copies_removed_rows_landmarks_and_an_index(
    labelled, dtype, n_landmarks
):
    rows = np.r_[0, 0, 1, 1, np.arange(140)]
    X = pd.DataFrame(labelled[0][rows].astype(dtype) + 1000, index=1000 - np.arange(144))
    weights = 1.0 * (np.arange(144) % 7 != 6)
    fitted = FewShotClassifier(n_landmarks=n_landmarks).fit(X, labelled[1][rows], weights)
    distances, positions = (A[:, 0] for A in fitted.kneighbors(X))
    assert distances.dtype == dtype
    assert len(set(positions)) == fitted.n_landmarks_
    assert weights[positions].all()
    assert {1, 3, 4, 5}.isdisjoint(positions)
    np.testing.assert_array_equal(distances < 0.002, rows[positions] == rows)
    np.testing.assert_array_equal(positions[positions], positions)


@pytest.mark.parametrize("max_unlabeled", [0, "auto"])
def test_a_pool_gives_its_labelled_rows(max_unlabeled, monkeypatch):
    # These classes are so far apart that either rule may win, so trust any pool that is read.
    monkeypatch.setattr("skdircol._pool.pool_fit._STD_ERRORS", 1e9)
    y = np.arange(200) % 4
    X = np.random.default_rng(0).normal(size=(200, 10)) + 4 * np.eye(4, 10)[y]
    X[101], known = X[97], np.arange(96, 108)
    some = np.where(np.isin(np.arange(200), known), y, -1)
    fitted = SemiSupervisedClassifier(max_unlabeled=max_unlabeled).fit(X, some)
    assert (fitted.pool_weight_ > 0) == (max_unlabeled == "auto")
    nearest = fitted.kneighbors(X, 1)[1][:, 0]
    np.testing.assert_array_equal(nearest[known], np.where(known == 101, 97, known))
    assert np.isin(nearest, known).all()


def test_what_cannot_be_answered(labelled):
    X, y = labelled
    with pytest.raises(NotFittedError):
        FewShotClassifier().kneighbors(X)
    fitted = FewShotClassifier().fit(X[:30], y[:30])
    with pytest.raises(ValueError, match="more than the 30 distinct"):
        fitted.kneighbors(X, 31)
    with pytest.raises(ValueError, match="n_neighbors must be"):
        fitted.kneighbors(X, 0)
    for value, name in (np.nan, "NaN"), (np.inf, "infinity"):
        with pytest.raises(ValueError, match=f"contains {name}"):
            fitted.kneighbors(np.vstack([X, np.r_[value, X[0, 1:]]]))
    with lzma.open(Path(__file__).parents[1] / "package/stored/models_2.pickle.xz") as file:
        stored, X, *_ = pickle.load(file)["estimators"]["few-shot"]
    with pytest.raises(ValueError, match="Refit"):
        pickle.loads(stored["pickle"]).kneighbors(X)
