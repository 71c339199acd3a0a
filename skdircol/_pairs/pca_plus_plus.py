"""PCA++: alignment under a hard uniformity constraint."""

from typing import Any

from .._blocks.rows import Table
from .._input.arguments import check_count, check_flag, check_number, check_option
from .._input.seeds import Seed
from ..backends import Array, Backend, Indices, move
from .components import Choice
from .projector import PairProjector
from .selection import Settings
from .sources import Augment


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
        ``scaling="signal"`` it keeps all with ρ > 0. It is capped at the rank.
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

    def _settings(self, source: str) -> Settings:
        k, truncation, shrinkage = self.n_components, self.truncation, self.shrinkage
        check_count("truncation", truncation, also=[None, "auto"])
        check_number("shrinkage", shrinkage, also=["auto"])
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

    def _choices(self, choice: Choice, outliers: Indices | None, table: Table) -> dict[str, Any]:
        rows = None if outliers is None else move(outliers, table.input_backend)
        return {"truncation_": choice.truncation, "shrinkage_": choice.shrinkage, "outliers_": rows}
