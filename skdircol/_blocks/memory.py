"""Refusing a job whose state cannot fit, before it allocates."""

import contextlib
import math
import os
import sys
from pathlib import Path

from ..backends import Backend

LIMIT_VARIABLE = "SKDIRCOL_MEMORY_LIMIT"
# Below this, asking the system costs more than the job.
_ALWAYS_FITS = 2**24
_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_ASSUMED_MEMORY = 16 * 10**9


def require_memory(backend: Backend, n_bytes: float, job: str, way_out: str) -> None:
    """Raise a ValueError that names the size and the way out if ``n_bytes`` is past the limit."""
    limit = memory_limit(backend) if n_bytes > _ALWAYS_FITS else math.inf
    if n_bytes > limit:
        raise ValueError(
            f"{job} would need about {n_bytes / 1e9:,.2f} GB, and the limit here is "
            f"{limit / 1e9:,.2f} GB. {way_out} To raise the limit, set {LIMIT_VARIABLE} (in GB)."
        )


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


def _installed_memory() -> float:
    sizes = []
    with contextlib.suppress(AttributeError, ValueError, OSError):
        sizes.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for path in _CGROUP_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            sizes.append(int(Path(path).read_text()))
    return min(sizes, default=_ASSUMED_MEMORY)


def _address_space_left() -> float:
    if sys.platform != "linux":
        return math.inf
    import resource

    cap = resource.getrlimit(resource.RLIMIT_AS)[0]
    if cap == resource.RLIM_INFINITY:
        return math.inf
    pages_used = int(Path("/proc/self/statm").read_text().split()[0])
    return max(cap - pages_used * resource.getpagesize(), 0)
