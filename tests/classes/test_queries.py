"""From sampled rows to the moments of queries, against plain loops."""

from itertools import product

import bound_reference
import numpy as np
import pytest

from skdircol import NearestCentroidCertified
from skdircol._blocks.records import move_record
from skdircol._blocks.rows import Rows
from skdircol._classes import queries
from skdircol._classes.sample import RowSample
from skdircol.backends import NumpyBackend

SHAPES = ["skewness", "kurtosis"]


def classes(sizes, n_features, seed=0):
    rng = np.random.default_rng(seed)
    return [
        rng.exponential(1 + c, size=(n, n_features)) + 3 * rng.normal(size=n_features)
        for c, n in enumerate(sizes)
    ]


def computed(parts, n_sampled, *, debias, backend=None, dtype=float):
    """Return the moments of the classes, and of their first rows as the sample."""
    backend = backend or NumpyBackend()
    X, y = np.concatenate(parts), np.repeat(range(len(parts)), [len(part) for part in parts])
    fitted = NearestCentroidCertified(debias=debias).fit(X, y)
    first = np.concatenate([np.flatnonzero(y == c)[:n_sampled] for c in range(len(parts))])
    sample = RowSample(X[first].astype(dtype), y[first], None, np.ones(len(first)), np.bincount(y))
    inputs = move_record((sample, fitted._state.summary, fitted.moments_), backend)
    result = queries.query_moments(*inputs, np.bincount(y), debias=debias)
    return fitted.moments_, move_record(result, NumpyBackend())


@pytest.mark.parametrize("n_features", [3, 9])
def test_the_rows_as_they_are(backend, small_blocks, n_features):
    parts = classes([6, 6, 6], n_features)
    actual = computed(parts, 6, debias=False, backend=backend)[1]
    for name, expected in bound_reference.query_moments(np.array(parts)).items():
        np.testing.assert_allclose(getattr(actual, name), expected, atol=1e-10, err_msg=name)


@pytest.mark.parametrize("n_features", [2, 30])
def test_a_query_is_left_out_of_its_class(backend, monkeypatch, n_features):
    monkeypatch.setattr(queries, "_QUERIES", 18)
    parts = classes([12, 5, 9], n_features)
    moments, actual = computed(parts, 8, debias=True, backend=backend)
    np.testing.assert_allclose(actual.weights.T, [[1 / 6] * 6, [0.2] * 5 + [0], [1 / 6] * 6])
    assert np.all(moments.squared_distances + np.eye(3) > 0)
    for k, i in product(range(5), range(3)):
        x, distances = parts[i][k], []
        for j, part in enumerate(parts):
            pool, sample = (np.delete(A, k, 0) if i == j else A for A in (part, part[:8]))
            r = x - pool.mean(axis=0)
            distances.append(r @ r - moments.variances[j] / len(pool))
            removed = moments.cross_traces[j, j] / len(pool)
            floor = removed * (2 / (len(sample) - 1)) ** 0.5
            expected = max(np.var(sample @ r, ddof=1) - removed, floor)
            assert actual.variances[k, i, j] == pytest.approx(expected)
            plain = bound_reference.towards(r + sample.mean(axis=0), sample)
            for name in SHAPES:
                assert getattr(actual, name)[k, i, j] == pytest.approx(plain[name])
            if i != j:
                share = max(plain["eigenvalue_shares"] - 1 / (len(sample) - 1), 0)
                assert actual.eigenvalue_shares[k, i, j] == pytest.approx(share)
        expected = np.subtract(distances, distances[i])
        np.testing.assert_allclose(np.delete(actual.margins[k, i] - expected, i), 0, atol=1e-9)


@pytest.mark.parametrize("scale", [1e-15, 1.0, 1e15])
def test_float32_rows_at_any_scale_and_offset(scale):
    parts = [np.float32(scale * (part + 1e6)).astype(float) for part in classes([12, 5, 9], 6)]
    single, double = (computed(parts, 8, debias=True, dtype=t)[1] for t in (np.float32, float))
    assert single.kurtosis.dtype == np.float32
    used = double.weights > 0
    for name, expected in vars(double).items():
        np.testing.assert_allclose(
            getattr(single, name)[used], expected[used], atol=1e-3 * np.abs(expected).max()
        )


@pytest.mark.parametrize(
    ("n_classes", "n_features", "expected"),
    [(2, 384, 1024), (77, 384, 106), (1000, 384, 16), (8, 2**16, 32)],
)
def test_the_size_of_the_sample(n_classes, n_features, expected):
    table = Rows.of(np.zeros((1, n_features)))
    assert queries.query_sample_size(table, n_classes) == expected * n_classes


@pytest.mark.parametrize(
    ("n_classes", "n_features", "size"), [(500, 1, 0.39), (5000, 1, 19.2), (10, 10**6, 7.69)]
)
def test_the_memory_that_a_refusal_names(monkeypatch, n_classes, n_features, size):
    monkeypatch.setenv("SKDIRCOL_MEMORY_LIMIT", "0.1")
    with pytest.raises(ValueError, match=f"about {size:.2f} GB"):
        queries.query_sample_size(Rows.of(np.zeros((1, n_features))), n_classes)


def test_a_class_of_two_rows_has_one_left_beside_its_query():
    parts = [np.array([[-1.0], [1.0]]), np.array([[99.0], [100.0], [102.0], [99.5]])]
    actual = computed(parts, 4, debias=True)[1]
    # The variance is 2. One row shows no spread, so the floor holds: tr Σ² √2.
    np.testing.assert_allclose(actual.variances[:2, 0, 0], 4 * 2**0.5)
    rival = (parts[0][:, 0] - parts[1].mean()) ** 2 - parts[1].var(ddof=1) / 4
    np.testing.assert_allclose(actual.margins[:2, 0, 1], rival - (2**2 - 2))
