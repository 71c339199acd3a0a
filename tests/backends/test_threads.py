import threading

import numpy as np
import pytest
from outcomes import assert_same, outcome
from threadpoolctl import threadpool_info, threadpool_limits

from skdircol import NearestCentroidCertified
from skdircol._blocks.rows import Rows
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


def test_sums_in_row_order_do_not_depend_on_the_threads(threaded):
    rng, y = np.random.default_rng(0), np.arange(80_000) % 4
    X = rng.normal(size=(len(y), 64)) + np.eye(64)[y]
    with threadpool_limits(1, user_api="blas"):
        expected = directional_cdnv(X, y), cdnv(X, y)
    assert (directional_cdnv(X, y), cdnv(X, y)) == pytest.approx(expected, rel=1e-12)


def test_an_error_gives_blas_its_threads_back(labelled, threaded):
    X = np.vstack([labelled[0][1:], np.full(7, 1e200)])
    with pytest.raises(ValueError, match="too large"):
        NearestCentroidCertified().fit(X, labelled[1])
