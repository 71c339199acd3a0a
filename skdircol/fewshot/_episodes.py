"""Drawing few-shot episodes from a labelled pool."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import BaseCrossValidator

from .._data.arguments import check_count, check_n_ways
from .._data.labels import format_labels, read_classes
from .._data.seeds import Seed, read_seed
from ..backends._base import Indices


@dataclass(frozen=True)
class Pool:
    """Labelled rows, by class."""

    classes: NDArray[Any]
    codes: Indices

    @cached_property
    def sizes(self) -> Indices:
        return np.bincount(self.codes)

    @cached_property
    def members(self) -> list[Indices]:
        return np.split(np.argsort(self.codes, kind="stable"), np.cumsum(self.sizes)[:-1])

    def require(self, n_rows: int, purpose: str) -> None:
        if len(short := self.classes[self.sizes < n_rows]):
            raise ValueError(
                f"{purpose} needs at least {n_rows} rows a class, and y has fewer for "
                f"{format_labels(short)}; the smallest class has {self.sizes.min()}."
            )

    def episodes(
        self, n_shots: int, n_ways: int | None, n_episodes: int, rng: np.random.Generator
    ) -> Indices:
        """Return support rows, of shape (n_episodes, n_ways, n_shots), with classes in order."""
        check_count("n_shots", n_shots)
        check_count("n_episodes", n_episodes)
        n_classes = len(self.classes)
        n_ways = check_n_ways(n_ways, n_classes)
        self.require(n_shots + 1, f"n_shots={n_shots}, with one row left to query,")
        # Drawn in order of first appearance, so that the names of the labels do not matter.
        by_appearance = np.argsort([rows[0] for rows in self.members])
        chosen = np.stack([rng.permutation(by_appearance)[:n_ways] for _ in range(n_episodes)])
        chosen.sort(axis=1)
        support = np.empty((n_episodes, n_ways, n_shots), np.intp)
        for code in by_appearance:
            places = np.nonzero(chosen == code)
            picks = _distinct_picks(rng, len(places[0]), self.sizes[code], n_shots)
            support[places] = self.members[code][picks]
        return support

    def queries(self, support: Indices) -> Indices:
        """Return the other rows of one episode's classes."""
        is_query = np.isin(self.codes, self.codes[support[:, 0]])
        is_query[support] = False
        return np.flatnonzero(is_query)


class FewShotSplit(BaseCrossValidator):
    """A ``cv=`` splitter whose training sets are a few shots of each class.

    The test set of an episode is every other row of its classes.

    Parameters
    ----------
    n_shots : int
        Training rows a class.
    n_ways : int, optional
        Each episode has this many random classes; all of them by default.
    n_episodes : int, default=100
    random_state : int, Generator, RandomState or None, default=0

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skdircol.fewshot import FewShotSplit
    >>> X, y = load_iris(return_X_y=True)
    >>> train, test = next(FewShotSplit(5, n_ways=2).split(X, y))
    >>> len(train), len(test)
    (10, 90)
    """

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

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Indices, Indices]]:
        """Yield the support rows and the query rows of each episode. ``groups`` is ignored."""
        n_rows = None if X is None else X.shape[0] if hasattr(X, "shape") else len(X)
        pool = Pool(*read_classes(y, n_rows))
        episodes = pool.episodes(
            self.n_shots, self.n_ways, self.n_episodes, read_seed(self.random_state)
        )
        return ((np.sort(support, axis=None), pool.queries(support)) for support in episodes)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of episodes."""
        return self.n_episodes


def _distinct_picks(rng: np.random.Generator, n_draws: int, size: int, n_picks: int) -> Indices:
    if size > 512:
        picks = [rng.choice(size, n_picks, replace=False) for _ in range(n_draws)]
        return np.array(picks, np.intp).reshape(n_draws, n_picks)
    return rng.permuted(np.tile(np.arange(size), (n_draws, 1)), axis=1)[:, :n_picks]
