"""How well unrelated views align by chance.

With g views of each instance, an alignment ρ puts a share ``(1 + (g - 1) ρ) / g`` of the variance
between instances. For unrelated Gaussian views that share has a beta law.
"""

import numpy as np
from scipy.special import betaincc

from ...backends import HOST, HostArray, move
from .components import ratio_or_zero
from .held_out import HeldOutFolds

# The p-value at which held-out pairs show that something is shared. It is this low because the best
# of many candidates is tested, on folds that train each other: 1 to 3% of pure noise passes.
HELD_OUT_LEVEL = 2e-5
# The p-value at which all the training axes together show it, in most of the folds.
OVERALL_LEVEL = 0.05
# How many axes may pass for aligned by chance, on average.
CHANCE_AXES = 0.1


def beats_chance(alignments: HostArray, error: float, group_size: float) -> bool:
    """Tell whether the first few held-out alignments, each of this error, are clear on average."""
    k = np.arange(1, len(alignments) + 1)
    between = 2 * k / (error**2 * group_size * (group_size - 1))
    shares = _share(np.cumsum(alignments) / k, group_size)
    # Each further k is one more try, so it has a lower level.
    return bool(np.any(_p_value(shares, between, between * (group_size - 1)) < HELD_OUT_LEVEL / k))


def axes_align_overall(folds: HeldOutFolds) -> bool:
    """Tell whether instances differ, over all training axes, by more than their views do."""
    variances, shared = _on_each_axis(folds)
    total, squares = variances.sum(axis=0), np.sum(variances**2, axis=0)
    # Box's number of independent axes. Few rows add a known amount to the sum of squares.
    squares = np.maximum(squares - total**2 / (folds.n_training_rows - 1), 1e-6 * squares)
    n_axes = ratio_or_zero(total**2, squares).clip(1)
    p_values = _training_p_values(folds, ratio_or_zero(shared.sum(axis=0), total), n_axes)
    return bool(np.median(p_values) < OVERALL_LEVEL)


def n_aligned_axes(folds: HeldOutFolds) -> float:
    """Return how many training axes align beyond chance, on average over the folds."""
    variances, shared = _on_each_axis(folds)
    p_values = _training_p_values(folds, ratio_or_zero(shared, variances), 1.0)
    return float(np.mean(np.sum(p_values < CHANCE_AXES / len(p_values), axis=0)))


def n_aligned_components(
    alignments: HostArray, truncation: int, n_rows: HostArray, n_groups: HostArray
) -> float:
    """Return the same for components that were fitted to align, within so many axes."""
    # Wachter's edge: the most that two random subspaces of these sizes overlap.
    angle = sum(
        np.arcsin(np.sqrt(np.minimum(size / (n_rows - 1), 1)))
        for size in (truncation, n_groups - 1)
    )
    edge = np.sin(np.minimum(angle, np.pi / 2)) ** 2
    return float(np.mean(np.sum(_share(alignments.T, n_rows / n_groups) > edge, axis=0)))


def _on_each_axis(folds: HeldOutFolds) -> HostArray:
    """Return the variance of each training axis, and its shared part, with a column for each fold.

    The axes were chosen for their variance, so their alignments are not overfitted.
    """
    xp = folds.backend.xp
    diagonals = xp.stack([folds.variances, xp.linalg.diagonal(folds.shared)])
    return np.asarray(move(diagonals, HOST), dtype=float).mT


def _training_p_values(
    folds: HeldOutFolds, alignments: HostArray, n_axes: HostArray | float
) -> HostArray:
    n_rows, n_groups = folds.n_training_rows, folds.n_training_groups
    between, within = np.maximum(n_groups - 1, 1), n_rows - n_groups
    return _p_value(_share(alignments, n_rows / n_groups), n_axes * between, n_axes * within)


def _share(alignments: HostArray, group_size: HostArray | float) -> HostArray:
    return np.clip((1 + (group_size - 1) * alignments) / group_size, 0, 1)


def _p_value(shares: HostArray, between: HostArray, within: HostArray) -> HostArray:
    """Return the chance of a greater share, given the degrees of freedom of its two parts."""
    return np.asarray(betaincc(between / 2, within / 2, shares))
