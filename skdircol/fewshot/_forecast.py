"""Forecasting few-shot error from a pilot."""

import math
from typing import Any

from .._base.entry_point import entry_point
from .._episodes.curve import Forecast, ForecastCurve
from .._episodes.learner import Learner
from .._episodes.pilot import Pilot
from .._episodes.pool import read_pool
from .._input.arguments import Seed, check_count


@entry_point
def forecast_curve(
    X: Any,
    y: Any,
    *,
    n_ways: int | None = None,
    estimator: Any = None,
    groups: Any = None,
    level: float = 0.9,
    n_jobs: int | None = None,
    random_state: Seed = 0,
    progress: bool = False,
) -> ForecastCurve:
    """Measure a pilot once, to forecast the error at any shots and the shots for any error.

    The class-balanced error is measured at several shot counts, up to nine tenths of the smallest
    class. Between them it is interpolated, and beyond them extrapolated. The intervals allow for
    the sampling of the pilot and for the extrapolation. They are approximate, and no certificate.

    **The pilot must be random within each class.** Rows from `skdircol.labeling.rows_to_label` are
    not: a forecast from several rounds of them is far too high, and from one batch it may be too
    low. For those, use `skdircol.labeling.labeling_curve`.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
    y : array-like of shape (n_samples,)
        At least 4 rows of most classes. A few classes that are far smaller than the others are
        taken to be as hard as those, with a wider interval.
    n_ways : int, optional
        Tasks have this many random classes; all of them by default.
    estimator : classifier, optional
        Cloned and fitted on each episode, from one shot a class up, or from the fewest that it
        takes. By default nearest centroid, on all episodes at once.
    groups : array-like of shape (n_samples,), optional
        As in `few_shot_error`.
    level : float, default=0.9
        The nominal coverage of the intervals.
    n_jobs : int, optional
        Processes for ``estimator``.
    random_state : int, Generator, RandomState or None, default=0
    progress : bool, default=False
        Show a progress bar, with tqdm.

    Returns
    -------
    ForecastCurve
        With the methods ``error(n_shots)`` and ``shots_needed(target_error)``.

    See Also
    --------
    forecast_error : One point of the curve, for less work.
    certify_few_shot : An upper bound that holds with a stated confidence.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skdircol.fewshot import forecast_curve
    >>> X, y = load_digits(return_X_y=True)
    >>> curve = forecast_curve(X[:150], y[:150])
    >>> needed = curve.shots_needed(0.1)
    >>> curve.error(needed.mean).mean <= 0.1 < curve.error(needed.mean - 1).mean
    True
    """
    learner = Learner(*read_pool(X, y, "forecast_curve", groups), estimator, n_jobs)
    pilot = Pilot(learner, n_ways, random_state)
    return pilot.curve(pilot.shots, level, progress)


@entry_point
def forecast_error(
    X: Any,
    y: Any,
    n_shots: float,
    *,
    n_ways: int | None = None,
    estimator: Any = None,
    groups: Any = None,
    level: float = 0.9,
    n_jobs: int | None = None,
    random_state: Seed = 0,
    progress: bool = False,
) -> Forecast:
    """Forecast the class-balanced error of a classifier, even at more shots than the pilot has.

    This is ``forecast_curve(X, y).error(n_shots)``, measuring only what that one answer needs.
    The rows must be random within each class, and not chosen.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
    y : array-like of shape (n_samples,)
    n_shots : int or math.inf
    n_ways, estimator, groups, level, n_jobs, random_state, progress
        As in `forecast_curve`.

    Returns
    -------
    Forecast

    See Also
    --------
    forecast_curve : All shot counts at once, and the shots for a target error.
    few_shot_error : The measured error, where the pool is large enough.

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
    learner = Learner(*read_pool(X, y, "forecast_error", groups), estimator, n_jobs)
    pilot = Pilot(learner, n_ways, random_state)
    return pilot.curve(pilot.counts_for(n_shots), level, progress).error(n_shots)
