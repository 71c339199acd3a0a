"""Choosing the rows that are most worth a label."""

import operator
from functools import partial, reduce
from typing import Any

import numpy as np

from .._base.any_classifier import class_scores, rows_of
from .._base.entry_point import entry_point
from .._base.labelled import LabelledRows, merge_and_group
from .._blocks.memory import block_bytes, require_memory
from .._blocks.rows import Rows, Table, concat_parts, count_bytes
from .._input.arguments import Seed, check_count, read_seed
from .._input.matrix import read_matrix
from .._input.partial_labels import read_partial_labels
from .._input.warn import warn
from .._kernel.columns import auto_size, dense_width, local_rows
from .._kernel.kernel import Kernel, kernel_between
from .._kernel.kernel_fit import learn_kernel_rule
from .._kernel.space import Space
from .._pool.sample import draw_rows, without_copies, working_dtype
from .._tags.classifier import MultiLabelClassifier
from .._tags.read import has_tags, read_tags
from ..backends import HOST, Array, HostArray, Indices, backend_of, move
from ._positions import read_positions
from ._search import are_target, likeliest_first

# Every drawn row is to be covered, but only so many of them are tried as the one to label.
_CANDIDATES = 4000
# The first batch of gains is a block over this.
_FIRST_BATCH = 8
# The classifier that finds the doubtful rows need only be rough.
_RIDGE, _LANDMARKS = 0.3, 1000
# Doubt counts for more as labels come in: this much for each label a class, up to a limit.
_DOUBT_PER_LABEL, _MOST_DOUBT, _LEAST_CLASSES = 0.5, 3.0, 20


@entry_point
def rows_to_label(
    X: Any,
    y: Any = None,
    n_rows: int = 20,
    *,
    target: Any = None,
    exclude: Any = None,
    random_state: Seed = 0,
) -> Indices:
    """Return the rows that are most worth labelling next: a batch of active learning.

    Each is the row that best stands for those which no labelled or chosen row is like yet. So the
    first rows are typical of every cluster, small ones too. As labels come in, the rows that a
    classifier is in doubt of count for more. Nothing is kept between calls.

    **Actively selected rows are not i.i.d.** Fit on them, but do not measure, forecast or certify
    on them: use `labeling_curve`, `plan_evaluation` and `plan_audit`.

    Parameters
    ----------
    X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
        Of more than 10,000 unlabelled rows, so many are drawn for each call, unless there is a
        ``target``.
    y : array-like of shape (n_samples,), optional
        The labels so far. A row with no label has -1, None, NaN or an empty string.
        Or the ``Y`` of `~skdircol.MultiLabelClassifier`: rows that may have a rare tag count more.
    n_rows : int, default=20
        About as many as there are classes is a good batch.
    target : label, optional
        Search for one class: return the rows that are most likely to be of it. ``y`` must have it
        once at least, on an example or on the embedded name of the class. Label all that come back,
        with any other label where they are not of it. About 10 at a time is a good batch.
        Before you fit on these labels, add about 20 random rows, which show what the rest is like.
    exclude : array-like, optional
        The positions, or a boolean mask, of rows not to return: skipped ones, or ones kept for
        testing. They play no part in the choice.
    random_state : int, Generator, RandomState or None, default=0
        Seeds the draw from a large pool.

    Returns
    -------
    ndarray of shape (n_rows,)
        Positions in X, best first. None is labelled or excluded, or a near copy of such a row or
        of another that is returned. If too few are left, there are fewer, with a warning. A near
        copy lies within 5% of the usual distance between rows, so a pool that is nearly all copies
        of a few rows shows none.

    See Also
    --------
    skdircol.SemiSupervisedClassifier : Learn from these labels and the other rows.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skdircol.labeling import rows_to_label
    >>> X, digits = load_digits(return_X_y=True)
    >>> digits[rows_to_label(X, n_rows=12)]
    array([0, 1, 6, 3, 4, 7, 2, 5, 1, 9, 5, 8])
    """
    check_count("n_rows", n_rows)
    table = read_matrix(X)
    n_samples, none = table.shape[0], np.zeros(0, np.intp)
    labelled, labels, tags = none, none, None
    if has_tags(y):
        labelled, names, tags = read_tags(y, n_samples, name="y")
        labels = names[tags.nonzero()[1]]
    elif y is not None:
        labelled, labels = read_partial_labels(y, n_samples)
    excluded = none if exclude is None else read_positions(exclude, X, n_samples, "exclude")
    # Each round draws other rows, so that no part of a large pool stays out of reach.
    rng = read_seed(random_state, len(labelled))

    if target is None:
        order = draw_rows(n_samples, np.append(labelled, excluded), n_samples, rng)
    else:
        is_target = are_target(labels, target)
        if tags is not None:
            is_target = np.isin(np.arange(len(labelled)), tags.nonzero()[0][is_target])
        order = likeliest_first(table, labelled, is_target, excluded, rng)
    drawn = _first_distinct(table, order, labelled, excluded, n_rows)
    if len(drawn) < n_rows:
        warn(
            f"Only {len(drawn):,} rows are left to label, not n_rows={n_rows:,}. The others are "
            "labelled, excluded or near copies."
        )
    if len(drawn) <= 1 or target is not None:
        return drawn[:n_rows]
    n_candidates = min(len(drawn), max(_CANDIDATES, 2 * n_rows))
    drawn[:n_candidates].sort()  # so that a tie goes to the first row
    _require_memory(table.select(drawn), n_candidates)
    pool = local_rows(table, drawn)
    space = Space.of(pool, whitening=False, robust=True)
    points = pool.backend.asarray(space.points(pool), working_dtype(pool, n_candidates))
    covered, doubts = np.zeros(len(drawn)), np.ones(len(drawn))
    if len(labelled):
        known, greatest = table.select(labelled), partial(_greatest, space.kernel(points))
        covered = np.max(known.reduce(greatest, operator.add), axis=0)
        if tags is None:
            doubts = _doubts(pool, known, labels, rng)
        elif np.any((counts := tags.sum(axis=0)) % len(labelled)):
            fitted = MultiLabelClassifier(random_state=rng).fit(rows_of(X, labelled), tags)
            p = class_scores(fitted, rows_of(X, drawn))
            doubts = p * (1 - p) @ (1 / (1 + counts))  # the tags' variances, more for rare ones
    similarities = kernel_between(points[:n_candidates, :], points)
    return drawn[_cover_greedily(similarities, covered, doubts, min(n_rows, len(drawn)))]


def _first_distinct(
    table: Table, order: Indices, labelled: Indices, excluded: Indices, n_rows: int
) -> Indices:
    """Return the first rows in an order that are no copies. If copies leave too few, read on."""
    if len(excluded):  # a row may be excluded because it holds NaN, and then it has no copy
        excluded = excluded[concat_parts(table.select(excluded), _finite)]
    taken = np.union1d(labelled, excluded)
    size = max(auto_size(table), 2 * n_rows)
    distinct = without_copies(table, order[:size], taken)
    if len(distinct) < 2 * n_rows and size < len(order):
        return without_copies(table, order, taken)[:size]
    return distinct


def _require_memory(pool: Table, n_candidates: int) -> None:
    n, d, xp = pool.shape[0], dense_width(pool), pool.backend.xp
    # The similarities, and on a device their exponents too; and a few copies of the rows.
    n_bytes = xp.finfo(working_dtype(pool, n_candidates)).bits / 8 * n * n_candidates
    n_bytes *= 1 if xp is np else 2
    n_bytes += count_bytes(pool, 8 * n * d) + 3 * block_bytes(pool.backend, n * n_candidates)
    way_out = "ask for fewer rows at a time" if n_candidates > _CANDIDATES else "pass a sample of X"
    job = f"Comparing {n:,} rows of {d:,} features"
    require_memory(pool.backend, n_bytes, job, f"Reduce the features, or {way_out}.")


def _finite(rows: Rows) -> Array:
    xp = rows.backend.xp
    return move(xp.concat([xp.all(xp.isfinite(block), axis=1) for block in rows.blocks()]), HOST)


def _greatest(kernel: Kernel, rows: Rows) -> list[HostArray]:
    """Return each landmark's greatest similarity to any of the rows."""
    xp = rows.backend.xp
    by_block = (xp.max(block, axis=0) for block in kernel.blocks(rows))
    return [move(reduce(xp.maximum, by_block), HOST)]


def _doubts(pool: Rows, table: Table, labels: HostArray, rng: np.random.Generator) -> HostArray:
    """Weigh each row of the pool by how close its two best classes are."""
    classes, codes = np.unique(labels, return_inverse=True)
    if len(classes) < 2:
        return np.ones(pool.shape[0])
    labelled, _ = merge_and_group(LabelledRows.read(table, classes, codes))
    rule = learn_kernel_rule(labelled, rng, max(_LANDMARKS, 2 * len(classes)), [_RIDGE]).rule
    backend, best_two = pool.backend, []
    for scores in rule.scores(pool):
        best_two.append(backend.xp.take_along_axis(scores, backend.largest(scores, 2), axis=1))
    margins = np.ptp(move(backend.xp.concat(best_two), HOST), axis=1)
    strength = min(_DOUBT_PER_LABEL * len(labels) / max(len(classes), _LEAST_CLASSES), _MOST_DOUBT)
    return np.asarray(np.exp(-strength * margins / (np.median(margins) or 1.0)))


def _cover_greedily(
    similarities: Array, covered: HostArray, weights: HostArray, n_rows: int
) -> list[int]:
    """Facility location: each pick most raises the weighted sum of every column's best similarity.

    A row's gain only falls, so an old one is an upper bound, and few need working out again. That
    is done in batches that double, as the host waits for the device after each.
    """
    backend, xp, dtype = backend_of(similarities), backend_of(similarities).xp, similarities.dtype
    best, weights = backend.asarray(covered, dtype), backend.asarray(weights, dtype)
    largest_batch = max(backend.block_size // similarities.shape[1], 1)
    gains = np.full(similarities.shape[0], np.inf, np.float32)  # which rounds off near ties
    chosen: list[int] = []
    while len(chosen) < n_rows:
        is_stale, size = gains > -np.inf, max(largest_batch // _FIRST_BATCH, 1)
        while is_stale[row := int(np.argmax(gains))]:
            stale = np.flatnonzero(is_stale)
            batch = stale[np.argsort(-gains[stale], kind="stable")[:size]]
            raised = xp.maximum(backend.take(similarities, batch), best)
            raised -= best
            gains[batch], is_stale[batch] = move(raised @ weights, HOST), False
            size = min(2 * size, largest_batch)
        chosen.append(row)
        gains[row], best = -np.inf, xp.maximum(best, similarities[row, :])
    return chosen
