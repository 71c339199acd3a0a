"""Classes with too few rows for a bound."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Any

from numpy.typing import NDArray

from .._moments.class_moments import ClassMoments
from ..backends._base import Indices
from ..backends._select import backend_of
from .labels import named


def vouched_for(
    moments: ClassMoments, classes: NDArray[Any], counts: Indices, debiased: bool
) -> ClassMoments:
    """Warn of small classes, and leave the pairs of those with one row or none unresolved."""
    if (is_unknown := counts < 2).any():
        warnings.warn(
            f"Classes {named(classes[is_unknown])} have one row or none, so their spread is "
            "unknown and the bound of their pairs is 1. It takes at least 2 rows a class.",
            UserWarning,
            stacklevel=4,
        )
        known = backend_of(moments.variances).asarray(1.0 * ~is_unknown)
        gaps = moments.squared_distances * known[:, None] * known[None, :]
        return replace(moments, squared_distances=gaps)
    if debiased and (is_small := counts < 4).any():
        warnings.warn(
            f"Classes {named(classes[is_small])} have fewer than 4 rows, too few to correct the "
            "optimism of their moments. Their bounds may be far too low.",
            UserWarning,
            stacklevel=4,
        )
    return moments
