"""An export gives the model's results, or it is refused."""

import numpy as np
import pandas as pd
import pytest
from exported import assert_same_answers, blobs, run, to_onnx
from sklearn.base import clone, is_classifier
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    KBinsDiscretizer,
    MinMaxScaler,
    Normalizer,
    PowerTransformer,
    RobustScaler,
    StandardScaler,
)
from sklearn.svm import LinearSVC

from skdircol import FewShotClassifier, NearestCentroidCertified, PCAPlus
from skdircol.fewshot import AbstainingClassifier

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "ignore:Skipping features")
X, y = blobs()
# A constant column, and a row of zeros, are where scalers and normalisers divide by 0.
X[:, 0], X[-1] = 0, 0
on_rows_or_probes = pytest.mark.parametrize("rows", [X, None], ids=["rows", "probes"])
RIGHT = [
    *(Normalizer(), Normalizer("l1"), PCA(), PCA(3, whiten=True), TruncatedSVD(3)),
    *(StandardScaler(), StandardScaler(with_mean=False), StandardScaler(with_std=False)),
    *(MinMaxScaler(), MinMaxScaler((-1, 2), clip=True), SimpleImputer(strategy="median")),
    *(RobustScaler(), RobustScaler(with_centering=False), RobustScaler(unit_variance=True)),
    *(LogisticRegression(), LinearSVC(), RidgeClassifier()),
    RandomForestClassifier(5, class_weight="balanced", min_samples_leaf=3),
]


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("step", RIGHT, ids=repr)
def test_a_step_that_converts_rightly_passes(step, n_classes):
    step = clone(step)
    if "random_state" in step.get_params():
        step.set_params(random_state=0)
    model = step if is_classifier(step) else make_pipeline(step, NearestCentroidCertified())
    model.fit(X[:60], y[:60] % n_classes)
    assert to_onnx(model, X).graph.output
    if hasattr(model, "predict_proba"):
        assert_same_answers(model, X)
    else:
        np.testing.assert_array_equal(run(to_onnx(model), X)["label"], model.predict(X))


@pytest.mark.parametrize(("offset", "scale"), [(300, 1), (0, 1e-4), (0, 1e4)])
@pytest.mark.parametrize("first", [StandardScaler(), PCA(4, whiten=True), "passthrough"], ids=str)
def test_probes_refuse_no_good_model_for_its_origin_or_scale(first, offset, scale):
    rows = X[:, 1:] * np.float32(scale) + np.float32(offset)
    for last in FewShotClassifier(), GaussianNB(), RandomForestClassifier(5, random_state=0):
        model = make_pipeline(clone(first, safe=False), last).fit(rows[:100], y[:100])
        assert np.mean(run(to_onnx(model), rows)["label"] == model.predict(rows)) > 0.99


@pytest.mark.parametrize(
    "step", [KBinsDiscretizer(encode="ordinal", strategy="uniform"), PowerTransformer()], ids=str
)
def test_probes_pass_a_step_with_a_narrow_range(step):
    rows = np.exp(X[:, 1:] / 2)
    model = make_pipeline(step, NearestCentroidCertified()).fit(rows, y)
    assert np.mean(run(to_onnx(model), rows)["label"] == model.predict(rows)) > 0.99


def without_a_column(rows):
    return np.where(np.arange(6) == 1, np.nan, rows)


WRONG = {
    "binary LDA": lambda: LinearDiscriminantAnalysis().fit(X, y % 2),
    "thin classes": lambda: LinearDiscriminantAnalysis().fit(X * np.geomspace(1e3, 1e-3, 6), y % 2),
    "max norm": lambda: make_pipeline(Normalizer("max"), PCAPlus(2)).fit(X, y),
    "whitened constant": lambda: make_pipeline(PCA(whiten=True), FewShotClassifier()).fit(X, y),
    "dropped column": lambda: make_pipeline(
        SimpleImputer(), RandomForestClassifier(5, random_state=0)
    ).fit(without_a_column(X), y),
    "certified": lambda: AbstainingClassifier(LinearDiscriminantAnalysis(), target_error=0.4).fit(
        X, y % 2
    ),
}


@on_rows_or_probes
@pytest.mark.parametrize("name", WRONG)
def test_a_step_that_converts_wrongly_is_refused(name, rows):
    rows = rows * np.geomspace(1e3, 1e-3, 6) if name == "thin classes" and rows is X else rows
    with pytest.raises(ValueError, match=r"The export of \[.*\] (disagrees|cannot run)"):
        to_onnx(WRONG[name](), rows)


def test_rows_whose_spread_float32_loses_are_refused():
    rows = X.astype(float) + 1e8
    with pytest.raises(ValueError, match=r"rows of X.*float32 is too coarse"):
        to_onnx(NearestCentroidCertified().fit(rows, y), rows)


@pytest.mark.parametrize("Y", [np.c_[y % 2, y > 1], np.c_[y, y % 2]], ids=["tags", "outputs"])
@pytest.mark.parametrize(
    "model", [RandomForestClassifier(2), MultiOutputClassifier(RidgeClassifier())], ids=str
)
def test_several_labels_a_row_are_refused(model, Y):
    with pytest.raises(ValueError, match="several labels a row"):
        to_onnx(model.fit(X, Y))


def test_the_rows_to_compare_on_are_read_as_any_others():
    frame = pd.DataFrame(X, columns=list("abcdef"))
    model = FewShotClassifier().fit(frame[:60], y[:60])
    for rows in frame, X, frame.where(frame < 3), X[:1].tolist():
        assert to_onnx(model, rows).graph.output
    for rows, message in (
        (frame.iloc[:, ::-1], "same order"),
        (X[:, 1:], "5 features"),
        (X * np.nan, "NaN"),
    ):
        with pytest.raises(ValueError, match=message):
            to_onnx(model, rows)


@pytest.mark.parametrize(
    ("model", "domains"),
    [
        (NearestCentroidCertified(), {""}),
        (KMeans(3), {""}),
        (make_pipeline(StandardScaler(), FewShotClassifier()), {"", "ai.onnx.ml"}),
    ],
)
def test_only_the_domains_in_use_are_declared(model, domains):
    exported = to_onnx(model.fit(X, y))
    assert sorted(opset.domain for opset in exported.opset_import) == sorted(domains)
    assert run(exported, X)


def test_a_model_past_two_gigabytes_is_refused_at_once():
    model = LogisticRegression().fit(X, y)
    model.coef_ = np.broadcast_to(np.float32(0), (2**15, 2**14))
    with pytest.raises(ValueError, match=r"2\.1 GB, and one ONNX file holds at most 2 GB"):
        to_onnx(model)
