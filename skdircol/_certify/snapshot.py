"""Noticing that a certified estimator, or a step ahead of it, has been refitted or changed."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from numbers import Number
from typing import Any, Self

import array_api_compat
import numpy as np
import scipy.sparse
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion

from .._base.estimators import steps_of
from .._base.storage import StoredEstimator
from ..backends import HOST, move


@dataclass(frozen=True)
class FitSnapshot:
    """The attributes that decide an estimator's answers.

    A new fit replaces them, so it is enough to compare identities, and nothing is copied.
    """

    steps: list[Any]
    attributes: list[tuple[Any, str, Any]]

    @classmethod
    def of(cls, estimator: Any, ahead: Sequence[Any] = ()) -> Self:
        parts = [estimator, *ahead]
        return cls(steps_of(estimator), [found for part in parts for found in _attributes(part)])

    def is_that_of(self, estimator: Any) -> bool:
        has_same_steps = list(map(id, steps_of(estimator))) == list(map(id, self.steps))
        return has_same_steps and all(
            vars(step).get(name) is value for step, name, value in self.attributes
        )


def checksum(step: Any) -> int:
    """Return a checksum of what decides a step's output. Unlike an identity, it survives saving."""
    total = zlib.crc32(type(step).__name__.encode())
    for _, name, value in sorted(_attributes(step), key=lambda found: found[1]):
        for chunk in _as_bytes(value, is_fitted=name.endswith("_")):
            total = zlib.crc32(chunk, total)
    return total


def _attributes(estimator: Any) -> Iterator[tuple[Any, str, Any]]:
    """Yield the owner, the name and the value of each attribute that decides an output."""
    for step in steps_of(estimator):
        parameters = dict(step.get_params()) if hasattr(step, "get_params") else {}
        # Our parameters act at fit alone. Others' may act in predict, as n_neighbors does.
        acting = set() if isinstance(step, StoredEstimator) else set(parameters)
        for name, value in getattr(step, "__dict__", {}).items():
            is_fitted = name.endswith("_") and not name.startswith("_")
            if is_fitted or name in acting - {"n_jobs", "verbose"}:
                yield step, name, value
        # Any other wrapper fits clones of its parameters, unless they are frozen.
        shared = [value for value in parameters.values() if isinstance(value, FrozenEstimator)]
        if isinstance(step, FeatureUnion):
            shared += [member for _, member in step.transformer_list]
        for member in shared:
            yield from _attributes(member)


def _as_bytes(value: Any, *, is_fitted: bool) -> Iterator[bytes]:
    """Pass over other objects, such as functions, which have no lasting form."""
    if isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _as_bytes(item, is_fitted=is_fitted)
    elif isinstance(value, BaseEstimator):
        yield str(checksum(value) if is_fitted else "").encode()
    elif scipy.sparse.issparse(value):
        yield value.tocsr().data.tobytes()
    elif isinstance(value, str | Number | np.generic):
        yield str(value).encode()
    elif array_api_compat.is_array_api_obj(value) and not isinstance(value, type):  # as a dtype is
        array = move(value, HOST)
        yield str(array.tolist()).encode() if array.dtype.kind == "O" else array.tobytes()
