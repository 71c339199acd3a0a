"""From given groups, copies and tight clusters to one group for each row.

Rows of different groups are independent. Whatever leaves out, splits or counts rows goes by these.
"""

from contextlib import nullcontext

import numpy as np

from .._blocks.groups import count_by_code, count_groups, number_parts, ranks_in_groups
from .._blocks.rows import Table
from ..backends import HOST, HostArray, Indices, move
from ..backends._numpy import serial_blas
from .clusters import first_in_cluster
from .copies import Copies

# Real data has a few copies. Up to this share of the rows, they hardly change a count.
TOLERATED_COPIES = 0.05
COUNTED_ONCE = (
    " The rows of a group count once, as do copies and tight clusters. If a class's clusters hold "
    "independent rows, pass groups=np.arange(len(y))."
)
_SCREENED_ROWS, _SCREENED_CLASSES = 192, 16
# The screen looks for this share of pairs within this share of the usual distance.
_CLOSE_PAIRS, _CLOSE = 0.015, 0.4


def find_groups(
    table: Table, codes: Indices, given: Indices | None = None, copies: Copies | None = None
) -> Indices:
    """Number the sets of dependent rows from 0. Copies and clusters are sought within each class.

    A copy or a cluster goes into the ``given`` group of its first row. To join their groups would
    chain all customers who have sent one common message. An id for each row says that there are no
    clusters. Pass the table's ``copies`` if they are known.
    """
    copies, each = copies or Copies.of(table, codes), np.arange(len(codes))
    if copies.by_chance or (given is not None and are_distinct(given)):
        firsts = copies.firsts
    else:
        firsts = first_in_cluster(table, codes, copies, each if given is None else given)
    # By value, so that the numbers do not depend on the order of the rows.
    ids = np.argsort(np.argsort(copies.points[:, 0], kind="stable")) if given is None else given
    return np.unique(ids[firsts], return_inverse=True)[1]


def screened_groups(table: Table, codes: Indices, given: Indices | None = None) -> Indices | None:
    """Return `find_groups` if those matter to a class's mean, and else the given groups.

    The search would take longer than the means do, so a look at a few rows comes first.
    """
    rows = _rows_to_screen(codes, max(16, min(_SCREENED_ROWS, 2**22 // table.shape[1])))
    share = _share_of_close_pairs(move(table.take(rows), HOST), codes[rows]) if len(rows) else 0
    # If each row has one twin, a large class has few close pairs.
    if share == 0 or share < min(_CLOSE_PAIRS, 0.5 / count_by_code(codes).mean()):
        return given
    groups = find_groups(table, codes, given)
    kept_share = 1 - 2 * TOLERATED_COPIES
    is_alike = np.all(count_groups(codes, groups) >= kept_share * count_groups(codes, given))
    return given if is_alike else groups


def squared_weights(
    codes: Indices, n_classes: int, weights: HostArray | None, groups: Indices | None
) -> HostArray:
    """Sum the squared weights of each class's groups, for `effective_sizes`."""
    if groups is None:
        return count_by_code(codes, n_classes, None if weights is None else weights**2)
    parts = number_parts(codes, groups)
    totals = np.bincount(parts, weights)[parts]
    return count_by_code(codes, n_classes, totals if weights is None else weights * totals)


def effective_sizes(counts: HostArray, squares: HostArray) -> HostArray:
    """Return Kish's effective sample sizes: the numbers of groups, if those weigh the same."""
    return np.asarray(np.round(counts * (counts / np.where(squares > 0, squares, 1)), 9))


def independent_rows(
    groups: Indices, given: Indices | None, rows: Indices | None = None
) -> list[Indices]:
    """Return the one or two ways to count rows as i.i.d. A promise must hold for both.

    One row is drawn from each given group. Copies and clusters may be independent, as a common
    message is in real traffic, or may have been made. Nothing tells which, so the second way keeps
    one row of each.
    """
    rows = np.arange(len(groups)) if rows is None else rows
    if given is not None:
        rows = first_of_each(np.random.default_rng(0).permutation(rows), given)
    distinct = first_of_each(rows, groups)
    return [rows] if len(distinct) >= (1 - TOLERATED_COPIES) * len(rows) else [rows, distinct]


def first_of_each(rows: Indices, groups: Indices) -> Indices:
    return np.sort(rows[np.unique(groups[rows], return_index=True)[1]])


def are_distinct(ids: Indices) -> bool:
    return bool(np.bincount(ids).max() == 1)


def _rows_to_screen(codes: Indices, size: int) -> Indices:
    """Return at most so many random rows, of a few classes of every size."""
    if len(codes) <= size:
        return np.flatnonzero(codes >= 0)
    sizes = count_by_code(codes)
    classes = np.argsort(sizes, kind="stable")[np.count_nonzero(sizes < 2) :]
    classes = classes[:: 1 + len(classes) // min(_SCREENED_CLASSES, size // 4)]
    rows = np.random.default_rng(0).permutation(np.flatnonzero(np.isin(codes, classes)))
    return rows[ranks_in_groups(codes[rows]) < size // max(len(classes), 1)]


@np.errstate(all="ignore")  # a later pass reports what is not finite
def _share_of_close_pairs(values: HostArray, codes: Indices) -> float:
    """Return the share among the pairs of one class; 1 if any is a pair of copies."""
    is_pair = (codes[:, None] == codes) & ~np.eye(len(codes), dtype=bool)
    if not is_pair.any():
        return 0.0
    centred = values - values[0]
    centred /= max(centred.max(), -centred.min()) or 1  # so that float32 holds the squares
    # BLAS's threads would go on spinning against those of the next pass.
    with serial_blas() if centred.size > 2**15 else nullcontext():
        inner = centred @ centred.T
    squares = inner.diagonal() + inner.diagonal()[:, None] - 2 * inner
    # A class that is all copies of one row shows no usual distance. In few columns, many are close.
    usual = max(squares[is_pair].mean(), 0.01 * squares.mean())
    limit = usual * (_CLOSE if values.shape[1] >= 8 else 0.01) ** 2
    has_copy = squares[is_pair].min() <= limit / 64
    return 1.0 if has_copy else float(np.mean(squares[is_pair] <= limit))
