"""The bounds of Luthra, Salunkhe and Galanti (arXiv:2603.03530), and those they compare with."""

from collections.abc import Callable, Sequence

from .._base.entry_point import entry_point
from .._input.arguments import Shots, check_number, inverse_shots
from ..backends import Array, backend_of
from .collapse import axis_ratio, on_resolved_pairs, safe_distances, total_ratio
from .moments import SPREAD_FIELDS, ClassMoments, read_moments


@entry_point
def optimized_bound(moments: ClassMoments, n_shots: Shots) -> Array:
    """Return Theorem 4.1's bound, ``(4Ṽ + (√E₁ + √E₂ + √E₃)²) / (1 + α)²``, for each pair.

    Parameters
    ----------
    moments : ClassMoments
    n_shots : int or math.inf

    Returns
    -------
    array of shape (C, C)
        As computed, above 1 too; 1 where ``1 + α <= 0``.

    See Also
    --------
    cantelli_bound : Never above this one.
    weighted_bound : The same with other weights.

    References
    ----------
    Luthra, Salunkhe and Galanti, *Directional Neural Collapse Explains Few-Shot Transfer in
    Self-Supervised Learning*, arXiv:2603.03530.
    """
    return _chebyshev_bound(moments, n_shots, lambda terms: sum(e**0.5 for e in terms) ** 2)


@entry_point
def weighted_bound(
    moments: ClassMoments, n_shots: Shots, weights: Sequence[float] = (1.0, 1.0, 1.0)
) -> Array:
    """Return Proposition C.1's bound, ``(4Ṽ + (Σ λ)(Σ E/λ)) / (1 + α)²``, for each pair.

    Parameters
    ----------
    moments : ClassMoments
    n_shots : int or math.inf
    weights : three positive numbers, default=(1, 1, 1)
        The λ of E₁, E₂ and E₃. Equal weights give Theorem C.2.

    Returns
    -------
    array of shape (C, C)
        As computed, above 1 too; 1 where ``1 + α <= 0``.

    See Also
    --------
    optimized_bound : The same with the best weights.

    References
    ----------
    Luthra, Salunkhe and Galanti, *Directional Neural Collapse Explains Few-Shot Transfer in
    Self-Supervised Learning*, arXiv:2603.03530.
    """
    if not hasattr(weights, "__len__") or len(weights) != 3:
        raise ValueError(f"weights must be three positive numbers; got {weights!r}.")
    for weight in weights:
        check_number("Each of weights", weight, positive=True)
    factors = [float(sum(weights) / weight) for weight in weights]
    return _chebyshev_bound(
        moments, n_shots, lambda terms: sum(f * e for f, e in zip(factors, terms, strict=True))
    )


@entry_point
def luthra2025_bound(moments: ClassMoments, n_shots: Shots) -> Array:
    """Return the earlier bound quoted in the paper's section 4.1, at the best ``a`` of each pair.

    Parameters
    ----------
    moments : ClassMoments
    n_shots : int or math.inf

    Returns
    -------
    array of shape (C, C)
        As computed, above 1 too.

    See Also
    --------
    optimized_bound : The paper's own bound.

    References
    ----------
    Luthra, Salunkhe and Galanti, *Directional Neural Collapse Explains Few-Shot Transfer in
    Self-Supervised Learning*, arXiv:2603.03530.
    """
    moments = read_moments(moments, *SPREAD_FIELDS)
    xp, inverse = backend_of(moments.variances).xp, _common_inverse(moments, n_shots)
    gaps = safe_distances(moments)
    directional, total = axis_ratio(moments, gaps), total_ratio(moments, gaps)
    if inverse == 0:
        return on_resolved_pairs(moments, 4 * directional, 1.0)
    # The bound is Ṽ (a/x)² + a·slope, with x = a/2 - offset > 0. It is convex in a, and least
    # where x³ = ratio (x + offset). Each iteration cuts the error in x to a third or less.
    offset = 2 + 2**1.5 * inverse
    slope = (2 * inverse**0.5 * (total**0.5 + total) + inverse * total) / 4
    ratio = 4 * directional * offset / xp.where(slope > 0, slope, 1.0)
    x = ratio**0.5
    for _ in range(24):
        x = (ratio * (x + offset)) ** (1 / 3)
    x = xp.where(x > 2.5 - offset, x, 2.5 - offset)  # a >= 5
    a = 2 * (x + offset)
    return on_resolved_pairs(
        moments, directional * (a / xp.where(x > 0, x, 1.0)) ** 2 + a * slope, 1.0
    )


@entry_point
def cdnv_proxy(moments: ClassMoments, n_shots: Shots) -> Array:
    """Return ``(1 + 1/m) V`` for each pair. Its constant is unknown, so it is not a bound.

    Parameters
    ----------
    moments : ClassMoments
    n_shots : int or math.inf

    Returns
    -------
    array of shape (C, C)

    See Also
    --------
    pairwise_cdnv : V itself.

    References
    ----------
    Luthra, Salunkhe and Galanti, *Directional Neural Collapse Explains Few-Shot Transfer in
    Self-Supervised Learning*, arXiv:2603.03530.
    """
    moments = read_moments(moments, *SPREAD_FIELDS)
    inverse = _common_inverse(moments, n_shots)
    return on_resolved_pairs(
        moments, (1 + inverse) * total_ratio(moments, safe_distances(moments)), 1.0
    )


def _chebyshev_bound(
    moments: ClassMoments, n_shots: Shots, combine: Callable[[list[Array]], Array]
) -> Array:
    moments = read_moments(moments, *SPREAD_FIELDS, "fourth_moments")
    xp, inverse = backend_of(moments.variances).xp, _common_inverse(moments, n_shots)
    gaps = safe_distances(moments)
    directional, total = axis_ratio(moments, gaps), total_ratio(moments, gaps)
    tails = (moments.fourth_moments[:, None] + moments.fourth_moments[None, :]) / gaps / gaps
    terms = [
        (4 * total**2 + total) * inverse,
        total * inverse,
        tails * inverse**3 + 2 * (1 - inverse) * inverse**2 * total**2,
    ]
    margin = 1 + (moments.variances[None, :] - moments.variances[:, None]) * inverse / gaps
    bound = (4 * directional + combine(terms)) / xp.where(margin > 0, margin, 1.0) ** 2
    return on_resolved_pairs(moments, xp.where(margin > 0, bound, 1.0), 1.0)


def _common_inverse(moments: ClassMoments, n_shots: Shots) -> float:
    inverse = inverse_shots(n_shots, moments.variances)
    if bool(backend_of(inverse).xp.any(inverse != inverse[0])):
        raise ValueError(
            "n_shots differs between classes, which the published bounds do not cover. "
            "Pass one number, or use method='cantelli'."
        )
    return float(inverse[0])
