"""The stored format of estimators, and its migrations.

Format 2 names only public classes. A private record inside an estimator is stored as a dict of
its fields, with its class name under ``"_record"``. So files can move, and a record can gain a
field that has a default. Format 1 named private classes by module; those names resolve here.
"""

from __future__ import annotations

import dataclasses
import inspect
import sys
from types import ModuleType
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.utils import Bunch

from .._blocks.records import STORED_RECORDS
from .estimators import keeps_resume_state

FORMAT_VERSION = 2

# The modules that format 1 names, and the classes in each.
_FORMAT_1_NAMES = {
    "_estimators.class_state": ["ClassState"],
    "_estimators.collapse_scorer": ["DirectionalCollapseScorer"],
    "_estimators.nearest_centroid": ["NearestCentroidCertified"],
    "_estimators.pair_state": ["Origin", "PairState"],
    "_estimators.pca_plus": ["PCAPlus"],
    "_estimators.pca_plus_plus": ["PCAPlusPlus"],
    "_math.centroid_rule": ["CentroidRule"],
    "_moments.class_moments": ["ClassMoments"],
    "_moments.group_means": ["GroupMeans"],
    "_moments.sketch": ["GroupSketch"],
    "_moments.view_moments": ["GroupFolds", "ViewMoments"],
    "backends._base": ["Backend"],
    "backends._cupy": ["CupyBackend"],
    "backends._numpy": ["NumpyBackend"],
    "backends._torch": ["TorchBackend"],
    "datasets._classes": ["ClassDistribution"],
    "fewshot._certificates": ["Certificate"],
    "fewshot._episodes": ["FewShotSplit"],
    "fewshot._forecast": ["Forecast"],
    "fewshot._measure": ["FewShotError"],
    "metrics._decomposition": ["VarianceDecomposition"],
    "metrics._interference": ["TaskInterference"],
    "metrics._table": ["ResultTable"],
}


class StoredEstimator(BaseEstimator):
    """An estimator that pickles in the current format, and loads from every earlier one."""

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        # `resumable` may have been switched off since the fit.
        if (fitted := state.get("_state")) is not None and (
            not keeps_resume_state(state.get("resumable", True))
            or getattr(fitted, "sample_is_temporary", False)
        ):
            state["_state"] = fitted.without_resume_state()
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
            state = _from_format_1(state)
        restored = {name: _from_plain(value) for name, value in state.items()}
        super().__setstate__({**_parameter_defaults(type(self)), **restored})


def publish_classes(*modules: ModuleType) -> None:
    """Make pickle name each exported class by its public module, and resolve format 1's names."""
    public: dict[str, type] = {}
    for module in modules:
        for name in module.__all__:
            if isinstance(exported := getattr(module, name), type):
                exported.__module__, public[name] = module.__name__, exported
    for path, names in _FORMAT_1_NAMES.items():
        # pickle looks in sys.modules, for each level of the name, before it looks for a file.
        for level in path.split(".")[0], path:
            name = f"skdircol.{level}"
            old_module = sys.modules.setdefault(name, ModuleType(name))
        for name in names:
            setattr(old_module, name, public.get(name) or type(name, (_Format1Record,), {}))


class _Format1Record:
    """Receives the fields of a private record from a format 1 pickle."""


def _from_format_1(state: dict[str, Any]) -> dict[str, Any]:
    # The centroid rule is now worked out from the class means when it is needed.
    return {name: _to_plain(value) for name, value in state.items() if name != "_rule"}


def _to_plain(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(_to_plain, value))
    kind = type(value).__name__
    if isinstance(value, Bunch):
        return {"_record": "Bunch", **value}
    if isinstance(value, _Format1Record):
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
