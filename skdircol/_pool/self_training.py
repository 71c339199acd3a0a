"""Self-training: the unlabelled rows get soft labels, and are then fitted with the labelled ones.

Several runs, each with other labels known, go side by side. Their values have the shape
(rows, runs, classes), and share each large product. doc/theory.rst has the steps.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from .._base.labelled import LabelledRows
from .._blocks.memory import threads_that_fit
from .._blocks.neighbors import link_both_ways
from .._blocks.ridge import HEAVIEST_IN_FLOAT32, inverse_root
from .._blocks.rows import Rows, count_bytes
from .._blocks.sparse_products import multiplier
from .._kernel.kernel import exp_in_place
from .._kernel.training import loss_weights
from ..backends import HOST, Array, Backend, Mask, backend_of, move
from ..backends._threads import count_threads, map_in_threads

# The ridges of the fit to the labels, and of that to all rows' soft labels.
RIDGE, _SMOOTHER_RIDGE = 0.5, 0.15
# The first scores spread along the graph with this weight, and this decay at each of its links.
_GRAPH_WEIGHT, _DECAY = 6.0, 0.9
# With this momentum, so many steps solve for that as well as twenty plain ones do.
_MOMENTUM, _N_STEPS = 2 / (1 + (1 - _DECAY**2) ** 0.5) - 1, 7
_N_ROUNDS = 3
# Soft labels are a softmax in which a typical best score is this large.
_SHARPNESS = 16.0
# A class's soft labels are scaled by its size to minus this power.
_DAMPING = 0.5


class Trained(NamedTuple):
    """The coefficients on the features, and the scores of the first rows, in each run."""

    coefficients: Array
    scores: Array


def self_train(
    features: Array, graph: Any, labelled: LabelledRows, known: Sequence[Mask], n_scored: int
) -> tuple[Trained, Trained]:
    """Return the fits without the pool and with it, with the scores of ``n_scored`` rows.

    The labelled rows are the first of ``features``. A run uses only the labels of its ``known``
    rows. The other labelled rows count as unlabelled.
    """
    backend, xp, dtype = backend_of(features), backend_of(features).xp, features.dtype
    n_labelled, n_classes = len(labelled.codes), len(labelled.classes)
    labels = backend.asarray(labelled.targets.toarray()[:, None, :], dtype)
    targets = labels - 1 / n_classes
    weights = np.column_stack([loss_weights(labelled, is_known) for is_known in known])[..., None]
    is_heavy = weights.max() > HEAVIEST_IN_FLOAT32
    weights = backend.asarray(weights, backend.float64 if is_heavy else dtype)
    first = backend.asarray(features[:n_labelled, :], weights.dtype)
    roots = [
        inverse_root(backend.gram(first * xp.sqrt(weights[:, run, :])), RIDGE)
        for run in range(len(known))
    ]

    def fit_labels(values: Array) -> Array:
        sums = _product(first.T, weights * values)
        by_run = [root @ (root.T @ sums[:, run, :]) for run, root in enumerate(roots)]
        return backend.asarray(xp.stack(by_run, axis=1), dtype)

    coefficients = fit_labels(targets)
    scores = _product(features, coefficients)
    alone = Trained(coefficients, xp.asarray(scores[:n_scored, ...], copy=True))
    # The graph acts as a second kernel, so it spreads the dual coefficients, and not the labels.
    duals = weights * (targets - scores[:n_labelled, ...]) / RIDGE
    _add_diffusion(scores, graph, backend.asarray(_GRAPH_WEIGHT * duals, dtype))

    root = inverse_root(backend.gram(features), _SMOOTHER_RIDGE)
    rotated = (block @ root for block in Rows.of(features).blocks())
    leverages = xp.concat([xp.vecdot(block, block) for block in rotated])[:, None, None]
    for n_rows in [features.shape[0]] * (_N_ROUNDS - 1) + [n_scored]:
        soft = _soften(scores)
        soft[:n_labelled, ...] = xp.where(weights > 0, labels, soft[:n_labelled, ...])
        _damp_large_classes(soft)
        smooth = _product(root, _product(root.T, _product(features.T, soft)))
        # What the smoother still misses of the known labels is fitted on their rows.
        fitted = _from_others(features, leverages, soft, smooth, slice(0, n_labelled))
        coefficients = smooth + fit_labels(targets - fitted)
        # A band at a time, in place, as new memory of this size costs as much as the product.
        scores = soft[:n_rows, ...]
        for band in Rows.of(features[:n_rows, :]).slices(
            _band_height(backend, math.prod(soft.shape[1:]))
        ):
            scores[band, ...] = _from_others(features, leverages, soft, coefficients, band)
    return alone, Trained(coefficients, scores)


def _from_others(
    features: Array, leverages: Array, soft_labels: Array, coefficients: Array, band: slice
) -> Array:
    """Score some rows from the others' soft labels, so that none confirms itself."""
    scores = _product(features[band, :], coefficients)
    scores -= leverages[band, ...] * soft_labels[band, ...]
    scores /= 1 - leverages[band, ...]
    return scores


def _band_height(backend: Backend, width: int) -> int:
    """A product reads its other factor again for each band, so a band is taller than a block."""
    return max(4 * backend.block_size // width, 1)


def neighbour_graph(points: Array, n_neighbors: int) -> Any:
    """Return ``S = D^-½ W D^-½``, where W joins two rows if either is among the other's nearest."""
    backend, rows, n_rows = backend_of(points), Rows.of(points), points.shape[0]

    def nearest(band: slice) -> Array:
        return backend.largest(points[band, :] @ points.T, min(n_neighbors + 1, n_rows))

    bands = rows.slices(_band_height(backend, n_rows))
    n_threads = threads_that_fit(backend, n_rows**2, count_bytes(rows, bands[0].stop * n_rows))
    found = backend.xp.concat(list(map_in_threads(nearest, bands, n_threads)))
    links = link_both_ways(np.asarray(move(found, HOST), np.intp))
    links = links - scipy.sparse.diags_array(links.diagonal())  # each row found itself too
    scaling = scipy.sparse.diags_array(links.sum(axis=1) ** -0.5)
    return (scaling @ links @ scaling).tocsr()


def _product(A: Array, by_run: Array) -> Array:
    """Return ``A @ by_run[:, run]`` for all runs, as one product."""
    xp, (height, *rest) = backend_of(A).xp, by_run.shape
    return xp.reshape(A @ xp.reshape(by_run, (height, -1)), (-1, *rest))


def _add_diffusion(scores: Array, graph: Any, first: Array) -> None:
    """Add ``(I - 0.9 S)⁻¹ S² values`` to the scores. Only the ``first`` rows have values."""
    backend, (n_rows, n_runs, n_classes) = backend_of(scores), scores.shape
    # A band of classes stays in the cache through all steps.
    width = max(backend.block_size // (2 * n_rows * n_runs), 1)
    bands = [slice(start, min(start + width, n_classes)) for start in range(0, n_classes, width)]

    def add(band: slice) -> None:
        values = backend.xp.zeros_like(scores[..., band])
        values[: first.shape[0], ...] = first[..., band]
        spread = _diffuse(graph, backend.xp.reshape(values, (n_rows, -1)))
        scores[..., band] += backend.xp.reshape(spread, values.shape)

    list(map_in_threads(add, bands, count_threads(backend, _N_STEPS * math.prod(scores.shape))))


def _diffuse(graph: Any, values: Array) -> Array:
    """Solve ``x = S² values + 0.9 S x`` by Richardson's iteration with momentum."""
    step = multiplier(graph, values)
    start = step(step(values))
    before, total = start, start
    for _ in range(_N_STEPS):
        plain = start + _DECAY * step(total)
        before, total = total, plain + _MOMENTUM * (plain - before)
    return total


def _soften(scores: Array) -> Array:
    """Return the softmax of the sharpened scores, which are written to."""
    xp = backend_of(scores).xp
    best = xp.max(scores, axis=2, keepdims=True)
    typical_best = _median(best, axis=0)
    scores -= best
    scores *= _SHARPNESS / xp.where(typical_best > 0, typical_best, 1.0)
    odds = exp_in_place(scores)
    odds /= xp.sum(odds, axis=2, keepdims=True)
    return odds


def _damp_large_classes(soft_labels: Array) -> None:
    """Scale down large classes, which would draw in ever more rows, and centre each row."""
    xp = backend_of(soft_labels).xp
    masses = xp.sum(soft_labels, axis=0)
    masses = xp.where(masses > 1, masses, 1.0)
    soft_labels *= (_median(masses, axis=1)[:, None] / masses) ** _DAMPING
    soft_labels -= xp.mean(soft_labels, axis=2, keepdims=True)


def _median(A: Array, axis: int) -> Array:
    """The array API has none."""
    xp, n = backend_of(A).xp, A.shape[axis]
    rising = xp.moveaxis(xp.sort(A, axis=axis), axis, 0)
    return (rising[(n - 1) // 2, ...] + rising[n // 2, ...]) / 2
