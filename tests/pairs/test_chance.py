import warnings

import numpy as np
import pytest
import scipy.stats

from skdircol import PCAPlus, PCAPlusPlus
from skdircol._pairs.solving.chance import HELD_OUT_LEVEL, beats_chance, n_aligned_components

pytestmark = pytest.mark.filterwarnings("error")


def groups(rng, source, n_groups, size, d, variances=()):
    """Return noise, plus a signal of these variances that the rows of a group share."""
    ids = np.repeat(np.arange(n_groups), size)
    X = rng.normal(size=(len(ids), d))
    X[:, : len(variances)] += np.sqrt(variances) * rng.normal(size=(n_groups, len(variances)))[ids]
    return (X[::2], {"X_pos": X[1::2]}) if source == "X_pos" else (X, {source: ids})


def share_of_quiet_fits(fit, design, n_draws):
    n_quiet = 0
    for seed in range(n_draws):
        X, pairing = groups(np.random.default_rng(seed), *design)
        with warnings.catch_warnings(record=True, action="always") as caught:
            fit(X, **pairing)
        n_quiet += not caught
    return n_quiet / n_draws


@pytest.mark.simulation
@pytest.mark.parametrize(
    ("fit", "design", "quick"),
    [
        (PCAPlusPlus().fit, ("pair_ids", 10, 20, 12), 120),
        (lambda X, **ids: PCAPlusPlus().partial_fit(X, **ids), ("pair_ids", 30, 6, 12), 120),
        (lambda X, **ids: PCAPlusPlus().fit(1.0 * (X > 0), **ids), ("pair_ids", 40, 3, 20), 60),
        (PCAPlusPlus(1).fit, ("X_pos", 20, 2, 5), 30),
        (PCAPlusPlus().fit, ("y", 4, 6, 40), 30),
        (PCAPlusPlus(scaling="signal").fit, ("y", 3, 10, 5), 30),
        (PCAPlus().fit, ("y", 5, 20, 8), 30),
    ],
)
def test_noise_rarely_passes_without_a_warning(fit, design, quick, n_runs):
    n = n_runs(quick=quick, long=1000)
    assert share_of_quiet_fits(fit, design, n) <= scipy.stats.binom.ppf(0.99, n, 0.035) / n


@pytest.mark.simulation
@pytest.mark.parametrize(
    "design",
    [
        ("y", 3, 5, 60, [0.6] * 60),  # too few rows to hold out
        ("X_pos", 150, 2, 20, [0.6] * 3),
    ],
)
def test_a_weak_signal_passes_quietly(design, n_runs):
    assert share_of_quiet_fits(PCAPlusPlus().fit, design, n_runs(quick=20, long=300)) >= 0.8


@pytest.mark.parametrize("size", [2, 20])
@pytest.mark.parametrize("k", [1, 4])
def test_the_bar_is_that_of_an_f_test(size, k):
    n_groups = 30
    ratio = scipy.stats.f.isf(HELD_OUT_LEVEL / k, k * n_groups, k * n_groups * (size - 1))
    bar, error = (ratio - 1) / (ratio + size - 1), (2 / (n_groups * size * (size - 1))) ** 0.5
    assert beats_chance(np.full(k, 1.001 * bar), error, size)
    assert not beats_chance(np.full(k, 0.999 * bar), error, size)


def test_the_edge_is_the_most_that_noise_aligns():
    X, pairing = groups(np.random.default_rng(0), "pair_ids", 300, 3, 120)
    noise = PCAPlusPlus(120, truncation=None, shrinkage=0).fit(X, **pairing).eigenvalues_[None]
    sizes = 120, np.array([900]), np.array([300])
    assert n_aligned_components(noise - 0.03, *sizes) == 0
    assert n_aligned_components(noise + 0.06, *sizes) > 0


def batches(n, d, n_batches, offset, strength=2.0, seed=0):
    """Return two views that share three columns, and an offset for each batch."""
    rng, ids = np.random.default_rng(seed), np.arange(n) * n_batches // n
    signal = strength * rng.normal(size=(n, 3)) @ np.eye(3, d)
    return *(
        signal + rng.normal(size=(2, n, d)) + offset * rng.normal(size=(n_batches, d))[ids]
    ), ids


def assert_only_shared_directions(model, n_batches):
    assert 3 <= model.n_components_ <= 3 + n_batches - 1
    assert model.eigenvalues_.min() > 0
    span = np.linalg.qr(model.components_.T)[0]
    assert np.sum(span[:3] ** 2, axis=1).min() > 0.5


@pytest.mark.parametrize("solver", ["features", "samples", "iterative"])
@pytest.mark.parametrize("kind", [PCAPlusPlus, PCAPlus])
@pytest.mark.parametrize("source", ["X_pos", "pair_ids"])
def test_new_batches_do_not_make_every_direction_shared(source, kind, solver):
    X, X_pos, ids = batches(240, 40, 12, offset=1)
    pairing = {"X_pos": X_pos, "fold_ids": ids}
    if source == "pair_ids":
        X = np.vstack([X, X_pos])
        pairing = {"pair_ids": np.tile(np.arange(240), 2), "fold_ids": np.tile(ids, 2)}
    assert_only_shared_directions(kind(solver=solver).fit(X, **pairing), 12)


@pytest.mark.parametrize(
    ("n_batches", "offset", "strength"), [(4, 3, 2), (12, 3, 2), (40, 1, 2), (40, 0.6, 0.8)]
)
def test_offsets_do_not_crowd_out_the_signal(n_batches, offset, strength):
    for seed in range(4):
        X, X_pos, ids = batches(1200, 60, n_batches, offset, strength, seed)
        assert_only_shared_directions(PCAPlusPlus().fit(X, X_pos=X_pos, fold_ids=ids), n_batches)


def test_batches_with_more_features_than_pairs():
    X, X_pos, ids = batches(96, 150, 12, offset=3, strength=5)
    assert_only_shared_directions(PCAPlus().fit(X, X_pos=X_pos, fold_ids=ids), 12)


def test_many_ids_with_few_offsets_add_few_components():
    X, X_pos, batch = batches(600, 40, 5, offset=3)
    # Ids go to the folds in turn, so each fold is one batch, of 20 ids.
    order = np.arange(600).reshape(5, -1).T.ravel()
    assert np.array_equal(batch[order], np.arange(600) % 5)
    model = PCAPlusPlus().fit(X[order], X_pos=X_pos[order], fold_ids=np.arange(600) % 100)
    assert 7 <= model.n_components_ <= 8


def test_one_weak_direction_among_many_is_found_on_held_out_pairs():
    # Unshared columns of a far larger variance hide it from the test over all axes.
    X, pairing = groups(np.random.default_rng(0), "X_pos", 400, 2, 12, [1.0])
    scales = np.where(np.arange(12) < 6, 1, 20)
    assert PCAPlusPlus().fit(X * scales, X_pos=pairing["X_pos"] * scales).n_components_ == 1


def test_asking_for_more_than_batches_share():
    X, X_pos, ids = batches(600, 40, 12, offset=1)
    PCAPlusPlus(10).fit(X, X_pos=X_pos, fold_ids=ids)
    with pytest.warns(UserWarning, match="exceeds what the views share: only 14"):
        PCAPlusPlus(25).fit(X, X_pos=X_pos, fold_ids=ids)


def test_fold_ids_keep_a_signal_that_no_axis_shows():
    # Every direction has unit variance, so the axes are arbitrary and each has little signal.
    rng = np.random.default_rng(0)
    X, X_pos = rng.normal(size=(2, 1000, 60))
    X_pos[:, :3] = 0.5 * X[:, :3] + 0.75**0.5 * X_pos[:, :3]
    whitener = np.linalg.inv(np.linalg.cholesky(np.cov(np.vstack([X, X_pos]).T))).T
    model = PCAPlusPlus().fit(X @ whitener, X_pos=X_pos @ whitener, fold_ids=np.arange(1000) % 5)
    assert model.n_components_ == 3


def test_fold_ids_that_are_the_paired_instances_lose_nothing(backend):
    X, pairing = groups(np.random.default_rng(0), "pair_ids", 60, 4, 12, [4] * 8)
    model = PCAPlusPlus().fit(backend.asarray(X), **pairing, fold_ids=pairing["pair_ids"])
    assert model.n_components_ == 8
