"""Rows that come one to a cell or one partition at a time: their names, memory and faults."""

import sys
import tracemalloc
from types import SimpleNamespace

import dask
import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse

from skdircol import NearestCentroidCertified, PCAPlusPlus
from skdircol._input.matrix import read_matrix

pytestmark = pytest.mark.filterwarnings(
    "error", "ignore:Sparse CSR tensor", "ignore:The PyTorch API of MaskedTensors"
)


@pytest.fixture
def dd():
    pytest.importorskip("pyarrow")
    return pytest.importorskip("dask.dataframe")


@pytest.mark.parametrize("library", [pd, pl])
def test_one_column_of_vectors_is_its_matrix(labelled, library):
    X, y = np.float32(labelled[0]), labelled[1]
    frame = library.DataFrame({"embedding": list(X)})
    fitted = PCAPlusPlus(2).fit(frame, y)
    assert (fitted.n_features_in_, hasattr(fitted, "feature_names_in_")) == (7, False)
    assert fitted.components_.dtype == np.float32
    for same in frame, frame["embedding"]:
        np.testing.assert_array_equal(fitted.transform(same), fitted.transform(X))


@pytest.mark.parametrize("library", [pd, pl, "dask"])
def test_several_columns_of_vectors_have_names(labelled, library, request):
    X, y = labelled
    columns = {"title": list(X[:, :3]), "body": list(X[:, 3:6]), "age": X[:, 6]}
    if library == "dask":
        with dask.config.set({"dataframe.convert-string": False}):
            frame = request.getfixturevalue("dd").from_pandas(pd.DataFrame(columns), 2)
    else:
        frame = library.DataFrame(columns)
    fitted = NearestCentroidCertified().fit(frame, y)
    assert fitted.feature_names_in_[[0, 3, 6]].tolist() == ["title[0]", "body[0]", "age"]
    np.testing.assert_allclose(fitted.centroids_[0], X[y == 0].mean(axis=0))
    with pytest.raises(ValueError, match="feature names should match"):
        fitted.predict(frame[["body", "title", "age"]])


def test_a_list_of_sparse_rows_stays_sparse(labelled):
    X = scipy.sparse.csr_matrix(labelled[0])
    np.testing.assert_array_equal(read_matrix(list(X)).data.toarray(), labelled[0])


def test_a_frame_of_sparse_columns_stays_sparse(labelled):
    assert read_matrix(pd.DataFrame(labelled[0]).astype(pd.SparseDtype(float, 0))).is_sparse


@pytest.mark.parametrize("layout", ["coo", "csr", "rows"])
def test_sparse_tensors_give_dense_tensors(labelled, layout):
    torch = pytest.importorskip("torch")
    X, y = torch.tensor(labelled[0], requires_grad=True).relu().half(), labelled[1]
    sparse = {"coo": X.to_sparse, "csr": X.to_sparse_csr, "rows": lambda: X.to_sparse(1)}[layout]()
    assert read_matrix(sparse).is_sparse == (layout != "rows")
    Z = PCAPlusPlus(2).fit(sparse, y).transform(sparse)
    torch.testing.assert_close(Z, PCAPlusPlus(2).fit(X, y).transform(X), atol=1e-4, rtol=0)


def test_a_stand_in_for_a_cupyx_sparse_matrix(labelled, backend, monkeypatch):
    X, y = np.maximum(labelled[0], 0), labelled[1]

    class DeviceMatrix:
        data = backend.asarray(X[X > 0])

        def get(self):
            return scipy.sparse.csr_matrix(X)

    module = SimpleNamespace(issparse=lambda A: isinstance(A, DeviceMatrix))
    monkeypatch.setitem(sys.modules, "cupyx.scipy.sparse", module)
    Z = PCAPlusPlus(2).fit(DeviceMatrix(), y).transform(DeviceMatrix())
    assert backend.holds(Z)
    expected = PCAPlusPlus(2).fit(X, y).transform(X)
    np.testing.assert_allclose(backend.to_numpy(Z), expected, atol=1e-9)


def test_embeddings_straight_from_parquet(labelled, dd, tmp_path):
    X, y = np.float32(labelled[0]), labelled[1]
    for part, rows in enumerate(np.split(np.arange(140), [50, 100])):
        frame = pl.DataFrame(
            {"embedding": X[rows].tolist(), "label": y[rows], "part": [part] * len(rows)}
        )
        frame.write_parquet(tmp_path / f"{part}.parquet")
    frame = dd.read_parquet(tmp_path)
    frame, kept = frame[frame["part"] != 0], slice(50, None)
    fitted = NearestCentroidCertified().fit(frame["embedding"], frame["label"])
    expected = [X[kept][y[kept] == label].mean(axis=0) for label in range(4)]
    np.testing.assert_allclose(fitted.centroids_, expected, atol=1e-5)
    np.testing.assert_array_equal(
        fitted.predict(frame[["embedding"]]).compute(), fitted.predict(X[kept])
    )


def test_a_dask_frame_is_read_by_partition_and_keeps_its_names(dd):
    X = da.random.default_rng(0).normal(size=(100_000, 26), chunks=(6_250, -1))
    frame, y = (
        X.to_dask_dataframe(columns=list("abcdefghijklmnopqrstuvwxyz")),
        np.arange(100_000) % 3,
    )
    NearestCentroidCertified().fit(frame.partitions[0], y[:6_250])  # Dask imports on first use
    tracemalloc.start()
    with dask.config.set(scheduler="synchronous"):
        fitted = NearestCentroidCertified(bound=None).fit(frame, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2
    assert fitted.feature_names_in_.tolist() == list(frame.columns)


def with_cell(X, value):
    frame = pd.DataFrame(X).astype(object)
    frame.iloc[3, 1] = value
    return frame


@pytest.mark.parametrize(
    ("convert", "message"),
    [
        (lambda X: list(np.ma.masked_greater(X, 5)), "X has masked values"),
        (lambda X: pd.Series(list(np.ma.masked_greater(X, 5))), "X has masked values"),
        (lambda X: da.ma.masked_greater(da.from_array(X, chunks=50), 5), "X has masked values"),
        (lambda X: with_cell(X, pd.NA), "X has missing values in column 1"),
        (lambda X: with_cell(X, pd.NA).to_numpy(), "X has missing values"),
        (lambda X: with_cell(X, pd.NA).to_numpy().tolist(), "X has missing values"),
        (lambda X: with_cell(X, "a"), "real numbers in column 1"),
        (lambda X: pd.DataFrame(X).assign(day=pd.Timestamp(0)), "real numbers in column 'day'"),
        (lambda X: pd.Series([None, *X[1:]]), "Row 0 of X is missing"),
        (lambda X: pl.Series([*X[:-1].tolist(), None]), "Row 139 of X is missing"),
        (lambda X: pl.Series([*X[:-1].tolist(), [None] * 7]), "X contains NaN"),
        (lambda X: [*X[:-1], X[0, :3]], r"differ in length.*\(7,\).*row 139 has \(3,\)"),
        (lambda X: pd.DataFrame({"e": map(str, X)}), "turned into text in column 'e'"),
        (iter, "must be a 2-D array; got a"),
        (lambda X: np.split(X, 2), "its entries are matrices.*Concatenate"),
        (lambda X: pl.DataFrame(X).lazy(), r"Pass X\.collect\(\)"),
    ],
)
def test_faults_are_named(labelled, convert, message):
    with pytest.raises(ValueError, match=message):
        NearestCentroidCertified().fit(convert(labelled[0]), labelled[1])


def test_a_masked_tensor(labelled):
    torch = pytest.importorskip("torch")
    X, y = torch.tensor(labelled[0]), labelled[1]
    with pytest.raises(ValueError, match="X has masked values"):
        NearestCentroidCertified().fit(torch.masked.masked_tensor(X, X < 5), y)
    fitted = NearestCentroidCertified().fit(torch.masked.masked_tensor(X, X < 99), y)
    np.testing.assert_allclose(fitted.centroids_[0], X[y == 0].mean(dim=0))
