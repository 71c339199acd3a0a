"""From what earlier releases stored to the current format. Records are plain dicts here."""

import sys
from types import ModuleType
from typing import Any

import numpy as np

from .._dependence.fingerprints import shortened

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


def from_format_3(attributes: dict[str, Any], *, is_classifier: bool) -> dict[str, Any]:
    """Upgrade any format up to 3. A model that was stored with its state goes on saving it."""
    attributes = {name: _renewed(value) for name, value in attributes.items()}
    attributes.pop("_fitted_priors", None)
    state = attributes.get("_state") or {"_record": None}
    if state["_record"] == "KernelState":
        n_rows = state.pop("n_rows", int(state["counts"].sum()))
        state["fingerprints"] = _fingerprints(state["calibrated"].pop("fingerprints"), n_rows)
    elif state["_record"] in ("ClassState", "CentroidState"):
        state = attributes["_state"] = _class_state(state, is_classifier)
    if places := attributes.get("_labelled"):
        places["fingerprints"] = _fingerprints(places["fingerprints"], len(places["positions"]))
    if state["_record"] == "PairState" or state.get("sketch") or state.get("sample"):
        attributes["resumable"] = True
    return attributes


def _renewed(value: Any) -> Any:
    """Upgrade the small records, wherever they are."""
    if not isinstance(value, dict) or "_record" not in value:
        return value
    if value["_record"] == "Origin":
        return value["point"]
    record = {name: _renewed(field) for name, field in value.items()}
    if record["_record"] == "Calibration":
        record.pop("is_clumped", None)
        record.pop("is_carried_over", None)
    return record


def _fingerprints(old: Any, n_rows: int) -> dict[str, Any] | None:
    """They were part of the calibration, and of a few hundred of the rows."""
    if old is None:
        return None
    if isinstance(old, np.ndarray):  # format 2
        return {"_record": "ExactFingerprints", "hashes": old, "n_rows": n_rows}
    hashes = old["hashes"][0]  # of the first of four grids
    hashed = min(len(hashes) / n_rows, 1.0)
    return {**old, "hashes": np.unique(shortened(hashes)), "n_rows": n_rows, "hashed": hashed}


def _class_state(old: dict[str, Any], is_classifier: bool) -> dict[str, Any]:
    # Format 3 had the moments and the calibration in records of their own.
    old = {**old, **old.get("spread", {}), **old.get("calibrator", {})}
    names = ["classes", "summary", "rounding", "debias", "declared", "moments", "sketch"]
    new = {name: old.get(name) for name in names}
    # Every row counted as independent, and a weight as that many rows.
    counts = old["summary"]["counts"]
    n_rows = old.get("n_rows") or int(counts.sum())
    new |= {"squares": counts, "n_rows": n_rows}
    if not is_classifier:
        return {**new, "_record": "ClassState"}
    new |= {
        name: old.get(name) for name in ("priors", "listed", "calibration", "sample", "earlier")
    }
    # A sample gives more fingerprints, unless it is of later batches alone.
    hashed = [old[name].pop("fingerprints") for name in ("earlier", "calibration") if new[name]]
    if hashed and not (new["sample"] and new["sample"]["n_seen"].sum() == n_rows):
        new["fingerprints"] = _fingerprints(hashed[0], n_rows)
    new["has_queries"] = bool(new["sample"] and (old.get("has_queries") or old.get("conditional")))
    if new["sample"] and new["calibration"]:
        # In format 2, a class whose rows all came after the calibration is not covered by it.
        in_use = (counts > 0) * (1.0 if new["priors"] is None else new["priors"])
        uncovered = float(np.average(counts == new["sample"]["n_seen"], weights=in_use))
        shares = uncovered + (1 - uncovered) * new["calibration"]["shares"]
        new |= {"earlier": {**new["calibration"], "shares": shares}, "calibration": None}
    return {**new, "_record": "CentroidState"}
