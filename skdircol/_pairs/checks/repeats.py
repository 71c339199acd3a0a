"""Finding the pairs that depend on earlier ones, such as copies and jittered replicates."""

from collections.abc import Sequence

import numpy as np

from ..._blocks.groups import number_parts, ranks_in_groups
from ..._blocks.products import project_on_host
from ..._blocks.rows import Rows, Table
from ..._dependence.copies import Copies
from ..._dependence.groups import find_groups
from ..._input.labels import read_ids
from ...backends import HostArray, Indices, Mask
from ..solving.selection import MIN_PAIRS_TO_SEARCH
from ..views.pairs import Pairs
from .diagnostics import PairSample, listed_pairs

# The differences between views are compared in so many random directions.
_N_DIRECTIONS = 32
# Up to so many pairs for each column, reading all of them costs little next to the search.
_FEW_PAIRS_PER_COLUMN = 4
# A larger cluster is a class or a type of cell, not one instance. Only equal pairs repeat there.
_MOST_REPLICATES = 20


def find_repeated_pairs(pairs: Pairs, sample: PairSample) -> Mask:
    """Mark the rows of each pair that repeats an earlier one in both views, in either order.

    The difference between its views must repeat too. What views share cancels there, so the pairs
    of a tight class do not count.
    """
    is_repeat = np.zeros(len(pairs.groups), bool)
    if len(sample.first) < MIN_PAIRS_TO_SEARCH:
        return is_repeat
    left, right = listed_pairs(pairs, all_of_them=True)
    n, d = len(left), pairs.n_features
    if n > _FEW_PAIRS_PER_COLUMN * d and _group_differences(sample.first - sample.second) is None:
        return is_repeat
    views = pairs.tables[0].select(left), pairs.tables[-1].select(right)
    directions = np.random.default_rng(0).standard_normal((d, _N_DIRECTIONS))
    first, second = (project_on_host(view, sample.first[0], directions) for view in views)
    if (of_differences := _group_differences(first - second)) is None:
        return is_repeat
    of_views = np.sort(_group_views(views, np.zeros(n, np.intp)), axis=0)
    sizes = np.bincount(of_views.ravel())[of_views].max(axis=0)
    # Where most clusters are large, the small ones are rare types, or the fringes of large ones.
    is_type = np.maximum(sizes, np.median(sizes)) > _MOST_REPLICATES
    keys = np.column_stack([*of_views, of_differences, is_type * _group_equal(first + second)])
    repeats = ranks_in_groups(read_ids(keys, n, "pairs")) > 0
    is_repeat[left[repeats]] = is_repeat[right[repeats]] = True
    return is_repeat


def find_repeated_views(pairs: Pairs, batches: Indices) -> Mask:
    """Mark the rows that depend on a view of an earlier instance, or copy one of their own."""
    groups, n_rows = _group_views(pairs.tables, batches), len(batches)
    instances = np.where(pairs.groups < 0, n_rows, pairs.groups)
    owners = np.full(groups.max() + 1, n_rows)
    np.minimum.at(owners, groups, np.broadcast_to(instances, groups.shape))
    is_repeat = np.any(owners[groups] != instances, axis=0)
    if len(pairs.tables) == 1:
        # An instance's views are meant to be alike, so only copies count, and not if all are.
        originals = Copies.of(pairs.tables[0], batches).firsts
        is_copy = ranks_in_groups(number_parts(instances, originals)) > 0
        is_repeat |= is_copy & (np.bincount(instances, ~is_copy)[instances] > 1)
    return np.asarray(is_repeat)


def _group_views(views: Sequence[Table], codes: Indices) -> Indices:
    """Return the groups of each view's rows. A copy of a row of the other view has its group."""
    copies = Copies.of(views[0], codes)
    first = find_groups(views[0], codes, copies=copies)
    groups = np.stack([first, *(find_groups(view, codes) + len(codes) for view in views[1:])])
    if len(views) == 2 and not copies.by_chance:
        left, right = copies.copies_among(Copies.of(views[1], codes, copies.origin))
        names = np.arange(groups.size)
        names[groups[1, right]] = groups[0, left]
        groups = names[groups]
    return groups


def _group_differences(differences: HostArray) -> Indices | None:
    """Group the differences between views, whatever their sign. None if all are independent."""
    groups = find_groups(Rows.of(np.abs(differences)), np.zeros(len(differences), np.intp))
    return None if groups.max() + 1 == len(groups) else groups


def _group_equal(rows: HostArray) -> Indices:
    """Give one number to rows that are equal but for the rounding of their projection."""
    order = np.argsort(rows[:, 0])
    is_new = np.any(np.abs(np.diff(rows[order], axis=0)) > 1e-4 * rows.std(axis=0), axis=1)
    return np.cumsum(np.append(True, is_new))[np.argsort(order)]
