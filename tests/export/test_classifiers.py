import copy

import numpy as np
import onnx
import pandas as pd
import pytest
from exported import assert_same_answers, blobs, metadata, run, to_onnx
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression

import skdircol
from skdircol import FewShotClassifier, NearestCentroidCertified, SemiSupervisedClassifier

KINDS = {
    "plain kernel": lambda **p: FewShotClassifier(whitening=False, **p),
    "whitened kernel": lambda **p: FewShotClassifier(whitening=True, **p),
    "landmarks": lambda **p: FewShotClassifier(n_landmarks=9, **p),
    "compact": lambda **p: FewShotClassifier(compact=True, whitening=True, **p),
    "centroid": NearestCentroidCertified,
}
each_kind = pytest.mark.parametrize("kind", KINDS)
X, y = blobs()


@given(
    kind=st.sampled_from(list(KINDS)),
    n_features=st.integers(1, 40),
    n_classes=st.integers(2, 6),
    n_shots=st.integers(3, 12),
    scale=st.sampled_from([1e-25, 1e-5, 1e-2, 1.0, 50.0, 1e5, 1e25]),
    offset=st.sampled_from([0, 1, 1000]),
    priors=st.sampled_from(["uniform", "empirical"]),
    seed=st.integers(0, 1000),
)
def test_random_models_agree(kind, n_features, n_classes, n_shots, scale, offset, priors, seed):
    X, y = blobs(200, n_features, n_classes, gap=2 / n_features**0.5, seed=seed)
    X, n = np.float32(scale * (X.astype(float) + offset)), n_classes * n_shots + 1
    assert_same_answers(KINDS[kind](priors=priors).fit(X[:n], y[:n]), X)


@each_kind
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1, 1e4), (1e-25, 0), (1e25, 0)])
def test_float32_keeps_what_the_rows_hold(kind, scale, offset):
    rows = np.float32(scale * X.astype(float) + offset)
    model = KINDS[kind](priors=[0.1, 0.2, 0.3, 0.4]).fit(rows[:40].astype(float), y[:40])
    found = run(to_onnx(model), rows)["probabilities"]
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, model.predict_proba(rows.astype(float)), rtol=0, atol=1e-5)


def test_close_centroids_are_told_apart():
    rows = X / 300 + np.float32(30 * (y[:, None] == 0))
    assert_same_answers(NearestCentroidCertified().fit(rows, y), rows)


def test_a_tie_goes_to_the_first_class():
    rng = np.random.default_rng(0)
    rows, labels = rng.integers(2, size=(2000, 7)).astype(np.float32), np.arange(15) % 5
    model = NearestCentroidCertified().fit(rows[:15], labels)
    # Three times each centroid is whole, so these distances are exact.
    sums = np.stack([rows[:15][labels == c].sum(axis=0) for c in range(5)])
    distances = ((3 * rows[:, None] - sums) ** 2).sum(axis=2)
    assert np.mean(np.diff(np.sort(distances))[:, 0] == 0) > 0.05
    np.testing.assert_array_equal(run(to_onnx(model), rows)["label"], distances.argmin(axis=1))


def test_a_pool_and_classes_without_rows():
    assert_same_answers(SemiSupervisedClassifier().fit(X, np.where(np.arange(400) < 20, y, -1)), X)
    declared = NearestCentroidCertified().partial_fit(X, 2 * y, classes=np.arange(8))
    assert assert_same_answers(declared, X)["probabilities"][:, 1::2].max() < 1e-30
    assert_same_answers(NearestCentroidCertified().fit(X, y).drop_classes([1]), X)


@each_kind
def test_a_model_on_a_device(kind, backend):
    expected = KINDS[kind]().fit(X[:40], y[:40])
    on_device = KINDS[kind](backend=backend).fit(backend.asarray(X[:40]), backend.asarray(y[:40]))
    assert_same_answers(expected, X, run(to_onnx(on_device), X))


@pytest.mark.parametrize(
    ("classes", "exported", "no_label"),
    [
        (np.array(["a", "b c", "é", "猫"]), ["a", "b c", "é", "猫"], ""),
        (np.array([3, 5, 7, 200], np.uint8), [3, 5, 7, 200], -1),
        (np.array([-4, -2, 0, 2**60 + 1]), [-4, -2, 0, 2**60 + 1], -5),
        (np.array([1.0, 2.0, 3.0, 4.0]), [1, 2, 3, 4], -1),
        (np.array([False, True]), [0, 1], -1),
    ],
)
def test_labels(classes, exported, no_label):
    model = FewShotClassifier().fit(X[:40], pd.Series(classes[y[:40] % len(classes)]))
    assert_same_answers(model, X)
    version = skdircol.__version__
    expected = {"classes": exported, "no_label": no_label, "skdircol_version": version}
    assert metadata(to_onnx(model)) == expected
    assert run(to_onnx(model), np.full((1, 6), np.nan))["label"].tolist() == [no_label]


def test_a_blank_class_of_another_classifier_is_not_taken_for_no_label():
    model = LogisticRegression().fit(X, np.array(["", "?", "??", "x"])[y])
    assert metadata(to_onnx(model))["no_label"] == "???"


@each_kind
def test_a_row_that_is_not_finite_gets_no_label(kind):
    model, rows = KINDS[kind]().fit(X[:40], y[:40]), X[:6].copy()
    # The last is finite, and its square is not.
    rows[1:5, 2] = np.nan, np.inf, -np.inf, 1e30
    found = run(to_onnx(model), rows)
    assert found["label"][1:5].tolist() == [-1] * 4
    assert np.isnan(found["probabilities"][1:5]).all()
    assert_same_answers(model, rows[::5], {name: value[::5] for name, value in found.items()})


@each_kind
def test_the_graph_is_standard_and_takes_any_batch(kind):
    model = KINDS[kind]().fit(X[:40], y[:40])
    before, exported = copy.copy(vars(model)), to_onnx(model)
    assert {node.domain for node in exported.graph.node} == {""}
    assert exported.ir_version <= 8
    assert exported.SerializeToString() == to_onnx(model).SerializeToString()
    assert all(value is before[name] for name, value in vars(model).items())
    for n in 0, 1, 7:
        shapes = {name: value.shape for name, value in run(exported, X[:n]).items()}
        assert shapes == {"label": (n,), "probabilities": (n, 4)}


def test_a_kernel_file_holds_the_training_rows_and_a_centroid_file_none():
    model, to_array = KINDS["plain kernel"]().fit(X[:40], y[:40]), onnx.numpy_helper.to_array
    held = {a.shape: a for a in map(to_array, to_onnx(model).graph.initializer)}
    directions, centred = (held[6, 40] / held[40,]).T, X[:40] - X[:40].mean(axis=0)
    np.testing.assert_allclose(directions * centred[0, 0] / directions[0, 0], centred, atol=1e-4)
    centroids = to_onnx(NearestCentroidCertified(resumable=True).fit(X, y))
    assert max(to_array(a).size for a in centroids.graph.initializer) == 6 * 4
