"""One form for every method's result, and the ways to score it."""

from dataclasses import dataclass

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, normalize


@dataclass(frozen=True)
class Projection:
    """Filters as rows. CCA has others for the second view; the rest use the same."""

    filters: np.ndarray
    mean: np.ndarray
    second: "Projection | None" = None

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return (X - self.mean) @ self.filters.T

    def of_pairs(self, X: np.ndarray, X_pos: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self(X), (self.second or self)(X_pos)


def correlation(Z: np.ndarray, Z_pos: np.ndarray) -> float:
    """Return the components' mean correlation between the views."""
    first, second = (normalize(view - view.mean(axis=0), axis=0) for view in (Z, Z_pos))
    return float((first * second).sum(axis=0).mean())


def retrieval(Z: np.ndarray, Z_pos: np.ndarray) -> float:
    """Return the percentage of rows nearest to their partner by cosine, in both directions."""
    cosines = normalize(Z) @ normalize(Z_pos).T
    return 100 * float(np.mean([cosines.argmax(axis) == np.arange(len(Z)) for axis in (0, 1)]))


def accuracy(Z: np.ndarray, y: np.ndarray, train: np.ndarray, test: np.ndarray) -> float:
    """Return a logistic regression's percentage; scaling first makes the methods' units moot."""
    model = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    return 100 * float(model.fit(Z[train], y[train]).score(Z[test], y[test]))
