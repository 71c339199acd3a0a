"""Which training rows kernel ridge regression takes, how much each counts, and their targets."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from .._base.labelled import LabelledRows
from .._blocks.groups import count_by_code
from .._blocks.rows import Rows, in_batches
from .._calibration.temperature import LeftOutScores
from .._classes.sample import choose_rows
from .._input.labels import by_first_appearance
from ..backends import Array, HostArray, Indices, Mask, move

# Toward its class's total, a row counts as at most so many typical ones. Otherwise one message
# that is given a thousand times would leave the class's other rows no weight.
_HEAVIEST = 10
# So many rows choose the settings, as to try them all takes ten fits' time.
TRIAL_ROWS = 800
_TRIAL_CLASSES = 200


def loss_weights(rows: LabelledRows, is_known: Mask | None = None) -> HostArray:
    """Return each row's weight in the loss. Classes weigh the same, and a row about 1.

    The known rows of a class take over the weight of its others, so that classes stay equal.
    """
    assert rows.weights is not None  # `merge_and_group` gives each row one
    codes, totals = rows.codes, count_by_code(rows.codes, weights=_capped_weights(rows))
    weights = rows.weights * (len(codes) / len(totals) / totals)[codes]
    if is_known is not None:
        known = weights * is_known
        weights = known * (np.bincount(codes, weights) / np.bincount(codes, known))[codes]
    return np.asarray(weights)


def draw_evenly(codes: Indices, size: int, rng: np.random.Generator) -> Indices:
    """Return at most so many random rows, rising, shared among the classes."""
    if len(codes) <= size:
        return np.arange(len(codes))
    shuffled = rng.permutation(len(codes))
    chosen, _ = choose_rows(codes[shuffled], size, n_earlier=np.zeros(codes.max() + 1, np.intp))
    return np.sort(shuffled[chosen])


def trial_rows(rows: LabelledRows, rng: np.random.Generator) -> LabelledRows:
    """Return the rows on which to try settings: few, but two of each class."""
    return rows.select(draw_evenly(rows.codes, max(TRIAL_ROWS, 2 * len(rows.classes)), rng))


def with_fewer_classes(rows: LabelledRows, rng: np.random.Generator) -> LabelledRows:
    """Keep a random few of very many classes, so that a trial is small."""
    if len(rows.classes) <= _TRIAL_CLASSES:
        return rows
    codes = rng.permutation(by_first_appearance(rows.codes)[0])
    # A class that cannot be left out tells nothing, so those come last.
    kept = codes[np.argsort(rows.is_single[codes], kind="stable")[:_TRIAL_CLASSES]]
    return replace(rows, codes=np.where(np.isin(rows.codes, kept), rows.codes, -1)).without_unused()


def ridge_moments(
    blocks_of: Callable[[Rows], Iterator[Array]],
    to_features: Array,
    rows: Rows,
    targets: Any,
    roots: HostArray,
) -> tuple[Array, Array]:
    """Return the Gram matrix of the features (the blocks, times ``to_features`` if given), and
    the blocks' products with the targets. Both are weighted."""
    backend, gram, by_class, start = rows.backend, 0.0, 0.0, 0
    # Tall blocks keep the additions of square matrices cheap next to the products.
    height = 1 if to_features is None else 2 * to_features.shape[0]
    for blocks in in_batches(blocks_of(rows), lambda block: block.shape[0], height):
        block = backend.xp.concat(blocks)
        where = slice(start, start + block.shape[0])
        start = where.stop
        block *= backend.asarray(roots[where, None], block.dtype)
        features = block if to_features is None else block @ move(to_features, backend, block.dtype)
        weighted = backend.asarray(roots[where, None] * targets[where].toarray())
        gram += backend.asarray(backend.gram(features), backend.float64)
        by_class += backend.asarray(block, backend.float64).T @ weighted
    return gram, by_class


def as_left_out(
    scores: HostArray, rows: LabelledRows, scored: Indices | slice = slice(None)
) -> LeftOutScores:
    """Return the out-of-group scores of some of the rows, with what calibration needs of those."""
    weights = _capped_weights(rows) * ~rows.is_single[rows.codes]
    rounding = 100 * float(np.finfo(scores.dtype).eps)
    groups = None if rows.groups is None else rows.groups[scored]
    tags = None if rows.tags is None else rows.tags[scored]
    return LeftOutScores(
        scores, rows.codes[scored], weights[scored], rows.is_single, rounding, groups, tags=tags
    )


def _capped_weights(rows: LabelledRows) -> HostArray:
    assert rows.weights is not None
    sizes, by_class = count_by_code(rows.codes), np.lexsort((rows.weights, rows.codes))
    medians = rows.weights[by_class[np.cumsum(sizes) - (sizes + 1) // 2]]
    return np.asarray(np.minimum(rows.weights, _HEAVIEST * medians[rows.codes]))
