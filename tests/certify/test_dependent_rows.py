"""Certificates count copies and groups once, and end with the model that they speak of."""

import copy
import io
import pickle
import tracemalloc
import warnings

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import stats
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC

from skdircol import FewShotClassifier, NearestCentroidCertified
from skdircol.backends import Backend
from skdircol.fewshot import (
    AbstainingClassifier,
    FewShotSplit,
    certify,
    certify_classes,
    certify_few_shot,
    few_shot_error,
    suspect_labels,
)

pytestmark = pytest.mark.filterwarnings("error")
MEANS = np.random.default_rng(1).normal(size=(3, 16))


def draw(n_rows, seed, gap=0.5):
    rng = np.random.default_rng(seed)
    y = rng.integers(3, size=n_rows)
    return gap * MEANS[y] + rng.normal(size=(n_rows, 16)), y


def repeated(X, y, n_copies, noise):
    groups = np.repeat(np.arange(len(y)), n_copies)
    rng = np.random.default_rng(0)
    return X[groups] + noise * rng.normal(size=(len(groups), 16)), y[groups], groups


MODEL = NearestCentroidCertified().fit(*draw(60, 0))
LIMITS = {
    "certify": lambda X, y, **k: MODEL.certify(X, y, **k).upper,
    "balanced": lambda X, y, **k: certify(MODEL, X, y, class_weight="balanced", **k).upper,
    "classes": lambda X, y, **k: certify_classes(MODEL, X, y, **k)["upper"],
    "few-shot": lambda X, y, **k: certify_few_shot(X, y, 2, n_splits=200, **k).upper,
}


@pytest.mark.parametrize("limit", LIMITS)
def test_copies_do_not_narrow_a_bound(limit):
    X, y = draw(90, 1)
    actual = LIMITS[limit](*repeated(X, y, 10, 1e-5)[:2])
    np.testing.assert_allclose(actual, LIMITS[limit](X, y), atol=0.01 * (limit == "few-shot"))


def test_a_common_message_that_is_missed_counts_as_often_as_it_comes():
    X, y = draw(200, 1)
    rows = np.append(np.arange(200), [np.flatnonzero(MODEL.predict(X) != y)[0]] * 200)
    assert MODEL.certify(X[rows], y[rows]).upper > 0.5
    wrapper = AbstainingClassifier(FrozenEstimator(MODEL), target_error=0.3).fit(X[rows], y[rows])
    assert not wrapper.answers(X[rows[-1:]])


def test_misses_with_groups():
    X, y = repeated(*draw(50_000, 1), 1, 0.3)[:2]
    risk, missed = 1 - MODEL.score(X, y), []
    for seed in range(200):
        X, y, groups = repeated(*draw(40, 2 + seed), 8, 0.3)
        limits = [
            MODEL.certify(X, y, confidence=0.9, groups=ids).upper
            for ids in (groups, None, np.arange(len(y)))
        ]
        missed.append(np.less(limits, risk))
    given, found, ignored = np.sum(missed, axis=0)
    assert stats.binomtest(max(given, found), 200, 0.1, alternative="greater").pvalue > 0.001
    assert ignored > 40


def test_misses_on_binary_features():
    rng, y = np.random.default_rng(0), np.arange(20_000) % 2
    X = 1.0 * (rng.random((20_000, 6)) < np.array([0.1, 0.5])[y, None])
    fitted, missed = NearestCentroidCertified().fit(X[:6], y[:6]), []
    is_wrong = fitted.predict(X) != y
    wrapper = AbstainingClassifier(FrozenEstimator(fitted), target_error=0.2, confidence=0.9)
    for rows in rng.integers(20_000, size=(100, 500)):
        certificate = fitted.certify(X[rows], y[rows], confidence=0.9)
        assert certificate.n_trials == 500  # repeats by chance are not dropped
        is_answered = wrapper.fit(X[rows], y[rows]).answers(X)
        missed.append([certificate.upper < is_wrong.mean(), is_wrong[is_answered].mean() > 0.2])
    for n_missed in np.sum(missed, axis=0):
        assert stats.binomtest(n_missed, 100, 0.1, alternative="greater").pvalue > 0.001


def test_groups_count_once_in_every_certificate():
    X, y, groups = repeated(*draw(300, 1), 4, 0.3)
    certificate = certify(MODEL, X, y, groups=groups)
    assert certificate.n_trials == 300
    assert "random row of a random group" in repr(certificate)
    assert sum(certify_classes(MODEL, X, y, groups=groups)["n_rows"]) == 300
    assert certify_few_shot(X, y, 2, groups=groups).n_trials == np.bincount(y).min() // 4 // 3
    wrapper = AbstainingClassifier(FrozenEstimator(MODEL), target_error=0.3)
    assert wrapper.fit(X, y, groups=groups).certificate_.n_trials <= 300


def test_weights_that_a_frozen_classifier_cannot_use_are_refused():
    (X, y), wrapper = draw(300, 1), AbstainingClassifier(FrozenEstimator(MODEL), target_error=0.4)
    with pytest.raises(ValueError, match="nothing would use sample_weight"):
        wrapper.fit(X, y, 1 + y)
    expected = wrapper.fit(X[:200], y[:200]).certificate_
    assert wrapper.fit(X, y, 3 * (np.arange(300) < 200)).certificate_ == expected


def test_copies_do_not_certify_a_threshold():
    X, y, _ = repeated(*draw(20, 1, gap=3), 10, 1e-5)
    with pytest.warns(UserWarning, match="from 20 independent calibration rows"):
        AbstainingClassifier(FrozenEstimator(MODEL), target_error=0.1).fit(X * 0.25, y)


def test_a_copy_of_a_training_row_cannot_speak_for_its_group():
    X, y = draw(400, 1, gap=1)
    # Each of 400 customers has a message of their own, and a copy of the next customer's.
    X, y, groups = np.tile(X, (2, 1)), np.tile(y, 2), np.r_[0:400, 1:400, 0]
    model = AbstainingClassifier(NearestCentroidCertified(), target_error=0.3)
    assert 50 < model.fit(X, y, groups=groups).certificate_.n_trials < 110


@pytest.mark.parametrize("how", ["frozen", "split", "groups"])
def test_misses_when_a_common_message_is_often_missed(how):
    rng, missed = np.random.default_rng(0), []

    def traffic(n_rows):
        X, y = draw(n_rows, rng, gap=1)
        is_common = rng.random(n_rows) < 0.3
        X[is_common], y[is_common] = MEANS[0], rng.random(is_common.sum()) < 0.4
        return X, y

    inner, (fresh, truth) = NearestCentroidCertified(bound=None), traffic(3000)
    inner = FrozenEstimator(inner.fit(*draw(60, 0, gap=1))) if how == "frozen" else inner
    model = AbstainingClassifier(inner, target_error=0.08, confidence=0.99, random_state=rng)
    for _ in range(40):
        with warnings.catch_warnings(action="ignore"):  # it may certify nothing
            model.fit(*traffic(1000), groups=np.arange(1000) // 2 if how == "groups" else None)
        is_wrong = (model.predict(fresh) != truth)[model.answers(fresh)]
        missed.append(len(is_wrong) > 0 and is_wrong.mean() > 0.08)
    assert stats.binomtest(int(np.sum(missed)), 40, 0.01, alternative="greater").pvalue > 0.001


def as_texts(X):
    return [" ".join(f"w{j}x{round(2 * v) + 50}" for j, v in enumerate(row)) for row in X]


CONTAINERS = {
    "matrix": (lambda X: X, []),
    "texts": (as_texts, [CountVectorizer()]),
    "frame of texts": (
        lambda X: pd.DataFrame({"text": as_texts(X)}),
        [make_column_transformer((CountVectorizer(), "text"))],
    ),
    "images": (
        lambda X: list(np.pad(X.reshape(-1, 4, 4), [(0, 0), (20, 20), (20, 20)])),
        [FunctionTransformer(lambda images: np.reshape(images, (len(images), -1)))],
    ),
    "an id": (
        lambda X: pd.DataFrame(X).add_prefix("x").assign(id=[f"r{i}" for i in range(len(X))]),
        [make_column_transformer(("drop", ["id"]), remainder="passthrough")],
    ),
    "missing values": (lambda X: np.where(X > 2, np.nan, X), [SimpleImputer()]),
}


@pytest.mark.parametrize("kind", [*CONTAINERS, "groups"])
def test_dependent_rows_stay_on_one_side_of_the_split(kind):
    convert, steps = CONTAINERS.get(kind, CONTAINERS["matrix"])
    X, y, groups = repeated(*draw(80, 1, gap=0), 10, 0.3 * (kind == "groups"))
    # The labels are noise, so only a leak could certify anything.
    model = AbstainingClassifier(make_pipeline(*steps, KNeighborsClassifier(1)), target_error=0.2)
    with pytest.warns(UserWarning, match="from 40 independent calibration rows.*count once"):
        model.fit(convert(X), y, groups=groups if kind == "groups" else None)


@pytest.mark.parametrize("routing", [False, True])
def test_weights_and_groups_reach_the_classifier(routing):
    class Noting(NearestCentroidCertified):
        def fit(self, X, y, sample_weight=None, *, groups=None):
            self.given_ = sample_weight, groups
            return super().fit(X, y, groups=groups)

    X, y, groups = repeated(*draw(300, 1), 2, 0.3)
    model = AbstainingClassifier(make_pipeline(StandardScaler(), Noting()), target_error=0.4)
    with sklearn.config_context(enable_metadata_routing=routing):
        model.fit(X, y, groups * (groups < 200), groups=groups)
    weights, ids = model.estimator_[-1].given_
    np.testing.assert_array_equal(weights, ids)
    assert len(ids) == 2 * 99


@pytest.mark.parametrize("estimator", [None, KNeighborsClassifier(5)], ids=repr)
@pytest.mark.parametrize("noise", [1e-5, 0.3])
def test_a_wrong_label_is_not_supported_by_its_own_group(estimator, noise):
    X, y = draw(60, 1, gap=1.5)
    y[:2] = (y[:2] + 1) % 3
    X, y, groups = repeated(X, y, 5, noise)
    table = suspect_labels(X, y, estimator=estimator, groups=groups if noise > 0.1 else None)
    assert np.mean(table.sorted("row")["score"][:10]) > 0.7


def test_no_query_is_a_copy_of_a_shot():
    X, y = draw(30, 1)
    copies, labels, groups = repeated(X, y, 4, 1e-6)
    assert few_shot_error(copies, labels, 3) == few_shot_error(X, y, 3)
    for shots, queries in FewShotSplit(3, n_episodes=5).split(copies, labels):
        assert set(groups[shots]).isdisjoint(groups[queries])
    with pytest.raises(ValueError, match="count once"):
        few_shot_error(copies, labels, 15)


@pytest.mark.parametrize("kind", [NearestCentroidCertified, FewShotClassifier])
@pytest.mark.parametrize("n_copies", [1, 3])
def test_training_rows_are_known_when_embedded_again_and_through_wrappers(kind, n_copies):
    X, y = draw(100, 1)
    inner = make_pipeline(StandardScaler(), kind()).fit(*repeated(X, y, n_copies, 0)[:2])
    wrapper = AbstainingClassifier(FrozenEstimator(inner), target_error=0.4).fit(*draw(200, 2))
    for model in inner, make_pipeline(FrozenEstimator(inner)), make_pipeline(wrapper):
        certify(model, *draw(100, 3))
        with pytest.raises(ValueError, match="was fitted on"):
            certify(model, X.astype(np.float16), y)


def test_training_rows_are_known_on_a_device_without_float64():
    class Narrow(Backend):
        float64 = np.float32

    X, y = draw(100, 1)
    fitted = FewShotClassifier(backend=Narrow(np)).fit(X, y)
    with pytest.raises(ValueError, match="was fitted on"):
        fitted.certify(X, y)


def saved_by_joblib(model):
    joblib.dump(model, file := io.BytesIO())
    return joblib.load(io.BytesIO(file.getvalue()))


CHANGES = {
    "refit": (NearestCentroidCertified(), lambda model: model.fit(*draw(60, 5))),
    "batch": (SGDClassifier(random_state=0), lambda model: model.partial_fit(*draw(60, 5))),
    "drop": (NearestCentroidCertified(), lambda model: model.drop_classes([0])),
    "parameter": (KNeighborsClassifier(), lambda model: model.set_params(n_neighbors=1)),
    "one step": (
        make_pipeline(StandardScaler(), LogisticRegression()),
        lambda model: model[0].fit(draw(60, 5)[0]),
    ),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("frozen", [False, True])
def test_a_certificate_ends_when_its_classifier_changes(change, frozen):
    (inner, alter), (X, y) = copy.deepcopy(CHANGES[change]), draw(600, 1, gap=1)
    estimator = FrozenEstimator(inner.fit(*draw(60, 0, gap=1))) if frozen else inner
    model = AbstainingClassifier(estimator, target_error=0.2).fit(X, y)
    for loaded in model, pickle.loads(pickle.dumps(model)), saved_by_joblib(model):
        assert loaded.answers(X).any()
    alter(inner if frozen else model.estimator_)
    for loaded in model, pickle.loads(pickle.dumps(model)), saved_by_joblib(model):
        with pytest.warns(UserWarning, match="no longer holds"):
            answers, certificate = loaded.answers(X), loaded.certificate_
        assert not answers.any()
        assert certificate is None


def test_a_certificate_ends_when_a_frozen_model_inside_a_wrapper_changes():
    inner = NearestCentroidCertified().fit(*draw(60, 0, gap=1))
    wrapper = CalibratedClassifierCV(FrozenEstimator(inner)).fit(*draw(200, 2, gap=1))
    model = AbstainingClassifier(FrozenEstimator(wrapper), target_error=0.2).fit(*draw(300, 1, 1))
    assert model.certificate_ is not None
    inner.fit(*draw(60, 5))
    with pytest.warns(UserWarning, match="no longer holds"):
        assert model.certificate_ is None


def test_groups_reach_a_search_and_minus_one_is_noticed_in_any_classifier():
    (X, y), options = draw(300, 1, gap=1), {"target_error": 0.5}
    search = GridSearchCV(LogisticRegression(), {"C": [1]}, cv=GroupKFold(2))
    assert AbstainingClassifier(search, **options).fit(X, y, groups=np.arange(300) // 2).coverage_
    with pytest.warns(UserWarning, match="y is -1 in 30 of"):
        AbstainingClassifier(LogisticRegression(), **options).fit(X, np.r_[[-1] * 30, y[30:]])


class Survey(pd.DataFrame):
    @property
    def _constructor(self):
        return Survey


@pytest.mark.parametrize("container", ["subclass", "arrow"])
def test_an_estimator_gets_the_frame_that_was_given(container):
    X, y = draw(300, 1, gap=1)
    frame, seen = pd.DataFrame(X).add_prefix("x"), set()
    data = Survey(frame) if container == "subclass" else pytest.importorskip("pyarrow").table(frame)

    class Noting(NearestCentroidCertified):
        def fit(self, X, y):
            seen.add(type(X))
            return super().fit(X, y)

    def results(X):
        return (
            AbstainingClassifier(Noting(), target_error=0.2).fit(X, y).threshold_,
            suspect_labels(X, y, estimator=Noting())["score"],
        )

    actual = results(data)
    assert seen == {type(data)}
    assert actual == results(frame)
    options = {"estimator": NearestCentroidCertified(bound=None), "n_splits": 1}
    assert certify_few_shot(data, y, 9, **options) == certify_few_shot(frame, y, 9, **options)


def test_estimators_whose_scores_or_columns_mean_something_else():
    X, y = draw(90, 1)
    for call in (
        lambda estimator, X: AbstainingClassifier(estimator).fit(X, y),
        lambda estimator, X: suspect_labels(X, y, estimator=estimator),
    ):
        with pytest.raises(ValueError, match="precomputed kernel"):
            call(SVC(kernel="precomputed"), X @ X.T)
        with pytest.raises(ValueError, match="'ovr'"):
            call(make_pipeline(SVC(decision_function_shape="ovo")), X)
    with pytest.raises(ValueError, match="precomputed kernel"):
        few_shot_error(X @ X.T, y, 2, estimator=SVC(kernel="precomputed"))


def test_the_scores_of_all_rows_are_never_held_at_once(monkeypatch):
    rng, y = np.random.default_rng(0), np.arange(20_000) % 400
    X = 3 * rng.normal(size=(400, 8))[y] + rng.normal(size=(20_000, 8))
    centroids = NearestCentroidCertified(bound=None)
    model = AbstainingClassifier(centroids, target_error=0.2)

    def results():
        return model.fit(X, y).answers(X), suspect_labels(X, y, estimator=centroids)["row"]

    expected = results()
    monkeypatch.setattr("skdircol._base.any_classifier._BLOCK_SCORES", 2**17)
    tracemalloc.start()
    actual = results()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_equal(actual, expected)
    assert peak < 8 * 20_000 * 400 / 2


def test_suspects_among_too_many_classes():
    X = np.random.default_rng(0).normal(size=(300_000, 2))
    with pytest.raises(ValueError, match=r"150,000 classes.*GB"):
        suspect_labels(X, np.arange(300_000) // 2)
