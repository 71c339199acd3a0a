"""PCA++: alignment under a hard uniformity constraint."""

from __future__ import annotations

from typing import Any, Self

from .._base.entry_point import entry_point
from .._base.estimators import columns_of, keeps_resume_state, read_like_fitted, swap_in
from .._blocks.rows import Table
from .._input.arguments import check_count, check_flag, check_option, check_size
from .._input.matrix import read_matrix
from .._input.seeds import Seed, read_seed
from ..backends import Array, Backend, Indices, move
from .components import Projection
from .diagnostics import PairSample, warn_of_faults
from .outliers import without_outliers
from .projector import PairProjector, projection_attributes
from .selection import Settings
from .solvers import fit_moments, pick_solver, solve
from .sources import Augment, require_pairs, with_fold_ids
from .state import n_groups_seen, state_after_batch, state_after_fit


class PCAPlusPlus(PairProjector):
    """Find what two views share, however strong their independent backgrounds.

    The components are the largest solutions of ``S⁺v = ρ (S + ridge) v`` within the top axes of
    the covariance S, where S⁺ is the covariance between views.
    ``truncation=s, shrinkage=0, pool_views=False`` is the published estimator.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        ``"auto"`` keeps those whose held-out alignment is clearly above zero and at least 0.4 of
        the best one's. With pairs from ``y`` the second rule is off, and it keeps at most one less
        than the classes. With ``scaling="signal"`` it keeps all with ρ > 0. It is capped at the
        rank.
    truncation : int, None or "auto", default="auto"
        How many top axes of S to solve in; None is all of them.
    shrinkage : float or "auto", default="auto"
        The ridge, in units of ``tr(S)/d``.
    pool_views : bool, default=True
        Take S and the mean over both views, and not over X alone. Pairs from ``pair_ids`` or
        ``y`` have no first view, and are always pooled. Neighbours never are.
    scaling : {"auto", "whiten", "within", "signal", "orthonormal"}, default="auto"
        ``"whiten"`` gives the training views an identity covariance. ``"within"`` gives unit
        spread between the views of one thing, the ridge included. ``"signal"`` weighs each
        whitened component by ``√(ρ / (1 - ρ))``, so weak ones fade and no cut is needed: use it
        wherever distances are used. ``"orthonormal"`` gives orthonormal components. ``"auto"`` is
        ``"within"`` for pairs from ``y``, else ``"whiten"``.
    augment : callable, optional
        ``augment(X, rng)`` returns another view of each row, or a tuple of two views that replace
        X. It gets a copy of X as floats and a `numpy.random.Generator`, which must be its only
        source of chance: it is called for each block of a Dask array, more than once.
    n_neighbors : int, optional
        Pair each row with so many nearest rows by cosine, when there is no second view. Nothing
        is held out then, and ``shrinkage="auto"`` is 0.3. Use it with ``scaling="signal"``.
    robust : bool, default=False
        Give weight 0 to rows that lie far from all others, and to their views in ``X_pos``.
    solver : {"auto", "features", "samples", "iterative"}, default="auto"
        Picked by cost by default.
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
    outliers_ : array of int or None
        With ``robust=True``, the rows of X that got weight 0; after `partial_fit`, of its batch.
    n_components_, truncation_ : int
    shrinkage_ : float
    pair_source_ : {"X_pos", "pair_ids", "augment", "neighbors", "y"}
    solver_ : str
    selection_ : Bunch or None
        The held-out search, if there was one. For each candidate tried: ``truncations``,
        ``shrinkages``, ``scores`` and the ``std_errors`` of their gaps to the best. ``chosen``
        is the index of the one taken. For its components: ``training_alignment``,
        ``held_out_alignment``, the ``threshold`` of "clearly above zero", and the ``cutoff`` at
        which "auto" stops counting. ``autocorrelation`` is that of consecutive pairs, or 0 if none
        was found.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X has string column names.

    See Also
    --------
    PCAPlus : The baseline that maximises the covariance between the views.
    skdircol.plotting.SpectrumDisplay : Draws ``selection_``.

    References
    ----------
    Wu, Sun and Yang, *PCA++: How Uniformity Induces Robustness to Background Noise in
    Contrastive Learning*, arXiv:2511.12278.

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

    # A model stored before `robust` existed has no outliers_ of its own.
    outliers_: Array | None = None

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        truncation: int | str | None = "auto",
        shrinkage: float | str = "auto",
        pool_views: bool = True,
        scaling: str = "auto",
        augment: Augment | None = None,
        n_neighbors: int | None = None,
        robust: bool = False,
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
        self.n_neighbors = n_neighbors
        self.robust = robust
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

        Pairs come from the first of ``X_pos``, ``pair_ids``, the parameters ``augment`` or
        ``n_neighbors``, and ``y``.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
        y : array-like of shape (n_samples,), optional
            Rows of one class are views of one thing.
        X_pos : array-like of the shape of X, optional
            Row i is another view of row i of X.
        pair_ids : array-like of shape (n_samples,) or (n_samples, n_columns), optional
            Rows with one id are views of one thing; in several columns, all must match. A row that
            has no partner is left out.
        fold_ids : array-like of shape (n_samples,) or (n_samples, n_columns), optional
            The trial, batch or subject of each row. "auto" holds out the rows of one id together.

        Returns
        -------
        self
        """
        table = read_matrix(X, self.backend)
        pairs = self._read_pairs(X, table, y, X_pos, pair_ids, pooled=self._pools_views())
        pairs, settings = with_fold_ids(pairs, fold_ids), self._settings(pairs.source)
        require_pairs(pairs, to_fit=True)
        solver = pick_solver(pairs, settings, self.solver)
        pairs, outliers = without_outliers(pairs) if self.robust else (pairs, None)
        sample = PairSample.of(pairs)
        if sample.autocorrelation:
            pairs = pairs.in_runs(sample.autocorrelation)
        fitted, folded = solve(pairs, settings, solver, read_seed(self.random_state))
        warn_of_faults(pairs, sample, settings, fitted, is_batch=False)
        state = state_after_fit(pairs, folded, settings.n_folds, self.resumable)
        attributes = projection_attributes(fitted, state, table, pairs.source, solver)
        return swap_in(self, attributes | _choices(fitted, outliers, table), columns_of(X, table))

    @entry_point
    def partial_fit(
        self, X: Any, y: Any = None, *, X_pos: Any = None, pair_ids: Any = None
    ) -> Self:
        """Add a batch of pairs, and solve again.

        With ``X_pos`` or ``y`` and independent rows, batches give the result of one `fit`, the
        "auto" choices included. So do ``pair_ids`` if no group spans two batches: an id counts
        within its batch only. Neighbours and outliers are also found within each batch. The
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
        pairs = self._read_pairs(
            X, table, y, X_pos, pair_ids, pooled=self._pools_views(), seen=seen
        )
        settings = self._settings(pairs.source)
        pairs, outliers = without_outliers(pairs) if self.robust else (pairs, None)
        state = state_after_batch(self, pairs, settings.n_folds)
        fitted = fit_moments(table.backend, state.folded(), settings, state.rounding)
        if fitted is not None:
            warn_of_faults(pairs, PairSample.of(pairs), settings, fitted, is_batch=True)
        kept = state if keeps_resume_state(self.resumable) else None
        attributes = projection_attributes(fitted, kept, table, pairs.source, "features")
        columns = None if hasattr(self, "_state") else columns_of(X, table)
        return swap_in(self, attributes | _choices(fitted, outliers, table), columns)

    def _settings(self, source: str) -> Settings:
        k, truncation, shrinkage = self.n_components, self.truncation, self.shrinkage
        check_count("truncation", truncation, also=[None, "auto"])
        check_size("shrinkage", shrinkage, also=["auto"])
        check_option("scaling", self.scaling, ["auto", "whiten", "within", "signal", "orthonormal"])
        check_flag("robust", self.robust)
        if not isinstance(k, str) and not isinstance(truncation, str | None) and truncation < k:
            raise ValueError(f"truncation={truncation} is less than n_components={k}.")
        default = "within" if source == "y" else "whiten"
        return Settings(
            k if isinstance(k, str) else int(k),
            truncation if isinstance(truncation, str | None) else int(truncation),
            shrinkage if isinstance(shrinkage, str) else float(shrinkage),
            default if self.scaling == "auto" else self.scaling,
            source,
        )

    def _pools_views(self) -> bool:
        check_flag("pool_views", self.pool_views)
        return bool(self.pool_views)


def _choices(fitted: Projection | None, outliers: Indices | None, table: Table) -> dict[str, Any]:
    if fitted is None:
        return {}
    rows = None if outliers is None else move(outliers, table.input_backend)
    truncation, shrinkage = fitted.choice.truncation, fitted.choice.shrinkage
    return {"truncation_": truncation, "shrinkage_": shrinkage, "outliers_": rows}
