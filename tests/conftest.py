import importlib.util

import array_api_strict
import numpy as np
import pytest

from skdircol.backends import Backend, CupyBackend, NumpyBackend, TorchBackend


def pytest_generate_tests(metafunc):
    if "backend" in metafunc.fixturenames:
        names = ["numpy", "strict", "torch"] + ["cupy"] * metafunc.config.getoption("--gpu")
        metafunc.parametrize("backend", names, indirect=True)


@pytest.fixture
def cupy(request):
    if not request.config.getoption("--gpu"):
        pytest.skip("needs --gpu")
    return importlib.import_module("cupy")


@pytest.fixture
def backend(request):
    """Each backend in turn. The strict device refuses any slip through NumPy, as a GPU would."""
    if request.param == "strict":
        return Backend(array_api_strict, array_api_strict.Device("device1"))
    if request.param == "torch" and not importlib.util.find_spec("torch"):
        pytest.skip("torch is not installed")
    return {"numpy": NumpyBackend, "torch": TorchBackend, "cupy": CupyBackend}[request.param]()


@pytest.fixture
def small_blocks(monkeypatch):
    """Make small inputs span many blocks."""
    for kind in Backend, CupyBackend:
        monkeypatch.setattr(kind, "block_size", 64)


@pytest.fixture
def labelled():
    """Skewed classes of unequal size and spread, in shuffled order."""
    rng = np.random.default_rng(0)
    y = rng.permutation(np.repeat(np.arange(4), [30, 45, 45, 20]))
    mixing = rng.normal(size=(4, 7, 7)) / 3
    noise = np.einsum("nij,nj->ni", mixing[y], rng.exponential(size=(len(y), 7)))
    return 2 * rng.normal(size=(4, 7))[y] + noise, y


@pytest.fixture
def views():
    from skdircol.datasets import make_contrastive_factors

    return make_contrastive_factors(
        140, 7, signal_variances=[30, 8], background_variances=[100, 50], random_state=0
    )
