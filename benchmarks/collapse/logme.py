"""LogME (You, Liu, Wang and Long, 2021), a peer's score of how well a representation transfers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

N_UPDATES = 100


def logme(Z: NDArray[np.floating], y: NDArray[Any]) -> float:
    """Return the log evidence, per row and class, of Bayesian regression on one-hot labels.

    Each class gets the variances of weights and of noise that maximise its evidence, by MacKay's
    updates. As published, there is no intercept. Greater is better.
    """
    n, targets = len(y), y[:, None] == np.unique(y)
    axes, values, _ = np.linalg.svd(Z.astype(float), full_matrices=False)
    spectrum, along = values[:, None] ** 2, (axes.T @ targets) ** 2
    outside = np.maximum(targets.sum(axis=0) - along.sum(axis=0), 0)
    prior, noise = np.full(targets.shape[1], 1 / spectrum.mean()), np.ones(targets.shape[1])
    for _ in range(N_UPDATES):
        variances = prior * spectrum + noise
        n_effective = np.sum(prior * spectrum / variances, axis=0)
        squared_weights = np.sum(prior**2 * spectrum * along / variances**2, axis=0)
        squared_residuals = np.sum(noise**2 * along / variances**2, axis=0) + outside
        prior, noise = squared_weights / n_effective, squared_residuals / (n - n_effective)
    variances = prior * spectrum + noise
    log_determinant = np.log(variances).sum(axis=0) + (n - len(values)) * np.log(noise)
    misfit = np.sum(along / variances, axis=0) + outside / noise
    return float(-np.mean(log_determinant + misfit + n * np.log(2 * np.pi)) / (2 * n))
