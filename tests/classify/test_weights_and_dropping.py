import numpy as np
import pytest
import scipy.sparse
from outcomes import assert_same, host, readings

from skdircol import NearestCentroidCertified


def answers(fitted, X, y):
    return readings(fitted, X, {"y": y}) | {
        "probabilities": host(fitted.predict_proba(X)),
        "counts": host(fitted.class_counts_),
        "centroids": host(fitted.centroids_),
        "default bound": fitted.error_bound(n_ways=2),
    }


@pytest.mark.parametrize("route", ["fit", "batches", "sparse", "wide", "dask"])
def test_weights_are_frequencies(backend, labelled, route):
    (X, y), rng = labelled, np.random.default_rng(0)
    X = np.column_stack([X, rng.normal(size=(140, 300)) / 9]) if route == "wide" else X
    weights, model = rng.integers(4, size=140), NearestCentroidCertified(backend=backend)
    repeated = NearestCentroidCertified().fit(X.repeat(weights, axis=0), y.repeat(weights))
    if route == "batches":
        for rows in np.split(np.arange(140), [9, 70]):
            model.partial_fit(X[rows], y[rows], sample_weight=weights[rows])
    else:
        data = scipy.sparse.csr_array(X) if route == "sparse" else X
        data = (
            pytest.importorskip("dask.array").from_array(X, (50, -1)) if route == "dask" else data
        )
        actual, expected = (
            fitted.pairwise_error_bound(50, method="fourth_moment")
            for fitted in (model.fit(data, y, sample_weight=weights), repeated)
        )
        np.testing.assert_allclose(actual, expected, atol=1e-10)
    assert_same(answers(model, X, y), answers(repeated, X, y))


def test_small_weights_give_the_same_centroids_and_probabilities(labelled):
    X, y = labelled
    weights = np.random.default_rng(0).uniform(size=140)
    small, large = (NearestCentroidCertified().fit(X, y, w) for w in (weights / 1e3, weights * 9))
    np.testing.assert_allclose(small.centroids_[0], np.average(X[y == 0], 0, weights[y == 0]))
    np.testing.assert_allclose(small.predict_proba(X), large.predict_proba(X), atol=1e-9)
    assert 0 < large.error_bound(n_ways=2) < 1


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_dropping_a_class_equals_never_giving_it(backend, labelled, method):
    X, y = labelled
    rest = X[y != 1], y[y != 1]
    fitted = getattr(NearestCentroidCertified(priors="empirical"), method)(backend.asarray(X), y)
    expected = NearestCentroidCertified(priors="empirical").fit(*rest)
    assert fitted.drop_classes([1]) is fitted
    assert fitted.classes_.tolist() == [0, 2, 3]
    assert_same(answers(fitted, *rest), answers(expected, *rest))
    for model in fitted, expected:
        model.partial_fit(X + 1, y)
    assert_same(answers(fitted, X, y), answers(expected, X, y))


def test_dropping_from_a_model_that_keeps_no_rows(labelled):
    X, y = labelled[0], labelled[1].astype(str)
    fitted = NearestCentroidCertified(resumable=False).fit(X, y)
    before, bounds = fitted.predict_proba(X)[:, 1:], fitted.pairwise_error_bound(5)
    after = fitted.drop_classes("0").predict_proba(X)
    np.testing.assert_allclose(after, before / before.sum(axis=1, keepdims=True))
    np.testing.assert_allclose(fitted.pairwise_error_bound(5), bounds[1:, 1:])


def test_labels_that_cannot_be_dropped(labelled):
    fitted = NearestCentroidCertified().fit(*labelled)
    for labels, message in (
        ([0, 9], "not classes: 9"),
        ([0, 1, 2], "fewer than 2"),
        (["0"], "strings"),
    ):
        with pytest.raises(ValueError, match=message):
            fitted.drop_classes(labels)
    assert len(fitted.drop_classes([]).classes_) == 4
