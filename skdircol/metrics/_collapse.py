"""CDNV and directional CDNV of labelled rows."""

from __future__ import annotations

from typing import Any

from .._bounds.collapse import mean_over_pairs, pairwise_cdnv, pairwise_directional_cdnv
from .._classes.collapse import read_spreads
from ..backends._base import Backend


def directional_cdnv(
    X: Any, y: Any, *, debias: bool = False, backend: str | Backend = "auto"
) -> float:
    """Return the variance along the decision axes over the squared gaps, averaged over pairs.

    It governs the error of nearest centroid when shots are many. Variance off the axes does not
    count here, though it hurts when shots are few: then compare bounds.

    Parameters
    ----------
    X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
    y : array-like of shape (n_samples,)
    debias : bool, default=False
        Correct for the optimism of a small sample. False is the published definition.
    backend : {"auto", "numpy", "cupy", "torch"} or Backend, default="auto"

    Returns
    -------
    float
        Infinite if two classes have one mean.

    Examples
    --------
    >>> from skdircol.metrics import directional_cdnv
    >>> X = [[-1, -9], [1, 9], [9, -9], [11, 9]]
    >>> round(directional_cdnv(X, [0, 0, 1, 1]), 6)
    0.01
    """
    return mean_over_pairs(pairwise_directional_cdnv(read_spreads(X, y, debias, backend)))


def cdnv(X: Any, y: Any, *, debias: bool = False, backend: str | Backend = "auto") -> float:
    """Return the class-distance-normalised variance ``(v_i + v_j) / d²``, averaged over pairs.

    This is the definition in Luthra, Salunkhe and Galanti's paper. Their code reports half of it.

    Parameters
    ----------
    X, y, debias, backend
        As in `directional_cdnv`.

    Returns
    -------
    float
        Infinite if two classes have one mean.

    Examples
    --------
    >>> from skdircol.metrics import cdnv
    >>> X = [[-1, -9], [1, 9], [9, -9], [11, 9]]
    >>> round(cdnv(X, [0, 0, 1, 1]), 6)
    1.64
    """
    return mean_over_pairs(pairwise_cdnv(read_spreads(X, y, debias, backend)))


def both_cdnvs(X: Any, y: Any, *, debias: bool) -> tuple[float, float]:
    """Return the CDNV and the directional CDNV, from one reading of the rows."""
    spreads = read_spreads(X, y, debias, "auto")
    return mean_over_pairs(pairwise_cdnv(spreads)), mean_over_pairs(
        pairwise_directional_cdnv(spreads)
    )
