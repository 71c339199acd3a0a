import math

import numpy as np
import pytest

from skdircol.datasets import make_anisotropic_classes
from skdircol.fewshot import few_shot_error, forecast_error


@pytest.fixture(scope="module")
def population():
    return make_anisotropic_classes(400, 100, n_classes=20, nuisance_variance=3, random_state=0)


@pytest.mark.parametrize("n_ways", [None, 5])
def test_beats_the_pilots_own_error_and_covers_the_truth(population, n_ways):
    truth, rng = (
        few_shot_error(population.X, population.y, 50, n_ways=n_ways).mean,
        np.random.default_rng(0),
    )
    pilots = [population.distribution.sample(10, rng) for _ in range(20)]
    forecasts = [forecast_error(*pilot, 50, n_ways=n_ways) for pilot in pilots]
    measured = np.array([few_shot_error(*pilot, 9, n_ways=n_ways).mean for pilot in pilots])
    assert (
        np.mean([abs(forecast.mean - truth) for forecast in forecasts])
        < np.mean(abs(measured - truth)) / 2
    )
    assert sum(forecast.low <= truth <= forecast.high for forecast in forecasts) >= 14


def test_within_the_pilot_it_is_the_measured_error(backend, population):
    X, y = population.distribution.sample(15, 0)
    measured = few_shot_error(X, y, 3, n_episodes=300)
    assert forecast_error(backend.asarray(X), y, 3).mean == pytest.approx(
        measured.mean, abs=15 * measured.std_error
    )


def test_falls_with_the_shots(population):
    pilot = population.distribution.sample(10, 0)
    means = [forecast_error(*pilot, n_shots).mean for n_shots in (2, 10, 50, math.inf)]
    assert means == sorted(means, reverse=True)


def test_a_pilot_without_errors_still_has_an_interval():
    y = np.arange(20) % 2
    forecast = forecast_error(y[:, None] + np.linspace(0, 0.1, 20)[:, None], y, 100)
    assert forecast.mean == 0
    assert forecast.low < 1e-12 < 0.1 < forecast.high
