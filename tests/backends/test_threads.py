import os
import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import pytest
import reference
from outcomes import assert_same, outcome
from threadpoolctl import threadpool_info, threadpool_limits

from skdircol import FewShotClassifier, NearestCentroidCertified
from skdircol._blocks import groups
from skdircol._blocks.rows import Rows
from skdircol._classes import moments
from skdircol.backends import _threads
from skdircol.metrics import cdnv, directional_cdnv


@pytest.fixture
def threaded(monkeypatch):
    """Allow 2 threads on small input, and list the threads that cut or read blocks."""
    monkeypatch.setattr(_threads, "_LEAST_VALUES", 0)
    seen, read = set(), Rows._read
    monkeypatch.setattr(Rows, "_read", lambda *a: seen.add(threading.get_ident()) or read(*a))
    with threadpool_limits(2, user_api="blas"):
        if _threads.count_threads(Rows.of(np.eye(2)).backend, 4) != 2:
            pytest.skip("this BLAS has no threads")
        yield seen
        assert {lib["num_threads"] for lib in threadpool_info() if lib["user_api"] == "blas"} == {2}


@pytest.mark.parametrize("job", ["classifier", "scorer", "pca++ X_pos"])
def test_threads_give_the_serial_result(job, labelled, threaded, small_blocks):
    X, y = np.tile(labelled[0], (3, 1)) + np.linspace(0, 1, 420)[:, None], np.tile(labelled[1], 3)
    with threadpool_limits(1, user_api="blas"):
        expected = outcome(job, X, y)
    assert len(threaded) == 1
    assert_same(outcome(job, X, y), expected)
    assert len(threaded) > 1


@pytest.mark.parametrize("is_frame", [False, True])
@pytest.mark.parametrize("n_rows", [1, 2, 3, 139])
def test_kernel_scores_do_not_depend_on_the_threads(
    n_rows, is_frame, labelled, threaded, small_blocks
):
    X, y = labelled
    X = pd.DataFrame(X).astype({0: np.float32}) if is_frame else X
    with threadpool_limits(1, user_api="blas"):
        model = FewShotClassifier().fit(X[:20], y[:20])
        expected = model.predict_proba(X[:n_rows])
    assert len(threaded) == 1
    np.testing.assert_allclose(model.predict_proba(X[:n_rows]), expected, rtol=1e-10)
    assert len(threaded) > 1 or n_rows == 1
    with pytest.raises(ValueError, match="NaN"):
        model.predict(np.vstack([X[:n_rows], np.full(7, np.nan)]))


def test_sums_in_row_order_do_not_depend_on_the_threads(threaded):
    rng, y = np.random.default_rng(0), np.arange(80_000) % 4
    X = rng.normal(size=(len(y), 64)) + np.eye(64)[y]
    with threadpool_limits(1, user_api="blas"):
        expected = directional_cdnv(X, y), cdnv(X, y)
    assert (directional_cdnv(X, y), cdnv(X, y)) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("job", ["classifier", "scorer", "pca++ X_pos"])
def test_no_threads_if_their_work_space_does_not_fit(job, labelled, threaded, monkeypatch):
    monkeypatch.setenv("SKDIRCOL_MEMORY_LIMIT", "0.1")
    outcome(job, np.tile(labelled[0], (3, 1)), np.tile(labelled[1], 3))
    assert len(threaded) == 1


def test_kernel_scores_take_no_threads_if_their_blocks_do_not_fit(labelled, threaded, monkeypatch):
    model = FewShotClassifier().fit(labelled[0][:20], labelled[1][:20])
    threaded.clear()
    monkeypatch.setenv("SKDIRCOL_MEMORY_LIMIT", "0.01")
    model.predict(labelled[0])
    assert threaded == {threading.get_ident()}


def threads_that_sum(module, monkeypatch):
    """Return a set that gathers the threads in which a module calls sums_by_group."""
    seen, add_up = set(), groups.sums_by_group
    monkeypatch.setattr(
        module, "sums_by_group", lambda *a: seen.add(threading.current_thread()) or add_up(*a)
    )
    return seen


@pytest.mark.parametrize(("limit", "is_threaded"), [("1", True), ("0.01", False)])
def test_sums_in_row_order_count_their_results(limit, is_threaded, threaded, monkeypatch):
    monkeypatch.setenv("SKDIRCOL_MEMORY_LIMIT", limit)
    seen = threads_that_sum(groups, monkeypatch)
    X = np.random.default_rng(0).normal(size=(140_000, 64))
    groups.group_means(Rows.of(X), np.arange(len(X)) % 1000, 1000)
    assert (seen != {threading.main_thread()}) == is_threaded


@pytest.mark.parametrize(("limit", "is_threaded"), [("1", True), ("0.002", False)])
def test_squares_in_row_order_count_their_products(limit, is_threaded, threaded, monkeypatch):
    monkeypatch.setenv("SKDIRCOL_MEMORY_LIMIT", limit)
    seen = threads_that_sum(moments, monkeypatch)
    rng, y = np.random.default_rng(0), np.arange(40_000) % 4
    X = rng.normal(size=(len(y), 64)) + np.eye(64)[y]
    expected = [reference.off_diagonal(A).mean() for A in reference.pairwise_cdnvs(X, y)]
    actual = [metric(X, y, debias=False) for metric in (directional_cdnv, cdnv)]
    assert actual == pytest.approx(expected, rel=1e-10)
    assert (seen != {threading.main_thread()}) == is_threaded


def test_openmp_stands_in_for_an_unknown_blas_and_is_limited_in_each_thread():
    """Hide BLAS, as Accelerate is hidden. OpenMP keeps a limit for each thread, as MKL does."""
    code = """
import threadpoolctl
from skdircol.backends import HOST, _numpy, _threads
openmp = threadpoolctl.ThreadpoolController().select(user_api="openmp")
_numpy.ThreadpoolController = lambda: openmp
limit = lambda _: openmp.info()[0]["num_threads"]
n_threads = _threads.count_threads(HOST, 2**30)
print(n_threads, set(_threads.map_in_threads(limit, range(30), 3)), limit(None))
"""
    environment = os.environ | {"OMP_NUM_THREADS": "3"}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment, text=True) == (
        "3 {1} 3\n"
    )


def test_an_error_gives_blas_its_threads_back(labelled, threaded):
    X = np.vstack([labelled[0][1:], np.full(7, 1e200)])
    with pytest.raises(ValueError, match="too large"):
        NearestCentroidCertified().fit(X, labelled[1])
