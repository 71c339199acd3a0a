"""The formulas of `Kernel`, `CentroidRule` and `Decision` again, as ONNX operators.

They keep to few operators, as on one row each costs as much as thousands of multiplications.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._blocks.rows import needs_float64_range
from .._classify.centroids import TIE_ROUNDINGS, CentroidRule
from .._classify.classifier import Decision
from .._classify.ridge import KernelRule
from ..backends import HOST, Array, HostArray, move
from ._graph import Graph, Value


@dataclass(frozen=True)
class LinearScores:
    """A rule's scores are ``features @ weights + shift``.

    ``size`` is a column that is finite if a row is, and if its squares do not overflow.
    """

    features: Value
    weights: HostArray
    shift: HostArray | float
    size: Value


def projection(graph: Graph, X: Value, origin: Array, components: Array) -> Value:
    return graph.apply("MatMul", _centred(graph, X, origin), components.T)


def logits(graph: Graph, X: Value, decision: Decision, temperature: float) -> tuple[Value, Value]:
    """Return the logit of each class, and a column that is finite where they can be trusted."""
    rule, is_seen = decision.rule, decision.is_seen
    if isinstance(rule, KernelRule):
        scores = _kernel_scores(graph, X, rule)
    else:
        assert isinstance(rule, CentroidRule)
        scores = _centroid_scores(graph, X, rule)
    # A class without rows gets a column too, which never wins.
    weights = np.zeros((len(scores.weights), len(is_seen)))
    shift = np.full(len(is_seen), -math.inf)
    weights[:, is_seen] = scores.weights
    shift[is_seen] = scores.shift + (0.0 if decision.offsets is None else decision.offsets)
    result = graph.apply("Gemm", scores.features, weights / temperature, shift / temperature)
    return result, scores.size


def first_best(graph: Graph, scores: Value, extent: float) -> Value:
    """Return the first column that ties with each row's best, as `centroids.first_best` does."""
    if extent > 0:
        best = graph.by_row("ReduceMax", scores)
        rounding = TIE_ROUNDINGS * np.finfo(scores.dtype).eps
        size = graph.apply("Add", graph.apply("Abs", best), extent)
        least = graph.apply("Sub", best, graph.apply("Mul", size, rounding))
        scores = graph.apply("Min", scores, least)
    return graph.apply("ArgMax", scores, dtype=np.int64, axis=1, keepdims=0)


def _kernel_scores(graph: Graph, X: Value, rule: KernelRule) -> LinearScores:
    kernel, n = rule.kernel, rule.coefficients.shape[0]
    weights, lift = move(kernel.weights, HOST, np.float64), kernel.lift * kernel.scale
    centred = _centred(graph, X, kernel.origin, kernel.scale)
    if needs_float64_range(kernel.scale):  # or the squares could leave float32's range
        centred, lift = graph.apply("Div", centred, kernel.scale), kernel.lift
    squares = graph.by_row("ReduceSumSquare", centred)
    if weights.shape[1] > n:
        whitened_away = graph.apply("MatMul", centred, weights[:, n:])
        squares = graph.apply("Sub", squares, graph.by_row("ReduceSumSquare", whitened_away))
    lengths = graph.apply("Sqrt", graph.apply("Add", squares, lift**2))
    lift_products = lift * move(kernel.landmark_lifts, HOST, np.float64)
    products = graph.apply("Gemm", centred, 2 * weights[:, :n], 2 * lift_products)
    # The kernel is exp(2 z·z' - 2), and its constant factor goes into the coefficients.
    features = graph.apply("Exp", graph.apply("Div", products, lengths))
    coefficients = math.exp(-2) * move(rule.coefficients, HOST, np.float64)
    return LinearScores(features, coefficients, 0.0, lengths)


def _centroid_scores(graph: Graph, X: Value, rule: CentroidRule) -> LinearScores:
    X = graph.cast(X, np.float64 if rule.needs_float64 else X.dtype)
    centred, points = _centred(graph, X, rule.origin), move(rule.points, HOST, np.float64)
    squares = graph.by_row("ReduceSumSquare", centred)
    return LinearScores(centred, 2 * points.T, -np.vecdot(points, points), squares)


def _centred(graph: Graph, X: Value, origin: Any, spread: float = 0.0) -> Value:
    """Subtract the origin, and then its rounding unless that is lost in rows of this spread."""
    exact = move(origin, HOST, np.float64)
    remainder = exact - exact.astype(X.dtype)
    centred = graph.apply("Sub", X, exact)
    if np.linalg.norm(remainder) > np.finfo(X.dtype).eps * spread:
        return graph.apply("Sub", centred, remainder)
    return centred
