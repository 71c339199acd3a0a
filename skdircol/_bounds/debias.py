"""Moments from few rows, corrected for their optimism. The derivation is in doc/theory.rst."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from .._base.entry_point import entry_point
from .._input.arguments import brief
from .._input.per_class import in_label_order
from ..backends import HOST, Array, HostArray, backend_of, move
from .collapse import unresolve_small_classes
from .moments import BOUND_FIELDS, ClassMoments, ClassSpreads, QueryMoments, read_moments


@entry_point
def debias_moments(moments: ClassMoments, counts: ArrayLike) -> ClassMoments:
    """Turn the moments of a sample (divisor n) into estimates of the true ones.

    Each estimate is unbiased from 4 rows a class, before it is clipped to the values that true
    moments can take. The variance along an axis is kept above the standard error of its
    correction, so that noise cannot pass for perfect collapse. With 2 or 3 rows the terms that
    cannot be estimated take their Gaussian values. The skewness and kurtosis along the axes are
    left as they are.

    Parameters
    ----------
    moments : ClassMoments
        The moments of the rows as they are.
    counts : array-like of shape (C,)
        The rows in each class.

    Returns
    -------
    ClassMoments
        A pair whose corrected squared distance is not positive has distance 0: it is unresolved.
        So are the pairs of a class with one row or none.

    See Also
    --------
    skdircol.NearestCentroidCertified : Applies this correction by default.
    """
    moments = read_moments(moments, *BOUND_FIELDS)
    sizes, n_classes = move(in_label_order(counts), HOST), moments.variances.shape[0]
    if sizes.shape != (n_classes,) or sizes.dtype.kind not in "iuf" or not np.all(sizes >= 0):
        raise ValueError(
            f"counts must hold the number of rows in each of {n_classes} classes; "
            f"got {brief(counts)}."
        )
    return corrected_moments(moments, sizes)


def corrected_moments(moments: ClassMoments, sizes: HostArray) -> ClassMoments:
    """`debias_moments` for our own moments, whose checks would slow a small fit."""
    n = backend_of(moments.variances).asarray(np.maximum(sizes, 2.0))
    return unresolve_small_classes(within_range(unbiased_moments(moments, sizes), n), sizes)


def debias_spreads(spreads: ClassSpreads, counts: HostArray, traces: Array) -> ClassSpreads:
    """Correct second moments, given estimates of ``tr(Σ_i Σ_j)``.

    The gaps and the total variances are those of `debias_moments`. The variances along the axes
    lack its terms of higher moments, which matter only for small classes.
    """
    backend, xp = backend_of(traces), backend_of(traces).xp
    n = backend.asarray(np.maximum(counts, 2.0))
    variances = spreads.variances * n / (n - 1)
    gaps = spreads.squared_distances - (variances / n)[:, None] - (variances / n)[None, :]
    removed = _noise_along_axes(traces, n)
    along_axes = spreads.axis_variances * (n / (n - 1))[:, None] - removed
    along_axes = xp.maximum(along_axes, removed * _relative_error(n)[:, None])
    return ClassSpreads(xp.where(gaps > 0, gaps, 0.0), along_axes, variances)


def unbiased_moments(moments: ClassMoments, counts: ArrayLike) -> ClassMoments:
    """Return the unbiased estimates, which may lie outside the range of true moments."""
    backend = backend_of(moments.variances)
    xp = backend.xp
    n = backend.asarray(np.maximum(move(counts, HOST, np.float64), 2.0))
    ones = xp.ones_like(n)
    less_two, less_three = xp.maximum(n - 2, ones), xp.maximum(n - 3, ones)
    bessel = n / (n - 1)

    variances = moments.variances * bessel
    traces = moments.cross_traces * bessel[:, None] * bessel[None, :]
    own = xp.linalg.diagonal(traces)
    # The fourth cumulant, E|e|⁴ - (tr Σ)² - 2 tr Σ², by Fisher's k-statistic.
    cumulant = n * (n + 1) * bessel * moments.fourth_moments - (n - 1) ** 2 * (
        variances**2 + 2 * own
    )
    cumulant = xp.where(n > 3, cumulant / (less_two * less_three), 0.0)
    solved = (n - 1) * (own - cumulant / n) - (variances**2 - cumulant / n)
    square_trace = xp.where(n > 2, (n - 1) * solved / (less_two * (n + 1)), own)
    diagonal = xp.eye(n.shape[0], dtype=xp.bool, device=backend.device)
    traces = xp.where(diagonal, square_trace[:, None], traces)

    third = moments.third_moments * xp.where(n > 2, bessel * n / less_two, 0.0)[:, None]
    third = third + (cumulant / n)[:, None]
    along_axes = (
        moments.axis_variances * bessel[:, None]
        - traces / n[None, :]
        - (square_trace / n + cumulant / n**2)[:, None]
        + 2 * third / n[:, None]
    )
    noise = variances / n
    return replace(
        moments,
        squared_distances=moments.squared_distances - noise[:, None] - noise[None, :],
        axis_variances=along_axes,
        variances=variances,
        cross_traces=traces,
        third_moments=third,
        # The bounds read this as E|e|⁴ - (tr Σ)², so that difference is what must be unbiased.
        fourth_moments=variances**2 + 2 * square_trace + cumulant,
    )


def within_range(moments: ClassMoments, n: Array) -> ClassMoments:
    xp, variances = backend_of(moments.variances).xp, moments.variances

    def clipped(values: Array, low: Array, high: Array) -> Array:
        return xp.minimum(xp.maximum(values, low), high)

    zero = xp.zeros_like(variances[:1])
    gaps = xp.maximum(moments.squared_distances, zero)
    traces = clipped(moments.cross_traces, zero, variances[:, None] * variances[None, :])
    floor = _noise_along_axes(traces, n) * _relative_error(n)[:, None]
    along_axes = clipped(moments.axis_variances, floor, variances[:, None] * gaps)
    norm_variances = xp.maximum(moments.fourth_moments - variances**2, zero)
    largest_third = xp.sqrt(along_axes) * xp.sqrt(norm_variances)[:, None]
    return replace(
        moments,
        squared_distances=gaps,
        axis_variances=along_axes,
        cross_traces=traces,
        third_moments=clipped(moments.third_moments, -largest_third, largest_third),
        fourth_moments=variances**2 + norm_variances,
    )


def _noise_along_axes(traces: Array, n: Array) -> Array:
    """Return how much of the sample's variance along each axis came from noise in the two means."""
    return traces / n[None, :] + (backend_of(traces).xp.linalg.diagonal(traces) / n)[:, None]


def _relative_error(n_rows: Array) -> Array:
    """Return the standard error of a Gaussian variance from so many rows, over that variance."""
    return (2 / (n_rows - 1)) ** 0.5


def debias_queries(
    queries: QueryMoments,
    squared_norms: Array,
    moments: ClassMoments,
    counts: HostArray,
    n_sampled: HostArray,
) -> QueryMoments:
    """Take each query out of its class's mean, and remove what the noise in the means adds.

    ``squared_norms`` holds ``|x - μ̂|²`` for each query, and ``moments`` are debiased already.
    The means come from ``counts`` rows a class. The moments of ``queries`` come from
    ``n_sampled`` rows, less the query itself in its own class.
    """
    backend = backend_of(queries.margins)
    xp, own = backend.xp, np.eye(len(counts))
    n = np.maximum(counts, 2.0)
    # Without the query, the mean of its class is further from it by n / (n - 1).
    stretch = (n / (n - 1)) ** 2
    unusual = squared_norms - moments.variances * backend.asarray((n - 1) / n)
    margins = queries.margins - (unusual * backend.asarray(stretch - 1))[:, :, None]

    n_rows = np.maximum(n_sampled - own, 2.0)
    variances = queries.variances * backend.asarray(stretch**own * n_rows / (n_rows - 1))
    removed = xp.linalg.diagonal(moments.cross_traces) / backend.asarray(n - own)
    floor = removed * backend.asarray(_relative_error(n_rows))
    # k rows span k - 1 directions, so each seems to hold 1 / (k - 1) of the variance more.
    shares = queries.eigenvalue_shares
    shares = shares - backend.asarray(1 / (n_rows - 1), shares.dtype)
    return replace(
        queries,
        margins=margins,
        variances=xp.maximum(variances - removed, floor),
        eigenvalue_shares=xp.where(shares > 0, shares, 0.0),
    )
