"""Learning tags from a pool, by one round of self-training."""

from dataclasses import replace

import numpy as np

from .._base.labelled import LabelledRows
from .._blocks.groups import count_groups
from .._blocks.ridge import nystrom_ridges
from .._blocks.rows import Table
from .._calibration.tag_link import TagLink
from .._kernel.columns import local_rows
from .._kernel.compact_fit import reveal_a_row
from .._kernel.folds import Folds
from .._kernel.kernel_fit import KernelFit, learn_kernel_rule
from .._kernel.prototypes import MOST_PROTOTYPES, cut_into_groups
from .._kernel.space import Space
from .._kernel.training import loss_weights
from .._pool.pool_fit import SCORED_ROWS, features_as_if_new, require_room_for_pool
from .._pool.sample import working_dtype
from ..backends import HOST, Array, HostArray, Indices, Mask, move

# What an unlabelled row weighs beside a labelled one. Its target is smooth, and needs little ridge.
_POOL_WEIGHT, _MOST_RIDGE = 0.3, 0.7


def learn_from_pool(
    table: Table, rows: LabelledRows, pool: Indices, alone: KernelFit, rng: np.random.Generator
) -> tuple[KernelFit, HostArray]:
    """Self-train: fit a compact rule to the labels, and to the probabilities of the pool.

    ``alone`` is the fit without the pool. Also return some unlabelled rows' scores.
    """
    n, folds, backend = len(rows.codes), Folds.of(rows, rng), table.backend
    require_room_for_pool(table, rows, pool, folds)
    local = local_rows(table, np.append(rows.positions, pool))
    space = Space.of(local, alone.whitening, robust=True)
    points = backend.asarray(space.points(local), working_dtype(local, MOST_PROTOTYPES))
    members = cut_into_groups(points, np.zeros(local.shape[0], np.intp), MOST_PROTOTYPES)
    features, values = features_as_if_new(space, points, members)
    weights = np.append(loss_weights(rows), np.full(len(pool), _POOL_WEIGHT))
    gram = backend.gram(values * backend.asarray(weights[:, None] ** 0.5, values.dtype))
    identity = backend.xp.eye(features.width, dtype=values.dtype, device=backend.device)
    (solver,) = nystrom_ridges(identity, gram, values, weights, [min(alone.ridge, _MOST_RIDGE)])
    link, _ = TagLink.fit(alone.left_out, rows.tags)

    def fit(is_known: Mask, scored: Indices) -> tuple[Array, HostArray]:
        known, rule = replace(rows.select(np.flatnonzero(is_known)), groups=None), alone.rule
        if not is_known.all():
            rule = learn_kernel_rule(known, rng, "auto", [alone.ridge], [alone.whitening]).rule
        targets = link.probabilities(move(rule.scores_of(local), HOST))
        targets[np.flatnonzero(is_known)] = known.tags.toarray()
        projected = solver.project(targets)
        return solver.coefficients(projected), solver.left_out(targets, projected)[scored]

    # The pool has learnt from a row's label, so only a fit without it can score that row fairly.
    held_out = folds.left_out(rows, [scores for _, scores in map(fit, folds.known, folds.scored)])
    coefficients, scores = fit(np.ones(n, bool), n + np.arange(min(len(pool), SCORED_ROWS)))
    # A tag may give a row away if just one group has it, or lacks it.
    owners, codes = np.nonzero(rows.tags.toarray() ^ (2 * rows.tags.sum(axis=0) > n))
    is_lone = count_groups(codes, np.asarray(rows.groups)[owners])[codes] == 1
    owners, codes = owners[is_lone], codes[is_lone]
    revealed = codes[reveal_a_row(points, owners, features.slopes(coefficients), codes)]
    rule = features.rule(coefficients)
    return replace(alone, rule=rule, left_out=held_out, revealed=revealed), scores
