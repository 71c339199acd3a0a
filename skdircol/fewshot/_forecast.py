"""Forecasting few-shot error from a pilot."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from .._input.labels import read_classes
from .._input.matrix import read_local_matrix
from .._input.seeds import Seed, read_seed
from .._math.arguments import check_count, check_fraction, check_n_ways
from ._episodes import Pool
from ._nearest import EpisodeRunner
from ._progress import tracked

_MIN_PILOT = 4
_N_SHOT_COUNTS = 4
# Each row is a query about this often at each shot count.
_QUERIES_PER_ROW = 30
_MAX_EPISODES = 20_000


@dataclass(frozen=True)
class Forecast:
    """A best guess of a few-shot error, with an approximate interval. It is not a certificate.

    Attributes
    ----------
    mean, low, high : float
    level : float
        How often the interval is meant to cover the truth.
    """

    mean: float
    low: float
    high: float
    level: float


def forecast_error(
    X: Any,
    y: Any,
    n_shots: float,
    *,
    n_ways: int | None = None,
    level: float = 0.9,
    random_state: Seed = 0,
    progress: bool = False,
) -> Forecast:
    """Forecast the class-balanced error of nearest centroid, even at more shots than the pilot has.

    Within the pilot's size the error is measured. Beyond it, the errors at the larger shot
    counts m that the pilot allows are extrapolated along a line in 1/m.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
    y : array-like of shape (n_samples,)
        At least 4 rows of each class.
    n_shots : int or math.inf
    n_ways : int, optional
        Tasks have this many random classes; all of them by default.
    level : float, default=0.9
        The nominal coverage of the interval.
    random_state : int, Generator, RandomState or None, default=0
    progress : bool, default=False
        Show a progress bar, with tqdm.

    Returns
    -------
    Forecast

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skdircol.fewshot import forecast_error
    >>> X, y = load_digits(return_X_y=True)
    >>> forecast = forecast_error(X[::9], y[::9], n_shots=100)
    >>> forecast.low < forecast.mean < forecast.high
    True
    """
    if n_shots != math.inf:
        check_count("n_shots", n_shots)
    check_fraction("level", level)
    rows = read_local_matrix(X, "forecast_error")
    pool = Pool(*read_classes(y, rows.shape[0]))
    pool.require(_MIN_PILOT, "A forecast")
    n_ways, most = check_n_ways(n_ways, len(pool.classes)), int(pool.sizes.min()) - 1
    runner, rng = EpisodeRunner(rows, pool), read_seed(random_state)
    if n_shots <= most:
        shot_counts, weights = np.array([int(n_shots)]), np.ones(1)
    else:
        # Evenly spaced in 1/m. The top tenth is skipped, as it leaves few rows to query.
        ends = 1 / math.ceil(most / 3), 1 / math.ceil(0.9 * most)
        shot_counts = np.unique(np.round(1 / np.linspace(*ends, _N_SHOT_COUNTS)).astype(int))
        weights = np.array([1 / n_shots, 1]) @ np.linalg.pinv(np.vander(1 / shot_counts, 2))
    steps = tracked(shot_counts.tolist(), len(shot_counts), "shot counts", progress)
    by_row = np.stack([_miss_rates(runner, m, n_ways, rng) for m in steps])
    shares = 1 / (len(pool.classes) * pool.sizes[pool.codes])
    measured, contributions = by_row @ shares, weights @ by_row
    # More shots are not expected to hurt.
    mean = float(np.clip(contributions @ shares, 0, measured[-1]))

    class_means = np.bincount(pool.codes, contributions) / pool.sizes
    bessel = (pool.sizes / (pool.sizes - 1))[pool.codes]
    variance = float(np.sum(bessel * (shares * (contributions - class_means[pool.codes])) ** 2))
    # A row also sways the others as a shot, and the curve is not quite a line.
    variance = 1.5 * variance + ((measured[-1] - mean) / 4) ** 2
    return Forecast(mean, *_interval(mean, variance, float(shares @ shares), level), float(level))


def _miss_rates(
    runner: EpisodeRunner, n_shots: int, n_ways: int, rng: np.random.Generator
) -> NDArray[Any]:
    """Return how often each row is missed as a query; its class's rate if it never is one."""
    pool = runner.pool
    query_chance = (1 - n_shots / pool.sizes.min()) * n_ways / len(pool.classes)
    n_episodes = min(math.ceil(_QUERIES_PER_ROW / query_chance), _MAX_EPISODES)
    missed, asked = np.zeros((2, len(pool.codes)))
    step = runner.batch_size(n_ways)
    for start in range(0, n_episodes, step):
        for part in runner.misses(
            pool.episodes(n_shots, n_ways, min(step, n_episodes - start), rng)
        ):
            missed[part.rows] += part.is_missed.sum(axis=1)
            asked[part.rows] += part.is_query.sum(axis=1)
    by_class = np.bincount(pool.codes, missed) / np.maximum(np.bincount(pool.codes, asked), 1)
    return np.where(asked > 0, missed / np.maximum(asked, 1), by_class[pool.codes])


def _interval(
    mean: float, variance: float, inverse_size: float, level: float
) -> tuple[float, float]:
    """Return Wilson's interval for the number of trials that would give this variance.

    Unlike mean ± z·sd, it has a width even if the pilot shows no error.
    """
    if 0 < mean < 1 and variance > 0:
        inverse_size = variance / (mean * (1 - mean))
    pull = stats.norm.ppf((1 + level) / 2) ** 2 * inverse_size
    centre, half = mean + pull / 2, math.sqrt(pull * mean * (1 - mean) + pull**2 / 4)
    return max(float((centre - half) / (1 + pull)), 0.0), min(
        float((centre + half) / (1 + pull)), 1.0
    )
