"""A fitted model as the plain list of its steps, and the checks that it can be exported."""

import copy
import math
from dataclasses import dataclass
from typing import Any, Self

from sklearn.base import is_classifier
from sklearn.compose import ColumnTransformer
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from .._base.estimators import steps_of
from .._certify.abstain import AbstainingClassifier
from .._classify.classifier import ScoringClassifierMixin
from .._confidence.certificate import Certificate
from .._input.warn import warn

# Above this, float32 has too few values to rank probabilities as the certificate did.
_SUREST_IN_FLOAT32 = 0.9999


@dataclass(frozen=True)
class Chain:
    """``threshold`` is None unless the model abstains, and infinite if it answers nothing."""

    steps: list[Any]
    threshold: float | None = None
    certificate: Certificate | None = None

    @classmethod
    def of(cls, fitted: Any) -> Self:
        check_is_fitted(fitted)
        steps, wrappers = steps_of(fitted), []
        while steps and isinstance(steps[-1], AbstainingClassifier):
            wrappers.append(steps.pop())
            check_is_fitted(wrappers[-1])
            steps += steps_of(wrappers[-1].estimator_)
        if not steps:
            raise ValueError("The Pipeline has no step to export.")
        for step in steps:
            check_is_fitted(step)
            if step is not steps[-1] or not is_classifier(step):
                _require_transformer(step)
        steps = list(map(_by_position, steps))
        return cls._abstaining(steps, wrappers[0]) if wrappers else cls(steps)

    @classmethod
    def _abstaining(cls, steps: list[Any], wrapper: AbstainingClassifier) -> Self:
        name, certificate = type(steps[-1]).__name__, wrapper.certificate_
        if not hasattr(steps[-1], "predict_proba"):
            raise ValueError(
                f"{name} has no predict_proba, and ONNX does not give its decision_function on the "
                "scale that was certified. Certify a classifier that has probabilities."
            )
        if certificate is None:
            return cls(steps, math.inf)
        if not certificate.holds_for_new_rows:
            warn(
                "This certificate covers the audited pool, and not the new rows that an exported "
                "model meets. For those, audit rows that the model was not fitted on."
            )
        # If every row is answered the threshold is minus infinity, which JSON cannot hold.
        chain = cls(steps, max(float(wrapper.threshold_), 0.0), certificate)
        if chain.needs_float64 and not chain.ends_with_ours:
            raise ValueError(
                f"The threshold is {chain.threshold}, and ONNX gives the probabilities of {name} "
                "in float32, so it may answer rows that the certificate does not cover. "
                "Regularise the classifier more, or use one of skdircol's."
            )
        return chain

    @property
    def ends_with_ours(self) -> bool:
        return isinstance(self.steps[-1], ScoringClassifierMixin)

    @property
    def needs_float64(self) -> bool:
        return self.threshold is not None and _SUREST_IN_FLOAT32 < self.threshold < math.inf

    @property
    def reader(self) -> Any:
        """The step that knows the input's columns. One that needs no fit may have had none."""
        for step in self.steps:
            if hasattr(step, "n_features_in_"):
                return step
            if get_tags(step).requires_fit:
                break
        raise ValueError(
            f"{type(self.steps[0]).__name__} does not take a matrix of numbers. Export the steps "
            "after it, or call skl2onnx.to_onnx with initial_types."
        )


def _require_transformer(step: Any) -> None:
    """Refuse a classifier's ``transform``, for which skl2onnx would put its labels."""
    for part in step, *step.get_params().values():
        if isinstance(part, ScoringClassifierMixin):
            raise ValueError(
                f"{type(part).__name__} can be exported as a classifier, and not as a transformer. "
                "Make it the last step."
            )


def _by_position(step: Any) -> Any:
    """Make a ColumnTransformer pick columns by position, as the input has no names."""
    if not isinstance(step, ColumnTransformer):
        return step
    step, positions = copy.copy(step), step._transformer_to_input_indices
    step.transformers_ = [
        (name, inner, list(map(int, positions[name]))) for name, inner, _ in step.transformers_
    ]
    return step
