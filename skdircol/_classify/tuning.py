"""Choosing the landmarks, the ridge and the whitening of kernel ridge regression.

A *landmark* is a training row that the model keeps, and compares new rows with. With few rows,
every distinct row is one. The ridge and the whitening are chosen by leave-one-out log loss.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._base.drift import LengthRange, length_range
from .._blocks.groups import group_sizes
from .._blocks.memory import require_memory
from .._blocks.rows import Rows, Table
from .._calibration.temperature import LeftOutScores, fit_temperature
from .._classes.sample import choose_rows
from .._dependence.copies import Copies
from .._input.labels import by_first_appearance
from ..backends import Indices
from .kernel import Kernel
from .ridge import KernelRule, RidgePath
from .training import MOST_IN_A_GROUP, TrainingRows

RIDGES = (0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0)
WHITENINGS = (False, True)
# With n_landmarks="auto", every distinct row is a landmark, if there are at most this many.
MOST_EXACT = 3000
_LANDMARKS_BEYOND = 2000
# With more landmarks, so many choose the settings, as to try them all takes ten fits' time.
_TRIAL_ROWS = 800
# If only some rows are landmarks, so many rows are left out in turn.
_PROBED_ROWS = 2000


@dataclass(frozen=True)
class TunedRidge:
    """The best settings, their rule, and the scores of some rows, each from a fit without it."""

    ridge: float
    whitening: bool
    rule: KernelRule
    left_out: LeftOutScores
    lengths: LengthRange


def draw_landmarks(
    table: Table, codes: Indices, copies: Copies, n_landmarks: int | str, rng: np.random.Generator
) -> Indices:
    """Return all distinct rows or, if they are too many, a random share of each class."""
    n_classes, is_distinct = int(codes.max()) + 1, copies.originals == np.arange(len(codes))
    if not isinstance(n_landmarks, str) and n_landmarks < n_classes:
        raise ValueError(f"n_landmarks={n_landmarks} is fewer than the {n_classes:,} classes in y.")
    size = _count_landmarks(n_landmarks, table, int(is_distinct.sum()), n_classes)
    return _draw_evenly(np.where(is_distinct, codes, -1), size, rng)


def auto_landmarks(n_distinct: int) -> int:
    """Past the exact fit their number falls gradually, so that one more row costs no accuracy."""
    return max(MOST_EXACT**2 // n_distinct, _LANDMARKS_BEYOND)


def tune_kernel_ridge(
    table: Table,
    training: TrainingRows,
    landmarks: Indices,
    rng: np.random.Generator,
    ridges: Sequence[float] = RIDGES,
    whitenings: Sequence[bool] = WHITENINGS,
) -> TunedRidge:
    """Fit with the ridge and the whitening that give the least leave-one-out log loss."""
    points = Rows.of(table.take(landmarks), table.backend)
    n_distinct, is_large = training.sizes.sum(), len(landmarks) > _TRIAL_ROWS
    is_exact = len(landmarks) == n_distinct
    if is_large or not is_exact:
        ridge, whitening = _choose_on_a_sample(points, training, landmarks, rng, ridges, whitenings)
        whitenings = [whitening]
        # Few landmarks restrain a fit as a ridge does, so the sample's ridge would be too large.
        ridges = [ridge] if is_large and 2 * len(landmarks) > n_distinct else ridges
    if is_exact:
        path, ridge, whitening = _best_exact_path(
            points, training.select(landmarks), ridges, whitenings
        )
    else:
        kernel, probed = Kernel.of(points, whitening), _draw_probed(training, rng)
        path = RidgePath.on_landmarks(kernel, table, training, landmarks, probed, ridges)
        _, ridge = _best_ridge(path, ridges)
    lengths = length_range(points.data)
    return TunedRidge(ridge, whitening, path.rule(ridge), path.left_out(ridge), lengths)


def _best_exact_path(
    rows: Rows, training: TrainingRows, ridges: Sequence[float], whitenings: Sequence[bool]
) -> tuple[RidgePath, float, bool]:
    """Return the path with the least loss, its ridge, and whether it whitens."""
    trials = []
    for whitening in whitenings:
        path = RidgePath.exact(Kernel.of(rows, whitening), rows, training, ridges)
        if len(ridges) == len(whitenings) == 1:
            return path, ridges[0], whitening
        trials.append((*_best_ridge(path, ridges), whitening, path))
    _, ridge, whitening, path = min(trials, key=lambda trial: trial[0])
    return path, ridge, whitening


def _choose_on_a_sample(
    points: Rows,
    training: TrainingRows,
    landmarks: Indices,
    rng: np.random.Generator,
    ridges: Sequence[float],
    whitenings: Sequence[bool],
) -> tuple[float, bool]:
    """Choose the ridge and the whitening by an exact fit on some of the landmarks, ``points``."""
    if len(ridges) == len(whitenings) == 1:
        return ridges[0], whitenings[0]
    some = _draw_evenly(training.codes[landmarks], max(_TRIAL_ROWS, 2 * len(training.sizes)), rng)
    rows, sample = Rows.of(points.take(some), points.backend), training.select(landmarks[some])
    # A ridge acts against the rows' weights, and rare classes weigh less in an even sample.
    weight_ratio = _typical_weight(training.sizes) / _typical_weight(sample.sizes)
    scaled = [ridge / weight_ratio for ridge in ridges]
    _, ridge, whitening = _best_exact_path(rows, sample, scaled, whitenings)
    return ridges[scaled.index(ridge)], whitening


def _typical_weight(sizes: Indices) -> float:
    """Return the weight that balancing gives a row, on average over the classes."""
    return float(np.mean(sizes.mean() / sizes))


def _draw_evenly(codes: Indices, size: int, rng: np.random.Generator) -> Indices:
    """Return at most so many random rows, rising, shared among the classes. -1 is never drawn."""
    if np.count_nonzero(codes >= 0) <= size:
        return np.flatnonzero(codes >= 0)
    shuffled = rng.permutation(len(codes))
    chosen, _ = choose_rows(codes[shuffled], size, n_earlier=np.zeros(codes.max() + 1, np.intp))
    return np.sort(shuffled[chosen])


def _draw_probed(training: TrainingRows, rng: np.random.Generator) -> Indices:
    """Return the rows to leave out in turn: whole groups, whether they hold landmarks or not."""
    drawn = _draw_evenly(training.codes, max(_PROBED_ROWS, len(training.sizes)), rng)
    if training.groups is None:
        return drawn
    groups = np.where(training.codes >= 0, training.groups, -1)
    ids, _ = by_first_appearance(groups[rng.permutation(drawn)])
    ids = ids[np.cumsum(group_sizes(groups)[ids]) <= 2 * MOST_IN_A_GROUP]
    return np.flatnonzero(np.isin(groups, ids))


def _best_ridge(path: RidgePath, ridges: Sequence[float]) -> tuple[float, float]:
    """Return the least loss, and its ridge. Among equal losses, take the ridge nearest to 1."""
    nearest_first = sorted(ridges, key=lambda ridge: abs(np.log(ridge)))
    losses = []
    for ridge in nearest_first:
        # A rough temperature is enough to rank ridges. Round, so that float noise breaks no tie.
        _, loss = fit_temperature(path.left_out(ridge), tolerance=1e-2)
        losses.append(round(loss, 4))
    return min(losses), nearest_first[int(np.argmin(losses))]


def _count_landmarks(n_landmarks: int | str, table: Table, n_distinct: int, n_classes: int) -> int:
    """Return how many landmarks to take, and refuse so many if they would not fit in memory."""
    n_rows, n_features = table.shape
    if isinstance(n_landmarks, str):
        n_landmarks = max(auto_landmarks(n_distinct), 2 * n_classes)
    size = min(int(n_landmarks), n_distinct)
    require_memory(
        table.backend,
        8.0 * size * (10 * size + 6 * n_features + 6 * n_classes),
        f"{size:,} landmarks of {n_features:,} features, for {n_classes:,} classes,",
        "y looks like row ids: pass class labels."
        if 2 * n_classes >= n_rows
        else "Lower n_landmarks, reduce the features, or use NearestCentroidCertified(bound=None).",
    )
    return size
