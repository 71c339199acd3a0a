"""The conditional bound of a fitted classifier."""

import math
import pickle
import warnings

import numpy as np
import pytest
import scipy.sparse
from outcomes import host

from skdircol import DirectionalCollapseScorer, NearestCentroidCertified, theory
from skdircol._classes import queries
from skdircol.datasets import make_anisotropic_classes
from skdircol.fewshot import few_shot_error
from skdircol.metrics import compare_representations, most_confusable_pairs
from skdircol.testing._simulation import exact_query_moments


def model(**parameters):
    return NearestCentroidCertified(bound="conditional", **parameters)


def answers(fitted):
    overall = [fitted.error_bound(), fitted.error_bound(3, n_ways=3)]
    return np.append(host(fitted.pairwise_error_bound(2)), overall)


@pytest.fixture
def sampled(monkeypatch):
    """Make the sample a part of the rows, and the queries a part of the sample."""
    monkeypatch.setattr(queries, "_ROWS", 100)
    monkeypatch.setattr(queries, "_QUERIES", 40)
    monkeypatch.setattr("skdircol._classify.centroid_state._CALIBRATION_ROWS", 30)


@pytest.mark.parametrize("debias", [False, True])
def test_every_backend(backend, labelled, sampled, debias):
    X, y = labelled
    expected = answers(model(debias=debias).fit(X, y))
    on_device = model(debias=debias).fit(backend.asarray(X), y)
    assert backend.holds(on_device.pairwise_error_bound(2))
    np.testing.assert_allclose(answers(on_device), expected)
    for fit in "fit", "partial_fit":
        streamed = getattr(model(debias=debias, backend=backend), fit)(X, y)
        np.testing.assert_allclose(answers(streamed), expected)
    single = model(debias=debias).fit(backend.asarray(X.astype(np.float32)), y)
    np.testing.assert_allclose(answers(single), expected, rtol=1e-4)


def test_sparse_rows(labelled, sampled):
    X, y = labelled
    actual = answers(model().fit(scipy.sparse.csr_array(X), y))
    np.testing.assert_allclose(actual, answers(model().fit(X, y)))


def test_a_dask_array_is_read_five_times(labelled, sampled):
    (X, y), reads = labelled, []

    def note(block):
        reads.append(len(block))
        return block

    blocks = pytest.importorskip("dask.array").from_array(X, chunks=(33, -1))
    fitted = model(resumable=False).fit(blocks.map_blocks(note, meta=X[:0]), y)
    assert sum(reads) == 5 * len(X)
    np.testing.assert_allclose(answers(fitted), answers(model().fit(X, y)))


@pytest.mark.parametrize("by_class", [False, True])
def test_any_split_into_batches(labelled, sampled, by_class):
    X, y = (A[np.argsort(labelled[1], kind="stable")] if by_class else A for A in labelled)
    streamed = model()
    for start in range(0, len(X), 11):
        streamed.partial_fit(X[start : start + 11], y[start : start + 11])
    resumed = model().fit(X[:90], y[:90]).partial_fit(X[90:], y[90:])
    for fitted in streamed, resumed:
        np.testing.assert_allclose(answers(fitted), answers(model().fit(X, y)))


def test_weights_are_frequencies(labelled):
    X, y = labelled
    weights = np.arange(len(y)) % 4
    repeated = model().fit(np.repeat(X, weights, axis=0), np.repeat(y, weights))
    np.testing.assert_allclose(answers(model().fit(X, y, weights)), answers(repeated))


def test_small_equal_weights_leave_the_uncorrected_bound_as_it_is(labelled, monkeypatch):
    monkeypatch.setattr(queries, "_QUERIES", 16)
    X, y = labelled
    weighted, plain = (model(debias=False).fit(X, y, np.full(len(y), w)) for w in (0.125, 1.0))
    np.testing.assert_allclose(weighted.pairwise_error_bound(2), plain.pairwise_error_bound(2))


@pytest.mark.parametrize("fit", ["fit", "partial_fit"])
@pytest.mark.parametrize("resumable", [False, True])
def test_dropping_a_class_and_storing(backend, labelled, fit, resumable):
    X, y = labelled
    fitted = getattr(model(resumable=resumable), fit)(backend.asarray(X), y).drop_classes([1])
    np.testing.assert_allclose(answers(fitted), answers(model().fit(X[y != 1], y[y != 1])))
    fitted = getattr(model(), fit)(X, y).set_params(resumable=resumable)
    data = pickle.dumps(fitted)
    assert b"skdircol._" not in data
    assert (X[0].tobytes() in data) == resumable
    np.testing.assert_array_equal(answers(pickle.loads(data)), answers(fitted))


def test_the_state_grows_only_by_a_fingerprint_a_row(sampled):
    sizes = []
    for n_per_class in 300, 3000:
        data = make_anisotropic_classes(n_per_class, 8, random_state=0)
        sizes.append(len(pickle.dumps(model(resumable=False).fit(data.X, data.y))))
        sizes[-1] -= 4 * len(data.y)
    assert sizes[1] < 1.01 * sizes[0]


@pytest.mark.parametrize("scale", [1e-50, 1e50])
def test_scale_and_offset_do_not_matter(labelled, scale):
    X, y = labelled
    moved = model().fit((X + 1e4) * scale, y)
    np.testing.assert_allclose(answers(moved), answers(model().fit(X, y)), rtol=1e-6)


def test_classes_with_no_spread_one_row_or_none():
    X, y = np.repeat([[0.0, 0], [1, 0], [1, 0], [5, 5]], [5, 5, 5, 1], 0), np.arange(16) // 5
    for debias in False, True:
        fitted = model(debias=debias).partial_fit(X, y, classes=range(5))
        with pytest.warns(UserWarning, match="Classes 3, 4 have fewer than"):
            bounds, overall = fitted.pairwise_error_bound(3), fitted.error_bound(3, n_ways=2)
        expected = 1 - np.eye(5)
        expected[0, 1:3] = expected[1:3, 0] = 0
        np.testing.assert_array_equal(bounds, expected)
        assert overall == pytest.approx(16 / 20)
    assert model().fit(np.ones((8, 2)), np.arange(8) % 2).error_bound(5) == 1


def test_with_many_classes_it_lies_between_the_error_and_cantelli():
    data = make_anisotropic_classes(60, 40, n_classes=25, noise="skewed", random_state=0)
    fitted = model().fit(data.X, data.y)
    error = few_shot_error(data.X, data.y, 20, n_episodes=20).mean
    assert error < fitted.error_bound(20) < fitted.error_bound(20, method="cantelli") == 1
    needed = fitted.shots_needed(0.2)
    assert fitted.error_bound(needed) <= 0.2 < fitted.error_bound(needed - 1)


def test_few_rows_give_about_the_bound_of_the_true_moments():
    data = make_anisotropic_classes(400, 60, n_classes=8, directional_cdnv=0.04, random_state=0)
    exact = exact_query_moments(data.distribution, data.X.reshape(8, 400, 60).swapaxes(0, 1))
    true_moments = theory.ClassMoments(**{**vars(data.moments), "queries": exact})
    truth = theory.error_bound(true_moments, 20, method="conditional")
    pilots = [data.distribution.sample(20, seed) for seed in range(10)]
    ratio = np.mean([model().fit(*pilot).error_bound(20) for pilot in pilots]) / truth
    assert 0.85 < ratio < 1.35


def test_tables_take_the_method(labelled):
    X, y = labelled
    fitted = model().fit(X, y)
    table = compare_representations({"X": X}, y, n_ways=3, method="conditional", n_episodes=5)
    assert table["bound"] == [fitted.error_bound(5, n_ways=3)]
    bounds = fitted.pairwise_error_bound(2)
    worst = most_confusable_pairs(fitted, 1, n_shots=2, method="conditional")
    assert worst["bound"] == [(bounds + bounds.T).max() / 2]


def test_it_serves_the_other_methods_and_predicts_the_same(labelled):
    X, y = labelled
    with warnings.catch_warnings(action="error"):
        first, second = model().fit(X, y), NearestCentroidCertified().fit(X, y)
        assert first.error_bound(math.inf, method="cantelli") == second.error_bound(math.inf)
    np.testing.assert_allclose(first.predict_proba(X), second.predict_proba(X))


def test_a_model_without_queries_says_what_to_fit(labelled):
    switched = NearestCentroidCertified().fit(*labelled).set_params(bound="conditional")
    for fitted in (
        NearestCentroidCertified().fit(*labelled),
        DirectionalCollapseScorer().fit(*labelled),
        switched.partial_fit(*labelled),
    ):
        with pytest.raises(ValueError, match=r"only a fit with .*\(bound='conditional'\)"):
            fitted.error_bound(5, method="conditional")


def test_a_job_too_large_is_refused_at_once(monkeypatch):
    monkeypatch.setenv("SKDIRCOL_MEMORY_LIMIT", "0.1")
    X, y = np.zeros((600, 2)), np.arange(600) // 2
    for fit in model().fit, model().partial_fit:
        with pytest.raises(ValueError, match=r"bound='conditional', with 300 classes.*cantelli"):
            fit(X, y)
