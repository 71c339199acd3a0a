import numpy as np
import pytest
import reference
import sklearn
from outcomes import host
from scipy.spatial.distance import pdist
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from skdircol import DirectionalCollapseScorer, NearestCentroidCertified
from skdircol.metrics import directional_cdnv


def test_attributes(backend, labelled):
    X, y = labelled
    scorer = DirectionalCollapseScorer(debias=False).fit(backend.asarray(X), y)
    directional, total = reference.pairwise_cdnvs(X, y)
    np.testing.assert_allclose(host(scorer.pairwise_directional_cdnv_), directional)
    np.testing.assert_allclose(host(scorer.pairwise_cdnv_), total)
    assert scorer.directional_cdnv_ == pytest.approx(reference.off_diagonal(directional).mean())
    assert scorer.cdnv_ == pytest.approx(reference.off_diagonal(total).mean())
    assert scorer.score(backend.asarray(X), y) == pytest.approx(-scorer.directional_cdnv_)


def test_transform_keeps_the_decision_axes(backend, labelled):
    X, y = labelled
    scorer = DirectionalCollapseScorer(debias=False).fit(backend.asarray(X), y)
    basis, Z = host(scorer.components_), host(scorer.transform(backend.asarray(X)))
    np.testing.assert_allclose(basis @ basis.T, np.eye(3), atol=1e-12)
    np.testing.assert_allclose(
        pdist(host(scorer.transform(scorer.centroids_))), pdist(host(scorer.centroids_))
    )
    assert directional_cdnv(Z, y, debias=False) == pytest.approx(scorer.directional_cdnv_)


def test_score_is_about_the_fitted_centroids_on_the_classes_present(backend, labelled):
    X, y = labelled
    scorer = DirectionalCollapseScorer(debias=False).fit(backend.asarray(X[:80]), y[:80])
    held, labels = X[80:][y[80:] != 1], y[80:][y[80:] != 1]
    means, weights = host(scorer.centroids_), 1.0 + np.arange(len(labels)) % 3
    expected = [
        np.average(((held[labels == i] - means[i]) @ gap) ** 2, weights=weights[labels == i])
        / (gap @ gap) ** 2
        for i in (0, 2, 3)
        for gap in np.delete(means, i, axis=0) - means[i]
    ]
    assert scorer.score(backend.asarray(held), labels, weights) == pytest.approx(-np.mean(expected))


@pytest.mark.parametrize("debias", [False, True])
def test_as_scoring(labelled, debias):
    X, y = labelled
    scorer, pca = DirectionalCollapseScorer(debias=debias), PCA(2).fit(X)
    lda = LinearDiscriminantAnalysis().fit(X, y)
    projected, raw, by_lda = (
        -directional_cdnv(Z, y, debias=debias) for Z in (pca.transform(X), X, lda.transform(X))
    )
    projected_on_axes, raw_on_axes = (
        clone(scorer).fit(Z, y).score(Z, y) for Z in (pca.transform(X), X)
    )
    for estimator, expected in [
        (PCA(2), projected),
        (make_pipeline(PCA(2)), projected),
        (make_pipeline(PCA(2), "passthrough"), projected),
        (make_pipeline(PCA(2), NearestCentroidCertified()), projected_on_axes),
        (make_pipeline("passthrough", make_pipeline(PCA(2), LogisticRegression())), projected),
        (NearestCentroidCertified(), raw_on_axes),
        (LogisticRegression(), raw),
        (lda, by_lda),
    ]:
        assert scorer(estimator.fit(X, y), X, y) == pytest.approx(expected)
    assert not hasattr(scorer, "classes_")
    with pytest.raises(ValueError, match="estimator must be a transformer"):
        scorer(LinearRegression().fit(X, y), X, y)


@pytest.mark.parametrize("routing", [False, True])
def test_as_scoring_in_a_search(labelled, routing):
    pipeline = make_pipeline(PCA(), NearestCentroidCertified())
    search = GridSearchCV(
        pipeline,
        {"pca__n_components": [1, 5]},
        scoring=DirectionalCollapseScorer(),
        cv=3,
        n_jobs=2,
        error_score="raise",
    )
    with sklearn.config_context(enable_metadata_routing=routing):
        assert search.fit(*labelled).best_params_ == {"pca__n_components": 5}
        assert search.score(*labelled) < 0
