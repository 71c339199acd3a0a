"""The formulas of `Kernel`, `CentroidRule` and `Decision` again, as ONNX operators.

They keep to few operators, as on one row each costs as much as thousands of multiplications.
"""

import math
from typing import Any

import numpy as np

from .._blocks.rows import needs_float64_range
from .._classify.centroids import TIE_ROUNDINGS, CentroidRule
from .._classify.classifier import Decision
from .._kernel.kernel import KernelRule
from .._tags.classifier import TagState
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
    linear = None
    if isinstance(rule, KernelRule):
        features, linear, size = _kernel_features(graph, X, rule, temperature)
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
    addend: Any = shift / temperature
    if linear is not None:
        addend = graph.apply("Add", linear, addend) if shift.any() else linear
    return graph.apply("Gemm", features, weights / temperature, addend), size


def tag_probabilities(graph: OnnxGraph, X: Value, state: TagState) -> tuple[Value, Value]:
    """`TagLink.probabilities` again, and the column of `logits`."""
    link, is_seen = state.link, np.ones(len(state.classes), bool)
    decision = Decision(state.rule, state.classes, is_seen, -move(link.means, HOST))
    s, size = logits(graph, X, decision, 1.0)
    by_top = graph.apply("Mul", graph.by_row("ReduceMax", s), link.by_top)
    own = graph.apply("Add", graph.apply("Mul", s, link.slopes), link.intercepts)
    return graph.apply("Sigmoid", graph.apply("Add", own, by_top)), size


def first_best(graph: OnnxGraph, scores: Value, extent: float) -> Value:
    """Return the first column that ties with each row's best, as `centroids.first_best` does."""
    if extent > 0:
        best = graph.by_row("ReduceMax", scores)
        rounding = TIE_ROUNDINGS * np.finfo(scores.dtype).eps
        size = graph.apply("Add", graph.apply("Abs", best), extent)
        least = graph.apply("Sub", best, graph.apply("Mul", size, rounding))
        scores = graph.apply("Min", scores, least)
    return graph.apply("ArgMax", scores, dtype=np.int64, axis=1, keepdims=0)


def _kernel_features(
    graph: OnnxGraph, X: Value, rule: KernelRule, temperature: float
) -> tuple[Value, Value | None, Value]:
    """Return ``exp(2 z·z')`` for each landmark z', any linear logits, and each row's length.

    That is the length which scales the row to z.
    """
    kernel, n, n_points = (
        rule.kernel,
        rule.coefficients.shape[0],
        rule.kernel.landmark_lifts.shape[0],
    )
    weights, origin = (move(A, HOST, np.float64) for A in (kernel.weights, kernel.origin))
    lift, unit = kernel.lift * kernel.scale, 1.0
    if needs_float64_range(kernel.scale):  # or the squares could leave float32's range
        lift, unit = kernel.lift, kernel.scale

    def in_units(A: Value) -> Value:
        return A if unit == 1 else graph.apply("Div", A, unit)

    kept = X
    if kernel.columns is not None:  # the last feature stands for the other columns
        kept = graph.apply("Gather", X, graph.constant(kernel.columns, np.int64), axis=1)
        weights, origin = weights[:-1], origin[:-1]
    centred = in_units(_centred(graph, kept, origin, kernel.scale))
    squares = graph.by_row("ReduceSumSquare", centred)
    if kernel.columns is not None:
        whole, part = (graph.by_row("ReduceSumSquare", in_units(A)) for A in (X, kept))
        squares = graph.apply("Add", squares, graph.apply("Sub", whole, part))
    if weights.shape[1] > n_points:
        whitened_away = graph.apply("MatMul", centred, weights[:, n_points:])
        squares = graph.apply("Sub", squares, graph.by_row("ReduceSumSquare", whitened_away))
    lengths = graph.apply("Sqrt", graph.apply("Add", squares, lift**2))
    lift_products = lift * move(kernel.landmark_lifts, HOST, np.float64)

    def cosines(points: slice, factor: float) -> Value:
        constants = factor * weights[:, points], factor * lift_products[points]
        return graph.apply("Div", graph.apply("Gemm", centred, *constants), lengths)

    linear = cosines(slice(n, n_points), 2 / temperature) if rule.is_compact else None
    return graph.apply("Exp", cosines(slice(n), 2)), linear, lengths


def _centred(graph: OnnxGraph, X: Value, origin: Any, spread: float = 0.0) -> Value:
    """Subtract the origin, and then its rounding unless that is lost in rows of this spread."""
    exact = move(origin, HOST, np.float64)
    remainder = exact - exact.astype(X.dtype)
    centred = graph.apply("Sub", X, exact)
    if np.linalg.norm(remainder) > np.finfo(X.dtype).eps * spread:
        return graph.apply("Sub", centred, remainder)
    return centred
