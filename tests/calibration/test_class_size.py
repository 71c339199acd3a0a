"""Prediction sets of the kernel classifier when a left-out row is a large part of its class."""

import numpy as np
import pytest

from skdircol import FewShotClassifier
from skdircol._calibration.class_size import count_groups, with_scores_for_sets
from skdircol._calibration.temperature import LeftOutScores


def corrected(scores, codes, groups=None):
    is_single = np.bincount(codes) == 1
    left_out = LeftOutScores(scores, codes, 1.0 * ~is_single[codes], is_single, 0.0, groups)
    for_sets = with_scores_for_sets(left_out, codes, groups).for_sets
    return scores if for_sets is None else for_sets


def test_the_correction_equals_a_plain_computation():
    codes = np.array([0, 0, 1, 1, 1, 1, 2])
    scores = np.random.default_rng(0).uniform(size=(7, 3))
    shares = np.array([0.5, 0.5, 0.125, 0.125, 0.125, 0.125, 0]) * 4 / (4 + 3)
    odds = shares / (1 - shares)
    typical = sum(odds[row] * scores[row, code] for row, code in enumerate(codes)) / odds.sum()
    expected = scores.copy()
    for row, code in enumerate(codes):
        expected[row, code] += odds[row] * (0.9 * scores[row, code] + 0.1 * typical)
        expected[row] /= 1 + odds[row] * typical
    np.testing.assert_allclose(corrected(scores, codes), expected)


def test_a_group_counts_as_one_row_unless_it_is_small_or_spans_classes():
    codes, scores = np.repeat([0, 1], 2), np.random.default_rng(0).uniform(size=(4, 2))
    thrice = np.repeat(np.arange(4), 3)
    np.testing.assert_allclose(
        corrected(scores[thrice], codes[thrice], thrice), corrected(scores, codes)[thrice]
    )
    np.testing.assert_array_equal(corrected(scores, codes, np.array([0, 1, 0, 1])), scores)
    uneven = np.repeat(np.arange(4), [1, 99, 1, 99])
    gains = corrected(scores[uneven], codes[uneven], uneven)[:2, 0] / scores[:2, 0]
    assert abs(gains[0] - 1) < 1e-3 < abs(gains[1] - 1)


def test_a_group_that_is_most_of_its_class_counts_as_one_of_its_groups():
    codes, groups = np.repeat([0, 1], 10), np.repeat(np.arange(4), 5)
    scores = 0.2 + 0.3 * np.eye(2)[codes]
    lopsided = corrected(scores, codes, np.repeat(np.arange(4), [9, 1, 9, 1]))
    np.testing.assert_allclose(lopsided[0], corrected(scores, codes, groups)[0])


def test_groups_are_counted_in_each_class_that_they_reach():
    codes, groups = np.random.default_rng(0).integers([[5], [12]], size=(2, 60))
    expected = [len(set(groups[codes == code])) for code in range(6)]
    assert count_groups(codes, groups, 6).tolist() == expected


@pytest.mark.simulation
@pytest.mark.parametrize(
    ("n_classes", "n_shots", "n_copies"), [(40, 2, 1), (40, 2, 3), (5, 2, 1), (20, 3, 1), (4, 8, 1)]
)
def test_sets_cover_and_are_not_much_larger_than_they_must_be(n_runs, n_classes, n_shots, n_copies):
    rng, figures = np.random.default_rng(0), []
    y, y_new = np.arange(n_classes * n_shots) % n_classes, np.arange(400) % n_classes
    for _ in range(n_runs(quick=24, long=300)):
        means = rng.normal(size=(n_classes, 40))
        X, X_new = (
            means[codes]
            + rng.uniform(0.6, 1.6, (len(codes), 1)) * rng.normal(size=(len(codes), 40))
            for codes in (y, y_new)
        )
        groups = np.repeat(np.arange(len(y)), n_copies)
        X = X[groups] + 0.3 * (n_copies > 1) * rng.normal(size=(len(groups), 40))
        fitted = FewShotClassifier().fit(X, y[groups], groups=groups)
        probabilities, sets = fitted.predict_proba(X_new), fitted.predict_set(X_new)
        least = probabilities >= np.quantile(probabilities[np.arange(400), y_new], 0.1)
        figures.append([sets[np.arange(400), y_new].mean(), sets.sum() / least.sum()])
    coverage, size_over_least = np.mean(figures, axis=0)
    assert 0.88 < coverage < (0.94 if n_classes > 5 else 0.97)
    assert size_over_least < 1.6
