"""CDNV and directional CDNV of labelled rows."""

from typing import Any

from .._base.entry_point import entry_point
from .._classes.collapse import mean_cdnv, read_spreads
from .._input.matrix import read_matrix
from ..backends import Backend
from ._gradients import warn_of_lost_gradient


@entry_point
def directional_cdnv(
    X: Any, y: Any, *, debias: bool = True, backend: str | Backend = "auto"
) -> float:
    """Return the variance along the decision axes over the squared gaps, averaged over pairs.

    It governs the error of nearest centroid when shots are many. Variance off the axes does not
    count here, though it hurts when shots are few: then compare bounds.

    Parameters
    ----------
    X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
    y : array-like of shape (n_samples,)
    debias : bool, default=True
        Remove what sampling noise adds to the gaps and to the variances. False gives the paper's
        plug-in value, by which wide noise looks collapsed. The two agree for large classes.
    backend : {"auto", "numpy", "cupy", "torch"} or Backend, default="auto"

    Returns
    -------
    float
        Lower is better. A pair of classes with n rows each counts as at most ``√(n / 2)``, which is
        also the value of a pair that the sample cannot tell apart. Without ``debias`` there is no
        ceiling, and equal means give infinity. A class of one row is left out, with a warning.

    See Also
    --------
    cdnv : Counts the variance in all directions.
    skdircol.DirectionalCollapseScorer : The value of each pair, and bounds on the error.
    skdircol.losses.directional_cdnv : The plug-in value with a gradient, to train on.

    References
    ----------
    Luthra, Salunkhe and Galanti, *Directional Neural Collapse Explains Few-Shot Transfer in
    Self-Supervised Learning*, arXiv:2603.03530.

    Examples
    --------
    >>> from skdircol.metrics import directional_cdnv
    >>> X = [[-1, -9], [1, 9], [9, -9], [11, 9]]
    >>> round(directional_cdnv(X, [0, 0, 1, 1], debias=False), 6)
    0.01
    """
    warn_of_lost_gradient("directional_cdnv", X)
    spreads, counts = read_spreads(read_matrix(X, backend), y, debias)
    return mean_cdnv(spreads, counts, directional=True, debias=debias)


@entry_point
def cdnv(X: Any, y: Any, *, debias: bool = True, backend: str | Backend = "auto") -> float:
    """Return the class-distance-normalised variance ``(v_i + v_j) / d²``, averaged over pairs.

    This is the definition in Luthra, Salunkhe and Galanti's paper. Their code reports half of it.

    Parameters
    ----------
    X, y, debias, backend
        As in `directional_cdnv`.

    Returns
    -------
    float
        Lower is better. As in `directional_cdnv`, but the ceiling of a pair is 100 times as high.

    See Also
    --------
    directional_cdnv : Counts the variance along the decision axes only.
    skdircol.losses.cdnv : The plug-in value with a gradient, to train on.

    References
    ----------
    Luthra, Salunkhe and Galanti, *Directional Neural Collapse Explains Few-Shot Transfer in
    Self-Supervised Learning*, arXiv:2603.03530.

    Examples
    --------
    >>> from skdircol.metrics import cdnv
    >>> X = [[-1, -9], [1, 9], [9, -9], [11, 9]]
    >>> round(cdnv(X, [0, 0, 1, 1], debias=False), 6)
    1.64
    """
    warn_of_lost_gradient("cdnv", X)
    spreads, counts = read_spreads(read_matrix(X, backend), y, debias, directional=False)
    return mean_cdnv(spreads, counts, directional=False, debias=debias)
