import numpy as np
import pytest
import scipy.sparse
from outcomes import host

from skdircol import PCAPlusPlus
from skdircol.datasets import make_contrastive_factors
from skdircol.metrics import subspace_distance


def lazy(*arguments):
    return pytest.importorskip("dask.array").from_array(*arguments)


def spoilt(size, seed=0, n_features=100):
    data = make_contrastive_factors(500, n_features, random_state=seed)
    noise = np.random.default_rng([1, seed]).normal(scale=size, size=(5, n_features))
    data.X[[3, 70, 499]] += noise[:3]
    data.X_pos[[70, 200]] += noise[3:]
    return data


# At size 3 a faulty row is no longer than many a good one, but it lies off their axes.
@pytest.mark.parametrize("size", [3, 40, 1e6])
@pytest.mark.parametrize("seed", range(3))
def test_outliers_are_found_and_do_no_harm(size, seed):
    data = spoilt(size, seed)
    model = PCAPlusPlus(5, robust=True).fit(data.X, X_pos=data.X_pos)
    assert model.outliers_.tolist() == [3, 70, 200, 499]
    assert subspace_distance(model.components_, data.signal) < 0.125


@pytest.mark.parametrize("solver", ["features", "samples", "iterative"])
def test_the_fit_is_that_of_the_other_pairs(backend, solver):
    data = spoilt(40, n_features=20)
    model = PCAPlusPlus(5, truncation=10, shrinkage=0, robust=True, solver=solver)
    model.fit(backend.asarray(data.X[:100]), X_pos=backend.asarray(data.X_pos[:100]))
    X, X_pos = (np.delete(view[:100], [3, 70], axis=0) for view in (data.X, data.X_pos))
    expected = PCAPlusPlus(5, truncation=10, shrinkage=0).fit(X, X_pos=X_pos)
    assert expected.outliers_ is None
    assert backend.holds(model.outliers_)
    np.testing.assert_allclose(host(model.components_), expected.components_, atol=1e-8)


@pytest.mark.parametrize(
    "convert",
    [
        scipy.sparse.csr_array,
        lambda A: lazy(A, (300, -1)),
        lambda A: (1e25 * A).astype(np.float32),
    ],
    ids=["sparse", "dask", "huge float32"],
)
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_groups_lose_only_their_outlying_rows(convert, method):
    data = spoilt(40, n_features=20)
    X, ids = convert(np.vstack([data.X, data.X_pos])), np.tile(np.arange(500), 2)
    model = getattr(PCAPlusPlus(robust=True), method)(X, pair_ids=ids)
    assert model.outliers_.tolist() == [3, 70, 499, 570, 700]
    assert model.n_components_ == 5


def test_a_small_distant_class_is_kept():
    rng, y = np.random.default_rng(0), np.repeat([0, 1, 2], [200, 200, 8])
    X = rng.normal(size=(408, 10)) + np.array([0, 2, 50])[y, None]
    X[5] -= 50
    assert PCAPlusPlus(robust=True).fit(X, y).outliers_.tolist() == [5]


def test_bad_input(views):
    with pytest.raises(ValueError, match="robust must be"):
        PCAPlusPlus(robust="yes").fit(views.X, X_pos=views.X_pos)
    with pytest.raises(ValueError, match="no variance"):
        PCAPlusPlus(robust=True).fit(np.ones((30, 3)), X_pos=np.ones((30, 3)))
    views.X_pos[7, 0] = np.nan
    with pytest.raises(ValueError, match="X_pos contains NaN"):
        PCAPlusPlus(robust=True).fit(views.X, X_pos=views.X_pos)


def spoil(kind, data, rng):
    rows = [3, 70, 200, 201, 499]
    if kind == "noise":
        data.X[rows] += 20 * rng.normal(size=(5, 50))
    elif kind == "noise in both views":
        for view in data.X, data.X_pos:
            view[rows] += 1e6 * rng.normal(size=(5, 50))
    elif kind == "a code for missing":
        data.X_pos[rows] = 9999
    elif kind == "one cell":
        data.X[rows, [0, 1, 2, 3, 4]] = 1000
    elif kind == "other units":
        data.X[rows] *= 100
        data.X_pos[rows] *= 100
    else:
        rows = list(range(0, 500, 10))
        data.X[rows] += 50 * rng.normal(size=(50, 50))
    return rows


@pytest.mark.parametrize(
    "kind",
    ["noise", "noise in both views", "a code for missing", "one cell", "other units", "a tenth"],
)
def test_gross_outliers_do_not_spoil_the_default(kind, backend):
    data = make_contrastive_factors(random_state=0)
    rows = spoil(kind, data, np.random.default_rng(1))
    model = PCAPlusPlus().fit(backend.asarray(data.X), X_pos=backend.asarray(data.X_pos))
    assert host(model.outliers_).tolist() == rows
    plain = PCAPlusPlus(robust=False).fit(data.X, X_pos=data.X_pos)
    errors = [subspace_distance(host(m.components_), data.signal) for m in (model, plain)]
    assert errors[0] < 0.1 < 0.2 < errors[1]


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("source", ["X_pos", "pair_ids", "dask"])
def test_the_default_keeps_a_rare_event_and_a_rare_background(source, method):
    data, rng = make_contrastive_factors(random_state=0), np.random.default_rng(1)
    event, background, fault = 30 * rng.normal(size=(3, 50))
    data.X[:4] += event
    data.X_pos[:4] += event
    data.X[100::20] += background
    data.X_pos[7] += fault
    X, pairs = data.X, {"X_pos": data.X_pos}
    if source != "X_pos":
        X, pairs = np.vstack([data.X_pos, X]), {"pair_ids": np.tile(np.arange(500), 2)}
    model = getattr(PCAPlusPlus(), method)(lazy(X, (300, -1)) if source == "dask" else X, **pairs)
    assert model.outliers_.tolist() == [7]
    kept, suppressed = np.linalg.norm([event, background] @ model.components_.T, axis=1)
    assert suppressed < 0.05 * kept
    assert kept > 0.5 * np.linalg.norm(event)


@pytest.mark.parametrize(
    ("n", "in_first", "in_second", "left_out"),
    [
        (200, [24, 24], [], [0, 1]),
        (200, [24, 24, *[11] * 6], [], []),
        (60, [24, 24], [], [0, 1]),
        (60, [24, 24], [24], []),
        (200, [24, 24], [24, 24], [0, 1, 10, 11]),
    ],
    ids=["two faults", "milder rows", "two of few", "a third in X_pos", "1% of each view"],
)
def test_a_rare_background_shows_in_milder_rows_and_in_both_views(n, in_first, in_second, left_out):
    rng = np.random.default_rng(0)
    X, X_pos = rng.normal(size=(2, n, 6)) + rng.normal(size=(n, 1)) * [0, 0, 0, 0, 0, 3]
    X[: len(in_first), 0] = in_first
    X_pos[10 : 10 + len(in_second), 0] = in_second
    assert PCAPlusPlus(1).fit(X, X_pos=X_pos).outliers_.tolist() == left_out


def test_the_default_keeps_a_rare_class_with_a_wide_spread():
    rng, y = np.random.default_rng(0), np.repeat([0, 1, 2], [300, 300, 5])
    X = rng.normal(size=(605, 10)) * np.array([1, 1, 20])[y, None] + np.array([0, 2, 30])[y, None]
    X[5] -= 50
    assert PCAPlusPlus().fit(X, y).outliers_.tolist() == [5]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("method", "fewest"), [("fit", 20), ("partial_fit", 100)])
def test_the_default_needs_enough_rows_to_judge_by(method, fewest):
    data = spoilt(1e3, n_features=20)
    for n, expected in (fewest - 1, False), (fewest, True):
        model = getattr(PCAPlusPlus(), method)(data.X[:n], X_pos=data.X_pos[:n])
        assert (3 in model.outliers_) == expected
