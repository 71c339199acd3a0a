"""Running the blocks of a pass on the host side by side.

About half of a pass gathers, centres and sums rows, which NumPy does on one core. So for large
input we take over the threads that BLAS was allowed, and give each a block with a serial BLAS.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

import numpy as np

from ._base import Backend
from ._numpy import NumpyBackend, serial_blas, thread_pools

T = TypeVar("T")
R = TypeVar("R")

_LEAST_VALUES = 2**23
# How many results of each thread may wait to be read.
RESULTS_AHEAD = 8


def count_threads(backend: Backend, n_values: int) -> int:
    """Return how many threads a pass over so many values may use."""
    # BLAS's limit may bind the whole process, and other threads, such as Dask's, share the cores.
    is_main = threading.current_thread() is threading.main_thread()
    if type(backend) is not NumpyBackend or n_values < _LEAST_VALUES or not is_main:
        return 1
    return min((int(library["num_threads"]) for library in thread_pools().info()), default=1)


def map_in_threads(function: Callable[[T], R], items: Sequence[T], n_threads: int) -> Iterator[R]:
    """Yield the results in order. With fewer items than threads, BLAS keeps its own threads."""
    if n_threads == 1 or len(items) < n_threads:
        yield from map(function, items)
        return

    def quietly(item: T) -> R:
        with np.errstate(all="ignore"):  # what is not finite is reported from the result
            return function(item)

    # MKL and OpenMP keep a limit for each thread, so each sets its own. It ends with the thread.
    limit_thread = partial(thread_pools().limit, limits=1)
    step = RESULTS_AHEAD * n_threads
    with serial_blas(), ThreadPoolExecutor(n_threads, initializer=limit_thread) as pool:
        # A few rounds at a time, so that results do not pile up and Ctrl-C is prompt.
        for start in range(0, len(items), step):
            yield from pool.map(quietly, items[start : start + step])
