"""Noticing that a certified estimator has been refitted or changed."""

from dataclasses import dataclass
from itertools import chain
from typing import Any, Self

from sklearn.frozen import FrozenEstimator

from .._base.estimators import steps_of
from .._base.storage import StoredEstimator


@dataclass(frozen=True)
class FitSnapshot:
    """The attributes that decide an estimator's answers.

    A new fit replaces them, so it is enough to compare identities, and nothing is copied.
    """

    steps: list[Any]
    attributes: list[tuple[Any, str, Any]]

    @classmethod
    def of(cls, estimator: Any) -> Self:
        steps = steps_of(estimator)
        # Any other wrapper fits clones of its parameters, unless they are frozen.
        inner = [value for step in steps for value in _parameters(step).values()]
        frozen = [steps_of(value) for value in inner if isinstance(value, FrozenEstimator)]
        attributes = []
        for step in chain(steps, *frozen):
            # Our parameters act at fit alone. Others' may act in predict, as n_neighbors does.
            acting = set() if isinstance(step, StoredEstimator) else set(_parameters(step))
            for name, value in getattr(step, "__dict__", {}).items():
                is_fitted = name.endswith("_") and not name.startswith("_")
                if is_fitted or name in acting - {"n_jobs", "verbose"}:
                    attributes.append((step, name, value))
        return cls(steps, attributes)

    def is_that_of(self, estimator: Any) -> bool:
        has_same_steps = list(map(id, steps_of(estimator))) == list(map(id, self.steps))
        return has_same_steps and all(
            vars(step).get(name) is value for step, name, value in self.attributes
        )


def _parameters(step: Any) -> dict[str, Any]:
    return dict(step.get_params()) if hasattr(step, "get_params") else {}
