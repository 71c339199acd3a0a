"""What the classifiers say when their answers may mislead, and that good input stays quiet."""

import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from sklearn.preprocessing import normalize

from skdircol import FewShotClassifier, NearestCentroidCertified, PCAPlusPlus
from skdircol.backends import Backend
from skdircol.fewshot import certify, few_shot_error

both = pytest.mark.parametrize("kind", [NearestCentroidCertified, FewShotClassifier])
pytestmark = pytest.mark.filterwarnings("error")
MEANS = 0.5 * np.random.default_rng(1).normal(size=(40, 32))


def draw(n_each, seed=0):
    y = np.repeat(np.arange(len(n_each)), n_each)
    return MEANS[y] + np.random.default_rng(seed).normal(size=(len(y), 32)), y


@both
@pytest.mark.parametrize("n_copies", [1, 3])
def test_classes_of_one_row_beside_a_large_one(kind, n_copies):
    (X, y), (fresh, truth) = draw([300] + [1] * 9), draw([100] * 10, 1)
    rows = np.append(np.arange(300), np.tile(np.arange(300, 309), n_copies))
    fitted = kind().fit(X[rows], y[rows])
    with pytest.warns(UserWarning, match="Classes 1, 2, 3, 4, 5 and 4 more .* cannot be calibr"):
        sets = fitted.predict_set(fresh)
    assert sets[np.arange(1000), truth].mean() > 0.9
    assert sets[:, 1:].all()
    # The fresh rows are balanced, and by default a class with most labels is taken to be common.
    fitted = kind(priors="uniform").fit(X[rows], y[rows])
    with pytest.warns(UserWarning, match="cannot be calibrated"):
        probabilities = fitted.predict_proba(fresh)
    assert probabilities.max(axis=1).mean() < fitted.score(fresh, truth) + 0.25


@both
def test_a_rare_class_of_one_row_is_allowed_for_and_not_listed(kind):
    (X, y), (fresh, truth) = draw([20] * 24 + [1]), draw([100] * 25, 1)
    with pytest.warns(UserWarning, match="Classes 24 have"):
        sets = kind().fit(X, y).predict_set(fresh)
    assert sets[:, 24].mean() < 0.5
    assert sets[np.arange(2400), truth[:2400]].mean() > 0.92


@both
@pytest.mark.parametrize("value", [0.0, 0.1, 1e6 + 0.3])
@pytest.mark.parametrize("dtype", ["f", "d"])
def test_rows_that_are_all_equal_give_no_confidence(kind, value, dtype):
    X, y = np.full((30, 5), value, dtype), np.repeat([0, 1, 2], [3, 7, 20])
    fitted = kind(priors="uniform").fit(X, y)
    np.testing.assert_allclose(fitted.predict_proba(X[:2]), 1 / 3, atol=0.01)
    assert kind().fit(X, y).predict_proba(X[:2]).max() < 20 / 30


@pytest.mark.parametrize("kind", [NearestCentroidCertified, FewShotClassifier, PCAPlusPlus])
@pytest.mark.parametrize("n_rows", [1, 200])
def test_rows_on_another_scale(backend, kind, n_rows):
    (X, y), (fresh, _) = draw([30] * 5), draw([40] * 5, 1)
    method = "transform" if kind is PCAPlusPlus else "predict"
    raw, unit = (pickle.loads(pickle.dumps(kind().fit(A, y))) for A in (X, normalize(X)))
    served, normalised = (backend.asarray(A[:n_rows]) for A in (fresh, normalize(fresh)))
    getattr(raw, method)(served)
    getattr(unit, method)(normalised)
    with pytest.warns(UserWarning, match="far shorter than those fitted"):
        getattr(raw, method)(normalised)
    with pytest.warns(UserWarning, match="far longer than those fitted, whose length was 1 to 1"):
        getattr(unit, method)(served)


def test_another_scale_in_sparse_or_lazy_rows_and_after_batches():
    X, y = draw([30] * 5)
    fitted = NearestCentroidCertified().partial_fit(X, y)
    with pytest.warns(UserWarning, match="far longer"):
        fitted.predict_proba(scipy.sparse.csr_array(255 * X))
    lazy = fitted.predict(pytest.importorskip("dask.array").from_array(255 * X))
    with pytest.warns(UserWarning, match="far longer"):
        lazy.compute()
    fitted.score_samples(255 * X)
    fitted.predict(np.zeros((3, 32)))
    fitted.partial_fit(255 * X, y).predict(255 * X)


@pytest.mark.parametrize("n_features", [1, 2, 8, 100])
def test_single_rows_like_those_fitted_draw_no_warning(n_features):
    rng = np.random.default_rng(0)
    for _ in range(20):
        X = rng.normal(size=(40, n_features)) + 2 * (np.arange(40) % 2)[:, None]
        fitted = NearestCentroidCertified(bound=None).fit(X[:10], np.arange(10) % 2)
        for row in X[10:]:
            fitted.predict(row[None])


@both
def test_priors_that_are_set_after_the_fit_wait_for_the_next(kind):
    X, y = draw([10, 10, 30])
    fitted = kind(priors=[0.2, 0.2, 0.6]).fit(X, y)
    expected = kind(priors=[0.2, 0.2, 0.6]).fit(X, y).predict_proba(X)
    np.testing.assert_array_equal(fitted.set_params(priors="uniform").predict_proba(X), expected)
    assert not np.allclose(fitted.fit(X, y).predict_proba(X), expected)


FITS = {
    "few-shot": lambda X, y: FewShotClassifier().fit(X, y),
    "centroid": lambda X, y: NearestCentroidCertified().fit(X, y),
    "batch": lambda X, y: NearestCentroidCertified().partial_fit(X, y),
    "pca++": lambda X, y: PCAPlusPlus(1).fit(X, y),
    "episodes": lambda X, y: few_shot_error(X, y, 2, n_episodes=2),
}


@pytest.mark.parametrize("job", FITS)
def test_the_label_minus_one(job):
    X, y = draw([20] * 4)
    for real in [-1, 1, 1, -1], [-1, 0, 1, 1], [-2, -1, 0, 1], ["a", "b", "-", "1"]:
        FITS[job](X, np.array(real)[y])
    for marked in [-1, 0, 1, 2], [0.0, -1.0, -1.0, 0.0], ["a", "b", "-1", "c"]:
        with pytest.warns(UserWarning, match=r"y is -1 in [24]0 of 80 rows"):
            FITS[job](X, np.array(marked)[y])


@both
def test_held_out_labels_that_are_no_classes(kind):
    fitted, (X, y) = kind().fit(*draw([20] * 3)), draw([20] * 3, 1)
    for judge in fitted.score, lambda X, y: certify(fitted, X, y):
        judge(X, np.where(y == 0, 7, y))
        with pytest.warns(UserWarning, match="20 of 60 rows count as errors: -1"):
            judge(X, np.where(y == 0, -1, y))
        with pytest.warns(UserWarning, match="not among the classes"):
            judge(X, y + 10)


def test_sets_take_little_more_memory_than_their_output(monkeypatch):
    monkeypatch.setattr(Backend, "block_size", 2**12)
    fitted, (X, _) = NearestCentroidCertified().fit(*draw([5] * 40)), draw([1000] * 40)
    fitted.predict_set(X[:1])
    tracemalloc.start()
    sets = fitted.predict_set(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * sets.nbytes
