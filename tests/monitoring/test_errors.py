import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skdircol._confidence.change_point import p_value_of_rise
from skdircol.fewshot import AbstainingClassifier
from skdircol.monitoring import check_errors

pytestmark = pytest.mark.filterwarnings("error")
NAMES = np.array(["card", "loan"])


def draw(n_rows, seed):
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=n_rows)
    return rng.normal(size=(n_rows, 4)) + 1.5 * np.eye(2, 4)[y], NAMES[y]


@pytest.fixture
def model():
    return AbstainingClassifier(LogisticRegression(), target_error=0.08).fit(*draw(3000, 0))


def test_the_p_value_is_that_of_a_plain_gambler():
    is_wrong, p = np.random.default_rng(0).random(120) < np.repeat([0.05, 0.4, 0], 40), 0.1
    rates = np.array([odds / (1 + odds) for odds in np.array([1.5, 2.5, 5, 10]) * p / (1 - p)])
    staked, waiting, greatest = np.zeros(4), 1.0, 1.0
    for n, wrong in enumerate(is_wrong):
        left = 0.7 / (1 + n * p / 10)
        staked = (staked + (waiting - left) / 4) * (rates / p if wrong else (1 - rates) / (1 - p))
        waiting, greatest = left, max(greatest, staked.sum() + left)
        assert p_value_of_rise(is_wrong[: n + 1], p) == pytest.approx(1 / greatest)
    assert greatest > 100 > staked.sum()


@pytest.mark.simulation
@pytest.mark.parametrize("rate", [0.01, 0.05, 0.5])
def test_false_alarms_keep_to_their_level_however_often_one_looks(rate, n_runs):
    """The p-value never rises, so the last one is the least of all looks."""
    rng, n = np.random.default_rng(0), n_runs(quick=1000, long=20_000)
    p_values = np.array([p_value_of_rise(rng.random(2000) < rate, rate) for _ in range(n)])
    for level in 0.05, 0.2:
        assert level / 4 * n < np.sum(p_values <= level) <= stats.binom.ppf(0.999, n, level)


def test_a_rise_after_a_long_good_run_is_found():
    rng, rates = np.random.default_rng(0), np.repeat([0.02, 0.2], [500, 200])
    assert (
        np.mean([p_value_of_rise(rng.random(700) < rates, 0.05) < 0.05 for _ in range(200)]) > 0.95
    )


@pytest.mark.parametrize(("is_wrong", "rate"), [([], 0.1), ([True] * 50, 1.0), ([False] * 9, 0.1)])
def test_no_evidence_gives_one(is_wrong, rate):
    assert p_value_of_rise(np.array(is_wrong, bool), rate) == 1


def test_only_answered_rows_count_and_an_unknown_label_is_an_error(model):
    X, y = draw(600, 1)
    is_answered = model.answers(X)
    check = check_errors(model, X, np.where(is_answered, np.char.upper(y), "other"))
    n_errors = np.sum((model.predict(X) != y) & is_answered)
    assert (check.n_answered, check.n_errors, check.upper) == (is_answered.sum(), n_errors, 0.08)
    assert check.p_value > 0.05
    assert check_errors(model, X, np.where(np.arange(600) < 560, y, "other")).p_value < 1e-6
    unanswered = check_errors(model, X[~is_answered][:1], y[:1])
    assert (unanswered.p_value, unanswered.n_answered) == (1, 0)


def test_a_pipeline_that_ends_in_a_certified_step():
    last = AbstainingClassifier(LogisticRegression(), target_error=0.08)
    (X, y), (X_new, y_new) = draw(3000, 0), draw(300, 1)
    pipeline = make_pipeline(StandardScaler(), last).fit(100 * X, y)
    check = check_errors(pipeline, 100 * X_new, y_new)
    assert check.n_answered == last.answers(pipeline[0].transform(100 * X_new)).sum() > 100


def test_what_cannot_be_tested_is_refused(model):
    X, y = draw(50, 1)
    with pytest.raises(ValueError, match="LogisticRegression has none"):
        check_errors(model.estimator_, X, y)
    for gap in None, "", "-1":
        with pytest.raises(ValueError, match="Rows 49 have no label"):
            check_errors(model, X, [*y[:-1], gap])
    with pytest.raises(ValueError, match="index of X in another order"):
        check_errors(model, pd.DataFrame(X), pd.Series(y).sort_values())
    with pytest.raises(ValueError, match="y"):
        check_errors(model, X, y[:-1])
    model.estimator_.fit(X, y)
    with pytest.warns(UserWarning, match="refitted"), pytest.raises(ValueError, match="no certif"):
        check_errors(model, X, y)
