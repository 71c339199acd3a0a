import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.semi_supervised import LabelSpreading

from skdircol import FewShotClassifier, SemiSupervisedClassifier
from skdircol.fewshot import AbstainingClassifier
from skdircol.labeling import plan_audit

pytestmark = pytest.mark.filterwarnings("error")


class AlwaysOne(ClassifierMixin, BaseEstimator):
    """Its score is the row's one value."""

    def fit(self, X=None, y=None):
        self.classes_ = np.array([0, 1])
        return self

    def decision_function(self, X):
        return X[:, 0]

    def predict(self, X):
        return np.ones(len(X), int)


def pool_of_clusters(n_rows=400):
    rng, y = np.random.default_rng(0), np.arange(n_rows) % 4
    X = 0.6 * rng.normal(size=(4, 16))[y] + rng.normal(size=(n_rows, 16))
    return X, y, np.where(np.arange(n_rows) < 40, y, -1)


@pytest.mark.simulation
@pytest.mark.parametrize(
    "errors",
    [
        np.linspace(0.5, 0.05, 1000),
        np.array([0.6, 0.3, 0.1]),
        np.array([0.1, 0.4]),
        np.array([0.3]),
    ],
    ids=["no ties", "3 scores", "2 scores, the higher worse", "all tied"],
)
def test_the_limit_misses_as_often_as_allowed(errors, n_runs):
    rng, n_audits, n_misses = np.random.default_rng(0), n_runs(quick=400, long=4000), 0
    for _ in range(n_audits):
        levels = rng.integers(len(errors), size=1000)
        y = (rng.random(1000) >= errors[levels]).astype(int)
        audit = plan_audit(AlwaysOne().fit(), levels[:, None] + 1.0, random_state=rng)
        upper = audit.certify(y[audit.rows], confidence=0.8).certificate_.upper
        n_misses += upper < errors[round(audit.threshold) - 1 :].mean()
    assert n_misses <= stats.binom.isf(0.01, n_audits, 0.2)
    # Where the higher scores are the worse ones, the bound without the ties is a loose one.
    assert n_misses > (0.1 if errors[0] >= errors[-1] else 0.04) * n_audits


@pytest.mark.simulation
def test_ties_that_are_answered_by_bad_luck(n_runs):
    """Half of the rows are sure and often wrong. The others are answered if those are too few."""
    rng, n_audits, n_misses = np.random.default_rng(0), n_runs(quick=500, long=8000), 0
    for _ in range(n_audits):
        is_sure = rng.random(60) < 0.5
        audit = plan_audit(AlwaysOne().fit(), 1.0 + is_sure[:, None], random_state=rng)
        upper = audit.certify(1 - is_sure[audit.rows], confidence=0.6).certificate_.upper
        n_misses += audit.threshold < 1.5 and upper < 0.5
    # With the ties counted, about 35% of all audits would miss, which is most of those with ties.
    assert n_misses <= stats.binom.isf(0.01, n_audits, 0.4 / 2)


def test_the_threshold_the_rows_and_the_model():
    X, y = np.arange(1.0, 1001)[:, None], np.ones(1000, int)
    audit = plan_audit(AlwaysOne().fit(), X, coverage=0.3, n_rows=50)
    assert 700.9 < audit.threshold < 701
    assert len(set(audit.rows)) == 50
    assert audit.rows.min() >= 700
    y[audit.rows[:2]], y[audit.rows[2]] = 0, 7  # a class that the model does not know
    model = audit.certify(y[audit.rows], confidence=0.9)
    certificate = model.certificate_
    assert stats.binom.cdf(3, 50, certificate.upper) == pytest.approx(0.1)
    assert (certificate.error, certificate.n_trials, certificate.confidence) == (0.06, 50, 0.9)
    assert isinstance(model, AbstainingClassifier)
    assert (model.threshold_, model.coverage_, model.target_error) == (
        audit.threshold,
        0.3,
        certificate.upper,
    )
    assert np.flatnonzero(model.answers(X)).tolist() == list(range(700, 1000))
    audit.certify(np.ones(50, int))
    assert model.certificate_ == certificate


def test_copies_count_as_often_as_they_occur():
    X = np.append(np.arange(1.0, 701), [2000] * 300)[:, None]
    audit = plan_audit(AlwaysOne().fit(), X)
    assert 500.9 < audit.threshold < 501
    assert audit.certify(X[audit.rows, 0] < 2000).certificate_.upper > 0.6


def test_copies_at_the_threshold_are_answered_however_their_scores_round():
    X = np.append(np.linspace(0.1, 0.9, 600), [0.5] * 400)[:, None]
    audit = plan_audit(AlwaysOne().fit(), X)
    assert audit.certify([1] * 100).answers(np.array([[0.5 - 1e-6], [0.499]])).tolist() == [
        True,
        False,
    ]


def test_scores_that_crowd_near_one_keep_their_coverage():
    X = 1 - np.logspace(-6, -12, 2000)[:, None]
    assert plan_audit(AlwaysOne().fit(), X).certify([1] * 100).coverage_ == 1016 / 2000


def test_a_model_that_learned_the_audited_rows_is_audited_on_others():
    X, y, _ = pool_of_clusters(3000)
    first = plan_audit(FewShotClassifier().fit(X[:8], y[:8]), X, coverage=1).rows
    retrained = FewShotClassifier().fit(X[first], y[first])
    second = plan_audit(retrained, X, coverage=1).rows
    assert len(np.intersect1d(first, second)) < 15
    assert plan_audit(retrained, X, coverage=1).rows.tolist() == second.tolist()


def test_full_coverage_of_a_small_pool():
    audit = plan_audit(AlwaysOne().fit(), np.arange(1.0, 31)[:, None], coverage=1)
    assert sorted(audit.rows) == list(range(30))


@pytest.mark.parametrize("in_pipeline", [False, True])
def test_an_audit_of_the_fitted_pool_is_of_its_unlabelled_rows(in_pipeline):
    X, y, known = pool_of_clusters()
    model = SemiSupervisedClassifier()
    model = (make_pipeline(StandardScaler(), model) if in_pipeline else model).fit(X, known)
    audit = plan_audit(model, X, n_rows=1000)
    certified = audit.certify(y[audit.rows])
    assert sorted(audit.rows) == (40 + np.flatnonzero(certified.answers(X[40:]))).tolist()
    assert len(audit.rows) == 180
    assert not certified.certificate_.holds_for_new_rows
    text = repr(certified.certificate_)
    assert "unlabelled rows of this pool" in text
    assert "new rows are not covered" in text


@pytest.mark.parametrize(
    ("model", "rows", "holds"),
    [
        (SemiSupervisedClassifier(), slice(400, 800), True),
        (SemiSupervisedClassifier(), slice(40, 400), False),
        (SemiSupervisedClassifier(), slice(399, None, -1), False),
        (SemiSupervisedClassifier(max_unlabeled=30), slice(40, 400), True),
        (LabelSpreading(kernel="knn"), slice(40, 400), False),
        (FewShotClassifier(), slice(40, 400), True),
        (FewShotClassifier(), slice(0, 400), True),
        (FewShotClassifier(), slice(0, 40), False),
    ],
)
def test_the_certificate_says_which_rows_it_covers(model, rows, holds):
    X, y, known = pool_of_clusters(800)
    n_fitted = 40 if isinstance(model, FewShotClassifier) else 400
    audit = plan_audit(model.fit(X[:n_fitted], known[:n_fitted]), X[rows])
    certificate = audit.certify(y[rows][audit.rows]).certificate_
    assert certificate.holds_for_new_rows == holds == ("pool" not in repr(certificate))
    assert "unlabelled" not in repr(certificate)


def test_an_audit_survives_saving_but_not_a_refit():
    X, y, _ = pool_of_clusters()
    classifier = FewShotClassifier().fit(X[:40], y[:40])
    audit = plan_audit(classifier, X[40:])
    labels, loaded = y[40:][audit.rows], pickle.loads(pickle.dumps(audit))
    model = audit.certify(labels)
    classifier.fit(X[:60], y[:60])
    with pytest.raises(ValueError, match="refitted or changed since this audit"):
        audit.certify(labels)
    with pytest.warns(UserWarning, match="no longer holds"):
        assert not model.answers(X).any()
    assert pickle.loads(pickle.dumps(loaded.certify(labels))).answers(X[40:]).sum() == 180


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        *(([1] * 9 + [gap], "have no label. To skip a row voids") for gap in (None, np.nan, -1)),
        ([1] * 9, "one label for each of the 10 audit.rows"),
        (["1"] * 10, "labels holds strings"),
    ],
)
def test_bad_labels(labels, message):
    audit = plan_audit(AlwaysOne().fit(), np.arange(1.0, 99)[:, None], n_rows=10)
    with pytest.raises(ValueError, match=message):
        audit.certify(labels)


@pytest.mark.parametrize(("name", "value"), [("coverage", 0), ("coverage", 50), ("n_rows", 0)])
def test_bad_arguments(name, value):
    with pytest.raises(ValueError, match=f"{name} must be"):
        plan_audit(AlwaysOne().fit(), np.ones((9, 1)), **{name: value})
    with pytest.raises(NotFittedError):
        plan_audit(FewShotClassifier(), np.ones((9, 1)))


def planned(X=None, n_rows=100):
    clusters, y, _ = pool_of_clusters(600)
    names = np.array(["refund", "card", "fee", "1"], object)[y]
    classifier = FewShotClassifier().fit(clusters[:80], names[:80])
    audit = plan_audit(classifier, clusters[80:] if X is None else X(clusters[80:]), n_rows=n_rows)
    return audit, names[80:][audit.rows]


@pytest.mark.parametrize(
    "respell", [str.title, " {}\u00a0".format, lambda s: s.replace("1", "1.0")]
)
@pytest.mark.parametrize("share", [3, 1])
def test_labels_as_people_type_them(respell, share):
    audit, labels = planned()
    typed = [label if i % share else respell(label) for i, label in enumerate(labels)]
    assert audit.certify(typed).certificate_ == audit.certify(labels).certificate_


@pytest.mark.parametrize("index", [np.arange(520)[::-1] + 1000, [f"t{i}" for i in range(520)]])
def test_a_sorted_sheet_is_aligned_by_its_index_or_refused(index):
    audit, labels = planned(lambda X: pd.DataFrame(X, index=index))
    audit, expected = pickle.loads(pickle.dumps(audit)), audit.certify(labels).certificate_
    for keys in audit.rows, audit.rows.astype(float), np.array(index)[audit.rows]:
        for column in pd.Series(labels, keys), pd.Series(labels, keys).sort_index():
            assert audit.certify(column).certificate_ == expected
    sheet = pd.DataFrame({"row": audit.rows, "label": labels})
    assert audit.certify(sheet["label"]).certificate_ == expected
    with pytest.raises(ValueError, match="index of labels is in another order"):
        audit.certify(sheet.sort_values("label")["label"])
    with pytest.raises(ValueError, match="sorted by row"):
        audit.certify(sheet.sort_values("row", ignore_index=True)["label"])
    with pytest.raises(ValueError, match=f"Rows {audit.rows[0]} have no label"):
        audit.certify(pd.Series([" ", *labels[1:]], audit.rows).sort_index())


def test_the_statement_names_the_classes_that_are_never_answered():
    rng, y = (
        np.random.default_rng(0),
        np.array(["other"] * 8 + ["card", "fee"])[np.arange(900) % 10],
    )
    X = rng.normal(size=(900, 8)) + 6 * (y == "other")[:, None] * np.eye(8)[0]
    classifier = FewShotClassifier().fit(X[:200], y[:200])
    audit = plan_audit(classifier, X[200:])
    certificate = audit.certify(y[200:][audit.rows]).certificate_
    assert "it never answers 'card', 'fee')" in repr(certificate)
    wrapper = AbstainingClassifier(FrozenEstimator(AlwaysOne().fit()))
    assert wrapper.fit(1 + rng.random((100, 1)), [1] * 100).certificate_.never_answered == (0,)
    audit = plan_audit(classifier, X[200:], coverage=1)
    assert "never" not in repr(audit.certify(y[200:][audit.rows]).certificate_)


def test_one_row_is_drawn_from_each_group():
    X, y, _ = pool_of_clusters(1000)
    groups = np.arange(900) // 3
    audit = plan_audit(FewShotClassifier().fit(X[:100], y[:100]), X[100:], groups=groups)
    assert len(set(groups[audit.rows])) == 100
    assert "random group" in repr(audit.certify(y[100:][audit.rows]).certificate_)


def test_every_backend_gives_one_audit(backend):
    X, y, known = pool_of_clusters(120)
    certificates = []
    for convert in np.asarray, backend.asarray:
        model = SemiSupervisedClassifier().fit(convert(X), convert(known))
        audit = plan_audit(model, convert(X), coverage=0.9, n_rows=30)
        certificates.append(
            (audit.rows.tolist(), audit.certify(convert(y[audit.rows])).certificate_)
        )
    assert certificates[0] == certificates[1]
