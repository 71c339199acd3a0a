"""The largest entries of long rows, with only a small part of each row ranked."""

from collections.abc import Callable
from typing import Any

from ._base import Array


def largest_by_piles(
    xp: Any, A: Array, k: int, depth: int, largest: Callable[[Array, int], Array]
) -> Array:
    """Deal the columns to piles of this depth, and use ``largest`` on what may hold the best k.

    The k largest entries lie in the k piles with the largest maxima, or in the columns left over.
    A maximum is far quicker than a ranking.
    """
    n_rows, n = A.shape
    n_piles, n_left = divmod(n, depth)
    maxima = A[:, : n - n_left].reshape(n_rows, depth, n_piles).max(axis=1)
    in_piles = largest(maxima, k)[:, :, None] + n_piles * xp.arange(depth)
    left_over = xp.broadcast_to(xp.arange(n - n_left, n), (n_rows, n_left))
    columns = xp.concat([in_piles.reshape(n_rows, -1), left_over], axis=1)
    best = largest(xp.take_along_axis(A, columns, axis=1), k)
    return xp.take_along_axis(columns, best, axis=1)
