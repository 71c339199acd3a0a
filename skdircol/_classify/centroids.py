"""Scoring rows against centroids."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._blocks.groups import GroupMeans
from .._blocks.products import centred_products
from .._blocks.rows import Rows, Table, needs_float64_range
from ..backends import HOST, Array, HostArray, Indices, backend_of, move

# float32 cannot tell two centroids apart if their squared gap is below this share of the greatest
# squared distance from the origin to a centroid.
_CLOSE = 1e-4
_CENTROIDS_COMPARED = 1024
# Scores within so many units of rounding are tied.
TIE_ROUNDINGS = 16


@dataclass(frozen=True)
class CentroidRule:
    """Centroids about an origin among them, so that no offset of the data enters a product.

    ``extent`` is the greatest squared distance from the origin to a centroid. It is the size of the
    terms that cancel in a score, and so sets its rounding.
    """

    origin: Array
    points: Array
    extent: float
    needs_float64: bool

    @classmethod
    def of(cls, summary: GroupMeans) -> Self:
        """Return the rule for the groups that have rows."""
        backend = backend_of(summary.means)
        with backend.active():
            xp, origin = backend.xp, summary.centre()
            points = backend.take(summary.means, np.flatnonzero(summary.counts)) - origin
            some = points[:: -(-points.shape[0] // _CENTROIDS_COMPARED), :]
            inner = some @ some.T
            lengths = xp.linalg.diagonal(inner)
            extent = float(xp.max(lengths))
            close = lengths[:, None] + lengths[None, :] - 2 * inner <= _CLOSE * extent
            crowded = int(xp.count_nonzero(close)) > some.shape[0]  # each is close to itself
        return cls(origin, points, extent, crowded or needs_float64_range(extent**0.5))

    def scores(self, rows: Rows) -> Iterator[Array]:
        """Yield minus the squared distances, in float64, as their terms cancel near a centroid."""
        rows, xp = replace(rows, in_float64=True), rows.backend.xp
        for scores, norms in centroid_scores(rows, self.origin, self.points, with_norms=True):
            scores -= norms[:, None]
            # Set to zero what is only rounding, as `transform` takes a root that would magnify it.
            yield xp.where(scores > -16 * xp.finfo(scores.dtype).eps * norms[:, None], 0.0, scores)

    def on_host(self, rows: Table) -> HostArray:
        """Return the `scores` of a few local rows."""
        assert isinstance(rows, Rows)
        return np.asarray(move(rows.backend.xp.concat(list(self.scores(rows))), HOST, np.float64))

    def relative_scores(self, rows: Rows) -> Iterator[Array]:
        """Yield the scores plus each row's squared distance to the origin."""
        rows = replace(rows, in_float64=self.needs_float64)
        return (scores for scores, _ in centroid_scores(rows, self.origin, self.points))


def centroid_scores(
    rows: Rows, origin: Array, points: Array, *, with_norms: bool = False
) -> Iterator[tuple[Array, Array]]:
    """Yield blocks of ``2 x·p - |p|²``, which is greatest for the nearest of the points p.

    The rows x are taken about ``origin``, as the points are. Each block comes with ``|x|²`` if
    asked for, and None otherwise.
    """
    backend = rows.backend
    points = move(points, backend, backend.float64)
    shift = -backend.xp.vecdot(points, points)
    return centred_products(rows, origin, 2 * points.T, shift, with_norms=with_norms)


def stacked_scores(rows: Rows, index: Indices, origin: Array, points: Array) -> Array:
    """Return `centroid_scores` for each stack of rows ``index[g]`` against its own ``points[g]``.

    The rows must fit in one block, and the points have its dtype.
    """
    xp, (rounded, remainder) = rows.backend.xp, rows.rounded(origin)
    (block,) = rows.blocks([index.ravel()])
    stacks = xp.reshape(block - rounded, (*index.shape, -1))
    return stacks @ (2 * points.mT) + xp.vecdot(points, 2 * remainder - points)[:, None, :]


def first_best(scores: Array, extent: float) -> tuple[Array, Array]:
    """Return the first column that ties with each row's best score, and that score.

    Discrete features give exact ties, which rounding would break one way here and another there.
    ``extent`` is the size of the terms that cancel in a score.
    """
    xp = backend_of(scores).xp
    rounding = TIE_ROUNDINGS * float(xp.finfo(scores.dtype).eps)
    if xp is not np:
        best = xp.max(scores, axis=1, keepdims=True)
        return xp.argmax(xp.minimum(scores, best - rounding * (abs(best) + extent)), axis=1), best
    # NumPy finds the place of a maximum far faster than its value, and most blocks have no tie.
    first = scores.argmax(axis=1)
    best = scores[np.arange(len(first)), first][:, None]
    is_tied = scores >= best - rounding * (abs(best) + extent)
    return first if np.count_nonzero(is_tied) == len(first) else is_tied.argmax(axis=1), best
