from functools import partial

import numpy as np
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from outcomes import host

from skdircol import DirectionalCollapseScorer
from skdircol._classes import cross_traces
from skdircol._classes.moments import AxisSums
from skdircol._data.groups import Residuals, group_means, plan_stacks
from skdircol._data.rows import Rows
from skdircol.testing import class_distributions


@given(class_distributions(noises=["gaussian", "heavy_tailed", "skewed"]), st.integers(0, 2**31))
def test_every_pairwise_value_is_its_definition(backend, distribution, seed):
    X, y = distribution.sample(25, seed)
    kept = np.random.default_rng(seed).permutation(len(y))[10:]
    X, y = X[kept], y[kept]
    scorer = DirectionalCollapseScorer().fit(backend.asarray(X), y)
    for name, expected in reference.class_moments(X, y).items():
        defined, actual = ~np.isnan(expected), host(getattr(scorer.moments_, name))
        np.testing.assert_allclose(
            actual[defined], expected[defined], rtol=1e-7, atol=1e-14, err_msg=name
        )
    directional, total = reference.pairwise_cdnvs(X, y)
    np.testing.assert_allclose(host(scorer.pairwise_directional_cdnv_), directional, rtol=1e-7)
    np.testing.assert_allclose(host(scorer.pairwise_cdnv_), total, rtol=1e-7)


@pytest.mark.parametrize(("tile", "pass_bytes"), [(3, 2**30), (192, 300)])
def test_both_routes_to_the_cross_traces(
    backend, labelled, small_blocks, monkeypatch, tile, pass_bytes
):
    monkeypatch.setattr(cross_traces, "_TILE", tile)
    monkeypatch.setattr(cross_traces, "_PASS_BYTES", pass_bytes)
    X, y = np.tile(labelled[0], (2, 1)), np.tile(labelled[1], 2)
    rows = Rows.of(backend.asarray(X))
    summary = group_means(rows, y, 4)
    residuals = Residuals(rows, y, 4, summary.means)
    expected = reference.class_moments(X, y)
    by_features, norms, _ = cross_traces._through_features(
        residuals, partial(AxisSums, points=summary.means, higher=False)
    )
    for products in by_features, cross_traces._through_rows(residuals):
        np.testing.assert_allclose(
            host(products) / np.outer(summary.counts, summary.counts), expected["cross_traces"]
        )
    np.testing.assert_allclose(host(norms) / summary.counts, expected["variances"])


def test_tiles_that_are_written_in_place():
    rng, y = np.random.default_rng(0), np.arange(12_000) % 2
    X = rng.exponential(size=(len(y), 200)) + y[:, None]
    actual = DirectionalCollapseScorer().fit(X, y).moments_.cross_traces
    np.testing.assert_allclose(actual, reference.class_moments(X, y)["cross_traces"])


@given(st.lists(st.integers(-1, 6), min_size=1, max_size=60), st.integers(1, 20), st.integers(1, 4))
def test_stacks_hold_each_row_once(codes, max_rows, max_groups):
    codes = np.array(codes)
    plan = plan_stacks(codes, max_rows, max_groups)
    assert sorted(row for _, index in plan for row in index.ravel()) == list(
        np.flatnonzero(codes >= 0)
    )
    for groups, index in plan:
        assert np.all(codes[index] == groups[:, None])
        assert index.size <= max_rows
        assert len(set(groups)) == len(groups) <= max_groups
