"""The lowest confidence score at which a target error is certified. See doc/theory.rst."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import special

from ..backends import HostArray, Mask

# One row in so many only places the starts, since they must not depend on the rows that are tested.
_ROWS_PER_PILOT_ROW = 25


def least_rows(target_error: float, level: float) -> int:
    """Return how many answers, with no error, certify the target at this level."""
    return math.ceil(math.log(level) / math.log1p(-target_error))


def n_pilot_rows(n_rows: int, target_error: float, confidence: float) -> int:
    """Return how many rows to set aside for `starting_thresholds`."""
    is_few = n_rows < 2 * least_rows(target_error, (1 - confidence) / 2)
    return 0 if is_few else max(n_rows // _ROWS_PER_PILOT_ROW, 1)


def starting_thresholds(
    pilot: HostArray, n_tested: int, target_error: float, confidence: float
) -> HostArray:
    """Return thresholds that answer about k, 2k, 4k... of the tested rows; the last answers all.

    k is the fewest answers that could pass, when the starts share the level equally.
    """
    if len(pilot) == 0:
        return np.array([-math.inf])
    delta, n_starts = 1 - confidence, 2
    while least_rows(target_error, delta / (n_starts + 1)) * 2**n_starts < n_tested:
        n_starts += 1
    counts = least_rows(target_error, delta / n_starts) * 2 ** np.arange(n_starts - 1)
    ranks = np.minimum(np.ceil(counts / n_tested * len(pilot)).astype(int), len(pilot) - 1)
    return np.append(np.sort(pilot)[::-1][ranks], -math.inf)


def certified_threshold(
    scores: HostArray,
    is_wrong: Mask,
    starts: HostArray,
    target_error: float,
    confidence: float,
    subsets: Sequence[Mask] = (),
) -> float:
    """Return the lowest t for which "answer if score >= t" is certified; infinity if none is.

    Thresholds are tested from high to low. Each start adds its share to the level, a test that
    passes keeps the level, and one that fails spends it. A test must also pass on each of the
    ``subsets`` of the rows.
    """
    thresholds = np.unique(np.append(scores, starts))[::-1]
    p_values = _p_values(scores, is_wrong, thresholds, target_error)
    for subset in subsets:
        own = _p_values(scores[subset], is_wrong[subset], thresholds, target_error)
        p_values = np.maximum(p_values, own)
    n_starts = np.sum(thresholds[:, None] == starts, axis=1)
    level, lowest = 0.0, math.inf
    for threshold, p_value, n_new in zip(
        thresholds.tolist(), p_values.tolist(), n_starts.tolist(), strict=True
    ):
        level += n_new * (1 - confidence) / len(starts)
        if level > 0 and p_value <= level:
            lowest = threshold
        else:
            level = 0.0
    return lowest


def rows_that_would_help(
    scores: HostArray, is_wrong: Mask, target_error: float, confidence: float
) -> int | None:
    """Estimate how many rows like these would certify something; None if no number is likely to."""
    order = np.argsort(-scores, kind="stable")
    # The best-scored tenth, quarter, half and all, with the rows that tie with them.
    cuts = scores[order][np.ceil(np.array([0.1, 0.25, 0.5, 1]) * len(scores)).astype(int) - 1]
    n_answered = np.searchsorted(-scores[order], -cuts, side="right")
    errors = np.cumsum(is_wrong[order])[n_answered - 1] / n_answered
    for n_rows in np.geomspace(1.25, 1e5, 60) * len(scores):
        answers = np.floor(n_answered / len(scores) * n_rows).astype(np.int64)
        p_values = special.bdtr(np.ceil(errors * answers), answers, target_error)
        if np.any(p_values <= (1 - confidence) / 5):
            return math.ceil(float(n_rows))
    return None


def _p_values(
    scores: HostArray, is_wrong: Mask, thresholds: HostArray, target_error: float
) -> HostArray:
    """Return, for each threshold, the chance of so few errors if their rate were the target."""
    order = np.argsort(-scores, kind="stable")
    n_answered = np.searchsorted(-scores[order], -thresholds, side="right")
    n_errors = np.append(0, np.cumsum(is_wrong[order]))[n_answered]
    return np.asarray(special.bdtr(n_errors, n_answered, target_error))
