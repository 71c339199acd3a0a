"""How components solved on four folds do on the fifth. All folds are solved as one stack."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ...backends import HOST, Array, Backend, HostArray, move
from ..views.moments import Split
from .components import above_rounding, ratio_or_zero, whitener_of
from .scaling import signal_weights

# Larger eigenproblems are solved in float32, twice as fast. Only the choice depends on them.
_MOST_AXES_IN_FLOAT64 = 256


@dataclass(frozen=True)
class Trial:
    """The alignment of a candidate's components by fold, and each fold's score for "signal"."""

    training: HostArray
    held_out: HostArray
    separation: HostArray


@dataclass(frozen=True)
class HeldOutFolds:
    """Each fold's moments on the axes of its training pairs, in units of the mean variance.

    ``variances`` is 0 past a fold's rank. ``standard_error`` is that of a mean held-out alignment
    between unrelated views, if the pairs are independent. ``group_size`` is the mean number of
    held-out views of an instance.
    """

    backend: Backend
    variances: Array
    shared: Array
    held_out_total: Array
    held_out_shared: Array
    n_training_groups: HostArray
    n_training_rows: HostArray
    standard_error: float
    group_size: float

    @classmethod
    def of(
        cls, backend: Backend, splits: Iterable[Split], n_axes: int, unit: float, rounding: float
    ) -> Self | None:
        """Return None if fewer than two folds have pairs on both sides."""
        arrays, sizes = [], []
        for training, held_out in splits:
            arrays.append(_on_training_axes(backend, (training, held_out), n_axes, unit, rounding))
            null_variance = 2 * held_out.n_groups / (held_out.n_rows * held_out.n_pairs)
            group_size = held_out.n_rows / held_out.n_groups
            sizes.append((training.n_groups, training.n_rows, null_variance, group_size))
        if len(arrays) < 2:
            return None
        variances, shared, total, agreement = map(backend.xp.stack, zip(*arrays, strict=True))
        n_groups, n_rows, null_variances, group_sizes = np.array(sizes).T
        error, group_size = math.sqrt(null_variances.sum()) / len(sizes), group_sizes.mean()
        return cls(
            backend, variances, shared, total, agreement, n_groups, n_rows, error, group_size
        )

    def trials(self, candidates: Sequence[tuple[int, float]], k: int, signal: bool) -> list[Trial]:
        """Solve for k components at each truncation and shrinkage, with one copy to the host."""
        if not candidates:
            return []
        results = [self._solved(*candidate, k, signal) for candidate in candidates]
        on_host = np.asarray(move(self.backend.xp.stack(results), HOST), dtype=float)
        # The means of G groups span G - 1 directions. Rounding alone orders any further ones.
        is_determined = np.arange(k) < self.n_training_groups[:, None] - 1
        return [
            Trial(table[:, :k] * is_determined, table[:, k:-1] * is_determined, table[:, -1])
            for table in on_host
        ]

    def _solved(self, truncation: int, shrinkage: float, k: int, signal: bool) -> Array:
        """Return a row for each fold: k training alignments, k held-out ones, the separation."""
        backend, xp, dtype = self.backend, self.backend.xp, self.shared.dtype
        s = min(truncation, self.variances.shape[1])
        variances, whitener = self.variances[:, :s], whitener_of(self.variances[:, :s], shrinkage)
        whitened = whitener[:, :, None] * self.shared[:, :s, :s] * whitener[:, None, :]
        if s > _MOST_AXES_IN_FLOAT64:
            whitened = backend.asarray(whitened, xp.float32)
        values, vectors = backend.top_eigenpairs_of_stack(whitened, min(k, s))
        values = backend.asarray(values, dtype)
        filters = whitener[:, :, None] * backend.asarray(vectors, dtype)
        images = variances[:, :, None] * filters
        total, shared = (
            S[:, :s, :s] @ filters for S in (self.held_out_total, self.held_out_shared)
        )
        agreement = xp.sum(filters * shared, axis=1)
        training = ratio_or_zero(values, xp.sum(filters * images, axis=1))
        held_out = ratio_or_zero(agreement, xp.sum(filters * total, axis=1))
        separation = xp.zeros_like(values[:, 0])
        if signal:
            # Partners' mean inner product, over the spread that their differences add to one.
            weights = signal_weights(values) ** 2
            products = (filters.mT @ images) * (filters.mT @ (total - shared))
            noise = xp.sum(weights[:, :, None] * products * weights[:, None, :], axis=(1, 2))
            separation = ratio_or_zero(xp.sum(weights * agreement, axis=1), xp.abs(noise) ** 0.5)
        padding = backend.zeros((values.shape[0], k - values.shape[1]), dtype)
        return xp.concat([training, padding, held_out, padding, separation[:, None]], axis=1)


def _on_training_axes(
    backend: Backend, split: Split, n_axes: int, unit: float, rounding: float
) -> tuple[Array, ...]:
    xp, (training, held_out) = backend.xp, split
    size = training.total.shape[0]
    # The rounding of float32 input already exceeds what float32 adds here.
    is_coarse = rounding > 1e-10 and size > _MOST_AXES_IN_FLOAT64
    dtype = xp.float32 if is_coarse else backend.float64
    # About the training mean: a small fold's own mean would take alignment away.
    held_out = held_out.about(training)
    total, *others = (
        backend.asarray(S * (1 / (unit * moments.n_rows)), dtype)
        for moments in (training, held_out)
        for S in (moments.total, moments.shared)
    )
    variances, axes = backend.top_eigenpairs(total, min(n_axes, size))
    varies = above_rounding(
        backend.asarray(variances, backend.float64), training.mean * unit**-0.5, rounding
    )
    return xp.where(varies, variances, 0.0), *(axes.T @ (S @ axes) for S in others)
