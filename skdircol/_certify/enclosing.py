"""The steps of a Pipeline that lie ahead of the estimator that is being fitted.

A certificate depends on them and on their input, but scikit-learn hands a last step only their
output. So the Pipeline is looked up among the callers.
"""

import inspect
from typing import Any

from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from .._base.estimators import steps_of


def enclosing_pipeline(last: Any) -> tuple[Pipeline | None, Any]:
    """Return the outermost Pipeline that is fitting this last step now, and the X that it got."""
    found: tuple[Pipeline | None, Any] = None, None
    frame = inspect.currentframe()
    while frame is not None:
        if frame.f_code.co_name.startswith("fit"):
            caller = frame.f_locals.get("self")
            if isinstance(caller, Pipeline) and _ends_with(caller, last):
                found = caller, frame.f_locals.get("X")
        frame = frame.f_back
    return found


def refuse_supervised_steps(pipeline: Pipeline | None, wrapper: Any) -> None:
    """Refuse a step that has learnt from the labels, as it has seen the calibration rows' too."""
    if steps := _supervised(pipeline, wrapper):
        raise ValueError(
            f"{type(steps[0]).__name__}, ahead in the Pipeline, was fitted on the labels of all "
            "rows, so no held-out rows are left for a certificate. Put the whole Pipeline inside: "
            "AbstainingClassifier(pipeline)."
        )


def _ends_with(estimator: Any, wrapper: Any) -> bool:
    return any(step is wrapper for step in steps_of(estimator)[-1:])


def _supervised(step: Any, wrapper: Any) -> list[Any]:
    """Return the estimators in a step that have just been fitted on labels."""
    if isinstance(step, FrozenEstimator) or not hasattr(step, "__sklearn_tags__"):
        return []
    if not isinstance(step, Pipeline):
        if _ends_with(step, wrapper):
            return []
        # Neither a cross-fitted projection nor a selector such as SelectKBest has that tag.
        is_untagged = getattr(step, "_fingerprints", None) is not None or hasattr(
            step, "score_func"
        )
        if get_tags(step).target_tags.required or is_untagged:
            return [step]
    members = [value for name, value in step.get_params().items() if "__" not in name]
    return [found for member in members for found in _supervised(member, wrapper)]
