"""Drawing unlabelled rows, so that the work is bounded however many there are."""

import numpy as np

from .._blocks.memory import block_bytes, require_memory
from .._blocks.rows import Rows, Table, count_bytes
from .._classify.kernel import Kernel
from .._dependence.copies import Copies
from ..backends import HOST, Array, Backend, HostArray, Indices, move

# Accuracy still rises up to so many rows. Of very wide rows, fewer are taken, to fit in memory.
_AUTO_ROWS, _LEAST_ROWS, _MOST_VALUES = 10_000, 1000, 2**25
# An outlier lies so many times further from the middle than nine rows in ten do.
_OUTLIER = 10
# A kernel with more values is kept in float32, which halves the time and costs no accuracy.
_MOST_IN_FLOAT64 = 10**7


def auto_size(table: Table) -> int:
    return int(np.clip(_MOST_VALUES // table.shape[1], _LEAST_ROWS, _AUTO_ROWS))


def draw_rows(n_rows: int, taken: Indices, size: int, rng: np.random.Generator) -> Indices:
    """Return random rows that are not taken. To take a few more leaves the draw nearly the same."""
    shuffled = rng.permutation(n_rows)
    return shuffled[~np.isin(shuffled, taken)][:size]


def without_copies(table: Table, drawn: Indices, taken: Indices) -> Indices:
    """Drop each drawn row that is a near copy of an earlier one, or of a taken one."""
    if len(drawn) == 0:
        return drawn
    rows = np.union1d(drawn, taken)
    copies = Copies.of(table.select(rows), np.zeros(len(rows), np.intp))
    places = np.searchsorted(rows, drawn)
    _, first_drawn = np.unique(copies.originals[places], return_index=True)
    places = places[np.sort(first_drawn)]
    is_near_taken = copies.are_near(places, np.searchsorted(rows, taken))
    return rows[places[~is_near_taken]]


def read_dense(table: Table, chosen: Indices, work_per_row: int, way_out: str) -> Rows:
    """Read some rows and pull in their outliers, if there is room for so many more values a row."""
    n_rows, n_features = len(chosen), table.shape[1]
    # Two kernels are built from copies of the rows, and a pass holds a few blocks.
    n_bytes = count_bytes(table, n_rows * (8 * n_features + work_per_row))
    n_bytes += 3 * block_bytes(table.backend, n_rows * work_per_row)
    job = f"Comparing {n_rows:,} rows of {n_features:,} features"
    require_memory(table.backend, n_bytes, job, f"Reduce the features, or {way_out}.")
    return Rows.of(_pull_in_outliers(table.take(chosen), table.backend), table.backend)


def kernel_matrix(kernel: Kernel, rows: Rows) -> HostArray:
    """Return the kernel between the rows and the landmarks, on the host."""
    is_large = rows.shape[0] * kernel.landmark_lifts.shape[0] > _MOST_IN_FLOAT64
    return kernel.on_host(rows, as_float32=is_large)


def _pull_in_outliers(A: Array, backend: Backend) -> Array:
    """Move far rows toward the middle, or one could set the kernel's centre and whitening alone.

    They keep their direction, which is most of what the kernel sees.
    """
    xp, some = backend.xp, move(A[:: 1 + A.shape[0] // 64, :], HOST)
    middle = backend.asarray(np.median(some, axis=0), A.dtype)
    distances = move(xp.max(xp.abs(A - middle), axis=1), HOST)
    reach = _OUTLIER * np.quantile(distances, 0.9, method="lower")
    if not 0 < reach < distances.max():
        return A
    shares = backend.asarray(reach / np.maximum(distances, reach), A.dtype)
    return middle + shares[:, None] * (A - middle)
