"""This library's way to choose rows, and its two learners."""

from numpy.typing import NDArray
from protocol import UNLABELED
from rounds import Method, random_rows

from skdircol import FewShotClassifier, SemiSupervisedClassifier
from skdircol.labeling import rows_to_label


def chosen_rows(X: NDArray, y: NDArray, n_rows: int, seed: int) -> NDArray:
    return rows_to_label(X, y, n_rows, random_state=seed)


def few_shot(X: NDArray, y: NDArray) -> FewShotClassifier:
    return FewShotClassifier().fit(X[y != UNLABELED], y[y != UNLABELED])


def semi_supervised(X: NDArray, y: NDArray) -> SemiSupervisedClassifier:
    return SemiSupervisedClassifier().fit(X, y)


def with_uniform_priors(X: NDArray, y: NDArray) -> SemiSupervisedClassifier:
    return SemiSupervisedClassifier(priors="uniform").fit(X, y)


METHODS = [
    Method("random + FewShotClassifier", random_rows, few_shot),
    Method("random + SemiSupervisedClassifier", random_rows, semi_supervised),
    Method("chosen + FewShotClassifier", chosen_rows, few_shot),
    Method("chosen + SemiSupervisedClassifier", chosen_rows, semi_supervised),
    Method("chosen + SemiSupervisedClassifier, uniform", chosen_rows, with_uniform_priors),
]
