"""The least log probability at which each class enters a label set."""

import math

import numpy as np

from .._input.labels import positions_in
from .._input.warn import warn
from ..backends import HostArray
from .calibration import Calibration

# A class's own rows count as much as all others once so many of them are expected to be missed.
_MISSES_TO_JUDGE_BY = 2


def set_thresholds(
    calibration: Calibration,
    classes: HostArray,
    priors: HostArray | None,
    confidence: float,
    by_class: bool,
) -> HostArray:
    """Return a threshold for each class. Those at minus infinity are in every set."""
    is_listed = np.zeros(len(classes), bool)
    if len(calibration.uncalibrated):
        is_listed = positions_in(calibration.uncalibrated, classes) >= 0
    # If the classes that could not be left out are rare, allow for missing all of their rows.
    share, level = float(np.average(is_listed, weights=priors)), confidence
    if share <= (1 - confidence) / 2 and not by_class:
        is_listed[:], level = False, confidence / (1 - share)

    thresholds = np.full(len(classes), calibration.threshold(level))
    if len(calibration.shares) == 0:  # the caller has warned of this
        return thresholds
    if thresholds[0] == -math.inf:
        _warn_of_full_sets(calibration, confidence)
    elif by_class:
        thresholds = _thresholds_by_class(calibration, classes, confidence)
    return np.where(is_listed, -math.inf, thresholds)


def _thresholds_by_class(
    calibration: Calibration, classes: HostArray, confidence: float
) -> HostArray:
    """Cut where a blend of the class's own misses and of all rows' misses reaches the limit."""
    if calibration.classes is None or calibration.codes is None:
        raise ValueError(
            "by_class=True needs the classes of the rows that the model was calibrated on, which "
            "skdircol 0.2 did not keep. Refit it."
        )
    codes = positions_in(classes, calibration.classes)[calibration.codes]
    weights = np.diff(calibration.shares, prepend=0)
    groups_per_row = calibration.n_independent / len(codes)
    thresholds = np.full(len(classes), calibration.threshold(confidence))
    for code in np.unique(codes[(codes >= 0) & (weights > 0)]):
        own = weights * (codes == code)
        n = np.count_nonzero(own) * groups_per_row
        # A new row of the class is one of n + 1, and may fall on either side of the cut.
        own_shares = (n * (np.cumsum(own) - own) / own.sum() + 0.5) / (n + 1)
        trust = n / (n + _MISSES_TO_JUDGE_BY / (1 - confidence))
        blend = trust * own_shares + (1 - trust) * calibration.shares
        thresholds[code] = calibration.threshold(confidence, blend)
    return thresholds


def _warn_of_full_sets(calibration: Calibration, confidence: float) -> None:
    if calibration.is_carried_over:
        warn(
            "The classes or their priors have changed too much since this model gave up the "
            "rows that it was calibrated on, so each set holds every class. Give partial_fit "
            "more rows of every class, or refit with resumable=True."
        )
    else:
        units = "rows" if calibration.n_groups is None else "rows or groups"
        warn(
            f"{calibration.n_independent:,} {units} to calibrate on are too few for "
            f"confidence={confidence}, so each set holds every class. Lower the confidence."
        )
