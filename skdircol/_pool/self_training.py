"""Self-training: the unlabelled rows get soft labels, and are then fitted with the labelled ones.

doc/theory.rst has the steps, and what each is for.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy.sparse
from scipy import special

from .._base.labelled import LabelledRows
from .._blocks.neighbors import link_both_ways
from .._blocks.ridge import Ridge, exact_ridges, features_of, nystrom_ridges
from .._blocks.rows import Rows
from .._classify.kernel import Kernel
from .._classify.kernel_fit import auto_landmarks
from .._classify.training import loss_weights, one_hot
from ..backends import HOST, HostArray, Mask, move
from .sample import kernel_matrix

# The ridges of the fit to the labels, and of that to all rows' soft labels.
RIDGE, _SMOOTHER_RIDGE = 0.5, 0.3
# Every labelled row is a landmark, and at least so many unlabelled ones.
_LEAST_UNLABELLED_LANDMARKS = 1000
# The first scores spread along the graph with this weight, and this decay at each of its steps.
_GRAPH_WEIGHT, _DECAY, _N_STEPS = 3.0, 0.9, 20
_N_ROUNDS = 3
# Soft labels are a softmax in which a typical best score is this large.
_SHARPNESS = 16.0
# A class's soft labels are scaled by its size to minus this power.
_DAMPING = 0.5


@dataclass(frozen=True)
class SelfTrainer:
    """What self-training needs of some distinct rows, of which the labelled ones are first.

    The first rows are the ``kernel``'s landmarks, and ``to_labelled`` is the kernel between all
    rows and the labelled ones. ``graph`` links near rows. ``smoother`` fits targets of all rows.
    """

    kernel: Kernel
    to_labelled: HostArray
    graph: Any
    smoother: Ridge

    @classmethod
    def of(cls, rows: Rows, n_labelled: int, whole: Kernel, n_neighbors: int) -> Self:
        """``whole`` is a kernel that has every row as a landmark."""
        n_landmarks = count_landmarks(n_labelled, rows.shape[0])
        kernel = whole.on_first(n_landmarks)
        K, weights = kernel_matrix(kernel, rows), np.ones(rows.shape[0])
        if n_landmarks == len(K):
            (smoother,) = exact_ridges(K, weights, [_SMOOTHER_RIDGE])
        else:
            to_features = features_of(K[:n_landmarks])
            gram = HOST.gram(K @ to_features)
            (smoother,) = nystrom_ridges(to_features, gram, K, weights, [_SMOOTHER_RIDGE])
        graph = _neighbour_graph(whole, rows, n_neighbors).astype(K.dtype)
        return cls(kernel, K[:, :n_labelled].copy(), graph, smoother)

    def fit(self, labelled: LabelledRows, is_known: Mask) -> tuple[HostArray, HostArray]:
        """Return the coefficients on the landmarks, and the scores of all rows.

        Only the labels of the known rows are used. The other labelled rows count as unlabelled.
        """
        known = np.flatnonzero(is_known)
        K = self.to_labelled[:, known]
        label_solver, targets = label_ridge(self.to_labelled, labelled, is_known)
        # The graph acts as a second kernel, so it spreads the coefficients, and not the labels.
        sources = np.zeros((len(K), targets.shape[1]), K.dtype)
        sources[known] = label_coefficients = label_solver.solve(targets)
        scores = K @ label_coefficients + _GRAPH_WEIGHT * _diffuse(self.graph, sources)
        for _ in range(_N_ROUNDS):
            soft_labels = _soften(scores)
            soft_labels[known] = targets > 0  # back to one-hot
            soft_labels = _damp_large_classes(soft_labels)
            projected = self.smoother.project(soft_labels)
            # Each row is scored from the others' soft labels, so that none confirms itself.
            from_others = self.smoother.left_out(soft_labels, projected)
            # What that still misses of the known labels is fitted on their rows.
            correction = label_solver.solve(targets - from_others[known])
            scores = from_others + K @ correction
        coefficients = self.smoother.coefficients(projected)
        coefficients[known] += correction
        return coefficients, scores


def label_ridge(
    gram: HostArray, labelled: LabelledRows, is_known: Mask, ridge: float = RIDGE
) -> tuple[Ridge, HostArray]:
    """Return the solver for the known rows, and their centred labels.

    The first rows of ``gram`` are the kernel among all labelled rows.
    """
    weights, codes, n_classes = loss_weights(labelled), labelled.codes, len(labelled.classes)
    # The known rows of a class take over the weight of its others, so that classes stay equal.
    weights *= (np.bincount(codes, weights) / np.bincount(codes, weights * is_known))[codes]
    (solver,) = exact_ridges(gram[np.ix_(is_known, is_known)], weights[is_known], [ridge])
    return solver, one_hot(codes[is_known], n_classes, gram.dtype) - 1 / n_classes


def count_landmarks(n_labelled: int, n_rows: int) -> int:
    return min(max(auto_landmarks(n_rows), n_labelled + _LEAST_UNLABELLED_LANDMARKS), n_rows)


def _neighbour_graph(whole: Kernel, rows: Rows, n_neighbors: int) -> Any:
    """Return ``S = D^-½ W D^-½``, where W joins two rows if either is among the other's nearest."""
    backend, k = rows.backend, min(n_neighbors + 1, rows.shape[0])
    nearest = backend.xp.concat([backend.largest(block, k) for block in whole.blocks(rows)])
    links = link_both_ways(np.asarray(move(nearest, HOST), np.intp))
    links = links - scipy.sparse.diags_array(links.diagonal())  # each row found itself too
    scaling = scipy.sparse.diags_array(links.sum(axis=1) ** -0.5)
    return scaling @ links @ scaling


def _diffuse(graph: Any, values: HostArray) -> HostArray:
    """Return ``S (I - 0.9 S)⁻¹ S values``, to the first terms of its series."""
    start = total = graph @ (graph @ values)
    for _ in range(_N_STEPS - 1):
        total = start + _DECAY * (graph @ total)
    return np.asarray(total)


def _soften(scores: HostArray) -> HostArray:
    typical_best = float(np.median(scores.max(axis=1))) or 1.0
    return np.asarray(special.softmax(scores * (_SHARPNESS / typical_best), axis=1))


def _damp_large_classes(soft_labels: HostArray) -> HostArray:
    """Scale down large classes, which would draw in ever more rows, and centre each row."""
    masses = np.maximum(soft_labels.sum(axis=0), 1)
    damped = soft_labels * (np.median(masses) / masses) ** _DAMPING
    return np.asarray(damped - damped.mean(axis=1, keepdims=True))
