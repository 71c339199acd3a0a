"""The confidence limits behind the certificates, against plain references and exact miss rates."""

import itertools
import math

import numpy as np
import pytest
from scipy import optimize, stats

from skdircol._confidence.betting import betting_upper, trials_needed
from skdircol._confidence.quantiles import (
    fewest_classifiers,
    quantile_upper,
    rank_and_level,
    useful_classifiers,
)
from skdircol._confidence.stratified import poisson_binomial_upper, weighted_upper


@pytest.mark.parametrize(("n_planned", "least_stake"), [(5, 0.7), (100, 0.2)])
def test_the_mean_wealth_at_the_betting_limit_is_one_over_delta(n_planned, least_stake):
    splits = [[0.0, 0.5, 0.5, 1.0, 0.1], [0.2, 0.3, 0.2, 0.0], [0.4] * 6]
    p = betting_upper([np.array(losses) for losses in splits], n_planned, 0.9)
    wealth = 0
    for losses, step in itertools.product(splits, range(12)):
        stake, share = least_stake ** (step / 11), 1 / 22 if step else 1 / 2
        gains = [1 - stake + stake * (1 - loss) / (1 - p) for loss in losses]
        wealth += share * math.prod(gains) / len(splits)
    assert wealth == pytest.approx(10)


@pytest.mark.parametrize("n", [1, 4, 30])
@pytest.mark.parametrize("values", [(0, 1), (0.2, 1), (0.1, 0.6)])
def test_exact_miss_rate_of_betting_on_two_point_losses(n, values):
    limits = np.array(
        [betting_upper([np.repeat(values, [n - k, k])], n, 0.9) for k in range(n + 1)]
    )
    shares = np.linspace(0.001, 0.999, 999)[:, None]
    is_missed = limits < values[0] + shares * (values[1] - values[0])
    worst = np.max(np.sum(stats.binom.pmf(np.arange(n + 1), n, shares) * is_missed, axis=1))
    assert worst <= 0.1
    if values[1] == 1:
        assert worst > 0.055


def test_losses_of_one_certify_nothing():
    assert betting_upper([np.ones(50)], 50, 0.9) == 1


def test_the_trials_needed_reach_the_limit():
    losses = np.array([0.1, 0.3])
    n = trials_needed(losses, 0.25, 0.95)
    enough, too_few = (
        betting_upper([np.tile(losses, k)], 2 * k, 0.95) for k in (-(-n // 2), n // 2 - 1)
    )
    assert enough <= 0.25 < too_few


@pytest.mark.parametrize(("n", "quantile"), [(6, 0.5), (9, 0.5), (40, 0.5), (60, 0.9), (5, 0.1)])
def test_the_rank_and_level_spend_exactly_delta(n, quantile):
    rank, level = rank_and_level(n, quantile, 0.95)
    chances = [math.comb(n, b) * (1 - quantile) ** b * quantile ** (n - b) for b in range(n + 1)]
    assert sum(chances[:rank]) <= 0.025 < sum(chances[: rank + 1])
    failing = sum(chances[b] * level * b / (b - rank + 1) for b in range(rank, n + 1))
    assert sum(chances[:rank]) + failing == pytest.approx(0.05)

    n_errors = list(np.random.default_rng(0).permutation(n))
    upper = quantile_upper(n_errors, 200, quantile, 0.95)
    assert stats.binom.cdf(n - rank, 200, upper) == pytest.approx(level)


def test_the_number_of_classifiers():
    assert [fewest_classifiers(quantile, 0.95) for quantile in (0.01, 0.5, 0.9)] == [1, 6, 36]
    assert [useful_classifiers(most, 0.5, 0.95) for most in (6, 8, 9, 11)] == [6, 6, 9, 9]
    assert useful_classifiers(1, 0.01, 0.95) == 1


def worst_miss_rate(limit, n_rows, shares):
    """Return the greatest exact chance of a miss, over a grid of the two classes' errors."""
    counts = [np.arange(n + 1) for n in n_rows]
    limits = np.array([[limit(a, b) for b in counts[1]] for a in counts[0]])
    rates = np.linspace(0, 1, 101)
    first, second = (stats.binom.pmf(k, k[-1], rates[:, None]) for k in counts)
    risks = np.add.outer(shares[0] * rates, shares[1] * rates)
    return np.einsum(
        "pa,qb,pqab->pq", first, second, limits < risks[:, :, None, None] - 1e-12
    ).max()


@pytest.mark.parametrize("confidence", [0.5, 0.75, 0.9])
@pytest.mark.parametrize("n", [1, 2, 6])
def test_exact_miss_rate_with_unequal_rates(n, confidence):
    def limit(a, b):
        return poisson_binomial_upper(int(a + b), 2 * n, confidence)

    worst = worst_miss_rate(limit, [n, n], [0.5, 0.5])
    assert 0.8 * min(1 - confidence, 0.25) < worst <= 1 - confidence + 1e-9


def test_exact_miss_rate_with_weights():
    n_rows, shares = np.array([2, 7]), np.array([0.6, 0.4])

    def limit(*n_errors):
        return weighted_upper(np.array(n_errors), n_rows, shares, 0.9)

    assert 0.08 < worst_miss_rate(limit, n_rows, shares) <= 0.1 + 1e-9


@pytest.mark.parametrize(
    ("n_errors", "n_rows"), [([3, 20], [30, 400]), ([0, 0], [5, 50]), ([1, 900], [2, 10_000])]
)
def test_the_weighted_limit_is_the_worst_case_of_chernoffs_bound(n_errors, n_rows):
    n_errors, n_rows, shares = np.array(n_errors), np.array(n_rows), np.array([0.3, 0.7])
    upper = weighted_upper(n_errors, n_rows, shares, 0.95)
    first = np.linspace(max(0, (upper - 0.7) / 0.3), min(1, upper / 0.3), 20_001)
    rates = np.stack([first, (upper - 0.3 * first) / 0.7], axis=1).clip(0, 1)

    def log_tail(log_tilt):
        tilts = math.exp(log_tilt) * shares / n_rows
        moments = np.maximum(1 - rates + rates * np.exp(-tilts), 1e-300)
        return np.max(np.log(moments) @ n_rows) + tilts @ n_errors

    best = optimize.minimize_scalar(log_tail, bounds=(0, 9), method="bounded")
    assert best.fun == pytest.approx(math.log(0.05), abs=0.01)
