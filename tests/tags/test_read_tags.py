"""Every way to write down tags gives one result, or an error that names the cause."""

import io
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from entry_points import ENTRY_POINTS, make_data
from tagged import as_lists, first_labelled, tagged_rows

from skdircol import MultiLabelClassifier, SemiSupervisedClassifier
from skdircol._tags.read import has_tags, read_tags

X, FULL, _ = tagged_rows(40, 3)
FULL[:3] = np.eye(3)
Y = first_labelled(FULL, 30)[::-1].copy()  # so that a gap comes first
GAPS = np.where(Y < 0, np.nan, Y)
NAMES = ["a", "b", "c"]
pytestmark = pytest.mark.filterwarnings("error")


def through_csv(frame):
    return pd.read_csv(io.StringIO(frame.to_csv(index=False)))


def dask_array(A):
    return pytest.importorskip("dask.array").from_array(A, chunks=(7, 2))


def arrow_lists(lists):
    return pytest.importorskip("pyarrow").array(lists)


MATRICES = {
    "integers": lambda: Y,
    "NaN": lambda: GAPS,
    "float16": lambda: GAPS.astype(np.float16),
    "masked": lambda: np.ma.masked_less(Y, 0),
    "lists of numbers": Y.tolist,
    "lists of text": lambda: Y.astype(str).tolist(),
    "lists of flags, and None": lambda: [None if r[0] < 0 else (r > 0).tolist() for r in Y],
    "list of arrays": lambda: list(Y),
    "lists of positions": lambda: as_lists(Y, range(3)),
    "arrays of positions": lambda: [None if r[0] < 0 else np.flatnonzero(r) for r in Y],
    "positions, and -1": lambda: [[-1] if own is None else own for own in as_lists(Y, range(3))],
    "sparse": lambda: scipy.sparse.csr_array(Y),
    "old sparse": lambda: scipy.sparse.lil_matrix(GAPS),
    "dask": lambda: dask_array(Y),
    "torch": lambda: pytest.importorskip("torch").tensor(Y),
}
NAMED = {
    "frame": lambda: pd.DataFrame(Y, columns=NAMES),
    "nullable": lambda: pd.DataFrame(GAPS, columns=NAMES).astype("boolean"),
    "csv": lambda: through_csv(pd.DataFrame(GAPS, columns=NAMES).astype("boolean")),
    "spaces in the header": lambda: pd.DataFrame(Y, columns=["\ufeffa", " b", "c "]),
    "polars": lambda: pl.DataFrame(GAPS, NAMES, orient="row").fill_nan(None),
    "lists": lambda: as_lists(Y),
    "sets": lambda: [own and set(own) for own in as_lists(Y)],
    "a tag twice": lambda: [own and 2 * own for own in as_lists(Y)],
    "split text": lambda: pd.Series(as_lists(Y)).str.join(" , ").str.split(","),
    "one column": lambda: pd.DataFrame({"tags": as_lists(Y)}),
    "polars lists": lambda: pl.Series(as_lists(Y)),
    "arrow lists": lambda: arrow_lists(as_lists(Y)),
}


@pytest.mark.parametrize("kind", MATRICES | NAMED)
def test_every_container_gives_the_same_tags(kind):
    given = (MATRICES | NAMED)[kind]()
    labelled, classes, tags = read_tags(given, 40)
    assert has_tags(given)
    assert labelled.tolist() == list(range(10, 40))
    assert classes.tolist() == (NAMES if kind in NAMED else [0, 1, 2])
    np.testing.assert_array_equal(tags.toarray(), Y[10:] == 1, strict=True)


@pytest.mark.parametrize(
    ("given", "classes", "expected"),
    [
        ([[0, 1], [1, 0]], [0, 1], [[0, 1], [1, 0]]),
        ([[0, 1], [1], []], [0, 1], [[1, 1], [0, 1], [0, 0]]),
        ([{0, 1}, {0, 1}], [0, 1], [[1, 1], [1, 1]]),
        ([[7, 1], [1, 3]], [1, 3, 7], [[1, 0, 1], [1, 1, 0]]),
        ([("b", "a"), ("c", "a")], NAMES, [[1, 1, 0], [1, 0, 1]]),
        ([["b"], ["a"]], ["a", "b"], [[0, 1], [1, 0]]),
        ([np.array(["a", "b"]), np.array(["b"])], ["a", "b"], [[1, 1], [0, 1]]),
        (pd.DataFrame({"z": [1, 0], "a": [1, 1]}), ["z", "a"], [[1, 1], [0, 1]]),
    ],
)
def test_small_cases(given, classes, expected):
    _, found, tags = read_tags(given, None)
    assert (found.tolist(), tags.toarray().tolist()) == (classes, expected)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ([[0, 1, 0], [1, 0], [0, 0, 1]], "ragged matrix, of 2 to 3 columns"),
        ([[0, 1], [1, np.nan], [1, 1]], "Row 1 of Y has other values"),
        (np.array([[1, 1], [1, -1], [-1, 1]]), "Put 0 where a row lacks a tag"),
        (np.array([[1, 0], [0, 1], [2, 0]]), "Row 2 of Y has other values"),
        ([[0, 0, 2], [0, 1, 0], [1, 0, 0]], "Row 0 of Y has other values"),
        ([[0.9, 0.1], [0.2, 0.8], [0.5, 0.6]], "continuous"),
        (pd.DataFrame({"a": ["x", "", "x"], "b": [0, 1, 1]}), "other values"),
        (pd.DataFrame(np.eye(3), columns=["a", "b", "a "]), "one column for each of 'a'"),
        (["a,b", "a", "b"], "Split a text of tags"),
        ([["a", "b"], "a", ["b"]], "a list of tags for each row"),
        ([0, 1, 1], "use FewShotClassifier"),
        (None, "must be a 0/1 matrix"),
        ([["a", 1], ["a"], []], "all strings or all numbers"),
        (np.eye(4), "must have 3 rows; got 4"),
        ([None] * 3, "0 sample"),
        ([[], [], []], "no tag that only some"),
        (np.ones((3, 2)), "no tag that only some"),
    ],
)
def test_what_is_refused(given, cause):
    with pytest.raises(ValueError, match=cause):
        MultiLabelClassifier().fit(X[:3], given)


def test_tags_that_differ_by_case_draw_a_warning():
    with pytest.warns(UserWarning, match="differ only by case"):
        read_tags([["a"], ["A", "b"]], 2)


def test_held_out_tags_are_matched_by_name():
    known = np.array(["b", "a"])
    for given in [["A "], ["new", "b"]], pd.DataFrame({"a": [1, 0], "new": [0, 1], "b": [0, 1]}):
        _, classes, tags = read_tags(given, 2, known)
        assert classes.tolist() == ["b", "a", "new"]
        assert tags.toarray().tolist() == [[0, 1, 0], [1, 0, 1]]
    # After a bare matrix, only columns that are named by position are put in order.
    for columns, expected in ([1, 0], [[0, 1]]), (["x", "y"], [[1, 0]]):
        _, _, tags = read_tags(pd.DataFrame([[1, 0]], columns=columns), 1, np.arange(2))
        assert tags.toarray().tolist() == expected
    with pytest.raises(ValueError, match="one column for each of 'b'"):
        read_tags(pd.DataFrame({"a": [1, 0], "c": [0, 1]}), 2, known)
    with pytest.raises(ValueError, match="3 columns, for 2 tags"):
        read_tags(np.eye(3), 3, known)


TAKE_TAGS = {"suspect_labels", "compare_representations"}
# These read no y, or make their own from it.
NO_Y = {"check_drift", "effective_rank", "subspace_distance", "SemiSupervisedClassifier"}
OTHER_WORDS = "rows_to_label", "X_pos", "_ids", "robust", "separate", "fit_transform", "PCAPlus"
OTHER_WORDS += "n_neighbors", "permutation", "alignment", "tags"
REFUSERS = [
    name
    for name in ENTRY_POINTS
    if name in ("PCAPlusPlus y", "ProjectionDisplay")
    or not (name in TAKE_TAGS | NO_Y or any(word in name for word in OTHER_WORDS))
]


@pytest.mark.parametrize("name", [*REFUSERS, "SemiSupervisedClassifier.fit"])
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array, as_lists])
def test_all_else_points_to_the_classifier(name, form):
    job = ENTRY_POINTS.get(name, lambda d: SemiSupervisedClassifier().fit(d.X, d.y))
    data = replace(make_data(0), y=form(tagged_rows(72, 3)[1]))
    with warnings.catch_warnings(action="ignore"), pytest.raises(ValueError, match="MultiLabel"):
        job(data)
