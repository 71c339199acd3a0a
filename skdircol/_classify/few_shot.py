"""The classifier that learns its own metric from a few labels."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from .._base.entry_point import entry_point
from .._base.estimators import columns_of, swap_in
from .._base.storage import StoredEstimator
from .._blocks.records import ON_HOST, move_record, stored
from .._input.arguments import check_flag, check_number, check_option
from .._input.labels import read_classes
from .._input.matrix import read_matrix
from .._input.seeds import Seed
from ..backends import Backend, HostArray, Indices, backend_of
from .calibration import Calibration, calibrate, read_priors
from .classifier import ScoringClassifierMixin
from .ridge import KernelRule
from .tuning import RIDGES, WHITENINGS, draw_landmarks, tune_kernel_ridge


@stored
@dataclass(frozen=True)
class KernelState:
    """What a fitted `FewShotClassifier` answers from."""

    classes: HostArray = field(metadata=ON_HOST)
    counts: Indices
    rule: KernelRule
    calibrated: Calibration
    priors: HostArray | None = field(metadata=ON_HOST)

    @property
    def n_rows(self) -> int:
        return int(self.counts.sum())


class FewShotClassifier(ScoringClassifierMixin, StoredEstimator):
    """Nearest centroid in a learned space, tuned by leave-one-out, with nothing to set.

    Rows are centred, perhaps whitened in part, and scaled to unit length. Kernel ridge regression
    onto the classes then scores them, with all classes weighted equally. A repeated row counts
    once, except in ``class_counts_`` and in empirical priors.

    **The model stores its training rows**, or ``n_landmarks`` of them. **The bounds of nearest
    centroid do not apply to it**, as its space is fitted on the same rows: use `certify`, or
    `skdircol.fewshot.certify_few_shot`.

    Parameters
    ----------
    ridge : float or "auto", default="auto"
        ``"auto"`` takes the one from 0.03 to 30 with the least leave-one-out log loss.
    whitening : bool or "auto", default="auto"
        Whether to damp the directions of most variance. ``"auto"`` chooses as for ``ridge``.
    priors : {"uniform", "empirical"} or array-like of shape (n_classes,), default="uniform"
        How often each class is expected in use. Priors shift the predictions and probabilities.
    n_landmarks : int or "auto", default="auto"
        With more rows than this, the solution is sought in the span of so many, drawn evenly from
        the classes. Time is then linear in the rows. ``"auto"`` is exact up to 3,000 distinct
        rows, and takes 2,000 beyond, or 2 a class if that is more.
    backend : {"auto", "numpy", "cupy", "torch"} or Backend, default="auto"
        Where to compute; ``"auto"`` is where the input lives. Results go where the input lives.
    random_state : int, Generator, RandomState or None, default=0
        Seeds the draw of landmarks.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
    class_counts_ : array of shape (n_classes,)
    ridge_ : float
    whitening_ : bool
    n_landmarks_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X has string column names.

    See Also
    --------
    NearestCentroidCertified : Faster and smaller, with bounds and ``partial_fit``.
    skdircol.fewshot.AbstainingClassifier : Answer only where a target error is certified.
    skdircol.fewshot.suspect_labels : Find wrong labels before you fit.

    Notes
    -----
    The kernel sees mostly the direction of a row from the centre. So `score_samples` does not
    notice a row that is like a known class but far longer, and the columns should share one unit.

    References
    ----------
    Rifkin and Lippert, *Notes on Regularized Least Squares*, MIT-CSAIL-TR-2007-025.

    Williams and Seeger, *Using the Nyström Method to Speed Up Kernel Machines*, NIPS 2000.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skdircol import FewShotClassifier
    >>> X, y = load_digits(return_X_y=True)
    >>> classifier = FewShotClassifier().fit(X[::18], y[::18])
    >>> round(classifier.score(X[1::18], y[1::18]), 2)
    0.91
    """

    def __init__(
        self,
        *,
        ridge: float | str = "auto",
        whitening: bool | str = "auto",
        priors: Any = "uniform",
        n_landmarks: int | str = "auto",
        backend: str | Backend = "auto",
        random_state: Seed = 0,
    ) -> None:
        self.ridge = ridge
        self.whitening = whitening
        self.priors = priors
        self.n_landmarks = n_landmarks
        self.backend = backend
        self.random_state = random_state

    @entry_point
    def fit(self, X: Any, y: Any) -> Self:
        """Learn the space, the class scores and their temperature.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
            Class labels.

        Returns
        -------
        self
        """
        ridges, whitenings = self._candidates()
        table = read_matrix(X, self.backend)
        classes, codes = read_classes(y, table.shape[0])
        counts = np.bincount(codes)
        priors = read_priors(self.priors, counts)

        landmarks = draw_landmarks(table, codes, self.n_landmarks, self.random_state)
        best = tune_kernel_ridge(table, codes, landmarks, ridges, whitenings)
        calibration = calibrate(best.left_out, priors, landmarks.fingerprints)

        state = KernelState(classes, counts, best.rule, calibration, priors)
        attributes = {
            "_state": move_record(state, table.input_backend),
            "classes_": backend_of(y).asarray(classes),
            "class_counts_": table.input_backend.asarray(counts.copy()),
            "ridge_": best.ridge,
            "whitening_": best.whitening,
            "n_landmarks_": len(landmarks.rows),
        }
        return swap_in(self, attributes, columns_of(X, table))

    def _candidates(self) -> tuple[Sequence[float], Sequence[bool]]:
        """Return the values of ``ridge`` and of ``whitening`` to choose from."""
        check_number("ridge", self.ridge, positive=True, also=["auto"])
        ridges = RIDGES if isinstance(self.ridge, str) else [float(self.ridge)]
        if isinstance(self.whitening, str):
            check_option("whitening", self.whitening, [True, False, "auto"])
            return ridges, WHITENINGS
        check_flag("whitening", self.whitening)
        return ridges, [bool(self.whitening)]
