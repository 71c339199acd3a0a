"""Measuring few-shot error over random episodes."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._base.entry_point import entry_point
from .._blocks.rows import Rows
from .._classify.nearest_centroid import NearestCentroidCertified
from .._input.arguments import Seed, check_count, check_n_ways, read_seed
from ..backends import HostArray
from .jackknife import Jackknife
from .learner import Learner
from .pool import Episodes, LabelledPool, read_pool

# Tables and plots sample the queries of an episode that would take more distances than this.
_EPISODE_DISTANCES = 100_000
_EPISODE_QUERIES = 500


@dataclass(frozen=True)
class FewShotError:
    """A measured few-shot error.

    Attributes
    ----------
    mean : float
        The class-balanced error, averaged over episodes.
    std_error : float
        Its standard error, over the draw of both the labelled rows (by the jackknife) and the
        episodes. The true error is within 1.96 of them in about 95% of samples. It
        is infinite if there was one episode.
    errors : ndarray of shape (n_episodes,)

    See Also
    --------
    few_shot_error : The function that returns one.
    """

    mean: float
    std_error: float
    errors: HostArray = field(repr=False, compare=False)

    def __repr__(self) -> str:
        return f"FewShotError(mean={self.mean:.4g}, std_error={self.std_error:.2g})"


@entry_point
def few_shot_error(
    X: Any,
    y: Any,
    n_shots: int,
    *,
    n_ways: int | None = None,
    n_episodes: int = 100,
    n_queries: int | None = None,
    estimator: Any = None,
    groups: Any = None,
    n_jobs: int | None = None,
    random_state: Seed = 0,
    progress: bool = False,
) -> FewShotError:
    """Measure the class-balanced error of a classifier trained on ``n_shots`` rows a class.

    On independent rows, the episodes are those of `FewShotSplit` with the same arguments.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
    y : array-like of shape (n_samples,)
        At least ``n_shots + 1`` rows of each class.
    n_shots : int
    n_ways : int, optional
        Each episode has this many random classes; all of them by default.
    n_episodes : int, default=100
    n_queries : int, optional
        At most this many random queries of each class in an episode; by default all its other
        rows. It cuts the cost on a large pool, and leaves the shots and the expected error as
        they are.
    estimator : classifier, optional
        Cloned and fitted for each episode. By default nearest centroid, on all episodes at once.
    groups : array-like of shape (n_samples,), optional
        Ids of rows that belong together. One row is drawn from each group, as from copies and tight
        clusters, so a shot is one group, and the queries are of other groups.
    n_jobs : int, optional
        Processes for ``estimator``.
    random_state : int, Generator, RandomState or None, default=0
    progress : bool, default=False
        Show a progress bar, with tqdm.

    Returns
    -------
    FewShotError

    See Also
    --------
    forecast_curve : The error at any number of shots, with intervals.
    certify_few_shot : An upper bound that holds with a stated confidence.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skdircol.fewshot import few_shot_error
    >>> round(few_shot_error(*load_digits(return_X_y=True), n_shots=5).mean, 2)
    0.16
    """
    rows, pool = read_pool(X, y, "few_shot_error", groups)
    learner = Learner(rows, pool, estimator, n_jobs)
    return measure_error(learner, n_shots, n_ways, n_episodes, n_queries, random_state, progress)


def measure_error(
    learner: Learner,
    n_shots: int,
    n_ways: int | None,
    n_episodes: int,
    n_queries: int | None,
    random_state: Seed,
    progress: bool = False,
) -> FewShotError:
    episodes = draw_episodes(learner, n_shots, n_ways, n_episodes, n_queries, random_state)
    return mean_error(Jackknife.of(learner, episodes, progress))


def draw_episodes(
    learner: Learner,
    n_shots: int,
    n_ways: int | None,
    n_episodes: int,
    n_queries: int | None,
    random_state: Seed,
) -> Episodes:
    """Draw episodes from the learner's pool, unless they would take it far too long."""
    pool = learner.pool
    n_ways = check_n_ways(n_ways, len(pool.classes))
    check_count("n_episodes", n_episodes)
    check_count("n_queries", n_queries, also=[None])
    per_class = min(float(pool.sizes.mean()), n_queries or math.inf)
    learner.require_feasible(n_ways, per_class * n_ways * n_episodes)
    return pool.episodes(n_shots, n_ways, n_episodes, read_seed(random_state), n_queries)


def mean_error(measured: Jackknife) -> FewShotError:
    return FewShotError(float(measured.errors.mean()), measured.standard_error(), measured.errors)


def affordable_queries(pool: LabelledPool, n_ways: int | None) -> int | None:
    """Return the ``n_queries`` for a caller that runs hundreds of episodes many times over."""
    n_ways = check_n_ways(n_ways, len(pool.classes))
    if n_ways**2 * pool.sizes.mean() <= _EPISODE_DISTANCES:
        return None
    return math.ceil(_EPISODE_QUERIES / n_ways)


def fit_for_bounds(
    rows: Rows, pool: LabelledPool, methods: list[str], debias: bool
) -> NearestCentroidCertified:
    """Fit once for all of these bounds. Only the conditional one needs more than the moments."""
    bound = "conditional" if "conditional" in methods else "cantelli"
    model = NearestCentroidCertified(bound=bound, debias=debias, resumable=False)
    # The pool has one row of each group already.
    return model.fit(rows.data, pool.classes[pool.codes], groups=np.arange(len(pool.codes)))
