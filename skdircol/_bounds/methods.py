"""Bounds by name: for pairs, for whole tasks, and turned into a number of shots."""

import math
from bisect import bisect_left
from collections.abc import Callable

from .._base.entry_point import entry_point
from .._input.arguments import Shots, check_fraction, check_n_ways, check_option
from .._input.warn import warn
from ..backends import Array, backend_of
from .conditional import conditional_bound, conditional_error
from .margin import cantelli_bound, fourth_moment_bound
from .moments import ClassMoments, count_classes
from .published import cdnv_proxy, luthra2025_bound, optimized_bound, weighted_bound

METHODS: dict[str, Callable[[ClassMoments, Shots], Array]] = {
    "conditional": conditional_bound,
    "cantelli": cantelli_bound,
    "fourth_moment": fourth_moment_bound,
    "optimized": optimized_bound,
    "equal_weights": weighted_bound,
    "luthra2025": luthra2025_bound,
    "cdnv": cdnv_proxy,
}
# These take unequal shots, and cap each class's error at 1.
MARGIN_METHODS = ("conditional", "cantelli", "fourth_moment")
_MOST_SHOTS = 2**52
_SHOTS_NEAR_THE_LIMIT = 10**5
# The search grows the shots slowly, so as not to step over a dip in the bound.
_GROWTH = 1.4


@entry_point
def pairwise_error_bound(
    moments: ClassMoments, n_shots: Shots, *, method: str = "cantelli"
) -> Array:
    """Bound how often a nearest-centroid classifier takes class i for class j.

    Parameters
    ----------
    moments : ClassMoments
    n_shots : int, math.inf or array-like of shape (C,)
        Shots a class. Only the first three methods take unequal ones.
    method : str, default="cantelli"
        ``"conditional"``, ``"cantelli"``, ``"fourth_moment"``, ``"optimized"``,
        ``"equal_weights"``, ``"luthra2025"``, or ``"cdnv"``, which is a proxy and not a bound.
        ``"conditional"`` is the tightest. It needs the ``moments_`` of a classifier that was
        fitted with ``bound="conditional"``.

    Returns
    -------
    array of shape (C, C)
        With a zero diagonal.

    See Also
    --------
    error_bound : The bound for a whole task.
    skdircol.testing.check_bound : Check a bound against simulation.

    References
    ----------
    Luthra, Salunkhe and Galanti, *Directional Neural Collapse Explains Few-Shot Transfer in
    Self-Supervised Learning*, arXiv:2603.03530.
    """
    check_option("method", method, METHODS)
    return METHODS[method](moments, n_shots)


@entry_point
def error_bound(
    moments: ClassMoments, n_shots: Shots, *, n_ways: int | None = None, method: str = "cantelli"
) -> float:
    """Bound the expected class-balanced error of nearest centroid.

    ``"conditional"`` combines the rival classes for each query, and then averages. The other
    methods add up the pairwise bounds, so with many classes they reach 1.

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

    See Also
    --------
    pairwise_error_bound : The bound for each pair of classes.
    shots_needed : The shots at which this bound meets a target.
    skdircol.fewshot.few_shot_error : The measured error.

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
    check_option("method", method, METHODS)
    n_classes = count_classes(moments)
    if n_classes < 2:
        raise ValueError(f"moments has {n_classes} class, and an error needs at least 2.")
    n_ways = check_n_ways(n_ways, n_classes)
    if method == "conditional":
        return conditional_error(moments, n_shots, n_ways)
    pairwise = METHODS[method](moments, n_shots)
    xp = backend_of(pairwise).xp
    # Each rival is in the task with this probability.
    by_class = (n_ways - 1) / (n_classes - 1) * xp.sum(pairwise, axis=1)
    if method in MARGIN_METHODS:
        by_class = xp.where(by_class < 1, by_class, 1.0)
    return float(xp.mean(by_class))


@entry_point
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

    Warns
    -----
    UserWarning
        With the lowest value of the bound, if the result is ``math.inf``.

    See Also
    --------
    error_bound : The bound for a given number of shots.
    skdircol.fewshot.forecast_curve : The shots that the error itself is likely to need.
    """
    check_fraction("target_error", target_error)
    tried = []

    def reaches(n_shots: float) -> bool:
        tried.append(error_bound(moments, n_shots, n_ways=n_ways, method=method))
        return tried[-1] <= target_error

    # The bound can dip below its limit at infinite shots, so search even if that is too high.
    most = _MOST_SHOTS if reaches(math.inf) else _SHOTS_NEAR_THE_LIMIT
    too_few, enough = 0, 1
    while not reaches(enough):
        too_few, enough = enough, math.ceil(_GROWTH * enough)
        if enough > most:
            tighter = "" if method == "conditional" else " bound='conditional' is tighter."
            warn(
                f"No number of shots brings the {method!r} bound down to {target_error:g}: its "
                f"floor is {min(tried):.3g}. The error itself may get lower; to estimate the shots "
                f"for that, use skdircol.fewshot.forecast_curve.{tighter}"
            )
            return math.inf
    return bisect_left(range(enough), True, lo=too_few + 1, key=reaches)
