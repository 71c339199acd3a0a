"""Reading scalar arguments and seeds, for the formulas and the estimators alike."""

import math
import reprlib
from collections.abc import Collection, Mapping, Sequence
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np

from ..backends import HOST, Array, HostArray, backend_of, move
from .per_class import in_label_order

Shots: TypeAlias = float | Sequence[float] | Mapping[Any, float] | HostArray
Seed: TypeAlias = int | np.random.Generator | np.random.RandomState | None


def check_count(name: str, value: Any, minimum: int = 1, also: Collection[Any] = ()) -> None:
    """Accept an integer of at least ``minimum``, or one of ``also``."""
    is_integer = isinstance(value, Integral) and not isinstance(value, bool)
    if not (is_integer and value >= minimum) and not _is_among(value, also):
        _refuse(name, value, f"an integer of at least {minimum}", also)


def check_number(
    name: str, value: Any, *, positive: bool = False, also: Collection[Any] = ()
) -> None:
    """Accept a finite number that is not negative, or one of ``also``."""
    valid = _is_number(value) and 0 <= value < math.inf and (value > 0 or not positive)
    if not valid and not _is_among(value, also):
        _refuse(name, value, f"a finite number {'above' if positive else 'of at least'} 0", also)


def check_fraction(name: str, value: Any, *, optional: bool = False) -> None:
    if not (_is_number(value) and 0 < value < 1) and not (optional and value is None):
        _refuse(name, value, "a number strictly between 0 and 1", ())


def check_option(name: str, value: Any, options: Collection[Any]) -> None:
    if not _is_among(value, options):
        _refuse(name, value, f"one of {', '.join(map(repr, options))}", ())


def check_flag(name: str, value: Any, also: Collection[Any] = ()) -> None:
    if not isinstance(value, bool | np.bool_) and not _is_among(value, also):
        _refuse(name, value, "True or False", also)


def check_n_ways(n_ways: Any, n_classes: int) -> int:
    """Return the number of classes in a task; None is all of them."""
    check_count("n_ways", n_ways, 2, also=[None])
    if n_ways is not None and n_ways > n_classes:
        raise ValueError(f"n_ways={n_ways} is more than the {n_classes} classes.")
    return n_classes if n_ways is None else int(n_ways)


def inverse_shots(n_shots: Shots, per_class: Array) -> Array:
    """Return one over the shots of each class, as an array like ``per_class``."""
    shots, n_classes = move(in_label_order(n_shots), HOST), per_class.shape[0]
    if (
        shots.dtype.kind not in "iuf"
        or shots.shape not in ((), (n_classes,))
        or not np.all((shots >= 1) & (shots == np.floor(shots)))
    ):
        wanted = f"a whole number of at least 1, math.inf, or one for each of {n_classes} classes"
        _refuse("n_shots", n_shots, wanted, ())
    return backend_of(per_class).asarray(np.ones(n_classes) / shots, per_class.dtype)


def brief(value: Any) -> str:
    """Show an argument in a message, cut short if it has a value for each of many classes."""
    return reprlib.repr(value.tolist() if isinstance(value, np.ndarray) else value)


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _is_among(value: Any, options: Collection[Any]) -> bool:
    return (value is None or isinstance(value, str)) and value in options


def _refuse(name: str, value: Any, wanted: str, also: Collection[Any]) -> None:
    others = "".join(f" or {option!r}" for option in also)
    raise ValueError(f"{name} must be {wanted}{others}; got {brief(value)}.")


def read_seed(random_state: Seed, *stream: int) -> np.random.Generator:
    """Return a generator; with an integer seed, each ``stream`` gets an independent one."""
    if isinstance(random_state, np.random.Generator):
        return random_state
    if isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(random_state.randint(2**31, size=4))
    check_count("random_state", random_state, 0, also=[None])
    return np.random.default_rng(None if random_state is None else [random_state, *stream])


def fixed_seed(random_state: Seed) -> int:
    """Return a seed that gives every call the same draws, which a generator would not."""
    if isinstance(random_state, int | np.integer):
        check_count("random_state", random_state, 0, also=[None])
        return int(random_state)
    return int(read_seed(random_state).integers(2**63))
