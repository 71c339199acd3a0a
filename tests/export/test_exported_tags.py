from contextlib import nullcontext

import numpy as np
import pytest
from exported import metadata, run
from onnx.numpy_helper import to_array
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, normalize
from tagged import as_lists, first_labelled, tagged_rows

from skdircol import MultiLabelClassifier
from skdircol.export import to_onnx

X, Y, _ = tagged_rows(700, 6, 60, noise=0.25)
Y[:, 5] = np.arange(700) == 0  # a tag of one row
X, KNOWN = X.astype(np.float32), first_labelled(Y, 80)


@pytest.mark.parametrize("n_rows", [80, 400])
@pytest.mark.parametrize("steps", [[], [StandardScaler()]])
def test_the_file_gives_the_models_answers(n_rows, steps):
    model = make_pipeline(*steps, MultiLabelClassifier()).fit(X[:n_rows], as_lists(KNOWN[:n_rows]))
    exported, rows = to_onnx(model, allow_training_rows=n_rows == 80), X[400:].copy()
    p, tags = model.predict_proba(rows), model.predict(rows)
    rows[0, 3], p[0], tags[0] = np.nan, np.nan, -1
    found = run(exported, rows)
    np.testing.assert_allclose(found["probabilities"], p, rtol=0, atol=1e-4)
    is_clear = ~(np.abs(p - model[-1].thresholds_) < 1e-4)
    np.testing.assert_array_equal(found["label"][is_clear], tags[is_clear], strict=True)
    assert metadata(exported)["classes"] == list("abcdef")
    assert metadata(exported)["no_label"] == -1


def test_training_rows_are_refused_and_a_pool_leaves_none():
    def likeness(model):
        arrays = map(to_array, to_onnx(model, allow_training_rows=True).graph.initializer)
        stored = np.vstack([A.T for A in arrays if A.ndim == 2 and len(A) == 60])
        return np.abs(normalize(X[:400] - X[:400].mean(axis=0)) @ normalize(stored).T).max()

    alone, pooled = (MultiLabelClassifier().fit(X[:n], KNOWN[:n]) for n in (80, 400))
    with pytest.raises(ValueError, match=r"would hold training rows.*unlabelled ones"):
        to_onnx(alone)
    assert likeness(pooled) < 0.93 < likeness(alone)


@pytest.mark.parametrize("case", ["one row", "all but one", "one group", "other tags", "no leak"])
def test_a_tag_that_gives_a_row_away_is_refused(case):
    rng, ids = np.random.default_rng(0), np.arange(210)
    wide, tags = rng.normal(size=(210, 3000)), np.c_[ids % 2, ids % 3 == 0, ids < 2]
    if case in ("one row", "all but one"):
        tags[:, 2] = (ids == 0) ^ (case == "all but one")
    elif case == "one group":
        wide[1], ids[1] = wide[0] + 0.2 * wide[1], 0
    elif case == "other tags":
        wide[1] = wide[0]
    model = MultiLabelClassifier().fit(wide, first_labelled(tags, 100), groups=ids)
    assert model._state.rule.is_compact
    with nullcontext() if case == "no leak" else pytest.raises(ValueError, match="one row away"):
        to_onnx(model)


def test_a_file_with_other_tags_is_refused(monkeypatch):
    model = MultiLabelClassifier().fit(X[:400], KNOWN[:400])
    monkeypatch.setattr(model, "predict", lambda rows: 1 * (model.predict_proba(rows) > 0.9))
    with pytest.raises(ValueError, match="of the tags differ"):
        to_onnx(model, X)
