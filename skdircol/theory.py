"""The formulas, as pure functions.

Those of few-shot error take a `ClassMoments`: the ``moments_`` of a fitted estimator, or the true
moments that the generators of `skdircol.datasets` return.
"""

from ._bounds.collapse import pairwise_cdnv, pairwise_directional_cdnv
from ._bounds.debias import debias_moments
from ._bounds.interference import interference_bound
from ._bounds.margin import cantelli_bound, fourth_moment_bound, margin_moments
from ._bounds.methods import error_bound, pairwise_error_bound, shots_needed
from ._bounds.moments import ClassMoments
from ._bounds.published import cdnv_proxy, luthra2025_bound, optimized_bound, weighted_bound
from ._confidence.binomial import chernoff_upper, clopper_pearson_upper, convex_order_upper
from ._pairs.limits import (
    fixed_aspect_error,
    growing_spike_error,
    pca_plus_alignment_trend,
    pca_plus_error_rate,
)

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
