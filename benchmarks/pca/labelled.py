"""Every method for pairs, on data whose labels can tune it."""

import numpy as np
from methods import CCA, CPCA, projection_of, ridged, untuned
from peers import contrastive_pca, ridge_cca, tuned_on_pairs
from projections import Projection, accuracy
from tuning import Criterion

from skdircol import PCAPlusPlus

SHRINKAGES = (0.01, 0.1, 1, 10, 100, 1000)


def held_out_accuracy(X: np.ndarray, y: np.ndarray) -> Criterion[Projection]:
    return lambda projection, train, held_out: accuracy(projection(X), y, train, held_out)


def fit_all(X: np.ndarray, X_pos: np.ndarray, y: np.ndarray, k: int) -> dict[str, Projection]:
    """The default sees no labels. Two more rows part the labels' advantage from the method's."""
    criterion = held_out_accuracy(X, y)
    return untuned(X, X_pos, k) | {
        CCA: ridge_cca(X, X_pos, k, criterion),
        CPCA: contrastive_pca(X, X_pos, k, criterion),
        f"{CCA}, tuned without labels": ridge_cca(X, X_pos, k),
        "PCA++, shrinkage tuned on labels": tuned_on_pairs(
            lambda rows: ridged(X[rows], X_pos[rows], k), SHRINKAGES, X, X_pos, criterion
        ),
        "PCAPlusPlus(), any number": projection_of(PCAPlusPlus().fit(X, X_pos=X_pos)),
    }
