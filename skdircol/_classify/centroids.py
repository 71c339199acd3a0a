"""Scoring rows against centroids."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._blocks.copies import first_copies
from .._blocks.groups import GroupMeans
from .._blocks.products import centred_products
from .._blocks.rows import Rows, needs_float64_range
from .._classes.sample import RowSample
from ..backends import HOST, Array, Indices, backend_of, move
from .calibration import LeftOutScores

# float32 cannot tell two centroids apart if their squared gap is below this share of the greatest
# squared distance from the origin to a centroid.
_CLOSE = 1e-4
_CENTROIDS_COMPARED = 1024


@dataclass(frozen=True)
class CentroidRule:
    """Centroids about an origin among them, so that no offset of the data enters a product."""

    origin: Array
    points: Array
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
        return cls(origin, points, crowded or needs_float64_range(extent**0.5))

    def scores(self, rows: Rows) -> Iterator[Array]:
        """Yield minus the squared distances, in float64, as their terms cancel near a centroid."""
        rows, xp = replace(rows, in_float64=True), rows.backend.xp
        for halves, norms in centroid_scores(rows, self.origin, self.points, with_norms=True):
            scores = 2 * halves - norms[:, None]
            # Set to zero what is only rounding, as `transform` takes a root that would magnify it.
            yield xp.where(scores > -16 * xp.finfo(scores.dtype).eps * norms[:, None], 0.0, scores)

    def relative_scores(self, rows: Rows) -> Iterator[Array]:
        """Yield the scores plus each row's squared distance to the origin."""
        rows = replace(rows, in_float64=self.needs_float64)
        for scores, _ in centroid_scores(rows, self.origin, self.points):
            scores *= 2
            yield scores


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


def stacked_scores(rows: Rows, index: Indices, origin: Array, points: Array) -> Array:
    """Return `centroid_scores` for each stack of rows ``index[g]`` against its own ``points[g]``.

    The rows must fit in one block, and the points have its dtype.
    """
    xp, (rounded, remainder) = rows.backend.xp, rows.rounded(origin)
    (block,) = rows.blocks([index.ravel()])
    stacks = xp.reshape(block - rounded, (*index.shape, -1))
    return stacks @ points.mT + xp.vecdot(points, remainder - points / 2)[:, None, :]


def left_out_scores(
    rule: CentroidRule, summary: GroupMeans, sample: RowSample, hashes: Array
) -> LeftOutScores:
    """Score each sampled row against the centroids without it, and without its copies.

    ``hashes`` are the rows' fingerprints. Classes are numbered among those that have rows.
    """
    copies = first_copies(hashes, sample.codes)
    distinct = np.flatnonzero(copies == np.arange(len(copies)))
    weights, codes = np.bincount(copies, sample.weights)[distinct], sample.codes[distinct]
    shares = weights / summary.counts[codes]
    codes = (np.cumsum(summary.counts > 0) - 1)[codes]
    rows = Rows.of(sample.rows).select(distinct)
    scores = move(rows.backend.xp.concat(list(rule.scores(rows))), HOST, np.float64)
    # A row that is nearly all of its class leaves too little to be scored against.
    can_leave = shares < 0.999
    weights, shares = weights * can_leave, shares * can_leave
    own = np.arange(len(codes)), codes
    # Without a row that has this share of its class, the centroid is 1 / (1 - share) times as far.
    distances = -scores[own] / (1 - shares) ** 2
    # A centroid of n - 1 rows is also noisier than one of n. For a class of variance v, that adds
    # v / (n (n - 1)) to the squared distance, which new rows will not see, so take it off.
    totals = np.bincount(codes, weights)
    variances = np.bincount(codes, weights * distances * (1 - shares)) / np.where(totals, totals, 1)
    scores[own] = variances[codes] * shares**2 / (1 - shares) - distances
    return LeftOutScores(scores, codes, weights)
