"""Print what PCA++ reaches beside each of its targets, and exit with 1 on a miss.

tasks.py credits the real sets.
"""

import sys
import time
import tracemalloc
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import scipy.signal
import scipy.sparse
from arguments import parse_arguments
from sklearn.decomposition import PCA
from sklearn.preprocessing import normalize
from tables import publish
from tasks import TASKS, load

from skdircol import PCAPlusPlus
from skdircol.datasets import make_contrastive_factors
from skdircol.fewshot import few_shot_error
from skdircol.metrics import subspace_distance
from skdircol.theory import fixed_aspect_error

# A figure's name, its value in each draw, and the least and the most that their mean may be.
Check = tuple[str, list[float], float | None, float | None]


def simulation(folder: Path, seeds: range) -> Iterator[Check]:
    published = PCAPlusPlus(5, truncation=10, shrinkage=0, pool_views=False)
    for ratio in 0.1, 0.9, 1.8:
        draws = [make_contrastive_factors(500, round(500 * ratio), random_state=s) for s in seeds]
        limit = fixed_aspect_error(10, ratio)
        errors = [error(published, data) / limit for data in draws]
        yield f"d/n = {ratio}: published error / limit", errors, 0.85, 1.15
        errors = [error(PCAPlusPlus(5), data) / limit for data in draws]
        yield f"d/n = {ratio}: PCAPlusPlus(5) error / limit", errors, None, 0.85
        found = [PCAPlusPlus().fit(data.X, X_pos=data.X_pos).n_components_ == 5 for data in draws]
        yield f"d/n = {ratio}: PCAPlusPlus() finds 5", found, 5 / 6, None


def outliers(folder: Path, seeds: range) -> Iterator[Check]:
    draws = [make_contrastive_factors(500, 100, random_state=seed) for seed in seeds]
    yield (
        "no outliers: robust error",
        [error(PCAPlusPlus(5, robust=True), d) for d in draws],
        None,
        0.12,
    )
    for seed, data in zip(seeds, draws, strict=True):
        data.X[:5] += np.random.default_rng([1, seed]).normal(
            scale=10 * data.X.std(), size=(5, 100)
        )
    for robust, most in (False, None), ("auto", 0.12), (True, 0.12):
        errors = [error(PCAPlusPlus(5, robust=robust), data) for data in draws]
        yield f"1% outliers: error, robust={robust}", errors, None, most


def time_series(folder: Path, seeds: range) -> Iterator[Check]:
    def slow(rng: np.random.Generator, n: int, d: int) -> np.ndarray:
        return scipy.signal.lfilter([1], [1, -0.98], rng.normal(size=(500 + n, d)), axis=0)[500:]

    for n, d in (1000, 20), (2000, 30), (5000, 50):
        refused, found = [], []
        for rng in map(np.random.default_rng, seeds):
            X, X_pos = slow(rng, n, d), slow(rng, n, d)
            with warnings.catch_warnings(record=True, action="always") as caught:
                kept = PCAPlusPlus().fit(X, X_pos=X_pos).n_components_
                refused.append(kept == 1 and any("No component" in str(w.message) for w in caught))
                signal = 3 * slow(rng, n, 2) @ np.linalg.qr(rng.normal(size=(d, 2)))[0].T
                found.append(
                    PCAPlusPlus().fit(X + signal, X_pos=X_pos + signal).n_components_ in (2, 3)
                )
        yield f"AR(1) 0.98, {n} x {d}, unrelated: 1 kept and a warning", refused, 0.9, None
        yield f"AR(1) 0.98, {n} x {d}, two shared: 2 or 3 kept", found, 0.9, None


def eeg(folder: Path, seeds: range) -> Iterator[Check]:
    data = load(folder, "eeg_erp")
    X, times, trials = data["X"], data["pair_ids"], data["trial"]
    for how in "fold_ids", "the order":
        reported, new = [], []
        for rng in map(np.random.default_rng, seeds):
            old = np.isin(trials, rng.permutation(40)[:20])
            fold_ids = trials[old] if how == "fold_ids" else None
            model = PCAPlusPlus(3).fit(X[old], pair_ids=times[old], fold_ids=fold_ids)
            reported.append(model.selection_.held_out_alignment.mean())
            new.append(model.score(X[~old], pair_ids=times[~old]))
        yield f"EEG by {how}: alignment on new trials", new, None, None
        yield f"EEG by {how}: reported minus that", list(np.subtract(reported, new)), -0.05, 0.05


def cells(folder: Path, seeds: range) -> Iterator[Check]:
    task = TASKS["cells"](folder, 0)
    model = PCAPlusPlus().fit(task.X, **task.pairing)
    yield "cells: components", [model.n_components_], None, 30
    yield "cells: neighbours of one condition", [task.quality(model.transform)], 0.8, None
    model = PCAPlusPlus(scaling="signal").fit(task.X, **task.pairing)
    yield "cells: the same with 'signal'", [task.quality(model.transform)], 0.9, None


def gains(folder: Path, seeds: range) -> Iterator[Check]:
    for name, model, least in [
        ("mice", PCAPlusPlus(scaling="signal"), 0.20),
        ("faces", PCAPlusPlus(scaling="signal"), 0.01),
        ("faces, 20 pairs", PCAPlusPlus(scaling="signal"), -0.04),
        ("xSID", PCAPlusPlus(32), 0.0),
        ("Banking77, 5 shots", PCAPlusPlus(), -0.01),
        ("Banking77, 20 shots", PCAPlusPlus(), 0.015),
    ]:
        over_raw, over_centred = [], []
        for task in (TASKS[name](folder, seed) for seed in seeds):
            quality = task.quality(model.fit(task.X, **task.pairing).transform)
            over_raw.append(quality - task.quality(lambda X: X))
            over_centred.append(quality - task.quality(lambda X, mean=model.mean_: X - mean))
        yield f"{name}: {model} minus raw", over_raw, least, None
        yield f"{name}: minus centred", over_centred, least, None


def neighbours(folder: Path, seeds: range) -> Iterator[Check]:
    """The projection is fitted on 3,000 rows or half of them, and the episodes use the others."""
    sets = {"banking77_minilm": 3.5, "clinc150_minilm": 4, "mnist5k": 4, "clinc75_distilbert": None}
    for name, least in sets.items():
        X, y = (load(folder, name)[key] for key in "Xy")
        points: dict[int, list[float]] = {1: [], 3: [], 10: []}
        for seed in seeds[:3]:
            order = np.random.default_rng(seed).permutation(len(y))
            unlabelled, rest = np.split(order, [min(3000, len(y) // 2)])
            rest = rest[np.bincount(y[rest])[y[rest]] > 10]
            model = PCAPlusPlus(n_neighbors=10).fit(X[unlabelled])
            for n_shots, values in points.items():
                before, after = (
                    few_shot_error(normalize(Z), y[rest], n_shots, n_episodes=50, random_state=seed)
                    for Z in (X[rest], model.transform(X[rest]))
                )
                values.append(100 * (before.mean - after.mean))
        for n_shots, values in points.items():
            yield (
                f"{name}: points gained at {n_shots} shots",
                values,
                least if n_shots == 1 else None,
                None,
            )


def wide(folder: Path, seeds: range) -> Iterator[Check]:
    """The sparse rows are counts from 20 topics, of which 5% are not zero."""
    rng = np.random.default_rng(0)
    rates = rng.dirichlet(np.full(20, 0.3), 2000) @ (0.06 * rng.gamma(0.3, 1 / 0.3, (20, 9000)))
    X, X_pos = (scipy.sparse.csr_array(np.log1p(rng.poisson(rates))) for _ in range(2))
    ratio = seconds(lambda: PCAPlusPlus(30).fit(X, X_pos=X_pos)) / seconds(lambda: PCA(30).fit(X))
    yield "sparse 2,000 x 9,000: time over PCA's on one view", [ratio], None, 10
    tracemalloc.start()
    PCAPlusPlus(30).fit(X, X_pos=X_pos)
    yield "sparse 2,000 x 9,000: peak GB", [tracemalloc.get_traced_memory()[1] / 1e9], None, 1
    tracemalloc.stop()
    data = make_contrastive_factors(
        1000, 20_000, signal_variances=np.linspace(50, 10, 10), random_state=0
    )
    for dtype in np.float32, np.float64:
        Z = np.vstack([data.X, data.X_pos]).astype(dtype)
        fit = seconds(lambda Z=Z: PCAPlusPlus().fit(Z[:1000], X_pos=Z[1000:]))
        yield (
            f"{Z.dtype} 1,000 x 20,000: time over Z @ Z.T",
            [fit / seconds(lambda Z=Z: Z @ Z.T)],
            None,
            10,
        )


def error(model: PCAPlusPlus, data: dict[str, np.ndarray]) -> float:
    return subspace_distance(model.fit(data["X"], X_pos=data["X_pos"]).components_, data["signal"])


def seconds(call: Callable[[], object]) -> float:
    """Return the lesser CPU time of two calls, which other work on the machine disturbs least."""
    times = []
    for _ in range(2):
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return min(times)


PARTS = {
    f.__name__: f for f in (simulation, outliers, time_series, eeg, cells, gains, neighbours, wide)
}


def main() -> None:
    arguments = parse_arguments(
        __doc__,
        draws=12,
        data="the folder of the real sets",
        options={"--parts": {"nargs": "+", "choices": PARTS, "default": PARTS}},
    )
    warnings.simplefilter("ignore", UserWarning)
    rows = [["figure", "measured", "least", "most", ""]]
    for part in arguments.parts:
        for figure, values, least, most in PARTS[part](arguments.data, range(arguments.draws)):
            mean, spread = np.mean(values), np.std(values) / max(len(values) - 1, 1) ** 0.5
            is_missed = (least is not None and mean < least) or (most is not None and mean > most)
            limits = ("" if limit is None else f"{limit:.3g}" for limit in (least, most))
            rows.append([figure, f"{mean:.3f} ± {spread:.3f}", *limits, "MISSED" * bool(is_missed)])
            print(*rows[-1][:2], file=sys.stderr, flush=True)
    publish(f"Means of {arguments.draws} draws", rows, arguments.output / "pca_targets.txt")
    sys.exit(any(row[-1] for row in rows))


if __name__ == "__main__":
    main()
