"""No worker needs room for a whole Dask array."""

import os
import pickle

import numpy as np
import pytest
import scipy.sparse
from outcomes import assert_same, readings

from skdircol import FewShotClassifier, NearestCentroidCertified, PCAPlus, PCAPlusPlus
from skdircol._classes import cross_traces

da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")

N_ROWS, HEIGHT = 1200, 50
ROWS = np.arange(N_ROWS)
PAIR_IDS = {
    "two large groups": ROWS // 600,
    "large groups, shuffled": ROWS % 7,
    "large, small and single": np.select([ROWS % 2 == 0, ROWS < 900], [-1, ROWS // 6], ROWS),
    "mostly single": np.where(ROWS < 300, ROWS // 2, ROWS),
}


def test_the_first_fit_on_workers_that_are_smaller_than_the_array():
    class MostHeld(distributed.WorkerPlugin):
        def setup(self, worker):
            self.worker, worker.most_held = worker, 0

        def transition(self, *_, **__):
            self.worker.most_held = max(self.worker.most_held, self.worker.state.nbytes)

    X = da.random.default_rng(0).random((256_000, 320), chunks=(6400, -1))
    # New workers, as they must not have imported skdircol yet.
    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=True,
        memory_limit=0.9 * X.nbytes,
        host="127.0.0.1",
        dashboard_address=None,
    )
    with cluster, distributed.Client(cluster) as client:
        client.register_plugin(MostHeld())
        workers = client.run(os.getpid)
        fitted = NearestCentroidCertified(bound=None).fit(X, np.arange(len(X)) % 2)
        assert client.run(os.getpid) == workers
        assert max(client.run(lambda dask_worker: dask_worker.most_held).values()) < X.nbytes / 3
    np.testing.assert_allclose(fitted.centroids_, 0.5, atol=5e-3)


@pytest.fixture
def X():
    return np.random.default_rng(0).normal(size=(N_ROWS, 5)) + np.sin(ROWS % 7)[:, None]


@pytest.fixture
def heights():
    """List how many rows each result of a task, and each constant of a graph, holds."""
    from dask.callbacks import Callback

    def count(value):
        if isinstance(value, list):
            return sum(map(count, value))
        return value.shape[0] if getattr(value, "ndim", 0) == 2 else 0

    found = []
    with Callback(
        start_state=lambda _, state: found.extend(map(count, state["cache"].values())),
        posttask=lambda key, result, *_: found.append(count(result)),
    ):
        yield found


@pytest.mark.filterwarnings("ignore:n_components=2 exceeds")
@pytest.mark.parametrize("ids", PAIR_IDS)
def test_no_task_holds_a_large_group_or_all_single_rows(X, ids, heights, backend):
    arguments, lazy = {"pair_ids": PAIR_IDS[ids]}, da.from_array(X, chunks=(HEIGHT, -1))
    expected = PCAPlusPlus(2).fit(X, **arguments)
    fitted = PCAPlusPlus(2, backend=backend).fit(lazy, **arguments)
    assert fitted.score(lazy, **arguments) == pytest.approx(expected.score(X, **arguments))
    assert max(heights) <= 2 * HEIGHT
    assert_same(readings(fitted, X, arguments), readings(expected, X, arguments))


@pytest.mark.parametrize("row", [0, 1, N_ROWS - 1])
def test_nan_is_refused_in_a_group_of_any_size(X, row):
    X[row, 0] = np.nan
    lazy, ids = da.from_array(X, chunks=(HEIGHT, -1)), PAIR_IDS["large, small and single"]
    with pytest.raises(ValueError, match="X contains NaN"):
        PCAPlusPlus(2).fit(lazy, pair_ids=ids)


def test_no_task_holds_all_the_rows_that_the_client_loads(X, heights, monkeypatch):
    monkeypatch.setattr(cross_traces, "_DASK_PASS_BYTES", 500)
    monkeypatch.setattr("skdircol._blocks.dask_rows._MOST_FETCHED", 1000)
    fitted = NearestCentroidCertified().fit(da.from_array(X, chunks=(HEIGHT, -1)), ROWS % 7)
    expected = NearestCentroidCertified().fit(X, ROWS % 7)
    np.testing.assert_allclose(fitted.pairwise_error_bound(5), expected.pairwise_error_bound(5))
    assert max(heights) <= 2 * HEIGHT


def test_a_sparse_second_view_is_sent_in_blocks(X, heights):
    X_pos = scipy.sparse.csr_array(np.round(X))
    fitted = PCAPlus(2).fit(da.from_array(X, chunks=(HEIGHT, -1)), X_pos=X_pos)
    np.testing.assert_allclose(fitted.components_, PCAPlus(2).fit(X, X_pos=X_pos).components_)
    assert max(heights) <= 2 * HEIGHT


def test_a_lazy_result_has_one_copy_of_the_model(X):
    fitted = FewShotClassifier().fit(X[:500], ROWS[:500] % 7)
    lazy = fitted.predict_proba(da.from_array(X, chunks=(HEIGHT, -1)))
    # A scheduler pickles each task apart, and a worker keeps a copy for each that it is given.
    sizes = [len(pickle.dumps(task)) for task in dict(lazy.dask).values()]
    assert sum(size > X[:500].nbytes for size in sizes) == 1
