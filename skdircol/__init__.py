"""Few-shot classifiers, their certified errors, and PCA++, for people who work with embeddings."""

import importlib
import sys
from types import ModuleType

from . import (
    backends,
    datasets,
    fewshot,
    labeling,
    losses,
    metrics,
    monitoring,
    plotting,
    testing,
    theory,
)
from ._base.storage import _new_instance as _new_instance
from ._base.storage import store_by_public_name
from ._classes.collapse_scorer import DirectionalCollapseScorer
from ._classify.few_shot import FewShotClassifier
from ._classify.nearest_centroid import NearestCentroidCertified
from ._pairs.pca_plus import PCAPlus
from ._pairs.pca_plus_plus import PCAPlusPlus
from ._pool.semi_supervised import SemiSupervisedClassifier
from ._tags.classifier import MultiLabelClassifier

__version__ = "0.4.0"

__all__ = [
    "DirectionalCollapseScorer",
    "FewShotClassifier",
    "MultiLabelClassifier",
    "NearestCentroidCertified",
    "PCAPlus",
    "PCAPlusPlus",
    "SemiSupervisedClassifier",
    "backends",
    "datasets",
    "fewshot",
    "labeling",
    "losses",
    "metrics",
    "monitoring",
    "plotting",
    "testing",
    "theory",
]

store_by_public_name(
    sys.modules[__name__],
    backends,
    datasets,
    fewshot,
    labeling,
    metrics,
    monitoring,
    plotting,
    theory,
)
del store_by_public_name, sys


def __getattr__(name: str) -> ModuleType:
    # skdircol.export imports skl2onnx, so it is loaded only when it is used.
    if name == "export":
        return importlib.import_module(".export", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
