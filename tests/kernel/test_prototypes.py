import numpy as np
import pool_reference
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from outcomes import host

from skdircol._blocks.rows import Rows
from skdircol._blocks.sparse_products import multiplier
from skdircol._kernel.prototypes import cut_into_groups
from skdircol._kernel.space import Space, _pull_in_outliers


@given(
    sizes=st.lists(st.integers(1, 60), min_size=1, max_size=5).filter(lambda s: sum(s) >= 5),
    n_features=st.integers(1, 20),
    most=st.integers(5, 40),
    has_ties=st.booleans(),
    seed=st.integers(0, 1000),
)
def test_each_group_has_five_rows_and_a_large_class_has_its_own(
    sizes, n_features, most, has_ties, seed
):
    rng, codes = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    X = rng.standard_cauchy((len(codes), n_features))
    members = cut_into_groups(pool_reference.unit(np.sign(X) if has_ties else X), codes, most)
    assert np.bincount(members).min() >= 5
    assert members.max() < most
    is_large = np.array(sizes)[codes] >= 5
    assert len(set(zip(members[is_large], codes[is_large], strict=True))) == len(
        set(members[is_large])
    )


def test_groups_follow_clusters_whatever_the_order(backend):
    rng, truth = np.random.default_rng(0), np.arange(600) % 12
    Z = pool_reference.unit(rng.normal(size=(12, 30))[truth] + 0.3 * rng.normal(size=(600, 30)))
    members, order = cut_into_groups(Z, 0 * truth, 600), rng.permutation(600)
    assert len(set(zip(members, truth, strict=True))) == members.max() + 1 > 600 / 10
    shuffled = cut_into_groups(backend.asarray(Z[order]), 0 * truth, 600)
    np.testing.assert_array_equal(shuffled, members[order])


@pytest.mark.parametrize(("n_rows", "n_features"), [(60, 5), (30, 12), (20, 50), (4, 9)])
def test_the_robust_space_against_dense_formulas(backend, n_rows, n_features):
    X = np.random.default_rng(0).normal(size=(n_rows + 9, n_features)) * np.arange(
        1, n_features + 1
    )
    space = Space.of(Rows.of(backend.asarray(X[:n_rows])), True, robust=True)
    assert space.Q.shape[1] == min(n_rows // 5, n_features)
    actual = host(space.points(Rows.of(backend.asarray(X))))
    expected = pool_reference.points(X, X[:n_rows], True)
    np.testing.assert_allclose(actual @ actual.T, expected @ expected.T, atol=1e-10)


def test_only_a_wild_row_is_moved_and_it_keeps_its_direction(backend):
    X = 100 + np.array([[0.0, 0], *[[1, 0], [-1, 0], [0, 1], [0, -1]] * 10, [3, 0], [-400, 200]])
    X[:, 1] += 50
    moved = _pull_in_outliers(backend.asarray(X), backend)
    np.testing.assert_allclose(host(moved), [*X[:-1], [97, 151.5]])


@pytest.mark.parametrize("width", [1, 9])
def test_a_sparse_product_on_any_backend(backend, small_blocks, width):
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(40, 90)) * (rng.random((40, 90)) < rng.random((40, 1)))
    matrix[:, 7], A = 1, rng.normal(size=(90, width))
    product = multiplier(scipy.sparse.csr_array(matrix), backend.asarray(A))
    np.testing.assert_allclose(host(product(backend.asarray(A))), matrix @ A, atol=1e-12)
