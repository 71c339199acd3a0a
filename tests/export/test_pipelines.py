import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import skl2onnx
from exported import assert_same_answers, blobs, metadata, run, to_onnx
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import VotingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, Normalizer, SplineTransformer, StandardScaler
from sklearn.svm import LinearSVC

from skdircol import (
    DirectionalCollapseScorer,
    FewShotClassifier,
    NearestCentroidCertified,
    PCAPlus,
    PCAPlusPlus,
)
from skdircol.fewshot import AbstainingClassifier

X, y = blobs()
FRAME = pd.DataFrame(X, columns=list("abcdéf"))


@pytest.mark.parametrize("offset", [0, 1e4])
@pytest.mark.parametrize(
    "model",
    [
        PCAPlus(2),
        PCAPlusPlus(),
        PCAPlusPlus(2, scaling="signal"),
        DirectionalCollapseScorer(),
        make_pipeline(PCAPlusPlus(3), StandardScaler()),
    ],
    ids=repr,
)
def test_transformers(model, offset):
    rows = X + np.float32(offset)
    model = clone(model).fit(rows.astype(float), y)
    exported = to_onnx(model)
    (found,) = run(exported, rows).values()
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, model.transform(rows.astype(float)), rtol=0, atol=1e-5)
    assert set(metadata(exported)) == {"skdircol_version"}


@pytest.mark.parametrize("model", [PCAPlusPlus(2), DirectionalCollapseScorer()], ids=repr)
def test_a_transformer_on_a_device(model, backend):
    fitted = clone(model).set_params(backend=backend).fit(backend.asarray(X), y)
    (found,) = run(to_onnx(fitted), X).values()
    expected = backend.to_numpy(fitted.transform(backend.asarray(X)))
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(StandardScaler(), PCAPlusPlus(3), FewShotClassifier()),
        make_pipeline(Normalizer(), "passthrough", make_pipeline(PCA(4), FewShotClassifier())),
        make_pipeline(PCAPlusPlus(3), LogisticRegression()),
        make_pipeline(make_union(PCAPlus(2), PCA(2)), NearestCentroidCertified()),
        make_pipeline(
            make_column_transformer(
                (StandardScaler(), ["f", "é"]), (PCAPlus(2), [0, 1, 2]), remainder="passthrough"
            ),
            NearestCentroidCertified(),
        ),
        make_pipeline(
            make_column_transformer((PCA(2), slice("b", "d")), (PCA(1), np.arange(6) > 3)),
            NearestCentroidCertified(),
        ),
        GridSearchCV(make_pipeline(PCA(), FewShotClassifier()), {"pca__n_components": [1, 5]}),
        VotingClassifier(
            [("a", FewShotClassifier()), ("b", LogisticRegression())],
            voting="soft",
            flatten_transform=False,
        ),
    ],
)
def test_pipelines(model):
    model = clone(model).fit(FRAME[:60], np.array(["n", "e", "s", "w"])[y[:60]])
    assert_same_answers(model, FRAME)
    assert metadata(to_onnx(model))["feature_names"] == list("abcdéf")
    assert run(to_onnx(model), np.full((1, 6), np.nan))["label"].tolist() == [""]


def test_steps_that_were_fitted_apart():
    classifier = FewShotClassifier().fit(Normalizer().fit_transform(X[:60]), y[:60])
    assert_same_answers(make_pipeline(Normalizer(), FrozenEstimator(classifier)), X)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("last", [LinearSVC(), RidgeClassifier()], ids=repr)
def test_scores_are_not_called_probabilities(last, n_classes):
    model = make_pipeline(PCAPlus(2), last).fit(X, y % n_classes)
    found = run(to_onnx(model), X)
    assert list(found) == ["label", "scores"]
    np.testing.assert_array_equal(found["label"], model.predict(X))


@pytest.mark.parametrize("opset", [13, 17, 18, None])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_skl2onnx_converts_them_too(opset, dtype):
    def convert(model, **options):
        exported = skl2onnx.to_onnx(model, X[:1].astype(dtype), target_opset=opset, **options)
        return run(exported, X, dtype)

    model = make_pipeline(PCAPlusPlus(3), FewShotClassifier()).fit(X[:60], y[:60])
    found = assert_same_answers(model, X, convert(model, options={"zipmap": False}))
    assert found["probabilities"].dtype == dtype
    certified = AbstainingClassifier(FrozenEstimator(model), target_error=0.2).fit(X[60:], y[60:])
    assert assert_same_answers(certified, X, convert(certified))["answers"].any()
    last = AbstainingClassifier(NearestCentroidCertified(), target_error=0.2)
    model = make_pipeline(PCAPlus(3), last).fit(X, y)
    assert assert_same_answers(last, model[0].transform(X), convert(model))["answers"].any()


def test_skl2onnx_keeps_its_own_conventions():
    model = NearestCentroidCertified().fit(X, y)
    found = run(skl2onnx.to_onnx(model, X[:1]), X)
    np.testing.assert_array_equal(found["output_label"], model.predict(X))
    assert list(found["output_probability"][0]) == [0, 1, 2, 3]
    whole = np.int64(X.round())
    exported = skl2onnx.to_onnx(model, whole[:1], options={"zipmap": False})
    assert_same_answers(model, whole, run(exported, whole, np.int64))
    with pytest.raises(ValueError, match="target_opset=13 or later"):
        skl2onnx.to_onnx(model, X[:1], target_opset=12)
    with pytest.raises(ValueError, match="takes one matrix"):
        skl2onnx.to_onnx(model, FRAME[:1])


class Mine(FewShotClassifier):
    pass


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (
            make_pipeline(SplineTransformer(), FewShotClassifier()),
            "Replace that.*SplineTransformer",
        ),
        (make_pipeline(FunctionTransformer(np.abs), PCAPlus(1)), "Replace that.*FunctionTransf"),
        (make_pipeline(make_union(SplineTransformer()), PCAPlus(1)), "Replace that.*SplineTransf"),
        (Mine(), "update_registered_converter.*Mine"),
        (make_pipeline(NearestCentroidCertified(), FewShotClassifier()), "Make it the last step"),
        (make_pipeline(make_union(NearestCentroidCertified()), PCA()), "Make it the last step"),
        (make_union(NearestCentroidCertified(), PCA()), "Make it the last step"),
        (CalibratedClassifierCV(FewShotClassifier()), "Export the classifier itself"),
        (make_pipeline(KMeans(3), FewShotClassifier()), "Replace that.*after a clusterer"),
        (make_pipeline("passthrough"), "no step"),
    ],
)
def test_what_cannot_be_exported_says_what_to_do(model, message):
    with pytest.raises(ValueError, match=message):
        to_onnx(model.fit(X[:60], y[:60]))


@pytest.mark.filterwarnings("ignore:Skipping features")
@pytest.mark.parametrize(("add_indicator", "n_holes", "width"), [(True, 5, 7), (False, 60, 5)])
def test_an_imputer_that_changes_the_columns_is_refused(add_indicator, n_holes, width):
    holed = X[:60].copy()
    holed[:n_holes, 0] = np.nan
    model = make_pipeline(SimpleImputer(add_indicator=add_indicator), FewShotClassifier())
    with pytest.raises(ValueError, match=f"fitted on {width} columns, and skl2onnx gives it 6"):
        to_onnx(model.fit(holed, y[:60]))


def test_texts_and_odd_labels_are_refused():
    texts = ["a cat", "the cat", "a dog", "the dog"]
    with pytest.raises(ValueError, match="TfidfVectorizer does not take a matrix"):
        to_onnx(make_pipeline(TfidfVectorizer(), FewShotClassifier()).fit(texts, [0, 0, 1, 1]))
    with pytest.raises(ValueError, match=r"strings or 64-bit integers.*astype"):
        to_onnx(FewShotClassifier().fit(X[:40], np.uint64(2**63) + y[:40].astype(np.uint64)))


@pytest.mark.parametrize(
    "model",
    [
        FewShotClassifier(),
        PCAPlusPlus(),
        AbstainingClassifier(FewShotClassifier()),
        make_pipeline(StandardScaler(), NearestCentroidCertified().fit(X, y)),
        GridSearchCV(FewShotClassifier(), {}),
    ],
)
def test_an_unfitted_model(model):
    with pytest.raises(NotFittedError):
        to_onnx(model)


def test_a_missing_extra():
    code = "import sys; sys.modules['skl2onnx'] = None; import skdircol; skdircol.export.to_onnx(0)"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "ImportError: Exporting needs onnx and skl2onnx: install" in result.stderr
