import dask.array as da
import numpy as np
import pandas as pd
import pool_reference
import pytest
from sklearn.datasets import load_digits

from skdircol import FewShotClassifier, SemiSupervisedClassifier
from skdircol.labeling import rows_to_label

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(params=["whole", "sample"])
def any_size(request, monkeypatch):
    if request.param == "sample":
        monkeypatch.setattr("skdircol._kernel.columns._AUTO_ROWS", 500)
        monkeypatch.setattr("skdircol._kernel.columns._LEAST_ROWS", 500)
        monkeypatch.setattr("skdircol.labeling._choose._CANDIDATES", 250)
        monkeypatch.setattr("skdircol._pool.sample._MOST_IN_FLOAT64", 0)


@pytest.mark.parametrize(("n_labels", "n_classes"), [(0, 0), (1, 1), (30, 4), (130, 4), (75, 25)])
def test_against_plain_facility_location(n_labels, n_classes, small_blocks):
    X, y = np.random.default_rng(0).normal(size=(230, 7)), np.full(230, -1)
    y[:n_labels] = np.arange(n_labels) % max(n_classes, 1)
    pool = X[n_labels:]
    covered = pool_reference.kernel(X[:n_labels], pool, pool).max(axis=0, initial=0)
    weights = np.ones(len(pool))
    if n_classes > 1:
        model = FewShotClassifier(ridge=0.3).fit(X[:n_labels], y[:n_labels])
        second, best = np.sort(model.decision_function(pool))[:, -2:].T
        beta = min(3, n_labels / 2 / max(n_classes, 20))
        weights = np.exp(-beta * (best - second) / np.median(best - second))
    K = pool_reference.kernel(pool, pool, pool)
    expected = pool_reference.facility_location(K, covered, weights, 12)
    assert (rows_to_label(X, y, 12) - n_labels).tolist() == expected
    lazy = da.from_array(X, chunks=(50, -1))
    assert (rows_to_label(lazy, y, 12) - n_labels).tolist() == expected


def test_chosen_rows_beat_random_ones_on_digits():
    X, digits = load_digits(return_X_y=True)
    pool, new = np.split(np.random.default_rng(0).permutation(len(X)), [800])
    y = np.full(800, -1)
    for _ in range(2):
        rows = rows_to_label(X[pool], y)
        y[rows] = digits[pool[rows]]
    chosen = SemiSupervisedClassifier().fit(X[pool], y).score(X[new], digits[new])
    thrice = FewShotClassifier().fit(X[pool[:120]], digits[pool[:120]]).score(X[new], digits[new])
    assert chosen > thrice - 0.01


@pytest.mark.usefixtures("any_size")
def test_it_finds_rare_classes():
    truth = np.repeat(np.arange(8), [600, 200, 125, 15, 15, 15, 15, 15])
    n_found = []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(8, 64))[truth] + rng.normal(size=(1000, 64))
        n_found.append(len(set(truth[rows_to_label(X, n_rows=20)])))
    # 20 random rows find 4.2 of the 8 classes.
    assert np.mean(n_found) > 7.5


@pytest.mark.usefixtures("any_size")
@pytest.mark.parametrize("noise", [0, 1e-4, 0.02])
def test_it_returns_no_taken_row_and_no_copy(noise):
    rng, instances = np.random.default_rng(0), np.arange(900) % 300
    X = rng.normal(size=(300, 40))[instances] + noise * rng.normal(size=(900, 40))
    y, excluded = np.where(np.arange(900) < 20, instances % 3, -1), np.arange(320, 500)
    chosen = instances[rows_to_label(X, y, 100, exclude=excluded)]
    assert sorted(chosen) == list(range(200, 300))


@pytest.mark.usefixtures("any_size")
def test_it_looks_past_a_flood_of_copies():
    X = np.zeros((5000, 10))
    X[::100] = np.random.default_rng(0).normal(size=(50, 10))
    assert len(np.unique(X[rows_to_label(X, n_rows=30)], axis=0)) == 30


def test_a_wild_row_hides_no_class():
    rng, truth = np.random.default_rng(0), np.arange(600) % 12
    X = (rng.normal(size=(12, 30))[truth] + 0.7 * rng.normal(size=(600, 30))).astype(np.float32)
    X[0] = -999_999
    assert len(set(truth[rows_to_label(X, n_rows=12)])) == 12


@pytest.mark.usefixtures("any_size")
def test_a_batch_may_be_larger_than_the_usual_sample():
    X = np.random.default_rng(0).normal(size=(700, 40))
    assert len(set(rows_to_label(X, n_rows=600))) == 600


@pytest.mark.parametrize("n_left", [0, 1, 2])
def test_when_too_few_rows_are_left(labelled, n_left):
    X, y = labelled[0], np.where(np.arange(140) < n_left, -1, labelled[1])
    with pytest.warns(UserWarning, match=f"Only {n_left} rows are left"):
        rows = rows_to_label(X, y)
    assert sorted(rows) == list(range(n_left))
    assert rows.dtype == np.intp


def test_it_keeps_no_state_and_gives_positions(labelled):
    X, y = labelled[0], np.where(np.arange(140) < 12, labelled[1], -1)
    rows, index = rows_to_label(X, y), np.arange(140)[::-1] + 1000
    names = pd.Series(np.where(y < 0, None, y.astype(str)), index)
    assert rows_to_label(pd.DataFrame(X, index), names).tolist() == rows.tolist()
    assert rows_to_label(X, y, 5).tolist() == rows[:5].tolist()
    assert rows_to_label(X, [None] * 140, exclude=[]).tolist() == rows_to_label(X).tolist()


@pytest.mark.parametrize(
    "convert",
    [set, np.float64, lambda r: np.isin(range(140), r), lambda r: 1 * np.isin(range(140), r)],
)
def test_ways_to_exclude(labelled, convert):
    first = rows_to_label(labelled[0]).tolist()
    others = np.delete(np.arange(140), first)
    expected = others[rows_to_label(labelled[0][others])]
    labelled[0][first[0]] = np.nan
    assert rows_to_label(labelled[0], exclude=convert(first)).tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        *(({"exclude": rows}, "positions from 0 to 139") for rows in ([140], [-1], [0.5], ["a"])),
        ({"exclude": [True, False]}, "True or False for each of its 140 rows"),
        ({"n_rows": 0}, "n_rows must be an integer"),
        ({"y": [0, 1]}, "inconsistent numbers"),
    ],
)
def test_bad_arguments(labelled, arguments, message):
    with pytest.raises(ValueError, match=message):
        rows_to_label(labelled[0], **arguments)


def test_every_backend_chooses_the_same_rows(labelled, backend, small_blocks):
    X, y = labelled[0], np.where(np.arange(140) < 12, labelled[1], -1)
    on_device = rows_to_label(backend.asarray(X), backend.asarray(y), exclude=backend.asarray([20]))
    assert on_device.tolist() == rows_to_label(X, y, exclude=[20]).tolist()
