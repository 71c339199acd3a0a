"""However the rows are stored, the result is that of a clean array."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from outcomes import assert_same, every_job, jobs_with_labels, make, outcome, output, targets

from skdircol import NearestCentroidCertified
from skdircol.backends import Backend


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


CONTAINERS = {
    "list": np.ndarray.tolist,
    "pandas": pd.DataFrame,
    "pandas mixed": lambda X: pd.DataFrame(X).astype({0: int, 1: "float32"}),
    "pandas nullable": lambda X: pd.DataFrame(X).astype("Float64"),
    "pandas sparse": lambda X: pd.DataFrame(X).astype(pd.SparseDtype(float, 0)),
    "polars": lambda X: pl.DataFrame(X, orient="row"),
    "object": lambda X: X.astype(object),
    "int8": lambda X: X.astype(np.int8),
    "big-endian": lambda X: X.astype(">f8"),
    "read-only": read_only,
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X[::-1], 2, axis=1)[::-1, ::2],
    "csr": scipy.sparse.csr_array,
    "csc matrix": scipy.sparse.csc_matrix,
    "coo int": lambda X: scipy.sparse.coo_array(X.astype(np.int8)),
}


@every_job
@pytest.mark.parametrize("container", CONTAINERS)
def test_containers(job, labelled, small_blocks, container):
    X, y = np.round(8 * labelled[0]).clip(0, 127), labelled[1]
    assert_same(outcome(job, X, y, CONTAINERS[container]), outcome(job, X, y))


@every_job
def test_bool_data(job, labelled):
    X, y = labelled[0] > 0.5, labelled[1]
    assert_same(outcome(job, X, y), outcome(job, X.astype(float), y))


@every_job
@pytest.mark.parametrize(
    "convert",
    [
        np.asarray,
        np.float32,
        lambda X: pd.DataFrame(np.float32(X)),
        lambda X: scipy.sparse.csr_array(np.float32(X)),
    ],
)
def test_float16_and_float32_give_float32(job, labelled, convert):
    X, y = labelled[0].astype(np.float16), labelled[1]
    result = outcome(job, X, y, convert)
    matrices = {"transform", "probabilities"} & set(result)
    assert {result[name].dtype for name in matrices} == {np.dtype(np.float32)}
    assert_same(result, outcome(job, X.astype(float), y), 1e-4)


@every_job
def test_the_input_is_not_changed(job, labelled):
    X, y = labelled
    before = X.copy()
    outcome(job, X, y)
    np.testing.assert_array_equal(X, before)


@every_job
@pytest.mark.parametrize("storage", ["memmap", "fortran", "float16", "pandas", "sparse"])
def test_the_input_is_never_copied_whole(job, storage, tmp_path, monkeypatch):
    monkeypatch.setattr(Backend, "block_size", 2**16)
    rng, y = np.random.default_rng(0), np.arange(30_000) % 4
    # The search for clusters holds 64 numbers for each labelled row, however wide it is.
    d = 200 if job in ("few-shot", "compact") else 100
    X = (rng.normal(size=(len(y), d)) + 3 * np.eye(d)[y]) * (rng.random((len(y), d)) < 0.3)

    def convert(X):
        if storage == "memmap":
            np.save(path := tmp_path / f"{id(X)}.npy", X)
            return np.load(path, mmap_mode="r")
        return {
            "fortran": np.asfortranarray,
            "float16": np.float16,
            "pandas": lambda X: pd.DataFrame(X).astype({0: "float32"}),
            "sparse": scipy.sparse.csr_array,
        }[storage](X)

    data, arguments = convert(X), targets(job, X, y, convert)
    # The kernel of the landmarks is larger than this input, whatever the number of rows.
    model = make(job, n_landmarks=100) if job == "few-shot" else make(job)
    if job == "compact":  # which samples 10 rows for each prototype
        model.set_params(n_landmarks=10)
    if job == "semi-supervised":
        model.set_params(max_unlabeled=100)
        arguments["y"] = np.where(np.arange(len(y)) < 20, y, -1)
    tracemalloc.start()
    output(model.fit(data, **arguments), data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.size * np.dtype(np.float32).itemsize


LABELS = {
    "string": lambda y: np.array(["a", "b", "c", "d"])[y],
    "list": lambda y: [f"class {label}" for label in y],
    "negative": lambda y: y - 9,
    "gapped": lambda y: y * 10**12,
    "float": lambda y: y * 2.0,
    "int8": lambda y: (y * 80 - 120).astype(np.int8),
    "int16": lambda y: (y * 10_000).astype(np.int16),
    "categorical": lambda y: pd.Series(
        pd.Categorical.from_codes(y + 1, ["unused", "a", "b", "c", "d"])
    ),
    "pandas nullable": lambda y: pd.Series(y, dtype="Int64"),
    "polars": lambda y: pl.Series(np.array(["a", "b", "c", "d"])[y]),
}


@jobs_with_labels
@pytest.mark.parametrize("kind", LABELS)
def test_labels(job, labelled, kind):
    X, y = labelled
    assert_same(outcome(job, X, LABELS[kind](y)), outcome(job, X, y))


@jobs_with_labels
def test_bool_labels(job, labelled):
    X, y = labelled[0], labelled[1] > 1
    assert_same(outcome(job, X, y), outcome(job, X, y.astype(int)))


def test_small_labels_overflow_no_count():
    y = np.repeat(np.arange(-100, 100), 300).astype(np.int8)
    X = y[:, None] + np.random.default_rng(0).normal(scale=0.05, size=(len(y), 2))
    fitted = NearestCentroidCertified().fit(X, y)
    assert fitted.class_counts_.tolist() == [300] * 200
    assert fitted.predict(X).dtype == np.int8
    assert fitted.score(X, y) == 1
