"""Choosing rows, and evaluating, when rows have several tags."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, normalize
from tagged import as_lists, first_labelled, tagged_rows

from skdircol import MultiLabelClassifier
from skdircol.fewshot import certify
from skdircol.labeling import _choose, plan_audit, plan_evaluation, rows_to_label
from skdircol.plotting import EvaluationDisplay

X, Y, _ = tagged_rows(1700, 4, noise=0.3)
MODEL = MultiLabelClassifier().fit(X[:200], as_lists(Y[:200]))
X, Y = X[200:], Y[200:]
pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")


def test_rare_tags_get_more_labels_than_by_coverage_alone():
    n_found = np.zeros(2)
    for seed in range(3):
        A, B, names = tagged_rows(800, 20, 60, noise=0.2, seed=seed)
        A, B = normalize(np.r_[names, A]), np.r_[np.eye(20, dtype=int), B]
        for way, known in enumerate([first_labelled(B, 20), first_labelled(B, 20)]):
            for _ in range(3):
                rows = rows_to_label(A, known.clip(max=0) if way else known, 15)
                assert np.all(known[rows] == -1)
                known[rows] = B[rows]
            n_found[way] += np.sum(known[20:, 12:] == 1)
    assert n_found[0] > 1.15 * n_found[1]


def test_a_row_weighs_its_tags_variances_over_their_counts(monkeypatch):
    known, seen = first_labelled(Y[:200], 50), []
    monkeypatch.setattr(_choose, "_cover_greedily", lambda *given: seen.append(given[2]) or [0])
    rows_to_label(X[:200], known)
    p = MultiLabelClassifier().fit(X[:50], Y[:50]).predict_proba(X[50:200])
    np.testing.assert_allclose(seen[0], np.sum(p * (1 - p) / (1 + Y[:50].sum(axis=0)), axis=1))


def test_a_stratum_has_one_rarest_predicted_tag():
    plan, order = plan_evaluation(MODEL, X), np.argsort(MODEL.predict(X).sum(axis=0))
    rarest = [next((t for t in order if row[t]), -1) for row in MODEL.predict(X[plan.rows])]
    assert len(set(zip(plan._strata, rarest, strict=True))) == len(set(plan._strata))


def test_the_first_batch_needs_no_label():
    expected = rows_to_label(X).tolist()
    for nothing in np.full(Y.shape, -1), np.full(Y.shape, np.nan), [None] * len(X):
        assert rows_to_label(X, nothing).tolist() == expected
    for first in [], ["a", "b"]:
        assert 0 not in rows_to_label(X, [first] + [None] * (len(X) - 1))


def test_a_target_is_one_tag():
    known = first_labelled(Y, 60)
    rows = rows_to_label(X, as_lists(known), target="d")
    assert rows.tolist() == rows_to_label(X, known[:, 3], target=1).tolist()
    assert Y[rows, 3].mean() > 3 * Y[:, 3].mean()
    with pytest.raises(ValueError, match="No row of y has the label target=3"):
        rows_to_label(X, known.clip(max=[1, 1, 1, 0]), target=3)


def true_figures(Y, given):
    hits = np.sum(Y * given, axis=0)
    by_tag = np.c_[Y.mean(axis=0), hits / given.sum(axis=0), hits / Y.sum(axis=0)]
    return np.append(np.all(given == Y, axis=1).mean(), by_tag)


def test_a_census_gives_the_true_figures():
    plan = plan_evaluation(MODEL, X[:300], n_rows=300)
    report = plan.report(Y[plan.rows])
    assert report["metric"] == ["accuracy"] + ["share", "precision", "recall"] * 4
    assert report["label"] == [None, *"aaabbbcccddd"]
    for column in "estimate", "low", "high":
        np.testing.assert_allclose(report[column], true_figures(Y[:300], MODEL.predict(X[:300])))


@pytest.mark.simulation
def test_the_intervals_cover(n_runs):
    truth, covered, estimates = true_figures(Y, MODEL.predict(X)), [], []
    for seed in range(n_runs(quick=60, long=1000)):
        plan = plan_evaluation(MODEL, X, n_rows=120, random_state=seed)
        report = plan.report(Y[plan.rows])
        covered.append((report["low"] <= truth) & (truth <= report["high"]))
        estimates.append(report["estimate"])
    assert 0.94 < np.mean(covered) < 0.995
    assert np.mean(covered, axis=0).min() > 0.87
    np.testing.assert_allclose(np.mean(estimates, axis=0), truth, atol=0.04)


def test_a_sheet_of_tags():
    frame = pd.DataFrame(X, index=np.arange(len(X)) + 5000)
    fitted = make_pipeline(StandardScaler(), MultiLabelClassifier()).fit(X, as_lists(Y))
    plan = pickle.loads(pickle.dumps(plan_evaluation(fitted, frame)))
    expected, lists = list(plan.report(Y[plan.rows])), as_lists(Y[plan.rows])
    sheet = pd.DataFrame(Y, frame.index, list("abcd")).iloc[np.sort(plan.rows), ::-1]
    assert list(plan.report(lists)) == list(plan.report(sheet)) == expected
    with pytest.raises(ValueError, match="sorted by row"):
        plan.report(Y[np.sort(plan.rows)])
    with pytest.raises(ValueError, match=f"Rows {plan.rows[0]} have no label"):
        plan.report([None, *lists[1:]])
    with pytest.raises(ValueError, match="must have 200 rows"):
        plan.report(Y)
    report = plan.report([[*own, "new"] for own in lists])
    np.testing.assert_equal(report["estimate"][-3:], [1, np.nan, 0])
    assert len(EvaluationDisplay.from_labels(plan, lists).ax_.get_yticklabels()) == 5


def test_what_needs_one_label_says_so():
    other = KNeighborsClassifier().fit(X, Y)
    for call in (
        lambda: plan_evaluation(other, X),
        lambda: plan_audit(MODEL, X),
        lambda: certify(MODEL, X, Y),
    ):
        with pytest.raises(ValueError, match="For several labels a row, see MultiLabelClassifier"):
            call()
