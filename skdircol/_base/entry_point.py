"""What every public function and method does around its own work."""

import inspect
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np

from .._input.indexes import check_index
from ..backends import HOST, Backend, backend_of, get_backend
from ..backends._foreign import is_foreign, like_foreign

F = TypeVar("F", bound=Callable[..., Any])

# The arguments that hold one entry for each row of X.
_BY_ROW = (
    "X", "X_pos", "Z", "Z_pos", "y", "Y", "y1", "y2", "pair_ids", "fold_ids", "batch_ids", "groups",
    "sample_weight",
)  # fmt: skip
_PLAIN = frozenset({np.ndarray, str, int, float, bool, tuple, type(None)})


def entry_point(function: F) -> F:
    """Decorate a public function, method or property that reads rows or computes on arrays.

    The call runs with the right CUDA device current and with torch's autocast off. Pandas
    arguments whose index is in another order than X's are refused. An array result goes back
    to the library of an X that was read on the host, such as JAX.
    """
    names = list(inspect.signature(function).parameters)
    by_row = [name for name in _BY_ROW if name in names]

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        given = dict(zip(names, args, strict=False)) | kwargs
        if len(by_row) > 1:
            check_index(**{name: given[name] for name in by_row if name in given})
        with ExitStack() as stack:
            for backend in reversed(_backends(given)):
                stack.enter_context(backend.active())
            result = function(*args, **kwargs)
        X = given.get("X", given.get("Z", given.get("X_pos")))
        if isinstance(result, np.ndarray) and is_foreign(X):
            return like_foreign(result, X)
        return result

    return cast(F, call)


def _backends(given: dict[str, Any]) -> list[Backend]:
    """Return the backends of a call: the one asked for, then the input's, then the model's."""
    attributes = getattr(given.get("self"), "__dict__", {})
    request: Any = given.get("backend", attributes.get("backend"))
    # CuPy by name means its current device, which is active already.
    is_asked_for = isinstance(request, Backend) or (isinstance(request, str) and request == "torch")
    found = [get_backend(request, given.get("X"))] if is_asked_for else []
    # Only CuPy and torch have a current device or an autocast state, so skip the search without.
    if "cupy" not in sys.modules and "torch" not in sys.modules:
        return found
    for matrix in _matrices([*given.values(), *attributes.values()]):
        backend = backend_of(matrix)
        if backend is not HOST and backend not in found:
            found.append(backend)
    return found


def _matrices(values: Iterable[Any]) -> Iterator[Any]:
    """Yield the matrices among some values and their fields. Labels may be on any device."""
    for value in values:
        if type(value) in _PLAIN:
            continue
        if hasattr(type(value), "__dataclass_fields__"):
            yield from _matrices(getattr(value, "__dict__", {}).values())
        elif getattr(value, "ndim", None) == 2:
            yield value
