from itertools import combinations, product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from skdircol._episodes.jackknife import Jackknife, lead_interval, row_influences
from skdircol._episodes.learner import Learner, Misses
from skdircol._episodes.pool import Episodes, LabelledPool, read_pool

y = np.repeat([0, 1, 2], [4, 4, 5])
X = np.random.default_rng(0).normal(size=(13, 3)) + np.eye(3)[y]


def every_support(labels, pair):
    return list(product(*(combinations(np.flatnonzero(labels == c), 2) for c in pair)))


def exact_error(X, y):
    """The 2-way, 2-shot error of nearest centroid, over all episodes."""
    by_pair = []
    for pair in combinations(range(3), 2):
        rates = []
        for support in every_support(y, pair):
            centroids = X[np.array(support)].mean(axis=1)
            nearest = np.linalg.norm(X[:, None] - centroids, axis=2).argmin(axis=1)
            for way, label in enumerate(pair):
                queries = np.setdiff1d(np.flatnonzero(y == label), support[way])
                rates.append(np.mean(nearest[queries] != way))
        by_pair.append(np.mean(rates))
    return np.mean(by_pair)


@pytest.fixture(scope="module")
def falls():
    """How far the error falls when each row is deleted."""
    return exact_error(X, y) - [exact_error(np.delete(X, i, 0), np.delete(y, i)) for i in range(13)]


def test_on_all_episodes_an_influence_is_what_deleting_the_row_does(falls):
    # Each pair of classes gets 180 episodes.
    supports = [every_support(y, pair) for pair in combinations(range(3), 2)]
    episodes = Episodes(np.concatenate([each * (180 // len(each)) for each in supports]))
    learner = Learner(*read_pool(X, y, "test"))
    misses = learner.misses(episodes, by_row=True)
    influences = row_influences(learner.pool, episodes, misses, misses.errors.mean())
    assert_allclose(influences, falls, atol=1e-12)


@pytest.mark.parametrize("n_queries", [None, 1])
def test_random_episodes_estimate_it(falls, n_queries):
    learner = Learner(*read_pool(X, y, "test"))
    episodes = learner.pool.episodes(2, 2, 50_003, np.random.default_rng(0), n_queries)
    jackknife = Jackknife.of(learner, episodes)
    assert_allclose(jackknife.errors, learner.misses(episodes).errors)
    assert_allclose(jackknife.influences.mean(axis=0), falls, atol=0.1 * np.abs(falls).max())


def test_if_every_query_is_missed_no_row_has_an_influence():
    learner = Learner(*read_pool(X, y, "test"))
    episodes = learner.pool.episodes(2, 2, 7, np.random.default_rng(0), 1)
    counts = learner.misses(episodes, by_row=True)
    all_missed = Misses(counts.asked, counts.asked, counts.row_asked, counts.row_asked)
    assert not row_influences(learner.pool, episodes, all_missed, 1.0).any()


# What the level of 0.9 allows for rows that the sample lacks.
UNSEEN = 1.644854**2 / (4 * 3 * 4)


def reaches(influences, leads):
    """How far the 90% interval reaches below and above the lead."""
    pool, base = LabelledPool(np.arange(3), y), np.random.default_rng(1).random((3, 13))
    errors = np.linspace(0, 1, len(leads))
    first = Jackknife(pool, errors + leads, base + influences)
    lead, low, high = lead_interval(first, Jackknife(pool, errors, base), 0.9)
    assert lead == pytest.approx(np.mean(leads))
    return [lead - low, high - lead]


def test_the_margin_is_welchs():
    rng = np.random.default_rng(0)
    influences, leads = 0.1 * rng.normal(size=13) + 0.05 * rng.normal(size=(3, 13)), rng.random(6)
    parts, freedoms = [np.var(leads, ddof=1) / 6], [5]
    for label, size in enumerate([4, 4, 5]):
        products = [a @ b for a, b in combinations(influences[:, y == label], 2)]
        parts.append((size - 1) / size * np.mean(products))
        freedoms.append(size - 1)
    freedom = sum(parts) ** 2 / np.sum(np.square(parts) / freedoms)
    expected = stats.t.ppf(0.95, freedom) * sum(parts) ** 0.5
    assert reaches(influences, leads) == pytest.approx([expected, expected + UNSEEN])
    assert reaches(-influences, -leads) == pytest.approx([expected + UNSEEN, expected])


def test_noise_in_the_influences_takes_nothing_from_the_episodes_variance():
    opposed, leads = np.outer([1, -1, 0], np.ones(13)), np.array([0.2, 0.4, 0.9])
    assert reaches(opposed, leads)[0] == pytest.approx(stats.t.ppf(0.95, 1) * stats.sem(leads))


def test_with_no_spread_the_interval_still_allows_for_unseen_rows():
    assert reaches(np.zeros((3, 13)), np.zeros(4)) == pytest.approx([UNSEEN, UNSEEN])
    assert reaches(np.zeros((3, 13)), np.array([0, 0, 0, 1e-3]))[0] == pytest.approx(UNSEEN)


def test_the_standard_error_adds_the_rows_the_episodes_and_one_unseen_row():
    influences, errors = np.random.default_rng(0).normal(size=13), np.array([0.2, 0.4, 0.9])
    of_rows = influences**2 @ np.array([3 / 4, 3 / 4, 4 / 5])[y]
    measured = Jackknife(LabelledPool(np.arange(3), y), errors, np.tile(influences, (3, 1)))
    assert measured.standard_error() ** 2 == pytest.approx(
        of_rows + stats.sem(errors) ** 2 + 12**-2
    )


def test_a_variance_of_the_rows_that_is_all_noise_is_not_taken_for_zero():
    opposed = np.outer([1, -1], np.ones(13))
    measured = Jackknife(LabelledPool(np.arange(3), y), np.zeros(2), opposed)
    assert measured.standard_error() ** 2 == pytest.approx((3**2 + 3**2 + 4**2) ** 0.5 + 12**-2)
