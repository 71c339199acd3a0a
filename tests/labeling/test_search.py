"""rows_to_label with a target."""

import numpy as np
import pandas as pd
import pool_reference
import pytest

from skdircol.labeling import rows_to_label

pytestmark = pytest.mark.filterwarnings("error")


def topics(n_rows=4000, n_topics=100):
    rng = np.random.default_rng(0)
    y, means = rng.permutation(n_rows) % n_topics, rng.normal(size=(n_topics, 32))
    return means[y] + rng.normal(size=(n_rows, 32)), y, means


def test_the_order_is_that_of_plain_kernel_ridge(backend, small_blocks):
    X, y = np.random.default_rng(0).normal(size=(200, 7)), np.full(200, -1)
    y[:12] = np.arange(12) % 3
    K = pool_reference.kernel(X, X[:12], X)
    scores = K[12:] @ np.linalg.solve(K[:12] + 0.3 * np.eye(12), y[:12] == 0)
    rows = rows_to_label(backend.asarray(X), y, 30, target=0)
    assert rows.tolist() == (12 + np.argsort(-scores)[:30]).tolist()


@pytest.mark.parametrize("start", ["example", "name"])
def test_most_of_a_rare_class_is_found_from_a_pool_larger_than_any_sample(start, monkeypatch):
    for name in "_AUTO_ROWS", "_LEAST_ROWS":
        monkeypatch.setattr(f"skdircol._kernel.columns.{name}", 300)
    (X, truth, means), found = topics(), []
    for topic in range(4):
        first = means[topic] if start == "name" else X[truth == topic][0]
        rows_and_start, y = np.vstack([X, first]), np.append(np.full(len(X), -1), topic)
        for _ in range(5):
            rows = rows_to_label(rows_and_start, y, 10, target=topic)
            y[rows] = truth[rows]
        found.append(np.mean(y[:-1][truth == topic] == topic))
    assert np.mean(found) > 0.85


def test_no_labelled_excluded_or_copied_row_comes_back():
    X, truth, _ = topics(400, 10)
    X, y = np.vstack([X, X]), np.full(800, None)
    y[0], skipped = "refund", np.flatnonzero(truth == truth[0])[1:4]
    X[5] = np.nan
    rows = rows_to_label(X, y, 20, target=" Refund", exclude=[*skipped, 5]) % 400
    assert len(set(rows)) == 20
    assert set(rows).isdisjoint([0, *skipped])
    assert np.all(truth[rows[:5]] == truth[0])


def test_a_date_is_a_target():
    X, truth, _ = topics(400, 10)
    days = pd.Series(pd.to_datetime(["2020-01-01"] + [None] * 399))
    assert np.all(truth[rows_to_label(X, days, 3, target=days[0])] == truth[0])


@pytest.mark.parametrize("row", [3, 3999])
def test_a_row_with_nan_is_refused_wherever_it_is(row, monkeypatch):
    monkeypatch.setattr("skdircol.labeling._search._CENTRED_ON", 10)
    X, y = topics()[0], np.append(1, np.full(3999, -1))
    X[row, 0] = np.nan
    with pytest.raises(ValueError, match="X contains NaN"):
        rows_to_label(X, y, target=1)


@pytest.mark.parametrize(
    ("y", "target", "message"),
    [
        (None, 1, "No row of y has the label target=1. Label one example"),
        ([0, 2, -1, -1], 1, "No row of y .* It has 0, 2"),
        ([0, 2, -1, -1], -1, "No row of y"),
        ([0, 2, -1, -1], "2", "target holds strings"),
        ([0, 2, -1, -1], [0, 2], "one label"),
    ],
)
def test_a_target_that_is_no_label_is_refused(y, target, message):
    with pytest.raises(ValueError, match=message):
        rows_to_label(np.eye(4), y, 1, target=target)
