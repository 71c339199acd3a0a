"""Finding the rows that lie far from all others, for ``robust=True``.

A row is judged by two distances from the bulk: within its leading axes, in units of their spread,
and away from those axes. The second finds a faulty row that a strong background would hide.
"""

from functools import partial

import numpy as np

from .._blocks.products import centred_products
from .._blocks.rows import Rows
from ..backends import HOST, HostArray, Indices, Mask, move
from .diagnostics import leading_axes, read_on_host, sample_size
from .views import Pairs

# An outlier's distance exceeds the median by so many robust standard deviations, and this factor.
_DEVIATIONS, _FACTOR = 6.0, 2.0
# The bulk is this share of a sample of the rows: those nearest to the median.
_BULK = 0.75


def find_outliers(pairs: Pairs) -> Mask:
    """Mark the rows at which any view lies far from the bulk. Their groups play no part."""
    is_outlier = np.zeros(len(pairs.groups), bool)
    for table in pairs.tables:
        n, d = table.shape
        sample = read_on_host(table, np.arange(0, n, -(-n // max(32, sample_size(d)))))
        if not np.all(np.isfinite(sample)):
            break  # The pass over the rows reports it.
        measure = partial(_distances, *_bulk_of(sample))
        distances = table.reduce(measure, lambda first, second: np.vstack([first, second]))
        median = np.median(distances, axis=0)
        deviation = 1.4826 * np.median(np.abs(distances - median), axis=0)
        limit = np.maximum(median + _DEVIATIONS * deviation, _FACTOR * median)
        is_outlier |= np.any((distances > limit) & (median > 0), axis=1)
    return is_outlier


def without_outliers(pairs: Pairs) -> tuple[Pairs, Indices]:
    """Return the pairs less the outlying ones, and the rows of X that were left out."""
    is_outlier = find_outliers(pairs)
    if len(pairs.tables) == 1:
        # A group of three or more that lies far away as a whole is a distinct thing, not a fault.
        codes = pairs.groups + 1
        sizes, n_far = np.bincount(codes), np.bincount(codes, is_outlier)
        is_outlier &= ~((sizes > 2) & (n_far > sizes / 2))[codes] & (codes > 0)
    return pairs.select(~is_outlier), np.flatnonzero(is_outlier)


def _bulk_of(sample: HostArray) -> tuple[HostArray, HostArray, HostArray]:
    """Return a centre, leading axes and the spread along each, that outliers cannot move."""
    centre = np.median(sample, axis=0)
    lengths = np.linalg.norm(sample - centre, axis=1)
    bulk = sample[lengths <= np.quantile(lengths, _BULK)] - centre
    axes = leading_axes(bulk)[:, : max(1, len(bulk) // 5)]
    spreads = np.sqrt(np.mean((bulk @ axes) ** 2, axis=0))
    return centre, axes, np.where(spreads > 0, spreads, np.inf)


def _distances(centre: HostArray, axes: HostArray, spreads: HostArray, rows: Rows) -> HostArray:
    """Return each row's two distances from the bulk: within the axes, and away from them."""
    xp, blocks = rows.backend.xp, []
    for Z, norms in centred_products(rows, centre, axes, with_norms=True):
        scaled = Z / move(spreads, rows.backend, Z.dtype)
        blocks.append(xp.stack([xp.sum(scaled**2, axis=1), xp.sum(Z**2, axis=1), norms], axis=1))
    squares = np.asarray(move(xp.concat(blocks), HOST), dtype=float)
    rows.require_finite(squares)
    within, explained, total = squares.T
    # The floor hides the rounding of the difference, which is all there is if the axes span X.
    away = np.maximum(total - explained, 1e-4 * np.abs(total))
    return np.asarray(np.sqrt(np.column_stack([within, away])))
