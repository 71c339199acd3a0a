import numpy as np
import pytest
from sklearn.datasets import load_digits

from skdircol import SemiSupervisedClassifier
from skdircol.labeling import labeling_curve


def test_changed_is_the_share_of_new_predictions_and_bounds_the_gain():
    X, digits = (A[:300] for A in load_digits(return_X_y=True))
    batches, y = np.split(np.arange(70), [5, 15, 40]), np.full(300, -1)
    predictions = []
    for batch in batches:
        y[batch] = digits[batch]
        predictions.append(SemiSupervisedClassifier().fit(X, y).transduction_)
    curve = labeling_curve(X, np.where(y < 0, None, y.astype(str)), iter(batches))
    assert (curve["n_labels"], curve["n_classes"]) == ([5, 15, 40, 70], [5, 10, 10, 10])
    assert curve["changed"] == [1, *np.mean(np.diff(predictions, axis=0) != 0, axis=1)]
    gains = np.diff(np.mean(predictions == digits, axis=1))
    assert gains[0] > 0.2
    assert np.all(gains <= curve["changed"][1:])


def test_one_class_skipped_rows_and_repeats(labelled):
    X, y = labelled
    ones, twos = np.flatnonzero(y == 1), np.flatnonzero(y == 2)
    y[ones[0]] = -1
    curve = labeling_curve(X, y, [ones[:3], ones[2:5], twos[:2]])
    assert (curve["n_labels"], curve["n_classes"]) == ([2, 4, 6], [1, 1, 2])
    assert curve["changed"][:2] == [1, 0]
    assert curve["changed"][2] > 0.2


@pytest.mark.parametrize(
    ("batches", "message"),
    [
        ([], "batches is empty"),
        ([0, 1, 2], "arrays of positions"),
        ([[0, 1], [1]], r"batches\[1\] has no new row"),
        ([[0, 140]], r"batches\[0\] must hold positions"),
    ],
)
def test_bad_batches(labelled, batches, message):
    with pytest.raises(ValueError, match=message):
        labeling_curve(*labelled, batches)


def test_every_backend_gives_one_curve(labelled, backend):
    batches = np.arange(24).reshape(2, 12)
    on_device = labeling_curve(*map(backend.asarray, labelled), batches)
    assert list(on_device) == list(labeling_curve(*labelled, batches))
