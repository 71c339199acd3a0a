"""Few-shot episodes as a scikit-learn splitter."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from sklearn.model_selection import BaseCrossValidator

from .._base.entry_point import entry_point
from .._blocks.groups import ranks_in_groups
from .._dependence.any_input import find_groups_in
from .._dependence.groups import independent_rows
from .._episodes.pool import LabelledPool
from .._input.arguments import Seed, read_seed
from .._input.labels import format_labels, read_classes, read_groups
from ..backends import Indices

_GROUP_ATTEMPTS = 20


class FewShotSplit(BaseCrossValidator):
    """A ``cv=`` splitter whose training sets are a few shots of each class.

    The test set of an episode is every other row of its classes. With ``groups``, it leaves out
    the rows that share a group with a shot. If over 5% of the rows are near copies or lie in
    tight clusters, those count as groups too.

    Parameters
    ----------
    n_shots : int
        Training rows a class.
    n_ways : int, optional
        Each episode has this many random classes; all of them by default.
    n_episodes : int, default=100
    random_state : int, Generator, RandomState or None, default=0

    See Also
    --------
    few_shot_error : The error over these episodes, far faster for nearest centroid.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skdircol.fewshot import FewShotSplit
    >>> X, y = load_iris(return_X_y=True)
    >>> train, test = next(FewShotSplit(5, n_ways=2).split(X, y))
    >>> len(train), len(test)
    (10, 90)
    """

    # With metadata routing on, searches hand ``groups`` only to a splitter that asks for them.
    __metadata_request__split: ClassVar = {"groups": True}

    def __init__(
        self,
        n_shots: int,
        *,
        n_ways: int | None = None,
        n_episodes: int = 100,
        random_state: Seed = 0,
    ) -> None:
        self.n_shots = n_shots
        self.n_ways = n_ways
        self.n_episodes = n_episodes
        self.random_state = random_state

    @entry_point
    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Indices, Indices]]:
        """Yield the support rows and the query rows of each episode.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or None
        y : array-like of shape (n_samples,)
        groups : array-like of shape (n_samples,), optional
            Ids of rows that belong together, such as those of one patient. No group is on both
            sides of an episode. If the shots would leave a class no query, some groups are held
            out first, and the shots are drawn from the others.
        """
        n_rows = None if X is None else X.shape[0] if hasattr(X, "shape") else len(X)
        pool, rng = LabelledPool(*read_classes(y, n_rows)), read_seed(self.random_state)
        episodes = pool.episodes(self.n_shots, self.n_ways, self.n_episodes, rng).support
        ids = read_groups(groups, len(pool.codes))
        if X is not None:
            found = find_groups_in(X, pool.codes, ids)
            ids = found if ids is not None or len(independent_rows(found, None)) > 1 else None
        if ids is None:
            return ((np.sort(shots, axis=None), pool.other_rows(shots)) for shots in episodes)
        return (_split_by_group(pool, support, ids, rng) for support in episodes)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of episodes."""
        return self.n_episodes


def _split_by_group(
    pool: LabelledPool, support: Indices, groups: Indices, rng: np.random.Generator
) -> tuple[Indices, Indices]:
    """Return the support and queries of an episode, with no group in both."""
    (n_ways, n_shots), shots = support.shape, support.ravel()
    rows = np.union1d(pool.other_rows(support), shots)
    codes, ways = np.unique(pool.codes[rows], return_inverse=True)
    for _ in range(_GROUP_ATTEMPTS):
        is_query = ~np.isin(groups[rows], groups[shots])
        lacks_queries = np.bincount(ways[is_query], minlength=n_ways) == 0
        if not lacks_queries.any():
            return np.sort(shots), rows[is_query]
        free = rng.permutation(np.flatnonzero(~_hold_out(ways, groups[rows], n_shots, rng)))
        shots = rows[free[ranks_in_groups(ways[free]) < n_shots]]
    raise ValueError(
        f"Found no split of groups that gives {format_labels(pool.classes[codes[lacks_queries]])} "
        f"both {n_shots} shots and a query. Each class needs rows in two groups or more, and "
        "n_shots rows outside one of them. Copies and tight clusters count as groups."
    )


def _hold_out(ways: Indices, groups: Indices, n_shots: int, rng: np.random.Generator) -> Any:
    """Mark the rows of random groups, until each class has some, and leave each its shots."""
    order = np.argsort(groups, kind="stable")
    members = np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)
    sizes, is_held = np.bincount(ways), np.zeros(len(ways), bool)
    left = sizes.copy()
    for group in rng.permutation(len(members)):
        held, counts = np.unique(ways[members[group]], return_counts=True)
        if np.any(left[held] == sizes[held]) and np.all(left[held] - counts >= n_shots):
            left[held] -= counts
            is_held[members[group]] = True
    return is_held
