"""The pairs of classes that are hardest to tell apart."""

from typing import Any

import numpy as np

from .._base.estimators import bounding_step
from .._base.result_table import ResultTable
from .._bounds.collapse import pairwise_directional_cdnv
from .._input.arguments import Shots, check_count
from .._input.per_class import shown_names
from ..backends import HOST, backend_of, move


def most_confusable_pairs(
    estimator: Any,
    n_pairs: int = 10,
    *,
    n_shots: Shots | None = None,
    method: str | None = None,
    class_names: Any = None,
) -> ResultTable:
    """List the pairs of classes with the highest bounds on their two-way error.

    Parameters
    ----------
    estimator : NearestCentroidCertified or DirectionalCollapseScorer
        Fitted, alone or at the end of a Pipeline.
    n_pairs : int, default=10
    n_shots, method
        As in the estimator's ``pairwise_error_bound``.
    class_names : sequence or dict, optional
        Names to show for the labels: one for each of ``classes_``, or by label.

    Returns
    -------
    ResultTable
        Worst first, with the columns ``first``, ``second``, and the ``bound`` and
        ``directional_cdnv``, each averaged over the two directions.

    See Also
    --------
    skdircol.plotting.ClassPairDisplay : All pairs as a picture.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skdircol import NearestCentroidCertified
    >>> from skdircol.metrics import most_confusable_pairs
    >>> iris = load_iris()
    >>> classifier = NearestCentroidCertified().fit(iris.data, iris.target)
    >>> most_confusable_pairs(classifier, 1, class_names=iris.target_names)
    first       second      bound  directional_cdnv
    versicolor  virginica  0.4285            0.1832
    """
    check_count("n_pairs", n_pairs)
    estimator = bounding_step(estimator)
    names = shown_names(estimator.classes_, class_names)
    bounds = move(estimator.pairwise_error_bound(n_shots, method=method), HOST)
    with backend_of(estimator.moments_.variances).active():
        spreads = move(pairwise_directional_cdnv(estimator.moments_), HOST)
    i, j = np.triu_indices(len(names), 1)
    bounds, spreads = (bounds[i, j] + bounds[j, i]) / 2, (spreads[i, j] + spreads[j, i]) / 2
    return ResultTable(
        {
            "first": names[i[pair]],
            "second": names[j[pair]],
            "bound": float(bounds[pair]),
            "directional_cdnv": float(spreads[pair]),
        }
        for pair in np.lexsort((-spreads, -bounds))[:n_pairs]
    )
