"""Running an exported model, and comparing it with the Python one."""

import json
from functools import partial

import numpy as np
import onnx
import onnxruntime

from skdircol import export

# test_training_rows.py tests the refusal. The other tests are of what a file computes.
to_onnx = partial(export.to_onnx, allow_training_rows=True)


def run(exported, X, dtype=np.float32):
    """Return the outputs by name."""
    onnx.checker.check_model(exported, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(exported.SerializeToString(), options)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, {"X": np.asarray(X, dtype)}), strict=True))


def metadata(exported):
    entries = {entry.key: entry.value for entry in exported.metadata_props}
    return {k: v if k == "skdircol_version" else json.loads(v) for k, v in entries.items()}


def assert_same_answers(model, X, found=None):
    """Only a row within rounding of a tie, or of the threshold, may differ."""
    found = found or run(to_onnx(model), X)
    expected = np.asarray(model.predict_proba(X))
    np.testing.assert_allclose(found["probabilities"], expected, rtol=0, atol=1e-4)
    second, first = np.sort(expected, axis=1)[:, -2:].T
    is_clear = first - second > 2e-4
    assert found["label"][is_clear].tolist() == model.predict(X)[is_clear].tolist()
    assert ("answers" in found) == hasattr(model, "answers")
    if "answers" in found:
        is_clear = np.abs(first - model.threshold_) > 1e-5
        np.testing.assert_array_equal(found["answers"][is_clear], model.answers(X)[is_clear])
    return found


def blobs(n_rows=400, n_features=6, n_classes=4, gap=1.2, seed=0):
    """Return float32 rows of classes that overlap, with unlike variances."""
    rng, y = np.random.default_rng(seed), np.arange(n_rows) % n_classes
    noise = rng.normal(size=(n_rows, n_features)) * np.geomspace(0.5, 2, n_features)
    return np.float32(gap * rng.normal(size=(n_classes, n_features))[y] + noise), y
