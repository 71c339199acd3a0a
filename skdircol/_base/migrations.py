"""From what earlier releases stored to the current format. Records are plain dicts here."""

import sys
from types import ModuleType
from typing import Any

import numpy as np

from .._input.per_class import snapshot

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
_SPREAD_CASES = {
    (): "NoMoments",
    ("moments",): "FinalMoments",
    ("sketch",): "PendingMoments",
    ("moments", "sketch"): "ResumableMoments",
}


class Format1Record:
    """Receives the fields of a private record from a format 1 pickle."""


def resolve_format_1_names(public_classes: dict[str, type]) -> None:
    """Let pickle find the modules that format 1 names, most of which are no longer files."""
    for path, names in _FORMAT_1_NAMES.items():
        # pickle looks in sys.modules, for each level of the name, before it looks for a file.
        for level in path.split(".")[0], path:
            module = sys.modules.setdefault(f"skdircol.{level}", ModuleType(f"skdircol.{level}"))
        for name in names:
            setattr(module, name, public_classes.get(name) or type(name, (Format1Record,), {}))


def from_format_2(attributes: dict[str, Any], *, is_classifier: bool) -> dict[str, Any]:
    """Add what classifiers keep now, and give a class state its cases.

    Up to format 2 that had one field for each case, None if unused.
    """
    old = _with_exact_fingerprints(attributes.get("_state"))
    if is_classifier and old is not None:
        attributes = {**attributes, "_fitted_priors": snapshot(attributes.get("priors", "uniform"))}
    if isinstance(old, dict) and old["_record"] == "KernelState":
        return {**attributes, "_state": {**old, "n_rows": int(old["counts"].sum())}}
    if not isinstance(old, dict) or old["_record"] != "ClassState":
        return attributes
    new = {name: old[name] for name in ("classes", "summary", "rounding", "debias", "declared")}
    new["n_rows"] = old.get("n_rows") or int(old["summary"]["counts"].sum())
    kept = {name: old[name] for name in ("moments", "sketch") if old[name] is not None}
    new["spread"] = {"_record": _SPREAD_CASES[tuple(kept)], **kept}
    if is_classifier:
        new |= {"priors": old.get("priors"), "calibrator": _calibrator(old)}
    new["_record"] = "CentroidState" if is_classifier else "ClassState"
    return {**attributes, "_state": new}


def _with_exact_fingerprints(value: Any) -> Any:
    """Make a record of each calibration's fingerprints, which were a bare array."""
    if not isinstance(value, dict):
        return value
    if value.get("_record") == "Calibration":
        fingerprints = {"_record": "ExactFingerprints", "hashes": value["fingerprints"]}
        return {**value, "fingerprints": fingerprints}
    return {name: _with_exact_fingerprints(field) for name, field in value.items()}


def _calibrator(old: dict[str, Any]) -> dict[str, Any]:
    sample, calibration = old.get("sample"), old.get("calibration")
    if sample is None and calibration is None:
        return {"_record": "NoCalibration"}
    if sample is None:
        return {"_record": "FixedCalibration", "calibration": calibration}
    rows = {"_record": "SampledRows", "sample": sample, "has_queries": old["conditional"]}
    if calibration is None:
        return rows
    # A class whose rows all came after the calibration was fixed is not covered by it.
    counts = old["summary"]["counts"]
    in_use = 1.0 * (counts > 0) if old["priors"] is None else old["priors"] * (counts > 0)
    uncovered = float(np.average(counts == sample["n_seen"], weights=in_use))
    shares = uncovered + (1 - uncovered) * calibration["shares"]
    return {**rows, "earlier": {**calibration, "shares": shares, "is_carried_over": uncovered > 0}}
