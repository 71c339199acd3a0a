import tracemalloc

import numpy as np
import pytest
import sklearn
from sklearn.model_selection import cross_validate
from sklearn.neighbors import KNeighborsClassifier

from skdircol._episodes.pool import LabelledPool
from skdircol.fewshot import FewShotSplit

Y = np.random.default_rng(0).permutation(np.repeat(np.arange(4), [18, 24, 24, 30]))


@pytest.mark.parametrize("n_ways", [None, 3])
def test_episodes(n_ways):
    splitter = FewShotSplit(4, n_ways=n_ways, n_episodes=300)
    splits = list(splitter.split(None, Y))
    assert len(splits) == splitter.get_n_splits() == 300
    for train, test in splits:
        classes, counts = np.unique(Y[train], return_counts=True)
        assert counts.tolist() == [4] * (n_ways or 4)
        assert sorted([*train, *test]) == list(np.flatnonzero(np.isin(Y, classes)))
    assert len(np.unique([train for train, _ in splits])) == len(Y)
    np.testing.assert_array_equal(next(splitter.split(None, (-Y).astype(str)))[0], splits[0][0])


def test_capped_queries_are_other_rows_of_the_class_drawn_evenly():
    pool = LabelledPool(np.arange(4), Y)
    episodes = pool.episodes(4, None, 2000, np.random.default_rng(0), n_queries=16)
    plain = pool.episodes(4, None, 2000, np.random.default_rng(0))
    np.testing.assert_array_equal(episodes.support, plain.support)
    for code, n_queries in enumerate([14, 16, 16, 16]):
        rows = np.hstack([episodes.support[:, code], episodes.queries[:, code, :n_queries]])
        assert np.all(Y[rows] == code)
        assert np.all(np.diff(np.sort(rows), axis=1) > 0)
        assert np.all(episodes.queries[:, code, n_queries:] == -1)
        shares = np.unique(rows[:, 4:], return_counts=True)[1] / 2000
        np.testing.assert_allclose(shares, n_queries / np.sum(code == Y), atol=0.05)


def test_memory_does_not_grow_with_the_classes_left_out():
    y = np.arange(10_000) // 2
    tracemalloc.start()
    next(FewShotSplit(1, n_ways=2, n_episodes=1000).split(None, y))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1000 * 5000  # an eighth of one permutation an episode


GROUPS = {
    "many within each class": np.argsort(np.argsort(Y, kind="stable")) // 3,
    "two within each class": 2 * Y + np.arange(len(Y)) % 2,
    "three across the classes": np.array(["a", "b", "c"])[np.arange(len(Y)) % 3],
}


@pytest.mark.parametrize("n_ways", [None, 2])
@pytest.mark.parametrize("groups", GROUPS.values(), ids=GROUPS)
def test_a_group_stays_on_one_side(groups, n_ways):
    splits = list(FewShotSplit(5, n_ways=n_ways, n_episodes=30).split(None, Y, groups))
    for train, test in splits:
        classes, counts = np.unique(Y[train], return_counts=True)
        assert counts.tolist() == [5] * (n_ways or 4)
        assert set(Y[test]) == set(classes)
        is_query = np.isin(Y, classes) & ~np.isin(groups, groups[train])
        np.testing.assert_array_equal(test, np.flatnonzero(is_query))
    assert len({tuple(train) for train, _ in splits}) == 30


def test_groups_of_one_row_change_nothing():
    splitter = FewShotSplit(3, n_episodes=5)
    np.testing.assert_equal(
        list(splitter.split(None, Y, np.arange(len(Y)))), list(splitter.split(None, Y))
    )


def test_groups_that_allow_no_split_are_refused():
    groups = np.where(Y == 2, -1, np.arange(len(Y)))
    with pytest.raises(ValueError, match="no split of groups that gives 2 both 3 shots"):
        next(FewShotSplit(3).split(None, Y, groups))


def test_groups_are_routed():
    groups, cv = GROUPS["many within each class"], FewShotSplit(3, n_episodes=2)
    with sklearn.config_context(enable_metadata_routing=True):
        options = {"cv": cv, "params": {"groups": groups}, "return_indices": True}
        used = cross_validate(KNeighborsClassifier(1), Y[:, None], Y, **options)["indices"]
    assert set(groups[used["train"][0]]).isdisjoint(groups[used["test"][0]])
