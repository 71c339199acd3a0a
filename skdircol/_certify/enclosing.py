"""The steps of a Pipeline that lie ahead of an `AbstainingClassifier`.

Its certificate depends on them, but scikit-learn hands a last step only their output.
"""

import inspect
from typing import Any

from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from .._base.estimators import steps_of


def steps_ahead(wrapper: Any) -> list[Any]:
    """Return the earlier steps of the Pipeline that is fitting the wrapper now, if there is one.

    Refuse one that has learnt from the labels, as it has seen those of the calibration rows.
    """
    pipeline, frame = None, inspect.currentframe()
    while frame is not None:
        caller = frame.f_locals.get("self") if frame.f_code.co_name.startswith("fit") else None
        if isinstance(caller, Pipeline) and _ends_with(caller, wrapper):
            pipeline = caller
        frame = frame.f_back
    if pipeline is None:
        return []
    for step in _supervised(pipeline, wrapper):
        raise ValueError(
            f"{type(step).__name__}, ahead in the Pipeline, was fitted on the labels of all rows, "
            "so no held-out rows are left for a certificate. Put the whole Pipeline inside: "
            "AbstainingClassifier(pipeline)."
        )
    return steps_of(pipeline)[:-1]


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
        is_untagged = getattr(step, "_fingerprints", None) or hasattr(step, "score_func")
        if get_tags(step).target_tags.required or is_untagged:
            return [step]
    members = [value for name, value in step.get_params().items() if "__" not in name]
    return [found for member in members for found in _supervised(member, wrapper)]
