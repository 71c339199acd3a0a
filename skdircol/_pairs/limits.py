"""The large-sample behaviour of PCA++ and PCA+ (Wu, Sun and Yang, arXiv:2511.12278), corrected.

Variances are in units of the noise. An error is the sine of the largest principal angle.
"""

import math

from .._input.arguments import check_count, check_flag, check_number


def fixed_aspect_error(
    signal_variance: float, aspect_ratio: float, *, pool_views: bool = False
) -> float:
    """Return the limit of PCA++'s subspace error as n and d grow together (Theorem 4.2).

    Parameters
    ----------
    signal_variance : float
        The weakest signal variance λ.
    aspect_ratio : float
        c = d/n.
    pool_views : bool, default=False
        Put 2λ for λ. That matches simulations of pooled views; it is not a theorem.

    Returns
    -------
    float
        The root of ``1 - (1 - c/λ²) / (1 + c/λ)`` if ``λ > √c``, else 1.

    See Also
    --------
    growing_spike_error : The limit when the signal grows with d/n.

    References
    ----------
    Wu, Sun and Yang, arXiv:2511.12278.

    Examples
    --------
    >>> from skdircol.theory import fixed_aspect_error
    >>> round(fixed_aspect_error(10, 1.8), 3)
    0.41
    """
    strength = _strength(signal_variance, aspect_ratio, pool_views)
    if strength**2 <= aspect_ratio:
        return 1.0
    return math.sqrt(1 - (1 - aspect_ratio / strength**2) / (1 + aspect_ratio / strength))


def growing_spike_error(
    signal_variance: float, aspect_ratio: float, *, pool_views: bool = False
) -> float:
    """Return the limit of PCA++'s subspace error when the signal grows with d/n (Theorem 4.4).

    Parameters
    ----------
    signal_variance, aspect_ratio, pool_views
        As in `fixed_aspect_error`.

    Returns
    -------
    float
        The root of ``c_A / (1 + c_A)``, with ``c_A = d / (n λ)``.

    See Also
    --------
    fixed_aspect_error : The limit for a signal of fixed strength.

    References
    ----------
    Wu, Sun and Yang, arXiv:2511.12278.
    """
    strength = _strength(signal_variance, aspect_ratio, pool_views)
    return math.sqrt(aspect_ratio / (strength + aspect_ratio))


def pca_plus_alignment_trend(
    signal_variance: float, background_variance: float, aspect_ratio: float
) -> float:
    """Return the order of PCA+'s squared cosine with the signal, ``λ_A / √(λ_B c)`` (Theorem 3.4).

    It is a trend and not a bound: single draws exceed it.

    Parameters
    ----------
    signal_variance, background_variance, aspect_ratio : float
        λ_A and λ_B, of one factor each, and c = d/n.

    Returns
    -------
    float

    See Also
    --------
    pca_plus_error_rate : The rate of the same estimator's error.

    References
    ----------
    Wu, Sun and Yang, arXiv:2511.12278.
    """
    check_number("signal_variance", signal_variance)
    check_number("background_variance", background_variance, positive=True)
    check_number("aspect_ratio", aspect_ratio, positive=True)
    return signal_variance / math.sqrt(background_variance * aspect_ratio)


def pca_plus_error_rate(
    strongest_signal: float,
    weakest_signal: float,
    strongest_background: float,
    *,
    n_background: int,
    n_pairs: int,
) -> float:
    """Return the background's term in PCA+'s error, ``√(λ_A1 λ_B1 m/n) / λ_Ak`` (Theorem 3.2).

    It is a rate only: the theorem has other terms and a constant.

    Parameters
    ----------
    strongest_signal, weakest_signal, strongest_background : float
        The variances λ_A1, λ_Ak and λ_B1.
    n_background, n_pairs : int
        The number of background factors m, and of pairs n.

    Returns
    -------
    float

    See Also
    --------
    pca_plus_alignment_trend : The trend of the same estimator's alignment.

    References
    ----------
    Wu, Sun and Yang, arXiv:2511.12278.
    """
    check_number("strongest_signal", strongest_signal, positive=True)
    check_number("weakest_signal", weakest_signal, positive=True)
    check_number("strongest_background", strongest_background)
    check_count("n_background", n_background, 0)
    check_count("n_pairs", n_pairs)
    return (
        math.sqrt(strongest_signal * strongest_background * n_background / n_pairs) / weakest_signal
    )


def _strength(signal_variance: float, aspect_ratio: float, pool_views: bool) -> float:
    check_number("signal_variance", signal_variance, positive=True)
    check_number("aspect_ratio", aspect_ratio)
    check_flag("pool_views", pool_views)
    return 2 * signal_variance if pool_views else signal_variance
