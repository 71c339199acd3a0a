"""Scalar laws of mean 0 and variance 1, with their exact higher moments, and random axes."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .._input.arguments import check_fraction, check_option
from ..backends import HostArray


@dataclass(frozen=True)
class Law:
    draw: Callable[[np.random.Generator, tuple[int, ...]], HostArray]
    skewness: float
    kurtosis: float


_LAWS = {
    "gaussian": Law(lambda rng, shape: rng.standard_normal(shape), 0.0, 3.0),
    # Student's t with 5 degrees of freedom: the fewest with a fourth moment.
    "heavy_tailed": Law(lambda rng, shape: rng.standard_t(5, shape) * 0.6**0.5, 0.0, 9.0),
    "skewed": Law(lambda rng, shape: rng.standard_exponential(shape) - 1, 2.0, 9.0),
}
NOISES = (*_LAWS, "two_point")


def law(name: str, noise: str, rare_probability: float = 0.05) -> Law:
    """Return the law that the argument ``name`` asks for."""
    check_option(name, noise, NOISES)
    if noise != "two_point":
        return _LAWS[noise]
    check_fraction("rare_probability", rare_probability)
    p = rare_probability
    variance = p * (1 - p)
    return Law(
        lambda rng, shape: ((rng.random(shape) < p) - p) / variance**0.5,
        (1 - 2 * p) / variance**0.5,
        1 / variance - 3,
    )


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
