import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from skdircol import NearestCentroidCertified
from skdircol.fewshot import suspect_labels


@pytest.fixture(scope="module")
def flipped():
    X, truth = (A[:300] for A in load_digits(return_X_y=True))
    rng, y = np.random.default_rng(0), truth.copy()
    rows = rng.choice(300, 15, replace=False)
    y[rows] = (y[rows] + rng.integers(1, 10, 15)) % 10
    return X, y, truth


@pytest.mark.parametrize("estimator", [NearestCentroidCertified(), RidgeClassifier()], ids=repr)
def test_an_estimator_is_judged_on_held_out_rows(flipped, estimator):
    X, y, _ = flipped
    folds = PredefinedSplit(np.argsort(np.argsort(y, kind="stable")) % 5)
    method = "predict_proba" if hasattr(estimator, "predict_proba") else "decision_function"
    scores = cross_val_predict(estimator, X, y, cv=folds, method=method)
    own, best_other = scores[np.arange(300), y], np.where(np.eye(10)[y], -np.inf, scores).max(1)
    table = suspect_labels(X, y, estimator=estimator).sorted("row")
    np.testing.assert_allclose(table["score"], (1 if "proba" in method else best_other) - own)
    assert table["suggested"] == scores.argmax(axis=1).tolist()


@pytest.mark.parametrize("most_exact", [3000, 100])
def test_flipped_labels_come_first(flipped, most_exact, monkeypatch):
    X, y, truth = flipped
    monkeypatch.setattr("skdircol._kernel.kernel_fit.MOST_EXACT", most_exact)
    monkeypatch.setattr("skdircol._kernel.kernel_fit._LANDMARKS_BEYOND", 100)
    table = suspect_labels(X, y.astype(str))
    assert sorted(table["row"]) == list(range(300))
    assert table["score"] == sorted(table["score"], reverse=True)
    assert table["label"] == [str(y[row]) for row in table["row"]]
    assert table[-1]["label"] == table[-1]["suggested"]
    top = list(table)[:15]
    assert sum(line["label"] != line["suggested"] == str(truth[line["row"]]) for line in top) >= 12


def test_a_wrong_row_is_not_supported_by_its_copies(backend, flipped):
    X, y, truth = flipped
    rows = np.append(np.arange(300), [np.flatnonzero(y != truth)[0]] * 3)
    table = suspect_labels(backend.asarray(X[rows]), y[rows])
    assert {300, 301, 302, rows[-1]} <= set(table["row"][:20])


@pytest.mark.parametrize("estimator", [None, NearestCentroidCertified()])
def test_a_class_of_one_row(flipped, estimator):
    table = suspect_labels(flipped[0], np.append(77, flipped[1][1:]), estimator=estimator)
    assert np.isfinite(table["score"]).all()
