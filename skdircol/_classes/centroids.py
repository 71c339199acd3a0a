"""The nearest-centroid rule, applied to rows by blocks."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from .._data.groups import GroupMeans
from .._data.products import centred_products
from .._data.rows import Rows, needs_float64_range
from ..backends._base import Array
from ..backends._select import backend_of, move

# Centroids closer than this share of their extent, in squares, are too close for float32 scores.
_CLOSE = 1e-4
_CENTROIDS_COMPARED = 1024


@dataclass(frozen=True)
class CentroidRule:
    """Centroids about an origin among them, so that no offset of the data enters a product."""

    origin: Array
    points: Array
    needs_float64: bool

    @classmethod
    def of(cls, summary: GroupMeans) -> CentroidRule:
        """Return the rule for the groups that have rows."""
        backend, origin = backend_of(summary.means), summary.centre()
        xp = backend.xp
        points = backend.take(summary.means, np.flatnonzero(summary.counts)) - origin
        some = points[:: -(-points.shape[0] // _CENTROIDS_COMPARED), :]
        inner = some @ some.T
        lengths = xp.linalg.diagonal(inner)
        extent = float(xp.max(lengths))
        close = lengths[:, None] + lengths[None, :] - 2 * inner <= _CLOSE * extent
        crowded = int(xp.count_nonzero(close)) > some.shape[0]
        return cls(origin, points, crowded or needs_float64_range(extent**0.5))

    def nearest(self, rows: Rows) -> Array:
        """Return the index of each row's nearest centroid, on the backend; ties go to the first."""
        xp, winners, checks = rows.backend.xp, [], []
        for scores, _ in self._scores(rows, self.needs_float64, with_norms=False):
            winners.append(xp.argmax(scores, axis=1))
            checks.append(xp.max(xp.abs(scores[:, 0])))
        rows.require_finite(xp.stack(checks))
        return xp.concat(winners)

    def squared_distances(self, rows: Rows) -> Iterator[Array]:
        """Yield blocks of squared distances, in float64, as they cancel near a centroid."""
        for scores, norms in self._scores(rows, True, with_norms=True):
            distances = norms[:, None] - 2 * scores
            yield rows.backend.xp.where(distances < 0, 0.0, distances)

    def margins(self, rows: Rows) -> Iterator[Array]:
        """Yield blocks of the squared distance to the first centroid less that to the second."""
        for scores, _ in self._scores(rows, self.needs_float64, with_norms=False):
            yield 2 * (scores[:, 1:2] - scores[:, :1])

    def _scores(
        self, rows: Rows, in_float64: bool, *, with_norms: bool
    ) -> Iterator[tuple[Array, Array]]:
        rows = replace(rows, in_float64=in_float64)
        return centroid_scores(rows, self.origin, self.points, with_norms=with_norms)


def centroid_scores(
    rows: Rows, origin: Array, points: Array, *, with_norms: bool = False
) -> Iterator[tuple[Array, Array]]:
    """Yield blocks of ``x·p - |p|²/2``, which is greatest for the nearest of the points p.

    The rows x are taken about ``origin``, as the points are. Each block comes with ``|x|²`` if
    asked for, and None otherwise.
    """
    backend = rows.backend
    points = move(points, backend, backend.float64)
    halves = backend.xp.vecdot(points, points) / 2
    for scores, norms in centred_products(rows, origin, points.T, with_norms=with_norms):
        scores -= backend.asarray(halves, scores.dtype)
        yield scores, norms
