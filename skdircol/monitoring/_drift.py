"""Comparing new rows with a reference, without labels."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse

from .._base.entry_point import entry_point
from .._blocks.memory import block_bytes, require_memory
from .._blocks.neighbors import nearest_neighbors
from .._blocks.rows import Rows, Table
from .._dependence.copies import Copies
from .._dependence.groups import first_of_each
from .._input.arguments import Seed, check_count, read_seed
from .._input.containers import column_names
from .._input.matrix import feature_source, read_matrix
from .._kernel.columns import auto_size, dense_width, local_rows
from .._kernel.space import Space
from ..backends import HOST, Array, Indices, Mask, backend_of, move
from ._neighbor_test import NEIGHBORHOODS, neighbor_test

_FEWEST_ROWS = 10


@dataclass(frozen=True, eq=False)
class DriftCheck:
    """What `check_drift` found.

    Attributes
    ----------
    p_value : float
        If both samples come from the same traffic, it is at most α with a probability of at most
        α. It is never below 0.0005.
    rows : ndarray of shape (n_rows,)
        Positions in ``X_new`` of the rows that the reference has least of, best first. None is a
        near copy of another, or of a reference row that was compared, so there may be fewer than
        ``n_rows``. They mean little unless the p-value is small.
    """

    p_value: float
    rows: Indices


@entry_point
def check_drift(
    X_reference: Any, X_new: Any, *, n_rows: int = 20, random_state: Seed = 0
) -> DriftCheck:
    """Test whether new rows come from the traffic of a reference, and name those that do not.

    This is a nearest-neighbour two-sample test, by permutation. It looks for regions where nearly
    all rows are new, as a new topic makes, and for a shift of all rows or of their lengths. Drift
    need not harm a classifier, and a label can change where no row does: `check_errors` tells.

    Near copies count once, so retries raise no alarm, and nor does a change in how often a known
    row comes. Other dependent rows can, such as one customer's burst: pass one row of each.

    Parameters
    ----------
    X_reference : array-like, sparse matrix or Dask array of shape (n_reference, n_features)
        Random rows of the traffic that the model was certified on, and not actively selected ones.
    X_new : array-like, sparse matrix or Dask array of shape (n_new, n_features)
        Each sample needs 10 distinct rows, and a small topic shows only among hundreds. Of more
        than 5,000, so many are drawn; fewer with over 3,300 features.
    n_rows : int, default=20
        How many rows to name.
    random_state : int, Generator, RandomState or None, default=0

    Returns
    -------
    DriftCheck

    See Also
    --------
    check_errors : Test the certificate itself, with labels.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import load_digits
    >>> from sklearn.model_selection import train_test_split
    >>> from skdircol.monitoring import check_drift
    >>> X_old, X_new, y_old, y_new = train_test_split(*load_digits(return_X_y=True), random_state=0)
    >>> check_drift(X_old, X_new).p_value > 0.01
    True
    >>> drift = check_drift(X_old[y_old != 7], X_new, n_rows=5)
    >>> drift.p_value, y_new[drift.rows]
    (0.0005, array([7, 7, 7, 7, 7]))
    """
    check_count("n_rows", n_rows)
    rng = read_seed(random_state)
    reference, new = read_matrix(X_reference, name="X_reference"), read_matrix(X_new, name="X_new")
    _require_same_columns(feature_source(X_reference, reference), feature_source(X_new, new))
    size = min(auto_size(reference), auto_size(new)) // 2
    old_rows, new_rows = (_draw(table.shape[0], size, rng) for table in (reference, new))
    _require_memory(reference.select(old_rows), new.select(new_rows))
    both = _stacked(_read(reference, old_rows), _read(new, new_rows))

    # From here on the rows are in random order, so that nothing depends on their sample.
    order = rng.permutation(both.shape[0])
    is_new = order >= len(old_rows)
    originals = Copies.of(both.select(order), np.zeros(len(order), np.intp)).originals
    _require_distinct_rows(originals, is_new)
    kept = first_of_each(np.arange(len(order)), originals)
    rows = local_rows(both, order[kept])
    points = Space.of(rows, whitening=False, robust=True).points(rows)
    # A point's last coordinate falls as its row's distance from the centre grows.
    nearest, lengths = _nearest(points), move(points[:, -1], HOST)
    in_old, in_new = (np.isin(originals[kept], originals[side]) for side in (~is_new, is_new))
    p_value, evidence = neighbor_test(nearest, lengths, is_new[kept], rng)
    if np.any(in_old & in_new):
        # A row of both samples went with its first copy, which is fair unless one side repeats its
        # rows more, as retries do. So the drift must also show if no copy is counted.
        other, evidence = neighbor_test(nearest, lengths, _dealt_by_lot(in_old, in_new, rng), rng)
        p_value = max(p_value, other)

    best = kept[~in_old][np.argsort(-evidence[~in_old], kind="stable")[:n_rows]]
    return DriftCheck(p_value, new_rows[order[best] - len(old_rows)])


def _dealt_by_lot(in_old: Mask, in_new: Mask, rng: np.random.Generator) -> Mask:
    """Call a row of both samples new about as often as the other rows are."""
    among_others = np.sum(~in_old) / max(np.sum(in_old != in_new), 1)
    chance = min(among_others, in_new.sum() / (in_new.sum() + in_old.sum()))
    return np.asarray(~in_old | (in_new & (rng.random(len(in_new)) < chance)))


def _draw(n_rows: int, size: int, rng: np.random.Generator) -> Indices:
    return np.sort(rng.choice(n_rows, min(size, n_rows), replace=False))


def _read(table: Table, drawn: Indices) -> Rows:
    with table.backend.active():  # the two samples may be on two devices
        rows = replace(local_rows(table, drawn), name=table.name)
        rows.check_values()
    return rows


def _stacked(first: Rows, second: Rows) -> Rows:
    """Join two samples where the first one lives. They stay sparse if both are."""
    if first.is_sparse and second.is_sparse:
        return Rows.of(scipy.sparse.vstack([first.data, second.data], format="csr"))
    backend, parts = first.backend, []
    for rows in first, second:
        dense = rows.take(np.arange(rows.shape[0])) if rows.is_sparse else rows.data
        parts.append(move(dense, backend))
    return Rows.of(backend.xp.concat(parts), backend)


def _nearest(points: Array) -> Indices:
    """Return each point's nearest others, nearest first."""
    backend, k = backend_of(points), min(NEIGHBORHOODS[-1], points.shape[0] - 1)
    nearest = nearest_neighbors(Rows.of(points), k)
    cosines = [backend.xp.vecdot(points, backend.take(points, column)) for column in nearest.T]
    order = np.argsort(-move(backend.xp.stack(cosines, axis=1), HOST), axis=1, kind="stable")
    return np.take_along_axis(nearest, order, axis=1)


def _require_same_columns(reference: Any, new: Any) -> None:
    if reference.shape[1] != new.shape[1]:
        raise ValueError(
            f"X_new has {new.shape[1]:,} features, and X_reference has {reference.shape[1]:,}. "
            "Embed both with the same encoder."
        )
    names = column_names(reference), column_names(new)
    if None not in names and names[0] != names[1]:
        raise ValueError(
            "X_new must have the columns of X_reference, with the same names in the same order."
        )


def _require_distinct_rows(originals: Indices, is_new: Mask) -> None:
    for name, is_own in ("X_reference", ~is_new), ("X_new", is_new):
        n_distinct = len(np.unique(originals[is_own]))
        if n_distinct < _FEWEST_ROWS:
            raise ValueError(
                f"{name} has too few distinct rows to test: {n_distinct}, where at least "
                f"{_FEWEST_ROWS} are needed. Near copies count once. Collect more rows."
            )


def _require_memory(reference: Table, new: Table) -> None:
    n, backend = reference.shape[0] + new.shape[0], reference.backend
    d = min(dense_width(reference) + dense_width(new), new.shape[1])
    n_bytes = 8.0 * 6 * n * d + 12 * block_bytes(backend, n * n)
    require_memory(
        backend, n_bytes, f"Comparing {n:,} rows of {d:,} features", "Reduce the features."
    )
