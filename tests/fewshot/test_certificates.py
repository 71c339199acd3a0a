"""Each certificate meets a known risk near its worst case, and its misses are counted.

Each risk lies just inside the limit of the luckiest pools. A limit that is a little too low
misses on all of those, which is clearly more often than its confidence allows.
"""

import numpy as np
import pandas as pd
import pytest
from outcomes import host
from scipy import stats
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skdircol import NearestCentroidCertified
from skdircol._episodes.pool import LabelledPool
from skdircol.datasets import ClassDistribution
from skdircol.fewshot import (
    Certificate,
    FewShotSplit,
    certify,
    certify_classes,
    certify_few_shot,
    few_shot_error,
)
from skdircol.fewshot._certificates import disjoint_blocks
from skdircol.testing import simulate_pairwise_error


class Reader:
    """A fitted model that predicts its first column."""

    def __init__(self, classes=(0, 1)):
        self.classes_ = np.array(classes)

    def predict(self, X):
        return self.classes_[X[:, 0]]


class Poisonable(BaseEstimator):
    """Reads the label off the first column, but is always wrong if a shot has the second set."""

    def fit(self, X, y):
        self.is_poisoned_ = X[:, 1].any()
        return self

    def predict(self, X):
        return np.full(len(X), -1) if self.is_poisoned_ else X[:, 0]


def assert_misses_rarely(missed, confidence):
    test = stats.binomtest(int(np.sum(missed)), len(missed), 1 - confidence, alternative="greater")
    assert test.pvalue > 0.001, f"{np.mean(missed):.3f} of the limits miss"


def predictions(y, error_rates, rng):
    return (y ^ (rng.random(len(y)) < np.array(error_rates)[y]))[:, None]


def poisoned_pools(y, n_shots_in_all, risk, n_pools):
    """Yield pools from which a support set is poisoned with probability ``risk``."""
    rng, share = np.random.default_rng(0), 1 - (1 - risk) ** (1 / n_shots_in_all)
    for _ in range(n_pools):
        yield np.column_stack([y, rng.random(len(y)) < share]), y


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_misses_of_a_fitted_model(class_weight):
    y, rng, risk = np.arange(20) % 2, np.random.default_rng(0), 1 - 0.18 ** (1 / 20)
    options = {"confidence": 0.9, "class_weight": class_weight}
    limits = [
        certify(Reader(), predictions(y, [risk, risk], rng), y, **options).upper for _ in range(500)
    ]
    assert_misses_rarely(np.less(limits, risk), 0.9)
    assert min(limits) == pytest.approx(1 - 0.1 ** (1 / 20))


def test_misses_at_given_shares_when_the_small_class_has_all_errors():
    y, rng, rate = np.repeat([0, 1], [5, 100]), np.random.default_rng(0), 1 - 0.38 ** (1 / 5)
    options = {"confidence": 0.8, "class_weight": [0.7, 0.3]}
    limits = [
        certify(Reader(), predictions(y, [rate, 0], rng), y, **options).upper for _ in range(120)
    ]
    assert_misses_rarely(np.less(limits, 0.7 * rate), 0.8)
    assert min(limits) == pytest.approx(0.7 * (1 - 0.2 ** (1 / 5)))


def test_misses_of_any_of_the_classes():
    y, rng = np.repeat([0, 1], [10, 30]), np.random.default_rng(0)
    risks = 1 - 0.17 ** (1 / np.array([10, 30]))
    tables = [
        certify_classes(Reader(), predictions(y, risks, rng), y, confidence=0.8) for _ in range(500)
    ]
    assert_misses_rarely([np.any(table["upper"] < risks) for table in tables], 0.8)


@pytest.mark.simulation
@pytest.mark.parametrize(("n_classes", "n_rows"), [(2, 6), (3, 4)])
def test_misses_of_the_expected_few_shot_error(n_classes, n_rows, n_runs):
    # Tasks of two classes: 3 blocks from two classes, and 2 or 3 from three.
    y, risk = np.arange(n_classes * n_rows) % n_classes, 0.31 if n_classes == 2 else 0.42
    options = {"confidence": 0.8, "n_ways": 2, "estimator": Poisonable(), "n_splits": 1}
    certificates = [
        certify_few_shot(*pool, 1, random_state=seed, **options)
        for seed, pool in enumerate(poisoned_pools(y, 2, risk, n_runs(quick=150, long=400)))
    ]
    assert_misses_rarely([certificate.upper < risk for certificate in certificates], 0.8)


def test_misses_of_the_median_few_shot_error():
    # Just over half of the support sets are poisoned, so the median error is 1.
    y, options = np.arange(28) % 2, {"confidence": 0.8, "quantile": 0.5, "estimator": Poisonable()}
    limits = [
        certify_few_shot(*pool, 1, **options).upper for pool in poisoned_pools(y, 2, 0.501, 200)
    ]
    # No classifier's own limit can fail here, which leaves only the half of δ that is the rank's.
    assert_misses_rarely(np.less(limits, 1), 0.9)


def test_misses_of_a_low_quantile_when_all_support_sets_are_alike():
    # With so low a quantile one classifier is enough, and its own limit carries nearly all risk.
    y, rng = np.arange(4) % 2, np.random.default_rng(0)

    class Unlearning(BaseEstimator):
        def fit(self, X, y):
            return self

        def predict(self, X):
            return X[:, 0]

    options = {"confidence": 0.875, "quantile": 0.01, "estimator": Unlearning()}
    risk = 1 - 0.22 ** (1 / 2)
    limits = [
        certify_few_shot(predictions(y, [risk, risk], rng), y, 1, **options).upper
        for _ in range(400)
    ]
    assert_misses_rarely(np.less(limits, risk), 0.875)


@pytest.mark.parametrize("law", [(0.6, "gaussian"), (3.0, "two_point", 0.02)])
def test_nearest_centroid_with_a_known_risk(law):
    distribution = ClassDistribution([[0.0], [1.0]], [[[law[0]]], [[-law[0]]]], *law[1:])
    risk = simulate_pairwise_error(distribution, 4, n_trials=200_000).sum() / 2
    rng, options = np.random.default_rng(0), {"confidence": 0.9, "n_splits": 2}
    certificates = [
        certify_few_shot(*distribution.sample(100, rng), 4, random_state=rng, **options)
        for _ in range(100)
    ]
    errors, uppers = np.array([(c.error, c.upper) for c in certificates]).T
    assert_misses_rarely(uppers < risk, 0.9)
    # The proof needs each block's loss to be unbiased.
    assert abs(errors.mean() - risk) < 4 * stats.sem(errors)
    assert uppers.mean() - risk < 0.2


def binary_rows(y, rng):
    return rng.random((len(y), 6)) < np.array([0.02, 0.5])[y, None]


@pytest.mark.parametrize("quantile", [None, 0.5])
def test_misses_with_tied_distances(quantile):
    rng, y = np.random.default_rng(0), np.arange(600) % 2
    # In whole numbers ties are exact, and go to the first class.
    queries, shots = 1 * binary_rows(y, rng), 1 * binary_rows(np.arange(4000) % 2, rng)
    distances = np.sum((queries[:, None] - shots) ** 2, axis=2).reshape(600, -1, 2)
    errors = np.mean(distances.argmin(axis=2) != y[:, None], axis=0)
    risk = errors.mean() if quantile is None else np.median(errors)
    pools = (1.0 * binary_rows(y, rng) for _ in range(40))
    limits = [certify_few_shot(X, y, 1, quantile=quantile, n_splits=2).upper for X in pools]
    assert_misses_rarely(np.less(limits, risk), 0.95)


@pytest.mark.parametrize("n_shots", [1, 3])
@pytest.mark.parametrize("values", [(0, 1, "d"), (0, 1, "f"), (0.1, 0.7, "d"), (1000, 1001, "f")])
def test_ties_go_to_the_first_class_in_the_classifier_and_in_episodes(backend, n_shots, values):
    rng, y = np.random.default_rng(0), np.arange(90) % 3
    whole = 1 * (rng.random((90, 6)) < np.array([0.1, 0.5, 0.8])[y, None])
    X, expected = backend.asarray(np.array(values[:2], values[2])[whole]), []
    for shots, queries in FewShotSplit(n_shots, n_episodes=20).split(None, y):
        sums = np.array([whole[shots[y[shots] == label]].sum(axis=0) for label in range(3)])
        winners = np.sum((n_shots * whole[:, None] - sums) ** 2, axis=2).argmin(axis=1)
        fitted = NearestCentroidCertified(bound=None).fit(backend.take(X, shots), y[shots])
        np.testing.assert_array_equal(host(fitted.predict(X)), winners)
        expected.append(np.mean(winners[queries] != y[queries]))
    np.testing.assert_allclose(few_shot_error(X, y, n_shots, n_episodes=20).errors, expected)


@pytest.mark.parametrize("n_ways", [2, 5])
def test_blocks_share_no_row_and_stop_with_the_first_class_that_runs_short(n_ways):
    sizes, rng = np.array([9, 14, 20, 31, 200]), np.random.default_rng(0)
    y, firsts = rng.permutation(np.repeat(np.arange(5), sizes)), []
    for _ in range(200):
        blocks = disjoint_blocks(LabelledPool(np.arange(5), y), 2, n_ways, 1000, rng)
        rows = np.concatenate([blocks.support, blocks.queries], axis=2)
        assert np.bincount(rows[rows >= 0]).max() == 1
        assert rows[:, :, :3].min() >= 0
        assert np.all((y[rows] == y[rows[:, :, :1]]) | (rows < 0))
        codes = y[rows[:, :, 0]]
        left, before = (
            sizes - 3 * np.bincount(c.ravel(), minlength=5) for c in (codes, codes[:-1])
        )
        assert left.min() < 3 <= before.min()
        firsts += list(codes[0])
    assert stats.chisquare(np.bincount(firsts)).pvalue > 0.001


@pytest.mark.parametrize("n_ways", [None, 2])
def test_a_quantile_trains_on_disjoint_rows_that_are_never_queries(n_ways):
    trained, asked = [], []

    class Spy(BaseEstimator):
        def fit(self, X, y):
            trained.extend(X[:, 0])
            return self

        def predict(self, X):
            asked.append(X[:, 0])
            return X[:, 0] % 6

    ids = np.arange(500)
    certificate = certify_few_shot(
        ids[:, None], ids % 6, 3, n_ways=n_ways, quantile=0.5, estimator=Spy()
    )
    assert len(set(trained)) == len(trained) == certificate.n_trials * 3 * (n_ways or 6)
    assert set(trained).isdisjoint(np.concatenate(asked))
    assert len({size for rows in asked for size in np.bincount(rows % 6) if size}) == 1
    assert len(set(asked[0])) == len(asked[0])


def test_a_quantile_says_how_many_rows_it_takes(labelled):
    with pytest.raises(
        ValueError, match=r"36 disjoint support sets, and so needs at least 109 rows"
    ):
        certify_few_shot(*labelled, 3, quantile=0.9)
    with pytest.raises(ValueError, match="quantile must be"):
        certify_few_shot(*labelled, 3, quantile=50)


def test_the_rows_that_it_asks_for_give_the_width():
    rng, means = np.random.default_rng(0), 2 * np.eye(10)

    def certificate(n_rows):
        y = np.arange(10 * n_rows) % 10
        return certify_few_shot(means[y] + rng.normal(size=(len(y), 10)), y, 5)

    small = certificate(60)
    assert f"too few labelled rows: about {small.rows_needed} rows a class" in repr(small)
    enough, ample = certificate(small.rows_needed), certificate(2 * small.rows_needed)
    assert 0.025 < enough.upper - enough.error <= 0.05
    assert ample.rows_needed is None
    assert "limit" not in repr(ample)


@pytest.mark.parametrize("options", [{}, {"n_ways": 2}, {"n_ways": 3, "quantile": 0.5}])
def test_on_every_backend_and_for_any_estimator(backend, labelled, options):
    X, y = labelled
    options = {"n_splits": 2, **options}
    certificate = certify_few_shot(backend.asarray(X), y, 2, **options)
    fitted = certify_few_shot(
        X, 9 - y, 2, estimator=NearestCentroidCertified(bound=None), **options
    )
    assert (certificate.upper, certificate.error) == pytest.approx((fitted.upper, fitted.error))


def test_says_what_it_promises(labelled):
    plain = certify_few_shot(*labelled, 3)
    assert plain.n_trials == 5
    wanted = "95% confidence, the expected class-balanced 3-shot error of nearest centroid is at"
    assert wanted in repr(plain)
    assert wanted in repr(Certificate(0.5, 0.1, 0.95, 5, 3))
    probe = make_pipeline(StandardScaler(), LogisticRegression())
    assert (
        "the median, over draws of the shots, of the class-balanced 3-shot error of StandardScaler "
        "+ LogisticRegression on 2 random classes of these 4 is at most"
    ) in repr(certify_few_shot(*labelled, 3, n_ways=2, quantile=0.5, estimator=probe))


def test_any_pipeline(labelled):
    X, y = labelled[0], labelled[1].astype(str)
    fitted = make_pipeline(StandardScaler(), LogisticRegression()).fit(X[:12], y[:12])
    certificate = certify(fitted, X[12:], y[12:], confidence=0.9)
    n_errors = np.sum(fitted.predict(X[12:]) != y[12:])
    assert (certificate.error, certificate.confidence) == (n_errors / 128, 0.9)
    assert stats.binom.cdf(n_errors, 128, certificate.upper) == pytest.approx(0.1)


@pytest.mark.parametrize("function", [certify, certify_classes])
def test_bad_input(function):
    X, y = np.array([[0], [1], [1]]), np.array([0, 1, 0])
    with pytest.raises(ValueError, match="confidence must be"):
        function(Reader(), X, y, confidence=95)
    with pytest.raises(ValueError, match="has no predict"):
        function(StandardScaler(), X, y)
    with pytest.raises(ValueError, match="y holds numbers, like 0, but the classes are strings"):
        function(Reader(["0", "1"]), X, y)
    fitted = NearestCentroidCertified(bound=None).fit([[0.5], [2.0]], [0, 1])
    with pytest.raises(ValueError, match="y has the index of X in another order"):
        function(fitted, pd.DataFrame(X), pd.Series(y)[::-1])


# Class "b" has 2 errors in 10 rows, and class "a" 3 in 30.
HELD_OUT = np.repeat([0, 1, 1, 0], [8, 2, 27, 3])[:, None], np.repeat(["b", "a"], [10, 30])


@pytest.mark.parametrize(
    "shares", [[3, 1], {"a": 0.25, "b": 0.75, "c": 0}, pd.Series({"a": 1, "b": 3})]
)
def test_shares_go_by_label_or_in_the_order_of_the_model(shares):
    certificate = certify(Reader(["b", "a"]), *HELD_OUT, class_weight=shares)
    assert certificate.error == pytest.approx(0.75 * 0.2 + 0.25 * 0.1)
    assert "error at the given class shares" in repr(certificate)


def test_balanced_shares_and_shares_like_those_of_the_rows():
    model = Reader(["b", "a"])
    balanced = certify(model, *HELD_OUT, class_weight="balanced")
    assert balanced.error == pytest.approx(0.15)
    assert "class-balanced error" in repr(balanced)
    assert certify(model, *HELD_OUT, class_weight=[1, 3]).upper == certify(model, *HELD_OUT).upper
    only_b = certify(model, *HELD_OUT, class_weight=[1, 0])
    assert (only_b.n_trials, stats.binom.cdf(2, 10, only_b.upper)) == pytest.approx((10, 0.05))


@pytest.mark.parametrize(
    ("shares", "message"),
    [
        ("equal", "must be None, 'balanced'"),
        ([1, 1], "each of the model's 3 classes"),
        ([1, -1, 0], "none negative"),
        ([1, np.nan, 0], "finite"),
        ([0, 0, 0], "not all zero"),
        ({"a": 1}, "no share for 'b'"),
        ("balanced", "share to 'c', but y has no such rows"),
        ({"a": 1, "b": 1, "z": 1}, "share to 'z'"),
    ],
)
def test_bad_shares(shares, message):
    with pytest.raises(ValueError, match=message):
        certify(Reader(["b", "a", "c"]), *HELD_OUT, class_weight=shares)


def test_the_table_of_classes():
    X, y = np.vstack([HELD_OUT[0], [[0]]]), np.append(HELD_OUT[1], "new")
    table = certify_classes(Reader(["b", "a", "c"]), X, y, confidence=0.9)
    assert (table["label"], table["n_rows"]) == (["b", "a", "c", "new"], [10, 30, 0, 1])
    np.testing.assert_allclose(table["error"], [0.2, 0.1, np.nan, 1])
    tails = stats.binom.cdf([2, 3], [10, 30], table["upper"][:2])
    np.testing.assert_allclose((1 - tails) ** 3, 0.9)
    assert table["upper"][2:] == [1, 1]
