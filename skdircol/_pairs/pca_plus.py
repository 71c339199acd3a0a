"""PCA+: the alignment-only baseline."""

from __future__ import annotations

from typing import Any, Self

from .._data.estimators import (
    columns_of,
    keeps_resume_state,
    read_like_fitted,
    swap_in,
)
from .._data.matrix import read_matrix
from .._data.seeds import Seed, read_seed
from ..backends._base import Backend
from .components import ALIGNMENT_ONLY
from .projection import Settings, fit_projection
from .projector import PairProjector, projection_attributes, warn_of_count
from .solvers import pick_solver, solve
from .sources import Augment, require_pairs
from .state import n_groups_seen, state_after_batch, state_after_fit


class PCAPlus(PairProjector):
    """Take the top eigenvectors of the covariance between two views.

    A strong background misleads it, where `PCAPlusPlus` holds. It is here as a baseline.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        ``"auto"`` keeps the leading ones whose held-out alignment is clearly above zero.
    augment, solver, resumable, backend, random_state
        As in `PCAPlusPlus`.

    Attributes
    ----------
    components_ : array of shape (n_components, n_features)
        Orthonormal rows.
    eigenvalues_ : array of shape (n_components,)
        The covariance between views along each component, falling.
    patterns_, mean_, n_components_, pair_source_, solver_, selection_, n_features_in_
        As in `PCAPlusPlus`.

    Examples
    --------
    >>> from skdircol import PCAPlus
    >>> from skdircol.datasets import make_contrastive_factors
    >>> data = make_contrastive_factors(random_state=0)
    >>> PCAPlus(5).fit(data.X, X_pos=data.X_pos).transform(data.X).shape
    (500, 5)
    """

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        augment: Augment | None = None,
        solver: str = "auto",
        resumable: bool | str = "auto",
        backend: str | Backend = "auto",
        random_state: Seed = 0,
    ) -> None:
        self.n_components = n_components
        self.augment = augment
        self.solver = solver
        self.resumable = resumable
        self.backend = backend
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, *, X_pos: Any = None, pair_ids: Any = None) -> Self:
        """Learn what the views of one thing share.

        Pairs come from the first of ``X_pos``, ``pair_ids``, the parameter ``augment`` and ``y``.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
        y : array-like of shape (n_samples,), optional
            Rows of one class are views of one thing.
        X_pos : array-like of the shape of X, optional
            Row i is another view of row i of X.
        pair_ids : array-like of shape (n_samples,), optional
            Rows with one id are views of one thing. A row whose id is its alone is left out.

        Returns
        -------
        self
        """
        table = read_matrix(X, self.backend)
        source, pairs = self._read_pairs(X, table, y, X_pos, pair_ids, pooled=True)
        settings = self._settings(source)
        require_pairs(source, pairs, to_fit=True)
        solver = pick_solver(pairs, settings, self.solver)
        fitted, folded = solve(pairs, settings, solver, read_seed(self.random_state))
        state = state_after_fit(source, pairs, folded, settings.n_folds, self.resumable)
        warn_of_count(self.n_components, fitted)
        attributes = projection_attributes(fitted, state, table, source, solver)
        return swap_in(self, attributes, columns_of(X, table))

    def partial_fit(
        self, X: Any, y: Any = None, *, X_pos: Any = None, pair_ids: Any = None
    ) -> Self:
        """Add a batch of pairs, and solve again.

        With ``X_pos`` or ``y``, batches give the result of one `fit`, the "auto" choices included.
        So do ``pair_ids`` if no group spans two batches: an id counts within its batch only. The
        estimator is not fitted until two different things each have two views.

        Parameters
        ----------
        X, y, X_pos, pair_ids
            As in `fit`.

        Returns
        -------
        self
        """
        table, seen = read_like_fitted(self, X, for_fit=True), n_groups_seen(self)
        source, pairs = self._read_pairs(X, table, y, X_pos, pair_ids, pooled=True, seen=seen)
        settings = self._settings(source)
        state = state_after_batch(self, source, pairs, settings.n_folds)
        fitted = fit_projection(table.backend, state.folded(), settings, state.rounding)
        kept = state if keeps_resume_state(self.resumable) else None
        attributes = projection_attributes(fitted, kept, table, source, "features")
        columns = None if hasattr(self, "_state") else columns_of(X, table)
        return swap_in(self, attributes, columns)

    def _settings(self, source: str) -> Settings:
        k = self.n_components if isinstance(self.n_components, str) else int(self.n_components)
        return Settings(k, None, ALIGNMENT_ONLY, "orthonormal", from_labels=source == "y")
