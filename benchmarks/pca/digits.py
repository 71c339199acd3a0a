"""Five-fold accuracy from ten components of `skdircol.datasets.load_digits_on_photos`."""

import numpy as np
from arguments import parse_arguments
from labelled import fit_all
from methods import LDA, OURS, projection_of
from peers import shrinkage_lda
from projections import accuracy
from sklearn.model_selection import StratifiedKFold
from sklearn.utils import Bunch
from tables import beside, by_name, publish

from skdircol import PCAPlus, PCAPlusPlus
from skdircol.datasets import load_digits_on_photos

N_COMPONENTS = 10


def accuracies(data: Bunch, train: np.ndarray, test: np.ndarray) -> dict[str, float]:
    X, X_pos, y = data.X[train], data.X_pos[train], data.y[train]
    maps = fit_all(X, X_pos, y, N_COMPONENTS) | {
        "PCA+, pairs from y": projection_of(PCAPlus(N_COMPONENTS).fit(X, y)),
        "PCA++, pairs from y": projection_of(PCAPlusPlus(N_COMPONENTS).fit(X, y)),
        LDA: shrinkage_lda(X, y).transform,
        "all 64 pixels": np.asarray,
    }
    return {name: accuracy(to(data.X), data.y, train, test) for name, to in maps.items()}


def cross_validated(seed: int) -> dict[str, float]:
    data = load_digits_on_photos(random_state=seed)
    folds = StratifiedKFold(5, shuffle=True, random_state=seed).split(data.X, data.y)
    scores = by_name([accuracies(data, train, test) for train, test in folds])
    return {name: float(np.mean(values)) for name, values in scores.items()}


def main() -> None:
    arguments = parse_arguments(__doc__, draws=3)
    scores = by_name([cross_validated(seed) for seed in range(arguments.draws)])
    title = "Digits on photographs: five-fold accuracy"
    publish(title, beside(scores, OURS), arguments.output / "pca_digits.txt")


if __name__ == "__main__":
    main()
