"""How well the views of one thing agree, column by column."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._moments.pairs import Pairs, paired_codes, partner_means
from .._moments.rows import Rows
from ..backends._base import Array
from ..backends._select import backend_of, move


def correlations(agreement: Array, spread: Array) -> Array:
    """Divide, with 0 where nothing varies."""
    xp = backend_of(spread).xp
    return xp.where(spread > 0, agreement / xp.where(spread > 0, spread, 1.0), 0.0)


def mean_alignment(pairs: Pairs, weights: NDArray[Any] | None) -> float:
    """Return the mean, over columns, of the correlation between views."""
    backend, xp = pairs.tables[0].backend, pairs.tables[0].backend.xp
    if weights is None:
        moments = pairs.folded(1).whole()
        assert moments is not None
        diagonals = map(xp.linalg.diagonal, (moments.shared, moments.total))
        return float(xp.mean(correlations(*diagonals)))
    views = [table.data for table in pairs.tables if isinstance(table, Rows)]
    if not views:
        raise ValueError("sample_weight is not supported when the pairs are Dask arrays.")
    weights = np.tile(weights, len(views)) * (paired_codes(pairs.codes) >= 0)
    if not weights.any():
        raise ValueError("sample_weight is zero for every row that has a partner.")
    shares = backend.asarray(weights / weights.sum())
    Z = xp.concat([move(view, backend, backend.wide) for view in views])
    Z = Z - shares @ Z
    return float(xp.mean(correlations(shares @ (Z * partner_means(Z, pairs.codes)), shares @ Z**2)))
