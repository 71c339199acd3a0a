"""Learning a kernel rule from labelled rows: its landmarks, its ridge and its whitening.

A *landmark* is a training row that the model keeps, and compares new rows with. With few rows,
every row is one. The ridge and the whitening are chosen by leave-one-out log loss.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from .._base.drift import LengthRange, length_range
from .._base.labelled import LabelledRows
from .._blocks.groups import count_by_code, number_parts, ranks_in_groups
from .._blocks.memory import block_bytes, require_memory
from .._blocks.records import add_sums
from .._blocks.ridge import HEAVIEST_IN_FLOAT32, Ridge, exact_ridges, features_of, nystrom_ridges
from .._blocks.rows import Rows
from .._calibration.class_size import with_scores_for_sets
from .._calibration.tag_link import TagLink
from .._calibration.temperature import LeftOutScores, fit_temperature
from .._input.labels import by_first_appearance, positions_in
from ..backends import HOST, Array, Indices, move
from .columns import dense_width, local_rows
from .kernel import Kernel, KernelRule
from .space import Space
from .training import TRIAL_ROWS, as_left_out, draw_evenly, loss_weights, ridge_moments, trial_rows

RIDGES = (0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0)
WHITENINGS = (False, True)
# With n_landmarks="auto", every row is a landmark, if there are at most this many.
MOST_EXACT = 3000
_LANDMARKS_BEYOND = 2000
# If only some rows are landmarks, so many rows are left out in turn.
_LEFT_OUT_ROWS = 2000
# Leaving out a group takes a solve of its size.
_MOST_IN_A_GROUP = 3000


@dataclass(frozen=True)
class KernelFit:
    """A rule, some rows' out-of-group scores, the settings, and the rows that can be looked up.

    Those are the landmarks of ``neighbors``, or else of the rule. ``positions`` are their places
    in X. ``revealed`` has the codes of the classes of which a compact rule gives a row away.
    """

    rule: KernelRule
    left_out: LeftOutScores
    ridge: float
    whitening: bool
    positions: Indices
    lengths: LengthRange
    neighbors: Kernel | None = None
    revealed: Indices = field(default_factory=lambda: np.zeros(0, np.intp))


def learn_kernel_rule(
    rows: LabelledRows,
    rng: np.random.Generator,
    n_landmarks: int | str = "auto",
    ridges: Sequence[float] = RIDGES,
    whitenings: Sequence[bool] = WHITENINGS,
) -> KernelFit:
    """Fit the rows of `merge_and_group`, with the settings of least leave-one-out loss."""
    thinned = rows.select(_cut_large_groups(rows, rng))
    fit = _tuned_fit(thinned, rng, n_landmarks, ridges, whitenings)
    left_out = fit.left_out
    if rows.tags is None:
        left_out = with_scores_for_sets(left_out, thinned.codes, thinned.groups)
    if thinned is not rows:  # Keep the settings and the left-out scores, and refit on all rows.
        fit = _tuned_fit(replace(rows, groups=None), rng, n_landmarks, [fit.ridge], [fit.whitening])
    return replace(fit, left_out=left_out)


def _auto_landmarks(n_rows: int) -> int:
    """Past the exact fit their number falls gradually, so that one more row costs no accuracy."""
    return max(MOST_EXACT**2 // n_rows, _LANDMARKS_BEYOND)


def _tuned_fit(
    rows: LabelledRows,
    rng: np.random.Generator,
    n_landmarks: int | str,
    ridges: Sequence[float],
    whitenings: Sequence[bool],
) -> KernelFit:
    landmarks = draw_evenly(rows.codes, _count_landmarks(n_landmarks, rows), rng)
    is_large, is_exact = len(landmarks) > TRIAL_ROWS, len(landmarks) == len(rows.codes)
    scored = landmarks if is_exact else _draw_left_out(rows, rng)
    _require_memory(rows, landmarks, scored)
    points = local_rows(rows.table, landmarks)
    if (is_large or not is_exact) and len(ridges) * len(whitenings) > 1:
        sample = replace(rows.select(landmarks), table=points)
        ridge, whitening = trial_settings(sample, rows, ridges, whitenings, rng)
        whitenings = [whitening]
        # Few landmarks restrain a fit as a ridge does, so the trial's ridge would be too large.
        if is_large and 2 * len(landmarks) > len(rows.codes):
            ridges = [ridge]
    return _best_fit(rows, points, landmarks, scored, ridges, whitenings)


def trial_settings(
    sample: LabelledRows,
    rows: LabelledRows,
    ridges: Sequence[float],
    whitenings: Sequence[bool],
    rng: np.random.Generator,
) -> tuple[float, bool]:
    """Return the ridge and whitening for all rows, from exact fits on some of a local sample."""
    sample = trial_rows(sample, rng)
    each = np.arange(len(sample.codes))  # is a landmark, and is left out in turn
    # A ridge acts against the rows' weights, and rare classes weigh less in an even sample.
    scaled = [ridge * _typical_weight(sample) / _typical_weight(rows) for ridge in ridges]
    trial = _best_fit(sample, local_rows(sample.table, each), each, each, scaled, whitenings)
    return ridges[scaled.index(trial.ridge)], trial.whitening


def _best_fit(
    rows: LabelledRows,
    points: Rows,
    landmarks: Indices,
    scored: Indices,
    ridges: Sequence[float],
    whitenings: Sequence[bool],
) -> KernelFit:
    """Try each setting. ``points`` are the landmarks, and ``scored`` the rows to leave out."""
    # Among equal losses, take the ridge nearest to 1.
    ridges = sorted(ridges, key=lambda ridge: abs(math.log(ridge)))
    labels, least = rows.targets[scored].toarray().astype(np.float32), math.inf
    for whitening in whitenings:
        space = Space.of(points, whitening)
        kernel = space.kernel(space.points(points))
        if len(landmarks) == len(rows.codes):
            solvers = exact_ridges(kernel.matrix(points), loss_weights(rows), ridges, rows.groups)
            projected = solvers[0].project(labels)
        else:
            solvers, projected = _on_landmarks(kernel, rows, points, landmarks, scored, ridges)
        for ridge in ridges:
            solver = solvers.pop(0)
            left_out = as_left_out(solver.left_out(labels, projected), rows, scored)
            loss = round(_log_loss(left_out), 4)  # so that float noise breaks no tie
            if loss < least:
                least, best = loss, (kernel, solver, projected, left_out, ridge, whitening)
    kernel, solver, projected, left_out, ridge, whitening = best
    if rows.tags is None:  # The scores of classes are centred, so that they sum to 0.
        projected = projected - points.backend.xp.mean(projected, axis=1, keepdims=True)
    rule = KernelRule(kernel, solver.coefficients(projected))
    if not left_out.weights.any():  # no row can be left out, so the fit's own scores must do
        own = kernel.matrix(rows.table.select(scored))
        own = own @ points.backend.asarray(rule.coefficients, own.dtype)
        left_out = replace(left_out, scores=move(own, HOST))
    lengths = length_range(points.sample(31))
    return KernelFit(rule, left_out, ridge, whitening, rows.positions[landmarks], lengths)


def _log_loss(left_out: LeftOutScores) -> float:
    """A rough calibration is enough to choose settings by."""
    if left_out.tags is None:
        return fit_temperature(left_out, tolerance=1e-2)[1]
    return TagLink.fit(left_out, left_out.tags, by_tag=False)[1]


def _on_landmarks(
    kernel: Kernel,
    rows: LabelledRows,
    points: Rows,
    landmarks: Indices,
    scored: Indices,
    ridges: Sequence[float],
) -> tuple[list[Ridge], Array]:
    """Read all rows once. Return the solvers in the landmarks' span, and the projected labels."""
    table, backend, weights = rows.table, points.backend, loss_weights(rows)
    to_features = features_of(kernel.matrix(points))
    fill = partial(ridge_moments, kernel.blocks, to_features)
    gram, by_class = table.reduce(fill, add_sums, rows.targets, np.sqrt(weights))
    if weights.sum() <= HEAVIEST_IN_FLOAT32:
        gram = backend.asarray(gram, to_features.dtype)
    K = backend.asarray(kernel.matrix(table.select(scored)), to_features.dtype)
    groups = None if rows.groups is None else rows.groups[scored]
    places = positions_in(scored, landmarks)
    solvers = nystrom_ridges(to_features, gram, K, weights[scored], ridges, groups, places)
    projected = backend.asarray(solvers[0].basis, backend.float64).T @ by_class
    return solvers, backend.asarray(projected, K.dtype)


def _typical_weight(rows: LabelledRows) -> float:
    """Return the weight that balancing gives a row, on average over the classes."""
    sizes = count_by_code(rows.codes)
    return float(np.mean(sizes.mean() / sizes))


def _draw_left_out(rows: LabelledRows, rng: np.random.Generator) -> Indices:
    """Return the rows to leave out in turn: whole groups, whether they hold landmarks or not."""
    drawn = draw_evenly(rows.codes, max(_LEFT_OUT_ROWS, len(rows.classes)), rng)
    if rows.groups is None:
        return drawn
    ids, _ = by_first_appearance(rows.groups[rng.permutation(drawn)])
    sizes = count_by_code(rows.groups)[ids]
    ids = ids[np.cumsum(sizes) - sizes < 2 * _MOST_IN_A_GROUP - sizes.max() / 2]
    return np.flatnonzero(np.isin(rows.groups, ids))


def _cut_large_groups(rows: LabelledRows, rng: np.random.Generator) -> Indices:
    """Return the rows to tune and calibrate on: a random share of any very large group."""
    if rows.groups is None or np.bincount(rows.groups).max() <= _MOST_IN_A_GROUP:
        return np.arange(len(rows.codes))
    order = rng.permutation(len(rows.codes))
    groups = rows.groups[order]
    parts = number_parts(rows.codes[order], groups)
    quotas = np.bincount(parts)[parts] * _MOST_IN_A_GROUP / np.bincount(groups)[groups]
    return np.sort(order[ranks_in_groups(parts) < quotas])


def _count_landmarks(n_landmarks: int | str, rows: LabelledRows) -> int:
    if isinstance(n_landmarks, str):
        return max(_auto_landmarks(len(rows.codes)), 2 * len(rows.classes))
    return int(n_landmarks)


def _require_memory(rows: LabelledRows, landmarks: Indices, scored: Indices) -> None:
    n, d = len(landmarks), dense_width(rows.table.select(landmarks))
    n_classes = rows.targets.shape[1]
    n_values = 6 * n * (n + d + n_classes) + 4 * len(scored) * n
    on_host = 4 * len(scored) * n_classes
    if rows.groups is not None:
        on_host += 4 * int(np.sum(np.bincount(rows.groups[scored]) ** 2))
    require_memory(
        rows.table.backend,
        8.0 * n_values + 4 * block_bytes(rows.table.backend, rows.table.shape[0] * n),
        f"{n:,} landmarks of {d:,} features, for {n_classes:,} classes,",
        advice_on_memory(rows),
        on_host=8.0 * on_host,
    )


def advice_on_memory(rows: LabelledRows) -> str:
    if 2 * len(rows.classes) > len(rows.codes):
        return "y looks like row ids: pass class labels."
    return "Use fewer labelled rows or features, or FewShotClassifier with a lower n_landmarks."
