import math
import pickle

import numpy as np
import pytest
from scipy import stats
from sklearn.datasets import load_digits
from sklearn.neighbors import KNeighborsClassifier

from skdircol import NearestCentroidCertified
from skdircol._episodes.curve import error_of, gap_of
from skdircol.datasets import make_anisotropic_classes
from skdircol.fewshot import few_shot_error, forecast_curve, forecast_error


@pytest.fixture(scope="module")
def population():
    return make_anisotropic_classes(400, 100, n_classes=20, nuisance_variance=3, random_state=0)


def blobs(sizes, spread=1.0, n_features=10, seed=0):
    """Gaussian classes, whose means do not depend on the sizes or the seed."""
    means = spread * np.random.default_rng(0).normal(size=(len(sizes), n_features))
    y = np.repeat(np.arange(len(sizes)), sizes)
    return means[y] + np.random.default_rng([1, seed]).normal(size=(len(y), n_features)), y


@pytest.mark.parametrize("n_ways", [None, 5])
def test_beats_the_pilots_own_error_and_covers_the_truth(population, n_ways):
    truth = few_shot_error(population.X, population.y, 50, n_ways=n_ways).mean
    rng = np.random.default_rng(0)
    pilots = [population.distribution.sample(10, rng) for _ in range(20)]
    forecasts = [forecast_error(*pilot, 50, n_ways=n_ways) for pilot in pilots]
    measured = np.array([few_shot_error(*pilot, 9, n_ways=n_ways).mean for pilot in pilots])
    off = np.mean([abs(forecast.mean - truth) for forecast in forecasts])
    assert off < np.mean(abs(measured - truth)) / 2
    assert sum(forecast.low <= truth <= forecast.high for forecast in forecasts) >= 14


def test_the_interval_covers_as_often_as_it_says():
    # At a level of 0.7, both half and twice the variance are far outside the binomial's range.
    # The interval is approximate: over 1,500 pilots it covers 0.66, 0.64 and 0.70 at these shots.
    truths = {
        m: few_shot_error(*blobs([4000] * 8, 0.7), m, n_episodes=3000, n_queries=10).mean
        for m in (1, 4, 30)
    }
    curves = [forecast_curve(*blobs([10] * 8, 0.7, seed=seed), level=0.7) for seed in range(1, 201)]
    for m, truth in truths.items():
        n_covered = sum(curve.error(m).low <= truth <= curve.error(m).high for curve in curves)
        assert stats.binomtest(n_covered, 200, 0.7).pvalue > 0.005, (m, n_covered)


def test_the_interval_on_binary_features():
    # Over 200 pilots the 90% interval covers 0.85, 0.81 and 0.92 at these shots.
    rates = np.random.default_rng(0).uniform(0.1, 0.9, (8, 10))

    def binary(n_each, seed):
        y = np.repeat(np.arange(8), n_each)
        return 1.0 * (np.random.default_rng([1, seed]).random((len(y), 10)) < rates[y]), y

    curves = [forecast_curve(*binary(10, seed)) for seed in range(1, 51)]
    for m in 1, 4, 30:
        truth = few_shot_error(*binary(4000, 0), m, n_episodes=3000, n_queries=10).mean
        n_covered = sum(curve.error(m).low <= truth <= curve.error(m).high for curve in curves)
        assert n_covered >= stats.binom.ppf(0.005, 50, 0.8)


def test_a_classifier_that_keeps_gaining():
    X, y = load_digits(return_X_y=True)
    neighbour, rng = KNeighborsClassifier(1), np.random.default_rng(0)
    truth = few_shot_error(X, y, 100, estimator=neighbour, n_episodes=10).mean
    rows = np.concatenate(
        [rng.choice(np.flatnonzero(y == c), 20, replace=False) for c in range(10)]
    )
    forecast = forecast_error(X[rows], y[rows], 100, estimator=neighbour)
    assert forecast.low <= truth <= forecast.high < forecast_error(X[rows], y[rows], 100).mean


def test_an_estimator_that_refuses_the_fewest_shots(monkeypatch):
    monkeypatch.setattr("skdircol._episodes.pilot._MAX_SHUFFLES", 1)
    curve = forecast_curve(*blobs([10] * 3), estimator=KNeighborsClassifier(5))
    assert curve.shots_needed(0.9).mean == 2
    with pytest.raises(ValueError, match="n_shots must be an integer of at least 2"):
        curve.error(1)
    with pytest.raises(ValueError, match="n_neighbors"):
        forecast_curve(*blobs([10] * 3), estimator=KNeighborsClassifier(10))


def test_centroids_get_the_same_curve_as_an_estimator(monkeypatch):
    monkeypatch.setattr("skdircol._episodes.pilot._MAX_SHUFFLES", 1)
    pilot, estimator = blobs([10, 12, 30], 0.5), NearestCentroidCertified(bound=None)
    assert forecast_error(*pilot, 50, estimator=estimator) == forecast_error(*pilot, 50)


def test_within_the_pilot_it_is_the_measured_error(backend, population):
    X, y = population.distribution.sample(15, 0)
    measured = few_shot_error(X, y, 3, n_episodes=300)
    assert forecast_error(backend.asarray(X), y, 3).mean == pytest.approx(measured.mean, abs=0.01)


def test_one_curve_answers_every_count(population):
    pilot = population.distribution.sample(12, 0)
    curve = pickle.loads(pickle.dumps(forecast_curve(*pilot, n_ways=5)))
    assert len(pickle.dumps(curve)) < 2000
    counts = (1, 2, 6, 10, 11, 50, math.inf)
    for m in counts:
        alone = forecast_error(*pilot, m, n_ways=5)
        assert vars(curve.error(m)) == pytest.approx(vars(alone))
    means = [curve.error(m).mean for m in counts]
    assert means == sorted(means, reverse=True)


def test_shots_needed_inverts_the_curve_and_its_interval():
    curve = forecast_curve(*blobs([15] * 10, 0.8))
    limit = curve.error(math.inf)
    for target in 0.9, 0.45, limit.high + 0.01, limit.mean + 0.01, limit.low / 2:
        needed = curve.shots_needed(target)
        assert needed.low <= needed.mean <= needed.high
        for end in "low", "mean", "high":
            enough = (m for m in range(1, 400) if getattr(curve.error(m), end) <= target)
            assert getattr(needed, end) == next(enough, math.inf)
    for call, argument in (curve.shots_needed, 10), (curve.error, 0), (curve.error, 2.5):
        with pytest.raises(ValueError, match="must be"):
            call(argument)


def test_thousands_of_classes_all_count():
    # Noise: the error is chance. A class that no episode draws must not count as free of errors.
    forecast = forecast_error(*blobs([4] * 22_000, 0, n_features=2), 3, n_ways=2)
    assert forecast.mean == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("size", [1, 3, 4])
def test_one_small_class_neither_blocks_nor_spoils(size):
    truth = few_shot_error(*blobs([300] * 10, 0.22, 256), 20, n_episodes=20).mean
    forecast = forecast_error(*blobs([size] + [60] * 9, 0.22, 256, seed=1), 20)
    whole = forecast_error(*blobs([60] * 10, 0.22, 256, seed=1), 20)
    assert forecast.low <= truth <= forecast.high
    assert forecast.high - forecast.low < 1.5 * (whole.high - whole.low)


@pytest.mark.filterwarnings("error")
def test_a_small_class_counts_where_it_has_the_rows():
    X, y = blobs([6] + [60] * 3, 5)
    X[y == 0] += X[y == 1].mean(axis=0) - X[y == 0].mean(axis=0)
    assert forecast_error(X, y, 2).mean == pytest.approx(few_shot_error(X, y, 2).mean, abs=0.03)


def test_a_class_that_is_left_out_widens_the_interval_by_the_spread_of_the_others():
    X, y = blobs([2] + [500] * 4, 5)
    X[y == 1] += X[y == 2].mean(axis=0) - X[y == 1].mean(axis=0)
    forecast = forecast_error(X, y, 20)
    others = forecast_error(X[2:], y[2:], 20)
    assert forecast.mean > others.mean
    assert forecast.high - forecast.low > 5 * (others.high - others.low)


def test_a_pilot_without_errors_still_has_an_interval():
    y = np.arange(20) % 2
    forecast = forecast_error(y[:, None] + np.linspace(0, 0.1, 20)[:, None], y, 100)
    assert forecast.mean == 0
    assert forecast.low < 1e-12 < 0.1 < forecast.high


def test_the_gap_of_an_error():
    gaps = np.array([0.1, 1.0, 3.0, 6.0])
    np.testing.assert_allclose(error_of(gaps, 2), stats.norm.sf(gaps / 2**0.5), rtol=1e-3)
    scores = np.random.default_rng(0).normal(size=(100_000, 7)) + 2 * np.eye(7)[0]
    assert gap_of(np.mean(scores.argmax(axis=1) > 0), 7) == pytest.approx(2, abs=0.02)
