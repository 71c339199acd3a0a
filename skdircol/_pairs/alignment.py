"""The correlation between projected views, which is the ``score`` of PCA++ and PCA+."""

import numpy as np

from .._blocks.rows import Rows
from ..backends import HostArray, move
from .solving.components import ratio_or_zero
from .views.pairs import Pairs, paired_codes, partner_means


def mean_alignment(pairs: Pairs, weights: HostArray | None) -> float:
    """Return the mean, over columns, of the correlation between views."""
    backend, xp = pairs.tables[0].backend, pairs.tables[0].backend.xp
    if weights is None:
        moments = pairs.folded(1).whole()
        assert moments is not None
        diagonals = map(xp.linalg.diagonal, (moments.shared, moments.total))
        return float(xp.mean(ratio_or_zero(*diagonals)))
    views = [table.data for table in pairs.tables if isinstance(table, Rows)]
    if not views:
        raise ValueError("sample_weight is not supported when the pairs are Dask arrays.")
    codes = np.tile(pairs.groups, len(views))
    weights = np.tile(weights, len(views)) * (paired_codes(codes) >= 0)
    if not weights.any():
        raise ValueError("sample_weight is zero for every row that has a partner.")
    shares = backend.asarray(weights / weights.sum())
    Z = xp.concat([move(view, backend, backend.float64) for view in views])
    Z = Z - shares @ Z
    return float(xp.mean(ratio_or_zero(shares @ (Z * partner_means(Z, codes)), shares @ Z**2)))
