"""Forecasting few-shot error from a pilot."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from .._data.arguments import check_count, check_fraction, check_n_ways
from .._data.labels import read_classes
from .._data.matrix import read_local_matrix
from .._data.seeds import Seed, fixed_seed, read_seed
from ._episodes import Pool
from ._nearest import EpisodeRunner
from ._progress import with_progress

_MIN_PILOT = 4
_N_SHOT_COUNTS = 4
_EPISODES_PER_CLASS = 100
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
    counts m that the pilot allows are turned into a noise-to-signal ratio, which is extrapolated
    along a line in 1/m.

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
    return Pilot(X, y, n_ways, random_state, progress).forecast(n_shots, level)


class Pilot:
    """A labelled pool that keeps its measurements, so that further forecasts cost nothing."""

    def __init__(
        self, X: Any, y: Any, n_ways: int | None, random_state: Seed, progress: bool = False
    ) -> None:
        rows = read_local_matrix(X, "forecast_error")
        self.pool = Pool(*read_classes(y, rows.shape[0]))
        self.pool.require(_MIN_PILOT, "A forecast")
        self.n_ways, self.seed = (
            check_n_ways(n_ways, len(self.pool.classes)),
            fixed_seed(random_state),
        )
        self.runner, self.progress = EpisodeRunner(rows, self.pool), progress
        self.miss_rates = cache(self._miss_rates)

    def forecast(self, n_shots: float, level: float = 0.9) -> Forecast:
        if n_shots != math.inf:
            check_count("n_shots", n_shots)
        check_fraction("level", level)
        sizes, codes, most = self.pool.sizes, self.pool.codes, int(self.pool.sizes.min()) - 1
        if n_shots <= most:
            shot_counts, weights = np.array([int(n_shots)]), np.ones(1)
        else:
            # Evenly spaced in 1/m. The top tenth is skipped, as it leaves few rows to query.
            ends = 1 / math.ceil(most / 3), 1 / math.ceil(0.9 * most)
            shot_counts = np.unique(np.round(1 / np.linspace(*ends, _N_SHOT_COUNTS)).astype(int))
            weights = np.array([1 / n_shots, 1]) @ np.linalg.pinv(np.vander(1 / shot_counts, 2))
        steps = with_progress(shot_counts.tolist(), len(shot_counts), "shot counts", self.progress)
        by_row, shares = (
            np.stack([self.miss_rates(m) for m in steps]),
            1 / (len(sizes) * sizes[codes]),
        )
        measured, contributions = by_row @ shares, weights @ by_row
        # More shots are not expected to hurt.
        mean = straight = float(np.clip(contributions @ shares, 0, measured[-1]))
        if n_shots > most and 0 < measured.min() <= measured.max() < 1 - 1 / self.n_ways:
            mean = min(_through_noise_ratio(measured, weights, self.n_ways), float(measured[-1]))

        deviations = shares * (contributions - (np.bincount(codes, contributions) / sizes)[codes])
        variance = float(np.sum(deviations**2 * (sizes / (sizes - 1))[codes]))
        # A row also sways the others as a shot, and neither curve is quite the true one.
        variance = 1.5 * variance + ((measured[-1] - mean) / 4) ** 2 + (straight - mean) ** 2
        return Forecast(
            mean, *_interval(mean, variance, float(shares @ shares), level), float(level)
        )

    def _miss_rates(self, n_shots: int) -> NDArray[Any]:
        """Return how often each row is missed as a query; its class's rate if it never is one."""
        pool, step = self.pool, self.runner.batch_size(self.n_ways)
        # Reuse the class subsets at every shot count, so that sampling noise does not bias
        # the slope.
        n_episodes = min(_EPISODES_PER_CLASS * len(pool.classes) // self.n_ways, _MAX_EPISODES)
        missed, asked = np.zeros((2, len(pool.codes)))
        for start in range(0, n_episodes, step):
            size, rng = min(step, n_episodes - start), read_seed(self.seed, start)
            for part in self.runner.misses(pool.episodes(n_shots, self.n_ways, size, rng)):
                missed[part.rows] += part.is_missed.sum(axis=1)
                asked[part.rows] += part.is_query.sum(axis=1)
        by_class = np.bincount(pool.codes, missed) / np.maximum(np.bincount(pool.codes, asked), 1)
        return np.where(asked > 0, missed / np.maximum(asked, 1), by_class[pool.codes])


def _through_noise_ratio(errors: NDArray[Any], weights: NDArray[Any], n_ways: int) -> float:
    """Extrapolate as if the true class's score led its rivals' by a gap, all with Gaussian noise.

    The noise's variance is linear in 1/m, where the error itself bends as it nears chance.
    """
    gaps, noise = np.linspace(1e-3, 12, 1200), np.linspace(-12, 8, 201)
    losing = 1 - stats.norm.cdf(noise + gaps[:, None]) ** (n_ways - 1)
    curve = np.trapezoid(stats.norm.pdf(noise) * losing, noise)
    ratio = weights @ np.interp(-errors, -curve, gaps) ** -2
    return float(np.interp(ratio**-0.5, gaps, curve)) if ratio > 0 else 0.0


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
