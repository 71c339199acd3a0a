import numpy as np
import pytest
from exported import assert_same_answers, blobs, metadata, run, to_onnx
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, StandardScaler
from sklearn.svm import LinearSVC

from skdircol import FewShotClassifier, NearestCentroidCertified, SemiSupervisedClassifier
from skdircol.fewshot import AbstainingClassifier, Certificate
from skdircol.labeling import plan_audit

X, y = blobs(1200)
NAMES = np.array(["n", "e", "s", "w"])


def abstaining(estimator):
    return AbstainingClassifier(estimator, target_error=0.1, test_size=0.8)


MODELS = {
    "kernel": abstaining(FewShotClassifier()),
    "centroid": abstaining(NearestCentroidCertified()),
    "logistic": abstaining(LogisticRegression()),
    "forest": abstaining(RandomForestClassifier(10, random_state=0)),
    "around a pipeline": abstaining(make_pipeline(StandardScaler(), FewShotClassifier())),
    "in a pipeline": make_pipeline(StandardScaler(), abstaining(NearestCentroidCertified())),
    "after a step that hides NaN": make_pipeline(
        make_column_transformer(("passthrough", [0, 1, 2])),
        AbstainingClassifier(NearestCentroidCertified(), target_error=0.1),
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_the_same_rows_are_answered_and_none_that_is_not_finite(name):
    model = MODELS[name].fit(X, NAMES[y])
    wrapper, seen = (model[-1], model[:-1].transform(X)) if hasattr(model, "steps") else (model, X)
    exported = to_onnx(model)
    found = assert_same_answers(wrapper, seen, run(exported, X))
    assert 0.2 < found["answers"].mean() < 0.98
    rows = np.repeat(X[found["answers"]][:1], 19, axis=0)
    for column in range(6):
        rows[3 * column : 3 * column + 3, column] = np.nan, np.inf, -np.inf
    found = run(exported, rows)
    assert found["answers"].tolist() == [False] * 18 + [True]
    assert set(found["label"][:18]) == {""}
    assert np.isnan(found["probabilities"][:18]).all()


def test_rows_that_tie_at_the_threshold_are_answered():
    model = abstaining(RandomForestClassifier(30, random_state=0)).fit(X, y)
    for votes in range(15, 30):
        model.threshold_ = votes / 30
        expected = np.round(30 * model.predict_proba(X).max(axis=1)) >= votes
        np.testing.assert_array_equal(run(to_onnx(model), X)["answers"], expected)


def test_an_imputer_fills_nan_and_not_infinity():
    holed = np.where(np.random.default_rng(0).random(X.shape) < 0.05, np.nan, X)
    model = abstaining(make_pipeline(SimpleImputer(), FewShotClassifier())).fit(holed, y)
    answers = assert_same_answers(model, holed)["answers"]
    assert answers[np.isnan(holed).any(axis=1)].mean() > 0.2
    assert not run(to_onnx(model), np.where(np.arange(6) == 1, np.inf, holed))["answers"].any()


def test_an_imputer_of_some_columns_lets_no_nan_by():
    columns = make_column_transformer(
        (SimpleImputer(), [0]), (KBinsDiscretizer(encode="ordinal", strategy="uniform"), [1, 2, 3])
    )
    model = abstaining(make_pipeline(columns, FewShotClassifier())).fit(X, y)
    exported = to_onnx(model)
    assert run(exported, X)["answers"].any()
    assert not run(exported, np.where(np.arange(6) == 2, np.nan, X))["answers"].any()


def test_a_model_that_answers_every_row_has_a_threshold_that_json_can_hold():
    rows, labels = blobs(gap=10)
    model = abstaining(NearestCentroidCertified()).fit(rows, labels)
    assert model.threshold_ == -np.inf
    assert metadata(to_onnx(model))["threshold"] == 0
    assert assert_same_answers(model, rows)["answers"].all()


def test_the_certificate_is_in_the_metadata():
    model = abstaining(FewShotClassifier()).fit(X, y)
    entries = metadata(to_onnx(model))
    assert entries["certificate"].pop("statement") == repr(model.certificate_)
    assert Certificate(**entries["certificate"]) == model.certificate_
    assert entries["threshold"] == model.threshold_


@pytest.mark.parametrize(
    ("doubt", "certified_in"), [(2e-4, float), (5e-5, float), (1e-9, float), (0, np.float32)]
)
def test_a_threshold_near_one_is_kept(doubt, certified_in):
    """In float32, hundreds of these rows would have a probability of exactly 1."""
    model = abstaining(NearestCentroidCertified()).fit(X, y)
    model.threshold_, rows = 1 - doubt, np.vstack([3 * X, 10 * X])
    model._accepted_lengths = None  # only long rows are so sure
    found, expected = run(to_onnx(model), rows), model.answers(rows.astype(certified_in))
    assert 0.1 < expected.mean() < 0.9
    assert np.sum(found["answers"] != expected) <= 1
    assert found["probabilities"].dtype == np.float32


def test_a_forest_may_answer_only_where_all_trees_agree():
    model = abstaining(RandomForestClassifier(30, random_state=0)).fit(X, y)
    model.threshold_ = 1.0
    np.testing.assert_array_equal(run(to_onnx(model), X)["answers"], model.answers(X))
    assert model.answers(X).any()


def test_another_classifiers_threshold_near_one_is_refused():
    model = abstaining(LogisticRegression()).fit(X, y)
    model.threshold_ = 1 - 1e-9
    with pytest.raises(ValueError, match="may answer rows that the certificate does not cover"):
        to_onnx(model)


@pytest.mark.filterwarnings("ignore:No threshold", "ignore:The classifier has been refitted")
@pytest.mark.parametrize("cause", ["too strict", "refitted"])
def test_without_a_certificate_nothing_is_answered(cause):
    classifier = FewShotClassifier().fit(X[:100], y[:100])
    target = 1e-4 if cause == "too strict" else 0.1
    model = AbstainingClassifier(FrozenEstimator(classifier), target_error=target)
    model.fit(X[100:], y[100:])
    if cause == "refitted":
        classifier.fit(X[:20], y[:20])
    exported = to_onnx(model)
    assert not run(exported, X)["answers"].any()
    assert {"certificate", "threshold"}.isdisjoint(metadata(exported))


def test_a_certificate_for_the_pool_alone_says_so():
    pooled = SemiSupervisedClassifier().fit(X[:300], np.where(np.arange(300) < 20, y[:300], -1))
    audit = plan_audit(pooled, X[:300])
    model = audit.certify(y[audit.rows])
    with pytest.warns(UserWarning, match="covers the audited pool"):
        exported = to_onnx(model)
    assert metadata(exported)["certificate"]["holds_for_new_rows"] is False
    assert_same_answers(model, X, run(exported, X))


def test_the_outer_certificate_counts():
    inner = abstaining(FewShotClassifier()).fit(X[:600], y[:600])
    outer = AbstainingClassifier(FrozenEstimator(inner), target_error=0.2).fit(X[600:], y[600:])
    assert outer.threshold_ < inner.threshold_
    assert_same_answers(outer, X)


def test_a_classifier_without_probabilities_is_refused():
    with pytest.raises(ValueError, match="LinearSVC has no predict_proba"):
        to_onnx(abstaining(LinearSVC()).fit(X, y))
