"""Kernel ridge regression on all rows of a pool, for targets that change from round to round."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.linalg

from ..backends import HostArray

_RIDGE = 0.3
# Landmarks that lie close make their kernel singular. This outweighs its rounding in float32.
JITTER = 1e-3


@dataclass(frozen=True)
class Smoother:
    """The fit in the span of the landmarks (Nyström's method), on the host.

    With K the kernel between rows and landmarks, and K₀ that among the landmarks, ``factor`` is
    the Cholesky factor L of ``KᵀK + ridge K₀``. ``features`` is ``K L⁻ᵀ``, and its product with its
    transpose is the hat matrix.
    """

    factor: HostArray
    features: HostArray
    leverages: HostArray

    @classmethod
    def of(cls, K: HostArray) -> Self:
        """The landmarks must be the first rows."""
        n_rows, n_landmarks = K.shape
        between = K[:n_landmarks]
        # The two triangles were computed apart, so their difference shows any larger errors.
        jitter = max(JITTER, 2 * float(np.linalg.norm(between - between.T)))
        normal = _RIDGE * (between + jitter * np.eye(n_landmarks))
        for start in range(0, n_rows, n_landmarks):
            block = K[start : start + n_landmarks].astype(float)  # float32 would lose the ridge
            normal += block.T @ block
        factor = scipy.linalg.cholesky(normal, lower=True).astype(K.dtype)
        features = scipy.linalg.solve_triangular(factor, K.T, lower=True).T
        return cls(factor, features, np.vecdot(features, features)[:, None])

    def left_out(self, targets: HostArray) -> HostArray:
        """Return each row's fitted values, from the targets of the other rows."""
        fitted = self.features @ (self.features.T @ targets)
        return np.asarray((fitted - self.leverages * targets) / (1 - self.leverages))

    def coefficients(self, targets: HostArray) -> HostArray:
        projected = self.features.T @ targets
        return np.asarray(scipy.linalg.solve_triangular(self.factor.T, projected))
