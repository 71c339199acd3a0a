import os
import signal
from functools import partial

import numpy as np
import pytest
import scipy.sparse
from outcomes import JOBS, assert_same, every_job, host, make, outcome, output, readings, targets

from skdircol import NearestCentroidCertified, PCAPlusPlus, metrics
from skdircol._blocks.rows import Rows
from skdircol.fewshot import few_shot_error

da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")


def blocks(X):
    return da.from_array(X, chunks=((50, 0, 1, 30, 59), (4, 3)))


def of_unknown_size(X):
    padded = da.from_array(np.vstack([X, X]), chunks=(45, -1))
    return padded[da.arange(280, chunks=45) < 140]


def sparse_blocks(X):
    return blocks(X).map_blocks(scipy.sparse.csr_matrix)


@every_job
@pytest.mark.parametrize("convert", [blocks, of_unknown_size, sparse_blocks])
def test_equals_numpy_and_gathers_nothing(job, labelled, convert, monkeypatch):
    # The classifiers and PCA++ do gather a bounded sample. Make it smaller than this input.
    monkeypatch.setattr("skdircol._pairs.checks.diagnostics.sample_size", lambda _: 40)
    monkeypatch.setattr("skdircol._classify.centroid_state._CALIBRATION_ROWS", 40)
    parameters = {
        "few-shot": {"n_landmarks": 40},
        "compact": {"n_landmarks": 4},
        "semi-supervised": {"max_unlabeled": 30},
    }.get(job, {})
    expected, heights, read = outcome(job, *labelled, **parameters), [], Rows.of
    monkeypatch.setattr(
        Rows, "of", lambda data, *a: heights.append(data.shape[0]) or read(data, *a)
    )
    monkeypatch.setattr(da.Array, "__array__", lambda *_, **__: pytest.fail("gathered whole"))
    assert_same(outcome(job, *labelled, convert, **parameters), expected)
    assert max(heights) < 70


@every_job
@pytest.mark.parametrize("lazy", ["X", "others", "both"])
def test_arguments_with_other_chunks(job, labelled, lazy):
    X, y = labelled
    arguments = targets(job, X, y)
    if lazy != "X":
        arguments = {name: da.from_array(value, chunks=33) for name, value in arguments.items()}
    data = X if lazy == "others" else blocks(X)
    assert_same(readings(make(job).fit(data, **arguments), data, arguments), outcome(job, X, y))


@pytest.mark.parametrize("job", ["classifier", "pca++ y", "pca++ X_pos"])
def test_partial_fit(job, labelled):
    X, y = labelled
    fitted = make(job).partial_fit(blocks(X), **targets(job, X, y, blocks))
    assert_same(readings(fitted, X, targets(job, X, y)), outcome(job, X, y))


def test_results_are_lazy_and_keep_their_dtype(labelled):
    X, y = labelled[0].astype(np.float32), labelled[1].astype(str)
    fitted = NearestCentroidCertified().fit(X, y)
    for method in fitted.predict, fitted.transform, fitted.decision_function:
        lazy, expected = method(blocks(X)), method(X)
        assert isinstance(lazy, da.Array)
        assert (lazy.shape, lazy.dtype, host(lazy).dtype) == (
            expected.shape,
            expected.dtype,
            expected.dtype,
        )
    half_seen = NearestCentroidCertified().fit(X[::2], y[::2])
    assert half_seen.certify(blocks(X), y) == half_seen.certify(X, y)


def test_augment_and_metrics(labelled):
    X, y = labelled
    model = PCAPlusPlus(2, augment=lambda X, rng: X + rng.normal(size=X.shape))
    np.testing.assert_array_equal(
        model.fit(blocks(X)).components_, model.fit(blocks(X)).components_
    )
    assert metrics.subspace_distance(model.components_, model.fit(X).components_) < 0.5
    assert metrics.directional_cdnv(blocks(X), y) == pytest.approx(metrics.directional_cdnv(X, y))
    assert metrics.spectral_contrastive_loss(blocks(X), X) == pytest.approx(
        metrics.spectral_contrastive_loss(X, X)
    )


def test_bad_input(labelled):
    X, y = labelled
    with pytest.raises(ValueError, match="X contains NaN"):
        NearestCentroidCertified().fit(blocks(np.vstack([X[1:], np.full(7, np.nan)])), y)
    with pytest.raises(ValueError, match="does not take Dask"):
        PCAPlusPlus(solver="samples").fit(blocks(X), y)
    with pytest.raises(ValueError, match="does not take a Dask array"):
        few_shot_error(blocks(X), y, 2)


@pytest.fixture(scope="module")
def client():
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with (
        distributed.LocalCluster(**options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def long(case):
    """Leave a case to ``make test-long``, as tests on a cluster are slow."""
    return pytest.param(case, marks=pytest.mark.long)


@pytest.mark.parametrize(
    "job", [job if job in ("semi-supervised", "pca++ X_pos") else long(job) for job in JOBS]
)
@pytest.mark.parametrize("convert", [blocks, long(sparse_blocks)])
def test_on_a_cluster(job, labelled, convert, client):
    with client.as_current():
        result = outcome(job, *labelled, convert)
    assert_same(result, outcome(job, *labelled))


@pytest.mark.long
@every_job
def test_masked_values_are_refused_on_a_cluster(job, labelled, client):
    X, arguments = labelled[0], targets(job, *labelled)
    masked, fitted = da.ma.masked_equal(blocks(X), X[77, 5]), make(job).fit(X, **arguments)
    for call in (
        lambda: make(job).fit(masked, **arguments),
        lambda: fitted.score(masked, **arguments),
        lambda: output(fitted, masked).compute(),
    ):
        with client.as_current(), pytest.raises(ValueError, match="X has masked values"):
            call()


@pytest.mark.parametrize("job", ["classifier", long("pca++ X_pos")])
def test_a_worker_killed_during_a_fit(job, labelled, client, tmp_path):
    def die_once(marker, block, block_id=None):
        if block_id == (3, 0):
            try:
                with open(marker, "x") as file:
                    file.write(str(os.getpid()))
            except FileExistsError:
                return block
            os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
        return block

    X, arguments, marker = labelled[0], targets(job, *labelled), tmp_path / "killed"
    client.wait_for_workers(2)
    workers = client.run(os.getpid).values()
    deadly = blocks(X).map_blocks(partial(die_once, str(marker)), meta=X[:0, :0])
    with client.as_current():
        disturbed = make(job).fit(deadly, **arguments)
        calm = make(job).fit(blocks(X), **arguments)
    assert int(marker.read_text()) in workers
    assert_same(readings(disturbed, X, arguments), readings(calm, X, arguments), 0)


def test_a_second_view_on_a_device(backend, labelled):
    X, y = labelled
    fitted = PCAPlusPlus().fit(blocks(X), **targets("pca++ X_pos", X, y, backend.asarray))
    assert_same(readings(fitted, X, targets("pca++ X_pos", X, y)), outcome("pca++ X_pos", X, y))
