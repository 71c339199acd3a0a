"""PCA++: alignment under a hard uniformity constraint."""

from __future__ import annotations

from typing import Any, Self

from .._data.arguments import check_count, check_flag, check_option, check_size
from .._data.estimators import (
    columns_of,
    keeps_resume_state,
    read_like_fitted,
    swap_in,
)
from .._data.matrix import read_matrix
from .._data.seeds import Seed, read_seed
from ..backends._base import Backend
from .projection import Projection, Settings, fit_projection
from .projector import PairProjector, projection_attributes, warn_of_count
from .solvers import pick_solver, solve
from .sources import Augment, require_pairs
from .state import n_groups_seen, state_after_batch, state_after_fit


class PCAPlusPlus(PairProjector):
    """Find what two views share, however strong their independent backgrounds.

    The components are the largest solutions of ``S⁺v = ρ (S + ridge) v`` within the top axes of
    the covariance S, where S⁺ is the covariance between views (Wu, Sun and Yang,
    arXiv:2511.12278). ``truncation=s, shrinkage=0, pool_views=False`` is the published estimator.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        ``"auto"`` keeps those whose held-out alignment is clearly above zero; with pairs from
        ``y``, at most one less than the classes. It is capped at the rank.
    truncation : int, None or "auto", default="auto"
        How many top axes of S to solve in; None is all of them.
    shrinkage : float or "auto", default="auto"
        The ridge, in units of ``tr(S)/d``.
    pool_views : bool, default=True
        Take S and the mean over both views, and not over X alone. Pairs from ``pair_ids`` or
        ``y`` have no first view, and are always pooled.
    scaling : {"auto", "whiten", "within", "orthonormal"}, default="auto"
        ``"whiten"`` gives the training views an identity covariance. ``"within"`` gives unit
        spread between the views of one thing, the ridge included. ``"orthonormal"`` gives
        orthonormal components. ``"auto"`` is ``"within"`` for pairs from ``y``, else ``"whiten"``.
    augment : callable, optional
        ``augment(X, rng)`` returns another view of each row, given a copy of X as floats and a
        `numpy.random.Generator`. It is called for each block of a Dask array.
    solver : {"auto", "features", "samples", "iterative"}, default="auto"
        Picked by shape by default.
    resumable : bool or "auto", default="auto"
        Whether to keep the state that `partial_fit` goes on from. **Training rows can be recovered
        from it** if pairs come from ``y``. True always keeps it, and False never does. ``"auto"``
        keeps it after `partial_fit`, and after `fit` if it has at most 2,097,152 values. Setting
        False on a fitted model leaves the state out when the model is saved.
    backend : {"auto", "numpy", "cupy", "torch"} or Backend, default="auto"
        Where to compute; ``"auto"`` is where the input lives. Results go where the input lives.
    random_state : int, Generator, RandomState or None, default=0
        Seeds ``augment`` and the iterative solver. The folds involve no chance.

    Attributes
    ----------
    components_ : array of shape (n_components, n_features)
        The filters, which extract the signal. The largest entry of each is positive.
    patterns_ : array of shape (n_components, n_features)
        The directions in which the signal appears. Under a strong background they need many
        more pairs than the filters do.
    eigenvalues_ : array of shape (n_components,)
        The ρ, falling. With no ridge they are the training alignments.
    mean_ : array of shape (n_features,)
    n_components_, truncation_ : int
    shrinkage_ : float
    pair_source_ : {"X_pos", "pair_ids", "augment", "y"}
    solver_ : str
    selection_ : Bunch or None
        The held-out search, if there was one. For each candidate tried: ``truncations``,
        ``shrinkages``, ``scores`` and the ``std_errors`` of their gaps to the best. ``chosen``
        is the index of the one taken. For its components: ``training_alignment``,
        ``held_out_alignment``, and the ``threshold`` of "clearly above zero".
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X has string column names.

    Examples
    --------
    >>> from skdircol import PCAPlusPlus
    >>> from skdircol.datasets import make_contrastive_factors
    >>> from skdircol.metrics import subspace_distance
    >>> data = make_contrastive_factors(random_state=0)
    >>> model = PCAPlusPlus().fit(data.X, X_pos=data.X_pos)
    >>> model.n_components_
    5
    >>> subspace_distance(model.components_, data.signal) < 0.15
    True
    """

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        truncation: int | str | None = "auto",
        shrinkage: float | str = "auto",
        pool_views: bool = True,
        scaling: str = "auto",
        augment: Augment | None = None,
        solver: str = "auto",
        resumable: bool | str = "auto",
        backend: str | Backend = "auto",
        random_state: Seed = 0,
    ) -> None:
        self.n_components = n_components
        self.truncation = truncation
        self.shrinkage = shrinkage
        self.pool_views = pool_views
        self.scaling = scaling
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
        source, pairs = self._read_pairs(X, table, y, X_pos, pair_ids, pooled=self._pools_views())
        settings = self._settings(source)
        require_pairs(source, pairs, to_fit=True)
        solver = pick_solver(pairs, settings, self.solver)
        fitted, folded = solve(pairs, settings, solver, read_seed(self.random_state))
        state = state_after_fit(source, pairs, folded, settings.n_folds, self.resumable)
        warn_of_count(self.n_components, fitted)
        attributes = projection_attributes(fitted, state, table, source, solver)
        return swap_in(self, attributes | _choices(fitted), columns_of(X, table))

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
        source, pairs = self._read_pairs(
            X, table, y, X_pos, pair_ids, pooled=self._pools_views(), seen=seen
        )
        settings = self._settings(source)
        state = state_after_batch(self, source, pairs, settings.n_folds)
        fitted = fit_projection(table.backend, state.folded(), settings, state.rounding)
        kept = state if keeps_resume_state(self.resumable) else None
        attributes = projection_attributes(fitted, kept, table, source, "features")
        columns = None if hasattr(self, "_state") else columns_of(X, table)
        return swap_in(self, attributes | _choices(fitted), columns)

    def _settings(self, source: str) -> Settings:
        k, truncation, shrinkage = self.n_components, self.truncation, self.shrinkage
        check_count("truncation", truncation, also=[None, "auto"])
        check_size("shrinkage", shrinkage, also=["auto"])
        check_option("scaling", self.scaling, ["auto", "whiten", "within", "orthonormal"])
        if not isinstance(k, str) and not isinstance(truncation, str | None) and truncation < k:
            raise ValueError(f"truncation={truncation} is less than n_components={k}.")
        default = "within" if source == "y" else "whiten"
        return Settings(
            k if isinstance(k, str) else int(k),
            truncation if isinstance(truncation, str | None) else int(truncation),
            shrinkage if isinstance(shrinkage, str) else float(shrinkage),
            default if self.scaling == "auto" else self.scaling,
            from_labels=source == "y",
        )

    def _pools_views(self) -> bool:
        check_flag("pool_views", self.pool_views)
        return bool(self.pool_views)


def _choices(fitted: Projection | None) -> dict[str, Any]:
    if fitted is None:
        return {}
    return {"truncation_": fitted.truncation, "shrinkage_": fitted.shrinkage}
