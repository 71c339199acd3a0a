"""The cosines between the axes of all tags, and a bound that allows for their correlation."""

from typing import Any

import numpy as np

from .._blocks.groups import group_means
from .._blocks.memory import require_memory
from .._blocks.products import back_project, project_on_host
from .._blocks.rows import Table
from ..backends import HOST, HostArray, move


def tag_axes(table: Table, tags: Any) -> tuple[HostArray, HostArray, HostArray]:
    """Return the cosines, their bounds, and the tags' covariances. doc/theory.rst has the proof."""
    (n, k), d = tags.shape, table.shape[1]
    if tags.nnz == 0:
        raise ValueError("No row of y1 has a tag.")
    require_memory(table.backend, 8.0 * k * (3 * n + 4 * d + 8 * k), f"{k:,} axes", "Drop tags.")
    origin, shares = group_means(table, np.zeros(n, np.intp), 1).means[0, :], tags.sum(axis=0) / n
    covariances = (tags.T @ tags.astype(float)).toarray() / n - np.outer(shares, shares)
    sums = table.reduce(lambda X, Y: move(back_project(X, origin, Y.toarray()), HOST), np.add, tags)
    spreads, lengths = np.sqrt(shares * (1 - shares)), np.linalg.norm(sums, axis=0)
    has_axis = (spreads > 0) & (lengths > 0)
    axes, spreads = sums / np.where(has_axis, lengths, np.inf), np.where(has_axis, spreads, 1)
    # The standard deviations along each axis: between the tag's two sides, and within them.
    between = np.where(has_axis, lengths / n / spreads, 1)
    within = np.sqrt(np.maximum(project_on_host(table, origin, axes).var(axis=0) - between**2, 0))
    overlaps = np.minimum(np.abs(covariances) / np.outer(spreads, spreads), 1)
    bounds = (between * overlaps + within * np.sqrt(1 - overlaps**2)) / between[:, None]
    bounds = np.where(np.outer(has_axis, has_axis), np.minimum(bounds, bounds.T), np.inf)
    return np.minimum(np.abs(axes.T @ axes), 1), bounds, covariances
