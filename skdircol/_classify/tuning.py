"""Choosing the landmarks, the ridge and the whitening of kernel ridge regression.

A *landmark* is a training row that the model keeps, and compares new rows with. With few rows,
every distinct row is one. The ridge and the whitening are chosen by leave-one-out log loss.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._blocks.copies import fingerprints, first_copies
from .._blocks.memory import require_memory
from .._blocks.rows import Rows, Table
from .._classes.sample import choose_rows
from .._input.arguments import check_count
from .._input.seeds import Seed, read_seed
from ..backends import HostArray, Indices
from .calibration import LeftOutScores, fit_temperature
from .kernel import Kernel
from .ridge import KernelRule, RidgePath

RIDGES = (0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0)
WHITENINGS = (False, True)
# With n_landmarks="auto", every distinct row is a landmark, if there are at most this many.
MOST_EXACT = 3000
_LANDMARKS_BEYOND = 2000


@dataclass(frozen=True)
class Landmarks:
    """``rows`` are the landmarks' positions in the table, rising.

    ``originals`` has, for each row of the table, the first row that is the same and has the same
    class. ``fingerprints`` are those of the landmarks and of their copies.
    """

    rows: Indices
    originals: Indices
    fingerprints: HostArray


@dataclass(frozen=True)
class TunedRidge:
    """The best settings, their rule, and each landmark's scores from a fit without it."""

    ridge: float
    whitening: bool
    rule: KernelRule
    left_out: LeftOutScores


def draw_landmarks(
    table: Table, codes: Indices, n_landmarks: int | str = "auto", random_state: Seed = 0
) -> Landmarks:
    """Take all distinct rows or, if they are too many, a random share of each class."""
    n_classes, rng = int(codes.max()) + 1, read_seed(random_state)
    check_count("n_landmarks", n_landmarks, 2, also=["auto"])
    if not isinstance(n_landmarks, str) and n_landmarks < n_classes:
        raise ValueError(f"n_landmarks={n_landmarks} is fewer than the {n_classes:,} classes in y.")
    hashes = fingerprints(table)
    originals = first_copies(hashes, codes)
    rows = np.unique(originals)
    size = _count_landmarks(n_landmarks, table, len(rows), n_classes)
    if len(rows) > size:
        shuffled = rng.permutation(len(codes))
        shuffled_codes = _without_copies(codes, originals)[shuffled]
        chosen, _ = choose_rows(shuffled_codes, size, n_earlier=np.zeros(n_classes, np.intp))
        rows = np.sort(shuffled[chosen])
    return Landmarks(rows, originals, hashes[np.isin(hashes, hashes[rows])])


def tune_kernel_ridge(
    table: Table,
    codes: Indices,
    landmarks: Landmarks,
    ridges: Sequence[float] = RIDGES,
    whitenings: Sequence[bool] = WHITENINGS,
) -> TunedRidge:
    """Fit with the ridge and the whitening that give the least leave-one-out log loss."""
    points, trials = Rows.of(table.take(landmarks.rows), table.backend), []
    for whitening in whitenings:
        path = RidgePath.on_landmarks(Kernel.of(points, whitening), points, codes[landmarks.rows])
        loss, ridge = _best_ridge(path, ridges)
        trials.append((loss, ridge, whitening, path))
    _, ridge, whitening, path = min(trials, key=lambda trial: trial[0])

    # If only some rows are landmarks, now learn from the others too. More rows want another ridge.
    distinct_codes = _without_copies(codes, landmarks.originals)
    if len(landmarks.rows) < np.count_nonzero(distinct_codes >= 0):
        path = path.on_all_rows(table, distinct_codes)
        _, ridge = _best_ridge(path, ridges)
    return TunedRidge(ridge, whitening, path.rule(ridge), path.left_out(ridge))


def _without_copies(codes: Indices, originals: Indices) -> Indices:
    """Give the code -1 to each copy of an earlier row. It would vouch for that row if left in."""
    return np.where(originals == np.arange(len(codes)), codes, -1)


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
        is_exact = n_distinct <= MOST_EXACT
        n_landmarks = n_distinct if is_exact else max(_LANDMARKS_BEYOND, 2 * n_classes)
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
