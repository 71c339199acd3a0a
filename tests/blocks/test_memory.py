"""A job that cannot fit is refused before it allocates."""

import subprocess
import sys
import tracemalloc
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import scipy.sparse

from skdircol import DirectionalCollapseScorer, NearestCentroidCertified, PCAPlusPlus
from skdircol._blocks import memory
from skdircol.backends import get_backend
from skdircol.datasets import make_anisotropic_classes
from skdircol.metrics import cdnv, subspace_distance, task_interference

TALL, IDS = np.zeros((200_000, 2)), np.arange(200_000)
WIDE = scipy.sparse.eye_array(100_000, 300_000, format="csr")
REFUSED = {
    "classifier": (
        lambda: NearestCentroidCertified().fit(TALL, IDS),
        "200,000 classes.*row ids.*bound=None",
    ),
    "batch": (lambda: NearestCentroidCertified().partial_fit(TALL, IDS), "row ids"),
    "scorer": (lambda: DirectionalCollapseScorer().fit(TALL, IDS), "row ids"),
    "metric": (lambda: cdnv(TALL, IDS), "row ids"),
    "interference": (lambda: task_interference(TALL, IDS % 3000, IDS % 2999), "fewer classes"),
    "covariances": (
        lambda: PCAPlusPlus().partial_fit(WIDE, X_pos=WIDE),
        "300,000 x 300,000.*solver='auto'",
    ),
    "untruncated": (
        lambda: PCAPlusPlus(truncation=None).fit(WIDE, X_pos=WIDE),
        "smaller truncation",
    ),
    "distances": (
        lambda: NearestCentroidCertified(bound=None).fit(TALL, IDS).transform(TALL),
        "200,000 rows and 200,000 columns.*in batches",
    ),
    "hashed features": (
        lambda: cdnv(scipy.sparse.eye_array(60, 2**32, format="csr"), IDS[:60] % 3),
        "4,294,967,296 features.*fewer classes or features",
    ),
    "spans": (lambda: subspace_distance(WIDE, WIDE), "dense basis.*fewer rows"),
    "generator": (lambda: make_anisotropic_classes(5, 10**5), "100,000 features.*fewer"),
    "sketch": (lambda: NearestCentroidCertified().partial_fit(WIDE, IDS[:100_000] % 2), "Call fit"),
}


@pytest.mark.parametrize("job", REFUSED)
def test_refused_at_once(job, monkeypatch):
    monkeypatch.setenv("SKDIRCOL_MEMORY_LIMIT", "64")
    call, message = REFUSED[job]
    tracemalloc.start()
    with pytest.raises(ValueError, match=f"(?=.*would need about [0-9,.]+ GB).*{message}"):
        call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200e6


def test_the_way_out_works():
    X = np.random.default_rng(0).normal(size=(200_000, 2))
    assert NearestCentroidCertified(bound=None).fit(X, IDS).predict(X[:20]).tolist() == list(
        range(20)
    )


def test_five_thousand_classes():
    rng, y = np.random.default_rng(0), np.arange(20_000) % 5000
    X = (rng.normal(size=(5000, 8))[y] + 0.02 * rng.normal(size=(len(y), 8))).astype(np.float32)
    assert 0 < NearestCentroidCertified().fit(X, y).error_bound(5, n_ways=2) < 0.001


@pytest.mark.skipif(sys.platform != "linux", reason="the cap is read on Linux only")
def test_under_a_memory_cap():
    code = """
import resource, numpy as np, skdircol
X = np.random.default_rng(0).normal(size=(16_000, 4))
X.T @ X
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 10**9,) * 2)
print(skdircol.NearestCentroidCertified().fit(X, np.arange(16_000) % 1800).error_bound())
skdircol.NearestCentroidCertified().fit(X, np.arange(16_000) % 4000)
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stdout == "1.0\n"
    assert "ValueError: The moments of the 4,000 classes in y" in result.stderr


CGROUPS = {
    "v2, own": ("0::/job/step", {"job/memory.max": "max", "job/step/memory.max": 2000}),
    "v2, parent": ("0::/job/step", {"job/memory.max": 2000, "job/step/memory.max": 6000}),
    "v2, container": ("0::/", {"memory.max": 2000, "other/memory.max": 10}),
    "v1, parent": (
        "5:cpu,cpuacct:/other\n4:memory:/job/a:b\n0::/",
        {
            "memory/job/memory.limit_in_bytes": 2000,
            "memory/job/a:b/memory.limit_in_bytes": 2**63 - 4096,
            "memory/other/memory.limit_in_bytes": 10,
        },
    ),
    "v1, container": ("4:memory:/docker/abc", {"memory/memory.limit_in_bytes": 2000}),
}


@pytest.fixture
def cgroups(tmp_path, monkeypatch):
    """A folder that stands for the system's control groups, on a machine with 3 GB."""
    usage = psutil.virtual_memory()._replace(total=3 * 10**9)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: usage)
    monkeypatch.setattr(memory, "_installed_memory", memory._installed_memory.__wrapped__)
    monkeypatch.setattr(memory, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_CGROUP_ROOT", tmp_path)
    monkeypatch.delenv("SKDIRCOL_MEMORY_LIMIT", raising=False)
    return tmp_path


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has control groups")
@pytest.mark.parametrize("case", CGROUPS)
def test_the_tightest_control_group_sets_the_limit(case, cgroups):
    own, files = CGROUPS[case]
    for name, content in {"own": own, **files}.items():
        (cgroups / name).parent.mkdir(parents=True, exist_ok=True)
        (cgroups / name).write_text(f"{content}\n")
    assert memory.memory_limit(get_backend()) == 1000


def test_the_limit_without_control_groups(cgroups):
    assert memory.memory_limit(get_backend()) == 1.5e9


def test_a_bad_limit(monkeypatch):
    monkeypatch.setenv("SKDIRCOL_MEMORY_LIMIT", "lots")
    with pytest.raises(ValueError, match="SKDIRCOL_MEMORY_LIMIT must be a positive number"):
        cdnv(TALL, IDS)


@pytest.mark.parametrize(
    ("free", "on_device", "on_host", "refusal"),
    [
        (10e9, 7.9e9, 1.4e9, None),
        (10e9, 8.1e9, 0, "8.10 GB on the device, and the limit here is 8.00"),
        (10e9, 0, 1.6e9, "1.60 GB on the host, and the limit here is 1.50"),
        (None, 1e9, 0.6e9, "1.60 GB, and the limit here is 1.50"),
    ],
)
def test_a_device_and_the_host_each_have_a_limit(cgroups, free, on_device, on_host, refusal):
    backend = SimpleNamespace(free_memory=lambda: free)
    with pytest.raises(ValueError, match=refusal) if refusal else nullcontext():
        memory.require_memory(backend, on_device, "It", "Stop.", on_host=on_host)
