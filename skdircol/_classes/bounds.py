"""The bounds of a fitted classifier or scorer."""

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._base.entry_point import entry_point
from .._bounds.collapse import unresolve_small_classes
from .._bounds.methods import MARGIN_METHODS, error_bound, pairwise_error_bound, shots_needed
from .._bounds.moments import ClassMoments
from .._input.arguments import Shots
from .._input.per_class import by_label, read_per_class
from ..backends import Array, Backend, get_backend
from .collapse import warn_of_small_classes
from .state import ClassState


class BoundsMixin:
    """The methods that turn the fitted ``_state`` into bounds."""

    backend: str | Backend
    _state: ClassState

    @property
    @entry_point
    def moments_(self) -> ClassMoments:
        """The class moments, as the functions of `skdircol.theory` take them."""
        check_is_fitted(self)
        if self._state.moments is None:
            backend = get_backend(self.backend, self._state.summary.means)
            with backend.active():
                self._state = self._state.with_moments(backend)
        if self._state.moments is None:
            raise AttributeError("moments_ is not kept with bound=None.")
        return unresolve_small_classes(self._state.moments, self._state.sizes)

    @entry_point
    def error_bound(
        self, n_shots: Shots | None = None, *, n_ways: int | None = None, method: str | None = None
    ) -> float:
        """Bound the expected class-balanced error of nearest centroid with ``n_shots`` a class.

        The bound holds for the true moments. From fitted moments it is an estimate, and not a
        certificate.

        Parameters
        ----------
        n_shots : int, math.inf, dict by label or array-like of shape (n_classes,), optional
            By default the fitted classes' numbers of independent rows; for the published methods,
            which need equal shots, the smallest of them.
        n_ways : int, optional
            Tasks have this many random classes; all of them by default.
        method : str, optional
            See `skdircol.theory.pairwise_error_bound`. By default the classifier's ``bound``, and
            ``"cantelli"`` for the scorer. ``"conditional"`` needs a classifier that was fitted
            with that ``bound``.

        Returns
        -------
        float

        See Also
        --------
        skdircol.fewshot.few_shot_error : The measured error.
        skdircol.fewshot.certify_few_shot : A bound with a stated confidence.
        """
        moments, method = self._moments_for(method)
        return error_bound(moments, self._shots(n_shots, method), n_ways=n_ways, method=method)

    @entry_point
    def pairwise_error_bound(
        self, n_shots: Shots | None = None, *, method: str | None = None
    ) -> Array:
        """Bound how often class i is taken for class j, in a task of those two.

        With ``"conditional"``, row i rests on the sampled queries of class i alone. Their sampling
        error can put a single entry below that pair's error; it averages out in `error_bound`.

        Parameters
        ----------
        n_shots, method
            As in `error_bound`.

        Returns
        -------
        array of shape (n_classes, n_classes)
            With a zero diagonal.

        See Also
        --------
        skdircol.metrics.most_confusable_pairs : The highest entries, as a table.
        skdircol.plotting.ClassPairDisplay : All entries, as a heat map.
        """
        moments, method = self._moments_for(method)
        return pairwise_error_bound(moments, self._shots(n_shots, method), method=method)

    @entry_point
    def shots_needed(
        self, target_error: float, *, n_ways: int | None = None, method: str | None = None
    ) -> int | float:
        """Return the shots a class at which `error_bound` falls to ``target_error``.

        Parameters
        ----------
        target_error : float
            Strictly between 0 and 1.
        n_ways, method
            As in `error_bound`.

        Returns
        -------
        int or math.inf
            ``math.inf`` if no number of shots brings the bound that low. A warning then gives the
            lowest value that the bound reaches.

        See Also
        --------
        skdircol.fewshot.forecast_curve : The shots that the error itself is likely to need.
        """
        moments, method = self._moments_for(method)
        return shots_needed(moments, target_error, n_ways=n_ways, method=method)

    def _shots(self, n_shots: Shots | None, method: str) -> Shots:
        if by_label(n_shots) is not None:
            return read_per_class(n_shots, self._state.classes, "n_shots")
        if n_shots is not None:
            return n_shots
        sizes = np.maximum(np.floor(self._state.sizes), 1)
        return sizes if method in MARGIN_METHODS else int(sizes.min())

    def _require_two_classes(self) -> None:
        check_is_fitted(self)
        if np.count_nonzero(self._state.counts) < 2:
            raise ValueError("The batches so far hold 1 class, and at least 2 classes are needed.")

    def _moments_for(self, method: str | None) -> tuple[ClassMoments, str]:
        self._require_two_classes()
        if not self._state.has_bounds:
            raise ValueError(
                "This estimator was fitted with bound=None, which keeps centroids only. "
                "Refit with bound='cantelli' to get bounds."
            )
        method = (getattr(self, "bound", None) or "cantelli") if method is None else method
        moments, state = self.moments_, self._state
        if method == "conditional" and moments.queries is None:
            raise ValueError(
                "method='conditional' needs sampled queries, which only a fit with "
                "NearestCentroidCertified(bound='conditional') keeps. Fit that, from the first "
                "batch on, or use method='cantelli'."
            )
        warn_of_small_classes(state.classes, state.sizes, state.debias)
        return moments, method
