"""A fitted model as the plain list of its steps, and the checks that it can be exported."""

import copy
import math
from dataclasses import dataclass
from typing import Any, Self

from sklearn.base import is_classifier
from sklearn.compose import ColumnTransformer
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.preprocessing import Normalizer
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from .._base.estimators import steps_of
from .._certify.abstain import AbstainingClassifier
from .._certify.snapshot import checksum
from .._classify.classifier import ScoringClassifierMixin
from .._confidence.certificate import Certificate
from .._input.warn import warn
from .._tags.classifier import MultiLabelClassifier

# Above this, float32 has too few values to rank probabilities as the certificate did.
SUREST_IN_FLOAT32 = 0.9999
OUR_CLASSIFIERS = ScoringClassifierMixin, MultiLabelClassifier


@dataclass(frozen=True)
class Chain:
    """The steps, and the `AbstainingClassifier` that has all but the first ``n_ahead``, if any.

    ``threshold`` is None unless the model abstains, and infinite if it answers nothing.
    """

    steps: list[Any]
    wrapper: AbstainingClassifier | None = None
    n_ahead: int = 0
    threshold: float | None = None
    certificate: Certificate | None = None

    @classmethod
    def of(cls, fitted: Any) -> Self:
        check_is_fitted(fitted)
        outer = steps_of(fitted)
        steps = list(outer)
        while steps and isinstance(steps[-1], AbstainingClassifier):
            check_is_fitted(steps[-1])
            steps += steps_of(steps.pop().estimator_)
        if not steps:
            raise ValueError("The Pipeline has no step to export.")
        for step in steps:
            check_is_fitted(step)
            if step is not steps[-1] or not is_classifier(step):
                _require_transformer(step)
        steps = list(map(_by_position, steps))
        if not isinstance(outer[-1], AbstainingClassifier):
            return cls(steps)
        _require_certified_steps(fitted)
        return cls._abstaining(steps, outer[-1], len(outer) - 1)

    @classmethod
    def _abstaining(cls, steps: list[Any], wrapper: AbstainingClassifier, n_ahead: int) -> Self:
        name, certificate = type(steps[-1]).__name__, wrapper.certificate_
        if not hasattr(steps[-1], "predict_proba"):
            raise ValueError(
                f"{name} has no predict_proba, and ONNX does not give its decision_function on the "
                "scale that was certified. Certify a classifier that has probabilities."
            )
        if certificate is None:
            return cls(steps, wrapper, n_ahead, math.inf)
        if not certificate.holds_for_new_rows:
            warn(
                "This certificate covers the audited pool, and not the new rows that an exported "
                "model meets. For those, audit rows that the model was not fitted on."
            )
        # If every row is answered the threshold is minus infinity, which JSON cannot hold.
        return cls(steps, wrapper, n_ahead, max(float(wrapper.threshold_), 0.0), certificate)

    @property
    def names(self) -> str:
        return ", ".join(type(step).__name__ for step in self.steps)

    @property
    def fills_nan(self) -> bool:
        return isinstance(self.steps[0], SimpleImputer | KNNImputer)

    @property
    def ends_with_ours(self) -> bool:
        return isinstance(self.steps[-1], OUR_CLASSIFIERS)

    @property
    def needs_float64(self) -> bool:
        return self.threshold is not None and SUREST_IN_FLOAT32 < self.threshold < math.inf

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


def _require_certified_steps(fitted: Any) -> None:
    """Refuse steps that are not those whose output the wrapper was certified on."""
    *ahead, wrapper = steps_of(fitted)
    # Alone, it takes the rows that it was certified on. If those were not normalised, and now are,
    # their length shows it.
    is_normalised = [type(step) for step in ahead] == [Normalizer] and not wrapper._checksums_ahead
    is_alone = not ahead and not hasattr(fitted, "steps")
    if is_alone or is_normalised or tuple(map(checksum, ahead)) == wrapper._checksums_ahead:
        return
    cause = (
        "have changed since it was certified"
        if wrapper._checksums_ahead
        else "were not fitted with it"
    )
    raise ValueError(
        f"The steps ahead of the AbstainingClassifier {cause}, so the certificate may not hold for "
        "their output. Certify the whole Pipeline, as AbstainingClassifier(pipeline) and "
        "plan_audit(pipeline, X) do."
    )


def _require_transformer(step: Any) -> None:
    """Refuse a classifier's ``transform``, for which skl2onnx would put its labels."""
    for part in step, *step.get_params().values():
        if isinstance(part, OUR_CLASSIFIERS):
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
