"""Self-training: the unlabelled rows get soft labels, and are then fitted with the labelled ones.

doc/theory.rst has the steps, and what each is for.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from .._blocks.rows import Rows
from .._classify.kernel import Kernel
from .._classify.ridge import KernelRule
from .._classify.training import TrainingRows
from .._classify.tuning import auto_landmarks
from ..backends import HostArray, Mask
from .graph import Graph
from .known_rows import KnownRows
from .sample import kernel_matrix
from .smoother import Smoother

# Every labelled row is a landmark, and at least so many unlabelled ones.
_LEAST_UNLABELLED_LANDMARKS = 1000
_GRAPH_WEIGHT = 3.0
_N_ROUNDS = 3
_SHARPNESS = 16.0
_DAMPING = 0.5


@dataclass(frozen=True)
class Pool:
    """Distinct rows, with the labelled ones first. The first rows are the kernel's landmarks.

    ``to_labelled`` is the kernel between all rows and the labelled ones.
    """

    kernel: Kernel
    graph: Graph
    smoother: Smoother
    labelled: TrainingRows
    to_labelled: HostArray

    @classmethod
    def of(cls, rows: Rows, labelled: TrainingRows, whole: Kernel, n_neighbors: int) -> Self:
        """``whole`` is a kernel that has every row as a landmark."""
        n_labelled = len(labelled.codes)
        kernel = whole.on_first(count_landmarks(n_labelled, rows.shape[0]))
        K = kernel_matrix(kernel, rows)
        graph = Graph.of(whole, rows, n_neighbors, K.dtype)
        return cls(kernel, graph, Smoother.of(K), labelled, K[:, :n_labelled].copy())

    @property
    def gram(self) -> HostArray:
        """The kernel among the labelled rows."""
        return self.to_labelled[: len(self.labelled.codes)]


@dataclass(frozen=True)
class SelfTraining:
    """Two fits to the labels of some rows: from these alone, and with the pool.

    ``alone`` and ``correction`` are coefficients on the labelled rows. The fit with the pool is the
    smoother's fit to ``soft_labels``, plus the correction. ``scores`` are its scores of all
    rows, each from the others.
    """

    pool: Pool
    alone: HostArray
    soft_labels: HostArray
    correction: HostArray
    scores: HostArray

    @classmethod
    def of(cls, pool: Pool, is_known: Mask) -> Self:
        """Use the labels of the known rows only. The other labelled rows count as unlabelled."""
        K, known = pool.to_labelled, KnownRows.of(pool.gram, pool.labelled, is_known)
        alone = known.fit()
        sources = np.zeros((len(K), alone.shape[1]), K.dtype)
        sources[: len(alone)] = alone
        scores = K @ alone + _GRAPH_WEIGHT * pool.graph.diffuse(sources)
        for _ in range(_N_ROUNDS):
            soft_labels = _soften(scores)
            soft_labels[known.positions] = known.one_hot
            soft_labels = _damp_large_classes(soft_labels)
            # Each row is scored from the others' soft labels, so that none confirms itself.
            from_others = pool.smoother.left_out(soft_labels)
            correction = known.fit(from_others[known.positions])
            scores = from_others + K @ correction
        return cls(pool, alone, soft_labels, correction, scores)

    def unlabelled_scores(self, pool_weight: float) -> HostArray:
        blend = (1 - pool_weight) * (self.pool.to_labelled @ self.alone) + pool_weight * self.scores
        return np.asarray(blend[len(self.alone) :])

    def rule(self, pool_weight: float) -> KernelRule:
        coefficients = pool_weight * self.pool.smoother.coefficients(self.soft_labels)
        on_labelled = pool_weight * self.correction + (1 - pool_weight) * self.alone
        coefficients[: len(on_labelled)] += on_labelled
        return KernelRule(self.pool.kernel, coefficients)


def count_landmarks(n_labelled: int, n_rows: int) -> int:
    return min(max(auto_landmarks(n_rows), n_labelled + _LEAST_UNLABELLED_LANDMARKS), n_rows)


def _soften(scores: HostArray) -> HostArray:
    typical_best = float(np.median(scores.max(axis=1))) or 1.0
    return np.asarray(special.softmax(scores * (_SHARPNESS / typical_best), axis=1))


def _damp_large_classes(soft_labels: HostArray) -> HostArray:
    """Scale down large classes, which would draw in ever more rows, and centre each row."""
    masses = np.maximum(soft_labels.sum(axis=0), 1)
    damped = soft_labels * (np.median(masses) / masses) ** _DAMPING
    return np.asarray(damped - damped.mean(axis=1, keepdims=True))
