"""How far the decision axes of two labelings can overlap."""

import numpy as np
from numpy.typing import ArrayLike

from .._input.arguments import check_count
from ..backends import HostArray


def interference_bound(
    gaps1: ArrayLike,
    variances1: ArrayLike,
    n_classes1: int,
    gaps2: ArrayLike,
    variances2: ArrayLike,
    n_classes2: int,
) -> HostArray:
    """Bound the cosines between the axes of two balanced, independent labelings (Proposition 4.2).

    Parameters
    ----------
    gaps1, gaps2 : array-like of shape (n_axes,)
        The distance between the two class means of each axis.
    variances1, variances2 : array-like of shape (n_axes,)
        The largest variance along each unit axis, over all classes of its labeling.
    n_classes1, n_classes2 : int

    Returns
    -------
    ndarray of shape (n_axes1, n_axes2)
        As computed, above 1 too. It is infinite where a gap is zero.

    See Also
    --------
    skdircol.metrics.task_interference : The cosines and this bound, from labelled rows.

    References
    ----------
    Luthra, Salunkhe and Galanti, *Directional Neural Collapse Explains Few-Shot Transfer in
    Self-Supervised Learning*, arXiv:2603.03530.
    """
    check_count("n_classes1", n_classes1, 2)
    check_count("n_classes2", n_classes2, 2)
    first, second = np.atleast_1d(gaps1)[:, None], np.atleast_1d(gaps2)[None, :]
    with np.errstate(divide="ignore", invalid="ignore"):
        bound = np.minimum(
            np.sqrt(2 * n_classes2 * np.atleast_1d(variances1))[:, None] / second,
            np.sqrt(2 * n_classes1 * np.atleast_1d(variances2))[None, :] / first,
        )
    return np.where((first > 0) & (second > 0), bound, np.inf)
