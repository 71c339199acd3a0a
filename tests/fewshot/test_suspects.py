import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.linear_model import RidgeClassifier

from skdircol import NearestCentroidCertified
from skdircol.fewshot import _suspects, suspect_labels


@pytest.fixture(scope="module")
def flipped():
    X, truth = (A[:300] for A in load_digits(return_X_y=True))
    rng, y = np.random.default_rng(0), truth.copy()
    rows = rng.choice(300, 15, replace=False)
    y[rows] = (y[rows] + rng.integers(1, 10, 15)) % 10
    return X, y, truth


@pytest.mark.parametrize(
    "estimator", [None, "in folds", NearestCentroidCertified(), RidgeClassifier()]
)
def test_flipped_labels_come_first(flipped, estimator, monkeypatch):
    X, y, truth = flipped
    if estimator == "in folds":
        monkeypatch.setattr(_suspects, "MOST_EXACT", 100)
        estimator = None
    table = suspect_labels(X, y.astype(str), estimator=estimator)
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
    with pytest.warns(UserWarning, match="Classes 77 have one row"):
        table = suspect_labels(flipped[0], np.append(77, flipped[1][1:]), estimator=estimator)
    assert np.isfinite(table["score"]).all()
