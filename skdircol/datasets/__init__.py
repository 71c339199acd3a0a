"""Data with a known answer. Nothing here needs a download."""

from ._classes import ClassDistribution, make_anisotropic_classes, make_two_point_classes
from ._contrastive import make_contrastive_factors
from ._digits import load_digits_on_photos
from ._multitask import make_multitask_factors

__all__ = [
    "ClassDistribution",
    "load_digits_on_photos",
    "make_anisotropic_classes",
    "make_contrastive_factors",
    "make_multitask_factors",
    "make_two_point_classes",
]
