import numpy as np
import pool_reference
import pytest
from scipy.special import softmax

from skdircol._base.labelled import LabelledRows
from skdircol._blocks.ridge import features_of, nystrom_ridges
from skdircol._blocks.rows import Rows
from skdircol._calibration.temperature import LeftOutScores, fit_temperature
from skdircol._classify.kernel import Kernel
from skdircol._classify.kernel_fit import learn_kernel_rule
from skdircol._pool import pool_fit
from skdircol._pool.self_training import SelfTrainer, count_landmarks


def first_rows(X, y, groups=None):
    n = len(y)
    return LabelledRows(Rows.of(X[:n]), np.unique(y), y, np.arange(n), np.ones(n), groups)


@pytest.mark.parametrize("whitening", [False, True])
@pytest.mark.parametrize("n_landmarks", [25, 60])
@pytest.mark.parametrize("n_known", [10, 14])
def test_self_training_against_dense_formulas(
    labelled, monkeypatch, whitening, n_landmarks, n_known
):
    monkeypatch.setattr("skdircol._pool.self_training.auto_landmarks", lambda _: n_landmarks)
    monkeypatch.setattr("skdircol._pool.self_training._LEAST_UNLABELLED_LANDMARKS", 1)
    X, new, y = labelled[0][:60], labelled[0][60:], np.arange(14) % 4
    rows, is_known = Rows.of(X), np.arange(14) < n_known
    trainer = SelfTrainer.of(rows, 14, Kernel.of(rows, whitening), 4)
    coefficients, actual = trainer.fit(first_rows(X, y), is_known)

    K, K_new = (pool_reference.kernel(A, X, X, whitening) for A in (X, new))
    known = np.flatnonzero(is_known)
    scores, _, with_pool = pool_reference.self_training(K, K_new, y, known, 4, n_landmarks)
    np.testing.assert_allclose(actual, scores, atol=1e-8)
    np.testing.assert_allclose(K_new[:, :n_landmarks] @ coefficients, with_pool, atol=1e-8)


def test_the_rule_and_all_scores_are_those_of_the_chosen_blend(labelled, monkeypatch):
    monkeypatch.setattr(pool_fit, "_POOL_WEIGHTS", [0, 0.4])
    monkeypatch.setattr(pool_fit, "_last_of_the_best", lambda *_: 1)  # no whitening, and the pool
    X, new, y = labelled[0][:40], labelled[0][40:], np.arange(12) // 4
    rows = first_rows(X, y)
    supervised = learn_kernel_rule(rows, np.random.default_rng(0))
    fit, weight, pool_scores = pool_fit.learn_from_pool(Rows.of(X), rows, supervised, 4)

    K, folds, expected = pool_reference.kernel(X, X, X), np.arange(12) % 4, np.zeros((12, 3))
    for fold in range(4):
        known = np.flatnonzero(folds != fold)
        with_pool, alone, _ = pool_reference.self_training(K, K, y, known, 4, 40)
        expected[folds == fold] = (0.6 * alone + 0.4 * with_pool)[:12][folds == fold]
    assert weight == 0.4
    assert 0 < fit.left_out.rounding < 1e-12
    np.testing.assert_allclose(fit.left_out.scores, expected, atol=1e-8)
    with_pool, alone, _ = pool_reference.self_training(K, K, y, np.arange(12), 4, 40)
    np.testing.assert_allclose(pool_scores, (0.6 * alone + 0.4 * with_pool)[12:], atol=1e-8)
    K_new = pool_reference.kernel(new, X, X)
    _, alone, with_pool = pool_reference.self_training(K, K_new, y, np.arange(12), 4, 40)
    actual = np.vstack(list(fit.rule.scores(Rows.of(new))))
    np.testing.assert_allclose(actual, 0.6 * alone + 0.4 * with_pool, atol=1e-8)


def test_the_smoother_survives_a_singular_kernel_with_large_rounding():
    K, ones = 1 + 0.01 * np.random.default_rng(0).normal(size=(100, 100)), np.ones((100, 1))
    to_features = features_of(K)
    gram = (K @ to_features).T @ (K @ to_features)
    (smoother,) = nystrom_ridges(to_features, gram, K, np.ones(100), [0.3])
    np.testing.assert_allclose(smoother.left_out(ones, smoother.project(ones)), 1, atol=0.01)


def test_every_labelled_row_is_a_landmark():
    counts = [count_landmarks(n, n_rows) for n, n_rows in [(10, 3000), (10, 9000), (2500, 9000)]]
    assert counts == [3000, 2000, 3500]


@pytest.mark.parametrize("groups", [None, np.arange(41) // 2])
def test_no_row_is_scored_with_its_own_label_or_its_groups(groups):
    codes = np.append(np.arange(40) // 8, 5)
    ids = np.arange(41) if groups is None else groups

    def count_known(is_known):
        in_group, in_class = np.bincount(ids, is_known), np.bincount(codes, is_known)
        return np.column_stack([in_group[ids], in_class[codes]])

    held_out = pool_fit._held_out(first_rows(np.zeros((41, 1)), codes, groups), count_known)
    assert held_out.scores.tolist() == [[0, 6]] * 40 + [[1, 1]]
    assert held_out.weights.tolist() == [1] * 40 + [0]


def test_a_class_whose_groups_share_one_fold_is_not_taken_for_held_out():
    codes, groups = np.repeat([0, 1, 2], [8, 8, 2]), np.r_[:8, :8, 0, 4]
    rows = first_rows(np.zeros((18, 1)), codes, groups)
    held_out = pool_fit._held_out(rows, lambda is_known: is_known[:, None] * 1.0)
    assert held_out.scores[:, 0].tolist() == [0] * 16 + [1, 1]  # whether its own label was used
    assert held_out.weights.tolist() == [1] * 16 + [0, 0]
    assert held_out.is_single.tolist() == [False, False, True]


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
    assert pool_fit._last_of_the_best(candidates[::-1]) == 1
