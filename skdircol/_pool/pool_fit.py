"""Learning a compact rule with a pool, as far as held-out labelled rows show that it helps."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from .._base.labelled import LabelledRows
from .._blocks.memory import block_bytes, require_memory
from .._blocks.ridge import exact_ridges
from .._blocks.rows import Rows, Table
from .._blocks.sparse_products import multiplier
from .._calibration.offsets import fit_link
from .._calibration.shares import PoolScores, pool_evidence
from .._calibration.temperature import LeftOutScores, fit_temperature
from .._kernel.columns import dense_width, local_rows
from .._kernel.compact_fit import revealed_classes
from .._kernel.folds import Folds, with_sets_from_folds
from .._kernel.kernel import kernel_between
from .._kernel.kernel_fit import KernelFit
from .._kernel.prototypes import (
    LEAST_ROWS,
    MOST_PROTOTYPES,
    Features,
    cosines_as_if_new,
    cut_into_groups,
    group_sums,
)
from .._kernel.space import Space, unit_length
from .._kernel.training import loss_weights, trial_rows, with_fewer_classes
from ..backends import HOST, Array, HostArray, Indices, move
from .sample import working_dtype
from .self_training import RIDGE, Trained, neighbour_graph, self_train

# The weights of self-training in the blend. At 0 the rule is the supervised one, which has its own
# space and prototypes. At any other, it has those of the pool.
_POOL_WEIGHTS = (0.0, 0.05, 0.4, 1.0)
# The pool helps more often than not, so it gets the benefit of this much doubt.
_STD_ERRORS = 0.5
# So many unlabelled rows show the classes' shares, and how many prediction sets would be empty.
SCORED_ROWS = 2000
# Self-training pulls toward equal classes. It gets the least weight if the pool raises the log
# prior of a class by more than this.
_MOST_SKEW = 1.0
# About how many features a row has in self-training.
_USUAL_WIDTH = 1200


def learn_from_pool(
    table: Table,
    labelled: LabelledRows,
    pool: Indices,
    folds: Folds,
    supervised: KernelFit,
    n_neighbors: int,
    rng: np.random.Generator,
) -> tuple[KernelFit, float, HostArray]:
    """Return the fit, the pool's weight in it, and some unlabelled rows' scores.

    ``pool`` has rows of the table in random order. ``supervised`` is the fit without them.
    """
    backend, n_labelled = table.backend, len(labelled.codes)
    rows = local_rows(table, np.append(labelled.positions, pool))
    space = _better_space(rows, labelled, rng)
    points = backend.asarray(space.points(rows), working_dtype(rows, _USUAL_WIDTH))
    graph = neighbour_graph(points, n_neighbors)
    features, values = features_as_if_new(space, points, _cut_pool(points, graph, n_labelled))

    # Self-train once for each fold, and once with all labels.
    known = [*folds.known, np.ones(n_labelled, bool)]
    scored = n_labelled + np.arange(min(len(pool), SCORED_ROWS))
    alone, with_pool = self_train(values, graph, labelled, known, n_labelled + len(scored))

    # Score each weight on the folds.
    first, second = (_held_out(labelled, folds, run.scores) for run in (alone, with_pool))
    blends = [(1 - weight) * first.scores + weight * second.scores for weight in _POOL_WEIGHTS[1:]]
    candidates = [supervised.left_out, *(replace(first, scores=blend) for blend in blends)]
    best = _last_of_the_best(candidates, _STD_ERRORS)
    if best > 1:
        scores = move(_blend(alone, with_pool, _POOL_WEIGHTS[1]).scores[n_labelled:, :], HOST)
        pool_scores = PoolScores(scores, n_labelled / rows.shape[0])
        best = 1 if _hidden_skew(labelled, candidates[1], pool_scores) > _MOST_SKEW else best
    weight = _POOL_WEIGHTS[best]
    if weight == 0:
        return supervised, weight, move(supervised.rule.scores_of(rows.select(scored)), HOST)

    coefficients, scores = _blend(alone, with_pool, weight)
    fit = KernelFit(
        features.rule(coefficients),
        with_sets_from_folds(candidates[best], labelled),
        RIDGE,
        space.Q.shape[1] > 0,
        labelled.positions,
        supervised.lengths,
        space.kernel(points[:n_labelled, :]),
    )
    if best == 1:  # At any greater weight, the pool's rows outweigh a class's one labelled row.
        revealed = revealed_classes(labelled, points, features.slopes(coefficients))
        fit = replace(fit, revealed=revealed)
    return fit, weight, move(scores[n_labelled:, :], HOST)


def require_room_for_pool(
    table: Table, labelled: LabelledRows, pool: Indices, folds: Folds
) -> None:
    rows, n_classes = table.select(np.append(labelled.positions, pool)), labelled.targets.shape[1]
    n, d, n_runs = rows.shape[0], dense_width(rows), len(folds.known) + 1
    width = min(n, d) + min(MOST_PROTOTYPES, n // LEAST_ROWS)
    size = table.backend.xp.finfo(working_dtype(rows, _USUAL_WIDTH)).bits / 8
    n_values = n * (3 * width + 6 * n_runs * n_classes) + (n_runs + 3) * width**2
    n_bytes = 8.0 * 4 * n * d + size * n_values + 3 * block_bytes(table.backend, n * n)
    on_host = 8.0 * 8 * (sum(map(len, folds.scored)) + min(len(pool), SCORED_ROWS)) * n_classes
    job = f"Comparing {n:,} rows of {d:,} features, for {n_classes:,} classes,"
    way_out = "Reduce the features, or lower max_unlabeled."
    require_memory(table.backend, n_bytes, job, way_out, on_host=on_host)


def _blend(alone: Trained, with_pool: Trained, weight: float) -> Trained:
    """Blend the last runs, which know all labels."""
    pairs = zip(alone, with_pool, strict=True)
    return Trained(*((1 - weight) * a[:, -1, :] + weight * b[:, -1, :] for a, b in pairs))


def _hidden_skew(labelled: LabelledRows, held_out: LeftOutScores, pool: PoolScores) -> float:
    """Return the greatest log prior that the pool shows, and the labels' counts do not."""
    counts = np.bincount(labelled.codes)
    weight, log_priors = pool_evidence(fit_link(held_out, counts / counts.sum()), counts, pool)
    return float(weight * log_priors.max())


def _better_space(rows: Rows, labelled: LabelledRows, rng: np.random.Generator) -> Space:
    """Return the space of all rows, with whitening if that serves the labelled ones."""
    first = replace(labelled, table=rows.select(np.arange(len(labelled.codes))))
    some = trial_rows(with_fewer_classes(first, rng), rng)
    assert isinstance(some.table, Rows)
    whitened, folds = Space.of(rows, True, robust=True), Folds.of(some, rng)
    spaces = [whitened, whitened.without_whitening()]
    trials = [_ridge_held_out(space.points(some.table), some, folds) for space in spaces]
    return spaces[_last_of_the_best(trials, _STD_ERRORS)]


def _ridge_held_out(points: Array, labelled: LabelledRows, folds: Folds) -> LeftOutScores:
    """Score each fold by exact kernel ridge regression on the labels alone."""
    backend, scores = labelled.table.backend, []
    targets = labelled.targets.toarray() - 1 / len(labelled.classes)
    for is_known, scored in zip(folds.known, folds.scored, strict=True):
        known = backend.take(points, np.flatnonzero(is_known))
        weights = loss_weights(labelled, is_known)[is_known]
        (solver,) = exact_ridges(kernel_between(known, known), weights, [RIDGE])
        coefficients = backend.asarray(solver.solve(targets[is_known]), points.dtype)
        scores.append(kernel_between(backend.take(points, scored), known) @ coefficients)
    return folds.left_out(labelled, scores)


def _cut_pool(points: Array, graph: Any, n_labelled: int) -> Indices:
    """Group the rows with no regard to their labels, so that the folds are fair.

    The model keeps its labelled rows, so they cannot help to hide others. They are grouped apart,
    or get -1 if they are too few.
    """
    # Two steps along the graph draw the rows of a cluster together, which gives purer groups.
    step, n_out = multiplier(graph, points), n_labelled if n_labelled < LEAST_ROWS else 0
    drawn_in = unit_length(step(step(points))[n_out:, :])
    kinds = (np.arange(n_out, points.shape[0]) < n_labelled).astype(np.intp)
    return np.append(np.full(n_out, -1), cut_into_groups(drawn_in, kinds, MOST_PROTOTYPES))


def features_as_if_new(space: Space, points: Array, members: Indices) -> tuple[Features, Array]:
    """Return the features of these groups, and their values, with no row in its own prototype."""
    rows, sums = Rows.of(points), group_sums(points, members)
    features = Features.of(space, points, sums)
    blocks = (
        features(points[band, :], cosines_as_if_new(points[band, :], members[band], sums))
        for band in rows.slices(rows.rows_per_block(features.width))
    )
    return features, rows.stack(blocks, features.width, points.dtype)


def _held_out(labelled: LabelledRows, folds: Folds, scores: Array) -> LeftOutScores:
    backend = labelled.table.backend
    by_fold = [backend.take(scores[:, run, :], rows) for run, rows in enumerate(folds.scored)]
    return folds.left_out(labelled, by_fold)


def _last_of_the_best(candidates: Sequence[LeftOutScores], std_errors: float) -> int:
    """Return the last candidate whose Brier score is within so many standard errors of the least.

    So candidates come in rising order of preference. The log loss would follow the few rows that a
    candidate is sure of and gets wrong.
    """
    if not candidates[0].weights.any():
        return len(candidates) - 1
    weights, losses = candidates[0].balanced_weights(), np.array(list(map(_brier, candidates)))
    excess = losses - losses[np.argmin(losses @ weights)]
    means = excess @ weights
    errors = np.sqrt((excess - means[:, None]) ** 2 @ weights**2)
    # The small allowance keeps float noise from breaking a tie.
    return int(np.flatnonzero(means <= std_errors * errors + 1e-5)[-1])


def _brier(held_out: LeftOutScores) -> HostArray:
    """Return each row's squared distance from its label, at the best temperature."""
    temperature, _ = fit_temperature(held_out)
    gaps = special.softmax(held_out.scores.astype(float) / temperature, axis=1)
    gaps[np.arange(len(gaps)), held_out.codes] -= 1
    return np.asarray(np.vecdot(gaps, gaps))
