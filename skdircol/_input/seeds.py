"""From a ``random_state`` argument to a generator."""

from typing import TypeAlias

import numpy as np

from .arguments import check_count

Seed: TypeAlias = int | np.random.Generator | np.random.RandomState | None


def read_seed(random_state: Seed, *stream: int) -> np.random.Generator:
    """Return a generator; with an integer seed, each ``stream`` gets an independent one."""
    if isinstance(random_state, np.random.Generator):
        return random_state
    if isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(random_state.randint(2**31, size=4))
    check_count("random_state", random_state, 0, also=[None])
    return np.random.default_rng(None if random_state is None else [random_state, *stream])


def fixed_seed(random_state: Seed) -> int:
    """Return a seed that gives every call the same draws, which a generator would not."""
    if isinstance(random_state, int | np.integer):
        check_count("random_state", random_state, 0, also=[None])
        return int(random_state)
    return int(read_seed(random_state).integers(2**63))
