"""skdircol's estimators in skl2onnx's registry.

skl2onnx asks three things of an estimator. A *parser* declares its operators and their outputs, a
*shape calculator* gives the outputs' types, and a *converter* adds the ONNX operators.
"""

import math
from functools import partial, reduce
from typing import Any

import numpy as np
from skl2onnx import update_registered_converter
from skl2onnx._parse import _parse_sklearn
from skl2onnx.common.data_types import (
    BooleanTensorType,
    DoubleTensorType,
    FloatTensorType,
    Int64TensorType,
    StringTensorType,
    guess_tensor_type,
)
from sklearn.base import is_classifier
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.preprocessing import Normalizer

from .._blocks.records import move_record
from .._certify.abstain import AbstainingClassifier
from .._certify.lengths import squares_need_float64, used_columns
from .._classes.collapse_scorer import DirectionalCollapseScorer
from .._classify.classifier import Decision
from .._classify.few_shot import FewShotClassifier
from .._classify.nearest_centroid import NearestCentroidCertified
from .._pairs.pca_plus import PCAPlus
from .._pairs.pca_plus_plus import PCAPlusPlus
from .._pool.semi_supervised import SemiSupervisedClassifier
from .._tags.classifier import MultiLabelClassifier
from ..backends import HOST
from . import _formulas
from ._chain import Chain
from ._compare import require_rankable
from ._graph import OnnxGraph, Value
from ._labels import no_label, onnx_classes

# A forest's probabilities tie at the threshold, and float32 must not push those below it.
_ROUNDING_OF_TIES = 4e-6


def _projection_shapes(operator: Any) -> None:
    X, width = operator.inputs[0].type, operator.raw_operator.components_.shape[0]
    operator.outputs[0].type = type(guess_tensor_type(X))([X.shape[0], width])


def _convert_projection(scope: Any, operator: Any, container: Any) -> None:
    graph, model = OnnxGraph(scope, container), operator.raw_operator
    if isinstance(model, DirectionalCollapseScorer):
        origin = move_record(model._state.summary, HOST).centre()
    else:
        origin = model._origin
    X = _read_rows(graph, operator)
    graph.output(operator.outputs, _formulas.projection(graph, X, origin, model.components_))


def _classifier_shapes(operator: Any) -> None:
    model, n_rows = operator.raw_operator, operator.inputs[0].type.shape[0]
    last = model.steps[-1] if isinstance(model, Chain) else model
    classes = onnx_classes(last)
    label, probabilities, *answers = operator.outputs
    label.type = (StringTensorType if classes.dtype.kind == "U" else Int64TensorType)([n_rows])
    if isinstance(last, MultiLabelClassifier):
        label.type = Int64TensorType([n_rows, len(classes)])
    # skl2onnx gives some classifiers without probabilities fewer columns than classes.
    width = len(classes) if hasattr(last, "predict_proba") else None
    probabilities.type = type(probabilities.type)([n_rows, width])
    for variable in answers:
        variable.type = BooleanTensorType([n_rows])


def _convert_classifier(scope: Any, operator: Any, container: Any) -> None:
    graph, model = OnnxGraph(scope, container), operator.raw_operator
    if container.get_options(model, {"raw_scores": False})["raw_scores"]:
        raise ValueError(
            f"The decision_function of {type(model).__name__} cannot be exported, nor a wrapper "
            "that reads it. Export the classifier itself, whose probabilities are calibrated."
        )
    if isinstance(model, MultiLabelClassifier):
        p, size = _formulas.tag_probabilities(graph, _read_rows(graph, operator), model._state)
        flags = graph.apply("GreaterOrEqual", p, model.thresholds_, dtype=np.bool_)
        outputs = _withhold(graph, [size], model, graph.cast(flags, np.int64), p)
        return graph.output(operator.outputs, *outputs)
    X, temperature = _read_rows(graph, operator), model._calibration().temperature
    decision, classes = Decision.of(model._state), onnx_classes(model)
    logits, size = _formulas.logits(graph, X, decision, temperature)
    winners = _formulas.first_best(graph, logits, decision.rule.extent / temperature)
    label = graph.apply("Gather", graph.constant(classes, classes.dtype.type), winners)
    precision = np.promote_types(logits.dtype, Value.of(operator.outputs[1]).dtype).type
    probabilities = graph.apply("Softmax", graph.cast(logits, precision), axis=1)
    graph.output(operator.outputs, *_withhold(graph, [size], model, label, probabilities))


def _parse_chain(scope: Any, model: Any, inputs: list[Any], custom_parsers: Any = None) -> Any:
    """Declare each step, and after a classifier one more operator, which decides what to answer."""
    chain, last_inputs = model if isinstance(model, Chain) else Chain.of(model), inputs
    if chain is not model:  # skl2onnx's own functions have no rows to judge by
        require_rankable(chain, None)
    by_step = []
    for step in chain.steps:
        by_step.append(inputs)
        if is_classifier(step) and scope.get_options(step, {"zipmap": True}, fail=False):
            scope.add_options(id(step), {"zipmap": False})
        last_inputs, inputs = inputs, _parse_sklearn(scope, step, inputs, custom_parsers)
    if not is_classifier(chain.steps[-1]):
        return inputs
    label, probabilities = inputs
    name = "probabilities" if hasattr(chain.steps[-1], "predict_proba") else "scores"
    outputs = {"label": Int64TensorType(), name: type(probabilities.type)()}
    if chain.threshold is not None:
        outputs["answers"] = BooleanTensorType()
    if chain.needs_float64 and chain.ends_with_ours:
        probabilities.type = DoubleTensorType()
    operator = scope.declare_local_operator("SkdircolChain", chain)
    operator.inputs, operator.by_step = [label, probabilities, *last_inputs], by_step
    operator.outputs = [scope.declare_local_variable(*output) for output in outputs.items()]
    return operator.outputs


def _convert_chain(scope: Any, operator: Any, container: Any) -> None:
    graph, chain = OnnxGraph(scope, container), operator.raw_operator
    label, probabilities, *_ = map(Value.of, operator.inputs)
    # An earlier step may hide what was not finite, and a classifier that is not ours may let it by.
    sizes = [] if chain.ends_with_ours else _sizes(graph, operator.inputs[2:])
    if not all(variable.is_root for variable in operator.inputs[2:]):
        first = next(iter(scope.operators.values()))
        fills_nan = isinstance(first.raw_operator, SimpleImputer | KNNImputer)
        sizes += _sizes(graph, first.outputs if fills_nan else scope.input_variables)
    if sizes:
        label, probabilities = _withhold(graph, sizes, chain.steps[-1], label, probabilities)
    results = [label, probabilities]
    if chain.threshold is not None:
        least = chain.threshold - (0 if chain.ends_with_ours else _ROUNDING_OF_TIES)
        top = graph.by_row("ReduceMax", probabilities, keepdims=False)
        if float(np.float32(least)) == least:  # it was certified on probabilities rounded so
            top = graph.cast(top, np.float32)
        answers = graph.apply("GreaterOrEqual", top, least, dtype=np.bool_)
        if chain.wrapper._accepted_lengths is not None:
            answers = graph.apply("And", answers, _have_accepted_lengths(graph, operator))
        results.append(answers)
    graph.output(operator.outputs, *results)


def _have_accepted_lengths(graph: OnnxGraph, operator: Any) -> Value:
    """`lengths.have_accepted_lengths` again."""
    chain, by_variable = operator.raw_operator, []
    step, accepted = chain.steps[chain.n_ahead], chain.wrapper._accepted_lengths
    variables = operator.by_step[chain.n_ahead + isinstance(step, Normalizer)]
    dtype = np.float64 if squares_need_float64(accepted) else np.float32
    columns = used_columns(step)
    if columns is not None and len(variables) > 1:  # skl2onnx gives a frame column by column
        variables, columns = [variables[column] for column in columns], None
    for variable in (v for v in variables if not isinstance(v.type, StringTensorType)):
        X = graph.cast(Value.of(variable), dtype)
        if chain.wrapper._zero_row is not None:
            X = graph.apply("Sub", X, chain.wrapper._zero_row)
        if columns is not None:
            X = graph.apply("Gather", X, graph.constant(columns, np.int64), axis=1)
        if isinstance(step, SimpleImputer | KNNImputer):
            is_nan, zero = graph.apply("IsNaN", X, dtype=np.bool_), graph.constant(0, X.dtype)
            X = graph.apply("Where", is_nan, zero, X, dtype=X.dtype)
        by_variable.append(graph.by_row("ReduceSumSquare", X, keepdims=False))
    squares, (low, high, has_zeros) = reduce(partial(graph.apply, "Add"), by_variable), accepted
    compare = partial(graph.apply, dtype=np.bool_)
    is_long = compare("GreaterOrEqual", squares, low**2)
    if has_zeros:
        is_long = compare("Or", is_long, compare("LessOrEqual", squares, 0))
    return compare("And", is_long, compare("LessOrEqual", squares, high**2))


def _read_rows(graph: OnnxGraph, operator: Any) -> Value:
    """Return an operator's input in float32, unless it has more digits than that."""
    model, width = operator.raw_operator, operator.inputs[0].type.shape[-1]
    if len(operator.inputs) > 1:
        raise ValueError(
            f"{type(model).__name__} takes one matrix, and skl2onnx gives it several tensors. It "
            "does so after a clusterer or a classifier, and if its example is a data frame."
        )
    if width not in (None, model.n_features_in_):
        raise ValueError(
            f"{type(model).__name__} was fitted on {model.n_features_in_} columns, and skl2onnx "
            f"gives it {width}. It does so after an imputer that adds or drops columns."
        )
    X = Value.of(operator.inputs[0])
    return X if X.dtype is np.float32 else graph.cast(X, np.float64)


def _sizes(graph: OnnxGraph, variables: list[Any]) -> list[Value]:
    """Return for each matrix of floats a column, which is finite where its rows are."""
    floats = [v for v in variables if isinstance(v.type, FloatTensorType | DoubleTensorType)]
    return [graph.by_row("ReduceL1", Value.of(variable)) for variable in floats]


def _withhold(
    graph: OnnxGraph, sizes: list[Value], classifier: Any, label: Value, probabilities: Value
) -> tuple[Value, Value]:
    """Give no label, and NaN for probabilities, to each row of which a size is not finite."""
    is_finite, *others = (graph.apply("Less", size, math.inf, dtype=np.bool_) for size in sizes)
    for other in others:
        is_finite = graph.apply("And", is_finite, other)
    flat, nothing = is_finite, no_label(classifier)
    if not isinstance(classifier, MultiLabelClassifier):
        flat = graph.apply("Squeeze", is_finite, graph.constant([1], np.int64))
    unlabelled = graph.constant(nothing, np.str_ if isinstance(nothing, str) else np.int64)
    nan = graph.constant(math.nan, probabilities.dtype)
    return (
        graph.apply("Where", flat, label, unlabelled, dtype=unlabelled.dtype),
        graph.apply("Where", is_finite, probabilities, nan, dtype=probabilities.dtype),
    )


def _register(kinds: list[type], shapes: Any, converter: Any, **how: Any) -> None:
    for kind in kinds:
        update_registered_converter(kind, f"Skdircol{kind.__name__}", shapes, converter, **how)


_register(
    [DirectionalCollapseScorer, PCAPlus, PCAPlusPlus], _projection_shapes, _convert_projection
)
_register(
    [FewShotClassifier, MultiLabelClassifier, NearestCentroidCertified, SemiSupervisedClassifier],
    _classifier_shapes,
    _convert_classifier,
    options={"zipmap": [True, False, "columns"], "nocl": [False], "raw_scores": [True, False]},
)
_register(
    [AbstainingClassifier, Chain],
    _classifier_shapes,
    _convert_chain,
    parser=_parse_chain,
    options={"zipmap": [True, False]},
)
