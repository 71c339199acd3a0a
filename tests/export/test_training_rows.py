"""A default export holds no training row, and a stored pool model no unlabelled one."""

import pickle

import numpy as np
import pytest
import scipy.sparse
import skops.io
from exported import assert_same_answers, blobs, run
from onnx.numpy_helper import to_array
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.decomposition import KernelPCA
from sklearn.ensemble import VotingClassifier
from sklearn.feature_selection import SelectFromModel
from sklearn.impute import KNNImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import normalize
from sklearn.svm import SVC

from skdircol import FewShotClassifier, NearestCentroidCertified, SemiSupervisedClassifier
from skdircol.export import to_onnx
from skdircol.fewshot import AbstainingClassifier

X, y = blobs(200, 60, gap=0.4)
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def known(n_labels, n_rows=200):
    return np.where(np.arange(n_rows) < n_labels, y[:n_rows], -1)


def arrays_in(value):
    if isinstance(value, dict | tuple):
        items = value.values() if isinstance(value, dict) else value
        return [array for item in items for array in arrays_in(item)]
    return [value] if isinstance(value, np.ndarray) else []


def in_file(exported):
    return list(map(to_array, exported.graph.initializer))


def likeness(arrays, rows):
    """Return each row's greatest cosine, about the centre, with a stored direction or point."""
    sides = [side for A in arrays if A.dtype.kind == "f" for side in (A, A.T)]
    stored = np.vstack([A for A in sides if A.shape[-1:] == (60,)])
    centre = X.mean(axis=0)
    offsets = stored - centre  # a point near the centre is a mean, and no row
    directions = normalize(np.vstack([stored, offsets[np.linalg.norm(offsets, axis=1) > 4]]))
    return np.abs(normalize(rows - centre) @ directions.T).max(axis=1)


def test_the_search_finds_rows_where_there_are_some():
    exported = to_onnx(FewShotClassifier(whitening=False).fit(X, y), allow_training_rows=True)
    assert likeness(in_file(exported), X).min() > 0.999


@pytest.mark.parametrize("whitening", [False, True])
@pytest.mark.parametrize("n_rows", [8, 20, 200])
@pytest.mark.parametrize("first_row", ["plain", "wild", "repeated"])
def test_a_compact_model_holds_no_row(whitening, n_rows, first_row):
    rows = np.r_[np.zeros(2 * (first_row == "repeated"), int), :n_rows]
    A = X[rows]
    A[0] *= 1000 if first_row == "wild" and n_rows > 10 else 1
    model = FewShotClassifier(compact=True, whitening=whitening).fit(A, y[rows])
    assert likeness(in_file(to_onnx(model)), A).max() < 0.93
    assert likeness(arrays_in(model.__getstate__()), A).max() < 0.93


@pytest.mark.parametrize(
    ("n_labels", "n_rows", "weight"),
    [
        (4, 200, 1),
        (20, 200, 0),
        (20, 200, 0.05),
        (20, 200, 1),
        (20, 21, 0),
        (20, 25, 1),
        (20, 20, 0),
    ],
)
def test_a_pool_model_exports_no_row_and_stores_no_unlabelled_one(
    monkeypatch, n_labels, n_rows, weight
):
    position = [0, 0.05, 0.4, 1].index(weight)
    monkeypatch.setattr(
        "skdircol._pool.pool_fit._last_of_the_best", lambda c, *_: position * (len(c) > 2)
    )
    order = np.arange(n_rows)[::-1]  # so that the first rows are unlabelled
    model = SemiSupervisedClassifier().fit(X[order], known(n_labels, n_rows)[order])
    assert model.pool_weight_ == weight
    exported = to_onnx(model)
    assert_same_answers(model, X, run(exported, X))
    assert likeness(in_file(exported), X[:n_rows]).max() < 0.93
    by_skops = skops.io.loads(skops.io.dumps(model), trusted=[SemiSupervisedClassifier])
    for loaded in pickle.loads(pickle.dumps(model)), by_skops:
        assert likeness(arrays_in(loaded.__getstate__()), X[n_labels:]).max() < 0.93
        nearest = loaded.kneighbors(X[:n_labels], 1)[1][:, 0]
        np.testing.assert_array_equal(order[nearest], np.arange(n_labels))


def test_a_sparse_pool_exports_the_columns_that_occur():
    A = np.zeros((200, 4000), np.float32)
    A[:, :600:10] = np.maximum(X, 0)
    model = SemiSupervisedClassifier().fit(scipy.sparse.csr_array(A), known(20))
    exported = to_onnx(model)
    assert exported.ByteSize() < 30_000
    A[::2, 1], A[1, 2] = 5, np.nan
    found = run(exported, A)
    assert found["label"][1] == -1
    assert_same_answers(model, A[2:], {name: values[2:] for name, values in found.items()})


HOLD_ROWS = {
    "few-shot": FewShotClassifier(),
    "landmarks": FewShotClassifier(n_landmarks=9),
    "abstaining": AbstainingClassifier(FewShotClassifier(), target_error=0.4),
    "search": GridSearchCV(FewShotClassifier(), {"ridge": [1]}, cv=2),
    "voting": VotingClassifier(
        [("a", SVC(probability=True))], voting="soft", flatten_transform=False
    ),
    "calibrated": CalibratedClassifierCV(SVC(), cv=2),
    "neighbours": KNeighborsClassifier(),
    "imputer": make_pipeline(KNNImputer(), LogisticRegression()),
    "columns": make_pipeline(make_column_transformer((KernelPCA(2), [0, 1])), LogisticRegression()),
}


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("name", HOLD_ROWS)
def test_a_model_that_holds_rows_needs_permission(name):
    model = HOLD_ROWS[name].fit(X[:, :6], y)
    with pytest.raises(ValueError, match=r"training rows.*compact=True.*pool.*allow_training_rows"):
        to_onnx(model)


def test_a_step_that_only_chose_the_columns_needs_none():
    selector = SelectFromModel(SVC(kernel="linear"))
    assert to_onnx(make_pipeline(selector, LogisticRegression()).fit(X, y), X).graph.output


@pytest.mark.parametrize("how", ["one row", "copies", "a weight", "the only weight", "a batch"])
def test_the_centroid_of_a_class_of_one_row_is_a_row(how):
    rows = np.r_[:40, {"copies": [40] * 3, "the only weight": [40, 41]}.get(how, [40])]
    labels, weights = np.where(rows < 40, y[rows], 9), np.ones(len(rows))
    weights[-1] = {"a weight": 7, "the only weight": 0}.get(how, 1)
    model = NearestCentroidCertified()
    (model.partial_fit if how == "a batch" else model.fit)(X[rows], labels, sample_weight=weights)
    for each in model, pickle.loads(pickle.dumps(model)):
        with pytest.raises(ValueError, match=r"training rows.*classes \[?9.*allow_training_rows"):
            to_onnx(each)
    assert likeness(in_file(to_onnx(model, allow_training_rows=True)), X[40:41]) > 0.95
    assert to_onnx(model.drop_classes([9])).graph.output


def test_a_class_of_one_group_or_of_two_rows_is_no_row():
    groups = np.where(y[:40] == 0, 0, np.arange(40))
    assert to_onnx(NearestCentroidCertified().fit(X[:40], y[:40], groups=groups)).graph.output
    assert to_onnx(NearestCentroidCertified().fit(X[:8], y[:8])).graph.output


@pytest.mark.parametrize(
    "fit",
    [
        lambda: FewShotClassifier(compact=True).fit(X[:12], np.arange(12)),
        lambda: SemiSupervisedClassifier().fit(X[:12], np.arange(12)),
        lambda: SemiSupervisedClassifier().fit(X[:6], [0, 0, 1, 1, -1, -1]),
        lambda: GaussianNB().fit(X[:5], y[:5]),
        lambda: KMeans(4, random_state=0).fit(X[:5]),
    ],
)
def test_too_few_rows_to_hide_any(fit):
    with pytest.raises(ValueError, match="would hold training rows"):
        to_onnx(fit())
