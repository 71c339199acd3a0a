"""Pairs that repeat others count once, and pairs that are merely alike all count."""

import warnings

import numpy as np
import pytest
import scipy.sparse
import scipy.stats
from numpy.testing import assert_allclose
from outcomes import host

from skdircol import PCAPlusPlus

pytestmark = pytest.mark.filterwarnings("error")


def two_views(rng, n=150, d=20, n_shared=2):
    return 2 * rng.normal(size=(n, d)) * (np.arange(d) < n_shared) + rng.normal(size=(2, n, d))


def repeated(rng, X, X_pos, kind):
    """Return the pairs, followed by three repeats of each in a random order."""
    rows = np.r_[: len(X), rng.permutation(3 * len(X)) % len(X)]
    views = np.stack([X[rows], X_pos[rows]])
    later = views[:, len(X) :]
    if kind == "jittered":
        later += 0.01 * rng.normal(size=later.shape)
    if kind == "mirrored":
        later[:] = later[::-1].copy()
    if kind == "pair_ids":
        return np.vstack(views), {"pair_ids": np.tile(np.arange(len(rows)), 2)}
    return views[0], {"X_pos": views[1]}


KINDS = ["copied", "jittered", "mirrored", "pair_ids"]


@pytest.mark.simulation
@pytest.mark.parametrize("kind", KINDS)
def test_repeats_of_unrelated_pairs_rarely_pass_for_shared(kind, n_runs):
    rng, n, n_missed = np.random.default_rng(0), n_runs(quick=30, long=1000), 0
    for _ in range(n):
        X, pairing = repeated(rng, *two_views(rng, n_shared=0), kind)
        with warnings.catch_warnings(record=True, action="always") as caught:
            PCAPlusPlus().fit(X, **pairing)
        n_missed += not any("No component is clearly" in str(each.message) for each in caught)
    assert n_missed <= scipy.stats.binom.ppf(0.99, n, 0.035)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("kind", KINDS)
def test_repeats_give_the_result_of_the_originals(kind, method, backend):
    rng = np.random.default_rng(0)
    X, X_pos = two_views(rng)
    rows, pairing = repeated(rng, X, X_pos, kind)
    model = getattr(PCAPlusPlus(), method)(backend.asarray(rows), **pairing)
    assert_allclose(
        host(model.components_), PCAPlusPlus().fit(X, X_pos=X_pos).components_, atol=1e-8
    )


@pytest.mark.parametrize(
    ("n", "widths", "n_copies", "convert"),
    [
        (60, (20, 20), 40, np.asarray),  # more copies than a cluster may have replicates
        (150, (20, 7), 2, np.asarray),
        (150, (20, 20), 2, scipy.sparse.csr_array),
        (150, (20, 20), 2, lambda X: pytest.importorskip("dask.array").from_array(X, (70, -1))),
        (200, (2000, 2000), 2, np.asarray),  # the sample has no repeat
    ],
)
def test_stacked_copies(n, widths, n_copies, convert):
    views = two_views(np.random.default_rng(0), n, widths[0]) * np.r_[9, 9, np.ones(widths[0] - 2)]
    X, X_pos = views[0], views[1, :, : widths[1]]
    stacked = (convert(np.tile(view, (n_copies, 1))) for view in (X, X_pos))
    model = PCAPlusPlus().fit(next(stacked), X_pos=next(stacked))
    assert_allclose(model.components_, PCAPlusPlus().fit(X, X_pos=X_pos).components_, atol=1e-8)


def alike_pairs(rng, kind):
    X, X_pos = rng.normal(size=(2, 600, 40))
    types = rng.integers(100 if kind == "many small types" else 6, size=600)
    centres = 100 * rng.normal(size=(2, 100, 40))[:, types]
    if kind == "one X with several X_pos":
        X = X[np.arange(600) // 4]
        return X + centres[0, np.arange(600) // 4], X_pos + 3 * X
    if kind == "words and their contexts":
        return np.eye(70)[types], np.eye(70)[types + rng.integers(3, size=600)]
    return X + centres[0], X_pos + (
        centres[1, :, :30] @ np.eye(30, 40) if "own" in kind else centres[0]
    )


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "kind",
    [
        "types",
        "many small types",
        "types with a centre of their own in each view",
        "one X with several X_pos",
        "words and their contexts",
    ],
)
def test_pairs_that_are_merely_alike_lose_no_row(kind):
    X, X_pos = alike_pairs(np.random.default_rng(0), kind)
    model = PCAPlusPlus(separate_views="types" not in kind or "own" in kind).fit(X, X_pos=X_pos)
    assert model._state.n_groups == len(X)
