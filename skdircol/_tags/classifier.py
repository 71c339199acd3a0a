"""The classifier for rows that have several tags."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin

from .._base.entry_point import entry_point
from .._base.estimators import columns_of, read_for, swap_in
from .._base.labelled import LabelledRows, merge_and_group
from .._base.storage import StoredEstimator
from .._blocks.groups import count_groups
from .._blocks.records import ON_HOST, move_record, stored
from .._blocks.rows import Rows, concat_parts
from .._calibration.tag_link import TagLink
from .._dependence.copies import Copies
from .._input.arguments import Seed, read_seed
from .._input.labels import read_weights
from .._input.matrix import read_matrix
from .._kernel.columns import auto_size
from .._kernel.kernel import KernelRule
from .._kernel.kernel_fit import MOST_EXACT, learn_kernel_rule
from .._kernel.prototypes import LEAST_ROWS
from .._pool.sample import draw_rows, without_copies
from ..backends import HOST, Array, Backend, HostArray, Indices, move
from .fit import learn_from_pool
from .read import number_tag_sets, read_tags

_RIDGES, _MOST_SCORES = (0.1, 2.0), 2**22  # the second bounds the pool, to fit in memory


@stored
@dataclass(frozen=True)
class TagState:
    """What the classifier answers from. ``revealed`` has the tags that give a row away."""

    classes: HostArray = field(metadata=ON_HOST)
    rule: KernelRule
    link: TagLink
    revealed: HostArray = field(metadata=ON_HOST)

    def probabilities(self, rows: Rows) -> Array:
        blocks = map(self.link.probabilities, self.rule.scores(rows))
        return rows.gather_results(blocks, len(self.classes))

    def flags(self, thresholds: Array, rows: Rows) -> Array:
        probabilities, backend = self.probabilities(rows), rows.input_backend
        thresholds = move(thresholds, backend, probabilities.dtype)
        return backend.xp.astype(probabilities >= thresholds, backend.xp.int64)


class MultiLabelClassifier(ClassifierMixin, StoredEstimator):
    """Several tags a row, from few labelled rows and any unlabelled ones, with nothing to set.

    One kernel ridge regression scores all tags, in the space of `FewShotClassifier`. The tags share
    their calibration, so that rare ones get probabilities too. See :ref:`tags`.

    Given at least as many unlabelled rows as labelled ones, it usually learns from both, and keeps
    only prototypes. **Otherwise the model stores its training rows.**

    Parameters
    ----------
    backend : {"auto", "numpy", "cupy", "torch"} or Backend, default="auto"
        Where to compute; ``"auto"`` is where the input lives. Results go where the input lives.
    random_state : int, Generator, RandomState or None, default=0
        Seeds the draws from many rows.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
        The tags: a frame's columns, a matrix's positions, or sorted if they came in lists.
        One that no labelled row has is never given, and one that all have always is.
    thresholds_ : array of shape (n_classes,)
        The least probability at which each is given. They aim at F1, and so are below 0.5.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X has string column names.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skdircol import MultiLabelClassifier
    >>> X, digits = load_digits(return_X_y=True)
    >>> tags = [["odd"] * (digit % 2) + ["large"] * (digit > 4) for digit in digits.tolist()]
    >>> classifier = MultiLabelClassifier().fit(X[:100], tags[:100])
    >>> classifier.classes_.tolist(), classifier.predict(X[100:102]).tolist(), digits[100:102]
    (['large', 'odd'], [[0, 0], [0, 0]], array([4, 0]))
    """

    __metadata_request__fit: ClassVar = {"sample_weight": True, "groups": True}

    _state: TagState

    def __init__(self, *, backend: str | Backend = "auto", random_state: Seed = 0) -> None:
        self.backend = backend
        self.random_state = random_state

    @entry_point
    def fit(self, X: Any, Y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Learn the tags' scores, their probabilities and their thresholds, and return self.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
        Y : 0/1 matrix, frame or sparse matrix, or a list of tags for each row
            A row of -1 or NaN, or None in place of a list, is unlabelled. A row of zeros, or an
            empty list, is labelled: it has no tag.
        sample_weight, groups : array-like of shape (n_samples,), optional
            As in `SemiSupervisedClassifier.fit`.
        """
        table, rng = read_matrix(X, self.backend), read_seed(self.random_state)
        n_rows = table.shape[0]
        labelled, classes, tags = read_tags(Y, n_rows)
        every = LabelledRows.read(table, np.zeros(1), np.zeros(n_rows, int), sample_weight, groups)
        rows = _rows_to_learn_from(every, labelled, tags)
        fit = learn_kernel_rule(rows, rng, ridges=_RIDGES)
        scores = fit.left_out.scores

        outside = np.union1d(labelled, np.flatnonzero(every.codes < 0))
        # Tags of one row, such as names, cannot show how far to trust what the pool is told.
        has_rows = rows.tags.nnz >= 2 * np.count_nonzero(rows.tags.sum(axis=0))
        size = min(auto_size(table), max(_MOST_SCORES // len(classes), MOST_EXACT))
        size = size if has_rows and len(rows.codes) <= MOST_EXACT else 0
        pool = without_copies(table, draw_rows(n_rows, outside, size, rng), rows.positions)
        if len(pool) >= len(rows.codes) and count_groups(rows.codes, rows.groups)[0] >= LEAST_ROWS:
            fit, scores = learn_from_pool(table, rows, pool, fit, rng)

        link, _ = TagLink.fit(fit.left_out, rows.tags)
        state = TagState(classes, fit.rule, link, classes[fit.revealed])
        attributes = {
            "_state": move_record(state, table.input_backend),
            "classes_": classes.copy(),
            "thresholds_": table.input_backend.asarray(link.thresholds(scores)),
            "_lengths": fit.lengths,
        }
        return swap_in(self, attributes, columns_of(X, table))

    @entry_point
    def predict(self, X: Any) -> Array:
        """Return a 0/1 matrix of each row's tags, in the order of ``classes_``."""
        table = read_for(self, "predict", X, "thresholds_")
        flags = partial(self._state.flags, self.thresholds_)
        return table.apply(flags, len(self._state.classes), np.int64)

    @entry_point
    def predict_proba(self, X: Any) -> Array:
        """Return the probability of each tag, as a matrix of shape (n_samples, n_classes)."""
        table = read_for(self, "predict_proba", X, "thresholds_")
        return table.apply(self._state.probabilities, len(self._state.classes))

    @entry_point
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the micro-F1 on the labelled rows. A tag that was not fitted is missed."""
        table, state = read_for(self, "score", X, "thresholds_"), self._state
        labelled, _, tags = read_tags(y, table.shape[0], state.classes, "y")
        if len(labelled) == 0:
            raise ValueError("No row has a label in y, so there is nothing to score.")
        weights = read_weights(sample_weight, table.shape[0])
        weights = np.ones(len(labelled)) if weights is None else weights[labelled]
        flags = partial(state.flags, self.thresholds_)
        given = concat_parts(table.select(labelled), lambda rows: move(flags(rows), HOST))
        hits = tags[:, : given.shape[1]].multiply(given).sum(axis=1) @ weights
        return float(2 * hits / ((tags.sum(axis=1) + given.sum(axis=1)) @ weights or 1))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.array_api_support = True
        tags.classifier_tags.multi_label = tags.target_tags.multi_output = True
        tags.classifier_tags.multi_class = tags.target_tags.single_output = False
        return tags


def _rows_to_learn_from(every: LabelledRows, labelled: Indices, tags: Any) -> LabelledRows:
    kept = np.flatnonzero(every.codes[labelled] >= 0)
    if not np.any(tags[kept].sum(axis=0) % max(len(kept), 1)):
        raise ValueError(
            f"Y has {len(kept):,} sample(s) with a label and a weight, and no tag that only some "
            "of them have. skdircol.labeling.rows_to_label tells which rows to label."
        )
    rows = replace(every.select(labelled[kept]), codes=number_tag_sets(tags[kept]), tags=tags[kept])
    rows, _ = merge_and_group(rows)
    # That was among rows with the same tags. Copies whose tags differ are left out together too.
    firsts = Copies.of(rows.table, codes := np.zeros_like(rows.codes)).firsts
    groups = np.arange(len(codes)) if rows.groups is None else rows.groups
    groups = np.where(count_groups(firsts, rows.codes)[firsts] > 1, groups[firsts], groups)
    rows = replace(rows, codes=codes, groups=groups)
    if rows.is_single[0]:
        raise ValueError("All labelled rows are in one group, so none can be left out. Add more.")
    return rows
