"""scikit-learn's learners for a pool, and scikit-activeml's best ways to choose rows.

Each has the settings that did best on the public sets, among the few that were tried.
"""

from baseline import logistic_regression
from classifiers import logistic
from numpy.typing import NDArray
from protocol import UNLABELED
from rounds import Method, random_rows
from skactiveml.base import SingleAnnotatorPoolQueryStrategy
from skactiveml.classifier import SklearnClassifier
from skactiveml.pool import Clue, MaxHerding, TypiClust, UncertaintySampling
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler, normalize
from sklearn.semi_supervised import LabelSpreading, SelfTrainingClassifier


def label_spreading(X: NDArray, y: NDArray) -> Pipeline:
    # On centred unit rows one width suits every set, and this kernel beats the nearest neighbours.
    spreading = LabelSpreading(kernel="rbf", gamma=10, alpha=0.8)
    return make_pipeline(StandardScaler(with_std=False), Normalizer(), spreading).fit(X, y)


def self_training(X: NDArray, y: NDArray) -> SelfTrainingClassifier:
    return SelfTrainingClassifier(logistic(), threshold=0.5, max_iter=3).fit(X, y)


def typi_clust(X: NDArray, y: NDArray, n_rows: int, seed: int) -> NDArray:
    strategy = TypiClust(missing_label=UNLABELED, random_state=seed)
    return strategy.query(_centred_unit_rows(X), y, batch_size=n_rows)


def max_herding(X: NDArray, y: NDArray, n_rows: int, seed: int) -> NDArray:
    # The default gamma is one over the number of columns, which is nearly flat on unit rows.
    strategy = MaxHerding(metric_dict={"gamma": 1.0}, missing_label=UNLABELED, random_state=seed)
    return strategy.query(_centred_unit_rows(X), y, batch_size=n_rows)


def clue(X: NDArray, y: NDArray, n_rows: int, seed: int) -> NDArray:
    strategy = Clue(
        method="margin_sampling",
        # The strategy does not hand its own seed to k-means.
        cluster_algo_dict={"random_state": seed},
        missing_label=UNLABELED,
        random_state=seed,
    )
    return _query_with_model(strategy, X, y, n_rows, seed)


def margin(X: NDArray, y: NDArray, n_rows: int, seed: int) -> NDArray:
    strategy = UncertaintySampling("margin_sampling", missing_label=UNLABELED, random_state=seed)
    return _query_with_model(strategy, X, y, n_rows, seed)


def _query_with_model(
    strategy: SingleAnnotatorPoolQueryStrategy, X: NDArray, y: NDArray, n_rows: int, seed: int
) -> NDArray:
    # There is no model before the first labels, so these strategies start from typical rows.
    if (y == UNLABELED).all():
        return typi_clust(X, y, n_rows, seed)
    model = SklearnClassifier(logistic(), missing_label=UNLABELED, random_state=seed)
    return strategy.query(_centred_unit_rows(X), y, model, batch_size=n_rows)


def _centred_unit_rows(X: NDArray) -> NDArray:
    return normalize(X - X.mean(axis=0))


METHODS = [
    Method("random + LabelSpreading", random_rows, label_spreading),
    Method("random + SelfTraining", random_rows, self_training),
    Method("TypiClust + logistic", typi_clust, logistic_regression),
    Method("MaxHerding + logistic", max_herding, logistic_regression),
    Method("CLUE + logistic", clue, logistic_regression),
    Method("margin + logistic", margin, logistic_regression),
]
