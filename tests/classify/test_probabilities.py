"""Probabilities, sets, priors and out-of-scope scores, on both classifiers."""

import lzma
import pickle
from pathlib import Path

import numpy as np
import pytest
from outcomes import host
from scipy import optimize, special
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.semi_supervised import SelfTrainingClassifier

from skdircol import FewShotClassifier, NearestCentroidCertified
from skdircol._calibration.calibration import calibrate
from skdircol._calibration.temperature import LeftOutScores, fit_temperature
from skdircol._classes.sample import choose_rows
from skdircol.fewshot import AbstainingClassifier, certify

both = pytest.mark.parametrize("kind", [NearestCentroidCertified, FewShotClassifier])
MEANS = 0.55 * np.random.default_rng(1).normal(size=(20, 30))


def gaussians(n_each, seed):
    y = np.repeat(np.arange(20), n_each)
    return MEANS[y] + np.random.default_rng(seed).normal(size=(len(y), 30)), y


def plain_left_out_scores(X, y):
    scores = np.empty((len(y), y.max() + 1))
    for row, label in np.ndindex(scores.shape):
        others = X[(y == label) & (np.arange(len(y)) != row)]
        scores[row, label] = -np.sum((X[row] - others.mean(axis=0)) ** 2)
        if label == y[row]:
            n = len(others) + 1
            scores[row, label] += X[y == label].var(axis=0, ddof=1).sum() / (n * (n - 1))
    return scores


def test_centroid_probabilities_and_sets_equal_a_plain_computation(backend):
    (X, y), (fresh, _) = gaussians(4, 0), gaussians(5, 1)
    S, rows = plain_left_out_scores(X, y), np.arange(80)
    rival = np.where(np.eye(20, dtype=bool)[y], -np.inf, S).argmax(axis=1)

    def loss(temperature):
        L = special.log_softmax(S / temperature, axis=1)
        return -np.mean(81 * L[rows, y] + L[rows, rival])

    temperature = optimize.minimize_scalar(loss, bounds=(0.1, 50), options={"xatol": 1e-9}).x
    fitted = NearestCentroidCertified().fit(backend.asarray(X), y)
    scores = -np.sum((fresh[:, None] - X.reshape(20, 4, -1).mean(axis=1)) ** 2, axis=2)
    expected, on_device = special.softmax(scores / temperature, axis=1), backend.asarray(fresh)
    np.testing.assert_allclose(host(fitted.predict_proba(on_device)), expected, rtol=1e-5)
    np.testing.assert_allclose(
        host(fitted.predict_log_proba(on_device)), np.log(expected), atol=1e-5
    )
    np.testing.assert_allclose(host(fitted.score_samples(on_device)), scores.max(axis=1))
    own = np.sort(special.softmax(S / temperature, axis=1)[rows, y])
    for confidence, rank in (0.9, 8), (0.8, 16), (1 - 10 / 81, 10), (0.877, 9):
        sets = host(fitted.predict_set(on_device, confidence=confidence))
        np.testing.assert_array_equal(sets, expected >= own[rank - 1])


@pytest.mark.parametrize("strength", [0.3, 30])
def test_the_loss_and_the_threshold_weigh_classes_and_not_rows(strength):
    rng, y = np.random.default_rng(0), np.repeat([0, 1], [150, 50])
    S, rows = rng.normal(size=(200, 2)) + strength * np.eye(2)[y] + 1e3, np.arange(200)

    def loss(log_temperature):
        L = special.log_softmax(S / np.exp(log_temperature), axis=1)
        by_row = -(201 * L[rows, y] + L[rows, 1 - y]) / 202
        return (by_row[:150].mean() + by_row[150:].mean()) / 2

    best = optimize.minimize_scalar(loss, bounds=(-3, 5), options={"xatol": 1e-9})
    left_out, priors = (
        LeftOutScores(S, y, np.ones(200), np.zeros(2, bool), 0.0),
        np.array([0.2, 0.8]),
    )
    assert fit_temperature(left_out) == pytest.approx((np.exp(best.x), best.fun), rel=1e-5)
    own = special.log_softmax(S / np.exp(best.x) + np.log(priors), axis=1)[rows, y]
    shares = (priors / [150, 50])[y]
    expected = max(value for value in own if shares[own <= value].sum() <= 0.1 * 201 / 200)
    calibration = calibrate(left_out, np.arange(2), priors, None)
    assert calibration.threshold(0.9) == pytest.approx(expected, rel=1e-4)


@both
def test_calibrated_on_fresh_rows(kind):
    fresh, truth = gaussians(50, 100)
    figures = []
    for seed in range(8):
        fitted = kind().fit(*gaussians(10, seed))
        probabilities, sets = fitted.predict_proba(fresh), fitted.predict_set(fresh)
        gap = probabilities.max(axis=1).mean() - fitted.score(fresh, truth)
        exact = probabilities >= np.quantile(probabilities[np.arange(1000), truth], 0.1)
        figures.append([gap, sets[np.arange(1000), truth].mean(), sets.sum() / exact.sum()])
    gap, coverage, size_over_exact = np.mean(figures, axis=0)
    assert abs(gap) < 0.05
    assert 0.89 < coverage < 0.95
    assert size_over_exact < 1.3


@both
def test_priors_follow_bayes_rule(backend, labelled, kind):
    X, y = labelled
    data, uniform = backend.asarray(X), kind().fit(X, y).predict_proba(X)
    for priors, shares in ("empirical", np.bincount(y)), ([1, 1e3, 1, 1e-3],) * 2:
        fitted = kind(priors=priors).fit(data, y)
        expected = uniform * shares / (uniform @ shares)[:, None]
        np.testing.assert_allclose(host(fitted.predict_proba(data)), expected, atol=1e-8)
        np.testing.assert_array_equal(host(fitted.predict(data)), expected.argmax(axis=1))
        np.testing.assert_array_equal(fitted.decision_function(X).argmax(1), expected.argmax(1))
    assert np.any(expected.argmax(axis=1) != uniform.argmax(axis=1))


@both
def test_rows_of_unknown_classes_score_lower(kind):
    y = np.arange(600) % 20
    X = 3 * MEANS[y] + np.random.default_rng(0).normal(size=(600, 30))
    fitted = kind().fit(X[:200][y[:200] < 12], y[:200][y[:200] < 12])
    assert roc_auc_score(y[200:] < 12, fitted.score_samples(X[200:])) > 0.99


@both
def test_one_row_a_class(kind):
    X, y = gaussians(1, 0)
    fitted = kind().fit(X, y)
    with pytest.warns(UserWarning, match="cannot be calibrated"):
        probabilities, sets = fitted.predict_proba(X), fitted.predict_set(X)
    assert sets.all()
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    np.testing.assert_array_equal(probabilities.argmax(axis=1), y)
    assert 0.5 < probabilities.max(axis=1).mean() < 0.99


@both
def test_too_few_rows_for_the_confidence(kind):
    fitted = kind().fit(*gaussians(2, 0))
    with pytest.warns(UserWarning, match="40 independent rows are too few"):
        assert fitted.predict_set(MEANS, confidence=0.99).all()
    with pytest.raises(ValueError, match="confidence must be"):
        fitted.predict_set(MEANS, confidence=90)


@both
def test_separable_rows_are_not_certain(kind):
    X, y = np.array([[0, 0], [0.1, 0], [0, 0.1], [5, 5], [5.1, 5], [5, 5.1]]), [0, 0, 0, 1, 1, 1]
    assert 0.8 < kind().fit(X, y).predict_proba(X)[0, 0] < 0.99


@pytest.mark.parametrize("route", ["batches", "dask", "bound=None", "not resumable", "saved"])
def test_every_route_to_the_centroids_gives_one_calibration(route):
    X, y = gaussians(np.r_[2, 5, 1000, 3000, np.full(16, 60)], 0)
    order = np.random.default_rng(0).permutation(len(y))
    X, y, model = X[order], y[order], NearestCentroidCertified()
    expected = NearestCentroidCertified().fit(X, y)
    if route in ("batches", "saved"):
        for rows in np.split(np.arange(len(y)), [1, 30, 4500]):
            model.partial_fit(X[rows], y[rows])
        model = pickle.loads(pickle.dumps(model.set_params(resumable=route == "batches")))
    elif route == "dask":
        model.fit(pytest.importorskip("dask.array").from_array(X, chunks=(900, -1)), y)
    else:
        model.set_params(**{"bound": None} if "bound" in route else {"resumable": False}).fit(X, y)
        assert len(pickle.dumps(model)) - 4 * len(y) < 70_000  # a fingerprint for each row
    np.testing.assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-9)
    np.testing.assert_array_equal(model.predict_set(X), expected.predict_set(X))


@pytest.mark.parametrize("size", [3, 10, 100])
def test_the_sample_holds_each_classs_lowest_priorities(size):
    codes = np.random.default_rng(0).permutation(np.repeat(np.arange(5), [2, 30, 0, 700, 5000]))
    earlier = np.array([0, 7, 0, 1000, 13])
    turns = []
    for code in range(5):
        members = np.flatnonzero(codes == code)
        order = np.argsort((earlier[code] + np.arange(len(members))) * (5**0.5 - 1) / 2 % 1)
        turns += [(turn, code, row) for turn, row in enumerate(members[order])]
    assert set(choose_rows(codes, size, earlier)[0]) == {row for *_, row in sorted(turns)[:size]}


def test_a_small_batch_does_not_replace_the_calibration_of_a_fit():
    X, y = gaussians(20, 0)
    fitted = NearestCentroidCertified(bound=None).fit(X, y)
    before = fitted.predict_proba(X)
    assert np.abs(fitted.partial_fit(X[:1], y[:1]).predict_proba(X) - before).mean() < 1e-3


def test_a_declared_class_without_rows_has_probability_zero(labelled):
    X, y = labelled[0][labelled[1] != 1], labelled[1][labelled[1] != 1]
    fitted = NearestCentroidCertified(priors="empirical").partial_fit(X, y, classes=range(4))
    expected = NearestCentroidCertified(priors="empirical").fit(X, y).predict_proba(X)
    np.testing.assert_allclose(fitted.predict_proba(X), np.insert(expected, 1, 0, axis=1))
    assert not fitted.predict_set(X)[:, 1].any()


def test_a_format_1_model_asks_for_a_refit():
    with lzma.open(Path(__file__).parents[1] / "package/stored/models_1.pickle.xz") as file:
        stored, X, *_ = pickle.load(file)["estimators"]["classifier cantelli fit"]
    fitted = pickle.loads(stored["pickle"])
    assert fitted.score_samples(X).shape == (48,)
    for method in fitted.predict_proba, fitted.predict_log_proba, fitted.predict_set:
        with pytest.raises(ValueError, match="Refit"):
            method(X)


@both
def test_inside_scikit_learn(kind):
    (X, y), (fresh, truth) = gaussians(10, 0), gaussians(20, 1)
    alone = kind().fit(X, y)
    voting = VotingClassifier([("ours", kind()), ("theirs", LogisticRegression())], voting="soft")
    for model in (
        voting,
        CalibratedClassifierCV(kind()),
        CalibratedClassifierCV(FrozenEstimator(alone)),
    ):
        assert model.fit(X, y).score(fresh, truth) > alone.score(fresh, truth) - 0.05
    unlabelled = np.vstack([X, fresh]), np.append(y, np.full(len(truth), -1))
    taught = SelfTrainingClassifier(kind(), threshold=0.9, max_iter=2).fit(*unlabelled)
    assert np.sum(taught.labeled_iter_ > 0) > 20
    assert taught.score(fresh, truth) > alone.score(fresh, truth) - 0.05
    ours, theirs = (m.predict_proba(fresh) for m in (alone, LogisticRegression().fit(X, y)))
    assert log_loss(truth, ours) < log_loss(truth, theirs)
    assert cross_val_score(kind(), X, y, scoring="roc_auc_ovr").mean() > 0.9


@both
def test_inside_mapie(kind):
    mapie = pytest.importorskip("mapie.classification")
    (X, y), (fresh, truth) = gaussians(10, 0), gaussians(50, 1)
    conformal = mapie.SplitConformalClassifier(kind(), prefit=False).fit(X, y)
    sets = conformal.conformalize(*gaussians(50, 2)).predict_set(fresh)[1]
    assert 0.86 < sets[np.arange(1000), truth, 0].mean() < 0.94


@both
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("in_pipeline", [False, True])
def test_training_rows_do_not_narrow_a_bound(kind, in_pipeline):
    (X, y), (fresh, truth) = gaussians(20, 0), gaussians(20, 1)
    model = make_pipeline(StandardScaler(), kind()) if in_pipeline else kind()
    fitted = pickle.loads(pickle.dumps(model.fit(X, y)))
    alone = certify(fitted, fresh, truth)
    for rows in slice(2), slice(None, None, 3):
        mixed = certify(fitted, np.vstack([fresh, X[rows]]), np.append(truth, y[rows]))
        assert mixed.upper >= alone.upper
    with pytest.raises(ValueError, match="was fitted on"):
        AbstainingClassifier(FrozenEstimator(fitted), target_error=0.4).fit(X, y)


@pytest.mark.filterwarnings("error")
def test_discrete_rows_that_match_by_chance_all_count():
    rng, y = np.random.default_rng(0), np.arange(800) % 2
    X = rng.poisson(1 + y[:, None], size=(800, 3))
    fitted = NearestCentroidCertified().fit(X[:400], y[:400])
    assert fitted.certify(X[400:], y[400:]).n_trials == 400
