"""Noticing that rows offered as held out are those that a classifier was fitted on."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._base.estimators import steps_of
from .._classes.sample import fingerprints
from .._input.matrix import read_matrix
from .._input.warn import warn

# Real data has a few repeated rows, so a smaller overlap draws no warning.
_TOLERATED_SHARE = 0.05


def warn_if_fitted_on(estimator: Any, X: Any) -> None:
    """Warn if a skdircol classifier, alone or ending a Pipeline, was fitted on many rows of X."""
    while type(estimator).__name__ in ("FrozenEstimator", "AbstainingClassifier"):
        estimator = getattr(estimator, "estimator_", estimator.estimator)
    *ahead, last = steps_of(estimator) or [None]
    state: Any = getattr(last, "_state", None)
    calibration = getattr(state, "calibrated", None)
    if calibration is None or len(calibration.fingerprints) == 0:
        return
    for step in ahead:
        X = step.transform(X) if hasattr(step, "transform") else X  # a resampler has none
    marks = fingerprints(read_matrix(X, for_fit=False))
    n_matches = int(np.isin(calibration.fingerprints, marks).sum())
    # Only some training rows have a fingerprint, so the overlap is an estimate.
    n_shared = n_matches / len(calibration.fingerprints) * state.n_rows
    if n_matches > 2 and n_shared > _TOLERATED_SHARE * min(len(marks), state.n_rows):
        warn(
            f"About {min(round(n_shared), len(marks)):,} of these {len(marks):,} rows are among "
            "those that the classifier was fitted on, so the certificate does not hold. Pass "
            "held-out rows."
        )
