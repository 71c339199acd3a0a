"""Classes whose moments are known exactly."""

from dataclasses import dataclass

import numpy as np
from sklearn.utils import Bunch

from .._blocks.memory import require_memory
from .._bounds.moments import ClassMoments
from .._input.arguments import (
    Seed,
    check_count,
    check_fraction,
    check_number,
    check_option,
    read_seed,
)
from ..backends import HOST, HostArray
from ._noise import NOISES, draw_noise, orthonormal_rows, skewness_and_excess


@dataclass(frozen=True, eq=False)
class ClassDistribution:
    """Classes of the form ``means[c] + loadings[c] @ ξ``, with i.i.d. factors ξ of variance 1.

    Parameters
    ----------
    means : ndarray of shape (n_classes, n_features)
    loadings : ndarray of shape (n_classes, n_features, n_factors)
    noise : {"gaussian", "heavy_tailed", "skewed", "two_point"}, default="gaussian"
        The law of each factor: normal, Student's t with 5 degrees of freedom, exponential, or
        one rare high value and one common low one.
    rare_probability : float, default=0.05
        That of the high value of ``"two_point"``. A small one makes rare, large outliers.

    See Also
    --------
    make_anisotropic_classes : A ready-made distribution, with rows drawn from it.
    skdircol.testing.check_bound : Test a bound on such a distribution.
    """

    means: HostArray
    loadings: HostArray
    noise: str = "gaussian"
    rare_probability: float = 0.05

    def __post_init__(self) -> None:
        check_option("noise", self.noise, NOISES)
        if self.noise == "two_point":
            check_fraction("rare_probability", self.rare_probability)
        for name in ("means", "loadings"):
            object.__setattr__(self, name, np.asarray(getattr(self, name), dtype=float))
        if self.loadings.ndim != 3 or self.loadings.shape[:2] != self.means.shape:
            raise ValueError(
                "means and loadings must have shapes (C, d) and (C, d, n_factors); got "
                f"{self.means.shape} and {self.loadings.shape}."
            )

    def sample(self, n_per_class: int, random_state: Seed = None) -> tuple[HostArray, HostArray]:
        """Return X and y, with ``n_per_class`` rows of each class in turn."""
        check_count("n_per_class", n_per_class)
        n_classes, n_features, n_factors = self.loadings.shape
        shape = (n_classes, n_per_class, n_factors)
        factors = draw_noise(read_seed(random_state), self.noise, shape, self.rare_probability)
        X = self.means[:, None, :] + factors @ self.loadings.mT
        return X.reshape(-1, n_features), np.repeat(np.arange(n_classes), n_per_class)

    def moments(self) -> ClassMoments:
        """Return the true moments."""
        skewness, excess = skewness_and_excess(self.noise, self.rare_probability)
        gaps = self.means[None, :, :] - self.means[:, None, :]
        # How much each factor of class i moves a row along the gap to class j.
        pulls = gaps @ self.loadings
        energies = np.sum(self.loadings**2, axis=1)
        covariances = (self.loadings @ self.loadings.mT).reshape(len(gaps), -1)
        traces, variances = covariances @ covariances.T, energies.sum(axis=1)
        along_axes = np.sum(pulls**2, axis=2)
        shares = pulls / np.sqrt(np.where(along_axes > 0, along_axes, 1.0))[:, :, None]
        fourth = variances**2 + 2 * np.diag(traces) + excess * np.sum(energies**2, axis=1)
        return ClassMoments(
            squared_distances=np.sum(gaps**2, axis=2),
            axis_variances=along_axes,
            variances=variances,
            cross_traces=traces,
            third_moments=skewness * np.sum(pulls * energies[:, None, :], axis=2),
            fourth_moments=fourth,
            axis_skewness=skewness * np.sum(shares**3, axis=2),
            axis_kurtosis=3 + excess * np.sum(shares**4, axis=2),
        )


def make_anisotropic_classes(
    n_per_class: int = 100,
    n_features: int = 50,
    *,
    n_classes: int = 5,
    directional_cdnv: float = 0.02,
    nuisance_variance: float = 2.0,
    noise: str = "gaussian",
    random_state: Seed = None,
) -> Bunch:
    """Draw classes that are tight along their decision axes and wide off them.

    All class means are at distance 1 from each other.

    Parameters
    ----------
    n_per_class : int, default=100
    n_features : int, default=50
        More than ``n_classes``.
    n_classes : int, default=5
    directional_cdnv : float, default=0.02
        The variance along every decision axis.
    nuisance_variance : float, default=2.0
        The total variance orthogonal to the class means. Its spectrum falls as 1/rank, in an
        order that differs between classes.
    noise : {"gaussian", "heavy_tailed", "skewed", "two_point"}, default="gaussian"
    random_state : int, Generator, RandomState or None, default=None

    Returns
    -------
    Bunch
        ``X``, ``y``, the true ``moments``, and the ``distribution`` to draw more from.

    See Also
    --------
    ClassDistribution : Classes with any means and covariances.
    make_two_point_classes : The worst case for a given directional CDNV.

    Examples
    --------
    >>> from skdircol.datasets import make_anisotropic_classes
    >>> from skdircol.theory import pairwise_cdnv, pairwise_directional_cdnv
    >>> moments = make_anisotropic_classes(random_state=0).moments
    >>> print(pairwise_directional_cdnv(moments)[0, 1].round(3))
    0.02
    >>> print(pairwise_cdnv(moments)[0, 1].round(3))
    4.2
    """
    check_count("n_per_class", n_per_class)
    check_count("n_classes", n_classes, 2)
    check_count("n_features", n_features, n_classes + 1)
    check_number("directional_cdnv", directional_cdnv)
    check_number("nuisance_variance", nuisance_variance)
    require_memory(
        HOST,
        32.0 * n_classes * n_features * (n_features + n_classes + n_per_class),
        f"Drawing {n_classes:,} classes of {n_per_class:,} rows and {n_features:,} features",
        "Ask for fewer of any of them.",
    )
    rng = read_seed(random_state)
    axes = orthonormal_rows(rng, n_features, n_features)
    nuisance = 1 / np.arange(1, n_features - n_classes + 1)
    nuisance = nuisance * nuisance_variance / nuisance.sum()
    nuisance = rng.permuted(np.tile(nuisance, (n_classes, 1)), axis=1)
    variances = np.hstack([np.full((n_classes, n_classes), directional_cdnv), nuisance])
    loadings = axes.T * np.sqrt(variances)[:, None, :]
    return _drawn(ClassDistribution(axes[:n_classes] / 2**0.5, loadings, noise), n_per_class, rng)


def make_two_point_classes(
    n_per_class: int = 100, *, directional_cdnv: float = 0.05, random_state: Seed = None
) -> Bunch:
    """Draw two classes on a line, from the law that attains Cantelli's bound.

    A share ``4Ṽ / (1 + 4Ṽ)`` of each class lies at the midpoint, past it by one part in 10⁹ so
    that no tie-break saves it. That share is the error with the true centroids.

    Parameters
    ----------
    n_per_class : int, default=100
    directional_cdnv : float, default=0.05
        Ṽ.
    random_state : int, Generator, RandomState or None, default=None

    Returns
    -------
    Bunch
        ``X`` of one column, ``y``, the true ``moments``, and the ``distribution``.

    See Also
    --------
    skdircol.theory.cantelli_bound : The bound that these classes attain.
    """
    check_number("directional_cdnv", directional_cdnv, positive=True)
    spread = directional_cdnv**0.5 * (1 + 1e-9)
    distribution = ClassDistribution(
        np.array([[-0.5], [0.5]]),
        np.array([[[spread]], [[-spread]]]),
        "two_point",
        4 * directional_cdnv / (1 + 4 * directional_cdnv),
    )
    return _drawn(distribution, n_per_class, read_seed(random_state))


def _drawn(distribution: ClassDistribution, n_per_class: int, rng: np.random.Generator) -> Bunch:
    X, y = distribution.sample(n_per_class, rng)
    return Bunch(X=X, y=y, moments=distribution.moments(), distribution=distribution)
