"""Each backend's primitives against plain NumPy."""

import numpy as np
import pytest

from skdircol.backends import Backend, CupyBackend, TorchBackend


def check_stack(backend, dtype):
    factors = np.random.default_rng(0).normal(size=(2, 3, 6, 6)).astype(dtype)
    S = factors @ factors.mT
    values, vectors = map(backend.to_numpy, backend.top_eigenpairs_of_stack(backend.asarray(S), 2))
    assert (values.dtype, vectors.shape) == (dtype, (2, 3, 6, 2))
    np.testing.assert_allclose(values, np.linalg.svd(factors)[1][..., :2] ** 2, rtol=1e-5)
    np.testing.assert_allclose(S @ vectors, vectors * values[..., None, :], atol=1e-4)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_top_eigenpairs_of_a_stack(backend, dtype):
    check_stack(backend, dtype)


@pytest.mark.parametrize("n", [128, 150])
@pytest.mark.parametrize(("dtype", "rounding"), [(np.float32, 1e-5), (np.float64, 1e-13)])
def test_a_few_eigenpairs_of_a_large_matrix(backend, n, dtype, rounding):
    axes = np.linalg.qr(np.random.default_rng(0).normal(size=(n, n)))[0]
    S = dtype(axes / np.arange(1, n + 1) @ axes.T)
    values, vectors = map(backend.to_numpy, backend.top_eigenpairs(backend.asarray(S), 3))
    np.testing.assert_allclose(values, [1, 1 / 2, 1 / 3], rtol=rounding)
    np.testing.assert_allclose(np.abs(vectors.T @ axes[:, :3]), np.eye(3), atol=10 * rounding)


def test_a_users_top_eigenpairs_gets_no_stack(backend):
    class OneMatrixAtATime(type(backend)):
        def top_eigenpairs(self, S, k):
            assert S.ndim == 2
            return super().top_eigenpairs(S, k)

    arguments = (backend.xp, backend.device) if type(backend) is Backend else ()
    check_stack(OneMatrixAtATime(*arguments), np.float64)


def test_a_built_in_device_solves_a_stack_in_one_call(backend, monkeypatch):
    if not isinstance(backend, CupyBackend | TorchBackend):
        pytest.skip("solves one matrix at a time")
    eigh, shapes = backend.xp.linalg.eigh, []
    monkeypatch.setattr(backend.xp.linalg, "eigh", lambda S: shapes.append(S.shape) or eigh(S))
    check_stack(backend, np.float64)
    assert shapes == [(2, 3, 6, 6)]


def test_largest(backend):
    A = np.array([[3.0, 9, 1, 7, 5], [0, -1, 4, -2, 8]])
    columns = backend.to_numpy(backend.largest(backend.asarray(A), 2))
    assert np.sort(columns).tolist() == [[1, 3], [2, 4]]


@pytest.mark.parametrize("rows", [[1, 2], [3, 0]])
def test_add_rows(backend, rows):
    total, expected = backend.asarray(np.ones((4, 2))), np.ones((4, 2))
    values = np.array([[1, 2], [3, 4]], np.float32)
    backend.add_rows(total, np.array(rows), backend.asarray(values))
    expected[rows] += values
    np.testing.assert_array_equal(backend.to_numpy(total), expected)


@pytest.mark.parametrize(("n", "k"), [(16, 1), (400, 4), (1013, 10)])
def test_largest_of_long_rows(backend, n, k):
    rng, rising = np.random.default_rng(0), np.arange(n, dtype=float)
    A = np.stack([rising, -rising, rising % 10, 0 * rising, *rng.normal(size=(20, n))])
    columns = backend.to_numpy(backend.largest(backend.asarray(A), k))
    assert np.all(np.diff(np.sort(columns)) > 0)
    np.testing.assert_array_equal(np.sort(np.take_along_axis(A, columns, 1)), np.sort(A)[:, -k:])
