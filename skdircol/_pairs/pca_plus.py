"""PCA+: the alignment-only baseline."""

from __future__ import annotations

from typing import Any, Self

from .._base.entry_point import entry_point
from .._base.estimators import columns_of, keeps_resume_state, read_like_fitted, swap_in
from .._input.matrix import read_matrix
from .._input.seeds import Seed, read_seed
from ..backends import Backend
from .components import ALIGNMENT_ONLY
from .diagnostics import PairSample, warn_of_faults
from .projector import PairProjector, projection_attributes
from .selection import Settings
from .solvers import fit_moments, pick_solver, solve
from .sources import Augment, require_pairs, with_fold_ids
from .state import n_groups_seen, state_after_batch, state_after_fit


class PCAPlus(PairProjector):
    """Take the top eigenvectors of the covariance between two views.

    A strong background misleads it, where `PCAPlusPlus` holds. It is here as a baseline.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        ``"auto"`` counts on held-out pairs, as in `PCAPlusPlus`.
    augment, solver, resumable, backend, random_state
        As in `PCAPlusPlus`.

    Attributes
    ----------
    components_ : array of shape (n_components, n_features)
        Orthonormal rows.
    eigenvalues_ : array of shape (n_components,)
        The covariance between views along each component, falling. It is float64 for float32
        input too, if it is outside the range of float32.
    patterns_, mean_, n_components_, pair_source_, solver_, selection_, n_features_in_
        As in `PCAPlusPlus`.

    See Also
    --------
    PCAPlusPlus : Maximises the correlation between the views, so the background drops out.

    References
    ----------
    Wu, Sun and Yang, *PCA++: How Uniformity Induces Robustness to Background Noise in
    Contrastive Learning*, arXiv:2511.12278.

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

    @entry_point
    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        X_pos: Any = None,
        pair_ids: Any = None,
        fold_ids: Any = None,
    ) -> Self:
        """Learn what the views of one thing share.

        Parameters
        ----------
        X, y, X_pos, pair_ids, fold_ids
            As in `PCAPlusPlus.fit`.

        Returns
        -------
        self
        """
        table = read_matrix(X, self.backend)
        pairs = self._read_pairs(X, table, y, X_pos, pair_ids, pooled=True)
        pairs, settings = with_fold_ids(pairs, fold_ids), self._settings(pairs.source)
        require_pairs(pairs, to_fit=True)
        solver = pick_solver(pairs, settings, self.solver)
        sample = PairSample.of(pairs)
        if sample.autocorrelation:
            pairs = pairs.in_runs(sample.autocorrelation)
        fitted, folded = solve(pairs, settings, solver, read_seed(self.random_state))
        warn_of_faults(pairs, sample, settings, fitted, is_batch=False)
        state = state_after_fit(pairs, folded, settings.n_folds, self.resumable)
        attributes = projection_attributes(fitted, state, table, pairs.source, solver)
        return swap_in(self, attributes, columns_of(X, table))

    @entry_point
    def partial_fit(
        self, X: Any, y: Any = None, *, X_pos: Any = None, pair_ids: Any = None
    ) -> Self:
        """Add a batch of pairs, and solve again.

        Batches equal one `fit` as they do for `PCAPlusPlus.partial_fit`.

        Parameters
        ----------
        X, y, X_pos, pair_ids
            As in `fit`.

        Returns
        -------
        self
        """
        table, seen = read_like_fitted(self, X, for_fit=True), n_groups_seen(self)
        pairs = self._read_pairs(X, table, y, X_pos, pair_ids, pooled=True, seen=seen)
        settings = self._settings(pairs.source)
        state = state_after_batch(self, pairs, settings.n_folds)
        fitted = fit_moments(table.backend, state.folded(), settings, state.rounding)
        if fitted is not None:
            warn_of_faults(pairs, PairSample.of(pairs), settings, fitted, is_batch=True)
        kept = state if keeps_resume_state(self.resumable) else None
        attributes = projection_attributes(fitted, kept, table, pairs.source, "features")
        columns = None if hasattr(self, "_state") else columns_of(X, table)
        return swap_in(self, attributes, columns)

    def _settings(self, source: str) -> Settings:
        k = self.n_components if isinstance(self.n_components, str) else int(self.n_components)
        return Settings(k, None, ALIGNMENT_ONLY, "orthonormal", source)
