"""Where the within-class variance lies: along the decision axis, or off it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._base.entry_point import entry_point
from .._blocks.groups import Residuals, group_means
from .._blocks.memory import block_bytes, require_memory
from .._blocks.rows import Rows, rounding_unit
from .._classes.moments import squared_distances
from .._input.arguments import Seed, check_count, read_seed
from .._input.labels import by_first_appearance, format_labels, read_classes
from .._input.matrix import read_local_matrix
from ..backends import HOST, Array, HostArray, Indices, move


@dataclass(frozen=True)
class VarianceDecomposition:
    """A pair's pooled within-class variance, split up and averaged over pairs.

    Attributes
    ----------
    along_axis : float
        The variance along the decision axis.
    top_orthogonal : dict of int to float
        For each k, the variance in the top k directions orthogonal to the axis.
    orthogonal : float
        The variance in all orthogonal directions.
    total : float
        ``along_axis + orthogonal``.
    pairs : list of tuple
        The labels of the pairs that were averaged.

    See Also
    --------
    variance_decomposition : The function that returns one.
    """

    along_axis: float
    top_orthogonal: dict[int, float]
    orthogonal: float
    total: float
    pairs: list[tuple[Any, Any]]


@entry_point
def variance_decomposition(
    X: Any,
    y: Any,
    *,
    top_k: Iterable[int] = (1, 10, 100),
    n_pairs: int = 20,
    random_state: Seed = 0,
) -> VarianceDecomposition:
    """Split the within-class variance of class pairs into the decision axis and the rest.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
    y : array-like of shape (n_samples,)
        A class of one row is left out, as its spread is unknown.
    top_k : sequence of int, default=(1, 10, 100)
        Numbers of leading orthogonal directions to report.
    n_pairs : int, default=20
        Random pairs of classes to average; all pairs if there are no more than this.
    random_state : int, Generator, RandomState or None, default=0

    Returns
    -------
    VarianceDecomposition

    See Also
    --------
    directional_cdnv : The variance along the axes, over the squared gaps.
    skdircol.plotting.VarianceDecompositionDisplay : Draw the parts over checkpoints.

    References
    ----------
    Luthra, Salunkhe and Galanti, *Directional Neural Collapse Explains Few-Shot Transfer in
    Self-Supervised Learning*, arXiv:2603.03530, figure 4.

    Examples
    --------
    >>> from skdircol.metrics import variance_decomposition
    >>> result = variance_decomposition([[-1, -9], [1, 9], [9, -9], [11, 9]], [0, 0, 1, 1])
    >>> round(result.along_axis, 6), round(result.orthogonal, 6)
    (1.0, 81.0)
    """
    top_k = list(top_k) if isinstance(top_k, Iterable) else [top_k]
    for k in top_k:
        check_count("Each of top_k", k)
    check_count("n_pairs", n_pairs)
    rows = read_local_matrix(X, "variance_decomposition")
    classes, codes = read_classes(y, rows.shape[0])
    rows.check_values()
    has_spread = np.bincount(codes) > 1
    if has_spread.sum() < 2:
        raise ValueError(
            f"Classes {format_labels(classes[~has_spread])} of y have one row, so their spread is "
            "unknown. It takes 2 classes of at least 2 rows each."
        )
    pairs = _some_pairs(codes[has_spread[codes]], n_pairs, read_seed(random_state))
    parts = np.mean([_split(rows, codes, pair, classes[pair], top_k) for pair in pairs], axis=0)
    total, along_axis, orthogonal, *tops = parts.tolist()
    labels = [(first, second) for first, second in classes[pairs].tolist()]
    top_orthogonal = dict(zip(top_k, tops, strict=True))
    return VarianceDecomposition(along_axis, top_orthogonal, orthogonal, total, labels)


def _some_pairs(codes: Indices, n_pairs: int, rng: np.random.Generator) -> Indices:
    # Numbered by first appearance, so that the names of the labels do not matter.
    by_appearance, _ = by_first_appearance(codes)
    starts = np.cumsum(np.arange(len(by_appearance)))
    numbers = rng.choice(starts[-1], min(n_pairs, starts[-1]), replace=False)
    later = np.searchsorted(starts, numbers, side="right")
    pairs = by_appearance[np.stack([numbers - starts[later - 1], later], axis=1)]
    return np.unique(np.sort(pairs, axis=1), axis=0)


def _split(
    rows: Rows, codes: Indices, pair: Indices, labels: HostArray, top_k: list[int]
) -> list[float]:
    """Return the total, the variance along the axis and off it, and that in the top directions."""
    members = np.flatnonzero(np.isin(codes, pair))
    rows, sides = rows.select(members), (codes[members] == pair[1]).astype(np.intp)
    backend, xp, (n, d) = rows.backend, rows.backend.xp, rows.shape
    job = f"The covariance of {n:,} rows and {d:,} features"
    n_bytes = 32.0 * d * min(n, d) + 6 * block_bytes(backend, n * d)
    require_memory(backend, n_bytes, job, "Pass fewer rows.")
    summary = group_means(rows, sides, 2)
    axis = summary.means[1, :] - summary.means[0, :]
    axis = axis / (float(xp.linalg.vector_norm(axis)) or 1.0)
    total, along = backend.zeros(()), backend.zeros(())
    off_axis: list[Array] = []
    for stack in Residuals(rows, sides, 2, summary.means).stacks():
        residuals = backend.asarray(xp.reshape(stack.values, (-1, d)), backend.float64)
        projections = residuals @ axis
        total, along = total + xp.sum(residuals**2), along + projections @ projections
        off = residuals - projections[:, None] * axis[None, :]
        # The smaller of the two Gram matrices has the same spectrum.
        off_axis = [sum(off_axis) + backend.gram(off)] if n > d else [*off_axis, off]
    rows.require_finite(total)
    variances = backend.zeros((2,)) + total / n
    if float(squared_distances(summary, variances, rounding_unit(rows))[0, 1]) == 0:
        raise ValueError(
            f"Classes {format_labels(labels)} of y have one mean, so they have no decision axis."
        )
    scatter = off_axis[0] if n > d else backend.gram(xp.concat(off_axis).T)
    values, _ = backend.top_eigenpairs(scatter, min(max(top_k, default=1), n, d))
    spectrum = np.maximum(move(values, HOST), 0)
    sums = [total, along, xp.linalg.trace(scatter), *(spectrum[:k].sum() for k in top_k)]
    return [float(value) / n for value in sums]
