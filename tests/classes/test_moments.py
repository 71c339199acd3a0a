from functools import partial

import numpy as np
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from outcomes import host

from skdircol import DirectionalCollapseScorer, NearestCentroidCertified
from skdircol._blocks.groups import Residuals, can_read_in_order, group_means, plan_stacks
from skdircol._blocks.rows import Rows
from skdircol._classes import cross_traces
from skdircol._classes.moments import AxisSums
from skdircol.metrics import cdnv, directional_cdnv
from skdircol.testing import class_distributions


@given(class_distributions(noises=["gaussian", "heavy_tailed", "skewed"]), st.integers(0, 2**31))
def test_every_pairwise_value_is_its_definition(backend, distribution, seed):
    X, y = distribution.sample(25, seed)
    kept = np.random.default_rng(seed).permutation(len(y))[10:]
    X, y = X[kept], y[kept]
    scorer = DirectionalCollapseScorer(debias=False).fit(backend.asarray(X), y)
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
    actual = DirectionalCollapseScorer(debias=False).fit(X, y).moments_.cross_traces
    np.testing.assert_allclose(actual, reference.class_moments(X, y)["cross_traces"])


@pytest.mark.parametrize("source", ["memory map", "dask"])
@pytest.mark.parametrize("fits_in_memory", [True, False])
def test_big_input_is_read_five_times_at_most(source, fits_in_memory, tmp_path, monkeypatch):
    rng, y = np.random.default_rng(0), np.arange(6000) % 12
    X, weights = rng.exponential(size=(len(y), 20)) + y[:, None], rng.integers(1, 3, len(y))
    # Small budgets, so that the scatters would take 15 passes.
    for name, value in {"_TILE": 4, "_PASS_BYTES": 2000, "_DASK_PASS_BYTES": 2000}.items():
        monkeypatch.setattr(cross_traces, name, value)
    monkeypatch.setattr(cross_traces, "memory_limit", lambda _: 1e9 if fits_in_memory else 2e6)
    n_read, read = [], Rows._read
    if source == "dask":
        data = pytest.importorskip("dask.array").from_array(X, chunks=(700, -1))
        data = data.map_blocks(lambda block: n_read.append(len(block)) or block, meta=X[:0])
    else:
        np.save(tmp_path / "X.npy", X)
        data = np.load(tmp_path / "X.npy", mmap_mode="r")

        def counted(rows, selection):
            block = read(rows, selection)
            n_read.append(len(block) * np.shares_memory(rows.data, data))
            return block

        monkeypatch.setattr(Rows, "_read", counted)
    fitted = NearestCentroidCertified(debias=False, resumable=False).fit(data, y, weights)
    assert 2 * len(y) <= sum(n_read) <= (5 if source == "dask" else 4) * len(y)
    expected = reference.class_moments(X.repeat(weights, axis=0), y.repeat(weights))
    for name in "cross_traces", "axis_variances", "fourth_moments":
        np.testing.assert_allclose(getattr(fitted.moments_, name), expected[name], err_msg=name)


@pytest.mark.parametrize(("offset", "is_in_order"), [(0.0, True), (3.0, True), (1e4, False)])
def test_float32_sums_in_row_order_are_taken_only_where_they_are_exact(offset, is_in_order):
    rng = np.random.default_rng(0)
    y = rng.choice(3, 20_000, p=[0.9, 0.09, 0.01])
    X = (rng.normal(size=(len(y), 64)) + rng.normal(size=(3, 64))[y] + offset).astype(np.float32)
    assert can_read_in_order(Rows.of(X), y, 3) == is_in_order
    means = np.array([X[y == label].mean(axis=0, dtype=float) for label in range(3)])
    np.testing.assert_allclose(group_means(Rows.of(X), y, 3).means, means, rtol=1e-9, atol=2e-6)
    expected = [
        reference.off_diagonal(A).mean() for A in reference.pairwise_cdnvs(X.astype(float), y)
    ]
    actual = [metric(X, y, debias=False) for metric in (directional_cdnv, cdnv)]
    np.testing.assert_allclose(actual, expected, rtol=1e-5)
    X[777, 5] = np.nan
    with pytest.raises(ValueError, match="contains NaN"):
        directional_cdnv(X, y, debias=False)


def test_a_device_pads_unequal_groups_into_few_stacks(backend):
    codes = np.repeat(np.arange(30), np.arange(50, 80))
    X = np.random.default_rng(0).normal(size=(len(codes), 2))
    rows = Rows.of(backend.asarray(X))
    stacks = list(Residuals(rows, codes, 30, group_means(rows, codes, 30).means).stacks())
    assert len(stacks) == (30 if backend.xp is np else 2)
    squares = np.concatenate([np.sum(host(stack.values) ** 2, axis=1) for stack in stacks])
    np.testing.assert_allclose(
        squares, [len(X[codes == c]) * X[codes == c].var(0) for c in range(30)]
    )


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
