"""The same data, in any container and with labels of any type, gives one answer everywhere."""

import importlib.util
import inspect
import warnings
from functools import partial

import dask
import dask.array as da
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from entry_points import BLOCKED, ENTRY_POINTS, assert_one_answer, every_entry_point, make_data

import skdircol

torch, jnp, pa, dd = (
    importlib.import_module(module) if importlib.util.find_spec(package) else None
    for module, package in [
        ("torch", "torch"),
        ("jax.numpy", "jax"),
        ("pyarrow", "pyarrow"),
        ("dask.dataframe", "pyarrow"),
    ]
)
COLUMNS = list("abcde")


def dask_frame(frame):
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_pandas(frame, npartitions=2)


def words(y):
    return np.char.mod("class %02d", y)


ROWS = {
    "list": np.ndarray.tolist,
    "list of arrays": list,
    "list of masked rows": lambda X: [np.ma.masked_invalid(row) for row in X],
    "pandas": partial(pd.DataFrame, columns=COLUMNS),
    "pandas vectors": lambda X: pd.Series(list(X)),
    "pandas vectors and numbers": lambda X: pd.DataFrame({"v": list(X[:, :4]), "w": X[:, 4]}),
    "polars": partial(pl.DataFrame, orient="row"),
    "polars lists": lambda X: pl.DataFrame({"embedding": X.tolist()}),
    "polars arrays": pl.Series,
    "sparse": scipy.sparse.coo_array,
    "dask": lambda X: da.from_array(X, chunks=(40, -1)),
}
LABELS = {
    "list": np.ndarray.tolist,
    "floats": lambda y: 2.0 * y - 2,
    "int8": lambda y: (10 * y - 120).astype(np.int8),
    "uint64": lambda y: y.astype(np.uint64) + np.uint64(2**63),
    "list around 2**63": lambda y: [2**63 - 1 + label for label in y.tolist()],
    "list past 2**64": lambda y: [2**100 + label for label in y.tolist()],
    "strings": words,
    "bytes": lambda y: words(y).astype(bytes),
    "StringDType": lambda y: words(y).astype(np.dtypes.StringDType(na_object=None)),
    "dates": lambda y: np.datetime64("2020-01-01", "ns") + y,
    "list of dates": lambda y: (np.datetime64("2020-01-01") + y).tolist(),
    "pandas categories": lambda y: pd.Series(words(y), dtype="category"),
    "pandas nullable": lambda y: pd.Series(y + 2**60, dtype="Int64"),
    "polars": lambda y: pl.Series(words(y)),
    "dask": da.from_array,
}
if torch:
    ROWS["torch"] = torch.tensor
    ROWS["torch sparse"] = lambda X: torch.tensor(X).to_sparse()
    ROWS["list of tensors with gradients"] = lambda X: list(torch.tensor(X, requires_grad=True))
    ROWS["list of bfloat16 tensors"] = lambda X: list(torch.tensor(X).bfloat16())
    LABELS["torch"] = torch.tensor
    LABELS["list of tensors"] = lambda y: list(torch.tensor(y))
if jnp:
    ROWS["jax float32"] = partial(jnp.asarray, dtype="float32")
    LABELS["jax"] = jnp.asarray
if pa:
    ROWS["arrow lists"] = lambda X: pa.table({"embedding": X.tolist()})
    ROWS["dask frame"] = lambda X: dask_frame(pd.DataFrame(X, columns=COLUMNS))
    ROWS["dask vectors"] = lambda X: dask_frame(pd.DataFrame({"embedding": list(X)}))
    LABELS["dask series"] = lambda y: dask_frame(pd.Series(y))


@every_entry_point
def test_every_container_and_label_type_gives_one_answer(name):
    job, seed = ENTRY_POINTS[name], list(ENTRY_POINTS).index(name)
    containers = [kind for kind in ROWS if name in BLOCKED or "dask" not in kind]
    # Each container and each label type comes up, and the seed decides which ones meet.
    n_runs, rng = max(len(containers), len(LABELS)), np.random.default_rng(seed)
    runs = (np.resize(rng.permutation(list(kinds)), n_runs) for kinds in (containers, LABELS))
    with warnings.catch_warnings(), dask.config.set(scheduler="synchronous"):
        warnings.simplefilter("error")
        expected = job(make_data(seed))
        for container, labels in zip(*runs, strict=True):
            try:
                actual = job(make_data(seed, ROWS[container], LABELS[labels]))
                assert_one_answer(actual, expected, 1e-4 if "float" in container else 1e-8)
            except Exception as error:
                error.add_note(f"X as {container}, labels as {labels}")
                raise
            plt.close("all")


def test_no_entry_point_is_left_out():
    listed = inspect.getsource(importlib.import_module("entry_points"))
    for module in (
        skdircol,
        skdircol.fewshot,
        skdircol.labeling,
        skdircol.metrics,
        skdircol.plotting,
    ):
        for name in module.__all__:
            item = getattr(module, name)
            methods = [
                getattr(item, key, None) for key in ("fit", "split", "from_data", "from_estimator")
            ]
            for function in filter(inspect.isroutine, [item, *methods]):
                if {"X", "Z", "A"} & set(inspect.signature(function).parameters):
                    assert f"{name}(" in listed or f"{name}.from_" in listed


@pytest.mark.parametrize("name", ["few_shot_error", "variance_decomposition"])
@pytest.mark.parametrize("container", [kind for kind in ROWS if "dask" in kind])
def test_what_cannot_take_dask_says_what_to_pass(name, container):
    with pytest.raises(ValueError, match=r"does not take a Dask.*Pass a sample"):
        ENTRY_POINTS[name](make_data(0, ROWS[container]))
