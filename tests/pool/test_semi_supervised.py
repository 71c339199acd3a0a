import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_digits
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import KFold, cross_val_score

from skdircol import FewShotClassifier, SemiSupervisedClassifier
from skdircol.fewshot import AbstainingClassifier, certify

METHODS = "predict", "predict_proba", "predict_set", "score_samples"
pytestmark = pytest.mark.filterwarnings("error")


def shots(y, n_shots):
    """Keep the first labels of each class."""
    kept = np.concatenate([np.flatnonzero(y == label)[:n_shots] for label in np.unique(y)])
    return np.where(np.isin(np.arange(len(y)), kept), y, -1)


def clusters(seed, n_rows, n_classes=8, separation=0.75):
    rng = np.random.default_rng(seed)
    y = rng.permutation(n_rows) % n_classes
    return separation * rng.normal(size=(n_classes, 20))[y] + rng.normal(size=(n_rows, 20)), y


def assert_same_model(first, second, X, tolerance=0, methods=METHODS):
    for method in methods:
        ours, theirs = (getattr(model, method)(X).astype(float) for model in (first, second))
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance, err_msg=method)


@pytest.mark.parametrize("priors", ["uniform", "empirical"])
def test_with_no_unlabelled_row_it_is_the_compact_classifier(labelled, priors):
    X, y = labelled
    arguments = {"sample_weight": np.arange(140) % 3, "groups": np.arange(140) // 2}
    model = SemiSupervisedClassifier(priors=priors).fit(X, y, **arguments)
    assert_same_model(
        model, FewShotClassifier(priors=priors, compact=True).fit(X, y, **arguments), X + 0.1
    )
    assert model.pool_weight_ == 0


@pytest.mark.parametrize("reason", ["max_unlabeled", "many labels", "copies"])
def test_an_unused_pool_leaves_the_compact_classifier(labelled, monkeypatch, reason):
    X, y = labelled[0], shots(labelled[1], 6)
    X = np.where((y < 0)[:, None], X[y >= 0][0], X) if reason == "copies" else X
    monkeypatch.setattr("skdircol._pool.semi_supervised.MOST_EXACT", 23 + (reason != "many labels"))
    size = 0 if reason == "max_unlabeled" else "auto"
    model = SemiSupervisedClassifier(max_unlabeled=size, priors="uniform").fit(X, y)
    assert model.pool_weight_ == 0
    compact = FewShotClassifier(compact=True, priors="uniform").fit(X[y >= 0], y[y >= 0])
    # A pool that is not fitted still limits how many sets are empty.
    methods = METHODS if size == 0 else ["predict_proba"]
    assert_same_model(model, compact, labelled[0], methods=methods)


@pytest.mark.filterwarnings("ignore:With one row a class")
@pytest.mark.parametrize("n_shots", [1, 2, 5])
def test_the_pool_helps_on_digits(n_shots):
    X, y = load_digits(return_X_y=True)
    gains = []
    for seed in range(3):
        pool, new = np.split(np.random.default_rng(seed).permutation(len(y)), [700])
        known = shots(y[pool], n_shots)
        model = SemiSupervisedClassifier().fit(X[pool], known)
        alone = FewShotClassifier().fit(X[pool][known >= 0], known[known >= 0])
        gains.append(model.score(X[new], y[new]) - alone.score(X[new], y[new]))
        assert model.pool_weight_ == 1 or n_shots > 1
    assert np.mean(gains) > 0.04


@pytest.mark.parametrize("nuisance", [0, 1])
def test_a_misleading_pool_is_not_trusted(nuisance, monkeypatch):
    """Every unlabelled row is of one class, and their clusters may follow something else."""

    def mean_loss():
        losses = []
        for seed in range(8):
            (X, y), rng = clusters(seed, 3000, 4, separation=0.5), np.random.default_rng([seed, 1])
            X += nuisance * rng.normal(size=(6, 20))[rng.integers(6, size=3000)]
            known = shots(y[:1400], 10)
            pool = np.flatnonzero((known >= 0) | (y[:1400] == 0))
            model = SemiSupervisedClassifier(priors="uniform").fit(X[pool], known[pool])
            alone = FewShotClassifier().fit(X[:1400][known >= 0], known[known >= 0])
            losses.append(alone.score(X[1400:], y[1400:]) - model.score(X[1400:], y[1400:]))
        return np.mean(losses)

    assert mean_loss() < 0.015
    monkeypatch.setattr("skdircol._pool.pool_fit._MOST_SKEW", 1e9)
    assert mean_loss() < 0.015
    monkeypatch.setattr("skdircol._pool.pool_fit._STD_ERRORS", 1e9)
    assert mean_loss() > 0.025


@pytest.mark.simulation
@pytest.mark.parametrize("case", ["whole", "sample", "few prototypes in float32", "groups"])
def test_sets_cover_new_rows(case, monkeypatch, n_runs):
    if case == "few prototypes in float32":
        monkeypatch.setattr("skdircol._pool.sample._MOST_IN_FLOAT64", 0)
        monkeypatch.setattr("skdircol._pool.pool_fit.MOST_PROTOTYPES", 15)
    model = SemiSupervisedClassifier(max_unlabeled=100 if case == "sample" else "auto")
    covered = []
    for seed in range(n_runs(quick=12, long=100)):
        X, y = clusters(seed, 1000, separation=0.6)
        pool, known, groups = X[:300], shots(y[:300], 8), None
        if case == "groups":
            groups = np.append(np.arange(300), np.tile(np.flatnonzero(known >= 0), 2))
            noise = 0.3 * np.random.default_rng(seed).normal(size=(len(groups), 20))
            pool, known = pool[groups] + noise, known[groups]
        sets = model.fit(pool, known, groups=groups).predict_set(X[300:])
        covered.append(sets[np.arange(700), y[300:]].mean())
    assert 0.87 < np.mean(covered) < 0.96


@pytest.mark.simulation
def test_sets_from_two_labels_a_class_cover_and_are_not_much_too_large(n_runs):
    rng, y, figures = np.random.default_rng(0), np.arange(800) % 30, []
    for _ in range(n_runs(quick=12, long=100)):
        noise = rng.uniform(0.8, 1.8, (800, 1)) * rng.normal(size=(800, 40))
        X = rng.normal(size=(30, 40))[y] + noise
        model = SemiSupervisedClassifier().fit(X[:300], shots(y[:300], 2))
        probabilities, sets = model.predict_proba(X[300:]), model.predict_set(X[300:])
        least = probabilities >= np.quantile(probabilities[np.arange(500), y[300:]], 0.1)
        figures.append([sets[np.arange(500), y[300:]].mean(), sets.sum() / least.sum()])
    coverage, size_over_least = np.mean(figures, axis=0)
    assert 0.87 < coverage < 0.93
    assert size_over_least < 1.15


@pytest.mark.parametrize("priors", ["uniform", [1, 1, 2, 2, 3, 3, 4, 20]])
def test_labels_of_the_easiest_rows_do_not_empty_the_sets(priors):
    X, y = clusters(1, 1500)
    means = np.array([X[y == label].mean(axis=0) for label in range(8)])
    X[:80] = means[y[:80]] + 0.5 * (X[:80] - means[y[:80]])
    known = np.where(np.arange(500) < 80, y[:500], -1)
    model = SemiSupervisedClassifier(priors=priors).fit(X[:500], known)
    for confidence in 0.7, 0.9:
        is_empty = ~model.predict_set(X[500:], confidence=confidence).any(axis=1)
        assert is_empty.mean() == pytest.approx(1 - confidence, abs=0.05)


def test_copies_in_the_pool_change_nothing(labelled):
    X, y = labelled[0], shots(labelled[1], 3)
    model = SemiSupervisedClassifier().fit(X, y)
    repeated = SemiSupervisedClassifier().fit(np.vstack([X, X, X]), np.append(y, [-1] * 280))
    assert model.pool_weight_ > 0
    assert_same_model(model, repeated, X + 0.1, 1e-8)


def test_a_weight_of_zero_removes_any_row_and_two_repeats_a_labelled_one(labelled):
    X, y = labelled[0], shots(labelled[1], 10)
    weights = np.arange(140) % 3
    rows = np.repeat(np.arange(140), weights)
    weighted = SemiSupervisedClassifier().fit(X, y, weights)
    assert weighted.pool_weight_ > 0
    assert_same_model(weighted, SemiSupervisedClassifier().fit(X[rows], y[rows]), X, 1e-8)


def test_transduction_keeps_the_given_labels_and_predicts_the_others(labelled):
    X, y = labelled[0], shots(labelled[1], 5)
    y[0] = (y[0] + 1) % 4
    model = SemiSupervisedClassifier(priors=[1, 1, 1, 50], max_unlabeled=30).fit(X, y)
    assert model.predict(X)[y >= 0].tolist() != y[y >= 0].tolist()
    assert model.transduction_.tolist() == np.where(y >= 0, y, model.predict(X)).tolist()
    assert model.class_counts_.tolist() == np.bincount(y[y >= 0]).tolist()


def with_gaps(gap, labels="abcd"):
    return lambda y: [labels[code] if code >= 0 else gap for code in y]


def da_array(values):
    return pytest.importorskip("dask.array").from_array(values, chunks=50)


BIG = [2**60 + code for code in range(4)]
GAPS = {
    "NaN": (lambda y: np.where(y < 0, np.nan, y), range(4)),
    "None": (with_gaps(None, range(4)), range(4)),
    "masked": (lambda y: np.ma.masked_less(y, 0), range(4)),
    "pandas integers": (lambda y: pd.Series(with_gaps(None, BIG)(y), dtype="Int64"), BIG),
    "polars integers": (lambda y: pl.Series(with_gaps(None, BIG)(y)), BIG),
    "None among strings": (with_gaps(None), "abcd"),
    "NaN among strings": (with_gaps(np.nan), "abcd"),
    "-1 among strings": (with_gaps(-1), "abcd"),
    "-1 turned to text": (lambda y: np.array(with_gaps(-1)(y)), "abcd"),
    "NaN turned to text": (lambda y: np.array(with_gaps(np.nan)(y)), "abcd"),
    "cells of spaces": (with_gaps(" \u00a0"), "abcd"),
    "masked in Dask": (lambda y: da_array(np.ma.masked_less(y, 0)), range(4)),
    "empty bytes": (with_gaps(b" ", [b"a", b"b", b"c", b"d"]), [b"a", b"b", b"c", b"d"]),
    "empty cells": (with_gaps(""), "abcd"),
    "a class named None": (with_gaps(None, ["None", *"bcd"]), ["None", *"bcd"]),
    "pandas strings": (lambda y: pd.Series(with_gaps(None)(y), dtype="string"), "abcd"),
    "pandas categories": (lambda y: pd.Series(with_gaps(None)(y), dtype="category"), "abcd"),
    "polars strings": (lambda y: pl.Series(with_gaps(None)(y)), "abcd"),
}


@pytest.mark.parametrize("name", GAPS)
def test_every_way_to_say_no_label(labelled, name):
    (convert, classes), X, y = GAPS[name], labelled[0], shots(labelled[1], 3)
    model, plain = (SemiSupervisedClassifier().fit(X, labels) for labels in (convert(y), y))
    assert model.classes_.tolist() == list(classes)
    assert model.transduction_.tolist() == [classes[code] for code in plain.transduction_]
    np.testing.assert_array_equal(model.predict_proba(X), plain.predict_proba(X))
    assert model.score(X, convert(y)) == plain.score(X, y)


def test_minus_one_that_may_be_a_class_draws_a_warning(labelled):
    X, y = labelled
    with pytest.warns(UserWarning, match="only -1 and 1"):
        model = SemiSupervisedClassifier().fit(X, np.where(y < 2, -1, 1))
    assert model.classes_.tolist() == [-1, 1]
    assert model.score(X, -np.ones(140)) == np.mean(model.predict(X) == -1)
    for scale in y - 2, np.where(y == 3, np.nan, y - 1):
        with pytest.warns(UserWarning, match="-1 in y is taken to mean no label"):
            SemiSupervisedClassifier().fit(X, scale)


@pytest.mark.parametrize(
    "convert",
    [
        np.uint8,
        np.uint64,
        lambda y: y.astype("U1"),
        lambda y: np.where(y < 0, -100, y),
        with_gaps("None"),
        with_gaps(b"-1", [b"a", b"b", b"c", b"d"]),
    ],
)
def test_a_class_that_may_be_a_gap_draws_a_warning(labelled, convert):
    with pytest.warns(UserWarning, match="Most of y is .* taken as a class"):
        SemiSupervisedClassifier().fit(labelled[0], convert(shots(labelled[1], 3)))


def test_a_null_in_an_arrow_category_is_no_label(labelled):
    pa, X, y = pytest.importorskip("pyarrow"), labelled[0], shots(labelled[1], 3)
    column = pa.chunked_array([pa.array(with_gaps(None)(y)).dictionary_encode()])
    for labels in column, pa.table({"y": column}):
        assert SemiSupervisedClassifier().fit(X, labels).class_counts_.tolist() == [3] * 4
        with pytest.raises(ValueError, match="with none missing"):
            FewShotClassifier().fit(X, labels)


@pytest.mark.parametrize("n_shots", [1, 3])
def test_a_wild_unlabelled_row_does_no_harm(n_shots):
    X, y = clusters(0, 1000, separation=1)
    pool, known = X[:400].astype(np.float32), shots(y[:400], n_shots)
    clean = SemiSupervisedClassifier().fit(pool, known).score(X[400:], y[400:])
    pool[-1] = -999_999
    assert SemiSupervisedClassifier().fit(pool, known).score(X[400:], y[400:]) > clean - 0.01


def test_abstaining_refuses_to_split_a_pool(labelled):
    model = AbstainingClassifier(SemiSupervisedClassifier())
    with pytest.raises(ValueError, match=r"y has unlabelled rows.*plan_audit"):
        model.fit(labelled[0], shots(labelled[1], 20))


def test_cross_validation_scores_the_labelled_rows_alone(labelled):
    X, y = labelled[0], np.where(np.arange(140) % 3 == 0, labelled[1], -1)
    expected = []
    for train, test in KFold(2).split(X):
        test = test[y[test] >= 0]
        model = SemiSupervisedClassifier().fit(X[train], y[train])
        expected.append(np.mean(model.predict(X[test]) == y[test]))
    assert cross_val_score(SemiSupervisedClassifier(), X, y, cv=KFold(2)).tolist() == expected
    with pytest.raises(ValueError, match="nothing to score"):
        model.score(X, np.full(140, -1))


def test_even_a_few_rows_of_the_pool_are_refused_a_certificate():
    X, y = clusters(0, 1300)
    model = SemiSupervisedClassifier().fit(X[:1000], shots(y[:1000], 3))
    with pytest.raises(ValueError, match="was fitted on"):
        model.certify(X[988:1000], y[988:1000])
    calibrated = CalibratedClassifierCV(FrozenEstimator(model)).fit(X[1000:], y[1000:])
    with pytest.raises(ValueError, match="was fitted on"):
        certify(calibrated, X[900:1000], y[900:1000])
    assert model.certify(X[1000:], y[1000:]).upper < 0.2


@pytest.mark.parametrize(
    ("parameters", "convert", "message"),
    [
        ({}, lambda y: np.full(140, -1), "0 class among its 0 rows.*rows_to_label"),
        ({}, lambda y: np.where(y == 0, "a", None), "1 class among its 30 rows"),
        ({}, lambda y: y[1:], "inconsistent numbers"),
        ({}, lambda y: np.where(y == 0, np.nan, y / 2), "continuous"),
        ({}, lambda y: ["a", None, *y[2:].tolist()], "all strings or all numbers"),
        ({"n_neighbors": 0}, np.copy, "n_neighbors must be an integer"),
        ({"max_unlabeled": "all"}, np.copy, "max_unlabeled must be an integer"),
    ],
)
def test_bad_arguments(labelled, parameters, convert, message):
    with pytest.raises(ValueError, match=message):
        SemiSupervisedClassifier(**parameters).fit(labelled[0], convert(labelled[1]))


def test_nan_outside_the_sample_is_refused(labelled):
    X, y = labelled[0], shots(labelled[1], 3)
    X[-1, 0] = np.nan
    with pytest.raises(ValueError, match="contains NaN"):
        SemiSupervisedClassifier(max_unlabeled=2).fit(X, y)


def test_a_pool_too_large_for_memory_is_refused(monkeypatch):
    monkeypatch.setenv("SKDIRCOL_MEMORY_LIMIT", "0.05")
    X, y = clusters(0, 3000)
    with pytest.raises(ValueError, match=r"Comparing 3,000 rows.*lower max_unlabeled"):
        SemiSupervisedClassifier().fit(X, shots(y, 2))


@pytest.mark.parametrize("n_features", [1, 2, 50])
@pytest.mark.parametrize("n_unlabelled", [1, 2, 200])
def test_tiny_pools_and_few_features(n_features, n_unlabelled):
    y = np.arange(4 + n_unlabelled) % 2
    X = np.random.default_rng(0).normal(size=(len(y), n_features)) + 12 * y[:, None]
    model = SemiSupervisedClassifier().fit(X.astype(np.float32), shots(y, 2))
    assert model.transduction_.tolist() == y.tolist()
