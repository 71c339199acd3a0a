"""The terms of the spectral contrastive loss (Wu, Sun and Yang, arXiv:2511.12278, equation 1)."""

import operator
from typing import Any

from .._base.entry_point import entry_point
from .._blocks.memory import require_memory
from .._blocks.products import second_moments
from .._blocks.rows import Rows, Table
from .._input.arguments import check_number
from .._input.matrix import read_matrix
from .._pairs.views.sources import two_views
from ..backends import move
from ._gradients import warn_of_lost_gradient


@entry_point
def alignment(Z: Any, Z_pos: Any) -> float:
    """Return the mean inner product between two views, ``E[zᵀz⁺]``. Greater is better.

    Nothing is centred or normalised. For whitened views it is the sum of the correlations.

    Parameters
    ----------
    Z, Z_pos : array-like, sparse matrix or Dask array of shape (n_samples, n_features)

    Returns
    -------
    float

    See Also
    --------
    uniformity : The other term of the loss.
    skdircol.PCAPlusPlus.score : The mean correlation between views, after a projection.

    References
    ----------
    Wu, Sun and Yang, arXiv:2511.12278, equation 1.

    Examples
    --------
    >>> from skdircol.metrics import alignment
    >>> alignment([[1, 0], [0, 1]], [[1, 0], [1, 0]])
    0.5
    """
    warn_of_lost_gradient("spectral_contrastive_loss", Z, Z_pos)
    return _mean_inner_product(read_matrix(Z, name="Z"), read_matrix(Z_pos, name="Z_pos"))


@entry_point
def uniformity(Z: Any) -> float:
    """Return ``‖E[z zᵀ] - I‖_F``. Lower is better, and whitened rows give 0.

    Parameters
    ----------
    Z : array-like, sparse matrix or Dask array of shape (n_samples, n_features)

    Returns
    -------
    float

    See Also
    --------
    alignment : The other term of the loss.

    References
    ----------
    Wu, Sun and Yang, arXiv:2511.12278, equation 1.

    Examples
    --------
    >>> from skdircol.metrics import uniformity
    >>> uniformity([[1, 1], [1, -1]])
    0.0
    """
    warn_of_lost_gradient("spectral_contrastive_loss", Z)
    return _distance_to_identity(read_matrix(Z, name="Z"))


@entry_point
def spectral_contrastive_loss(Z: Any, Z_pos: Any, *, tau: float = 1.0) -> float:
    """Return ``-alignment(Z, Z_pos) + tau * uniformity``, the latter over both views.

    Parameters
    ----------
    Z, Z_pos : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
    tau : float, default=1.0

    Returns
    -------
    float

    See Also
    --------
    alignment, uniformity : Its two terms.
    skdircol.losses.spectral_contrastive_loss : The same value with a gradient, to train on.
    skdircol.PCAPlusPlus : Maximises the alignment with the uniformity held at 0.

    References
    ----------
    Wu, Sun and Yang, arXiv:2511.12278, equation 1.

    Examples
    --------
    >>> from skdircol.metrics import spectral_contrastive_loss
    >>> spectral_contrastive_loss([[1, 1], [1, -1]], [[1, 1], [1, -1]])
    -2.0
    """
    check_number("tau", tau)
    warn_of_lost_gradient("spectral_contrastive_loss", Z, Z_pos)
    views = read_matrix(Z, name="Z"), read_matrix(Z_pos, name="Z_pos")
    agreement = _mean_inner_product(*views)
    return tau * _distance_to_identity(*views) - agreement


def _mean_inner_product(first: Table, second: Table) -> float:
    first, second = two_views(first, second)
    return first.reduce(_inner_products, float.__add__, second) / first.shape[0]


def _inner_products(first: Rows, second: Rows) -> float:
    backend, slices = first.backend, first.slices(first.rows_per_block())
    total = backend.zeros(())
    for a, b in zip(first.blocks(slices), second.blocks(slices), strict=True):
        a, b = backend.asarray(a, backend.float64), backend.asarray(b, backend.float64)
        total += backend.xp.sum(a * b)
    first.require_finite(total, partner=second)
    return float(total)


def _distance_to_identity(*tables: Table) -> float:
    backend, (n_rows, d) = tables[0].backend, tables[0].shape
    require_memory(
        backend, 40.0 * d**2, f"The {d:,} x {d:,} second moments of Z", "Project Z first."
    )
    total = sum(move(table.reduce(second_moments, operator.add), backend) for table in tables)
    identity = backend.xp.eye(d, dtype=backend.float64, device=backend.device)
    return float(backend.xp.linalg.matrix_norm(total / (n_rows * len(tables)) - identity))
