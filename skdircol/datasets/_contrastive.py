"""The contrastive factor model of PCA++."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Bunch

from .._input.arguments import Seed, check_count, check_number, check_option, read_seed
from ._noise import NOISES, draw_noise, orthonormal_rows, read_sizes


def make_contrastive_factors(
    n_samples: int = 500,
    n_features: int = 50,
    *,
    signal_variances: ArrayLike = (50, 25, 20, 15, 10),
    background_variances: ArrayLike = (500, 400, 300, 200, 100),
    noise_variance: float = 1.0,
    overlap: float = 0.0,
    factors: str = "gaussian",
    random_state: Seed = None,
) -> Bunch:
    """Draw pairs ``x = A w + B h + ε`` that share the signal w and nothing else.

    Parameters
    ----------
    n_samples : int, default=500
        The number of pairs.
    n_features : int, default=50
    signal_variances, background_variances : array-like
        One for each factor.
    noise_variance : float, default=1.0
    overlap : float in [0, 1], default=0.0
        The cosine between each background direction and the signal direction of the same index.
    factors : {"gaussian", "heavy_tailed", "skewed", "two_point"}, default="gaussian"
        The law of w and h.
    random_state : int, Generator, RandomState or None, default=None

    Returns
    -------
    Bunch
        The views ``X`` and ``X_pos``, the orthonormal rows ``signal`` and ``background``, and
        the shared factors ``latent``.

    See Also
    --------
    skdircol.PCAPlusPlus : Recover the signal from the pairs.
    load_digits_on_photos : Pairs made of real images.

    References
    ----------
    Wu, Sun and Yang, *PCA++: How Uniformity Induces Robustness to Background Noise in Contrastive
    Learning*, arXiv:2511.12278.

    Examples
    --------
    >>> from skdircol.datasets import make_contrastive_factors
    >>> data = make_contrastive_factors(100, 20, random_state=0)
    >>> data.X_pos.shape, data.signal.shape
    ((100, 20), (5, 20))
    """
    check_count("n_samples", n_samples)
    check_count("n_features", n_features)
    check_number("noise_variance", noise_variance)
    check_number("overlap", overlap)
    if overlap > 1:
        raise ValueError(f"overlap is a cosine, so at most 1; got {overlap!r}.")
    shared = np.sqrt(read_sizes("signal_variances", signal_variances))
    private = np.sqrt(read_sizes("background_variances", background_variances))
    check_option("factors", factors, NOISES)
    rng = read_seed(random_state)
    signal, background = np.split(
        orthonormal_rows(rng, len(shared) + len(private), n_features), [len(shared)]
    )
    tilted = min(len(shared), len(private))
    background[:tilted] = overlap * signal[:tilted] + (1 - overlap**2) ** 0.5 * background[:tilted]
    latent = draw_noise(rng, factors, (n_samples, len(shared))) * shared
    X, X_pos = (
        latent @ signal
        + (draw_noise(rng, factors, (n_samples, len(private))) * private) @ background
        + rng.normal(scale=noise_variance**0.5, size=(n_samples, n_features))
        for _ in range(2)
    )
    return Bunch(X=X, X_pos=X_pos, signal=signal, background=background, latent=latent)
