"""Finding the estimators inside a fitted Pipeline or search."""

from __future__ import annotations

from typing import Any

from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted


def steps_of(estimator: Any) -> list[Any]:
    """Return the estimators that rows pass through, in order."""
    estimator = getattr(estimator, "best_estimator_", estimator)
    if not isinstance(estimator, Pipeline):
        return [] if estimator in (None, "passthrough") else [estimator]
    return [inner for _, step in estimator.steps for inner in steps_of(step)]


def bounding_step(estimator: Any) -> Any:
    """Return the last step, which must be fitted and give bounds."""
    steps = steps_of(estimator)
    if not steps or not hasattr(steps[-1], "pairwise_error_bound"):
        raise ValueError(
            "estimator must be a NearestCentroidCertified or a DirectionalCollapseScorer; got "
            f"{estimator!r}."
        )
    check_is_fitted(steps[-1])
    return steps[-1]
