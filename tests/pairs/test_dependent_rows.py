import warnings

import numpy as np
import pytest
import scipy.signal
import scipy.stats
import sklearn
from sklearn.model_selection import GroupKFold, cross_validate

from skdircol import PCAPlus, PCAPlusPlus

pytestmark = pytest.mark.filterwarnings("error")
NOTHING_SHARED = "No component is clearly shared"


def lazy(*arguments):
    return pytest.importorskip("dask.array").from_array(*arguments)


def slow(rng, *shape):
    """Draw AR(1) series with coefficient 0.98 along the first axis."""
    noise = rng.normal(size=(300 + shape[0], *shape[1:]))
    return scipy.signal.lfilter([1], [1, -0.98], noise, axis=0)[300:]


LAYOUTS = {
    "X_pos": lambda A, B: (A, {"X_pos": B}),
    "stacked": lambda A, B: (np.vstack([A, B]), {"pair_ids": np.tile(np.arange(len(A)), 2)}),
    "alternating": lambda A, B: (
        np.stack([A, B], axis=1).reshape(2 * len(A), -1),
        {"pair_ids": np.arange(2 * len(A)) // 2},
    ),
    "dask": lambda A, B: (lazy(A, (700, -1)), {"X_pos": B}),
}


@pytest.mark.parametrize(("seed", "layout"), list(enumerate(LAYOUTS)))
def test_time_series(seed, layout):
    rng = np.random.default_rng(seed)
    A, B = slow(rng, 3000, 20), slow(rng, 3000, 20)
    X, pairing = LAYOUTS[layout](A, B)
    with pytest.warns(UserWarning, match=NOTHING_SHARED):
        model = PCAPlusPlus().fit(X, **pairing)
    assert model.n_components_ == 1
    assert 0.97 < model.selection_.autocorrelation < 1
    signal = 3 * slow(rng, 3000, 2) @ np.eye(2, 20)
    X, pairing = LAYOUTS[layout](A + signal, B + signal)
    assert PCAPlusPlus().fit(X, **pairing).n_components_ == 2


def test_the_threshold_counts_the_effective_pairs():
    rng = np.random.default_rng(0)
    noise = scipy.signal.lfilter([1], [1, -0.8], rng.normal(size=(2, 4000, 3)), axis=1)
    X, X_pos = noise + 5 * rng.normal(size=(4000, 3))
    report = PCAPlusPlus().fit(X, X_pos=X_pos).selection_
    assert report.autocorrelation == pytest.approx(0.8, abs=0.04)
    assert report.threshold == pytest.approx(3 * np.sqrt(1.64 / 0.36 / 4000), rel=0.12)


@pytest.mark.parametrize("source", ["X_pos", "y"])
def test_one_batch_of_a_time_series_equals_fit(source):
    rng, y = np.random.default_rng(0), np.arange(4000) // 125 % 4
    X, X_pos = slow(rng, 4000, 2, 5).swapaxes(0, 1) + 20 * np.eye(5)[y]
    pairing = {source: X_pos if source == "X_pos" else y}
    batch, whole = PCAPlusPlus().partial_fit(X, **pairing), PCAPlusPlus().fit(X, **pairing)
    assert batch.selection_.autocorrelation == whole.selection_.autocorrelation > 0.9
    np.testing.assert_allclose(batch.selection_.scores, whole.selection_.scores)
    np.testing.assert_allclose(batch.components_, whole.components_, atol=1e-9)


@pytest.mark.simulation
@pytest.mark.parametrize("batch_size", [100, 1000])
def test_batches_of_unrelated_series_rarely_pass_for_shared(batch_size, n_runs):
    rng, n, n_missed = np.random.default_rng(0), n_runs(quick=10, long=200), 0
    for _ in range(n):
        X, model = slow(rng, 2000, 2, 10).reshape(4000, 10), PCAPlusPlus()
        for batch in np.split(X, 2000 // batch_size):
            with warnings.catch_warnings(record=True, action="always") as caught:
                model.partial_fit(batch, pair_ids=np.arange(len(batch)) // 2)
        n_missed += not any(NOTHING_SHARED in str(each.message) for each in caught)
    assert n_missed <= scipy.stats.binom.ppf(0.99, n, 0.05)


@pytest.mark.parametrize("seed", range(5))
def test_sorted_classes_and_adjacent_outliers_are_no_dependence(seed):
    rng, y = np.random.default_rng(seed), np.arange(600) // 100
    X, X_pos = 3 * rng.normal(size=(6, 30))[y] + rng.normal(size=(2, 600, 30))
    X[:6] += 30 * rng.normal(size=30)
    assert PCAPlusPlus().fit(X, X_pos=X_pos).selection_.autocorrelation == 0
    assert PCAPlusPlus().fit(X, y).selection_.autocorrelation == 0


@pytest.mark.parametrize("solver", ["features", "samples"])
@pytest.mark.parametrize("told", [True, False])
@pytest.mark.parametrize("source", ["pair_ids", "y"])
def test_the_alignment_of_trials_holds_on_new_trials(source, told, solver):
    rng, n_times = np.random.default_rng(0), 30
    response = 5 * np.sin(np.arange(n_times) / 3)[:, None] * np.eye(1, 25)
    old, new = (
        (slow(rng, n_times, n_trials, 25).swapaxes(0, 1) / 5**0.5 + response).reshape(-1, 25)
        for n_trials in (20, 400)
    )
    times, trials = np.arange(len(new)) % n_times, np.arange(len(old)) // n_times
    order = rng.permutation(len(old)) if told else np.arange(len(old))
    model = PCAPlusPlus(1, solver=solver).fit(
        old[order], **{source: times[order]}, fold_ids=trials[order] if told else None
    )
    assert told or model.selection_.autocorrelation > 0.8
    expected = model.score(new, **{source: times})
    assert model.selection_.held_out_alignment[0] == pytest.approx(expected, abs=0.1)


@pytest.fixture
def subjects():
    """Each view has its own offset for each of 12 subjects. Only two columns are shared."""
    rng = np.random.default_rng(0)
    ids = rng.permutation(600) % 12
    noise = rng.normal(size=(2, 12, 20))[:, ids] + 0.5 * rng.normal(size=(2, 600, 20))
    return *(noise + 3 * rng.normal(size=(600, 2)) @ np.eye(2, 20)), ids


def test_fold_ids_keep_a_subjects_offsets_from_looking_shared(backend, subjects):
    X, X_pos, ids = subjects
    assert PCAPlusPlus().fit(X, X_pos=X_pos).n_components_ > 4
    for kind in PCAPlusPlus, PCAPlus:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "There are too few independent pairs")
            model = kind().fit(backend.asarray(X), X_pos=backend.asarray(X_pos), fold_ids=ids)
        assert model.n_components_ == 2


def test_fold_ids_are_routed(subjects):
    X, X_pos, ids = subjects
    params = {"X_pos": X_pos, "fold_ids": ids, "groups": ids}
    with sklearn.config_context(enable_metadata_routing=True):
        result = cross_validate(
            PCAPlusPlus(2),
            X,
            cv=GroupKFold(2),
            params=params,
            return_estimator=True,
            return_indices=True,
        )
    rows = result["indices"]["train"][0]
    expected = PCAPlusPlus(2).fit(X[rows], X_pos=X_pos[rows], fold_ids=ids[rows])
    np.testing.assert_allclose(result["estimator"][0].selection_.scores, expected.selection_.scores)


def test_folds_that_cut_groups_leave_the_solution_and_partial_fit_as_they_are(labelled):
    X, y = labelled
    y = np.append(9, y[1:])  # a row with no partner
    cut, whole = (
        PCAPlusPlus(2, truncation=None, shrinkage="auto").fit(X, pair_ids=y, fold_ids=ids)
        for ids in (np.arange(140) % 7, None)
    )
    for model in cut, whole:
        model.set_params(shrinkage=0.1).partial_fit(X + 1, pair_ids=y)
    np.testing.assert_allclose(cut.components_, whole.components_, atol=1e-9)


def test_fold_ids_that_cannot_hold_out_a_pair(views):
    X, ids = np.vstack([views.X, views.X_pos]), np.tile(np.arange(140), 2)
    with pytest.warns(UserWarning, match="too few independent pairs.*inside two of the folds"):
        assert PCAPlusPlus().fit(X, pair_ids=ids, fold_ids=np.arange(280) // 140).selection_ is None
    with pytest.raises(ValueError, match="fold_ids has only 1 id"):
        PCAPlusPlus().fit(X, pair_ids=ids, fold_ids=np.zeros(280))
    with pytest.raises(ValueError, match="X and fold_ids have inconsistent"):
        PCAPlusPlus().fit(X, pair_ids=ids, fold_ids=[0, 1])
