"""Directional collapse, few-shot error bounds and PCA++, for people who work with embeddings."""

from . import backends, datasets, fewshot, metrics, plotting, testing, theory
from ._estimators.collapse_scorer import DirectionalCollapseScorer
from ._estimators.nearest_centroid import NearestCentroidCertified
from ._estimators.pca_plus import PCAPlus
from ._estimators.pca_plus_plus import PCAPlusPlus

__version__ = "0.1.0"

__all__ = [
    "DirectionalCollapseScorer",
    "NearestCentroidCertified",
    "PCAPlus",
    "PCAPlusPlus",
    "backends",
    "datasets",
    "fewshot",
    "metrics",
    "plotting",
    "testing",
    "theory",
]
