"""Timing two functions in turn, so that a ratio survives a noisy machine."""

import os
import platform
import time
import tracemalloc
from collections.abc import Callable

import numpy
import sklearn


def best_times(*functions: Callable, repeats: int = 5, pause: float = 0.15) -> list[float]:
    """Return the least time of each function, in seconds."""
    best = [float("inf")] * len(functions)
    for _ in range(repeats):
        for i, function in enumerate(functions):
            # NumPy and SciPy each have BLAS threads that spin for a while after a call.
            time.sleep(pause)
            start = time.perf_counter()
            function()
            best[i] = min(best[i], time.perf_counter() - start)
    return best


def time_and_peak(function: Callable) -> tuple[float, float]:
    """Return the seconds that one call takes, and the peak of the MB that it allocates."""
    tracemalloc.start()
    start = time.perf_counter()
    function()
    seconds, peak = time.perf_counter() - start, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak / 1e6


def describe_machine() -> str:
    return (
        f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}, "
        f"NumPy {numpy.__version__}, scikit-learn {sklearn.__version__}"
    )
