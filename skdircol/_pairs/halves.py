"""Preparing pairs for a test: one half to fit on, and another that is independent of it."""

from dataclasses import replace

import numpy as np

from .._blocks.groups import group_means, ranks_in_groups
from .._blocks.rows import Rows, Table
from ..backends import Indices, Mask
from .views.pairs import Pairs, fold_of

# Instances go to a half in runs of up to this many, so that few neighbours in time are parted.
_LONGEST_RUN = 8


def centred_by_batch(pairs: Pairs, batches: Indices) -> Pairs:
    """Subtract each batch's mean from each view, so that no component is spent on the offsets."""
    return replace(pairs, tables=tuple(_centred(table, batches) for table in pairs.tables))


def find_held_out(instances: Indices, batches: Indices) -> Mask:
    """Mark the rows of about half the instances of each batch. Those of -1 are in no half."""
    numbers, first_rows = np.unique(instances, return_index=True)
    of_instances = batches[first_rows[numbers >= 0]]
    # Runs of at least 2 leave an instance another to change places with, even in a small batch.
    lengths = np.clip(np.bincount(of_instances) // 10, 2, _LONGEST_RUN)[of_instances]
    runs = ranks_in_groups(of_instances) // lengths
    # Each two runs are split. Which goes first varies, so that no layout of plates can match them.
    halves = (runs + fold_of(of_instances + runs // 2, 2)) % 2
    is_held_out = np.asarray(np.append(halves, 0)[instances] == 1)
    cells = np.unique(np.stack([batches, instances])[:, is_held_out], axis=1)
    if np.count_nonzero(halves == 0) < 2 or cells.shape[1] == len(np.unique(cells[0])):
        raise ValueError(
            f"Too few independent pairs to test: {len(halves):,}. Half of them are fitted, and the "
            "others must change places, so it takes at least 4. With batch_ids, a batch must hold "
            "several."
        )
    return is_held_out


def _centred(table: Table, batches: Indices) -> Rows:
    means = group_means(table, batches, int(batches.max()) + 1).means
    values = table.take(np.arange(len(batches)))
    offsets = table.backend.take(table.backend.asarray(means, values.dtype), batches)
    return Rows.of(values - offsets, name=table.name).with_safe_precision()
