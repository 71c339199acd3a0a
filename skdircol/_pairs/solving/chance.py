"""How well unrelated views align by chance.

With g views of each thing, an alignment ρ puts a share ``(1 + (g - 1) ρ) / g`` of the variance
between things. For unrelated Gaussian views that share has a beta law.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import betaincc

from ...backends import HostArray
from .components import ratio_or_zero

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


@dataclass(frozen=True)
class TrainingAxes:
    """The variance of each axis of each fold's training pairs, and the part that views share.

    The axes were chosen for their variance, so their alignments are not overfitted. The counts are
    columns, with a row for each fold.
    """

    variances: HostArray
    shared: HostArray
    n_rows: HostArray
    n_groups: HostArray

    def align_overall(self) -> bool:
        """Tell whether things differ, over all axes, by more than their views' spread explains."""
        total = self.variances.sum(axis=1, keepdims=True)
        squares = np.sum(self.variances**2, axis=1, keepdims=True)
        # Box's number of independent axes. Few rows add a known amount to the sum of squares.
        squares = np.maximum(squares - total**2 / (self.n_rows - 1), 1e-6 * squares)
        n_axes = ratio_or_zero(total**2, squares).clip(1)
        p_values = self._p_values(
            ratio_or_zero(self.shared.sum(axis=1, keepdims=True), total), n_axes
        )
        return bool(np.median(p_values) < OVERALL_LEVEL)

    def n_aligned_axes(self) -> float:
        """Return how many axes align beyond chance, on average over the folds."""
        p_values = self._p_values(ratio_or_zero(self.shared, self.variances), 1.0)
        return float(np.mean(np.sum(p_values < CHANCE_AXES / p_values.shape[1], axis=1)))

    def n_aligned_components(self, alignments: HostArray, truncation: int) -> float:
        """Return the same for components that were fitted to align, within so many axes."""
        # Wachter's edge: the most that two random subspaces of these sizes overlap.
        angle = sum(
            np.arcsin(np.sqrt(np.minimum(size / (self.n_rows - 1), 1)))
            for size in (truncation, self.n_groups - 1)
        )
        edge = np.sin(np.minimum(angle, np.pi / 2)) ** 2
        shares = _share(alignments, self.n_rows / self.n_groups)
        return float(np.mean(np.sum(shares > edge, axis=1)))

    def _p_values(self, alignments: HostArray, n_axes: HostArray | float) -> HostArray:
        shares = _share(alignments, self.n_rows / self.n_groups)
        between, within = np.maximum(self.n_groups - 1, 1), self.n_rows - self.n_groups
        return _p_value(shares, n_axes * between, n_axes * within)


def _share(alignments: HostArray, group_size: HostArray | float) -> HostArray:
    return np.clip((1 + (group_size - 1) * alignments) / group_size, 0, 1)


def _p_value(shares: HostArray, between: HostArray, within: HostArray) -> HostArray:
    """Return the chance of a greater share, given the degrees of freedom of its two parts."""
    return np.asarray(betaincc(between / 2, within / 2, shares))
