"""P-values for the alignment of fixed components, by pairing the views at random.

See doc/theory.rst. Each row of Z is one view. ``instances`` numbers what the rows show, and rows
change places only within one of the ``strata``.
"""

import numpy as np

from .._blocks.groups import group_means, sums_by_group
from .._blocks.rows import Rows
from ..backends import HostArray, Indices

# A component that is this much shorter without the earlier ones holds only their rounding.
_LEAST_NEW = 1e-4
# Equal statistics may differ by this much, as their sums run in another order.
_ROUNDING = 1e-9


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
