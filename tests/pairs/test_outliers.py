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
