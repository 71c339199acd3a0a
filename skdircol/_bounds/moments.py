"""The moments of classes that every bound is a function of."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from .._blocks.records import stored
from ..backends import Array, backend_of, move

SPREAD_FIELDS = ("squared_distances", "axis_variances", "variances")
BOUND_FIELDS = (*SPREAD_FIELDS, "cross_traces", "third_moments", "fourth_moments")
_BY_CLASS = ("variances", "fourth_moments")
_SIGNED = ("third_moments", "axis_skewness")
# Moments worked out elsewhere may fall below zero by rounding, relative to their largest.
_ROUNDING = 1e-6


@dataclass(frozen=True)
class ClassSpreads:
    """Second moments of C classes; entry [i, j] is about class i and ``D = μ_j - μ_i``."""

    squared_distances: Array
    axis_variances: Array
    variances: Array


@stored
@dataclass(frozen=True)
class QueryMoments:
    """How each class spreads along the line to each of some queries.

    Entry [k, i, j] is about x, the k-th query of class i, and class j, which has residual e and
    covariance Σ. Let ``r = x - μ_j`` and ``p = rᵀe``.
    """

    weights: Array  # (n_queries, C); a class's sum to 1, or to 0 if it has no rows
    margins: Array  # |x - μ_j|² - |x - μ_i|²
    variances: Array  # Var p
    skewness: Array  # of p
    kurtosis: Array  # of p
    norm_correlations: Array  # of p with |e|²
    square_correlations: Array  # Cov(p², |e|²) / (Var p · sd |e|²)
    eigenvalue_shares: Array  # rᵀΣ²r / (Var p · tr Σ)

    def block(self, start: int, stop: int) -> QueryMoments:
        """Return these queries of every class, in the backend's widest float."""
        backend = backend_of(self.weights)
        parts = (values[start:stop, ...] for values in vars(self).values())
        return QueryMoments(*(backend.asarray(part, backend.float64) for part in parts))


@stored
@dataclass(frozen=True)
class ClassMoments(ClassSpreads):
    """The moments of C classes from which the bounds follow.

    Class i has mean ``μ_i``, residual ``e_i`` and covariance ``Σ_i``. In entry [i, j] of a
    pairwise array, ``D = μ_j - μ_i``. You can build one by hand, from arrays or lists of
    integers or floats. A formula refuses a moment that it needs if that is NaN, infinite, or
    negative where it cannot be.

    Attributes
    ----------
    squared_distances : array of shape (C, C)
        ``|D|²``. Zero marks a pair that is not resolved; its bound is 1.
    axis_variances : array of shape (C, C)
        ``Dᵀ Σ_i D``.
    variances : array of shape (C,)
        ``tr Σ_i``.
    cross_traces : array of shape (C, C)
        ``tr(Σ_i Σ_j)``.
    third_moments : array of shape (C, C)
        ``E[Dᵀe_i |e_i|²]``.
    fourth_moments : array of shape (C,)
        ``E|e_i|⁴``.
    axis_skewness, axis_kurtosis : array of shape (C, C) or None
        The standardised third and fourth moments of ``Dᵀe_i`` (0 and 3 if it is Gaussian).
        Only the ``"fourth_moment"`` bound needs them.
    queries : object or None
        What the ``"conditional"`` bound needs of some sampled rows. It comes from a fit with
        ``bound="conditional"``, and its contents are private.

    See Also
    --------
    error_bound : From these moments to a bound on the few-shot error.
    debias_moments : Correct the moments of a small sample.
    """

    cross_traces: Array
    third_moments: Array
    fourth_moments: Array
    axis_skewness: Array | None = None
    axis_kurtosis: Array | None = None
    queries: QueryMoments | None = field(default=None, repr=False)

    # A pickle names public classes only, so the queries travel as a dict.
    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "queries": self.queries and vars(self.queries)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        queries = state.get("queries")
        vars(self).update(state, queries=queries and QueryMoments(**queries))


Moments = TypeVar("Moments", bound=ClassSpreads)


def read_moments(moments: Moments, *names: str) -> Moments:
    """Return the moments with the named fields as float arrays, or say which one is wrong.

    Users build moments by hand. Unchecked, integers would round 1 / n_shots to 0, and a NaN would
    be clipped to 0. Both give a bound that is far too low.
    """
    n_classes = count_classes(moments)
    backend = backend_of(moments.variances)
    xp, arrays = backend.xp, {}
    for name in names:
        try:
            arrays[name] = move(getattr(moments, name), backend, backend.float64)
        except (TypeError, ValueError) as error:
            raise ValueError(f"moments.{name} must be an array of numbers.") from error
        shape = (n_classes,) if name in _BY_CLASS else (n_classes, n_classes)
        if tuple(arrays[name].shape) != shape:
            raise ValueError(
                f"moments.{name} must have shape {shape}, as variances has {n_classes} classes; "
                f"got {tuple(arrays[name].shape)}."
            )
    diagonal = xp.eye(n_classes, dtype=xp.bool, device=backend.device)
    for name in set(names) - {*_BY_CLASS, "cross_traces"}:
        # A class has no axis to itself, so these diagonals may hold anything.
        arrays[name] = xp.where(diagonal, 0.0, arrays[name])
    # One transfer for all fields, as each makes the host wait for a device.
    extremes = xp.stack([end(arrays[name]) for name in names for end in (xp.min, xp.max)])
    for name, (low, high) in zip(names, backend.to_numpy(extremes).reshape(-1, 2), strict=True):
        if not np.isfinite([low, high]).all():
            raise ValueError(f"moments.{name} contains NaN or infinity; moments must be finite.")
        if name not in _SIGNED and low < -_ROUNDING * high:
            raise ValueError(f"moments.{name} cannot be negative; got {low:.4g}.")
    return replace(moments, **arrays)


def count_classes(moments: ClassSpreads) -> int:
    """Return the number of classes, of moments that may not have been checked yet."""
    if not isinstance(moments, ClassSpreads):
        raise ValueError(
            "moments must be a ClassMoments, such as the moments_ of a fitted estimator; "
            f"got {type(moments).__name__}."
        )
    shape = tuple(np.shape(moments.variances))
    if len(shape) != 1 or shape[0] == 0:
        raise ValueError(f"moments.variances must have one entry a class; got shape {shape}.")
    return int(shape[0])
