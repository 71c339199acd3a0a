"""PCA+: the alignment-only baseline."""

from __future__ import annotations

from .._input.pair_sources import Augment
from .._input.seeds import Seed
from .._math.components import ALIGNMENT_ONLY
from .._math.projection import Settings
from ..backends._base import Backend
from .pair_base import PairEstimator


class PCAPlus(PairEstimator):
    """Take the top eigenvectors of the covariance between two views.

    A strong background misleads it, where `PCAPlusPlus` holds. It is here as a baseline.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        ``"auto"`` keeps the leading ones whose held-out alignment is clearly above zero.
    augment, solver, backend, random_state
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
        backend: str | Backend = "auto",
        random_state: Seed = 0,
    ) -> None:
        self.n_components = n_components
        self.augment = augment
        self.solver = solver
        self.backend = backend
        self.random_state = random_state

    def _settings(self, source: str) -> Settings:
        k = self.n_components if isinstance(self.n_components, str) else int(self.n_components)
        return Settings(k, None, ALIGNMENT_ONLY, "orthonormal", from_labels=source == "y")
