"""Running an exported model beside the Python one. skl2onnx converts some fitted steps wrongly."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.base import is_classifier
from sklearn.utils.validation import validate_data

from .._base.any_classifier import class_scores, transformed
from .._input.labels import positions_in
from .._input.matrix import feature_source, read_matrix
from ..backends import HOST, HostArray, Mask, move
from ._chain import SUREST_IN_FLOAT32, Chain
from ._probes import probes

_MOST_ROWS, _MOST_VALUES, _BATCH_ROWS = 5000, 2**24, 200
# Rounding may give so large a share of the rows another result, and move outputs so far on average.
_MOST_CHANGED, _MOST_MOVED = 0.005, 0.002
# Probabilities within this of each other, or of the threshold, may fall either way in float32.
_TIE = 1e-5


def rows_to_compare(chain: Chain, X: Any) -> HostArray:
    """Return evenly spaced rows of X on the host, or probes if it is None."""
    if X is None:
        with _quietly():
            return probes(chain)
    table = read_matrix(X, for_fit=False)
    with _quietly():  # columns need no names, but any that they have must be the fitted ones
        validate_data(chain.reader, feature_source(X, table), skip_check_array=True, reset=False)
    n_rows = min(table.shape[0], _MOST_ROWS, max(_MOST_VALUES // table.shape[1], 20))
    rows = move(table.take(np.linspace(0, table.shape[0] - 1, n_rows, dtype=np.intp)), HOST)
    # The file gives no result for other rows, whatever the model does.
    is_served = (~np.isinf(rows) if chain.fills_nan else np.isfinite(rows)).all(axis=1)
    if not is_served.any():
        raise ValueError("Every row of X has NaN or infinity, so there is none to compare on.")
    return np.asarray(rows[is_served])


def python_outputs(chain: Chain, rows: HostArray) -> dict[str, HostArray]:
    """Return what the file should give, by the names of a classifier's outputs, or as "values"."""
    last, outputs = chain.steps[-1], {}
    with _quietly():
        seen = transformed(chain.steps[:-1], rows)
        if not is_classifier(last):
            values = last.transform(seen) if hasattr(last, "transform") else last.predict(seen)
            return {
                "values": values.toarray() if scipy.sparse.issparse(values) else move(values, HOST)
            }
        outputs["label"] = move(last.predict(seen), HOST)
        if outputs["label"].ndim > 1 and not chain.ends_with_ours:
            raise ValueError(
                f"{type(last).__name__} gives several labels a row, and cannot be exported. Use "
                "MultiLabelClassifier, or export one classifier for each column of y."
            )
        if hasattr(last, "predict_proba"):
            outputs["probabilities"] = class_scores(last, seen)
        if chain.wrapper is not None:
            outputs["answers"] = chain.wrapper.answers(
                transformed(chain.steps[: chain.n_ahead], rows)
            )
    return outputs


def require_rankable(chain: Chain, probabilities: HostArray | None) -> None:
    """Refuse a threshold too near 1 for float32, unless no row is just below it, as in a forest."""
    if chain.needs_float64 and not chain.ends_with_ours:
        assert chain.threshold is not None
        best = np.zeros(0) if probabilities is None else probabilities.max(axis=1)
        below = best[best < chain.threshold]
        if len(below) == 0 or below.max() > SUREST_IN_FLOAT32:
            raise ValueError(
                f"The threshold is {chain.threshold}, and ONNX gives the probabilities of "
                f"{type(chain.steps[-1]).__name__} in float32, so it may answer rows that the "
                "certificate does not cover. Regularise it more, or use one of skdircol's."
            )


def require_agreement(
    chain: Chain, file: bytes, rows: HostArray, expected: dict[str, HostArray], on_probes: bool
) -> None:
    """Refuse a file that cannot run, or whose outputs differ by more than rounding."""
    try:
        found = _run(file, rows)
    except Exception as error:  # ONNX Runtime's errors share no other base
        problem = "cannot run (" + str(error).split("\n")[0] + ")"
    else:
        differences = _differences(chain, expected, found)
        if not differences:
            return
        where = "synthetic rows" if on_probes else "rows of X"
        problem = f"disagrees with the model on {len(rows):,} {where}: {', and '.join(differences)}"
    advice = " To judge by real rows, pass them as X." if on_probes else ""
    raise ValueError(
        f"The export of [{chain.names}] {problem}. Either skl2onnx converts a step wrongly, such "
        "as an imputer that dropped a column, or float32 is too coarse for it, as for whitening a "
        f"constant column. Replace that step, or run it outside the exported model.{advice}"
    )


def _run(file: bytes, rows: HostArray) -> dict[str, HostArray]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    session = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])
    with np.errstate(over="ignore"):
        batches = np.array_split(rows.astype(np.float32), 1 + len(rows) // _BATCH_ROWS)
    by_output = zip(*(session.run(None, {"X": batch}) for batch in batches), strict=True)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, map(np.concatenate, by_output), strict=True))


def _differences(
    chain: Chain, expected: dict[str, HostArray], found: dict[str, HostArray]
) -> list[str]:
    """Say in words each way in which the outputs differ too much."""
    if "values" in expected:
        # A clusterer's labels come before its distances.
        values = list(found.values())[-1 if hasattr(chain.steps[-1], "transform") else 0]
        moved = _mean_change(expected["values"], values, relative=True)
        return [f"outputs differ by {moved:.1%} on average"] if moved > _MOST_MOVED else []
    differences, is_tied = [], np.zeros(len(found["label"]), bool)
    if "probabilities" in expected:
        moved = _mean_change(expected["probabilities"], found["probabilities"], relative=False)
        if moved > _MOST_MOVED:
            differences.append(f"probabilities differ by {moved:.3f} on average")
        best_two = np.sort(expected["probabilities"], axis=1)[:, -2:]
        is_tied = np.ptp(best_two, axis=1) < _TIE
    if expected["label"].ndim == 2:
        return differences + _changed(expected["label"] != found["label"], "of the tags differ")
    classes = move(chain.steps[-1].classes_, HOST)
    is_changed = positions_in(classes, expected["label"]) != positions_in(classes, found["label"])
    differences += _changed(is_changed & ~is_tied, "get another label")
    if "answers" in expected:
        threshold = chain.threshold or 0.0
        is_clear = np.abs(best_two[:, -1] - threshold) > min(_TIE, abs(1 - threshold) / 100 or 1)
        is_changed = expected["answers"] != found["answers"]
        differences += _changed(is_changed & is_clear, "are answered by only one of them")
    return differences


def _changed(is_changed: Mask, what: str) -> list[str]:
    return [f"{is_changed.mean():.1%} {what}"] if is_changed.mean() > _MOST_CHANGED else []


def _mean_change(expected: HostArray, found: HostArray, *, relative: bool) -> float:
    """Return the mean of each row's largest change, at most 1; ``relative`` to its size."""
    if expected.size != found.size:
        return 1.0
    expected, found = (A.astype(float).reshape(len(expected), -1) for A in (expected, found))
    with np.errstate(all="ignore"):
        is_same = (expected == found) | (np.isnan(expected) & np.isnan(found))
        changes = np.where(is_same, 0, np.abs(expected - found)).max(axis=1)
        if relative:
            sizes = np.abs(np.nan_to_num(expected)).max(axis=1)
            changes /= sizes + np.median(sizes) + np.finfo(float).tiny
    return float(np.fmin(changes, 1).mean())


@contextmanager
def _quietly() -> Iterator[None]:
    """Rows without column names, or of unusual length, draw warnings that are not the user's."""
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        yield
