"""The permutation test of components: its misses, its power, and what it refuses."""

import contextlib
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.stats
from entry_points import assert_one_answer
from scipy.signal import lfilter
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skdircol import PCAPlus, PCAPlusPlus
from skdircol._pairs.permutations import find_held_out
from skdircol.metrics import permutation_test_components

pytestmark = pytest.mark.filterwarnings("error")
FIXED = PCAPlusPlus(4, truncation=None, shrinkage=0)
SIGNAL = [3, 2.5, 2]


def draw(rng, kind, signal=(), n_instances=100, n_features=8):
    """Return X and the other arguments. The last columns hold a strong background."""
    sizes = rng.integers(1, 5, n_instances) if "pair_ids" in kind else 2
    ids = np.repeat(np.arange(n_instances), sizes)
    X = rng.normal(size=(len(ids), n_features))
    X[:, -2:] *= 10
    X[:, : len(signal)] += (rng.normal(size=(n_instances, len(signal))) * signal)[ids]
    if "noise level" in kind:
        X *= np.exp(0.7 * rng.normal(size=(n_instances, 1)))[ids]
    by_row = {}
    if "batches" in kind:
        batches = rng.integers(5, size=len(ids))
        by_row["batch_ids"] = batches if "crossed" in kind else batches[ids]
        X += 5 * rng.normal(size=(5, n_features))[by_row["batch_ids"]]
    if "pair_ids" in kind:
        return X, {"pair_ids": ids, **by_row}
    return X[::2], {"X_pos": X[1::2], **{name: value[::2] for name, value in by_row.items()}}


def table_of(X, arguments, estimator=FIXED, **changes):
    return permutation_test_components(estimator, X, n_permutations=39, **(arguments | changes))


def p_values(X, arguments, estimator=FIXED):
    return np.array(table_of(X, arguments, estimator)["p_value"])


KINDS = ["X_pos", "pair_ids", "X_pos, batches", "pair_ids, batches", "pair_ids, crossed batches"]


@pytest.mark.simulation
@pytest.mark.parametrize("kind", [*KINDS, "X_pos, noise level"])
def test_unrelated_views_rarely_pass(kind, n_runs):
    rng = np.random.default_rng(0)
    misses = [p_values(*draw(rng, kind)).min() <= 0.05 for _ in range(n_runs(quick=60, long=1000))]
    assert np.mean(misses) <= 0.07


@pytest.mark.simulation
@pytest.mark.parametrize("kind", ["X_pos, batches", "pair_ids, crossed batches"])
def test_it_finds_three_of_three(kind, n_runs):
    rng = np.random.default_rng(0)
    draws = (draw(rng, kind, SIGNAL, 200) for _ in range(n_runs(quick=200, long=1000)))
    assert np.mean([np.sum(p_values(*data) <= 0.05) == 3 for data in draws]) >= 0.85


def test_without_batch_ids_the_offsets_are_signal():
    X, arguments = draw(np.random.default_rng(0), "X_pos, batches")
    assert p_values(X, {"X_pos": arguments["X_pos"]})[0] == 1 / 40


@pytest.mark.parametrize("estimator", [FIXED, PCAPlusPlus(5), PCAPlus(2)])
def test_it_scores_the_half_fit_on_the_other_half(estimator):
    X, arguments = draw(np.random.default_rng(0), "X_pos", SIGNAL)
    X_pos, is_new = arguments["X_pos"], find_held_out(np.arange(100), np.zeros(100, int))
    table = permutation_test_components(estimator, X, X_pos=X_pos, n_permutations=9)
    assert not hasattr(estimator, "components_")
    # Only the plain fit warns that 5 components are too many.
    with warnings.catch_warnings(action="ignore"):
        half = clone(estimator).fit(X[~is_new], X_pos=X_pos[~is_new])
    assert table["component"] == list(range(half.n_components_))
    covariance = np.cov([half.transform(view[is_new])[:, 0] for view in (X, X_pos)])
    assert table[0]["alignment"] == pytest.approx(2 * covariance[0, 1] / covariance.trace())


@pytest.mark.parametrize("solver", ["features", "samples", "iterative"])
def test_auto_is_tested_past_what_it_keeps(solver):
    X, arguments = draw(np.random.default_rng(0), "X_pos", SIGNAL, 200)
    found = p_values(X, arguments, PCAPlusPlus(solver=solver)) <= 0.05
    assert found.tolist() == [True, True, True, False, False]
    assert len(p_values(X, arguments, PCAPlusPlus(truncation=2, solver=solver))) == 2
    few = {"X_pos": arguments["X_pos"][:, :4]}
    assert len(p_values(X[:, :4], few, PCAPlusPlus(solver=solver))) == 4


@pytest.mark.parametrize("kind", ["X_pos, batches", "pair_ids, crossed batches"])
def test_offsets_backends_solvers_and_sparse_rows_change_nothing(kind, backend):
    X, arguments = draw(np.random.default_rng(0), kind, SIGNAL)
    expected = table_of(X, arguments)
    offsets = 1e3 * np.random.default_rng(1).normal(size=(5, 8))[arguments["batch_ids"]]
    moved = {"X_pos": arguments["X_pos"] - offsets} if "X_pos" in kind else {}
    assert_one_answer(table_of(backend.asarray(X + offsets), arguments | moved), expected)
    wide = clone(FIXED).set_params(solver="samples")
    assert_one_answer(table_of(scipy.sparse.csr_array(X), arguments, wide), expected)


def test_the_seed_sets_the_permutations():
    X, arguments = draw(np.random.default_rng(0), "X_pos")
    first, again, *others = (
        permutation_test_components(
            PCAPlus(1), X, **arguments, n_permutations=99, random_state=seed
        )
        for seed in (1, 1, 2, 3)
    )
    assert first[0] == again[0]
    assert any(other[0] != first[0] for other in others)


def test_steps_ahead_apply_to_both_views():
    X, arguments = draw(np.random.default_rng(0), "X_pos", SIGNAL)
    ahead = make_pipeline(StandardScaler(), PCA(6)).fit(X)
    pipeline = make_pipeline(StandardScaler(), PCA(6), FIXED)
    expected = table_of(ahead.transform(X), {"X_pos": ahead.transform(arguments["X_pos"])})
    assert_one_answer(table_of(X, arguments, pipeline), expected)
    assert not hasattr(pipeline[1], "components_")
    assert_one_answer(table_of(X, arguments, make_pipeline(FIXED)), table_of(X, arguments))
    X, arguments = draw(np.random.default_rng(0), "pair_ids", SIGNAL)
    scaled = table_of(X, arguments, make_pipeline(StandardScaler(), FIXED))
    assert_one_answer(scaled, table_of(X, arguments))


def test_pairs_from_augment():
    X, arguments = draw(np.random.default_rng(0), "X_pos", SIGNAL)
    estimator = clone(FIXED).set_params(augment=lambda *_: arguments["X_pos"])
    assert_one_answer(table_of(X, {}, estimator), table_of(X, arguments))


def test_outliers_and_rows_alone_in_a_batch_are_left_out():
    X, arguments = draw(np.random.default_rng(0), "X_pos", SIGNAL)
    robust = clone(FIXED).set_params(robust=True)
    wild, wild_pos = (np.insert(view, 9, 500, axis=0) for view in (X, arguments["X_pos"]))
    assert_one_answer(table_of(wild, {"X_pos": wild_pos}, robust), table_of(X, arguments))
    expected = table_of(X, arguments, batch_ids=np.zeros(100))
    assert_one_answer(table_of(wild, {"X_pos": wild_pos}, batch_ids=np.arange(101) == 9), expected)


def test_batches_of_two_pairs():
    data = draw(np.random.default_rng(0), "X_pos", SIGNAL[:1], 200)
    assert table_of(*data, batch_ids=np.arange(200) // 2)[0]["p_value"] == 1 / 40


def test_repeated_and_mirrored_pairs_count_once():
    X, arguments = draw(np.random.default_rng(0), "X_pos")
    X_pos, expected = arguments["X_pos"], table_of(X, arguments)
    for first, second in (
        (X, X_pos),
        (X_pos, X),
        (X[::-1] + 1e-6, -X_pos),
        (-X, X_pos),
        (-X, X),
        (X_pos, -X),
    ):
        table = table_of(np.vstack([X, first]), {"X_pos": np.vstack([X_pos, second])})
        assert_one_answer(table, expected)
    few = table_of(np.vstack([X, X[:3]]), {"X_pos": np.vstack([X_pos, X_pos[:3]])})
    assert_one_answer(few, expected)
    X, arguments = draw(np.random.default_rng(0), "pair_ids")
    ids = arguments["pair_ids"]
    table = table_of(np.vstack([X, X]), {"pair_ids": np.append(ids, ids + 100)})
    assert_one_answer(table, table_of(X, arguments))


@pytest.mark.simulation
@pytest.mark.parametrize("repeated", ["pairs", "X", "rows under their id"])
def test_unrelated_views_with_repeats_rarely_pass(repeated, n_runs):
    rng, misses = np.random.default_rng(0), []
    for _ in range(n_runs(quick=100, long=1000)):
        X, arguments = draw(rng, "X_pos" if repeated != "rows under their id" else "pair_ids")
        if "pair_ids" in arguments:  # An id whose only row is repeated would have two equal views.
            ids = arguments["pair_ids"]
            rows = np.r_[: len(X), rng.choice(np.flatnonzero(np.bincount(ids)[ids] > 1), 50)]
        else:
            rows = rng.permutation(400) % 100
        arguments = {name: value[rows] for name, value in arguments.items()}
        if repeated == "X":
            arguments["X_pos"] = rng.normal(size=(400, 8))
        jitter = 0.01 * rng.normal(size=(len(rows), 8))
        misses.append(p_values(X[rows] + jitter, arguments).min() <= 0.05)
    assert np.mean(misses) <= scipy.stats.binom.ppf(0.99, len(misses), 0.05) / len(misses)


def test_rows_that_are_equal_by_chance_are_kept():
    X, X_pos = np.random.default_rng(0).integers(2, size=(2, 300, 5))
    X_pos[:, 0] = X[:, 0]
    assert np.sum(p_values(X, {"X_pos": X_pos}) <= 0.05) == 1


@pytest.mark.parametrize(("n_slow", "scale"), [(1, 20), (6, 0.1), (0, 0.1)])
def test_it_refuses_a_time_series(n_slow, scale):
    X, X_pos, noise = np.random.default_rng(0).normal(size=(3, 400, 30))
    slow = scale * lfilter([1], [1, -0.95], noise, axis=0)
    # Some columns are slow, large or small; or all of them drift a little.
    for view, columns in (X, slow), (X_pos, slow[::-1, ::-1]):
        view[:] = np.hstack([columns[:, :n_slow], view[:, n_slow:]]) if n_slow else view + columns
    with pytest.raises(ValueError, match="Consecutive pairs depend"):
        table_of(X, {"X_pos": X_pos})


def test_outliers_that_fall_in_one_group_by_chance_are_no_signal():
    rng, robust = np.random.default_rng(0), clone(FIXED).set_params(robust=True)
    X = rng.normal(size=(3000, 8)) + 20 * (rng.random((3000, 1)) < 0.1)
    assert table_of(X, {"pair_ids": np.arange(3000) // 3}, robust)[0]["alignment"] < 0.1


def test_a_few_instances_hold_the_table_back():
    X, arguments = draw(np.random.default_rng(0), "X_pos", SIGNAL, 300)
    for view in X, arguments["X_pos"]:
        view[[0, 8, 16, 24], 4] += 300
    assert p_values(X, arguments).min() > 0.05
    assert np.sum(p_values(X, arguments, clone(FIXED).set_params(robust=True)) <= 0.05) == 3


def test_a_treatment_by_the_columns_of_a_plate_is_in_both_halves():
    X, X_pos = np.random.default_rng(0).normal(size=(2, 384, 8))
    treated = 5 * np.outer(np.arange(384) // 8 % 2, np.eye(8)[0])
    assert p_values(X + treated, {"X_pos": X_pos + treated})[0] == 1 / 40


def test_other_warnings():
    X, X_pos = np.random.default_rng(0).normal(size=(2, 200, 8))
    with pytest.warns(UserWarning, match="Column 0 of X varies"):
        table_of(X * [1e8, *[1] * 7], {"X_pos": X_pos * [1e8, *[1] * 7]})
    with pytest.warns(UserWarning, match="one view is an exact copy"):
        table_of(X, {"X_pos": np.vstack([X[:50], X_pos[50:]])})
    batches = pd.Series(np.arange(200) % 2)[::-1]
    with pytest.raises(ValueError, match="batch_ids has the index of X in another order"):
        table_of(pd.DataFrame(X), {"X_pos": X_pos}, batch_ids=batches)


def test_bad_arguments():
    X, X_pos = np.random.default_rng(0).normal(size=(2, 40, 8))
    ids = np.arange(40) // 2
    assert len(table_of(X[:4], {"X_pos": X_pos[:4]}, PCAPlus(1))) == 1
    for estimator, rows, arguments, message in [
        (PCA(), X, {"X_pos": X_pos}, "must be a PCAPlusPlus"),
        (PCAPlusPlus(n_neighbors=3), X, {}, "Pass X_pos or pair_ids"),
        (FIXED, X, {"X_pos": X_pos, "pair_ids": ids}, "both given"),
        (FIXED, X, {"X_pos": X_pos * np.nan}, "X_pos contains NaN"),
        (FIXED, X, {"X_pos": X_pos, "batch_ids": ids[1:]}, "batch_ids"),
        (FIXED, X, {"X_pos": X_pos, "n_permutations": 0}, "n_permutations"),
        (FIXED, X, {"pair_ids": np.arange(40)}, "gives no pair"),
        (FIXED, X[:3], {"X_pos": X_pos[:3]}, "Too few independent pairs to test: 3"),
        (FIXED, X[:3], {"X_pos": X_pos[:3], "batch_ids": [0, 1, 1]}, "pairs to test: 2"),
        (FIXED, X, {"X_pos": X_pos, "batch_ids": np.arange(40)}, "a batch must hold several"),
        (FIXED, X, {"pair_ids": ids, "batch_ids": ids}, "a batch must hold several"),
    ]:
        with pytest.raises(ValueError, match=message):
            permutation_test_components(estimator, rows, **arguments)


@pytest.mark.simulation
@pytest.mark.parametrize("memory", [0.2, 0.5, 0.9])
def test_unrelated_series_are_refused_or_rarely_pass(memory, n_runs):
    rng, n_draws, n_found = np.random.default_rng(0), n_runs(quick=30, long=1000), 0
    for _ in range(n_draws):
        X, X_pos = lfilter([1], [1, -memory], rng.normal(size=(2, 200, 8)), axis=1)
        with contextlib.suppress(ValueError):
            n_found += p_values(X, {"X_pos": X_pos}).min() <= 0.05
    assert n_found <= 0.1 * n_draws


def test_gross_outliers_do_not_spoil_the_default_half_fit():
    X, arguments = draw(np.random.default_rng(0), "X_pos", SIGNAL, 300)
    is_fitted = ~find_held_out(np.arange(300), np.zeros(300, int))
    X[np.flatnonzero(is_fitted)[:8]] += 1e3 * np.random.default_rng(1).normal(size=(8, 8))
    assert np.sum(p_values(X, arguments, PCAPlusPlus()) <= 0.05) == 3
