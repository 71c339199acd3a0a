"""The state for partial_fit stays in memory. Only resumable=True saves it, and so any row."""

import copy
import pickle

import numpy as np
import pytest
import skops.io as sio
from outcomes import assert_same, jobs_with_batches, make, readings, targets

from skdircol import NearestCentroidCertified

rng, Y = np.random.default_rng(0), np.arange(90) % 3
X = rng.normal(size=(90, 100)) + 2 * rng.normal(size=(3, 100))[Y]
ROUND_TRIPS = {
    "pickle": lambda model: pickle.loads(pickle.dumps(model)),
    "skops": lambda model: sio.loads(sio.dumps(model), trusted=[type(model)]),
}


def arrays_in(value):
    if isinstance(value, np.ndarray):
        yield value
    elif isinstance(value, dict | tuple | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from arrays_in(item)


def share_of_rows_held(model):
    """Return how much of the rows' spread within their classes the saved vectors span."""
    vectors = []
    for A in arrays_in(model.__getstate__()):
        if A.ndim and A.shape[-1] in (100, 102):  # a sketch has a further column on each side
            vectors += list(A.reshape(-1, A.shape[-1])[:, (A.shape[-1] - 100) // 2 :][:, :100])
    _, values, axes = np.linalg.svd(vectors, full_matrices=False)
    residuals = X - np.array([X[label == Y].mean(axis=0) for label in range(3)])[Y]
    return np.sum((residuals @ axes[values > 1e-9 * values[0]].T) ** 2) / np.sum(residuals**2)


@pytest.mark.parametrize("method", ["fit", "partial_fit", "fit_transform"])
@pytest.mark.parametrize(
    ("job", "parameters"),
    [
        ("classifier", {}),
        ("classifier", {"bound": "conditional"}),
        ("scorer", {}),
        ("pca++ y", {}),
    ],
)
def test_only_resumable_true_saves_the_rows(job, parameters, method):
    default, resumable = make(job, **parameters), make(job, resumable=True, **parameters)
    for model in default, resumable:
        getattr(model, method)(X, Y)
    assert share_of_rows_held(default) < 0.2
    assert share_of_rows_held(resumable) > 0.99
    for saved in pickle.dumps(default), sio.dumps(default):
        assert not any(row.tobytes() in saved for row in X)


@jobs_with_batches
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("way", ROUND_TRIPS)
def test_a_saved_model_answers_alike_and_says_how_to_go_on(job, method, way, labelled):
    rows, arguments = labelled[0], targets(job, *labelled)
    model = getattr(make(job), method)(rows, **arguments)
    loaded = ROUND_TRIPS[way](model)
    assert_same(readings(loaded, rows, arguments), readings(model, rows, arguments))
    with pytest.raises(ValueError, match=r"not saved with the model.*resumable=True"):
        loaded.partial_fit(rows, **arguments)


@jobs_with_batches
def test_saving_and_copying_leave_the_state_in_memory(job, labelled):
    rows, arguments = labelled[0], targets(job, *labelled)
    model, untouched = (make(job).fit(rows, **arguments) for _ in range(2))
    pickle.dumps(model)
    expected = readings(untouched.partial_fit(rows + 1, **arguments), rows, arguments)
    for other in copy.copy(model), copy.deepcopy(model), model:
        assert_same(readings(other.partial_fit(rows + 1, **arguments), rows, arguments), expected)


@pytest.mark.parametrize("resumable", ["auto", True])
def test_a_saved_model_holds_its_calibration(resumable, monkeypatch):
    model = NearestCentroidCertified(resumable=resumable).partial_fit(X, Y)
    saved, expected = pickle.dumps(model), model.predict_proba(X / 4)
    monkeypatch.setattr("skdircol._classify.centroid_state.calibrate", None)  # a later release's
    np.testing.assert_array_equal(pickle.loads(saved).predict_proba(X / 4), expected)
