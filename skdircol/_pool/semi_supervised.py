"""The classifier that learns from labelled and unlabelled rows together."""

import operator
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from .._base.entry_point import entry_point
from .._base.estimators import columns_of, swap_in
from .._base.storage import StoredEstimator
from .._blocks.rows import Rows, Table
from .._calibration.calibration import calibrate
from .._calibration.class_size import scores_at_full_size
from .._classify.classifier import Decision
from .._classify.few_shot import KernelFit, fit_kernel_ridge
from .._classify.kernel_state import KernelClassifierMixin, KernelState
from .._classify.tuning import MOST_EXACT
from .._dependence.copies import Copies
from .._dependence.fingerprints import Fingerprints
from .._input.arguments import check_count
from .._input.labels import read_weights, take_labels
from .._input.matrix import read_matrix
from .._input.seeds import Seed, read_seed
from ..backends import HOST, Backend, Indices, move
from .folds import Folds
from .partly_labelled import LabelledPlaces, PartlyLabelled, read_known_labels
from .sample import auto_size, draw_rows, read_dense, without_copies
from .self_training import Pool, SelfTraining, count_landmarks
from .trust import choose_kernel, choose_pool_weight

# The pool is used with up to `MOST_EXACT` labelled rows, or so many a class if that is more.
_MOST_LABELS_A_CLASS = 5


class SemiSupervisedClassifier(KernelClassifierMixin, StoredEstimator):
    """`FewShotClassifier`, improved by the unlabelled rows, with nothing to set.

    The labels spread to the unlabelled rows, which are then fitted too. Held-out labelled rows
    measure how far that helps. If it does not, or if no row is unlabelled, the model is that of
    `FewShotClassifier` on the labelled rows. New rows are scored as they are there, with no graph.

    **The model stores its labelled rows, and up to 3,000 others.** `certify` needs rows from
    outside X; to certify on X itself, use `skdircol.labeling.plan_audit`. If the labelled rows were
    chosen, and not drawn at random, probabilities and label sets are calibrated on unusual rows.

    Parameters
    ----------
    n_neighbors : int, default=10
        The links of each row in the graph along which labels first spread.
    max_unlabeled : int or "auto", default="auto"
        With more unlabelled rows, so many are drawn. ``"auto"`` is 10,000, or fewer for rows of
        over 3,300 features. The time grows with its square.
    priors : {"uniform", "empirical"}, dict, Series or array-like, default="uniform"
        As in `FewShotClassifier`. ``"empirical"`` counts the labelled rows, which must be random.
    backend : {"auto", "numpy", "cupy", "torch"} or Backend, default="auto"
        Where to compute the kernel; ``"auto"`` is where the input lives. Results go where the
        input lives.
    random_state : int, Generator, RandomState or None, default=0
        Seeds the draws of unlabelled rows and of landmarks.

    Attributes
    ----------
    transduction_ : array of shape (n_samples,)
        For each row of X, its label if it has one, and otherwise its prediction.
    pool_weight_ : float
        From 0, if the unlabelled rows did not help, to 1. It is 0 with over 3,000 distinct labelled
        rows (or 5 a class, if that is more), where they add little.
    classes_ : array of shape (n_classes,)
    class_counts_ : array of shape (n_classes,)
        Of the labelled rows.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X has string column names.

    See Also
    --------
    FewShotClassifier : For labelled rows alone.
    skdircol.labeling.rows_to_label : Choose the rows to label.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import load_digits
    >>> from skdircol import SemiSupervisedClassifier
    >>> X, y = load_digits(return_X_y=True)
    >>> known = np.where(np.arange(600) < 20, y[:600], -1)  # 2 labels a class
    >>> classifier = SemiSupervisedClassifier().fit(X[:600], known)
    >>> round(classifier.score(X[600:], y[600:]), 2)
    0.9
    """

    __metadata_request__fit: ClassVar = {"sample_weight": True, "groups": True}

    _labelled: LabelledPlaces

    def __init__(
        self,
        *,
        n_neighbors: int = 10,
        max_unlabeled: int | str = "auto",
        priors: Any = "uniform",
        backend: str | Backend = "auto",
        random_state: Seed = 0,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.max_unlabeled = max_unlabeled
        self.priors = priors
        self.backend = backend
        self.random_state = random_state

    @entry_point
    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Learn from the labelled rows, and from the others as far as they help.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
            Class labels. A row with no label has -1, None, NaN or an empty string.
        sample_weight : array-like of shape (n_samples,), optional
            Scales a labelled row's loss. A weight of 0 removes any row.
        groups : array-like of shape (n_samples,), optional
            Ids of rows that belong together. Labelled ones are held out together.

        Returns
        -------
        self
        """
        check_count("n_neighbors", self.n_neighbors)
        check_count("max_unlabeled", self.max_unlabeled, 0, also=["auto"])
        table, rng = read_matrix(X, self.backend), read_seed(self.random_state)
        rows = PartlyLabelled.of(table, y, sample_weight, groups)
        supervised = fit_kernel_ridge(rows.labelled, self.priors, rng)

        drawn = self._draw_unlabelled(rows, supervised, rng)
        pool_weight, state = self._learn_from_pool(rows, supervised, drawn)
        codes = np.concatenate(table.reduce(partial(_winners, Decision.of(state)), operator.add))
        codes[rows.positions] = rows.labelled.codes
        if len(drawn):
            state = _with_fingerprints(state, table, np.union1d(rows.positions, drawn), codes)

        attributes = {
            **state.attributes(table, y, self.priors),
            "transduction_": take_labels(state.classes, codes, table.input_backend),
            "pool_weight_": pool_weight,
            "_lengths": supervised.tuned.lengths,
            "_labelled": LabelledPlaces(
                len(codes), rows.positions, supervised.state.calibrated.fingerprints
            ),
        }
        return swap_in(self, attributes, columns_of(X, table))

    @entry_point
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy on the labelled rows, so that a pool can be cross-validated.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        float
        """
        table, decision = self._read("score", X)
        positions, labels = read_known_labels(y, table.shape[0], decision.classes)
        if len(positions) == 0:
            raise ValueError("No row has a label in y, so there is nothing to score.")
        weights = read_weights(sample_weight, table.shape[0])
        # An unlabelled row borrows a label, and has no weight.
        places = np.full(table.shape[0], -1)
        places[positions] = np.arange(len(positions))
        return decision.accuracy(
            table, labels[places], (places >= 0) * (1 if weights is None else weights)
        )

    def _draw_unlabelled(
        self, rows: PartlyLabelled, supervised: KernelFit, rng: np.random.Generator
    ) -> Indices:
        sizes, table = supervised.training.sizes, rows.table
        size = auto_size(table) if isinstance(self.max_unlabeled, str) else self.max_unlabeled
        if sizes.sum() > max(MOST_EXACT, _MOST_LABELS_A_CLASS * len(sizes)):
            size = 0
        return draw_rows(table.shape[0], np.union1d(rows.positions, rows.removed), size, rng)

    def _learn_from_pool(
        self, rows: PartlyLabelled, supervised: KernelFit, drawn: Indices
    ) -> tuple[float, KernelState]:
        """Return the pool's weight, and the state to answer from."""
        state, unlabelled = supervised.state, without_copies(rows.table, drawn, rows.positions)
        if len(unlabelled) == 0:
            return 0.0, state
        distinct = np.flatnonzero(supervised.training.codes >= 0)
        labelled = supervised.training.select(distinct)
        chosen = np.append(rows.positions[distinct], unlabelled)
        n_compared = 4 * count_landmarks(len(distinct), len(chosen)) + 8 * len(state.classes)
        dense = read_dense(rows.table, chosen, n_compared, "lower max_unlabeled")

        folds = Folds.of(labelled)
        pool = Pool.of(dense, labelled, choose_kernel(dense, folds), self.n_neighbors)
        weight, held_out = choose_pool_weight(pool, dense, folds, supervised.tuned)
        if weight == 0:
            return 0.0, state
        fit, was = SelfTraining.of(pool, np.ones(len(distinct), bool)), state.calibrated
        calibration = calibrate(
            held_out,
            state.classes,
            labelled.is_single,
            state.priors,
            was.fingerprints,
            was.is_clumped,
            scores_at_full_size(held_out, labelled.codes, labelled.groups),
        )
        calibration = calibration.capped_by(fit.unlabelled_scores(weight), state.priors)
        rule, positions = fit.rule(weight), rows.positions[distinct]
        return weight, replace(state, rule=rule, calibrated=calibration, positions=positions)


def _winners(decision: Decision, rows: Rows) -> list[Indices]:
    return [move(decision.winners(rows), HOST, np.intp)]


def _with_fingerprints(
    state: KernelState, table: Table, seen: Indices, codes: Indices
) -> KernelState:
    """Keep a fingerprint of every row that was seen, so that even a small sample is recognised."""
    fingerprints = Fingerprints.of(Copies.of(table.select(seen), codes[seen]), len(seen))
    calibration = replace(state.calibrated, fingerprints=fingerprints)
    return replace(state, calibrated=calibration, n_rows=len(seen))
