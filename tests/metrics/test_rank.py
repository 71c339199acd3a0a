import numpy as np
import pytest
import scipy.sparse
from scipy import stats

from skdircol.metrics import effective_rank


@pytest.mark.parametrize("shape", [(40, 7), (7, 90)])
def test_it_is_the_perplexity_of_the_singular_values(backend, small_blocks, shape):
    X = np.random.default_rng(0).normal(size=shape) / np.arange(1, shape[1] + 1) + 0.3
    expected = np.exp(stats.entropy(np.linalg.svd(X, compute_uv=False)))
    assert effective_rank(backend.asarray(X)) == pytest.approx(expected)
    assert effective_rank(scipy.sparse.csr_array(X), backend=backend) == pytest.approx(expected)
    assert effective_rank(np.float32(1e25 * X)) == pytest.approx(expected, rel=1e-5)


def test_equal_singular_values_give_the_rank():
    basis = np.linalg.qr(np.random.default_rng(0).normal(size=(300, 5)))[0]
    assert effective_rank(basis @ basis.T) == pytest.approx(5, abs=1e-9)
    assert effective_rank(np.ones((9, 4))) == pytest.approx(1)
    assert effective_rank(np.zeros((9, 4))) == 0


def test_bad_input(monkeypatch):
    for shape in (3, 2), (2, 3):
        with pytest.raises(ValueError, match="X contains NaN"):
            effective_rank(np.full(shape, np.nan))
    monkeypatch.setenv("SKDIRCOL_MEMORY_LIMIT", "1")
    with pytest.raises(ValueError, match=r"50,000 x 50,000 Gram matrix.*sample"):
        effective_rank(scipy.sparse.eye_array(50_000, 90_000, format="csr"))
