"""CDNV and directional CDNV of labelled rows."""

from typing import Any

from .._base.entry_point import entry_point
from .._classes.collapse import mean_cdnv, read_spreads
from ..backends import Backend
from ._gradients import warn_of_lost_gradient


@entry_point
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
        Infinite if two classes have one mean, or with ``debias`` if noise explains their gap.
        A class of one row has an unknown spread: it is left out, with a warning.

    See Also
    --------
    cdnv : Counts the variance in all directions.
    skdircol.DirectionalCollapseScorer : The value of each pair, and bounds on the error.
    skdircol.losses.directional_cdnv : The same value with a gradient, to train on.

    References
    ----------
    Luthra, Salunkhe and Galanti, *Directional Neural Collapse Explains Few-Shot Transfer in
    Self-Supervised Learning*, arXiv:2603.03530.

    Examples
    --------
    >>> from skdircol.metrics import directional_cdnv
    >>> X = [[-1, -9], [1, 9], [9, -9], [11, 9]]
    >>> round(directional_cdnv(X, [0, 0, 1, 1]), 6)
    0.01
    """
    warn_of_lost_gradient("directional_cdnv", X)
    return mean_cdnv(*read_spreads(X, y, debias, backend), directional=True)


@entry_point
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
        Infinite values and classes of one row are as in `directional_cdnv`.

    See Also
    --------
    directional_cdnv : Counts the variance along the decision axes only.
    skdircol.losses.cdnv : The same value with a gradient, to train on.

    References
    ----------
    Luthra, Salunkhe and Galanti, *Directional Neural Collapse Explains Few-Shot Transfer in
    Self-Supervised Learning*, arXiv:2603.03530.

    Examples
    --------
    >>> from skdircol.metrics import cdnv
    >>> X = [[-1, -9], [1, 9], [9, -9], [11, 9]]
    >>> round(cdnv(X, [0, 0, 1, 1]), 6)
    1.64
    """
    warn_of_lost_gradient("cdnv", X)
    return mean_cdnv(*read_spreads(X, y, debias, backend), directional=False)
