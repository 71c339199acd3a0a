import re

import numpy as np
import pytest
from scipy import stats
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from skdircol import FewShotClassifier
from skdircol._confidence.abstention import certified_threshold
from skdircol.fewshot import AbstainingClassifier


class Scored(ClassifierMixin, BaseEstimator):
    """Always says 1, with the score in the first column."""

    def fit(self, X, y):
        self.classes_ = np.array([0, 1])
        return self

    def predict(self, X):
        return np.ones(len(X), int)

    def decision_function(self, X):
        return X[:, 0]


FROZEN = FrozenEstimator(Scored().fit(None, None))
GRID = (np.arange(10_000) + 0.5) / 10_000
# Each law is a list of equally likely scores, and the chance of an error at each.
LAWS = {
    "just above the target": (GRID, np.full(10_000, 0.1001)),
    "just above, after a clean top": (GRID, np.where(GRID > 0.99, 0.0, 0.112)),
    "rising": (GRID, 0.4 * (1 - GRID)),
    "crossing several times": (GRID, 0.1 + 0.1 * np.sin(25 * (1 - GRID)) * (GRID > 0.2) + 1e-4),
    "tied": (np.ceil(5 * GRID), np.where(GRID > 0.8, 0.06, np.where(GRID > 0.6, 0.141, 0.1001))),
    "all tied": (np.ones(10_000), np.full(10_000, 0.1001)),
}


@pytest.mark.filterwarnings("ignore:No threshold certifies")
@pytest.mark.simulation
@pytest.mark.parametrize("law", LAWS)
def test_misses_are_as_rare_as_promised(law, n_runs):
    (scores, risks), rng, missed = LAWS[law], np.random.default_rng(0), []
    model = AbstainingClassifier(FROZEN, target_error=0.1, confidence=0.8, random_state=rng)
    for _ in range(n_runs(quick=300, long=600)):
        rows = rng.integers(10_000, size=400)
        model.fit(scores[rows, None], 1 * (rng.random(400) > risks[rows]))
        answered = risks[scores >= model.threshold_]
        missed.append(len(answered) > 0 and answered.mean() > 0.1)
    assert stats.binomtest(sum(missed), len(missed), 0.2, alternative="greater").pvalue > 0.001
    # These two are near the worst case, so a level that is twice too high would show.
    # In 2,000 runs "rising" misses in 5.5%.
    assert np.mean(missed) >= {"all tied": 0.06, "rising": 0.02}.get(law, 0)


def test_the_walk_equals_a_plain_one():
    rng, n_certified = np.random.default_rng(0), 0
    for _ in range(60):
        scores = np.round(rng.random(150), rng.integers(1, 4))
        is_wrong = rng.random(150) < 0.5 * (1 - scores)
        starts, level, expected = np.array([0.85, 0.7, 0.7, -np.inf]), 0, np.inf
        for threshold in sorted({*scores, *starts}, reverse=True):
            level += 0.3 / 4 * np.sum(starts == threshold)
            wrong = is_wrong[scores >= threshold]
            if stats.binom.cdf(wrong.sum(), len(wrong), 0.2) <= level:
                expected = threshold
            else:
                level = 0
        assert certified_threshold(scores, is_wrong, starts, 0.2, 0.7) == expected
        n_certified += expected < np.inf
    assert 10 < n_certified < 60


def test_it_answers_most_of_what_could_be_answered():
    rng = np.random.default_rng(0)
    X = rng.random((4000, 1))
    y = 1 * (rng.random(4000) > 0.4 * (1 - X[:, 0]))
    model = AbstainingClassifier(FROZEN, target_error=0.1).fit(X, y)
    assert 0.38 < model.coverage_ == model.answers(X).mean() < 0.5
    np.testing.assert_array_equal(model.answers(X), X[:, 0] >= model.threshold_)
    assert model.certificate_.error < model.certificate_.upper == 0.1
    assert "95% confidence, the error among answered rows is at most 0.1000" in repr(
        model.certificate_
    )


def test_an_unknown_label_is_an_error():
    X = np.linspace(0.01, 1, 1000)[:, None]
    model = AbstainingClassifier(FROZEN).fit(X, np.where(X[:, 0] > 0.5, 1, 7))
    assert 0.5 <= model.coverage_ < 0.53
    with pytest.raises(ValueError, match="y holds strings"):
        model.fit(X, ["1"] * 1000)


def test_too_few_rows_answer_nothing_and_say_what_would_help():
    X, y = np.linspace(0.01, 1, 2000)[::-1, None], np.ones(2000, int)
    with pytest.warns(UserWarning, match="nothing is answered") as caught:
        model = AbstainingClassifier(FROZEN).fit(X[:58], y[:58])
    assert (model.answers(X).any(), model.coverage_, model.certificate_) == (False, 0, None)
    n_rows = int(re.search(r"About (\d+) calibration rows", str(caught[0].message))[1])
    assert n_rows < 120
    # 0.95 ** 59 is the first power below 0.05.
    assert [model.fit(X[:n], y[:n]).coverage_ for n in (59, n_rows)] == [1, 1]
    with pytest.warns(UserWarning, match="More rows are unlikely to help"):
        model.fit(X, np.arange(2000) % 2)


def test_an_unfrozen_estimator_is_calibrated_on_other_rows(backend):
    rng = np.random.default_rng(0)
    X, y = backend.asarray(rng.normal(size=(400, 50))), rng.integers(2, size=400)
    model = AbstainingClassifier(FewShotClassifier(ridge=0.03), target_error=0.2, test_size=0.25)
    with pytest.warns(UserWarning, match="from 100 independent calibration rows"):
        assert model.fit(X, y).estimator_.n_landmarks_ == 300


def test_a_pipeline_of_texts():
    texts, y = ["my card is lost", "send money now", "card money"] * 200, ["card", "pay"] * 300
    y = [y[i] if i % 3 == 2 else ["card", "pay"][i % 3] for i in range(600)]
    model = AbstainingClassifier(make_pipeline(CountVectorizer(), LinearSVC())).fit(texts, y)
    assert model.answers(texts[:3]).tolist() == [True, True, False]
    assert model.predict(texts[:2]).tolist() == ["card", "pay"]
    assert not hasattr(model, "predict_proba")
