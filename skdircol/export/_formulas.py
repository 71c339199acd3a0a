"""The formulas of `Kernel`, `CentroidRule` and `Decision` again, as ONNX operators.

They keep to few operators, as on one row each costs as much as thousands of multiplications.
"""

import math
from typing import Any

import numpy as np

from .._blocks.rows import needs_float64_range
from .._classify.centroids import TIE_ROUNDINGS, CentroidRule
from .._classify.classifier import Decision
from .._classify.kernel import KernelRule
from ..backends import HOST, Array, move
from ._graph import OnnxGraph, Value


def projection(graph: OnnxGraph, X: Value, origin: Array, components: Array) -> Value:
    return graph.apply("MatMul", _centred(graph, X, origin), components.T)


def logits(
    graph: OnnxGraph, X: Value, decision: Decision, temperature: float
) -> tuple[Value, Value]:
    """Return the logit of each class, and a column that is finite where they can be trusted.

    A rule's scores are ``features @ slopes + intercepts``. The column is finite if a row is, and
    if its squares do not overflow.
    """
    rule, is_seen = decision.rule, decision.is_seen
    if isinstance(rule, KernelRule):
        features, size = _kernel_features(graph, X, rule)
        # The kernel is exp(2 z·z' - 2), and its constant factor goes into the coefficients.
        slopes, intercepts = math.exp(-2) * move(rule.coefficients, HOST, np.float64), 0.0
    else:
        assert isinstance(rule, CentroidRule)
        X = graph.cast(X, np.float64 if rule.needs_float64 else X.dtype)
        features, points = _centred(graph, X, rule.origin), move(rule.points, HOST, np.float64)
        size = graph.by_row("ReduceSumSquare", features)
        slopes, intercepts = 2 * points.T, -np.vecdot(points, points)
    # A class without rows gets a column too, which never wins.
    weights = np.zeros((len(slopes), len(is_seen)))
    shift = np.full(len(is_seen), -math.inf)
    weights[:, is_seen] = slopes
    shift[is_seen] = intercepts + (0.0 if decision.offsets is None else decision.offsets)
    return graph.apply("Gemm", features, weights / temperature, shift / temperature), size


def first_best(graph: OnnxGraph, scores: Value, extent: float) -> Value:
    """Return the first column that ties with each row's best, as `centroids.first_best` does."""
    if extent > 0:
        best = graph.by_row("ReduceMax", scores)
        rounding = TIE_ROUNDINGS * np.finfo(scores.dtype).eps
        size = graph.apply("Add", graph.apply("Abs", best), extent)
        least = graph.apply("Sub", best, graph.apply("Mul", size, rounding))
        scores = graph.apply("Min", scores, least)
    return graph.apply("ArgMax", scores, dtype=np.int64, axis=1, keepdims=0)


def _kernel_features(graph: OnnxGraph, X: Value, rule: KernelRule) -> tuple[Value, Value]:
    """Return ``exp(2 z·z')`` for each landmark z', and the length that scales each row to z."""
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
    return graph.apply("Exp", graph.apply("Div", products, lengths)), lengths


def _centred(graph: OnnxGraph, X: Value, origin: Any, spread: float = 0.0) -> Value:
    """Subtract the origin, and then its rounding unless that is lost in rows of this spread."""
    exact = move(origin, HOST, np.float64)
    remainder = exact - exact.astype(X.dtype)
    centred = graph.apply("Sub", X, exact)
    if np.linalg.norm(remainder) > np.finfo(X.dtype).eps * spread:
        return graph.apply("Sub", centred, remainder)
    return centred
