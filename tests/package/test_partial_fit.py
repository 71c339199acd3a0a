import contextlib
import inspect
import itertools
import pickle
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from outcomes import BATCH_JOBS, assert_same, host, jobs_with_batches, make, readings, targets
from sklearn.exceptions import NotFittedError

from skdircol import DirectionalCollapseScorer, NearestCentroidCertified, PCAPlusPlus
from skdircol._base import estimators

exact_jobs = pytest.mark.parametrize("job", [job for job in BATCH_JOBS if "pair_ids" not in job])


def in_batches(estimator, X, arguments, cuts, convert=lambda X: X):
    for rows in np.split(np.arange(len(X)), cuts):
        batch = {name: convert(value[rows]) for name, value in arguments.items()}
        estimator.partial_fit(convert(X[rows]), **batch)
    return estimator


@exact_jobs
@given(cuts=st.sets(st.integers(1, 139), max_size=4).map(sorted), by_class=st.booleans())
def test_any_split_equals_fit(job, labelled, cuts, by_class):
    X, y = labelled
    if by_class:
        X, y = X[np.argsort(-y)], y[np.argsort(-y)]
    arguments = targets(job, X, y)
    expected = readings(make(job).fit(X, **arguments), X, arguments)
    assert_same(readings(in_batches(make(job), X, arguments, cuts), X, arguments), expected)


@exact_jobs
def test_first_and_last_batches_of_one_row(job, backend, labelled):
    X, arguments = labelled[0], targets(job, *labelled)
    fitted = in_batches(make(job), X, arguments, [1, 70, 139], backend.asarray)
    assert_same(
        readings(fitted, X, arguments), readings(make(job).fit(X, **arguments), X, arguments)
    )


@exact_jobs
def test_float32_far_from_the_origin(job, labelled):
    X = (labelled[0] + 1e4).astype(np.float32)
    arguments = targets(job, X, labelled[1])
    expected = readings(make(job).fit(X, **arguments), X, arguments)
    assert_same(
        readings(in_batches(make(job), X, arguments, [3, 70]), X, arguments), expected, 1e-4
    )


@exact_jobs
def test_goes_on_from_fit(job, labelled):
    X, arguments = labelled[0], targets(job, *labelled)
    first, rest = (
        {name: value[rows] for name, value in arguments.items()}
        for rows in (slice(90), slice(90, None))
    )
    fitted = make(job).fit(X[:90], **first).partial_fit(X[90:], **rest)
    assert_same(
        readings(fitted, X, arguments), readings(make(job).fit(X, **arguments), X, arguments)
    )


def test_pair_ids_equal_fit_when_no_group_spans_two_batches(labelled):
    order = np.argsort(labelled[1], kind="stable")
    X, arguments = labelled[0][order], {"pair_ids": np.arange(140) // 4}
    fitted = in_batches(PCAPlusPlus(), X, arguments, [4, 60])
    assert_same(
        readings(fitted, X, arguments), readings(PCAPlusPlus().fit(X, **arguments), X, arguments)
    )


@jobs_with_batches
@pytest.mark.parametrize("fault", ["nan", "columns", "length"])
def test_a_failed_batch_leaves_the_state(job, labelled, fault):
    X, y = labelled
    spoilt = {"nan": np.vstack([X[1:], np.full(7, np.nan)]), "columns": X[:, :5], "length": X[1:]}[
        fault
    ]
    started = make(job, resumable=True).partial_fit(X, **targets(job, X, y))
    for fitted in [started] if fault == "columns" else [started, make(job, resumable=True)]:
        before = pickle.dumps(fitted)
        with pytest.raises(ValueError, match=r"NaN|features|samples|shape"):
            fitted.partial_fit(spoilt, **targets(job, X, y + 1))
        assert pickle.dumps(fitted) == before


def test_the_state_does_not_grow_with_the_rows(labelled):
    fitted = NearestCentroidCertified(resumable=True)
    sizes = [len(pickle.dumps(fitted.partial_fit(*labelled))) for _ in range(40)]
    # The sample of rows, and the calibration that is saved with it, stop at 1,024 rows.
    assert max(sizes[20:]) <= 1.02 * max(sizes[:20]) < 1024 * 8 * (7 + 6)


def test_declared_classes(backend, labelled):
    X, y = labelled
    some, all_rows = y != 1, backend.asarray(X)
    fitted = NearestCentroidCertified().partial_fit(
        backend.asarray(X[some]), y[some], classes=[3, 2, 1, 0]
    )
    assert host(fitted.class_counts_).tolist() == [30, 0, 45, 20]
    without = NearestCentroidCertified().fit(X[some], y[some])
    np.testing.assert_array_equal(host(fitted.predict(all_rows)), without.predict(X))
    np.testing.assert_allclose(
        host(fitted.transform(all_rows)), np.insert(without.transform(X), 1, np.inf, axis=1)
    )
    with pytest.warns(UserWarning, match="Classes 1 have fewer than"):
        assert host(fitted.pairwise_error_bound(5))[1].tolist() == [1, 0, 1, 1]
    with pytest.raises(ValueError, match="not in classes: 7"):
        fitted.partial_fit(X[:1], [7])
    with pytest.raises(ValueError, match="classes differs"):
        fitted.partial_fit(X, y, classes=range(5))
    scorer = DirectionalCollapseScorer().partial_fit(X[some], y[some], classes=range(4))
    assert scorer.cdnv_ == pytest.approx(DirectionalCollapseScorer().fit(X[some], y[some]).cdnv_)


def test_batches_that_do_not_fit_together(labelled):
    X, y = labelled
    with pytest.raises(ValueError, match=r"holds strings.*but the classes are numbers"):
        NearestCentroidCertified().partial_fit(X, y).partial_fit(X, y.astype(str))
    with pytest.raises(ValueError, match="Earlier pairs came from y"):
        PCAPlusPlus().partial_fit(X, y).partial_fit(X, X_pos=X)
    with pytest.raises(ValueError, match="partial_fit cannot keep"):
        NearestCentroidCertified().partial_fit(X, y).error_bound(method="fourth_moment")


def test_too_little_so_far(labelled):
    X, y = labelled
    with pytest.raises(NotFittedError):
        PCAPlusPlus().partial_fit(X[:1], X_pos=X[1:2]).transform(X)
    with pytest.raises(ValueError, match="hold 1 class"):
        NearestCentroidCertified().partial_fit(X[y == 0], y[y == 0]).error_bound()


@jobs_with_batches
def test_only_resumable_true_goes_on_from_a_large_fit(job, labelled, monkeypatch):
    X, arguments = labelled[0], targets(job, *labelled)
    expected = readings(make(job).fit(X, **arguments).partial_fit(X, **arguments), X, arguments)
    monkeypatch.setattr(estimators, "MAX_RESUMABLE_VALUES", 10)
    with pytest.raises(ValueError, match="Refit with resumable=True") as refusal:
        make(job).fit(X, **arguments).partial_fit(X, **arguments)
    assert "bound=None" not in str(refusal.value)
    fitted = make(job, resumable=True).fit(X, **arguments).partial_fit(X, **arguments)
    assert_same(readings(fitted, X, arguments), expected)


@pytest.mark.parametrize("solver", ["samples", "iterative"])
@pytest.mark.parametrize("job", ["pca++ y", "pca++ X_pos"])
def test_resumable_true_goes_on_from_every_solver(job, solver, labelled):
    X, arguments = labelled[0], targets(job, *labelled)
    expected, actual = (
        readings(model.fit(X, **arguments).partial_fit(X, **arguments), X, arguments)
        for model in (make(job), make(job, solver=solver, resumable=True))
    )
    assert_same(actual, expected)


@jobs_with_batches
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("switched_later", [False, True])
def test_resumable_false_keeps_the_answers_and_no_state(job, labelled, method, switched_later):
    X, arguments = labelled[0], targets(job, *labelled)
    whole = getattr(make(job, resumable=True), method)(X, **arguments)
    lean = getattr(make(job, resumable=switched_later), method)(X, **arguments)
    stored = pickle.dumps(lean.set_params(resumable=False))
    assert len(stored) < len(pickle.dumps(whole)) - 2 * 7 * 7 * 8
    loaded = pickle.loads(stored)
    assert_same(readings(loaded, X, arguments), readings(whole, X, arguments))
    with pytest.raises(ValueError, match="resumable=False keeps no state"):
        loaded.partial_fit(X, **arguments)
    with pytest.raises(ValueError, match="state was not kept"):
        loaded.set_params(resumable=True).partial_fit(X, **arguments)


@pytest.mark.parametrize("kind", [NearestCentroidCertified, DirectionalCollapseScorer, PCAPlusPlus])
def test_resumable_false_is_small(kind):
    rng, y = np.random.default_rng(0), np.arange(1000) % 10
    X = rng.normal(size=(1000, 384)) + rng.normal(size=(10, 384))[y]
    assert len(pickle.dumps(kind(resumable=False).fit(X, y))) < 150_000
    with pytest.raises(ValueError, match="resumable must be True, False or 'auto'"):
        kind(resumable="yes").fit(X[:40, :5], y[:40])


@pytest.mark.parametrize("job", ["classifier", "scorer", "pca++ y", "pca++ X_pos"])
def test_an_interrupted_batch_is_all_or_nothing(job, labelled):
    X, arguments = labelled[0], targets(job, *labelled)
    fitted = make(job, resumable=True).partial_fit(X, **arguments)

    def interrupted(stop_at):
        trial, calls = pickle.loads(pickle.dumps(fitted)), itertools.count(1)

        def on_event(frame, event, _):
            is_ours = "skdircol" in frame.f_globals["__name__"]
            is_plain_call = event == "call" and not frame.f_code.co_flags & inspect.CO_GENERATOR
            if is_ours and is_plain_call and next(calls) == stop_at:
                raise KeyboardInterrupt

        sys.setprofile(on_event)
        with contextlib.suppress(KeyboardInterrupt):
            trial.partial_fit(X + 1, **arguments)
        sys.setprofile(None)
        return pickle.dumps(trial), next(calls) - 1

    (before, _), (after, n_calls) = interrupted(1), interrupted(None)
    assert before != after
    for stop_at in range(n_calls - 40, n_calls + 1, 2):
        assert interrupted(stop_at)[0] in (before, after)
