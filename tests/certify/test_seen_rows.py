"""A certificate recognises the rows and the groups that a model was fitted on."""

import pickle
from operator import itemgetter

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import PCA
from sklearn.ensemble import BaggingClassifier, VotingClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsOneClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

from skdircol import FewShotClassifier, NearestCentroidCertified, SemiSupervisedClassifier
from skdircol._dependence import fingerprints
from skdircol.fewshot import AbstainingClassifier, certify, certify_classes
from skdircol.labeling import plan_audit

pytestmark = pytest.mark.filterwarnings("error")


def draw(n_rows, seed, gap=0.3):
    rng, means = np.random.default_rng(seed), np.random.default_rng(9).normal(size=(4, 24))
    y = rng.integers(4, size=n_rows)
    return gap * means[y] + rng.normal(size=(n_rows, 24)), y


def in_batches(X, y, resumable="auto", reload=False):
    model = NearestCentroidCertified(bound=None, resumable=resumable)
    for rows in np.split(np.arange(len(y)), [40, 300, 1500]):
        model.partial_fit(X[rows], y[rows], classes=range(4))
        model = pickle.loads(pickle.dumps(model)) if reload else model
    return model


FITS = {
    "centroid": NearestCentroidCertified().fit,
    "centroid with groups": lambda X, y: NearestCentroidCertified().fit(
        X, y, groups=np.arange(len(y)) // 2
    ),
    "batches": in_batches,
    "batches that are saved": lambda X, y: in_batches(X, y, reload=True),
    "landmarks": FewShotClassifier(n_landmarks=60).fit,
    "calibrated": CalibratedClassifierCV(NearestCentroidCertified(bound=None), cv=2).fit,
    "one against one": OneVsOneClassifier(NearestCentroidCertified(bound=None)).fit,
    "bagging": BaggingClassifier(
        NearestCentroidCertified(bound=None), 2, max_features=0.5, bootstrap=False, random_state=0
    ).fit,
    "randomized PCA": make_pipeline(
        PCA(8, svd_solver="randomized", iterated_power=0, n_oversamples=1, random_state=0),
        NearestCentroidCertified(),
    ).fit,
    "voting": VotingClassifier(
        [("a", LogisticRegression()), ("b", NearestCentroidCertified())]
    ).fit,
}


@pytest.mark.parametrize("name", FITS)
def test_every_row_of_a_large_fit_is_recognised(name):
    (X, y), (fresh, truth) = draw(2500, 0), draw(200, 1)
    model = FITS[name](X, y)
    right = np.flatnonzero(model.predict(X) == y)[::4]
    for fitted in model, pickle.loads(pickle.dumps(model)):
        mixed = np.vstack([fresh, X[right].astype(np.float16)]), np.append(truth, y[right])
        assert certify(fitted, *mixed) == certify(fitted, fresh, truth)
        assert certify(fitted, fresh, truth).n_trials == 200
        for rows in slice(30), slice(-30, None):
            with pytest.raises(ValueError, match="was fitted on"):
                certify(fitted, X[rows], y[rows])


def test_past_the_limit_a_sample_is_kept_and_a_leak_is_refused(monkeypatch):
    monkeypatch.setattr(fingerprints, "_MOST_ROWS", 500)
    (X, y), (fresh, truth) = draw(2500, 0), draw(300, 1)
    model = in_batches(X, y)
    assert len(model._fingerprints.hashes) == 500
    assert model._fingerprints.share == pytest.approx(0.2, rel=0.15)
    assert certify(model, fresh, truth).n_trials == 300
    with pytest.raises(ValueError, match="was fitted on"):
        certify(model, np.vstack([fresh, X[:100]]), np.append(truth, y[:100]))


def test_a_few_common_messages_may_be_most_of_honest_traffic():
    def traffic(seed):
        X, y = draw(1000, seed)
        X[:850], y[:850] = (np.resize(A, (850, *A.shape[1:])) for A in draw(10, 5))
        return X, y

    model, (X, y) = FewShotClassifier().fit(*traffic(0)), traffic(1)
    assert certify(model, X, y).upper >= certify(model, X[850:], y[850:]).upper
    audit = plan_audit(model, X, coverage=1)
    assert audit.certify(y[audit.rows]).certificate_.holds_for_new_rows


def test_a_class_whose_rows_were_all_seen_is_not_vouched_for():
    (X, y), (fresh, truth) = draw(100, 0, gap=3), draw(400, 1, gap=3)
    model = FewShotClassifier().fit(X, y)
    mixed = np.vstack([X[y == 0], fresh[truth > 0]]), np.append(y[y == 0], truth[truth > 0])
    assert certify_classes(model, *mixed)["upper"][0] == 1
    assert certify(model, *mixed, class_weight="balanced").upper > 0.25


IDS = {
    "integers": (lambda ids: ids, lambda ids: ids.astype(float)),
    "numbers read as text": (lambda ids: ids, lambda ids: [f"{i}.0 " for i in ids]),
    "names": (
        lambda ids: [f"c{i}" for i in ids],
        lambda ids: pd.Categorical([f"c{i}" for i in ids]),
    ),
    "two columns": (
        lambda ids: np.c_[ids // 7, ids % 7],
        lambda ids: pd.DataFrame(np.c_[ids // 7, ids % 7]),
    ),
    "days": (lambda ids: ids.astype("M8[D]"), lambda ids: ids.astype("M8[D]").astype("M8[ns]")),
}
MODELS = [
    FewShotClassifier(),
    NearestCentroidCertified(),
    SemiSupervisedClassifier(),
    AbstainingClassifier(LogisticRegression(), target_error=0.9, test_size=0.2),
]


@pytest.mark.parametrize(
    ("model", "ids"), [*((m, "integers") for m in MODELS), *((MODELS[0], i) for i in IDS)], ids=str
)
def test_the_groups_of_the_fit_are_recognised(model, ids):
    (at_fit, later), groups, (X, y) = IDS[ids], np.arange(300) // 2, draw(300, 1)
    model = pickle.loads(pickle.dumps(model.fit(*draw(300, 0), groups=at_fit(groups))))
    frozen = AbstainingClassifier(FrozenEstimator(model))
    for call in lambda *a, **k: certify(model, *a, **k), frozen.fit:
        with pytest.raises(ValueError, match="groups have ids that the classifier was fitted on"):
            call(X, y, groups=later(groups))
    audit = plan_audit(model, X, groups=later(groups))
    assert not audit.certify(y[audit.rows]).certificate_.holds_for_new_rows
    assert certify(model, X, y, groups=later(groups + 150)).n_trials == 150


def test_ids_that_only_number_the_rows_are_no_ids():
    model = FewShotClassifier().fit(*draw(100, 0), groups=np.arange(100))
    assert certify(model, *draw(100, 1), groups=np.arange(100)).n_trials == 100
    model.fit(*draw(200, 0), groups=np.arange(200) // 2)
    with pytest.raises(ValueError, match="groups have ids"):
        certify(model, *draw(100, 1), groups=np.arange(100))


def as_texts(X):
    return [" ".join(f"w{j}x{round(v) + 9}" for j, v in enumerate(row)) for row in X]


@pytest.mark.parametrize(
    ("step", "convert"),
    [(SimpleImputer(), lambda X: np.where(X > 2.5, np.nan, X)), (CountVectorizer(), as_texts)],
)
def test_a_wrapper_recognises_rows_with_gaps_and_texts(step, convert):
    (X, y), (fresh, truth) = draw(400, 0, gap=1), draw(100, 1, gap=1)
    model = AbstainingClassifier(
        make_pipeline(step, LogisticRegression()), target_error=0.4, test_size=0.2
    )
    model.fit(convert(X), y)
    assert certify(model, convert(fresh), truth).n_trials == 100
    with pytest.raises(ValueError, match="was fitted on"):
        certify(model, convert(X), y)


@pytest.mark.parametrize("last", [FewShotClassifier(), MODELS[-1]], ids=str)
def test_input_that_only_the_first_step_can_read(last):
    (X, y), texts = draw(400, 0, gap=1), as_texts(draw(400, 0, gap=1)[0])
    for step, given in (
        (CountVectorizer(), iter(texts)),
        (FunctionTransformer(itemgetter(0)), {0: X}),
    ):
        assert len(make_pipeline(step, PCA(4), clone(last)).fit(given, y).classes_) == 4


def test_a_gap_in_new_rows_and_categories_that_recur_by_chance():
    (X, y), (fresh, truth) = draw(2000, 0, gap=1), draw(100, 1, gap=1)
    for step, A, B in (
        (SimpleImputer(), X, np.where(fresh > 2.5, np.nan, fresh)),
        (OneHotEncoder(), *(np.where(rows[:, :6] > 0, "a", "b") for rows in (X, fresh))),
    ):
        model = AbstainingClassifier(make_pipeline(step, LogisticRegression()), target_error=0.6)
        assert certify(model.fit(A, y), B, truth).n_trials > 50


def test_a_frozen_part_of_a_classifier_that_is_fitted_here():
    X, y = draw(400, 0)
    inner = CalibratedClassifierCV(FrozenEstimator(FewShotClassifier().fit(X, y)))
    with pytest.raises(ValueError, match="was fitted on"):
        AbstainingClassifier(inner).fit(X, y)


def test_the_classes_of_an_abstaining_model_are_judged_on_its_answers():
    (X, y), (fresh, truth) = draw(1000, 0, gap=0.45), draw(600, 1, gap=0.45)
    model = AbstainingClassifier(LogisticRegression(), target_error=0.15).fit(X, y)
    is_answered, table = model.answers(fresh), certify_classes(model, fresh, truth)
    expected = certify_classes(model.estimator_, fresh[is_answered], truth[is_answered])
    assert 0.3 < is_answered.mean() < 0.95
    assert all(table[name] == expected[name] for name in ("n_rows", "error", "upper"))
    assert table["answered"] == [is_answered[truth == label].mean() for label in range(4)]
    overall = certify(model, fresh, truth)
    assert overall.upper == certify(model.estimator_, fresh, truth).upper
    assert "on all rows, answered or not" in repr(overall)
    with pytest.raises(ValueError, match="labels chose which it answers"):
        certify_classes(model, X, y)
