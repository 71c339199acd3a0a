"""Three of the metrics as training losses, differentiable in torch and JAX.

No shape depends on a value, and no value is read on the host. So a loss never waits for the
device, and can be traced by ``jax.jit`` and ``torch.compile(fullgraph=True)``.
"""

import math
from typing import Any

import numpy as np

from ._input.arguments import check_number
from ._input.partial_labels import read_known_labels
from ._input.spelling import clean
from .backends import Array, HostArray, device_of, full_precision, namespace_of

__all__ = ["cdnv", "directional_cdnv", "spectral_contrastive_loss"]


def directional_cdnv(Z: Array, y: Any) -> Array:
    """Return the directional CDNV of a batch, with its gradient.

    It takes memory for a few matrices of shape (n_samples, n_samples).

    Parameters
    ----------
    Z : torch, JAX or NumPy array of shape (n_samples, n_features)
    y : array-like of shape (n_samples,)
        It may be on the device of Z. Rows with no label, such as -1 or NaN, are left out, and so is
        a class with one row in the batch. If y holds only -1 and 1, both are classes.

    Returns
    -------
    0-d array
        On the device of Z, in float64 if Z is, and else in float32. It equals the metric with
        ``debias=False``, where that is finite. A pair of classes whose means meet, to rounding,
        counts as one over the dtype's epsilon and adds no gradient. A batch with no pair of classes
        gives 0.

    See Also
    --------
    skdircol.metrics.directional_cdnv : The metric, as a float, for any amount of data.
    cdnv : Counts the variance in all directions.

    Examples
    --------
    >>> import numpy as np
    >>> from skdircol import losses
    >>> Z = np.array([[-1.0, -9], [1, 9], [9, -9], [11, 9]])
    >>> round(float(losses.directional_cdnv(Z, [0, 0, 1, 1])), 6)
    0.01
    """
    return _mean_cdnv(Z, y, directional=True)


def cdnv(Z: Array, y: Any) -> Array:
    """Return the CDNV of a batch, ``(v_i + v_j) / d²`` averaged over pairs, with its gradient.

    Parameters
    ----------
    Z, y
        As in `directional_cdnv`.

    Returns
    -------
    0-d array
        As in `directional_cdnv`.

    See Also
    --------
    skdircol.metrics.cdnv : The metric, as a float, for any amount of data.
    directional_cdnv : Counts the variance along the decision axes only.

    Examples
    --------
    >>> import numpy as np
    >>> from skdircol import losses
    >>> Z = np.array([[-1.0, -9], [1, 9], [9, -9], [11, 9]])
    >>> round(float(losses.cdnv(Z, [0, 0, 1, 1])), 6)
    1.64
    """
    return _mean_cdnv(Z, y, directional=False)


def spectral_contrastive_loss(Z: Array, Z_pos: Array, *, tau: float | Array = 1.0) -> Array:
    """Return ``-E[zᵀz⁺] + tau ‖E[z zᵀ] - I‖_F``, the latter over both views, with its gradient.

    Parameters
    ----------
    Z, Z_pos : torch, JAX or NumPy array of shape (n_samples, n_features)
    tau : float or 0-d array, default=1.0
        An array may be traced or learnt, so its value is not checked.

    Returns
    -------
    0-d array
        On the device of Z, in float64 if a view is, and else in float32.

    See Also
    --------
    skdircol.metrics.spectral_contrastive_loss : The same value as a float, for any amount of data.

    Examples
    --------
    >>> import numpy as np
    >>> from skdircol import losses
    >>> Z = np.array([[1.0, 1], [1, -1]])
    >>> float(losses.spectral_contrastive_loss(Z, Z))
    -2.0
    """
    Z, Z_pos = _read_batch(Z, "Z"), _read_batch(Z_pos, "Z_pos")
    tau = _read_tau(tau, Z)
    if namespace_of(Z) is not namespace_of(Z_pos):
        raise ValueError("Z and Z_pos must be arrays of one library.")
    if Z.shape != Z_pos.shape:
        raise ValueError(
            f"Z_pos must have the shape of Z, {tuple(Z.shape)}; got {tuple(Z_pos.shape)}."
        )
    xp, (n, d) = namespace_of(Z), Z.shape
    with full_precision(Z):
        views = xp.concat([Z, Z_pos])
        identity = xp.eye(d, dtype=views.dtype, device=device_of(Z))
        squares = xp.sum((views.T @ views / (2 * n) - identity) ** 2)
    # The slope of a square root is infinite at 0, where whitened views lie.
    distance = xp.where(squares == 0, squares, xp.sqrt(_or_one(xp, squares)))
    return tau * distance - xp.sum(Z * Z_pos) / n


def _mean_cdnv(Z: Array, y: Any, *, directional: bool) -> Array:
    Z = _read_batch(Z, "Z")
    with full_precision(Z):
        return _mean_over_pairs(Z, _same_class(y, Z), directional)


def _mean_over_pairs(Z: Array, same_class: Array, directional: bool) -> Array:
    """Each row stands for its class, so that no shape depends on the number of classes."""
    xp = namespace_of(Z)
    same = xp.astype(same_class, Z.dtype)
    sizes = xp.sum(same, axis=1)
    is_known = xp.astype(sizes > 1, Z.dtype)
    # The loss depends on neither origin nor scale, and these keep the squares precise.
    Z = is_known[:, None] * (Z - is_known @ Z / _or_one(xp, xp.sum(is_known)))
    Z = Z / _or_one(xp, xp.max(xp.abs(Z)))
    means = same @ Z / sizes[:, None]
    residuals = Z - means
    spreads, norms = xp.sum(residuals**2, axis=1), xp.sum(means**2, axis=1)
    gaps = norms[:, None] + norms[None, :] - 2 * (means @ means.T)

    eps = float(xp.finfo(Z.dtype).eps)
    rounding = eps * (4 * norms + same @ spreads / sizes)
    meets = gaps <= rounding[:, None] + rounding[None, :]
    gaps = xp.where(meets, xp.ones_like(gaps), gaps)
    if directional:
        along_axes = xp.sum(residuals * means, axis=1)[:, None] - residuals @ means.T
        ratios = (along_axes / gaps) ** 2
    else:
        ratios = (spreads[:, None] + spreads[None, :]) / gaps
    ratios = xp.where(meets, xp.full_like(ratios, 1 / eps), ratios)

    shares = is_known / sizes
    weights = shares[:, None] * shares[None, :] * (1 - same)
    return xp.sum(weights * ratios) / _or_one(xp, xp.sum(weights))


def _read_batch(Z: Array, name: str) -> Array:
    """Return the rows in float32 or float64, with their gradient."""
    xp = namespace_of(Z)
    if xp is None:
        raise ValueError(
            f"{name} must be one torch, JAX or NumPy array; got a {type(Z).__name__}. Stack its "
            "rows, or use skdircol.metrics if no gradient is needed."
        )
    if Z.ndim != 2 or 0 in Z.shape or xp.isdtype(Z.dtype, "complex floating"):
        raise ValueError(
            f"{name} must be a real matrix of shape (n_samples, n_features); got {Z.dtype} of "
            f"shape {tuple(Z.shape)}."
        )
    return Z if Z.dtype == xp.float64 else xp.astype(Z, xp.float32, copy=False)


def _read_tau(tau: Any, Z: Array) -> Any:
    xp = namespace_of(Z)
    if namespace_of(tau) is not xp or isinstance(Z, np.ndarray):
        tau = tau if namespace_of(tau) is None or tau.ndim else tau.item()
        check_number("tau", tau)
        return float(tau)
    if math.prod(tau.shape) != 1:
        raise ValueError(f"tau must be one number; got shape {tuple(tau.shape)}.")
    return xp.astype(xp.reshape(tau, ()), Z.dtype)


def _same_class(y: Any, Z: Array) -> Array:
    """Tell, for each two rows, whether they have one label. A row with none is a class alone."""
    xp, n, device = namespace_of(Z), Z.shape[0], device_of(Z)
    if namespace_of(y) is not xp or isinstance(Z, np.ndarray):
        y = _as_numbers(y, n)
    elif tuple(y.shape) != (n,):
        raise ValueError(f"y must hold one label for each of {n} rows; got shape {tuple(y.shape)}.")
    y = xp.asarray(y, device=device)
    same = y[:, None] == y[None, :]
    if xp.isdtype(y.dtype, ("signed integer", "real floating")):
        same = same & ((y != -1) | xp.all((xp.abs(y) == 1) | (y != y)))
    return same | xp.eye(n, dtype=xp.bool, device=device)


def _as_numbers(y: Any, n_rows: int) -> HostArray:
    """Return labels of any type as numbers: NaN for none, -1 and 1 as they are, others from 2."""
    positions, labels = read_known_labels(y, n_rows, classes=np.array([-1]))
    classes, codes = np.unique(labels, return_inverse=True)
    signs = [{"-1": -1, "1": 1}.get(clean(str(label))) for label in classes.tolist()]
    numbers = np.full(n_rows, np.nan, np.float32)
    numbers[positions] = np.array([sign or code + 2 for code, sign in enumerate(signs)])[codes]
    return numbers


def _or_one(xp: Any, value: Array) -> Array:
    """Return 1 in place of 0, so that neither a value nor its gradient divides by it."""
    return xp.where(value == 0, xp.ones_like(value), value)
