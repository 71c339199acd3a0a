"""What is particular to CuPy: several devices, streams and sparse matrices. It needs --gpu."""

import pickle
from dataclasses import replace

import dask.array as da
import numpy as np
import pytest
import scipy.sparse
from entry_points import (
    BLOCKED,
    ENTRY_POINTS,
    assert_one_answer,
    every_entry_point,
    make_data,
)
from outcomes import assert_same, every_job, make, outcome, output, readings, targets
from sklearn.base import clone

from skdircol import NearestCentroidCertified, PCAPlusPlus
from skdircol.backends import CupyBackend


@pytest.fixture
def second(cupy):
    """The device that is not current."""
    if cupy.cuda.runtime.getDeviceCount() < 2:
        pytest.skip("needs two GPUs")
    yield CupyBackend(1)
    assert cupy.cuda.Device().id == 0


@every_entry_point
def test_input_on_a_device_that_is_not_current(name, second):
    actual = ENTRY_POINTS[name](make_data(0, second.asarray, CupyBackend().asarray))
    assert_one_answer(actual, ENTRY_POINTS[name](make_data(0)))


@pytest.mark.parametrize("name", BLOCKED)
@pytest.mark.parametrize("later", ["host", "current device"])
def test_fitted_on_one_device_and_used_elsewhere(name, second, later):
    data = make_data(0)
    convert = np.asarray if later == "host" else CupyBackend().asarray
    spread = replace(
        data, X=second.asarray(data.X), X_pos=convert(data.X_pos), X_new=convert(data.X_new)
    )
    assert_one_answer(ENTRY_POINTS[name](spread), ENTRY_POINTS[name](data))


@every_job
def test_results_stay_with_the_input_when_another_device_computes(job, second, labelled):
    (X, y), first = labelled, CupyBackend()
    arguments = targets(job, X, y, first.asarray)
    fitted = clone(make(job, backend=second)).fit(first.asarray(X), **arguments)
    assert fitted.backend.device.id == 1
    assert first.holds(output(fitted, first.asarray(X)))
    assert_same(readings(fitted, first.asarray(X), arguments), outcome(job, X, y))


@every_job
def test_dask_threads_compute_on_the_right_device(job, second, labelled):
    def on_host(X):
        return da.from_array(X, chunks=(50, -1))

    expected = outcome(job, *labelled)

    def on_second(X):
        return on_host(X).map_blocks(second.asarray)

    X, y = labelled
    arguments = targets(job, X, y)
    fitted = make(job).fit(on_second(X), **targets(job, X, y, on_second))
    assert_same(readings(fitted, X, arguments), expected)
    last = output(fitted, on_second(X)).blocks[-1].to_delayed()[0, 0].compute()
    assert second.holds(last)
    np.testing.assert_allclose(
        last.get(), output(make(job).fit(X, **arguments), X)[100:], atol=1e-9
    )
    with second.device:
        assert_same(outcome(job, *labelled, on_host, backend="cupy"), expected)


def test_a_backend_without_a_chosen_device_follows_the_current_one(second):
    stored = pickle.dumps(CupyBackend())
    with second.device:
        assert pickle.loads(stored).device.id == 1


def test_streamed_blocks_may_be_kept_and_written_to(cupy):
    backend, totals = CupyBackend(), []
    for start in 0, 100:
        blocks = list(backend.stream(np.full((64, 64), start + i, float) for i in range(8)))
        # These kernels may still be queued when the next round reuses the blocks' memory.
        while blocks:
            totals.append(cupy.add(block := blocks.pop(0), 1, out=block).mean())
    assert cupy.stack(totals).get().tolist() == [*range(1, 9), *range(101, 109)]


def test_a_streamed_block_arrives_before_it_is_read(cupy):
    blocks = CupyBackend().stream(np.full((64, 64), i + 0.5) for i in range(8))
    assert [float(block.mean()) for block in blocks] == [i + 0.5 for i in range(8)]


def test_one_copy_stream_serves_every_call(cupy, labelled, monkeypatch):
    fitted = NearestCentroidCertified(backend="cupy").fit(*labelled)
    monkeypatch.setattr(cupy.cuda, "Stream", lambda **options: pytest.fail("a new stream"))
    assert fitted.score(*labelled) > 0.5


def test_sparse_matrices_give_dense_results_on_their_device(cupy, labelled):
    pytest.importorskip("cupyx.cusparse", exc_type=ImportError)
    sparse = pytest.importorskip("cupyx.scipy.sparse")
    X, y = np.maximum(labelled[0], 0), labelled[1]
    on_device = sparse.csr_matrix(scipy.sparse.csr_matrix(X))
    Z = PCAPlusPlus(2).fit(on_device, y).transform(on_device)
    np.testing.assert_allclose(Z.get(), PCAPlusPlus(2).fit(X, y).transform(X), atol=1e-9)


def test_a_list_of_device_rows(cupy, labelled):
    X, y = labelled
    fitted = NearestCentroidCertified().fit(list(cupy.asarray(X)), list(cupy.asarray(y)))
    np.testing.assert_allclose(fitted.centroids_[0], X[y == 0].mean(axis=0))


def test_largest_sorts_a_small_part_of_each_row(cupy, monkeypatch):
    backend, widths = CupyBackend(), []
    argsort = backend.xp.argsort
    monkeypatch.setattr(
        backend.xp, "argsort", lambda A, axis: widths.append(A.shape[1]) or argsort(A, axis=axis)
    )
    backend.largest(backend.asarray(np.random.default_rng(0).normal(size=(3, 8192))), 10)
    assert 0 < sum(widths) < 600


def test_the_limit_of_the_memory_pool_counts(cupy):
    pool, y = (
        cupy.get_default_memory_pool(),
        np.where(np.arange(4000) < 20, np.arange(4000) % 4, -1),
    )
    X = cupy.asarray(np.random.default_rng(0).normal(size=(4000, 8)))
    pool.set_limit(size=pool.used_bytes() + 50_000_000)
    try:
        assert CupyBackend().free_memory() == 50_000_000
        with pytest.raises(ValueError, match=r"on the device, and the limit here is 0\.04 GB"):
            make("semi-supervised").fit(X, y)
    finally:
        pool.set_limit(size=0)
