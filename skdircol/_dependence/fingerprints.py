"""What a model keeps to recognise its training rows, even if they were embedded again."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy import stats

from .._blocks.products import centred_products
from .._blocks.records import ON_HOST, stored
from .._blocks.rows import Rows, Table, concat_parts
from ..backends import HOST, HostArray, move
from .copies import Copies, cell_hashes, points_of

_MOST_ROWS = 256
# Real data has a few repeated rows, so a smaller overlap with the training rows draws no warning.
_TOLERATED_OVERLAP = 0.05


@stored
@dataclass(frozen=True)
class Fingerprints:
    """The `cell_hashes` of some rows, in cells of the given side. They hold no row."""

    origin: HostArray = field(metadata=ON_HOST)
    side: float
    hashes: HostArray

    @classmethod
    def of(cls, copies: Copies, most_rows: int = _MOST_ROWS) -> Self:
        rows, n_copies = np.unique(copies.originals, return_counts=True)
        if copies.by_chance:
            # A match reveals a training row only if that row is rare, and most rows are.
            rows = rows[(n_copies == 1) & (2 * len(rows) > len(copies.originals))]
        rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), most_rows), dtype=np.intp)]
        side = copies.resolution
        return cls(copies.origin, side, cell_hashes(copies.points[rows] / side))

    def __len__(self) -> int:
        return int(self.hashes.shape[1])

    def count_in(self, table: Table) -> int:
        """Return how many of these rows have a copy in the table."""
        parts = np.array_split(points_of(table, self.origin), 1 + table.shape[0] // 4096)
        hashes = np.hstack([cell_hashes(points / self.side) for points in parts])
        return int(np.any(list(map(np.isin, self.hashes, hashes)), axis=0).sum())


@stored
@dataclass(frozen=True)
class ExactFingerprints:
    """What skdircol 0.2 kept. They recognise exact copies only."""

    hashes: HostArray

    def __len__(self) -> int:
        return len(self.hashes)

    def count_in(self, table: Table) -> int:
        hashes = concat_parts(table, _exact_hashes)
        return int(np.isin(self.hashes, hashes).sum())


def count_overlap(
    fingerprints: Fingerprints | ExactFingerprints, n_fitted: int, table: Table
) -> int:
    """Return about how many of the table's rows were fitted on, or 0 if too few to matter."""
    if len(fingerprints) == 0:
        return 0
    n_matches, n_rows = fingerprints.count_in(table), table.shape[0]
    if n_matches > 2:
        n_matches -= _matches_by_chance(table, len(fingerprints))
    # Only some training rows have a fingerprint, so the overlap is an estimate.
    n_shared = n_matches / len(fingerprints) * n_fitted
    matters = n_matches > 2 and n_shared > _TOLERATED_OVERLAP * min(n_rows, n_fitted)
    return min(round(n_shared), n_rows) if matters else 0


def _matches_by_chance(table: Table, n_fingerprints: int) -> int:
    """Return how many new rows may have a copy in the table, if its rows repeat by chance.

    A new row finds a copy about as often as the table's own rows do.
    """
    copies = Copies.of(table, np.zeros(table.shape[0], np.intp))
    share = np.mean(np.bincount(copies.originals)[copies.originals] > 1) * copies.by_chance
    return int(stats.binom.isf(0.01, n_fingerprints, share))


def _exact_hashes(rows: Rows) -> HostArray:
    directions = np.random.RandomState(0).uniform(1, 2, (rows.shape[1], 2))
    blocks = centred_products(replace(rows, in_float64=True), np.zeros(rows.shape[1]), directions)
    products = move(rows.backend.xp.concat([block for block, _ in blocks]), HOST, np.float64)
    # The last 12 bits depend on the order of a sum, so round them off. Adding 0 turns -0 into 0.
    bits = ((products + 0.0).view(np.uint64) + np.uint64(2**11)) >> np.uint64(12)
    return np.asarray(bits[:, 0] * np.uint64(0x9E3779B97F4A7C15) + bits[:, 1])
