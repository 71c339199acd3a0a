"""Noise must not win, whichever way the scorer is used."""

import math
from itertools import product

import numpy as np
import pytest
import reference
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from skdircol import DirectionalCollapseScorer, NearestCentroidCertified
from skdircol._blocks.groups import GroupMeans
from skdircol._blocks.rows import Rows
from skdircol._bounds.debias import debias_spreads
from skdircol._bounds.moments import ClassSpreads
from skdircol._classes import collapse
from skdircol.datasets import make_anisotropic_classes
from skdircol.metrics import cdnv, compare_representations, directional_cdnv

Scorer, Centroids = DirectionalCollapseScorer, NearestCentroidCertified
FOLDS = StratifiedKFold(3)
SCORES = {
    "directional_cdnv": lambda X, y: -directional_cdnv(X, y),
    "cdnv": lambda X, y: -cdnv(X, y),
    "attribute": lambda X, y: -Scorer().fit(X, y).directional_cdnv_,
    "score on the fitted rows": lambda X, y: Scorer().fit(X, y).score(X, y),
    "scoring on the fitted rows": lambda X, y: Scorer()(Centroids(bound=None).fit(X, y), X, y),
    "last step": lambda X, y: cross_val_score(Scorer(), X, y, cv=FOLDS).mean(),
    "last step, 5 shots": lambda X, y: cross_val_score(Scorer(n_shots=5), X, y, cv=FOLDS).mean(),
    "centroids": lambda X, y: scored(Centroids(bound=None), X, y),
    "another classifier": lambda X, y: scored(RidgeClassifier(), X, y),
    "5 shots": lambda X, y: scored(Centroids(bound=None), X, y, n_shots=5),
}


def scored(estimator, X, y, **parameters):
    return cross_val_score(estimator, X, y, cv=FOLDS, scoring=Scorer(**parameters)).mean()


@pytest.mark.parametrize("name", SCORES)
def test_noise_of_any_width_loses_to_weak_classes(name):
    rng, y = np.random.default_rng(0), np.arange(144) % 6
    weak = SCORES[name](rng.normal(size=(144, 8)) + 1.5 * np.eye(8)[y], y)
    for width in 1, 8, 600:
        assert -math.inf < SCORES[name](rng.normal(size=(144, width)), y) < weak


def test_a_step_that_overfits_noise_does_not_win():
    rng, y = np.random.default_rng(0), np.arange(90) % 3
    pipeline = make_pipeline(LinearDiscriminantAnalysis(), Centroids(bound=None))
    weak = scored(pipeline, rng.normal(size=(90, 3)) + np.eye(3)[y], y)
    assert scored(pipeline, rng.normal(size=(90, 50)), y) < weak


def test_the_bound_of_noise_is_above_its_error():
    X, y = np.random.default_rng(0).normal(size=(120, 384)), np.arange(120) % 10
    assert Scorer().fit(X, y).error_bound(n_ways=2) > 0.5
    assert Scorer(debias=False).fit(X, y).error_bound(math.inf, n_ways=2) < 0.1


def test_large_classes_give_the_published_values():
    data = make_anisotropic_classes(600, directional_cdnv=0.1, random_state=0)
    X, y = data.X, data.y
    directional, total = (reference.off_diagonal(A).mean() for A in reference.pairwise_cdnvs(X, y))
    assert directional_cdnv(X, y) == pytest.approx(directional, rel=0.02)
    assert cdnv(X, y) == pytest.approx(total, rel=0.02)
    held_out = Scorer().fit(X[::2], y[::2]).score(X[1::2], y[1::2])
    assert -held_out == pytest.approx(directional, rel=0.1)


def test_a_pair_that_cannot_be_told_apart_counts_as_its_ceiling():
    y = np.repeat([0, 1, 2], [8, 24, 8])
    X = np.random.default_rng(0).normal(size=(40, 3)) + 20 * (y == 2)[:, None]
    X[y == 1] -= X[y == 1].mean(axis=0) - X[y == 0].mean(axis=0)
    fitted, ceiling = Scorer().fit(X, y), (8 * 24 / 32) ** 0.5
    (row,) = compare_representations({"X": X}, y)
    for name, metric, most in ("directional_cdnv", directional_cdnv, 1), ("cdnv", cdnv, 100):
        pairs = reference.off_diagonal(getattr(fitted, f"pairwise_{name}_"))
        expected = (2 * most * ceiling + pairs[np.isfinite(pairs)].sum()) / 6
        assert [metric(X, y), getattr(fitted, f"{name}_"), row[name]] == pytest.approx(
            [expected] * 3
        )


@pytest.mark.parametrize("n_classes", [2, 12])
def test_both_sides_of_the_limit_for_sampled_traces(backend, monkeypatch, n_classes):
    # The correction is a quarter of the variance along the axes, so leaving it out would show.
    y = np.arange(256 * n_classes) % n_classes
    X = np.random.default_rng(0).normal(size=(len(y), 200)) + 1.6 * np.eye(200)[y]
    X = backend.asarray(X)
    exact = directional_cdnv(X, y)
    monkeypatch.setattr(collapse, "_MANY_VALUES", 0)
    assert 0 < abs(directional_cdnv(X, y) / exact - 1) < 0.03
    assert directional_cdnv(X[1:, :], y[1:]) == Scorer().fit(X[1:, :], y[1:]).directional_cdnv_


def test_sampled_traces_are_unbiased():
    scales, y = np.linspace(1, 2, 100), np.arange(3000) % 100
    X = np.random.default_rng(0).normal(size=(3000, 40)) * scales[y, None]
    summary = GroupMeans(counts=np.full(100, 30.0), means=np.zeros((100, 40)))
    traces = collapse._sampled_traces(Rows.of(X), y, summary)
    ratios = traces / (40 * np.outer(scales, scales) ** 2)
    assert np.diag(ratios).mean() == pytest.approx(1, abs=0.2)  # from 6 products a class
    assert reference.off_diagonal(ratios).mean() == pytest.approx(1, abs=0.05)


def test_corrected_spreads_by_hand():
    spreads = ClassSpreads(
        np.array([[0, 10.0], [10, 0]]), np.array([[0, 8.0], [1, 0]]), np.array([2.0, 8])
    )
    corrected = debias_spreads(spreads, np.array([3, 9]), np.array([[6.0, 9], [9, 18]]))
    assert corrected.variances == pytest.approx([3, 9])
    assert corrected.squared_distances[0, 1] == pytest.approx(10 - 3 / 3 - 9 / 9)
    assert corrected.axis_variances[0, 1] == pytest.approx(8 * 3 / 2 - 6 / 3 - 9 / 9)
    # Here more is removed than there was, which leaves the standard error of the removed part.
    assert corrected.axis_variances[1, 0] == pytest.approx((18 / 9 + 9 / 3) * (2 / 8) ** 0.5)


@pytest.mark.parametrize("unit", [1e-3, 1e3])
def test_held_out_classes_that_swap_places_count_as_the_ceiling(unit):
    y = np.arange(16) % 2
    X = unit * (np.random.default_rng(0).normal(size=(16, 2)) + 10 * y[:, None])
    assert Scorer().fit(X, y).score(X, 1 - y) == pytest.approx(-((8 / 2) ** 0.5))


def held_out_cdnv(X, y, new, labels, weights, scored, rivals):
    sizes, centroids = np.bincount(y), [X[y == c].mean(axis=0) for c in range(4)]
    means, covariances = centroids.copy(), {}
    for c in np.unique(labels):
        rows, own = new[labels == c], weights[labels == c]
        means[c] = np.average(rows, axis=0, weights=own)
        lone = np.outer(rows[0] - centroids[c], rows[0] - centroids[c])
        covariances[c] = np.cov(rows.T, aweights=own) if len(rows) > 1 else lone
    traces = np.full(4, np.mean([np.trace(covariances[c]) for c in scored]))
    traces[scored] = [np.trace(covariances[c]) for c in scored]
    values = []
    for i, j in product(scored, rivals):
        if i != j:
            axis = centroids[j] - centroids[i]
            fitted_gap = axis @ axis - traces[i] / sizes[i] - traces[j] / sizes[j]
            gap = min(fitted_gap, axis @ (means[j] - means[i]))
            values.append(axis @ covariances[i] @ axis / gap**2)
    return np.mean(values)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    ("n_rows", "scored", "rivals"),
    [
        ([9, 9, 9, 4], [0, 1, 2, 3], [0, 1, 2, 3]),
        ([9, 0, 9, 1], [0, 2], [0, 2]),
        ([9, 0, 0, 1], [0], [0, 1, 2, 3]),
        ([1, 1, 0, 1], [0, 1, 3], [0, 1, 3]),
    ],
)
def test_score_against_its_definition(backend, labelled, is_weighted, n_rows, scored, rivals):
    X, y = labelled
    rows = 80 + np.concatenate([np.flatnonzero(y[80:] == c)[:n] for c, n in enumerate(n_rows)])
    weights = 1.0 + is_weighted * (np.arange(len(rows)) % 3)
    fitted = Scorer().fit(backend.asarray(X[:80]), y[:80])
    score = fitted.score(backend.asarray(X[rows]), y[rows], weights if is_weighted else None)
    expected = held_out_cdnv(X[:80], y[:80], X[rows], y[rows], weights, scored, rivals)
    assert -score == pytest.approx(expected)


def test_scoring_takes_its_axes_from_the_classifier_unless_the_classes_are_new(labelled):
    X, y = labelled
    classifier = Centroids().fit(X[:80], y[:80])
    expected = Scorer().fit(X[:80], y[:80]).score(X[81:], y[81:])
    assert Scorer()(classifier, X[81:], y[81:]) == pytest.approx(expected)
    assert Scorer()(classifier, X[80:], np.append(9, y[81:])) == pytest.approx(expected)
    assert Scorer()(classifier, X[80:], y[80:] + 2) == -directional_cdnv(X[80:], y[80:])


@pytest.mark.parametrize("n_shots", [1, 5, math.inf])
@pytest.mark.parametrize("debias", [False, True])
def test_n_shots_scores_by_the_two_way_bound(backend, labelled, n_shots, debias):
    X, y = backend.asarray(labelled[0]), labelled[1]
    expected = -Centroids(debias=debias).fit(X[70:, :], y[70:]).error_bound(n_shots, n_ways=2)
    scorer = Scorer(n_shots=n_shots, debias=debias).fit(X[:70, :], y[:70])
    assert scorer.score(X[70:, :], y[70:]) == pytest.approx(expected)
    assert scorer(Centroids().fit(X, y), X[70:, :], y[70:]) == pytest.approx(expected)


@pytest.mark.parametrize("n_shots", [0, 2.5, "5", [5, 5], math.nan])
def test_bad_shots(labelled, n_shots):
    with pytest.raises(ValueError, match="n_shots must be"):
        Scorer(n_shots=n_shots).fit(*labelled)
    with pytest.raises(ValueError, match="n_shots must be"):
        Scorer(n_shots=n_shots)(Centroids().fit(*labelled), *labelled)


@pytest.mark.parametrize(("n_classes", "n_folds"), [(10, 5), (2, 2)])
def test_sorted_labels_name_the_cause(n_classes, n_folds):
    y = np.arange(200) * n_classes // 200
    X = np.random.default_rng(0).normal(size=(200, 10)) + 4 * np.eye(10)[y]
    pipeline = make_pipeline(StandardScaler(), Scorer())
    with pytest.raises(ValueError, match="StratifiedKFold"):
        cross_val_score(pipeline, X, y, cv=n_folds, error_score="raise")
    with pytest.raises(ValueError, match="StratifiedKFold"):
        cross_val_score(StandardScaler(), X, y, cv=10, scoring=Scorer(), error_score="raise")
    assert cross_val_score(pipeline, X, y, cv=StratifiedKFold(n_folds)).min() > -0.1


def test_a_search_ends_near_the_best_accuracy():
    X, y = load_digits(return_X_y=True)
    noise = FunctionTransformer(lambda X: np.random.default_rng(len(X)).normal(size=(len(X), 500)))
    steps = [noise, "passthrough", *(PCA(k, whiten=True) for k in (2, 10, 30, 50))]
    search = GridSearchCV(
        make_pipeline(PCA(), Centroids(bound=None)),
        {"pca": steps},
        scoring={"collapse": Scorer(), "accuracy": "accuracy"},
        refit="collapse",
    ).fit(X[:300], y[:300])
    accuracies = search.cv_results_["mean_test_accuracy"]
    assert search.cv_results_["rank_test_collapse"][0] == len(steps)
    assert accuracies[search.best_index_] > accuracies.max() - 0.05
