"""Finishing a centroid classifier that was stored in format 1, 2 or 3.

Those left the moments after a batch, and the calibration, to be worked out on first use. To give
the old results, that is done here as each release did it.
"""

from dataclasses import replace

import numpy as np

from .._bounds.debias import unbiased_moments, within_range
from .._calibration.temperature import LeftOutScores
from .._classes.state import ClassState
from .._dependence.fingerprints import Fingerprints
from ..backends import HOST, backend_of, move
from .centroid_state import CentroidState


def as_released(state: CentroidState, version: int) -> CentroidState:
    backend = backend_of(state.summary.means)
    if version == 1 and state.debias and state.moments is None and state.sketch is not None:
        # It let a corrected variance fall to 0, as the floor does for classes of infinite size.
        plain = ClassState.with_moments(replace(state, debias=False), backend).moments
        assert plain is not None
        no_floor = backend.asarray(np.full(len(state.classes), np.inf))
        return replace(state, moments=within_range(unbiased_moments(plain, state.counts), no_floor))
    # Every row counted as independent, which the method of the base class still takes them to be.
    state = ClassState.with_moments(state, backend).with_moments(backend)
    if state.sample is None:
        return state
    if state.fingerprints is None:
        # A release that held more rows than its sample could recognise only those.
        assert isinstance(state.remembered, Fingerprints)
        share = len(state.sample.codes) / int(state.sample.n_seen.sum())
        of_sample = replace(state.remembered, n_rows=state.n_rows, hashed=share)
        state = replace(state, fingerprints=of_sample)
    if state.calibration is not None:
        return state
    # An id for each row says that there are no clusters.
    left_out = state.left_out_of_sample(np.arange(len(state.sampled_rows.codes)))
    left_out = left_out if version == 3 else _left_out_in_format_2(state)
    return replace(state, calibration=state.calibration_of_sample(left_out))


def _left_out_in_format_2(state: CentroidState) -> LeftOutScores:
    """Merge exact copies only, cap no weight, and take no class for uncalibrated."""
    rows = state.sampled_rows
    cells = np.column_stack([rows.codes, move(rows.table.data, HOST)])
    _, distinct, copies = np.unique(cells, axis=0, return_index=True, return_inverse=True)
    weights, codes = np.bincount(copies.ravel(), rows.weights), rows.codes[distinct]
    shares = weights / state.counts[codes]
    weights, shares = weights * (shares < 0.999), shares * (shares < 0.999)
    codes = (np.cumsum(state.counts > 0) - 1)[codes]
    scores, own = state.rule.on_host(rows.table.select(distinct)), (np.arange(len(codes)), codes)
    distances, totals = -scores[own] / (1 - shares) ** 2, np.bincount(codes, weights)
    variances = np.bincount(codes, weights * distances * (1 - shares)) / np.where(totals, totals, 1)
    scores[own] = variances[codes] * shares**2 / (1 - shares) - distances
    return LeftOutScores(scores, codes, weights, np.zeros(scores.shape[1], bool), 0.0)
