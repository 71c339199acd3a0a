"""Time skdircol beside the products that bound it, and beside its peers.

python benchmarks/speed.py [--no-peers] [--only TEXT]
"""

import argparse
import importlib.util
import warnings
from collections.abc import Callable, Iterator

import numpy as np
import scipy.linalg
from numpy.typing import NDArray
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestCentroid, NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from synthetic import labelled, paired
from timing import best_times, describe_machine

from skdircol import FewShotClassifier, NearestCentroidCertified, PCAPlusPlus
from skdircol.metrics import directional_cdnv

N_ROWS, N_FEATURES, N_CLASSES = 50_000, 768, 100


def per_pair_loop(X: NDArray, y: NDArray) -> float:
    rows = [X[y == label] for label in np.unique(y)]
    means = [part.mean(axis=0) for part in rows]
    values = []
    for i, part in enumerate(rows):
        for j, mean in enumerate(means):
            if i != j:
                gap = mean - means[i]
                values.append(np.var(part @ gap) / (gap @ gap) ** 2)
    return np.mean(values)


def plain_eigh(X: NDArray, X_pos: NDArray) -> tuple[NDArray, NDArray]:
    X, X_pos = X - X.mean(axis=0), X_pos - X_pos.mean(axis=0)
    cross = X.T @ X_pos
    return scipy.linalg.eigh(cross + cross.T, X.T @ X + X_pos.T @ X_pos)


def repeated(function: Callable, times: int = 200) -> Callable:
    return lambda: [function() for _ in range(times)]


def cases(peers: bool) -> Iterator[tuple]:
    """Yield the work, what it is set against, the target ratio, and the two functions."""
    X, y, means = labelled(N_ROWS, N_FEATURES, N_CLASSES)
    A, B = paired(N_ROWS, N_FEATURES)
    ours, theirs = NearestCentroidCertified(bound=None).fit(X, y), NearestCentroid().fit(X, y)
    fixed = PCAPlusPlus(10, truncation=50, shrinkage=0)

    def collapse():
        return directional_cdnv(X, y)

    def fit_fixed():
        return fixed.fit(A, X_pos=B)

    def grams():
        return A.T @ A, B.T @ B

    yield "directional_cdnv", "X @ means.T", 1.5, collapse, lambda: X @ means.T
    yield (
        "classifier fit, with bounds", "X @ means.T, X.T @ X", 1.6,
        lambda: NearestCentroidCertified().fit(X, y), lambda: (X @ means.T, X.T @ X),
    )  # fmt: skip
    yield (
        "classifier fit, bound=None", "NearestCentroid.fit", 0.5,
        lambda: ours.fit(X, y), lambda: theirs.fit(X, y),
    )  # fmt: skip
    yield (
        "predict",
        "NearestCentroid.predict",
        0.6,
        lambda: ours.predict(X),
        lambda: theirs.predict(X),
    )
    yield "PCA++, truncation=50", "X.T @ X, X_pos.T @ X_pos", 1.6, fit_fixed, grams
    yield "PCAPlusPlus(10)", "the same", 3.5, lambda: PCAPlusPlus(10).fit(A, X_pos=B), grams
    wide, wide_pos = paired(1000, 20_000)
    Z = np.vstack([wide, wide_pos])
    yield (
        "PCA++, 1,000 x 20,000",
        "Z @ Z.T",
        2.5,
        lambda: fixed.fit(wide, X_pos=wide_pos),
        lambda: Z @ Z.T,
    )
    shots, labels, _ = labelled(25, N_FEATURES, 5)
    yield (
        "5-way 5-shot fit, predict", "NearestCentroid", 1,
        repeated(lambda: NearestCentroidCertified().fit(shots, labels).predict(X[:75])),
        repeated(lambda: NearestCentroid().fit(shots, labels).predict(X[:75])),
    )  # fmt: skip
    if not peers:
        return
    yield from classifier_cases(X, y)
    yield "directional_cdnv", "a loop over pairs", None, collapse, lambda: per_pair_loop(X, y)
    yield (
        "PCA++, truncation=50",
        "scipy.linalg.eigh(S+, S)",
        None,
        fit_fixed,
        lambda: plain_eigh(A, B),
    )
    yield "PCA++, truncation=50", "PCA(10), one view", None, fit_fixed, lambda: PCA(10).fit(A)
    if importlib.util.find_spec("cca_zoo"):
        from cca_zoo.linear import RidgeCCA

        yield (
            "PCA++, truncation=50",
            "cca-zoo ridge CCA",
            None,
            fit_fixed,
            lambda: RidgeCCA(n_components=10, shrinkage=0.1).fit([A, B]),
        )
    else:
        print("cca-zoo is not installed, and is left out.")


def classifier_cases(X: NDArray, y: NDArray) -> Iterator[tuple]:
    shots = X[:1000], y[:1000]
    ours, centroids = FewShotClassifier().fit(*shots), NearestCentroidCertified().fit(*shots)
    logistic = make_pipeline(StandardScaler(), LogisticRegression(C=0.1)).fit(*shots)
    search = NearestNeighbors(n_neighbors=10, metric="cosine")
    neighbours = PCAPlusPlus(n_neighbors=10, scaling="signal")
    for work, against, *functions in [
        (
            "FewShotClassifier.fit, 1,000",
            "logistic regression",
            lambda: ours.fit(*shots),
            lambda: logistic.fit(*shots),
        ),
        (
            "its predict_proba",
            "logistic regression",
            lambda: ours.predict_proba(X),
            lambda: logistic.predict_proba(X),
        ),
        (
            "centroid predict_proba",
            "logistic regression",
            lambda: centroids.predict_proba(X),
            lambda: logistic.predict_proba(X),
        ),
        (
            "fit, conditional bound",
            "the default bound",
            lambda: NearestCentroidCertified(bound="conditional").fit(X, y),
            lambda: NearestCentroidCertified().fit(X, y),
        ),
        (
            "PCA++, n_neighbors, 10,000",
            "NearestNeighbors",
            lambda: neighbours.fit(X[:10_000]),
            lambda: search.fit(X[:10_000]).kneighbors(),
        ),
    ]:
        yield work, against, None, *functions


def gpu_cases() -> Iterator[tuple]:
    import cupy

    def on_device(function):
        return lambda: (function(), cupy.cuda.Device().synchronize())

    host_X, y, means = labelled(N_ROWS, N_FEATURES, N_CLASSES)
    X, means, A, B = map(cupy.asarray, (host_X, means, *paired(N_ROWS, N_FEATURES)))
    fitted = NearestCentroidCertified().fit(X, y)
    fixed = PCAPlusPlus(10, truncation=50, shrinkage=0)
    streamed = NearestCentroidCertified(backend="cupy")
    for work, against, ours, bare in [
        ("directional_cdnv", "X @ means.T", lambda: directional_cdnv(X, y), lambda: X @ means.T),
        ("fit", "X @ means.T, X.T @ X", lambda: fitted.fit(X, y), lambda: (X @ means.T, X.T @ X)),
        ("predict", "X @ means.T", lambda: fitted.predict(X), lambda: X @ means.T),
        ("PCA++", "two X.T @ X", lambda: fixed.fit(A, X_pos=B), lambda: (A.T @ A, B.T @ B)),
        (
            "fit from the host",
            "one copy",
            lambda: streamed.fit(host_X, y),
            lambda: cupy.asarray(host_X),
        ),
    ]:
        yield f"GPU {work}", f"CuPy {against}", None, on_device(ours), on_device(bare)


def has_gpu() -> bool:
    if not importlib.util.find_spec("cupy"):
        return False
    import cupy

    return cupy.cuda.is_available()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--only", default="", help="run the rows whose name holds this text")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print(describe_machine())
    print(f"float32, {N_ROWS:,} x {N_FEATURES}, {N_CLASSES} classes; best of 7\n")
    print(f"{'work':30}{'against':28}{'ms':>8}{'its ms':>8}{'ratio':>7}{'target':>8}")
    rows = [*cases(not arguments.no_peers), *(gpu_cases() if has_gpu() else ())]
    for work, against, target, *functions in rows:
        if arguments.only in work:
            ours, theirs = best_times(*functions, repeats=7)
            verdict = f"{target:8}" + "  MISSED" * (ours > target * theirs) if target else ""
            times = f"{1e3 * ours:8.0f}{1e3 * theirs:8.0f}{ours / theirs:7.2f}"
            print(f"{work:30}{against:28}{times}{verdict}", flush=True)
    if not has_gpu():
        print("\nNo GPU was found, so no GPU row was measured.")


if __name__ == "__main__":
    main()
