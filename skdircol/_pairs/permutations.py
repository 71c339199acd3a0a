"""The permutation test: one half of the pairs is fitted, and the other is paired at random.

See doc/theory.rst. Each row of Z is one view. ``instances`` numbers what the rows show, and rows
change places only within one of the ``strata``.
"""

from dataclasses import replace

import numpy as np

from .._blocks.groups import group_means, ranks_in_groups, sums_by_group
from .._blocks.rows import Rows, Table
from ..backends import HostArray, Indices, Mask
from .views.pairs import Pairs, fold_of

# A component that is this much shorter without the earlier ones holds only their rounding.
_LEAST_NEW = 1e-4
# Equal statistics may differ by this much, as their sums run in another order.
_ROUNDING = 1e-9
# Instances go to a half in runs of up to this many, so that few neighbours in time are parted.
_LONGEST_RUN = 8


def alignments_and_p_values(
    Z: HostArray, instances: Indices, strata: Indices, n_permutations: int, rng: np.random.Generator
) -> tuple[HostArray, HostArray]:
    """Test the columns in order, with the family-wise error controlled by step-down max-T."""
    order = np.argsort(strata, kind="stable")
    Z, instances, strata = _new_parts(Z, strata)[order], instances[order], strata[order]
    powers, n_partners = np.hstack([Z, Z**2, Z**4]), np.bincount(instances) - 1
    alignments, observed = _statistics(powers, instances, n_partners)
    n_as_large = np.zeros(Z.shape[1])
    for _ in range(n_permutations):
        shuffled = instances[np.argsort(strata + rng.random(len(strata)))]
        _, by_chance = _statistics(powers, shuffled, n_partners)
        largest_from_here_on = np.maximum.accumulate(by_chance[::-1])[::-1]
        n_as_large += largest_from_here_on >= observed - _ROUNDING
    return alignments, np.maximum.accumulate((1 + n_as_large) / (1 + n_permutations))


def _new_parts(Z: HostArray, strata: Indices) -> HostArray:
    """Regress the strata's means and the earlier columns out of each column, at unit length."""
    means = group_means(Rows.of(Z), strata, int(strata.max()) + 1).means
    basis, triangle = np.linalg.qr(Z - means[strata])
    rank = basis.shape[1]
    is_new = np.abs(triangle.diagonal()) > _LEAST_NEW * np.linalg.norm(Z[:, :rank], axis=0)
    return np.pad(basis * is_new, [(0, 0), (0, Z.shape[1] - rank)])


def _statistics(
    powers: HostArray, instances: Indices, n_partners: Indices
) -> tuple[HostArray, HostArray]:
    """Return each column's alignment, and that over its standard error."""
    sums, squares, fourths = np.hsplit(sums_by_group(powers, instances, len(n_partners)), 3)
    alignments = (1 / n_partners) @ (sums**2 - squares)
    # Views that share only how noisy they are would pass a test of the plain alignment too often.
    variances = (2 / n_partners**2) @ (squares**2 - fourths)
    return alignments, alignments / np.sqrt(np.maximum(variances, _ROUNDING**2))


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
