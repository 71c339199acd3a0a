"""A bounded sample of each class's rows that does not depend on how they were cut into batches."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from .._blocks.groups import count_by_code, evenly_spread, ranks_in_groups, rows_by_code
from .._blocks.records import ON_HOST, stored
from .._blocks.rows import Table
from ..backends import Array, HostArray, Indices, backend_of, move


@stored
@dataclass(frozen=True)
class RowSample:
    """Some rows of each class, in order of class and then of priority.

    A row's priority depends only on its rank within its class, and the lowest are kept. So every
    split into batches gives the same sample. ``n_seen`` counts each class's rows, kept or not.
    """

    rows: Array
    codes: Indices
    priorities: HostArray = field(metadata=ON_HOST)
    weights: HostArray = field(metadata=ON_HOST)
    n_seen: Indices

    @classmethod
    def of(
        cls,
        table: Table,
        codes: Indices,
        weights: HostArray | None,
        n_classes: int,
        size: int,
        earlier: RowSample | None = None,
    ) -> RowSample:
        """Sample at most ``size`` of these rows and the earlier ones. Code -1 leaves a row out."""
        n_earlier = np.zeros(n_classes, np.intp) if earlier is None else earlier.n_seen
        chosen, priorities = choose_rows(codes, size, n_earlier)
        weights = np.ones(len(chosen)) if weights is None else weights[chosen]
        n_seen = n_earlier + count_by_code(codes, n_classes)
        new = cls(table.take(chosen), codes[chosen], priorities, weights, n_seen)
        if earlier is None:
            return new
        xp = table.backend.xp
        both = cls(
            xp.concat([move(earlier.rows, table.backend), new.rows]),
            np.append(earlier.codes, new.codes),
            np.append(earlier.priorities, new.priorities),
            np.append(earlier.weights, new.weights),
            new.n_seen,
        )
        return both.first(size)

    def first(self, size: int) -> RowSample:
        """Return the sample that a smaller ``size`` would have given."""
        return self._subset(_in_turns(self.codes, self.priorities, size), self.codes, self.n_seen)

    def select(self, classes: Indices) -> RowSample:
        """Return the given classes, numbered in that order; -1 gives a new, empty one."""
        renumbered = np.full(len(self.n_seen) + 1, -1)
        renumbered[classes] = np.arange(len(classes))
        codes = renumbered[self.codes]
        return self._subset(np.flatnonzero(codes >= 0), codes, np.append(self.n_seen, 0)[classes])

    def _subset(self, kept: Indices, codes: Indices, n_seen: Indices) -> RowSample:
        rows = backend_of(self.rows).take(self.rows, kept)
        return RowSample(rows, codes[kept], self.priorities[kept], self.weights[kept], n_seen)


def choose_rows(codes: Indices, size: int, n_earlier: Indices) -> tuple[Indices, HostArray]:
    """Return at most ``size`` rows, shared among the classes evenly, and their priorities.

    ``n_earlier`` counts each class's rows in earlier batches. Code -1 is never chosen.
    """
    order, starts, sizes = rows_by_code(codes)
    order = order[starts[0] :]
    ranks = np.arange(len(order)) - np.repeat(starts - starts[0], sizes)
    priorities = evenly_spread(ranks + n_earlier[codes[order]])
    if len(order) > 4 * size:
        # Skip the rows that cannot be among a class's lowest priorities, to sort fewer. Among n
        # priorities no gap is wider than 2 / n, so the k lowest are below 2k / n.
        is_low = priorities * np.repeat(sizes, sizes) <= 2 * _most_per_class(sizes, size)
        order, priorities = order[is_low], priorities[is_low]
    kept = _in_turns(codes[order], priorities, size)
    return order[kept], priorities[kept]


def _most_per_class(sizes: Indices, size: int) -> float:
    """Bound how many rows one class gets: small classes give all, and the others share the rest."""
    rising = np.sort(sizes)
    n_taken = np.cumsum(rising) + rising * np.arange(len(sizes))[::-1]
    n_small = int(np.searchsorted(n_taken, size))
    return float((size - rising[:n_small].sum()) / (len(sizes) - n_small) + 2)


def _in_turns(codes: Indices, priorities: HostArray, size: int) -> Indices:
    """Let the classes take turns at picking their next row, until ``size`` are picked."""
    order = np.lexsort((priorities, codes))
    if len(order) <= size:
        return order
    turns = ranks_in_groups(codes[order])
    return order[np.sort(np.argsort(turns, kind="stable")[:size])]
