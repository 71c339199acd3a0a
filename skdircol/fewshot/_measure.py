"""Measuring few-shot error over random episodes."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.utils.parallel import Parallel, delayed

from .._data.labels import positions_in, read_classes, read_labels
from .._data.matrix import read_local_matrix
from .._data.rows import is_frame
from .._data.seeds import Seed, read_seed
from ..backends._base import Indices
from ..backends._select import HOST, backend_of
from ._episodes import Pool
from ._nearest import EpisodeRunner
from ._progress import with_progress


@dataclass(frozen=True)
class FewShotError:
    """A measured few-shot error.

    Attributes
    ----------
    mean : float
        The class-balanced error, averaged over episodes.
    std_error : float
        Its standard error over episodes, for this pool; infinite if there was one episode. It
        leaves out the luck of the pool itself.
    errors : ndarray of shape (n_episodes,)
    """

    mean: float
    std_error: float
    errors: NDArray[Any] = field(repr=False, compare=False)


def few_shot_error(
    X: Any,
    y: Any,
    n_shots: int,
    *,
    n_ways: int | None = None,
    n_episodes: int = 100,
    estimator: Any = None,
    n_jobs: int | None = None,
    random_state: Seed = 0,
    progress: bool = False,
) -> FewShotError:
    """Measure the class-balanced error of a classifier trained on ``n_shots`` rows a class.

    The episodes are those of `FewShotSplit` with the same arguments.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
    y : array-like of shape (n_samples,)
        At least ``n_shots + 1`` rows of each class.
    n_shots : int
    n_ways : int, optional
        Each episode has this many random classes; all of them by default.
    n_episodes : int, default=100
    estimator : classifier, optional
        Cloned and fitted for each episode. By default nearest centroid, on all episodes at once.
    n_jobs : int, optional
        Processes for ``estimator``.
    random_state : int, Generator, RandomState or None, default=0
    progress : bool, default=False
        Show a progress bar, with tqdm.

    Returns
    -------
    FewShotError

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skdircol.fewshot import few_shot_error
    >>> round(few_shot_error(*load_digits(return_X_y=True), n_shots=5).mean, 2)
    0.16
    """
    rows = read_local_matrix(X, "few_shot_error")
    pool = Pool(*read_classes(y, rows.shape[0]))
    episodes = pool.episodes(n_shots, n_ways, n_episodes, read_seed(random_state))
    if estimator is None:
        runner = EpisodeRunner(rows, pool)
        batches = np.array_split(
            episodes, math.ceil(n_episodes / runner.batch_size(episodes.shape[1]))
        )
        steps = with_progress(batches, len(batches), "batches of episodes", progress)
        errors = np.concatenate([runner.errors(batch) for batch in steps])
    else:
        jobs = (delayed(_error)(clone(estimator), rows.data, pool, support) for support in episodes)
        results = Parallel(n_jobs, return_as="generator")(jobs)
        errors = np.array(list(with_progress(results, n_episodes, "episodes", progress)))
    spread = float(errors.std(ddof=1)) if n_episodes > 1 else math.inf
    return FewShotError(float(errors.mean()), spread / math.sqrt(n_episodes), errors)


def _error(estimator: Any, X: Any, pool: Pool, support: Indices) -> float:
    train, test = np.sort(support, axis=None), pool.queries(support)
    estimator.fit(_take(X, train), pool.classes[pool.codes[train]])
    predicted = read_labels(
        estimator.predict(_take(X, test)), len(test), name="estimator.predict(X)"
    )
    codes = np.unique(pool.codes[test], return_inverse=True)[1]
    is_missed = positions_in(pool.classes, predicted) != pool.codes[test]
    return float(np.mean(np.bincount(codes, is_missed) / np.bincount(codes)))


def _take(X: Any, rows: Indices) -> Any:
    if is_frame(X) and hasattr(X, "iloc"):
        return X.iloc[rows]
    return X[rows] if (input_backend := backend_of(X)) is HOST else input_backend.take(X, rows)
