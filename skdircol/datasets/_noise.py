"""Scalar laws of mean 0 and variance 1, with their exact higher moments, and random axes."""

import math

import numpy as np
from numpy.typing import ArrayLike

from ..backends import HostArray

NOISES = ("gaussian", "heavy_tailed", "skewed", "two_point")


def draw_noise(
    rng: np.random.Generator, noise: str, shape: tuple[int, ...], p: float = 0.05
) -> HostArray:
    """Draw from one of `NOISES`. ``p`` is the probability of the high value of "two_point"."""
    if noise == "gaussian":
        return rng.standard_normal(shape)
    if noise == "heavy_tailed":
        # Student's t with 5 degrees of freedom: the fewest with a fourth moment.
        return rng.standard_t(5, shape) * math.sqrt(0.6)
    if noise == "skewed":
        return rng.standard_exponential(shape) - 1
    return ((rng.random(shape) < p) - p) / math.sqrt(p * (1 - p))


def skewness_and_excess(noise: str, p: float) -> tuple[float, float]:
    """Return the skewness and the excess kurtosis of what `draw_noise` draws."""
    if noise == "two_point":
        variance = p * (1 - p)
        return (1 - 2 * p) / variance**0.5, 1 / variance - 6
    return {"gaussian": (0.0, 0.0), "heavy_tailed": (0.0, 6.0), "skewed": (2.0, 6.0)}[noise]


def orthonormal_rows(rng: np.random.Generator, n_rows: int, n_features: int) -> HostArray:
    if n_rows > n_features:
        raise ValueError(f"n_features={n_features} is too few for {n_rows} orthogonal directions.")
    return np.linalg.qr(rng.standard_normal((n_features, n_rows)))[0].T


def read_sizes(name: str, values: ArrayLike) -> HostArray:
    sizes = np.atleast_1d(values)
    are_numbers = sizes.ndim == 1 and sizes.dtype.kind in "iuf"
    if not are_numbers or not np.all((sizes >= 0) & np.isfinite(sizes)):
        raise ValueError(f"{name} must be a list of finite numbers, none negative; got {values!r}.")
    return sizes.astype(float)
