"""Settings for the tests and for the examples in docstrings and docs."""

import os
import sys

import pytest
from hypothesis import HealthCheck, settings

os.environ.setdefault("MPLBACKEND", "Agg")

common = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", max_examples=25, derandomize=True, **common)
settings.register_profile("long", max_examples=1000, **common)
PROFILE = os.environ.get("HYPOTHESIS_PROFILE", "quick")
settings.load_profile(PROFILE)


def pytest_addoption(parser):
    parser.addoption("--gpu", action="store_true", help="run the backend tests on CuPy too")


def pytest_configure(config):
    if config.getoption("--gpu"):
        try:
            import cupy

            cupy.zeros(1).get()
        except Exception as error:
            raise pytest.UsageError(f"--gpu needs CuPy and a working GPU: {error}") from error


def pytest_collection_modifyitems(items):
    for item in items:
        if isinstance(item, pytest.DoctestItem):  # no example in the docs may draw a warning
            item.add_marker(pytest.mark.filterwarnings("error"))


@pytest.fixture
def n_runs():
    """Pick how often a test that is marked ``simulation`` repeats its experiment."""
    return lambda *, quick, long: long if PROFILE == "long" else quick


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    if "matplotlib.pyplot" in sys.modules:
        sys.modules["matplotlib.pyplot"].close("all")
