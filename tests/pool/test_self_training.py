import numpy as np
import pool_reference
import pytest
import scipy.sparse
from outcomes import host
from scipy.special import softmax

from skdircol._base.labelled import LabelledRows
from skdircol._blocks.ridge import features_of, nystrom_ridges
from skdircol._blocks.rows import Rows
from skdircol._calibration.temperature import LeftOutScores, fit_temperature
from skdircol._kernel.compact_fit import learn_compact_rule
from skdircol._kernel.folds import Folds
from skdircol._pool import pool_fit, self_training


def first_rows(table, y):
    each = np.arange(len(y))
    return LabelledRows(table.select(each), np.unique(y), y, each, np.ones(len(y)), keys=each)


@pytest.mark.parametrize("whitening", [False, True])
@pytest.mark.parametrize("n_labelled", [4, 12])
def test_the_rule_and_all_scores_are_those_of_the_chosen_blend(
    labelled, backend, small_blocks, monkeypatch, whitening, n_labelled
):
    choices, cuts, cut = iter([int(not whitening), 2]), [], pool_fit._cut_pool
    monkeypatch.setattr(pool_fit, "_last_of_the_best", lambda *_: next(choices))
    monkeypatch.setattr(pool_fit, "_cut_pool", lambda *a: cuts.append(cut(*a)) or cuts[0])
    monkeypatch.setattr(self_training, "_N_STEPS", 50)  # the reference solves exactly
    X, new, y = labelled[0][:30], labelled[0][30:], np.arange(n_labelled) % (n_labelled // 4 + 1)
    table, rng = Rows.of(backend.asarray(X)), np.random.default_rng(0)
    rows = first_rows(table, y)
    folds, pool = Folds.of(rows, rng), np.arange(n_labelled, 30)
    supervised = learn_compact_rule(rows, folds, rng)
    fit, weight, pool_scores = pool_fit.learn_from_pool(
        table, rows, pool, folds, supervised, 4, rng
    )

    Z, Z_new = (pool_reference.points(A, X, whitening) for A in (X, new))
    kernels = pool_reference.compact_kernels(Z, Z_new, cuts[0], as_if_new=True)

    def blend(is_known):
        S, known = pool_reference.graph(Z, 4), np.flatnonzero(is_known)
        alone, with_pool = pool_reference.self_training(*kernels, S, y, known)
        return [0.6 * first + 0.4 * second for first, second in zip(alone, with_pool, strict=True)]

    held_out = [blend(k)[0][s] for k, s in zip(folds.known, folds.scored, strict=True)]
    scores, new_scores = blend(np.ones(n_labelled, bool))
    assert weight == 0.4
    assert 0 < fit.left_out.rounding < 1e-12
    np.testing.assert_allclose(fit.left_out.scores, np.vstack(held_out), atol=1e-8)
    np.testing.assert_allclose(pool_scores, scores[n_labelled:], atol=1e-8)
    actual = host(fit.rule.scores_of(Rows.of(backend.asarray(new))))
    np.testing.assert_allclose(actual, new_scores, atol=1e-8)


def test_a_few_steps_solve_the_diffusion_as_well_as_twenty_plain_ones(labelled):
    S = pool_reference.graph(pool_reference.points(labelled[0], labelled[0]), 10)
    values = np.eye(140, 20)
    exact = np.linalg.solve(np.eye(140) - 0.9 * S, S @ S @ values)
    actual = self_training._diffuse(scipy.sparse.csr_array(S), values)
    plain = sum(np.linalg.matrix_power(0.9 * S, step) for step in range(20)) @ S @ S @ values
    assert np.linalg.norm(actual - exact) < 1.3 * np.linalg.norm(plain - exact)


@pytest.mark.parametrize("n_labelled", [2, 4, 5, 23, 95])
def test_no_labelled_row_counts_toward_a_group_of_unlabelled_ones(labelled, n_labelled):
    Z = pool_reference.points(labelled[0][:100], labelled[0])
    members = pool_fit._cut_pool(Z, self_training.neighbour_graph(Z, 10), n_labelled)
    assert set(members[:n_labelled]).isdisjoint(members[n_labelled:])
    assert members[n_labelled:].min() >= 0
    assert np.bincount(members[members >= 0]).min() >= 5


def test_the_smoother_survives_a_singular_kernel_with_large_rounding():
    K, ones = 1 + 0.01 * np.random.default_rng(0).normal(size=(100, 100)), np.ones((100, 1))
    to_features = features_of(K)
    gram = (K @ to_features).T @ (K @ to_features)
    (smoother,) = nystrom_ridges(to_features, gram, K, np.ones(100), [0.3])
    np.testing.assert_allclose(smoother.left_out(ones, smoother.project(ones)), 1, atol=0.01)


def test_a_later_candidate_wins_within_so_many_standard_errors():
    rng, codes = np.random.default_rng(0), np.repeat([0, 1, 2], [20, 30, 50])
    one_hot = np.eye(3)[codes]
    candidates = [
        LeftOutScores(
            signal * one_hot + rng.normal(size=(100, 3)), codes, np.ones(100), np.zeros(3, bool), 0
        )
        for signal in (2, 1)
    ]
    better, worse = (
        np.sum((softmax(c.scores / fit_temperature(c)[0], axis=1) - one_hot) ** 2, axis=1)
        for c in candidates
    )
    weights = 1 / (3 * np.bincount(codes)[codes])
    mean = weights @ (worse - better)
    z = mean / np.linalg.norm(weights * (worse - better - mean))
    assert [pool_fit._last_of_the_best(candidates, share * z) for share in (0, 0.99, 1.01)] == [
        0,
        0,
        1,
    ]
    assert pool_fit._last_of_the_best(candidates[::-1], 0.0) == 1
