"""The classifier that learns from labelled and unlabelled rows together."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from .._base.entry_point import entry_point
from .._base.estimators import columns_of, swap_in
from .._base.labelled import LabelledRows, merge_and_group
from .._base.storage import StoredEstimator
from .._blocks.records import stored
from .._blocks.rows import Rows, Table, concat_parts
from .._calibration.shares import PoolScores
from .._certify.seen import remember
from .._classify.classifier import Decision
from .._classify.kernel_state import KernelClassifierMixin, KernelState
from .._dependence.copies import Copies
from .._dependence.fingerprints import Fingerprints
from .._input.arguments import Seed, check_count, read_seed
from .._input.labels import read_held_out, read_weights, take_labels
from .._input.matrix import read_matrix
from .._input.partial_labels import (
    read_known_labels,
    read_partial_classes,
    warn_if_gaps_were_encoded,
)
from .._input.priors import read_kernel_priors
from .._kernel.columns import auto_size, local_rows
from .._kernel.compact_fit import learn_compact_rule
from .._kernel.folds import Folds
from .._kernel.kernel import KernelRule
from .._kernel.kernel_fit import MOST_EXACT, KernelFit
from .._kernel.prototypes import LEAST_ROWS
from ..backends import HOST, Backend, HostArray, Indices, move
from .pool_fit import SCORED_ROWS, learn_from_pool, require_room_for_pool
from .sample import draw_rows, without_copies

# The pool is fitted with up to `MOST_EXACT` labelled rows, or so many a class if that is more.
_MOST_LABELS_A_CLASS = 5


@stored
@dataclass(frozen=True)
class LabelledPlaces:
    """Where the labelled rows were in X, and their fingerprints. `plan_audit` leaves them out."""

    n_rows: int
    positions: Indices
    fingerprints: Fingerprints

    def are_those_of(self, table: Table) -> bool:
        """Tell whether a table seems to be the fitted one, and has unlabelled rows."""
        if table.shape[0] != self.n_rows or len(self.positions) == self.n_rows:
            return False
        is_matched = self.fingerprints.matches(table.select(self.positions))
        return bool(is_matched.mean() >= 0.9 * self.fingerprints.share)


class SemiSupervisedClassifier(KernelClassifierMixin, StoredEstimator):
    """`FewShotClassifier`, improved by the unlabelled rows, with nothing to set.

    The labels spread to the unlabelled rows, which are then fitted too. Held-out labelled rows
    measure how far that helps. If it does not, or if fewer than 5 distinct rows are unlabelled,
    the rule is that of ``FewShotClassifier(compact=True)`` on the labelled rows.

    New rows are compared with up to 600 *prototypes*, each the mean of at least 5 distinct rows. So
    the model stores no unlabelled row, and its ONNX export no row at all. **A pickle holds the
    labelled rows**, for `kneighbors`.

    `certify` needs rows from outside X; to certify on X itself, use
    `skdircol.labeling.plan_audit`. If the labelled rows were actively selected, and so not i.i.d.,
    probabilities and sets are calibrated on unusual rows.

    Parameters
    ----------
    n_neighbors : int, default=10
        The links of each row in the graph along which labels first spread.
    max_unlabeled : int or "auto", default="auto"
        With more unlabelled rows, so many are drawn. ``"auto"`` is 10,000, or fewer for rows of
        over 3,300 features (if sparse, that occur). The time grows with its square.
    priors : {"auto", "uniform", "empirical"}, dict, Series or array-like, default="auto"
        As in `FewShotClassifier`, but ``"auto"`` estimates the classes' shares from the unlabelled
        rows too. Shares that you give are met: the mean probabilities on X equal them, unless X
        is plainly other traffic. See :ref:`priors`.
    backend : {"auto", "numpy", "cupy", "torch"} or Backend, default="auto"
        Where to compute; ``"auto"`` is where the input lives. Results go where the input lives.
    random_state : int, Generator, RandomState or None, default=0
        Seeds the draws of unlabelled rows, and of the labelled rows to tune and calibrate on.

    Attributes
    ----------
    transduction_ : array of shape (n_samples,)
        For each row of X, its label if it has one, and otherwise its prediction.
    pool_weight_ : float
        From 0, if the unlabelled rows did not help, to 1. It is 0 with over 3,000 distinct labelled
        rows (or 5 a class, if that is more), where they add little. With one label a class nothing
        can be held out, and it is 1. It is at most 0.05 if a class is far commoner among the
        unlabelled rows than among the labelled ones.
    classes_ : array of shape (n_classes,)
    class_counts_ : array of shape (n_classes,)
        Of the labelled rows.
    class_prior_ : array of shape (n_classes,)
        With ``priors="auto"``, an estimate of each class's share of X. For one with an interval,
        use `skdircol.labeling.plan_evaluation`.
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
    0.85
    """

    __metadata_request__fit: ClassVar = {"sample_weight": True, "groups": True}

    _labelled: LabelledPlaces

    def __init__(
        self,
        *,
        n_neighbors: int = 10,
        max_unlabeled: int | str = "auto",
        priors: Any = "auto",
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
            Scales a labelled row's loss. Any row of weight 0 is predicted, and not learnt from.
        groups : array-like of shape (n_samples,), optional
            An id for every row. Labelled rows with one id are held out together, as are copies
            and tight clusters, which need no id.

        Returns
        -------
        self
        """
        check_count("n_neighbors", self.n_neighbors)
        check_count("max_unlabeled", self.max_unlabeled, 0, also=["auto"])
        table, rng = read_matrix(X, self.backend), read_seed(self.random_state)
        classes, codes = read_partial_classes(y, table.shape[0])
        warn_if_gaps_were_encoded(classes, codes)
        all_rows = LabelledRows.read(table, classes, codes, sample_weight, groups)
        labelled = all_rows.without_unused()
        classes, counts = labelled.classes, np.bincount(labelled.codes, labelled.weights)
        priors = read_kernel_priors(self.priors, classes)

        # Learn from the labelled rows alone, and then with the pool of unlabelled ones.
        distinct, copies = merge_and_group(labelled)
        fingerprints = Fingerprints.of(copies)
        outside = _outside_pool(all_rows)
        drawn = draw_rows(len(codes), outside, self._pool_size(table), rng)
        size = 0 if _has_enough_labels(distinct) else len(drawn)
        pool = without_copies(table, drawn[:size], labelled.positions)
        fit, pool_weight, of_pool = self._learn(table, distinct, pool, rng)

        # Estimate the classes' shares, and turn the left-out scores into probabilities and sets.
        pool_scores = None
        if len(drawn) >= LEAST_ROWS:
            scores = _scores_of_drawn(table, drawn[:SCORED_ROWS], fit.rule, pool, of_pool)
            # A few rows do not speak for all the others.
            n_pool = len(drawn) if len(drawn) < SCORED_ROWS else len(codes) - len(outside)
            pool_scores = PoolScores(scores, len(labelled.codes) / (len(labelled.codes) + n_pool))
        state = KernelState.of(fit, distinct, priors, fingerprints, counts, pool_scores)

        # Label every row.
        answers = concat_parts(table, partial(_winners, Decision.of(state)))
        answers[labelled.positions] = labelled.codes
        seen = np.union1d(labelled.positions, drawn[: max(size, SCORED_ROWS)])
        if len(drawn):  # the answers give the distances within a class, which scale a fingerprint
            of_seen = Fingerprints.of(Copies.of(table.select(seen), answers[seen]))
            state = replace(state, fingerprints=of_seen)
        attributes = {
            **state.attributes(table, y),
            "transduction_": take_labels(classes, answers, table.input_backend),
            "pool_weight_": pool_weight,
            "_lengths": fit.lengths,
            **remember(self, groups, seen, len(codes)),
            "_labelled": LabelledPlaces(len(codes), labelled.positions, fingerprints),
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
        labels = read_held_out(labels, len(labels), decision.classes)
        weights = read_weights(sample_weight, table.shape[0])
        # An unlabelled row borrows a label, and has no weight.
        places = np.full(table.shape[0], -1)
        places[positions] = np.arange(len(positions))
        return decision.accuracy(
            table, labels[places], (places >= 0) * (1 if weights is None else weights)
        )

    def _learn(
        self, table: Table, labelled: LabelledRows, pool: Indices, rng: np.random.Generator
    ) -> tuple[KernelFit, float, HostArray]:
        """Return what `learn_from_pool` does. A pool too small for one prototype is not used."""
        folds, has_pool = Folds.of(labelled, rng), len(pool) >= LEAST_ROWS
        if has_pool:
            require_room_for_pool(table, labelled, pool, folds)
        supervised = learn_compact_rule(labelled, folds, rng)
        if has_pool:
            return learn_from_pool(table, labelled, pool, folds, supervised, self.n_neighbors, rng)
        return supervised, 0.0, np.zeros((0, len(labelled.classes)))

    def _pool_size(self, table: Table) -> int:
        """Return how many unlabelled rows to draw at most."""
        size = self.max_unlabeled
        return auto_size(table) if isinstance(size, str) else size


def _has_enough_labels(labelled: LabelledRows) -> bool:
    return len(labelled.codes) > max(MOST_EXACT, _MOST_LABELS_A_CLASS * len(labelled.classes))


def _scores_of_drawn(
    table: Table, drawn: Indices, rule: KernelRule, pool: Indices, of_pool: HostArray
) -> HostArray:
    """Score drawn rows, copies too. The first of the pool have been scored as if they were new."""
    others = drawn[~np.isin(drawn, pool[: len(of_pool)])]
    scores = [of_pool[: len(drawn) - len(others)]]
    if len(others):
        scores.append(move(rule.scores_of(local_rows(table, others)), HOST))
    return np.concatenate(scores)


def _outside_pool(rows: LabelledRows) -> Indices:
    """Return the rows that have a label, or a weight of 0."""
    is_outside = rows.codes >= 0
    if rows.weights is not None:
        is_outside |= rows.weights == 0
    return np.flatnonzero(is_outside)


def _winners(decision: Decision, rows: Rows) -> HostArray:
    return np.asarray(move(decision.winners(rows), HOST), np.intp)
