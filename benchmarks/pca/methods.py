"""The methods of the poster, and the names under which all methods are reported."""

from collections.abc import Callable

import numpy as np
from projections import Projection
from sklearn.decomposition import PCA

from skdircol import PCAPlus, PCAPlusPlus

OURS, PUBLISHED = "PCA++ default", "PCA++ published"
CCA, CPCA, LDA = "ridge CCA", "cPCA", "shrinkage LDA"


def projection_of(model: PCA | PCAPlus | PCAPlusPlus) -> Projection:
    return Projection(model.components_, model.mean_)


def untuned(X: np.ndarray, X_pos: np.ndarray, k: int) -> dict[str, Projection]:
    """Fit the methods that are told nothing but the number of components."""
    return {
        "PCA": projection_of(PCA(k, random_state=0).fit(np.vstack([X, X_pos]))),
        "PCA+": projection_of(PCAPlus(k).fit(X, X_pos=X_pos)),
        OURS: projection_of(PCAPlusPlus(k).fit(X, X_pos=X_pos)),
    }


def published(X: np.ndarray, X_pos: np.ndarray, k: int) -> Callable[[float], Projection]:
    """Return the published estimator as a function of its truncation."""

    def fit(truncation: float) -> Projection:
        model = PCAPlusPlus(k, truncation=int(truncation), shrinkage=0, pool_views=False)
        return projection_of(model.fit(X, X_pos=X_pos))

    return fit


def ridged(X: np.ndarray, X_pos: np.ndarray, k: int) -> Callable[[float], Projection]:
    """Return untruncated PCA++ as a function of its shrinkage."""

    def fit(shrinkage: float) -> Projection:
        model = PCAPlusPlus(k, truncation=None, shrinkage=shrinkage)
        return projection_of(model.fit(X, X_pos=X_pos))

    return fit
