"""Preparing pairs for a test: one half to fit on, and another that is independent of it."""

from dataclasses import replace

import numpy as np

from .._base.ties import TOLERATED_COPIES
from .._blocks.groups import group_means, ranks_in_groups
from .._blocks.memory import require_memory
from .._blocks.rows import Rows, Table, count_bytes
from .._dependence.copies import Copies
from .._input.warn import warn
from ..backends import Indices, Mask
from .views.pairs import Pairs, fold_of

# Things go to a half in runs of up to this many, so that few neighbours in time are parted.
_LONGEST_RUN = 8


def find_repeats(pairs: Pairs, batches: Indices) -> Mask:
    """Mark the rows that repeat a view of an earlier thing, in either place of a pair."""
    first = Copies.of(pairs.tables[0], batches)
    is_repeat = pairs.groups[first.groups] != pairs.groups
    if len(pairs.tables) == 2:
        second = Copies.of(pairs.tables[1], batches, first.origin)
        is_repeat |= second.groups != pairs.groups
        if not first.by_chance:
            left, right = first.copies_among(second)
            is_repeat[np.maximum(left, right)[left != right]] = True
    if is_repeat.mean() > TOLERATED_COPIES:
        warn(
            f"{is_repeat.sum():,} of {len(batches):,} rows repeat a view of another pair, and are "
            "left out of the test. If several pairs show one thing, give each view once, with "
            "pair_ids."
        )
    return np.asarray(is_repeat)


def centred_by_batch(pairs: Pairs, batches: Indices) -> Pairs:
    """Subtract each batch's mean from each view, so that no component is spent on the offsets."""
    return replace(pairs, tables=tuple(_centred(table, batches) for table in pairs.tables))


def find_held_out(things: Indices, batches: Indices) -> Mask:
    """Mark the rows of about half the things of each batch. -1 is no thing, and in no half."""
    numbers, first_rows = np.unique(things, return_index=True)
    of_things = batches[first_rows[numbers >= 0]]
    # Runs of at least 2 leave a thing another to change places with, even in a small batch.
    lengths = np.clip(np.bincount(of_things) // 10, 2, _LONGEST_RUN)[of_things]
    runs = ranks_in_groups(of_things) // lengths
    # Each two runs are split. Which goes first varies, so that no layout of plates can match them.
    halves = (runs + fold_of(of_things + runs // 2, 2)) % 2
    is_held_out = np.asarray(np.append(halves, 0)[things] == 1)
    cells = np.unique(np.stack([batches, things])[:, is_held_out], axis=1)
    if np.count_nonzero(halves == 0) < 2 or cells.shape[1] == len(np.unique(cells[0])):
        raise ValueError(
            f"Too few distinct things to test: {len(halves):,}. Half of them are fitted, and the "
            "others must change places, so it takes at least 4. With batch_ids, a batch must hold "
            "several."
        )
    return is_held_out


def _centred(table: Table, batches: Indices) -> Rows:
    require_memory(
        table.backend,
        3 * count_bytes(table, table.shape[0] * table.shape[1]),
        f"A dense copy of {table.name}, less its batches' means,",
        "Keep fewer rows, or reduce the columns first, as with TruncatedSVD.",
    )
    means = group_means(table, batches, int(batches.max()) + 1).means
    values = table.take(np.arange(len(batches)))
    offsets = table.backend.take(table.backend.asarray(means, values.dtype), batches)
    return Rows.of(values - offsets, name=table.name).with_safe_precision()
