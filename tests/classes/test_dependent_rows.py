"""The bounds and the CDNVs count a class's independent samples, and not its rows."""

import numpy as np
import pytest

from skdircol import DirectionalCollapseScorer, NearestCentroidCertified
from skdircol.fewshot import few_shot_error
from skdircol.metrics import cdnv, directional_cdnv

pytestmark = pytest.mark.filterwarnings("error")
MEANS = 0.08 * np.random.default_rng(1).normal(size=(2, 300))


def draw(n_each, rng):
    y = np.repeat([0, 1], n_each)
    return MEANS[y] + rng.normal(size=(len(y), 300)), y


def fitted(how, X, y, n_views, rng):
    rows, model = np.repeat(np.arange(len(y)), n_views), NearestCentroidCertified()
    noise = 0.2 * (how != "copies") * rng.normal(size=(len(rows), 300))
    if how == "weights":
        return model.fit(X, y, np.full(len(y), n_views))
    if how == "batches":
        for _ in range(n_views):
            model.partial_fit(X, y)
        return model
    groups = {"groups": rows, "declared": np.arange(len(rows))}.get(how)
    return model.fit(X[rows] + noise, y[rows], groups=groups)


@pytest.mark.parametrize("how", ["copies", "clusters", "groups", "weights", "batches"])
@pytest.mark.parametrize("n_views", [5, 70])  # within the classifier's sample of rows, and past it
def test_misses_of_the_bound_on_repeated_rows(how, n_views):
    rng = np.random.default_rng(0)
    error = few_shot_error(*draw(2000, rng), 20).mean
    bounds = [fitted(how, *draw(8, rng), n_views, rng).error_bound(20) for _ in range(20)]
    assert np.sum(np.less(bounds, error)) <= 1


def test_the_bound_misses_if_clusters_are_declared_independent():
    rng = np.random.default_rng(0)
    error = few_shot_error(*draw(2000, rng), 20).mean
    bounds = [fitted("declared", *draw(8, rng), 5, rng).error_bound(20) for _ in range(20)]
    assert np.sum(np.less(bounds, error)) > 10


MEASURES = {
    "bound at the fitted shots": lambda X, y: NearestCentroidCertified().fit(X, y).error_bound(),
    "bound": lambda X, y: NearestCentroidCertified().fit(X, y).error_bound(50),
    "scorer": lambda X, y: DirectionalCollapseScorer().fit(X, y).directional_cdnv_,
    "scorer's batch": lambda X, y: DirectionalCollapseScorer().partial_fit(X, y).cdnv_,
    "directional_cdnv": directional_cdnv,
    "cdnv": cdnv,
}


@pytest.mark.parametrize("measure", MEASURES)
def test_copies_give_the_result_of_the_originals(backend, measure):
    X, y = draw(12, np.random.default_rng(0))
    X += 3 * MEANS[y]
    actual = MEASURES[measure](backend.asarray(np.tile(X, (6, 1))), np.tile(y, 6))
    assert actual == pytest.approx(MEASURES[measure](X, y))


def test_the_scorer_counts_given_groups_once():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(24), 6)
    X, y = draw(12, rng)
    views = X[groups] + 3 * MEANS[y[groups]] + rng.normal(size=(144, 300))  # too loose to be seen
    given, unseen = (
        DirectionalCollapseScorer().fit(views, y[groups], groups=g) for g in (groups, None)
    )
    assert given.error_bound() == given.error_bound(12)
    assert unseen.error_bound() == unseen.error_bound(72)
    assert given.directional_cdnv_ > unseen.directional_cdnv_
