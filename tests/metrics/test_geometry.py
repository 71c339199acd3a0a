from itertools import combinations

import numpy as np
import pytest
import reference
import scipy.linalg
from hypothesis import given
from hypothesis import strategies as st

from skdircol import DirectionalCollapseScorer, PCAPlusPlus, metrics
from skdircol.testing import class_distributions

seeds = st.integers(0, 2**31)


@given(class_distributions(noises=["heavy_tailed"]), seeds)
def test_cdnvs_are_means_of_their_definitions(backend, distribution, seed):
    X, y = distribution.sample(12, seed)
    directional, total = (reference.off_diagonal(A).mean() for A in reference.pairwise_cdnvs(X, y))
    X = backend.asarray(X)
    assert metrics.directional_cdnv(X, y, debias=False) == pytest.approx(directional)
    assert metrics.cdnv(X, y, debias=False) == pytest.approx(total)


def test_debias_is_the_scorers(labelled):
    scorer = DirectionalCollapseScorer().fit(*labelled)
    assert metrics.directional_cdnv(*labelled) == scorer.directional_cdnv_
    assert metrics.cdnv(*labelled) == pytest.approx(scorer.cdnv_, rel=1e-12)
    assert scorer.cdnv_ > metrics.cdnv(*labelled, debias=False)


@given(class_distributions(), seeds, st.floats(0.1, 100))
def test_off_axis_noise_raises_cdnv_only(distribution, seed, size):
    X, y = distribution.sample(20, seed)
    noise = size * np.random.default_rng(seed).normal(size=(y.max() + 1, 20, 3))
    noisy = np.hstack([X, (noise - noise.mean(axis=1, keepdims=True)).reshape(-1, 3)])
    assert metrics.cdnv(noisy, y, debias=False) > metrics.cdnv(X, y, debias=False)
    with_noise, without = (metrics.directional_cdnv(A, y, debias=False) for A in (noisy, X))
    assert with_noise == pytest.approx(without)


@given(class_distributions(noises=["skewed"]), seeds, st.sampled_from([2, 15]))
def test_the_decomposition(backend, distribution, seed, n_rows):
    X, y = distribution.sample(n_rows, seed)
    result = metrics.variance_decomposition(backend.asarray(X), y, top_k=(1, 2, 100), n_pairs=3)
    assert len(set(result.pairs)) == min(3, y.max() * (y.max() + 1) // 2)
    assert set(result.pairs) <= set(combinations(range(y.max() + 1), 2))
    expected = []
    for i, j in result.pairs:
        residuals = np.vstack([X[y == c] - X[y == c].mean(axis=0) for c in (i, j)])
        covariance, axis = (
            residuals.T @ residuals / len(residuals),
            X[y == i].mean(0) - X[y == j].mean(0),
        )
        axis /= np.linalg.norm(axis)
        off = np.eye(len(axis)) - np.outer(axis, axis)
        spectrum = np.linalg.eigvalsh(off @ covariance @ off)[::-1]
        expected.append(
            [
                np.trace(covariance),
                axis @ covariance @ axis,
                *(spectrum[:k].sum() for k in (1, 2, 100)),
            ]
        )
    actual = [result.total, result.along_axis, *result.top_orthogonal.values()]
    np.testing.assert_allclose(actual, np.mean(expected, axis=0), atol=1e-12)
    assert result.along_axis + result.orthogonal == pytest.approx(result.total)


@pytest.mark.filterwarnings("error")
def test_a_class_of_one_row_is_left_out_of_the_decomposition(labelled):
    X, y = labelled
    with_single = metrics.variance_decomposition(np.vstack([X[:1] + 9, X]), [9, *y], n_pairs=4)
    assert with_single == metrics.variance_decomposition(X, y, n_pairs=4)


def test_a_pair_without_an_axis_cannot_be_decomposed():
    with pytest.raises(ValueError, match="Classes 'a', 'b' of y have one mean"):
        metrics.variance_decomposition([[1], [-1], [2], [-2]], list("aabb"))


@given(seeds, st.integers(1, 4), st.integers(1, 4))
def test_subspace_distance(backend, seed, first, second):
    A, B = np.split(np.random.default_rng(seed).normal(size=(first + second, 9)), [first])
    expected = np.sin(scipy.linalg.subspace_angles(A.T, B.T).max())
    assert metrics.subspace_distance(backend.asarray(A), B) == pytest.approx(expected)


def test_subspace_distance_at_the_edges():
    assert metrics.subspace_distance([[1, 0]], [[1, 1e-10]]) == pytest.approx(1e-10)
    assert metrics.subspace_distance([[1, 0], [2, 0]], [[0, 1]]) == pytest.approx(1)
    with pytest.raises(ValueError, match="same number of columns"):
        metrics.subspace_distance([[1, 0]], [[1, 0, 0]])
    with pytest.raises(ValueError, match="B is all zeros"):
        metrics.subspace_distance([[1, 0]], [[0, 0]])


def test_the_loss_and_its_terms(backend, views, small_blocks):
    A, B = views.X, views.X_pos
    Z, Z_pos, both = backend.asarray(A), backend.asarray(B), np.vstack([A, B])
    alignment = np.mean([a @ b for a, b in zip(A, B, strict=True)])
    assert metrics.alignment(Z, Z_pos) == pytest.approx(alignment)
    assert metrics.uniformity(Z) == pytest.approx(np.linalg.norm(A.T @ A / 140 - np.eye(7)))
    loss = -alignment + 3 * np.linalg.norm(both.T @ both / 280 - np.eye(7))
    assert metrics.spectral_contrastive_loss(Z, Z_pos, tau=3) == pytest.approx(loss)
    with pytest.raises(ValueError, match="Z_pos contains NaN"):
        metrics.alignment(A, B * np.nan)


def test_the_loss_of_pca_plus_plus_is_minus_its_eigenvalues(views):
    model = PCAPlusPlus(2, shrinkage=0).fit(views.X, X_pos=views.X_pos)
    loss = metrics.spectral_contrastive_loss(model.transform(views.X), model.transform(views.X_pos))
    assert loss == pytest.approx(-model.eigenvalues_.sum())
