"""The overlap between the decision axes of two labelings."""

from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
from scipy import stats

from .._base.entry_point import entry_point
from .._blocks.groups import Residuals, group_means
from .._blocks.memory import block_bytes, require_memory
from .._blocks.records import add_sums
from .._blocks.rows import Table, rounding_unit
from .._bounds.interference import interference_bound
from .._classes.moments import decision_points, squared_distances
from .._input.labels import read_classes
from .._input.matrix import read_matrix
from .._input.warn import warn
from .._tags.read import has_tags, read_tags
from ..backends import HOST, Array, HostArray, Indices, move
from ._tag_axes import tag_axes

# Departures that are smaller than this, or that chance explains, get no warning.
_NEGLIGIBLE = 0.01
_SIGNIFICANCE = 0.001


@dataclass(frozen=True)
class TaskInterference:
    """The result of `task_interference`.

    Attributes
    ----------
    cosines : ndarray of shape (n_pairs1, n_pairs2)
        The absolute cosine between each axis of ``y1`` and each of ``y2``; 0 if a pair has one
        mean, and so no axis.
    bounds : ndarray of shape (n_pairs1, n_pairs2)
        The bound on each cosine. It is not capped at 1, and is infinite if a pair has no axis.
    pairs1, pairs2 : list of tuple
        The labels of each axis, in `itertools.combinations` order of the sorted labels.
        For tags, their names.
    imbalance : float
        The total variation distance between a labeling's shares and equal ones; the larger of two.
    dependence : float
        The total variation distance between the joint shares and the product of the margins.
    applies : bool
        Whether the labelings look balanced and independent. If ``imbalance`` and ``dependence``
        are 0 the bound holds exactly for these rows; otherwise it is an estimate.

    See Also
    --------
    task_interference : The function that returns one.
    """

    cosines: HostArray
    bounds: HostArray
    pairs1: list[Any]
    pairs2: list[Any]
    imbalance: float
    dependence: float
    applies: bool


@entry_point
def task_interference(X: Any, y1: Any, y2: Any = None) -> TaskInterference:
    """Return the cosines between two labelings' decision axes, and the bound on each.

    If both labelings have a small directional CDNV, and they are balanced and independent, their
    axes must be nearly orthogonal. A warning says when they are not.

    Parameters
    ----------
    X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
    y1, y2 : array-like of shape (n_samples,)
        Or ``y1`` alone, as the ``Y`` of `~skdircol.MultiLabelClassifier`, to compare each tag with
        each. That bound allows for the tags' shares and correlations, so it always applies.

    Returns
    -------
    TaskInterference

    See Also
    --------
    skdircol.theory.interference_bound : The bound, from gaps and variances.
    skdircol.plotting.TaskInterferenceDisplay : Draw the cosines over checkpoints.

    References
    ----------
    Luthra, Salunkhe and Galanti, *Directional Neural Collapse Explains Few-Shot Transfer in
    Self-Supervised Learning*, arXiv:2603.03530, proposition 4.2.

    Examples
    --------
    >>> from skdircol.datasets import make_multitask_factors
    >>> from skdircol.metrics import task_interference
    >>> data = make_multitask_factors(random_state=0)
    >>> result = task_interference(data.X, data.Y[:, 0], data.Y[:, 1])
    >>> result.applies, bool(result.cosines[0, 0] <= result.bounds[0, 0] < 0.3)
    (True, True)
    """
    table = read_matrix(X)
    if y2 is None and has_tags(y1):
        labelled, names, tags = read_tags(y1, table.shape[0], name="y1")
        cosines, bounds, covariances = tag_axes(table.select(labelled), tags)
        imbalance = float(np.abs(tags.mean(axis=0) - 0.5).max())
        dependence = 2 * float(np.abs(np.triu(covariances, 1)).max())
        axes = names.tolist(), names.tolist()
        return TaskInterference(cosines, bounds, *axes, imbalance, dependence, True)
    classes1, codes1 = read_classes(y1, table.shape[0], name="y1")
    classes2, codes2 = read_classes(y2, table.shape[0], name="y2")
    k1, k2, (n_rows, n_features) = len(classes1), len(classes2), table.shape
    by_axis = 12.0 * (k1 * k2) ** 2 + 32.0 * (k1**3 + k2**3)
    by_class = 40.0 * (k1 + k2) * n_features
    require_memory(
        table.backend,
        by_axis + by_class + 6 * block_bytes(table.backend, n_rows * max(n_features, k1, k2)),
        f"Comparing all axes of the {k1:,} classes in y1 with those of the {k2:,} in y2",
        "Keep the rows of fewer classes.",
    )
    means1, gaps1, variances1 = _axes(table, codes1, k1)
    means2, gaps2, variances2 = _axes(table, codes2, k2)
    inner = move(means1 @ means2.T, HOST)
    (a, b), (c, d) = np.triu_indices(k1, 1), np.triu_indices(k2, 1)
    inner = inner[b] - inner[a]
    lengths = np.outer(gaps1, gaps2)
    cosines = np.abs(inner[:, d] - inner[:, c]) / np.where(lengths > 0, lengths, np.inf)
    return TaskInterference(
        np.minimum(cosines, 1.0),
        interference_bound(gaps1, variances1, k1, gaps2, variances2, k2),
        list(combinations(classes1.tolist(), 2)),
        list(combinations(classes2.tolist(), 2)),
        *_departures(np.bincount(codes1 * k2 + codes2, minlength=k1 * k2).reshape(k1, k2)),
    )


def _axes(table: Table, codes: Indices, n_classes: int) -> tuple[Array, HostArray, HostArray]:
    """Return the centred means, and each pair's gap and largest class variance along its axis."""
    summary = group_means(table, codes, n_classes)
    points, unit = decision_points(summary)
    residuals = Residuals(table, codes, n_classes, summary.means)
    norms, scatters = residuals.reduce(partial(_scatter_of_projections, points), add_sums)
    variances = norms / table.backend.asarray(1.0 * summary.counts)
    i, j = np.triu_indices(n_classes, 1)
    gaps = move(squared_distances(summary, variances, rounding_unit(table)), HOST)[i, j]
    covariances = move(scatters, HOST) * unit**2 / summary.counts[:, None, None]
    along = covariances[:, i, i] + covariances[:, j, j] - 2 * covariances[:, i, j]
    largest = np.maximum(along.max(axis=0), 0) / np.where(gaps > 0, gaps, 1)
    return points * unit, np.sqrt(gaps), largest


def _scatter_of_projections(points: Array, residuals: Residuals) -> tuple[Array, ...]:
    backend, n_classes = residuals.table.backend, residuals.n_groups
    points = move(points, backend, backend.float64)
    norms, scatters = backend.zeros((n_classes,)), backend.zeros((n_classes,) * 3)
    for stack in residuals.stacks(row_width=n_classes, group_width=n_classes**2):
        values = backend.asarray(stack.values, backend.float64)
        projections = values @ points.T
        backend.add_rows(norms, stack.groups, backend.xp.sum(values**2, axis=(1, 2)))
        backend.add_rows(scatters, stack.groups, projections.mT @ projections)
    residuals.rows.require_finite(norms)
    return norms, scatters


def _departures(counts: Indices) -> tuple[float, float, bool]:
    first, second, n_rows = counts.sum(axis=1), counts.sum(axis=0), counts.sum()
    imbalance = max(float(np.abs(m / n_rows - 1 / len(m)).sum() / 2) for m in (first, second))
    dependence = float(np.abs(counts - np.outer(first, second) / n_rows).sum() / (2 * n_rows))
    # Balanced and independent together mean that all cells are equally likely.
    is_chance = stats.chisquare(counts.ravel()).pvalue > _SIGNIFICANCE and counts.all()
    applies = bool(max(imbalance, dependence) < _NEGLIGIBLE or is_chance)
    if not applies:
        warn(
            "The bound does not apply: it needs y1 and y2 to be balanced and independent. Their "
            f"imbalance is {imbalance:.3f} and their dependence {dependence:.3f}. Keep equally "
            "many rows for each combination of labels."
        )
    return imbalance, dependence, applies
