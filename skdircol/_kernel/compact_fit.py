"""Learning a compact rule from labelled rows: ridge regression on the features of prototypes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from .._base.drift import length_range
from .._base.labelled import LabelledRows
from .._blocks.memory import block_bytes, require_memory
from .._blocks.records import add_sums, move_record
from .._blocks.ridge import HEAVIEST_IN_FLOAT32, inverse_root
from .._blocks.rows import Rows, count_bytes
from ..backends import HOST, Array, Indices, Mask, backend_of, move
from .columns import auto_size, dense_width, local_rows
from .folds import Folds, with_sets_from_folds
from .kernel_fit import RIDGES, WHITENINGS, KernelFit, advice_on_memory, trial_settings
from .prototypes import LEAST_ROWS, MOST_PROTOTYPES, Features, cut_into_groups, group_sums
from .space import Space, unit_length
from .training import draw_evenly, loss_weights, ridge_moments, with_fewer_classes

# The features miss part of each row's kernel with itself, which in an exact fit acts as a ridge.
_EXTRA_RIDGE = 0.1
# Two rows of one class are seldom as near as this, about the centre of all rows.
_REVEALING_COSINE = 0.95


def learn_compact_rule(
    rows: LabelledRows,
    folds: Folds,
    rng: np.random.Generator,
    n_prototypes: int | str = "auto",
    ridges: Sequence[float] = RIDGES,
    whitenings: Sequence[bool] = WHITENINGS,
) -> KernelFit:
    """Fit the rows of `merge_and_group`. A sample gives the settings and the prototypes."""
    n_classes = len(rows.classes)
    most = max(MOST_PROTOTYPES, n_classes) if isinstance(n_prototypes, str) else n_prototypes
    size = max(min(auto_size(rows.table), 2 * LEAST_ROWS * most), LEAST_ROWS * n_classes)
    drawn = draw_evenly(rows.codes, size, rng)
    _require_memory(rows, drawn, most, folds)
    local = local_rows(rows.table, drawn)
    sample = replace(rows.select(drawn), table=local)
    rows = sample if len(drawn) == len(rows.codes) else rows

    ridge, whitening = ridges[0], whitenings[0]
    if len(ridges) * len(whitenings) > 1:
        some = with_fewer_classes(sample, rng)
        ridge, whitening = trial_settings(some, rows, ridges, whitenings, rng)

    def fit(is_known: Mask) -> tuple[Features, Array]:
        known = np.flatnonzero(is_known[drawn])
        features = _features(local_rows(local, known), sample.codes[known], most, whitening)
        return features, _fit_ridge(rows, is_known, features, ridge)

    # A prototype is too near its own rows to judge by them, so each fold gets its own prototypes.
    scores = []
    for is_known, scored in zip(folds.known, folds.scored, strict=True):
        features, coefficients = fit(is_known)
        scores.append(features.rule(coefficients).scores_of(local_rows(rows.table, scored)))
    left_out = with_sets_from_folds(folds.left_out(rows, scores), rows)

    features, coefficients = fit(np.ones(len(rows.codes), bool))
    points = features.space.points(local)
    revealed = revealed_classes(sample, points, features.slopes(coefficients))
    return KernelFit(
        features.rule(coefficients),
        left_out,
        ridge,
        whitening,
        sample.positions,
        length_range(local.sample(31)),
        features.space.kernel(points),
        revealed if len(drawn) >= LEAST_ROWS else np.arange(n_classes),
    )


def revealed_classes(rows: LabelledRows, points: Array, slopes: Array) -> Indices:
    """Return the classes of one row or group whose linear term points straight at a row."""
    lone = np.flatnonzero(rows.is_single[rows.codes])
    return np.unique(rows.codes[lone[reveal_a_row(points, lone, slopes, rows.codes[lone])]])


def reveal_a_row(points: Array, rows: Indices, slopes: Array, codes: Indices) -> Mask:
    """Tell, for pairs of a row and a class, whether the class's slopes point at the row."""
    backend = backend_of(points)
    directions = backend.take(unit_length(slopes.T), codes)
    cosines = move(backend.xp.vecdot(directions, backend.take(points, rows)), HOST)
    return np.asarray(np.abs(cosines) > _REVEALING_COSINE)


def _features(local: Rows, codes: Indices, most: int, whitening: bool) -> Features:
    space = Space.of(local, whitening, robust=True)
    points = space.points(local)
    return Features.of(space, points, group_sums(points, cut_into_groups(points, codes, most)))


def _fit_ridge(rows: LabelledRows, is_known: Mask, features: Features, ridge: float) -> Array:
    """Read the known rows once, and return the coefficients on the features."""
    backend, known = rows.table.backend, rows.select(np.flatnonzero(is_known))
    weights = loss_weights(rows, is_known)[is_known]
    fill = partial(ridge_moments, partial(_feature_blocks, features), None)
    gram, by_class = known.table.reduce(fill, add_sums, known.targets, np.sqrt(weights))
    dtype = features.prototypes.dtype if weights.sum() <= HEAVIEST_IN_FLOAT32 else backend.float64
    root = inverse_root(backend.asarray(gram, dtype), ridge + _EXTRA_RIDGE)
    # The scores are centred, so that they sum to 0 over the classes.
    centred = backend.asarray(by_class - backend.xp.mean(by_class, axis=1, keepdims=True), dtype)
    return backend.asarray(root @ (root.T @ centred), features.prototypes.dtype)


def _feature_blocks(features: Features, rows: Rows) -> Iterator[Array]:
    features = move_record(features, rows.backend)
    return map(features, features.space.point_blocks(rows, features.width))


def _require_memory(rows: LabelledRows, drawn: Indices, most: int, folds: Folds) -> None:
    table, n, n_classes = rows.table, len(drawn), len(rows.classes)
    d, m = dense_width(table.select(drawn)), min(most, n // LEAST_ROWS)
    width = min(d, n) + m
    n_bytes = 8.0 * (4 * n * d + 4 * width * (width + n_classes)) + count_bytes(table, 3 * n * m)
    n_bytes += 8.0 * 10 * min(n, 800) ** 2 + 4 * block_bytes(table.backend, table.shape[0] * width)
    job = f"{m:,} prototypes of {d:,} features, for {n_classes:,} classes,"
    on_host = 8.0 * 5 * sum(map(len, folds.scored)) * n_classes
    require_memory(table.backend, n_bytes, job, advice_on_memory(rows), on_host=on_host)
