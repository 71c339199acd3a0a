"""Adding operators and constants to the graph that skl2onnx is building."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from skl2onnx.common.data_types import guess_numpy_type

from ..backends import HOST, Array, move

# From this opset on, a reduction takes its axes as an input, and not as an attribute.
_AXES_AS_INPUT = 18
_OLDEST_OPSET = 13


@dataclass(frozen=True)
class Value:
    """A tensor of the graph, by name."""

    name: str
    dtype: Any

    @classmethod
    def of(cls, variable: Any) -> "Value":
        return cls(variable.full_name, guess_numpy_type(variable.type))


@dataclass(frozen=True)
class OnnxGraph:
    """skl2onnx's ``scope`` hands out names, and its ``container`` collects the operators."""

    scope: Any
    container: Any

    def __post_init__(self) -> None:
        if self.container.target_opset < _OLDEST_OPSET:
            raise ValueError(f"skdircol's estimators need target_opset={_OLDEST_OPSET} or later.")

    def apply(self, operator: str, *inputs: Any, dtype: Any = None, **attributes: Any) -> Value:
        """Add an operator. Numbers and arrays become constants of the first input's dtype.

        The result has that dtype too, unless ``dtype`` says otherwise.
        """
        first = inputs[0].dtype
        names = [(x if isinstance(x, Value) else self.constant(x, first)).name for x in inputs]
        result = Value(self.scope.get_unique_variable_name(operator.lower()), dtype or first)
        self.container.add_node(operator, names, result.name, name=result.name, **attributes)
        return result

    def constant(self, values: Array, dtype: Any) -> Value:
        name = self.scope.get_unique_variable_name("constant")
        if dtype is np.str_:
            texts = [text.encode() for text in np.ravel(values).tolist()]
            self.container.add_initializer(name, TensorProto.STRING, np.shape(values), texts)
        else:
            tensor = numpy_helper.from_array(np.asarray(move(values, HOST), dtype))
            self.container.add_initializer(name, tensor.data_type, tensor.dims, tensor)
        return Value(name, dtype)

    def cast(self, x: Value, dtype: Any) -> Value:
        if x.dtype is dtype:
            return x
        to = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return self.apply("Cast", x, dtype=dtype, to=to)

    def by_row(self, reduction: str, x: Value, *, keepdims: bool = True) -> Value:
        """Reduce each row of a matrix."""
        if self.container.target_opset >= _AXES_AS_INPUT:
            return self.apply(reduction, x, self.constant([1], np.int64), keepdims=int(keepdims))
        return self.apply(reduction, x, axes=[1], keepdims=int(keepdims))

    def output(self, variables: list[Any], *values: Value) -> None:
        """Give values the names and the dtypes of an operator's outputs."""
        for variable, value in zip(variables, values, strict=True):
            result = self.cast(value, Value.of(variable).dtype)
            self.container.add_node("Identity", result.name, variable.full_name)
