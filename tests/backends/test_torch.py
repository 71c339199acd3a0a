"""What is particular to torch: autocast, and devices that lack factorizations."""

from functools import partial

import dask.array as da
import numpy as np
import pytest
from entry_points import BLOCKED, ENTRY_POINTS, assert_one_answer, every_entry_point, make_data

from skdircol import PCAPlusPlus
from skdircol.backends import _torch

torch = pytest.importorskip("torch")
as_tensor = partial(torch.tensor, dtype=torch.float32)


@every_entry_point
def test_autocast_changes_nothing(name):
    data = make_data(0, lambda X: as_tensor(X / 3))
    expected = ENTRY_POINTS[name](data)
    with torch.autocast("cpu", dtype=torch.bfloat16):
        actual = ENTRY_POINTS[name](data)
        assert torch.is_autocast_enabled("cpu")
    assert_one_answer(actual, expected, 0)


def test_autocast_changes_no_lazy_result(labelled):
    X, y = np.float32(labelled[0]), labelled[1]
    fitted = PCAPlusPlus(2, backend="torch").fit(X, y)
    lazy = fitted.transform(da.from_array(X, chunks=(50, -1)))
    with torch.autocast("cpu", dtype=torch.bfloat16):
        Z = lazy.compute(scheduler="synchronous")
    np.testing.assert_allclose(Z, fitted.transform(X), atol=1e-5)


@pytest.mark.parametrize("name", [*BLOCKED, "variance_decomposition", "subspace_distance"])
def test_a_device_like_mps(name, monkeypatch):
    """The CPU stands in: no float64, and factorizations only by way of the detour."""
    import array_api_compat.torch as xp

    def only_float64(function, A, **options):
        assert A.dtype == torch.float64, "no such kernel on this device"
        return function(A, **options)

    expected = ENTRY_POINTS[name](make_data(0))
    monkeypatch.setitem(_torch._MISSING_LINALG, "cpu", _torch._MISSING_LINALG["mps"])
    monkeypatch.setattr(_torch.TorchBackend, "float64", torch.float32)
    for function in "eigh", "eigvalsh", "qr", "svd", "svdvals":
        monkeypatch.setattr(
            xp.linalg, function, partial(only_float64, getattr(xp.linalg, function))
        )
    _torch._with_host_linalg.cache_clear()
    assert_one_answer(ENTRY_POINTS[name](make_data(0, as_tensor)), expected, 1e-3)


@pytest.mark.parametrize("name", ["FewShotClassifier", "PCAPlusPlus X_pos", "PCAPlus"])
def test_a_failed_eigh_is_solved_on_the_cpu(name, monkeypatch):
    import array_api_compat.torch as xp

    def fail(A):
        raise torch.linalg.LinAlgError("linalg.eigh: The algorithm failed to converge")

    expected = ENTRY_POINTS[name](make_data(0))
    monkeypatch.setattr(xp.linalg, "eigh", fail)
    assert_one_answer(ENTRY_POINTS[name](make_data(0, torch.tensor)), expected)


def test_free_memory_on_cuda_counts_what_torch_has_cached(monkeypatch):
    backend = _torch.TorchBackend()
    assert backend.free_memory() is None
    backend.device = torch.device("cuda", 1)
    counts = {"mem_get_info": (700, 1000), "memory_reserved": 200, "memory_allocated": 50}
    for name, count in counts.items():
        monkeypatch.setattr(torch.cuda, name, {backend.device: count}.get)
    assert backend.free_memory() == 850
