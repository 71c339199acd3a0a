"""Tables that rank representations, and pairs of classes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._base.entry_point import check_index
from .._base.estimators import bounding_step
from .._base.progress import with_progress
from .._base.result_table import ResultTable
from .._base.ties import Ties
from .._bounds.collapse import pairwise_directional_cdnv
from .._classes.collapse import mean_cdnv
from .._episodes.learner import Learner
from .._episodes.measure import affordable_queries, fit_for_bounds, measure_error
from .._episodes.pool import Pool
from .._input.arguments import Shots, check_count, check_flag
from .._input.containers import column_names, named_columns
from .._input.labels import read_classes
from .._input.matrix import read_local_matrix
from .._input.per_class import shown_names
from .._input.representations import Representations, read_representations
from .._input.seeds import Seed, fixed_seed
from .._input.warn import warn
from ..backends import HOST, backend_of, move


def compare_representations(
    representations: Representations,
    y: Any,
    *,
    n_shots: int = 5,
    n_ways: int | None = 2,
    method: str = "cantelli",
    debias: bool = True,
    estimator: Any = None,
    n_episodes: int = 500,
    random_state: Seed = 0,
    progress: bool = False,
) -> ResultTable:
    """Compare encoders, layers or checkpoints on the same labelled rows.

    Parameters
    ----------
    representations : dict, or iterable of (name, X)
        One matrix for each name, with the same rows in the same order. A generator lets you hold
        one at a time.
    y : array-like of shape (n_samples,), or a dict or data frame of them
        One labeling, or several by name, such as classes and superclasses.
    n_shots : int, default=5
        An episode needs one more row of each class, to query. If a labeling's smallest class has
        too few, its bound and error are for as many shots as that class allows, with a warning.
    n_ways : int or None, default=2
        The classes in a task, for the bound and the error; None is all of them.
    method : str, default="cantelli"
        See `skdircol.theory.pairwise_error_bound`. With many ways, use ``"conditional"``.
    debias : bool, default=True
        Correct the moments for the optimism of a small sample, which favours wide
        representations. False gives the published CDNVs.
    estimator : classifier, optional
        The one whose ``error`` is measured, cloned and fitted for each episode; by default nearest
        centroid. The other columns always speak of nearest centroid.
    n_episodes : int, default=500
        Every representation is measured on the same episodes. A large episode is scored on a
        sample of about 500 of its queries, and ``std_error`` allows for that.
    random_state : int, Generator, RandomState or None, default=0
    progress : bool, default=False
        Show a progress bar, with tqdm.

    Returns
    -------
    ResultTable
        One row for each representation and labeling, in the order given, with the columns
        ``representation``, ``labeling``, ``directional_cdnv``, ``cdnv``, ``bound``, ``error`` and
        ``std_error``. Lower is better in each.

    See Also
    --------
    skdircol.plotting.CollapseDisplay : The two CDNVs as a picture.
    skdircol.fewshot.forecast_curve : How many labels the winner needs.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skdircol.metrics import compare_representations
    >>> X, y = load_digits(return_X_y=True)
    >>> table = compare_representations({"top half": X[:, :32], "whole": X}, y)
    >>> table.sorted("bound")["representation"]
    ['whole', 'top half']
    """
    check_flag("debias", debias)
    check_count("n_shots", n_shots)
    items = read_representations(representations, "pass a dict such as {'mine': X}")
    labelings = _labelings(y)
    total = len(representations) if isinstance(representations, Mapping) else None
    seed = fixed_seed(random_state)
    table, fewer_shots = [], {}
    for name, X in with_progress(items, total, "representations", progress):
        rows = read_local_matrix(X, "compare_representations", name=f"representations[{name!r}]")
        for labeling, labels in labelings.items():
            check_index(**{rows.name: X, str(labeling): labels})
            pool = Pool(*read_classes(labels, rows.shape[0], name=str(labeling)))
            # Dropping them here would give each representation other episodes.
            if len(Ties.of(rows.data, pool.codes).samples()) > 1:
                warn(
                    f"{rows.name} has many copies of rows, so its figures are too good. Drop them."
                )
            learner, n_queries = Learner(rows, pool, estimator), affordable_queries(pool, n_ways)
            shots = min(n_shots, max(1, int(pool.sizes.min()) - 1))
            if shots < n_shots:
                fewer_shots[labeling] = shots
            with rows.backend.active():
                measured = measure_error(learner, shots, n_ways, n_episodes, n_queries, seed)
                fitted = fit_for_bounds(rows, pool, [method], debias)
            table.append(
                {
                    "representation": name,
                    "labeling": labeling,
                    "directional_cdnv": mean_cdnv(fitted.moments_, pool.sizes, directional=True),
                    "cdnv": mean_cdnv(fitted.moments_, pool.sizes, directional=False),
                    "bound": fitted.error_bound(shots, n_ways=n_ways, method=method),
                    "error": measured.mean,
                    "std_error": measured.std_error,
                }
            )
    if not table:
        raise ValueError("representations and y must each hold at least one entry.")
    for labeling, shots in fewer_shots.items():
        warn(
            f"The smallest class of {labeling} has {shots + 1} rows, too few for n_shots={n_shots} "
            f"and a row to query. So its bound and error are for n_shots={shots}. Pass that, or "
            "drop the small classes."
        )
    if sum(row["bound"] == 1 for row in table) > 1:
        tighter = "" if method == "conditional" else ", pass method='conditional'"
        warn(f"Several bounds are 1, and rank nothing. Sort by 'error'{tighter}, or lower n_ways.")
    return ResultTable(table)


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


def _labelings(y: Any) -> Mapping[Any, Any]:
    if isinstance(y, Mapping):
        return y
    return {"y": y} if column_names(y) is None else dict(named_columns(y))
