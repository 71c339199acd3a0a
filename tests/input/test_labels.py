"""Labels keep their values, and those that are missing or cannot match are refused."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from outcomes import jobs_with_labels, make

from skdircol import DirectionalCollapseScorer, NearestCentroidCertified, PCAPlusPlus
from skdircol._input.arguments import fixed_seed
from skdircol._input.labels import positions_in, read_labels, take_labels, with_new_labels
from skdircol.backends import get_backend
from skdircol.fewshot import certify, forecast_error
from skdircol.metrics import variance_decomposition

DAYS = np.array(["2020-01-01", "2020-01-02", "2020-01-03", "2020-01-04"], "datetime64[D]")
TYPES = {
    "numbers": np.arange(4),
    "strings": np.array(list("0123")),
    "bytes": np.array(list("0123"), bytes),
    "dates": DAYS,
}


@pytest.mark.parametrize("fitted", TYPES)
def test_labels_of_another_type_than_the_fitted_ones(labelled, fitted):
    X, y = labelled
    classifier = NearestCentroidCertified().fit(X[::2], TYPES[fitted][y[::2]])
    calls = [
        classifier.score,
        classifier.partial_fit,
        lambda X, y: certify(classifier, X, y),
        DirectionalCollapseScorer().fit(X, TYPES[fitted][y]).score,
        PCAPlusPlus().partial_fit(X, TYPES[fitted][y]).partial_fit,
    ]
    for other in set(TYPES) - {fitted}:
        for call in calls:
            with pytest.raises(ValueError, match=f"holds {other}.*the classes are {fitted}"):
                call(X[1::2], TYPES[other][y[1::2]])


@pytest.mark.parametrize(
    ("classes", "labels"),
    [
        (np.array([0, 1]), np.array([True, False])),
        (np.array([3, 4], np.int8), np.array([4.0, 3.0])),
        (np.array([2**62, 2**62 + 1]), np.array([2**62 + 1, 2**62], np.uint64)),
        (np.array(["a", "b"]), np.array(["b", "a"], object)),
        (np.array(["a", "b"], object), np.array(["b", "a"], "T")),
        (DAYS[:2], DAYS[1::-1].astype("datetime64[ns]")),
    ],
)
def test_equal_labels_match_in_any_dtype(classes, labels):
    assert positions_in(classes, labels).tolist() == [1, 0]


@pytest.mark.parametrize(
    "values",
    [
        [7, 2**63 + 1, 2**63 + 2],
        [-1, 2**63 + 1, 2**63 + 2],
        [1.0, 2**60 + 1, 2**60 + 2],
        [np.int64(-1), np.uint64(2**60 + 1), np.uint64(2**60 + 2)],
        [0, 2**100, 2**100 + 1],
    ],
)
@pytest.mark.parametrize("container", [list, lambda values: pd.Series(values, dtype=object)])
def test_large_integers_keep_their_values(values, container):
    assert read_labels(container(values), 3).tolist() == [int(value) for value in values]


@pytest.mark.parametrize(
    ("known", "new"),
    [
        (np.array([2**60, 2**60 + 1]), np.array([2**60 + 2], np.uint64)),
        (np.array([-1, 2**60 + 1]), np.array([2**63 + 1], np.uint64)),
        (np.array([2**60, 2**60 + 1]), np.array([3.0])),
    ],
)
def test_large_integers_keep_their_values_across_batches(known, new):
    assert with_new_labels(known, new).tolist() == known.tolist() + new.tolist()


@pytest.mark.parametrize(
    "labels", [np.array([5, 2**63 + 1], np.uint64), np.array([5, 2**62 + 1], np.uint64)]
)
def test_large_integers_are_predicted_unchanged(backend, labels):
    predicted = take_labels(labels, backend.asarray(np.array([1, 0])), backend)
    assert get_backend("auto", predicted).to_numpy(predicted).tolist() == labels[::-1].tolist()


@jobs_with_labels
@pytest.mark.parametrize(
    "convert",
    [
        lambda y: np.where(y == 0, np.datetime64("NaT"), DAYS[y]),
        lambda y: pd.Series(pd.to_timedelta(y, unit="s")).where(y > 0),
        lambda y: np.array([None, *"abc"], np.dtypes.StringDType(na_object=None))[y],
        lambda y: np.array([np.nan, *"abc"], np.dtypes.StringDType(na_object=np.nan))[y],
        lambda y: pd.Series(y, dtype="Int64").where(y > 0),
        lambda y: pd.Series(y.astype(str), dtype="string").where(y > 0),
        lambda y: pd.Categorical.from_codes(y - 1, list("abc")),
        lambda y: pl.Series([label or None for label in y.tolist()]),
        lambda y: np.ma.masked_equal(y, 0),
        lambda y: list(np.ma.masked_equal(y, 0)),
        lambda y: list(np.ma.masked_equal(y.astype(str), "0")),
    ],
)
def test_missing_labels(job, labelled, convert):
    X, y = labelled
    with pytest.raises(ValueError, match=r"\by .*(missing|masked)"):
        make(job).fit(X, convert(y))


def test_a_mask_that_hides_nothing_is_fine(labelled):
    X, y = labelled
    fitted = NearestCentroidCertified().fit(np.ma.masked_invalid(X), np.ma.masked_less(y, 0))
    assert fitted.class_counts_.tolist() == [30, 45, 45, 20]


class CudfColumn:
    """What cuDF documents of a Series: no implicit conversion, and ``to_pandas``."""

    __module__ = "cudf.core.series"

    def __init__(self, series):
        self.to_pandas = lambda: series

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a host NumPy array via __array__ is not allowed")

    @property
    def index(self):
        return CudfColumn(self.to_pandas().index)


def test_labels_in_a_cudf_column(labelled):
    X, y = labelled
    column = CudfColumn(pd.Series(TYPES["strings"][y]))
    assert NearestCentroidCertified().fit(X, column).classes_.tolist() == list("0123")
    with pytest.raises(ValueError, match="missing"):
        NearestCentroidCertified().fit(X, CudfColumn(pd.Series(y).where(y > 0)))


def test_a_numpy_integer_is_the_same_seed(labelled):
    assert fixed_seed(np.uint8(3)) == 3
    plain, typed = (forecast_error(*labelled, 5, random_state=s).mean for s in (3, np.int64(3)))
    assert plain == typed


def test_row_ids_as_labels_do_not_look_like_collapse(labelled):
    with pytest.raises(ValueError, match="have one row, so their spread is unknown"):
        variance_decomposition(labelled[0], np.arange(140))
