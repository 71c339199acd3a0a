"""Time and memory at scale. Memory is the peak that the fit allocates beyond its input.

    python benchmarks/scale.py rows | wide | sparse | classes | imagenet [--folder FOLDER]

`imagenet` writes a memory map of 10.5 GB to the folder, and removes it afterwards.
"""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import scipy.sparse
from synthetic import labelled, paired
from timing import best_times, describe_machine, time_and_peak

from skdircol import NearestCentroidCertified, PCAPlusPlus
from skdircol.metrics import directional_cdnv


def report(name: str, function: Callable) -> None:
    seconds, megabytes = time_and_peak(function)
    print(f"{name:58}{seconds:8.1f} s{megabytes:8.0f} MB", flush=True)


def rows(_: str) -> None:
    X, y, _ = labelled(500_000, 768, 100)
    X_pos = X[::-1] + X
    X_pos /= 2**0.5
    jobs = {
        "directional_cdnv": lambda n: directional_cdnv(X[:n], y[:n]),
        "classifier fit": lambda n: NearestCentroidCertified().fit(X[:n], y[:n]),
        "PCA++, truncation=50": lambda n: PCAPlusPlus(10, truncation=50, shrinkage=0).fit(
            X[:n], X_pos=X_pos[:n]
        ),
        "PCAPlusPlus(10)": lambda n: PCAPlusPlus(10).fit(X[:n], X_pos=X_pos[:n]),
        "PCAPlusPlus(10), pairs from y": lambda n: PCAPlusPlus(10).fit(X[:n], y[:n]),
    }
    for name, job in jobs.items():
        small, large = best_times(
            lambda job=job: job(50_000), lambda job=job: job(500_000), repeats=3
        )
        report(
            f"{name}: {large / small:.1f}x the time of 50,000 rows", lambda job=job: job(500_000)
        )


def wide(_: str) -> None:
    X, X_pos = (view.astype(np.float64) for view in paired(1000, 20_000))
    model = PCAPlusPlus()
    report("PCAPlusPlus(), 1,000 pairs x 20,000, float64", lambda: model.fit(X, X_pos=X_pos))
    print(f"solver {model.solver_}; {model.n_components_} components of 10")


def sparse(_: str) -> None:
    rng, n_rows, n_features = np.random.default_rng(0), 20_000, 30_000
    # Each pair shares one of 6 topics, which owns 100 features; the rest is noise.
    topics = scipy.sparse.csr_array(np.kron(np.eye(6, n_features // 100), np.ones(100)))
    shared = topics[rng.integers(6, size=n_rows)]
    X, X_pos = (
        shared
        + scipy.sparse.random_array(
            (n_rows, n_features), density=0.02 - 100 / n_features, rng=rng, format="csr"
        )
        for _ in range(2)
    )
    model = PCAPlusPlus()
    report(
        f"PCAPlusPlus(), 20,000 pairs x 30,000, {X.nnz / n_rows / n_features:.1%} dense",
        lambda: model.fit(X, X_pos=X_pos),
    )
    print(f"solver {model.solver_}; {model.n_components_} components of 5")


def classes(_: str) -> None:
    X, y, _ = labelled(100_000, 384, 5000)
    report(
        "fit and bound, 100,000 x 384, 5,000 classes",
        lambda: NearestCentroidCertified().fit(X, y).error_bound(10),
    )


def imagenet(folder: str) -> None:
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        path, shape = Path(scratch) / "X.npy", (1_281_167, 2048)
        _, y, _ = labelled(
            *shape, 1000, out=np.lib.format.open_memmap(path, "w+", np.float32, shape)
        )
        X, fitted = np.load(path, mmap_mode="r"), NearestCentroidCertified()
        report(
            "fit and bound, 1,281,167 x 2,048, 1,000 classes",
            lambda: fitted.fit(X, y).error_bound(10),
        )
        print(f"2-way bound at 500 shots: {fitted.error_bound(500, n_ways=2):.4f}")


def main() -> None:
    jobs = {job.__name__: job for job in (rows, wide, sparse, classes, imagenet)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="+", choices=jobs)
    parser.add_argument("--folder", default=tempfile.gettempdir())
    arguments = parser.parse_args()
    print(describe_machine())
    for name in arguments.jobs:
        jobs[name](arguments.folder)


if __name__ == "__main__":
    main()
