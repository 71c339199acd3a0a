"""Measures of a representation's geometry."""

from .._base.result_table import ResultTable
from ._collapse import cdnv, directional_cdnv
from ._compare import compare_representations
from ._components import permutation_test_components
from ._confusable import most_confusable_pairs
from ._decomposition import VarianceDecomposition, variance_decomposition
from ._interference import TaskInterference, task_interference
from ._rank import effective_rank
from ._subspaces import subspace_distance
from ._views import alignment, spectral_contrastive_loss, uniformity

__all__ = [
    "ResultTable",
    "TaskInterference",
    "VarianceDecomposition",
    "alignment",
    "cdnv",
    "compare_representations",
    "directional_cdnv",
    "effective_rank",
    "most_confusable_pairs",
    "permutation_test_components",
    "spectral_contrastive_loss",
    "subspace_distance",
    "task_interference",
    "uniformity",
    "variance_decomposition",
]
