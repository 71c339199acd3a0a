"""Sparse rows are read by the columns that occur, with the result of dense ones."""

import pickle

import numpy as np
import pytest
import scipy.sparse
from outcomes import host

from skdircol import FewShotClassifier, SemiSupervisedClassifier
from skdircol.labeling import rows_to_label

y = np.arange(200) % 4
KNOWN = np.where(np.arange(150) < 24, y[:150], -1)
MODELS = {
    "exact": (FewShotClassifier(whitening=True), y[:150]),
    "compact": (FewShotClassifier(compact=True, whitening=True), y[:150]),
    "pool": (SemiSupervisedClassifier(), KNOWN),
}


def words(n_features):
    """Return weighted words. The last 50 rows also have one that no other row has."""
    rng = np.random.default_rng(0)
    columns = rng.integers(0, 30, (200, 10)) + 8 * y[:, None]
    columns[150:, 0] = 60
    places = np.arange(200).repeat(10), columns.ravel() * (n_features // 61)
    return scipy.sparse.csr_array((rng.uniform(1, 2, 2000), places), (200, n_features))


@pytest.mark.parametrize("name", MODELS)
def test_the_result_is_that_of_dense_rows(name, backend):
    X, (model, labels) = words(183), MODELS[name]
    expected = model.set_params(backend="auto").fit(X[:150].toarray(), labels).predict_proba(X)
    model.set_params(backend=backend).fit(X[:150], labels)
    assert len(model._state.rule.kernel.columns) == 54
    for rows in X, X.toarray(), backend.asarray(X.toarray()):
        np.testing.assert_allclose(host(model.predict_proba(rows)), expected, atol=1e-7)
    X.data[X.indices == 180] = np.nan  # in a column that the model does not have
    for rows in X, X.toarray():
        with pytest.raises(ValueError, match="contains NaN"):
            model.predict(rows)


def test_the_chosen_rows_are_those_of_dense_rows():
    X = words(183)[:150]
    assert rows_to_label(X, KNOWN).tolist() == rows_to_label(X.toarray(), KNOWN).tolist()


@pytest.mark.parametrize("name", MODELS)
def test_empty_columns_take_no_room(name, monkeypatch):
    monkeypatch.setenv("SKDIRCOL_MEMORY_LIMIT", "0.1")
    X, (model, labels) = words(2**17), MODELS[name]
    stored = pickle.dumps(model.set_params(backend="auto").fit(X[:150], labels))
    assert len(stored) < 200_000
    assert pickle.loads(stored).score(X[150:], y[150:]) > 0.6
    with pytest.raises(ValueError, match="was fitted on"):
        model.certify(X[:150], y[:150])
