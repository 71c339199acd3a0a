import numpy as np
import pytest

from skdircol._base.labelled import LabelledRows
from skdircol._blocks.rows import Rows
from skdircol._kernel.folds import Folds


def folds_of(codes, groups=None):
    each = np.arange(len(codes))
    table, weights = Rows.of(np.zeros((len(codes), 1))), np.ones(len(codes))
    rows = LabelledRows(table, np.unique(codes), codes, each, weights, groups, keys=each)
    return Folds.of(rows, np.random.default_rng(0)), rows


@pytest.mark.parametrize("groups", [None, np.arange(41) // 2])
def test_no_row_is_scored_with_its_own_label_or_its_groups(groups):
    codes, ids = np.append(np.arange(40) // 8, 5), np.arange(41) if groups is None else groups
    folds, _ = folds_of(codes, groups)
    assert sorted(np.concatenate(folds.scored)) == list(range(40))
    for is_known, scored in zip(folds.known, folds.scored, strict=True):
        assert not np.isin(ids[is_known], ids[scored]).any()
        assert np.bincount(codes[is_known]).tolist() == [6] * 5 + [1]


def test_a_class_whose_groups_share_one_fold_is_not_taken_for_held_out():
    folds, rows = folds_of(np.repeat([0, 1, 2], [8, 8, 2]), np.r_[:8, :8, 0, 4])
    held_out = folds.left_out(rows, [np.zeros((len(scored), 3)) for scored in folds.scored])
    assert np.bincount(held_out.codes, held_out.weights).tolist() == [8, 8]
    assert held_out.is_single.tolist() == [False, False, True]
    assert all(is_known[-2:].all() for is_known in folds.known)


def test_with_one_row_a_class_no_score_counts():
    folds, rows = folds_of(np.arange(7))
    assert not folds.left_out(rows, [np.zeros((7, 7))]).weights.any()


@pytest.mark.parametrize(
    ("n_classes", "n_each", "sizes"),
    [(100, 20, [500] * 4), (100, 40, [1000] * 2), (1000, 2, [500]), (10, 3000, [2000])],
)
def test_many_rows_or_classes_take_fewer_folds(n_classes, n_each, sizes):
    folds, _ = folds_of(np.arange(n_classes * n_each) % n_classes)
    assert list(map(len, folds.scored)) == sizes
    assert [np.count_nonzero(~is_known) for is_known in folds.known] == sizes
