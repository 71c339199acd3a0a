from itertools import permutations, product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skdircol._pairs.checks.diagnostics import PairSample
from skdircol._pairs.permutations import alignments_and_p_values, find_held_out


def statistics(Z, instances, strata):
    """Each column's alignment and its studentised value, from a list of all ordered pairs."""
    pairs = [(i, j) for i, j in permutations(range(len(Z)), 2) if instances[i] == instances[j]]
    left, right = np.transpose(pairs)
    results = []
    for k in range(Z.shape[1]):
        known = np.column_stack([strata[:, None] == np.unique(strata), Z[:, :k]])
        z = Z[:, k] - known @ np.linalg.lstsq(known, Z[:, k])[0]
        terms = z[left] * z[right] / (np.bincount(instances)[instances[left]] - 1)
        results.append((terms.sum() / (z @ z), terms.sum() / np.sqrt(2 * terms @ terms)))
    return np.transpose(results)


def test_the_p_values_are_those_of_all_permutations():
    instances, strata = np.array([0, 1, 2, 0, 1, 2, 2]), np.array([3, 0, 3, 0, 3, 0, 3])
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(7, 3)) + [4, 1, 0] * rng.normal(size=(3, 3))[instances] + strata[:, None]
    alignments, observed = statistics(Z, instances, strata)
    by_chance = []
    for first, second in product(permutations([0, 2, 1, 2]), permutations([1, 0, 2])):
        shuffled = np.empty(7, int)
        shuffled[strata == 3], shuffled[strata == 0] = first, second
        by_chance.append(statistics(Z, shuffled, strata)[1])
    largest = [np.max(np.array(by_chance)[:, k:], axis=1) for k in range(3)]
    exact = [np.mean(largest[k] >= observed[k] - 1e-9) for k in range(3)]
    actual, p_values = alignments_and_p_values(Z, instances, strata, 3000, rng)
    assert_allclose(actual, alignments)
    # That is 3.3 standard errors at most.
    assert_allclose(p_values, np.maximum.accumulate(exact), atol=0.03)
    assert len(set(p_values)) > 1


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_the_least_p_value_and_columns_with_nothing_new(unit):
    rng, instances = np.random.default_rng(0), np.tile(np.arange(30), 2)
    shared, also_shared = rng.normal(size=(2, 30))[:, instances]
    Z = np.column_stack([shared, (3 * shared + 1).astype(np.float32), also_shared, np.ones(60)])
    alignments, p_values = alignments_and_p_values(unit * Z, instances, np.zeros(60, int), 19, rng)
    assert_array_equal(alignments[[1, 3]], 0)
    assert p_values[0] == 1 / 20
    # A later component is not called shared past one that is not.
    assert alignments[2] > 0.8
    assert p_values[2] == p_values[1] > 0.5


def test_more_columns_than_rows():
    rng = np.random.default_rng(0)
    Z, instances = rng.normal(size=(4, 6)), np.array([0, 0, 1, 1])
    alignments, p_values = alignments_and_p_values(Z, instances, np.zeros(4, int), 9, rng)
    assert_array_equal(alignments[3:], [0, 0, 0])
    assert_array_equal(p_values[3:], [1, 1, 1])


@pytest.mark.parametrize(("n_instances", "run"), [(12, 2), (40, 4), (160, 8)])
def test_each_batch_is_halved_in_runs_of_whole_instances(n_instances, run):
    instances = np.append(np.repeat(np.arange(2 * n_instances), 3), -1)
    is_held_out = find_held_out(instances, instances % 2)
    assert not is_held_out[-1]
    for batch in 0, 1:
        runs = is_held_out[:-1][instances[:-1] % 2 == batch].reshape(-1, 2, 3 * run)
        assert np.all(runs == runs[:, :, :1])
        assert np.all(runs[:, 0] != runs[:, 1])
        assert len(set(runs[:, 0, 0])) == 2


@pytest.mark.parametrize(("shape", "drift"), [((1000, 2), 0.7), ((64, 100), 1.5)])
def test_dependent_runs_are_told_from_independent_rows(shape, drift):
    rng = np.random.default_rng(0)
    for _ in range(20):
        first, second = 1e-8 * rng.normal(size=(2, *shape))
        assert not PairSample(first, second, 0.0).has_dependent_runs()
        drifting = first + drift * np.repeat(second[::8], 8, axis=0)[::-1]
        assert PairSample(drifting, second, 0.0).has_dependent_runs()
