"""PCA++: alignment under a hard uniformity constraint."""

from dataclasses import replace
from typing import Any

from sklearn.utils.validation import check_is_fitted

from .._base.entry_point import entry_point
from .._blocks.products import project
from .._input.arguments import Seed, check_count, check_flag, check_number, check_option
from .._input.matrix import read_matrix
from ..backends import Array, Backend
from .projector import PairProjector
from .solving.scaling import SCALINGS
from .solving.selection import Settings
from .views.pairs import Pairs
from .views.sources import Augment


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
        than the classes. With ``fold_ids``, the training pairs must support them too. With
        ``scaling="signal"`` it keeps all with ρ > 0. Any number is capped at the rank of X, or of
        the covariance between views with different columns; ``n_components_`` has the result.
    truncation : int, None or "auto", default="auto"
        How many top axes of S to solve in; None is all of them.
    shrinkage : float or "auto", default="auto"
        The ridge, in units of ``tr(S)/d``.
    pool_views : bool, default=True
        Take S and the mean over both views, and not over X alone. Pairs from ``pair_ids`` or
        ``y``, and views with different columns, are always pooled. Neighbours never are.
    scaling : {"auto", "denoise", "whiten", "within", "signal", "orthonormal"}, default="auto"
        ``"denoise"`` estimates the shared signal in the units of X, so distances keep their
        meaning, and returns its principal axes. ``"whiten"`` gives the training views an identity
        covariance, as in the paper. ``"within"`` gives unit variance between the views of one
        instance, the ridge included. ``"signal"`` weighs each whitened component by
        ``√(ρ / (1 - ρ))``, so weak ones fade and no cut is needed. ``"orthonormal"`` gives
        orthonormal components. ``"auto"`` is ``"within"`` for pairs from ``y``, else ``"whiten"``
        if ``n_components`` is given, else ``"signal"`` for neighbours, else ``"denoise"``.
    augment : callable, optional
        ``augment(X, rng)`` returns another view of each row, or a tuple of two views that replace
        X. It gets a copy of X as floats and a `numpy.random.Generator`, which must be its only
        source of chance: it is called for each block of a Dask array, more than once.
    n_neighbors : int, optional
        Pair each row with so many nearest rows by cosine, when there is no second view. Nothing
        is held out then, and ``shrinkage="auto"`` is 0.3.
    robust : bool or "auto", default="auto"
        ``"auto"`` leaves out gross outliers, unless their other views or many rows lie in the same
        direction. It leaves out nothing if ``n_components``, ``truncation`` and ``shrinkage`` are
        all given. True also leaves out milder outliers, and those that both views show.
    separate_views : bool or "auto", default="auto"
        Whether ``X_pos`` has columns of its own, and so gets its own filters, as in canonical
        correlation analysis. ``"auto"`` says so if it has another width than X, or if both are
        data frames with no column name in common. Set True for two encoders of one width.
    solver : {"auto", "features", "samples", "iterative"}, default="auto"
        Picked by cost by default.
    resumable : bool or "auto", default="auto"
        What becomes of the state that `partial_fit` goes on from. ``"auto"`` keeps it in memory,
        after `fit` only if it has at most 2,097,152 values, and never saves it. True always keeps
        and saves it: **training rows can be recovered from it** if pairs come from ``y``. False
        keeps none.
    backend : {"auto", "numpy", "cupy", "torch"} or Backend, default="auto"
        Where to compute; ``"auto"`` is where the input lives. Results go where the input lives.
    random_state : int, Generator, RandomState or None, default=0
        Seeds ``augment`` and the iterative solver. The folds involve no chance.

    Attributes
    ----------
    components_ : array of shape (n_components, n_features)
        The filters, which extract the signal. The largest entry of each is positive.
    components_pos_ : array of shape (n_components, n_features_pos) or None
        The filters of a second view that has columns of its own. The other attributes are X's.
    patterns_ : array of shape (n_components, n_features)
        The directions in which the signal appears, for one unit of each component. Under a strong
        background they need many more pairs than the filters do.
    eigenvalues_ : array of shape (n_components,)
        The ρ, falling. With no ridge they are the components' training alignments. ``"denoise"``
        mixes the solutions, so there each is its own component's ``vᵀS⁺v / vᵀ(S + ridge)v``.
    mean_ : array of shape (n_features,)
    outliers_ : array of int or None
        The rows of X that ``robust`` left out, or None if it is off. After `partial_fit`, those of
        its batch.
    n_components_, truncation_ : int
    shrinkage_ : float
    pair_source_ : {"X_pos", "pair_ids", "augment", "neighbors", "y"}
    solver_ : str
    selection_ : Bunch or None
        The held-out search, if there was one. For each candidate tried: ``truncations``,
        ``shrinkages``, ``scores`` and the ``std_errors`` of their gaps to the best. ``chosen``
        is the index of the one taken. For its solutions: ``training_alignment``,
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

    truncation_: int
    shrinkage_: float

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
        robust: bool | str = "auto",
        separate_views: bool | str = "auto",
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
        self.separate_views = separate_views
        self.solver = solver
        self.resumable = resumable
        self.backend = backend
        self.random_state = random_state

    @entry_point
    def transform_pos(self, X_pos: Any) -> Array:
        """Map rows of the second view into the space that `transform` maps the first into.

        If the views have the same columns, this is `transform`.

        Parameters
        ----------
        X_pos : array-like, sparse matrix or Dask array of shape (n_samples, n_features_pos)

        Returns
        -------
        array of shape (n_samples, n_components)
        """
        check_is_fitted(self)
        if self._columns_pos is None:
            return self.transform(X_pos)
        table = read_matrix(X_pos, self.backend, name="X_pos", for_fit=False)
        self._require_columns_pos(X_pos, table)
        return project(table, *self._linear_map(second_view=True))

    def _settings(self, pairs: Pairs) -> Settings:
        k, truncation, shrinkage = self.n_components, self.truncation, self.shrinkage
        check_count("truncation", truncation, also=[None, "auto"])
        check_number("shrinkage", shrinkage, also=["auto"])
        check_option("scaling", self.scaling, SCALINGS)
        check_flag("robust", self.robust, also=["auto"])
        if not isinstance(k, str) and not isinstance(truncation, str | None) and truncation < k:
            raise ValueError(f"truncation={truncation} is less than n_components={k}.")
        # With nothing left to choose, this is the published estimator, which keeps every row.
        keeps_all_rows = self.robust == "auto" and "auto" not in (k, truncation, shrinkage)
        return Settings(
            k if isinstance(k, str) else int(k),
            truncation if isinstance(truncation, str | None) else int(truncation),
            shrinkage if isinstance(shrinkage, str) else float(shrinkage),
            self._scaling(pairs.source),
            pairs.source,
            False if keeps_all_rows else self.robust,
            min(view.shape[1] for view in pairs.tables) if pairs.separate else None,
        )

    def _scaling(self, source: str) -> str:
        if self.scaling != "auto":
            return self.scaling
        if source == "y":
            return "within"
        if self.n_components != "auto":
            return "whiten"
        return "signal" if source == "neighbors" else "denoise"

    def _chosen(self, settings: Settings) -> Settings:
        # The iterative solver takes a given truncation to convergence, which a search never does.
        truncation = settings.truncation if self.solver_ == "iterative" else self.truncation_
        return replace(settings, truncation=truncation, shrinkage=self.shrinkage_)
