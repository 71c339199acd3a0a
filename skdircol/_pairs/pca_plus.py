"""PCA+: the alignment-only baseline."""

from .._input.arguments import Seed
from ..backends import Backend
from .projector import PairProjector
from .solving.components import ALIGNMENT_ONLY
from .solving.selection import Settings
from .views.pairs import Pairs
from .views.sources import Augment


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

    def _settings(self, pairs: Pairs) -> Settings:
        k = self.n_components if isinstance(self.n_components, str) else int(self.n_components)
        return Settings(k, None, ALIGNMENT_ONLY, "orthonormal", pairs.source)
