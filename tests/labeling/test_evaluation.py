import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.dummy import DummyClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import precision_score, recall_score
from sklearn.neighbors import NearestCentroid
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC

from skdircol._confidence.survey import Survey
from skdircol.fewshot import AbstainingClassifier
from skdircol.labeling import plan_evaluation
from skdircol.labeling._strata import stratify

pytestmark = pytest.mark.filterwarnings("error")


def draw(shares, n_rows=3000, separation=3.0, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.choice(len(shares), n_rows, p=np.divide(shares, np.sum(shares)))
    return rng.normal(size=(n_rows, len(shares))) + separation * np.eye(len(shares))[y], y


def figures(report):
    return {(row["metric"], row["label"]): row for row in report}


def true_figures(y, predicted, is_answered=None):
    answered = np.ones(len(y), bool) if is_answered is None else is_answered
    pairs, classes = (y[answered], predicted[answered]), np.unique(y).tolist()
    options = {"labels": classes, "average": None, "zero_division": np.nan}
    truth = {("accuracy", None): np.mean(np.equal(*pairs))}
    scores = precision_score(*pairs, **options), recall_score(*pairs, **options)
    for label, precision, recall in zip(classes, *scores, strict=True):
        truth |= {("precision", label): precision, ("recall", label): recall}
        truth["share", label] = np.mean(y == label)
        if is_answered is not None:
            truth["answered", label] = is_answered[y == label].mean()
    return {key: value for key, value in truth.items() if not np.isnan(value)}


def logistic(X, y):
    return LogisticRegression().fit(X[:400], y[:400])


def overconfident(X, y):
    model = logistic(X, y)
    model.coef_, model.intercept_ = 30 * model.coef_, 30 * model.intercept_
    return model


def abstaining(X, y):
    return AbstainingClassifier(FrozenEstimator(logistic(X, y)), target_error=0.1).fit(X, y)


CASES = {
    "balanced and hard": ([1, 1, 1], 1.2, logistic),
    "skewed": ([90, 6, 3, 1], 3, logistic),
    "an unknown class": ([60, 37, 3], 3, lambda X, y: logistic(X[y < 2], y[y < 2])),
    "overconfident": ([85, 10, 5], 2, overconfident),
    "constant": ([85, 10, 5], 2, lambda X, y: DummyClassifier().fit(X, y)),
    "abstaining": ([3, 2, 1], 1.8, abstaining),
}


@pytest.mark.simulation
@pytest.mark.parametrize("case", CASES)
def test_intervals_cover_and_shares_are_unbiased(case, n_runs):
    shares, separation, fit = CASES[case]
    X, y = draw(shares, separation=separation)
    model = fit(X, y)
    truth = true_figures(y, model.predict(X), model.answers(X) if case == "abstaining" else None)
    covered, estimates = {key: [] for key in truth}, []
    for seed in range(n_runs(quick=80, long=1000)):
        plan = plan_evaluation(model, X, random_state=seed)
        report = figures(plan.report(y[plan.rows]))
        for key in truth.keys() & report.keys():
            covered[key].append(
                report[key]["low"] - 1e-9 <= truth[key] <= report[key]["high"] + 1e-9
            )
        estimates.append(report["share", 1]["estimate"])
    rates = [np.mean(each) for each in covered.values()]
    assert np.mean(rates) > 0.92
    assert min(rates) >= 0.85
    assert abs(np.mean(estimates) - truth["share", 1]) < 3.5 * stats.sem(estimates)


@pytest.mark.simulation
@pytest.mark.parametrize("n_classes", [50, 80])
def test_accuracy_is_covered_with_two_labels_a_class_or_fewer(n_classes, n_runs, monkeypatch):
    monkeypatch.setattr("skdircol._confidence.survey._OUTSIDE", 20)
    X, y = draw([1] * n_classes, 2000)
    model, covered = NearestCentroid().fit(X, y), []
    accuracy = model.score(X, y)
    for seed in range(n_runs(quick=60, long=500)):
        plan = plan_evaluation(model, X, n_rows=100, random_state=seed)
        row = plan.report(y[plan.rows], level=0.9)[0]
        covered.append(row["low"] <= accuracy <= row["high"])
    assert 0.8 < np.mean(covered) < 0.99


@pytest.mark.parametrize("n_hits", [0, 3, 50])
def test_one_stratum_gives_a_beta_interval(n_hits):
    counts, anywhere = np.array([n_hits, 100 - n_hits]), np.ones(1, bool)
    is_hit = np.array([True, False])[counts > 0]
    survey = Survey.of(np.zeros(len(is_hit), int), counts[counts > 0], np.array([10**7]), 0.95)
    estimate, low, high = survey.rate(is_hit, ~is_hit, anywhere, anywhere)
    assert estimate == pytest.approx(n_hits / 100)
    expected = stats.beta.ppf(0.025, n_hits, 100.5 - n_hits) if n_hits else 0
    assert low == pytest.approx(expected, rel=0.08, abs=1e-9)
    assert high == pytest.approx(stats.beta.ppf(0.975, n_hits + 0.5, 100 - n_hits), rel=0.08)


def test_the_simulations_have_the_unbiased_variance_of_a_stratum():
    survey = Survey.of(np.zeros(2, int), np.array([1, 3]), np.array([1000]), 0.99)
    assert survey.simulated[0].mean() == pytest.approx(996 / 4, rel=0.03)
    assert survey.simulated[0].var() == pytest.approx(1000 * 996 * (3 / 16) / 3, rel=0.05)


def test_labels_go_to_rare_classes_and_doubtful_rows():
    kinds = np.repeat([0, 1, 2], [16_000, 1000, 1])
    confidences = np.where(np.arange(len(kinds)) % 5 == 1, 0.4, 1.0)
    strata, quotas = stratify(kinds, confidences, 301)
    chances = (quotas / np.bincount(strata))[strata]
    np.testing.assert_allclose(np.bincount(kinds, chances), [267, 33, 1], atol=2)  # 16 ** 0.75 to 1
    assert chances[1] / chances[15_998] == pytest.approx(4, rel=0.1)  # the root of 0.64 / 0.04


def test_a_good_classifier_makes_a_share_far_tighter_than_random_rows_do():
    X, y = draw([8, 2], separation=4)
    plan = plan_evaluation(logistic(X, y), X)
    row = figures(plan.report(y[plan.rows]))["share", 1]
    assert row["high"] - row["low"] < 0.5 * 2 * 1.96 * (0.2 * 0.8 / 200) ** 0.5


@pytest.mark.parametrize(
    "model",
    [
        LogisticRegression(),
        LinearSVC(),
        SVC(decision_function_shape="ovo"),
        AbstainingClassifier(LogisticRegression(), target_error=0.15),
        make_pipeline(StandardScaler(), AbstainingClassifier(LinearSVC(), target_error=0.15)),
    ],
)
def test_with_every_row_labelled_the_figures_are_exact(model):
    X, y = draw([5, 3, 2, 2], 600, separation=2)
    model.fit(X, y)
    last, rows = (model[-1], model[0].transform(X)) if hasattr(model, "steps") else (model, X)
    is_answered = last.answers(rows) if hasattr(last, "answers") else None
    assert is_answered is None or 0 < is_answered.mean() < 1
    plan = pickle.loads(pickle.dumps(plan_evaluation(model, X, n_rows=600)))
    report = figures(plan.report(y[plan.rows]))
    truth = true_figures(y, model.predict(X), is_answered)
    assert report.keys() == truth.keys()
    for key, row in report.items():
        assert [row["estimate"], row["low"], row["high"]] == pytest.approx([truth[key]] * 3)


def test_texts_a_sheet_in_another_order_and_a_label_that_the_model_lacks():
    names = np.array(["card", "loan", "fraud"])
    y = names[np.arange(300) % 3]
    texts = pd.Series([f"about a {label}" for label in y], index=np.arange(300) + 1000)
    model = make_pipeline(CountVectorizer(), LogisticRegression())
    plan = plan_evaluation(model.fit(texts[y != "fraud"], y[y != "fraud"]), texts, n_rows=60)
    typed = [f" {label.title()}" if label == "card" else label for label in y[plan.rows]]
    report = plan.report(pd.Series(typed, plan.rows + 1000).sort_index())
    assert repr(report) == repr(plan.report(y[plan.rows]))
    share, precision, recall = (row for row in report if row["label"] == "fraud")
    assert share["low"] < 1 / 3 < share["high"]
    assert (np.isnan(precision["estimate"]), precision["low"], precision["high"]) == (True, 0, 1)
    assert (recall["estimate"], recall["low"], recall["high"]) == (0, 0, 0)


def test_dates_stay_dates():
    X, y = draw([1, 1], 300)
    days = np.array(["2020-01-01", "2021-01-01"], "M8[ns]")
    plan = plan_evaluation(logistic(X, days[y]), X)
    assert plan.report(days[y[plan.rows]])["label"][1::3] == list(days)


def test_a_refitted_model_gets_other_rows():
    X, y = draw([1, 1], separation=1)
    first = plan_evaluation(logistic(X, y), X).rows
    again = plan_evaluation(LogisticRegression().fit(X[first], y[first]), X).rows
    assert len(np.intersect1d(first, again)) < 40


def test_a_classifier_that_copies_its_input_gets_it_in_blocks(monkeypatch):
    monkeypatch.setattr("skdircol._base.any_classifier._BLOCK_VALUES", 2**16)
    X = np.random.default_rng(0).normal(size=(20_000, 400)).astype(np.float32)
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(X[:50], X[:50, 0] > 0)
    tracemalloc.start()
    plan_evaluation(model, X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 4


def test_too_few_rows_and_skipped_labels_are_refused():
    X, y = draw([1, 1], 500)
    model = logistic(X, y)
    with pytest.raises(ValueError, match="n_rows must be an integer of at least 10"):
        plan_evaluation(model, X, n_rows=5)
    with pytest.raises(ValueError, match="X has 50 rows, too few to draw n_rows=200"):
        plan_evaluation(model, X[:50])
    plan = plan_evaluation(model, X)
    for gap in None, np.nan, -1:
        with pytest.raises(ValueError, match=f"Rows {plan.rows[0]} have no label.*the evaluation"):
            plan.report([gap, *y[plan.rows[1:]]])
    with pytest.raises(ValueError, match=r"each of the 200 evaluation\.rows"):
        plan.report(y[plan.rows[1:]])
    with pytest.raises(ValueError, match="seem to be sorted"):
        plan.report(y[np.sort(plan.rows)])
    with pytest.raises(ValueError, match="level must be"):
        plan.report(y[plan.rows], level=95)
