"""The classifier that learns its own metric from a few labels."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from .._base.entry_point import entry_point
from .._base.estimators import columns_of, swap_in
from .._base.storage import StoredEstimator
from .._blocks.memory import require_memory
from .._blocks.records import ON_HOST, move_record, stored
from .._blocks.rows import Table
from .._classes.sample import choose_rows, fingerprints, first_copies, take_rows
from .._input.arguments import check_count, check_flag, check_option, check_size
from .._input.labels import read_classes
from .._input.matrix import read_matrix
from .._input.seeds import Seed, read_seed
from ..backends import Array, Backend, HostArray, Indices, backend_of
from .calibration import Calibration, calibrate, fit_temperature, read_priors
from .classifier import ScoringClassifierMixin
from .kernel import Kernel
from .ridge import KernelRule, RidgePath

RIDGES = (0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0)
# With n_landmarks="auto", every row is a landmark up to the first number, and the second beyond.
MOST_EXACT, _N_LANDMARKS = 3000, 2000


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
    once.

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
        the classes. Time is then linear in the rows. ``"auto"`` is exact up to 3,000 rows, and
        takes 2,000 beyond, or 2 a class if that is more.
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
        size = count_landmarks(self.n_landmarks, table, len(classes))
        marks = fingerprints(table)
        distinct = np.where(first_copies(marks, codes) == np.arange(len(codes)), codes, -1)
        chosen = _draw_landmarks(distinct, size, read_seed(self.random_state))
        path, ridge, whitening = best_path(
            take_rows(table, chosen), codes[chosen], ridges, whitenings
        )
        if len(chosen) < np.count_nonzero(distinct >= 0):
            path = path.on_all_rows(table, distinct)
            _, ridge = _best_ridge(path, ridges)
        calibration = calibrate(path.left_out(ridge), priors, marks[np.isin(marks, marks[chosen])])
        state = KernelState(classes, counts, path.rule(ridge), calibration, priors)
        attributes = {
            "_state": move_record(state, table.input_backend),
            "classes_": backend_of(y).asarray(classes),
            "class_counts_": table.input_backend.asarray(counts.copy()),
            "ridge_": ridge,
            "whitening_": whitening,
            "n_landmarks_": len(chosen),
        }
        return swap_in(self, attributes, columns_of(X, table))

    def _candidates(self) -> tuple[Iterable[float], Iterable[bool]]:
        check_size("ridge", self.ridge, positive=True, also=["auto"])
        if isinstance(self.whitening, str):
            check_option("whitening", self.whitening, [True, False, "auto"])
        else:
            check_flag("whitening", self.whitening)
        return (
            RIDGES if isinstance(self.ridge, str) else [float(self.ridge)],
            (False, True) if isinstance(self.whitening, str) else [bool(self.whitening)],
        )


def count_landmarks(n_landmarks: int | str, table: Table, n_classes: int) -> int:
    """Return how many landmarks to take, once it is clear that they will fit in memory."""
    check_count("n_landmarks", n_landmarks, 2, also=["auto"])
    n_rows, n_features = table.shape
    if isinstance(n_landmarks, str):
        n_landmarks = n_rows if n_rows <= MOST_EXACT else max(_N_LANDMARKS, 2 * n_classes)
    if (size := min(int(n_landmarks), n_rows)) < n_classes:
        raise ValueError(f"n_landmarks={n_landmarks} is fewer than the {n_classes:,} classes in y.")
    require_memory(
        table.backend,
        8.0 * size * (10 * size + 6 * n_features + 6 * n_classes),
        f"{size:,} landmarks of {n_features:,} features, for {n_classes:,} classes,",
        "y looks like row ids: pass class labels."
        if 2 * n_classes >= n_rows
        else "Lower n_landmarks, reduce the features, or use NearestCentroidCertified(bound=None).",
    )
    return size


def best_path(
    landmarks: Array, codes: Indices, ridges: Iterable[float], whitenings: Iterable[bool]
) -> tuple[RidgePath, float, bool]:
    """Return the path, ridge and whitening with the least leave-one-out log loss."""
    tried = []
    for whitening in whitenings:
        path = RidgePath.on_landmarks(Kernel.of(landmarks, whitening), landmarks, codes)
        tried.append((*_best_ridge(path, ridges), whitening, path))
    _, ridge, whitening, path = min(tried, key=lambda candidate: candidate[0])
    return path, ridge, whitening


def _best_ridge(path: RidgePath, ridges: Iterable[float]) -> tuple[float, float]:
    """Return the least loss, and its ridge. Among equal losses, take the ridge nearest to 1."""
    nearest_first = sorted(ridges, key=lambda ridge: abs(np.log(ridge)))
    losses = [round(fit_temperature(path.left_out(r), 1e-2)[1], 4) for r in nearest_first]
    return min(losses), nearest_first[int(np.argmin(losses))]


def _draw_landmarks(codes: Indices, size: int, rng: np.random.Generator) -> Indices:
    """Return ``size`` random rows, shared evenly among the classes. Code -1 is never drawn."""
    if np.count_nonzero(codes >= 0) <= size:
        return np.flatnonzero(codes >= 0)
    shuffled = rng.permutation(len(codes))
    chosen, _ = choose_rows(codes[shuffled], np.zeros(codes.max() + 1, np.intp), size)
    return np.sort(shuffled[chosen])
