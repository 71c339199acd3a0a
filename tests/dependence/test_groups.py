"""Tight clusters are groups. Independent rows, modes and the classes of another task are not."""

import numpy as np
import pytest
import scipy.sparse
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score

from skdircol._dependence.groups import (
    effective_sizes,
    find_groups,
    independent_rows,
    screened_groups,
    squared_weights,
)
from skdircol._input.matrix import read_matrix


def views(n_instances, n_views, noise, n_features=64, seed=0):
    """Return shuffled views of some instances of 5 classes, their labels and their instances."""
    rng = np.random.default_rng(seed)
    instances, y = rng.permutation(n_instances * n_views) // n_views, np.arange(n_instances) % 5
    X = rng.normal(size=(5, n_features))[y] + rng.normal(size=(n_instances, n_features))
    return X[instances] + noise * rng.normal(size=X[instances].shape), y[instances], instances


def groups_of(X, y, given=None):
    return find_groups(read_matrix(X), y, given)


@pytest.mark.parametrize("noise", [0, 0.03, 0.2])
@pytest.mark.parametrize(("n_instances", "n_views"), [(15, 4), (100, 2), (25, 30), (1000, 3)])
def test_the_views_of_an_instance_are_one_group(backend, n_instances, n_views, noise):
    X, y, instances = views(n_instances, n_views, noise)
    assert adjusted_rand_score(instances, groups_of(backend.asarray(X), y)) == 1


FORMS = {
    "far": lambda X: X + 1e9,
    "tiny": lambda X: 1e-30 * X,
    "float32": lambda X: X.astype(np.float32),
    "sparse": scipy.sparse.csr_array,
    "dask": lambda X: pytest.importorskip("dask.array").from_array(X, chunks=(70, -1)),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_form_of_the_rows_plays_no_part(form):
    X, y, instances = views(50, 4, 0.2)
    assert adjusted_rand_score(instances, groups_of(FORMS[form](X), y)) == 1


def test_the_order_of_the_rows_plays_no_part():
    X, y, _ = views(50, 4, 0.4)
    assert adjusted_rand_score(groups_of(X, y), groups_of(X[::-1], y[::-1])[::-1]) == 1


@pytest.mark.parametrize("n_features", [1, 2, 5, 20, 500])
@pytest.mark.parametrize("n_rows", [15, 100, 1000])
def test_independent_rows_are_seldom_grouped(n_rows, n_features):
    draws = (views(n_rows, 1, 0, n_features, seed)[:2] for seed in range(20))
    assert np.mean([groups_of(X, y).max() + 1 for X, y in draws]) > 0.95 * n_rows


def test_real_independent_rows_are_not_grouped():
    X, y = load_digits(return_X_y=True)
    for n_rows in 30, 200, 1797:
        assert groups_of(X[:n_rows], y[:n_rows]).max() + 1 == n_rows


def test_a_cluster_that_is_much_of_its_class_is_a_mode():
    for n_views, n_groups in (10, 10), (40, 400):  # each class has two clusters
        assert groups_of(*views(10, n_views, 0.2)[:2]).max() + 1 == n_groups


def test_clusters_that_recur_in_every_class_are_those_of_another_task():
    rng, y, other = np.random.default_rng(0), np.arange(120) % 2, np.arange(120) // 6
    X = rng.normal(size=(2, 64))[y] + rng.normal(size=(20, 64))[other]
    assert groups_of(X + 0.1 * rng.normal(size=X.shape), y).max() + 1 == 120


def test_an_id_for_each_row_keeps_copies_together_and_clusters_apart():
    X, y, _ = views(50, 4, 0.2)
    groups = groups_of(np.vstack([X, X[:7]]), np.append(y, y[:7]), np.arange(207))
    np.testing.assert_array_equal(groups, np.r_[:200, :7])


def test_a_shared_row_does_not_chain_the_given_groups():
    X, y, _ = views(60, 1, 0)
    given = np.arange(60) // 3
    X[::3], y[::3] = X[0], y[0]  # every customer has sent one common message
    groups = groups_of(X, y, given)
    np.testing.assert_array_equal(groups, np.where(np.arange(60) % 3, given, 0))


@pytest.mark.parametrize("n_instances", [30, 60, 70, 400, 3000])  # the screen reads up to 192 rows
def test_the_screen_passes_independent_rows_and_stops_at_dependent_ones(n_instances):
    X, y, instances = views(n_instances, 3, 0.2)
    assert adjusted_rand_score(instances, screened_groups(read_matrix(X), y)) == 1
    X, y, _ = views(3 * n_instances, 1, 0)
    assert screened_groups(read_matrix(X), y) is None


def test_effective_sizes_are_kishs():
    codes, groups = np.array([0, 0, 0, 0, 1, 1, 1]), np.array([0, 0, 0, 1, 1, 2, 3])
    weights = np.array([1.0, 1, 1, 1, 2, 2, 4])
    squares = squared_weights(codes, 3, weights, groups)
    actual = effective_sizes(np.bincount(codes, weights, 3), squares)
    np.testing.assert_allclose(actual, [4**2 / (9 + 1), 8**2 / (4 + 4 + 16), 0])


@pytest.mark.parametrize(("n_copies", "sizes"), [(5, [100]), (6, [100, 94])])
def test_a_few_copies_are_counted_as_they_come(n_copies, sizes):
    groups = np.arange(100) % (100 - n_copies)
    assert list(map(len, independent_rows(groups, None))) == sizes
