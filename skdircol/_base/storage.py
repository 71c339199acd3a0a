"""How estimators and results are pickled.

A pickle names no private module, so files can move. A public class is stored under its public
name. A private record inside an estimator is stored as a dict of its fields, with its class name
under ``"_record"``, so it can also gain a field that has a default.
"""

import copy
import copyreg
import dataclasses
import inspect
from types import ModuleType
from typing import Any, Self

from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Bunch

from .._blocks.records import STORED_RECORDS
from ..backends import HOST
from .estimators import swap_in
from .migrations import Format1Record, from_format_3, resolve_format_1_names

FORMAT_VERSION = 4
_PUBLIC_CLASSES: dict[str, type] = {}


class StoredEstimator(BaseEstimator):
    """An estimator that pickles in the current format, and loads from every earlier one."""

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        # The state for partial_fit holds training rows, so only resumable=True saves it.
        if state.get("_state") is not None and "resumable" in state:
            state["_state"] = state["_state"].for_saving(state["resumable"] in (True,))
        plain = {name: _to_plain(value) for name, value in state.items()}
        return {**plain, "_format_version": FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        version = state.pop("_format_version")
        if version > FORMAT_VERSION:
            raise ValueError(
                f"This {type(self).__name__} was stored in format {version}, and this skdircol "
                f"reads formats up to {FORMAT_VERSION}. Upgrade skdircol to load it."
            )
        if version == 1:
            # It also stored the centroid rule, which is now worked out from the class means.
            state = {name: _to_plain(value) for name, value in state.items() if name != "_rule"}
        if version <= 3:
            state = from_format_3(state, is_classifier=isinstance(self, ClassifierMixin))
        restored = {name: _from_plain(value) for name, value in state.items()}
        super().__setstate__({**_parameter_defaults(type(self)), **restored})

    # A copy stays in memory, so it keeps what a saved model leaves out.
    def __copy__(self) -> Self:
        return swap_in(object.__new__(type(self)), self.__dict__)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return swap_in(object.__new__(type(self)), copy.deepcopy(self.__dict__, memo))


def store_by_public_name(*modules: ModuleType) -> None:
    """Make the classes that these modules export pickle by name, and not by their file."""
    for module in modules:
        for name in module.__all__:
            exported = getattr(module, name)
            if isinstance(exported, type):
                _PUBLIC_CLASSES[name] = exported
                if "__reduce__" not in vars(exported):
                    copyreg.pickle(exported, _reduce)
    resolve_format_1_names(_PUBLIC_CLASSES)


def _new_instance(name: str) -> object:
    """Return a blank instance of a public class, or `HOST`. Pickles call this by its name."""
    return HOST if name == "HOST" else object.__new__(_PUBLIC_CLASSES[name])


_new_instance.__module__ = "skdircol"


def _reduce(instance: Any) -> tuple[Any, ...]:
    # HOST is compared by identity, so a worker process must get its own HOST and not a copy.
    if instance is HOST:
        return _new_instance, ("HOST",)
    return _new_instance, (type(instance).__name__,), instance.__getstate__()


def _to_plain(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(_to_plain, value))
    kind = type(value).__name__
    if isinstance(value, Bunch):
        return {"_record": "Bunch", **value}
    if isinstance(value, Format1Record):
        fields = vars(value)
    elif dataclasses.is_dataclass(value) and STORED_RECORDS.get(kind) is type(value):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    else:
        return value
    return {"_record": kind, **{name: _to_plain(field) for name, field in fields.items()}}


def _from_plain(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(_from_plain, value))
    if type(value) is not dict or "_record" not in value:
        return value
    fields = {name: _from_plain(field) for name, field in value.items() if name != "_record"}
    return (Bunch if value["_record"] == "Bunch" else STORED_RECORDS[value["_record"]])(**fields)


def _parameter_defaults(kind: type) -> dict[str, Any]:
    """Return the defaults of a class and of its bases, for models stored before a parameter."""
    defaults: dict[str, Any] = {}
    # A user's subclass inherits the methods that read a parameter, even if it does not list it.
    for base in reversed(kind.__mro__):
        if issubclass(base, StoredEstimator) and "__init__" in vars(base):
            for name, parameter in inspect.signature(vars(base)["__init__"]).parameters.items():
                if parameter.default is not parameter.empty:
                    defaults[name] = parameter.default
    return defaults
