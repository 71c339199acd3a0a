"""What one does with no help: label random rows, and fit logistic regression."""

from classifiers import logistic
from numpy.typing import NDArray
from protocol import UNLABELED
from rounds import Method, random_rows
from sklearn.pipeline import Pipeline


def logistic_regression(X: NDArray, y: NDArray) -> Pipeline:
    return logistic().fit(X[y != UNLABELED], y[y != UNLABELED])


METHODS = [Method("random + logistic", random_rows, logistic_regression, budgets=(2, 3, 5, 8))]
