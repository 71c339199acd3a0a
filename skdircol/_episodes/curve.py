"""A learning curve through measured errors: its value at any shots, and the shots for a value."""

import bisect
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import special

from .._input.arguments import check_count, check_fraction
from ..backends import HostArray

# Beyond the pilot, gap**-power is taken to be linear in shots**-exponent; see `gap_of`. The noise
# that centroids add has a variance in proportion to 1/shots, so their error soon levels off. A
# classifier that learns a metric goes on gaining. These pairs of a power and an exponent did best
# over the labelled sets of benchmarks/forecasts.py.
CENTROIDS, LEARNED_METRIC = (2.0, 0.9), (0.3, 0.4)
# The standard deviation of the curve's own error, as a share of the drop that it extrapolates.
_MODEL_ERROR = 0.25
# `shots_needed` looks as far as the largest measured count times 2 to this power.
_DOUBLINGS = 30


@dataclass(frozen=True)
class Forecast:
    """A best guess, with an approximate interval. It is not a certificate.

    Attributes
    ----------
    mean, low, high : float
        An error, or a number of shots.
    level : float
        How often the interval is meant to cover the truth.

    See Also
    --------
    forecast_error, forecast_curve : The functions that make one.
    """

    mean: float
    low: float
    high: float
    level: float


@dataclass(frozen=True, eq=False)
class ForecastCurve:
    """Errors measured on a pilot, and the curve that carries them on. It holds no rows.

    Make one with `forecast_curve`.

    Attributes
    ----------
    shots, errors : ndarray of shape (n_counts,)
        The shot counts that were measured, rising, and the class-balanced error at each.
    covariance : ndarray of shape (n_counts, n_counts)
        An estimate of how those errors vary from one pilot to another.
    trend_from : int
        The counts from this one up set the trend.
    family : tuple of two floats
        The power and the exponent of the trend; see :doc:`/theory`.
    n_ways : int
    n_rows : float
        The pilot's effective size, which sets the interval if it shows no error.
    level : float
        How often an interval is meant to cover the truth.

    See Also
    --------
    forecast_curve : The function that returns one.
    """

    shots: HostArray
    errors: HostArray
    covariance: HostArray
    trend_from: int
    family: tuple[float, float]
    n_ways: int
    n_rows: float
    level: float

    def __repr__(self) -> str:
        return (
            f"ForecastCurve({self.n_ways:,}-way error: measured {self.errors[0]:.4f} at "
            f"{self.shots[0]} to {self.errors[-1]:.4f} at {self.shots[-1]:,} shots; "
            f"forecast to level off at {self.error(math.inf).mean:.4f})"
        )

    def error(self, n_shots: float) -> Forecast:
        """Forecast the class-balanced error.

        Parameters
        ----------
        n_shots : int or math.inf

        Returns
        -------
        Forecast
        """
        if n_shots != math.inf:
            check_count("n_shots", n_shots, int(self.shots[0]))
        # Carry the covariance of the measured errors through the curve, by its numerical slopes.
        mean, steps = self._through(self.errors, n_shots), 1e-7 * np.eye(len(self.errors))
        slopes = np.array([self._through(self.errors + s, n_shots) - mean for s in steps]) / 1e-7
        variance = float(slopes @ self.covariance @ slopes)
        n_trials = mean * (1 - mean) / variance if 0 < mean < 1 and variance > 0 else self.n_rows
        z = float(special.ndtri((1 + self.level) / 2))
        low, high = _wilson_interval(mean, n_trials, z)
        doubt = z * _MODEL_ERROR * (self.errors[-1] - mean) if n_shots > self.shots[-1] else 0
        low, high = mean - math.hypot(mean - low, doubt), mean + math.hypot(high - mean, doubt)
        return Forecast(mean, max(low, 0.0), min(high, 1.0), self.level)

    def shots_needed(self, target_error: float) -> Forecast:
        """Forecast the shots a class at which the error falls to a target.

        Parameters
        ----------
        target_error : float
            Strictly between 0 and 1.

        Returns
        -------
        Forecast
            ``low`` and ``high`` are the shots at which the ends of the error's interval reach the
            target. Each is ``math.inf`` if it never does; ``error(math.inf)`` shows by how much.
        """
        check_fraction("target_error", target_error)
        return Forecast(
            self._first_count(lambda m: self.error(m).mean <= target_error),
            self._first_count(lambda m: self.error(m).low <= target_error),
            self._first_count(lambda m: self.error(m).high <= target_error),
            self.level,
        )

    def _through(self, errors: HostArray, n_shots: float) -> float:
        """Return the curve through ``errors`` at ``n_shots``."""
        if n_shots <= self.shots[-1]:
            return float(np.interp(-(n_shots**-0.5), -(self.shots**-0.5), errors))
        trend = self.shots >= self.trend_from
        beyond = self._extrapolate(self.shots[trend], errors[trend], n_shots)
        return min(beyond, float(errors[-1]))  # more shots are not expected to hurt

    def _extrapolate(self, shots: HostArray, errors: HostArray, n_shots: float) -> float:
        (power, exponent), gaps = self.family, gap_of(errors, self.n_ways)
        line = np.polyfit(shots**-exponent, gaps**-power, 1)
        reached = np.polyval(line, float(n_shots) ** -exponent)
        gap = reached ** (-1 / power) if reached > 0 else math.inf
        # Near chance the fitted line is mostly noise. So cap the gap: averaging more shots cannot
        # make it grow faster than the root of their number.
        return float(error_of(min(gap, gaps[-1] * math.sqrt(n_shots / shots[-1])), self.n_ways))

    def _first_count(self, is_enough: Callable[[int], bool]) -> float:
        counts = self.shots.tolist() + [int(self.shots[-1]) << k for k in range(1, _DOUBLINGS + 1)]
        for before, count in zip([counts[0] - 1, *counts], counts, strict=False):
            if is_enough(count):
                between = range(before + 1, count)
                return between.start + bisect.bisect_left(between, True, key=is_enough)
        return math.inf


def error_of(gap: Any, n_ways: int) -> Any:
    """Return the error if the true class's score leads by ``gap``, under unit Gaussian noise."""
    gaps, log_errors = _error_table(n_ways)
    return np.exp(np.interp(gap, gaps, log_errors))


def gap_of(error: Any, n_ways: int) -> Any:
    """Invert `error_of`. The gap keeps moving where the error flattens, near chance and near 0."""
    gaps, log_errors = _error_table(n_ways)
    return np.interp(-np.log(np.maximum(error, 1e-300)), -log_errors, gaps)


@lru_cache(maxsize=16)
def _error_table(n_ways: int) -> tuple[HostArray, HostArray]:
    gaps, noise = np.linspace(0.001, 10, 500), np.linspace(-12, 8, 201)
    losing = -np.expm1((n_ways - 1) * special.log_ndtr(noise + gaps[:, None]))
    density = np.exp(-(noise**2) / 2) / math.sqrt(2 * math.pi)
    return gaps, np.log(np.trapezoid(density * losing, noise))


def _wilson_interval(mean: float, n_trials: float, z: float) -> tuple[float, float]:
    """Return Wilson's interval. Unlike mean ± z·sd, it has a width even at an error of 0."""
    pull = z**2 / n_trials
    centre, half = mean + pull / 2, math.sqrt(pull * mean * (1 - mean) + pull**2 / 4)
    return (centre - half) / (1 + pull), (centre + half) / (1 + pull)
