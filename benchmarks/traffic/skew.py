"""The default priors, beside uniform ones, the true ones and one constant answer."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import f1_score
from tasks import LABELLINGS, POOL_SIZE, SKEWED, Row, shuffled

from skdircol import FewShotClassifier, NearestCentroidCertified, SemiSupervisedClassifier

BALANCED = "banking77_minilm", "clinc150_minilm", "clinc75_distilbert", "mnist5k", "cifar100_dinov2"

Fits = Callable[[NDArray, NDArray, NDArray], dict[str, Any]]


def skewed(folder: Path, seeds: range) -> Iterator[Row]:
    """SemiSupervisedClassifier on five skewed tasks, by its priors."""
    return _compare(folder, SKEWED, seeds, _with_pool)


def balanced(folder: Path, seeds: range) -> Iterator[Row]:
    """The same on five balanced sets, and on noise with their labels."""
    sets = dict.fromkeys(BALANCED, 0)
    for name, is_noise in ("real", False), ("noise", True):
        rows = _compare(folder, sets, seeds[: 1 if is_noise else 3], _with_pool, is_noise)
        yield from ({"rows": name, **row} for row in rows)


def without_a_pool(folder: Path, seeds: range) -> Iterator[Row]:
    """The other classifiers on the skewed tasks."""

    def fits(X: NDArray, known: NDArray, truth: NDArray) -> dict[str, Any]:
        models = {
            "few-shot": FewShotClassifier(),
            "few-shot, uniform": FewShotClassifier(priors="uniform"),
            "nearest centroid": NearestCentroidCertified(bound=None),
        }
        return {name: model.fit(X[known >= 0], known[known >= 0]) for name, model in models.items()}

    return _compare(folder, SKEWED, seeds, fits)


def _with_pool(X: NDArray, known: NDArray, truth: NDArray) -> dict[str, Any]:
    options = {"auto": "auto", "uniform": "uniform", "true": dict(enumerate(np.bincount(truth)))}
    options["true"] = {label: count for label, count in options["true"].items() if count}
    return {name: SemiSupervisedClassifier(priors=p).fit(X, known) for name, p in options.items()}


def _compare(
    folder: Path, sets: dict[str, int], seeds: range, fits: Fits, is_noise: bool = False
) -> Iterator[Row]:
    for labelling in LABELLINGS:
        runs = defaultdict(list)
        for name, n_kept in sets.items():
            for seed in seeds:
                X, y = shuffled(folder, name, n_kept, seed)
                X = np.random.default_rng(seed).normal(size=X.shape) if is_noise else X
                pool, new = slice(POOL_SIZE), slice(POOL_SIZE, None)
                known = labelling(X[pool], y[pool])
                for method, fitted in fits(X[pool], known, y[pool]).items():
                    runs[method].append(_figures(fitted, X[new], y[new]))
        for method, figures in runs.items():
            means = {key: float(np.mean([each[key] for each in figures])) for key in figures[0]}
            yield {"labels": labelling.__name__, "method": method, **means}


def _figures(fitted: Any, X: NDArray, y: NDArray) -> dict[str, float]:
    predicted, sets, shares = fitted.predict(X), fitted.predict_set(X), np.bincount(y) / len(y)
    priors = getattr(fitted, "class_prior_", np.full(sets.shape[1], 1 / sets.shape[1]))
    return {
        "accuracy": np.mean(predicted == y),
        "constant": shares.max(),
        "macro-F1": f1_score(y, predicted, average="macro"),
        "90% sets cover": np.mean(np.any(sets & (fitted.classes_ == y[:, None]), axis=1)),
        "size": sets.sum(axis=1).mean(),
        "prior of the largest": priors[fitted.classes_ == shares.argmax()].sum(),
    }
