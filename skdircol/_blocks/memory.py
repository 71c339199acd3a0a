"""Refusing a job whose state cannot fit, before it allocates."""

import contextlib
import math
import os
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import psutil

from ..backends import HOST, Backend
from ..backends._threads import count_threads

LIMIT_VARIABLE = "SKDIRCOL_MEMORY_LIMIT"
# Below this, asking the system costs more than the job.
_ALWAYS_FITS = 2**24
_OWN_CGROUPS, _CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def require_memory(
    backend: Backend, n_bytes: float, job: str, way_out: str, *, on_host: float = 0.0
) -> None:
    """Raise a ValueError that names the size and the way out if a job is past the limit.

    It takes ``n_bytes`` where the backend computes, and ``on_host`` more on the host. A device with
    its own memory has its own limit.
    """
    if n_bytes + on_host <= _ALWAYS_FITS:
        return
    needs = [("", backend, n_bytes + on_host)]
    if backend.free_memory() is not None:
        needs = [(" on the device", backend, n_bytes), (" on the host", HOST, on_host)]
    for where, owner, size in needs:
        if size > (limit := memory_limit(owner)):
            raise ValueError(
                f"{job} would need about {size / 1e9:,.2f} GB{where}, and the limit here is "
                f"{limit / 1e9:,.2f} GB. {way_out} To raise the limit, set {LIMIT_VARIABLE} "
                "(in GB)."
            )


def block_bytes(backend: Backend, n_values: int) -> float:
    """Return the size of one float64 block of so many values. A pass holds a few at once."""
    return 8.0 * min(n_values, backend.block_size)


def threads_that_fit(backend: Backend, n_values: int, bytes_each: float) -> int:
    """Return the threads for a pass over so many values, or 1 if their work space is too large.

    Not a number in between: a few threads with a serial BLAS would leave most cores idle.
    """
    n_threads = count_threads(backend, n_values)
    return 1 if n_threads == 1 or n_threads * bytes_each > memory_limit(backend) / 2 else n_threads


def memory_limit(backend: Backend) -> float:
    """Return the bytes that one job may allocate."""
    setting = os.environ.get(LIMIT_VARIABLE)
    if setting:
        with contextlib.suppress(ValueError):
            if float(setting) > 0:
                return float(setting) * 1e9
        raise ValueError(f"{LIMIT_VARIABLE} must be a positive number of GB; got {setting!r}.")
    on_device = backend.free_memory()
    if on_device is not None:
        return 0.8 * on_device
    return min(0.5 * _installed_memory(), 0.8 * _address_space_left())


@cache  # Reading these files would slow a small fit.
def _installed_memory() -> int:
    return min([int(psutil.virtual_memory().total), *_cgroup_limits()])


def _cgroup_limits() -> Iterator[int]:
    """Yield the limits of this process's control group, and of all that contain it."""
    for line in _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else []:
        _, controllers, path = line.split(":", 2)
        if not controllers:  # version 2
            root, name = _CGROUP_ROOT, "memory.max"
        elif "memory" in controllers.split(","):
            root, name = _CGROUP_ROOT / "memory", "memory.limit_in_bytes"
        else:
            continue
        group = Path(path.lstrip("/"))
        for level in group, *group.parents:
            # A container may see only its own level, as the root. "max" stands for no limit.
            with contextlib.suppress(OSError, ValueError):
                yield int((root / level / name).read_text())


def _address_space_left() -> float:
    if sys.platform != "linux":
        return math.inf
    process = psutil.Process()
    cap, _ = process.rlimit(psutil.RLIMIT_AS)
    return math.inf if cap == psutil.RLIM_INFINITY else max(cap - process.memory_info().vms, 0)
