"""The formulas, as pure functions.

Those of few-shot error take a `ClassMoments`: the ``moments_`` of a fitted estimator, or the true
moments that the generators of `skdircol.datasets` return.
"""

from ._math.bounds import error_bound, pairwise_error_bound, shots_needed
from ._math.collapse import pairwise_cdnv, pairwise_directional_cdnv
from ._math.confidence import chernoff_upper, clopper_pearson_upper, convex_order_upper
from ._math.debias import debias_moments
from ._math.interference import interference_bound
from ._math.limits import (
    fixed_aspect_error,
    growing_spike_error,
    pca_plus_alignment_trend,
    pca_plus_error_rate,
)
from ._math.margin import cantelli_bound, fourth_moment_bound, margin_moments
from ._math.published import cdnv_proxy, luthra2025_bound, optimized_bound, weighted_bound
from ._moments.class_moments import ClassMoments

__all__ = [
    "ClassMoments",
    "cantelli_bound",
    "cdnv_proxy",
    "chernoff_upper",
    "clopper_pearson_upper",
    "convex_order_upper",
    "debias_moments",
    "error_bound",
    "fixed_aspect_error",
    "fourth_moment_bound",
    "growing_spike_error",
    "interference_bound",
    "luthra2025_bound",
    "margin_moments",
    "optimized_bound",
    "pairwise_cdnv",
    "pairwise_directional_cdnv",
    "pairwise_error_bound",
    "pca_plus_alignment_trend",
    "pca_plus_error_rate",
    "shots_needed",
    "weighted_bound",
]
