import numpy as np
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.multiclass import OneVsRestClassifier
from tagged import as_lists, first_labelled, tagged_rows

from skdircol.fewshot import suspect_labels

X, CLEAN, _ = tagged_rows(330, noise=0.12)
WRONG = {(int(row), "e", "remove") for row in np.flatnonzero(CLEAN[:, 4] == 0)[40:45]}
MISSING = {(int(row), "b", "add") for row in np.flatnonzero(CLEAN[:, 1])[30:35]}
Y = CLEAN.copy()
for row, tag, _ in WRONG | MISSING:
    Y[row, "abcdef".index(tag)] ^= 1


def worst(table, n_lines):
    return {(line["row"], line["label"], line["suggested"]) for line in list(table)[:n_lines]}


@pytest.mark.parametrize(
    "estimator", [None, OneVsRestClassifier(LogisticRegression(C=100)), RidgeClassifier()]
)
def test_wrong_and_missing_tags_come_first(estimator):
    known = as_lists(first_labelled(Y, 320))
    known[3] = None
    table = suspect_labels(X, known, estimator=estimator)
    assert sorted(table["row"]) == [0, 1, 2, *range(4, 320)]
    assert table["score"] == sorted(table["score"], reverse=True)
    assert worst(table, 12) >= WRONG | MISSING


def test_copies_do_not_vouch_for_each_other():
    table = suspect_labels(np.tile(X, (3, 1)), as_lists(np.tile(Y, (3, 1))))
    assert worst(table, 36) >= WRONG | MISSING


def test_a_tag_that_no_other_row_has_is_not_judged():
    table = suspect_labels(X, [own + [f"own {i}"] * (i < 12) for i, own in enumerate(as_lists(Y))])
    assert worst(table, 12) >= WRONG | MISSING
    with pytest.raises(ValueError, match="No row of y has a tag"):
        suspect_labels(X, np.full(Y.shape, -1))


def test_an_even_chance_leans_toward_a_missing_tag():
    table = suspect_labels(X, Y, estimator=OneVsRestClassifier(DummyClassifier(strategy="uniform")))
    odds = (1 / Y.mean() - 1) ** 0.25
    assert set(table["suggested"]) == {"add"}
    np.testing.assert_allclose(table["score"], odds / (1 + odds))


def test_an_estimator_must_give_a_matrix_of_probabilities():
    with pytest.raises(ValueError, match="OneVsRestClassifier"):
        suspect_labels(X, Y, estimator=RandomForestClassifier(3))
