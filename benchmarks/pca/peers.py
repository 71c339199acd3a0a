"""What a user would pick instead of PCA++, each tuned by cross-validation on the training rows."""

from collections.abc import Callable

import numpy as np
from cca_zoo.linear import RidgeCCA
from contrastive import CPCA
from projections import Projection, correlation
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import KFold, StratifiedKFold
from tuning import N_FOLDS, Criterion, Family, tuned

# Each grid runs out to where its method stops changing, so a choice at an end loses nothing.
# Ridges are in units of the mean variance, so that one grid serves data of any scale.
RIDGES = (1e-8, 1e-6, *np.logspace(-4, 2, 13), 1e4)
# Dense just above 1, where the background cancels and the answer moves fastest.
ALPHAS = (1e-3, 0.5, 0.8, 1, 1.1, 1.3, 1.6, 2, 3, 5, 10, 30, 100, 1e3, 1e6)
LDA_SHRINKAGES = (1e-6, 1e-3, 0.01, 0.03, 0.1, 0.3, 0.5, 0.7, 0.8, 0.9, 0.97, 1.0)


def ridge_cca(
    X: np.ndarray,
    X_pos: np.ndarray,
    k: int,
    criterion: Criterion[Projection] | None = None,
    *,
    views_are_alike: bool = True,
    in_hindsight: bool = False,
) -> Projection:
    """Fit cca-zoo's ridge CCA. Alike views share the mean of its two filters, the less noisy."""
    unit = X.var(axis=0).mean()

    def family(rows: np.ndarray) -> Callable[[float], Projection]:
        def fit(ridge: float) -> Projection:
            shrinkage = ridge * unit / (1 + ridge * unit)
            model = RidgeCCA(k, shrinkage=shrinkage).fit([X[rows], X_pos[rows]])
            (first, second), means = model.weights_, model.means_
            if views_are_alike:
                return Projection((first + second).T / 2, np.mean(means, axis=0))
            return Projection(first.T, means[0], Projection(second.T, means[1]))

        return fit

    return tuned_on_pairs(family, RIDGES, X, X_pos, criterion, in_hindsight)


def contrastive_pca(
    X: np.ndarray,
    X_pos: np.ndarray,
    k: int,
    criterion: Criterion[Projection] | None = None,
    *,
    in_hindsight: bool = False,
) -> Projection:
    """Fit cPCA to both views against their differences, which have the background's covariance."""

    def family(rows: np.ndarray) -> Callable[[float], Projection]:
        views, differences = np.vstack([X[rows], X_pos[rows]]), (X - X_pos)[rows] / 2**0.5
        # Working in the span of the rows loses nothing, and spares wide data a d × d problem.
        basis = np.linalg.qr(views.T)[0]
        model = CPCA(k, standardize=False)
        model.fit(views @ basis, differences @ basis, preprocess_with_pca_dim=basis.shape[1])

        def fit(alpha: float) -> Projection:
            # CPCA keeps no directions, so read them from its image of the basis.
            filters = model.transform(basis, alpha_selection="manual", alpha_value=alpha)
            return Projection(filters.real.T, views.mean(axis=0))

        return fit

    return tuned_on_pairs(family, ALPHAS, X, X_pos, criterion, in_hindsight)


def shrinkage_lda(X: np.ndarray, y: np.ndarray) -> LinearDiscriminantAnalysis:
    def family(rows: np.ndarray) -> Callable[[float], LinearDiscriminantAnalysis]:
        return lambda shrinkage: LinearDiscriminantAnalysis("eigen", shrinkage).fit(
            X[rows], y[rows]
        )

    return tuned(
        family,
        LDA_SHRINKAGES,
        lambda model, _, held_out: model.score(X[held_out], y[held_out]),
        StratifiedKFold(N_FOLDS, shuffle=True, random_state=0).split(X, y),
    )


def tuned_on_pairs(
    family: Family[Projection],
    grid: tuple[float, ...],
    X: np.ndarray,
    X_pos: np.ndarray,
    criterion: Criterion[Projection] | None,
    in_hindsight: bool = False,
) -> Projection:
    """Tune on ``criterion``, or else on held-out alignment, as PCA++ does.

    ``in_hindsight`` holds nothing out: it is for a criterion that knows the truth.
    """

    def alignment(projection: Projection, _: np.ndarray, held_out: np.ndarray) -> float:
        return correlation(*projection.of_pairs(X[held_out], X_pos[held_out]))

    rows = np.arange(len(X))
    folds = (
        [(rows, rows)] if in_hindsight else KFold(N_FOLDS, shuffle=True, random_state=0).split(X)
    )
    return tuned(family, grid, criterion or alignment, folds)
