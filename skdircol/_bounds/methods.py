"""Bounds by name: for pairs, for whole tasks, and turned into a number of shots."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Callable

from .._data.arguments import Shots, check_fraction, check_n_ways, check_option
from ..backends._base import Array
from ..backends._select import backend_of
from .margin import cantelli_bound, fourth_moment_bound
from .moments import ClassMoments
from .published import cdnv_proxy, luthra2025_bound, optimized_bound, weighted_bound

METHODS: dict[str, Callable[[ClassMoments, Shots], Array]] = {
    "cantelli": cantelli_bound,
    "fourth_moment": fourth_moment_bound,
    "optimized": optimized_bound,
    "equal_weights": weighted_bound,
    "luthra2025": luthra2025_bound,
    "cdnv": cdnv_proxy,
}
# These take unequal shots, and cap each class's error at 1.
MARGIN_METHODS = ("cantelli", "fourth_moment")
_MOST_SHOTS = 2**52
_SHOTS_NEAR_THE_LIMIT = 10**5


def pairwise_error_bound(
    moments: ClassMoments, n_shots: Shots, *, method: str = "cantelli"
) -> Array:
    """Bound how often a nearest-centroid classifier takes class i for class j.

    Parameters
    ----------
    moments : ClassMoments
    n_shots : int, math.inf or array-like of shape (C,)
        Shots a class. Only ``"cantelli"`` and ``"fourth_moment"`` take unequal ones.
    method : str, default="cantelli"
        ``"cantelli"``, ``"fourth_moment"``, ``"optimized"``, ``"equal_weights"``,
        ``"luthra2025"``, or ``"cdnv"``, which is a proxy and not a bound.

    Returns
    -------
    array of shape (C, C)
        With a zero diagonal.
    """
    check_option("method", method, METHODS)
    return METHODS[method](moments, n_shots)


def error_bound(
    moments: ClassMoments, n_shots: Shots, *, n_ways: int | None = None, method: str = "cantelli"
) -> float:
    """Bound the expected class-balanced error, by the union over rival classes.

    Parameters
    ----------
    moments : ClassMoments
    n_shots : int, math.inf or array-like of shape (C,)
    n_ways : int, optional
        Tasks have this many random classes; all of them by default.
    method : str, default="cantelli"
        As in `pairwise_error_bound`.

    Returns
    -------
    float
        The published bounds are returned as computed, above 1 too.

    Examples
    --------
    >>> import math
    >>> from skdircol.datasets import make_two_point_classes
    >>> from skdircol.theory import error_bound
    >>> moments = make_two_point_classes(directional_cdnv=0.0625).moments
    >>> round(error_bound(moments, math.inf), 3)
    0.2
    >>> round(error_bound(moments, math.inf, method="optimized"), 3)
    0.25
    """
    xp, n_classes = backend_of(moments.variances).xp, moments.variances.shape[0]
    share_of_rivals = (check_n_ways(n_ways, n_classes) - 1) / (n_classes - 1)
    by_class = share_of_rivals * xp.sum(
        pairwise_error_bound(moments, n_shots, method=method), axis=1
    )
    if method in MARGIN_METHODS:
        by_class = xp.where(by_class < 1, by_class, 1.0)
    return float(xp.mean(by_class))


def shots_needed(
    moments: ClassMoments,
    target_error: float,
    *,
    n_ways: int | None = None,
    method: str = "cantelli",
) -> int | float:
    """Return the shots a class at which `error_bound` falls to the target.

    Parameters
    ----------
    moments : ClassMoments
    target_error : float
        Strictly between 0 and 1.
    n_ways : int, optional
    method : str, default="cantelli"

    Returns
    -------
    int or math.inf
        The bound meets the target at this number and not at one less; ``math.inf`` if the
        bound stays above the target.
    """
    check_fraction("target_error", target_error)

    def reaches(n_shots: float) -> bool:
        return error_bound(moments, n_shots, n_ways=n_ways, method=method) <= target_error

    # The bound can dip below its own limit on the way there, so a high limit ends nothing early.
    most = _MOST_SHOTS if reaches(math.inf) else _SHOTS_NEAR_THE_LIMIT
    too_few, enough = 0, 1
    while not reaches(enough):
        too_few, enough = enough, math.ceil(1.4 * enough)
        if enough > most:
            return math.inf
    return bisect_left(range(enough), True, lo=too_few + 1, key=reaches)
