"""The classifier that learns its own metric from a few labels."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from .._base.entry_point import entry_point
from .._base.estimators import columns_of, swap_in
from .._base.labelled import LabelledRows, merge_and_group
from .._base.storage import StoredEstimator
from .._certify.seen import remember
from .._dependence.fingerprints import Fingerprints
from .._input.arguments import Seed, check_count, check_flag, check_number, check_option, read_seed
from .._input.labels import read_classes
from .._input.matrix import read_matrix
from .._input.priors import read_kernel_priors
from .._kernel.compact_fit import learn_compact_rule
from .._kernel.folds import Folds
from .._kernel.kernel_fit import RIDGES, WHITENINGS, learn_kernel_rule
from .._kernel.prototypes import LEAST_ROWS
from ..backends import Backend
from .kernel_state import KernelClassifierMixin, KernelState


class FewShotClassifier(KernelClassifierMixin, StoredEstimator):
    """Nearest centroid in a learned space, tuned by leave-one-out, with nothing to set.

    Rows are centred, perhaps whitened in part, and scaled to unit length. Kernel ridge regression
    onto the classes then scores them, with all classes weighted equally. Copies and near copies
    of a row are merged into one row, with their total weight.

    **The model stores its training rows**, or ``n_landmarks`` of them, unless it is ``compact``.
    **The bounds of nearest centroid do not apply to it**, as its space is fitted on the same rows:
    use `certify`, or `skdircol.fewshot.certify_few_shot`.

    Parameters
    ----------
    ridge : float or "auto", default="auto"
        ``"auto"`` takes the one from 0.03 to 30 with the least leave-one-out log loss.
        With more than 800 distinct rows, a sample of 800 may choose it.
    whitening : bool or "auto", default="auto"
        Whether to damp the directions of most variance. ``"auto"`` chooses as for ``ridge``.
    priors : {"auto", "uniform", "empirical"}, dict, Series or array-like, default="auto"
        How often each class is expected in use: by label, or in the order of ``classes_``.
        ``"auto"`` takes a class that has most of the distinct rows to be common, and all others to
        be about equally so. ``"empirical"`` takes the shares of the labels. All but ``"uniform"``
        also fit an offset for each class, so that a broad one, such as "other", gets the room that
        it needs. See :ref:`priors`.
    n_landmarks : int or "auto", default="auto"
        With more rows than this, the solution is sought in the span of so many, drawn evenly from
        the classes. Time is then linear in the rows. ``"auto"`` is exact up to 3,000 distinct
        rows, and falls to 2,000 at 4,500 rows, or to 2 a class if that is more.
    compact : bool, default=False
        Store no training row, so that the model can be shared or exported. It then scores a row by
        a linear term and by its kernel with *prototypes*, each the mean of at least 5 distinct
        rows. ``n_landmarks`` limits their number, and ``"auto"`` is 600, or 1 a class. This costs
        some accuracy (see :ref:`compact`), and `kneighbors`.
    backend : {"auto", "numpy", "cupy", "torch"} or Backend, default="auto"
        Where to compute; ``"auto"`` is where the input lives. Results go where the input lives.
    random_state : int, Generator, RandomState or None, default=0
        Seeds the draws of landmarks, and of the rows to tune and calibrate on.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
    class_counts_ : array of shape (n_classes,)
    class_prior_ : array of shape (n_classes,)
    ridge_ : float
    whitening_ : bool
    n_landmarks_ : int
        The rows, or the prototypes, that a new row is compared with.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X has string column names.

    See Also
    --------
    SemiSupervisedClassifier : The same, and learns from unlabelled rows too.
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
    0.92
    """

    __metadata_request__fit: ClassVar = {"sample_weight": True, "groups": True}

    def __init__(
        self,
        *,
        ridge: float | str = "auto",
        whitening: bool | str = "auto",
        priors: Any = "auto",
        n_landmarks: int | str = "auto",
        compact: bool = False,
        backend: str | Backend = "auto",
        random_state: Seed = 0,
    ) -> None:
        self.ridge = ridge
        self.whitening = whitening
        self.priors = priors
        self.n_landmarks = n_landmarks
        self.compact = compact
        self.backend = backend
        self.random_state = random_state

    @entry_point
    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Learn the space, the class scores and their temperature.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
            Class labels.
        sample_weight : array-like of shape (n_samples,), optional
            Scales each row's loss, and 0 removes the row. Classes still weigh the same in all.
        groups : array-like of shape (n_samples,), optional
            Ids of rows that belong together, such as the augmentations of one image. They are
            left out together, so that probabilities and sets hold for new groups. So are copies
            and tight clusters, which need no id.

        Returns
        -------
        self
        """
        ridges, whitenings = self._candidates()
        check_count("n_landmarks", self.n_landmarks, 2, also=["auto"])
        check_flag("compact", self.compact)
        table, rng = read_matrix(X, self.backend), read_seed(self.random_state)
        classes, codes = read_classes(y, table.shape[0])
        rows = LabelledRows.read(table, classes, codes, sample_weight, groups).without_unused()
        classes, counts = rows.classes, np.bincount(rows.codes, rows.weights)
        priors = read_kernel_priors(self.priors, classes)

        samples, copies = merge_and_group(rows)
        self._require_enough(samples)
        if self.compact:
            folds = Folds.of(samples, rng)
            fit = learn_compact_rule(samples, folds, rng, self.n_landmarks, ridges, whitenings)
        else:
            fit = learn_kernel_rule(samples, rng, self.n_landmarks, ridges, whitenings)

        state = KernelState.of(fit, samples, priors, Fingerprints.of(copies), counts)
        if self.compact:
            state = replace(state, positions=None, neighbors=None)
        attributes = {
            **state.attributes(table, y),
            "ridge_": fit.ridge,
            "whitening_": fit.whitening,
            "n_landmarks_": fit.rule.coefficients.shape[0],
            "_lengths": fit.lengths,
            **remember(self, groups, rows.positions, len(codes)),
        }
        return swap_in(self, attributes, columns_of(X, table))

    def _require_enough(self, samples: LabelledRows) -> None:
        n_rows, n_classes = len(samples.codes), len(samples.classes)
        if not isinstance(self.n_landmarks, str) and self.n_landmarks < n_classes:
            raise ValueError(
                f"n_landmarks={self.n_landmarks} is fewer than the {n_classes:,} classes in y."
            )
        if self.compact and n_rows < LEAST_ROWS:
            raise ValueError(
                f"compact=True hides each row in a mean of at least {LEAST_ROWS}, and X has only "
                f"{n_rows} distinct rows. Label more rows."
            )

    def _candidates(self) -> tuple[Sequence[float], Sequence[bool]]:
        """Return the values of ``ridge`` and of ``whitening`` to choose from."""
        check_number("ridge", self.ridge, positive=True, also=["auto"])
        ridges = RIDGES if isinstance(self.ridge, str) else [float(self.ridge)]
        if isinstance(self.whitening, bool | np.bool_):
            return ridges, [bool(self.whitening)]
        check_option("whitening", self.whitening, [True, False, "auto"])
        return ridges, WHITENINGS
