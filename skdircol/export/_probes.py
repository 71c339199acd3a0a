"""Rows to compare a model with its export on, if the user gives none.

They are drawn about what the last step has learnt, and taken back through the earlier steps. So
they lie where real rows do, as far as the steps can tell.
"""

from typing import Any

import numpy as np

from .._kernel.kernel import KernelRule
from ..backends import HOST, HostArray, move
from ._chain import OUR_CLASSIFIERS, Chain

# Of very wide rows there are fewer, to fit in memory.
_N_PROBES, _LEAST_PROBES, _MOST_VALUES = 600, 20, 2**24
# The attributes in which estimators keep points among their rows.
_ANCHORS = (
    "centroids_", "means_", "theta_", "support_vectors_", "cluster_centers_", "quantiles_", "mean_",
    "center_", "statistics_",
)  # fmt: skip


def probes(chain: Chain) -> HostArray:
    """Return float64 rows that float32 holds exactly."""
    rng, rows = np.random.default_rng(0), None
    for step in reversed(chain.steps):
        if hasattr(step, "n_features_in_"):
            rows = _input_for(step, rows, rng)
    assert rows is not None  # the chain has a reader
    if chain.fills_nan:
        rows[::10][rng.random(rows[::10].shape) < 0.1] = np.nan
    return rows.astype(np.float32).astype(np.float64)


def _input_for(step: Any, output: HostArray | None, rng: np.random.Generator) -> HostArray:
    """Return rows that a step turns into about the given ones, or else rows like its own."""
    width = int(step.n_features_in_)
    if output is not None and not hasattr(step, "statistics_"):  # an imputer changes no value
        try:
            output = _inverted(step, output)
        except Exception:  # it has no inverse, or none for these rows
            output = output if _anchors(step, width) is None else None
    if output is not None and output.shape[1] == width:
        return output
    return _rows_about(step, width, rng)


def _inverted(step: Any, output: HostArray) -> HostArray:
    """Invert the rows. If enough lie in the step's range, so that they come back, keep those."""
    rows = np.array(move(step.inverse_transform(output), HOST), np.float64)
    is_finite = np.isfinite(rows.astype(np.float32)).all(axis=1)
    rows, output = rows[is_finite], output[is_finite]
    again = move(step.transform(rows.astype(np.float32).astype(np.float64)), HOST)
    comes_back = np.abs(again - output).max(axis=1) <= 1e-3 * np.abs(output).max(axis=1)
    return rows[comes_back] if comes_back.sum() >= _N_PROBES // 10 else rows


def _rows_about(step: Any, width: int, rng: np.random.Generator) -> HostArray:
    """Mix two of a step's anchors and add noise: of their spread, or else of many sizes."""
    anchors = _anchors(step, width)
    anchors = np.zeros((1, width)) if anchors is None else anchors
    n = min(_N_PROBES, max(_MOST_VALUES // width, _LEAST_PROBES))
    picks = rng.integers(len(anchors), size=n)
    first, second = anchors[picks], anchors[picks - 1]
    spread, decades = np.sqrt(anchors.var(axis=0).mean()), rng.uniform(-1, 0.5, (n, 1))
    sizes = spread * 10**decades if spread > 0 else 10 ** (3 * decades + 0.5)
    sizes[::3] *= spread == 0  # noise may swamp a thin class, and saturate its probabilities
    noise = sizes * rng.standard_normal((n, width))
    return np.asarray(first + rng.random((n, 1)) * (second - first) + noise)


def _anchors(step: Any, width: int) -> HostArray | None:
    if isinstance(step, OUR_CLASSIFIERS) and isinstance(step._state.rule, KernelRule):
        kernel = step._state.rule.kernel
        columns = np.arange(width) if kernel.columns is None else kernel.columns
        signs, anchors = np.outer([-1, 1], np.resize([1, -1], len(columns))), np.zeros((2, width))
        origin = move(kernel.origin, HOST, np.float64)[: len(columns)]
        anchors[:, columns] = origin + signs * kernel.scale / len(columns) ** 0.5
        return anchors
    for name in _ANCHORS:
        points = move(getattr(step, name, None), HOST)
        if points.dtype.kind in "iuf" and points.shape[-1:] == (width,):
            return np.asarray(np.nan_to_num(points.reshape(-1, width)), np.float64)
    return None
