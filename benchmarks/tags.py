"""Several tags a row, beside one-vs-rest logistic regression and a classifier chain.

    python benchmarks/tags.py FILE... [--sections ...] [--seeds N]

Each FILE is an .npz with X, a 0/1 matrix Y, and X_names: the embedded name of each tag.
"""

import argparse
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import ClassifierChain
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from timing import best_times, describe_machine, time_and_peak

from skdircol import FewShotClassifier, MultiLabelClassifier
from skdircol.fewshot import suspect_labels
from skdircol.labeling import plan_evaluation, rows_to_label
from skdircol.metrics import ResultTable

Row = dict[str, Any]
Answers = tuple[NDArray, NDArray]  # the tags of the new rows, and their probabilities


def split(X: NDArray, Y: NDArray, seed: int) -> tuple[NDArray, ...]:
    """Return a pool of two thirds of the rows, its tags, and the others with theirs."""
    pool, new = np.split(np.random.default_rng(seed).permutation(len(X)), [2 * len(X) // 3])
    return X[pool], Y[pool], X[new], Y[new]


def peer(wrapper: type, X: NDArray, Y: NDArray, new: NDArray) -> Answers:
    varies, p = Y.min(axis=0) < Y.max(axis=0), np.tile(1.0 * Y[0], (len(new), 1))
    logistic = LogisticRegression(C=0.01, class_weight="balanced", max_iter=1000)
    fitted = make_pipeline(StandardScaler(), wrapper(logistic)).fit(X, Y[:, varies])
    p[:, varies] = fitted.predict_proba(new)
    return p > 0.5, p


def ours(X: NDArray, Y: NDArray, new: NDArray) -> Answers:
    fitted = MultiLabelClassifier().fit(X, Y)
    return fitted.predict(new), fitted.predict_proba(new)


def chosen(X: NDArray, Y: NDArray, names: NDArray, new: NDArray) -> Answers:
    """Label 5 batches of 20, after the names."""
    known = np.r_[np.eye(len(names), Y.shape[1], dtype=int), np.full(Y.shape, -1)]
    X = np.r_[names, X]
    for _ in range(5):
        rows = rows_to_label(X, known, 20)
        known[rows] = Y[rows - len(names)]
    return ours(X, known, new)


def methods(X: NDArray, Y: NDArray, names: NDArray, new: NDArray) -> Iterator[tuple]:
    noise = np.random.default_rng(0).normal(size=(400 + len(new), X.shape[1]))
    for n in 100, 200, 400:
        yield "one-vs-rest", n, peer(OneVsRestClassifier, X[:n], Y[:n], new)
        yield "chain", n, peer(ClassifierChain, X[:n], Y[:n], new)
        yield "ours", n, ours(X[:n], Y[:n], new)
        yield "ours, pool", n, ours(X, np.where(np.arange(len(X))[:, None] < n, Y, -1), new)
        yield "ours on noise", n, ours(noise[:n], Y[:n], noise[400:])
    yield "chosen, pool", 100, chosen(X, Y, names[:0], new)
    yield "chosen, pool, names", 100, chosen(X, Y, names, new)


def calibration_error(Y: NDArray, p: NDArray) -> float:
    """The expected calibration error of all entries, in 10 bins of equal width."""
    bins = np.minimum(10 * p, 9).astype(int).ravel()
    return float(np.abs(np.bincount(bins, (p - Y).ravel())).sum() / Y.size)


def accuracy(X: NDArray, Y: NDArray, names: NDArray, seeds: range) -> Iterator[Row]:
    """Micro-F1, macro-F1 and the expected calibration error."""
    figures: dict[tuple[str, int], list] = {}
    for seed in seeds:
        pool, tags, new, truth = split(X, Y, seed)
        for method, n, (given, p) in methods(pool, tags, names, new):
            f1 = [f1_score(truth, given, average=mean) for mean in ("micro", "macro")]
            figures.setdefault((method, n), []).append([*f1, calibration_error(truth, p)])
    for (method, n), runs in figures.items():
        means = zip(("micro", "macro", "ece"), np.mean(runs, axis=0).tolist(), strict=True)
        yield {"method": method, "labels": n, **dict(means)}


def suspects(X: NDArray, Y: NDArray, names: NDArray, seeds: range) -> Iterator[Row]:
    """Of 400 rows, 20 gain a tag and 20 lose one. The share of each among the first 40 lines."""
    found = []
    for seed in seeds:
        rng, (pool, tags, _, _) = np.random.default_rng(seed), split(X, Y, seed)
        tags, rows = tags[:400], rng.permutation(np.flatnonzero(tags[:400].any(axis=1)))[:40]
        flips = [(r, rng.choice(np.flatnonzero(tags[r] == i % 2))) for i, r in enumerate(rows)]
        tags[tuple(np.transpose(flips))] ^= 1
        lines = [(line["row"], line["label"]) for line in suspect_labels(pool[:400], tags)][:40]
        found.append([flip in lines for flip in flips])
    wrong, missing = np.reshape(found, (-1, 2)).mean(axis=0).tolist()
    yield {"wrong": wrong, "missing": missing}


def evaluations(X: NDArray, Y: NDArray, names: NDArray, seeds: range) -> Iterator[Row]:
    """The coverage of 95% intervals from 200 labels, for a fit on 200 other rows."""
    pool, tags, _, _ = split(X, Y, 0)
    fitted, pool, tags = MultiLabelClassifier().fit(pool[:200], tags[:200]), pool[200:], tags[200:]
    given, covered = fitted.predict(pool), []
    hits = np.sum(given * tags, axis=0)
    by_tag = np.c_[tags.mean(axis=0), hits / given.sum(axis=0), hits / tags.sum(axis=0)]
    truth = np.append(np.all(given == tags, axis=1).mean(), by_tag)
    for seed in range(40 * len(seeds)):
        plan = plan_evaluation(fitted, pool, random_state=seed)
        report = plan.report(tags[plan.rows])
        covered.append((report["low"] <= truth + 1e-9) & (truth - 1e-9 <= report["high"]))
    rates = np.mean(covered, axis=0)[~np.isnan(truth)]
    yield {"draws": len(covered), "mean": float(rates.mean()), "worst": float(rates.min())}


def cost(X: NDArray, Y: NDArray, names: NDArray, seeds: range) -> Iterator[Row]:
    """A fit's time over that of FewShotClassifier on each row's rarest tag, or on 2 classes."""
    rng = np.random.default_rng(0)  # Past the real rows come sums of two.
    order, (a, b) = rng.permutation(len(X)), rng.integers(len(X), size=(2, 5000))
    X, Y = np.r_[X[order], (X[a] + X[b]) / 2**0.5], np.r_[Y[order], Y[a] | Y[b]]
    Y = np.c_[Y, np.roll(Y, 1, axis=0)][:, :50]
    labels = (Y / Y.sum(axis=0)).argmax(axis=1)
    for n in 100, 400, 2000, 5000:
        fits = [partial(FewShotClassifier().fit, X[:n], y[:n]) for y in (labels, labels % 2)]
        fits.append(partial(MultiLabelClassifier().fit, X[:n], Y[:n]))
        many, two, own = best_times(*fits, repeats=9)
        yield {"rows": n, "seconds": own, "to many classes": own / many, "to 2": own / two}


def memory(X: NDArray, Y: NDArray, names: NDArray, seeds: range) -> Iterator[Row]:
    """A fit of 1,000 sparse tags, 3 a row, on synthetic rows as wide as X."""
    rng = np.random.default_rng(0)
    for n_labelled, n_rows in (3000, 3000), (3000, 13_000), (100_000, 100_000):
        tags = scipy.sparse.random_array((n_rows, 1000), density=0.003, rng=rng).tocsr() > 0
        rows = tags @ rng.normal(size=(1000, X.shape[1])) + rng.normal(size=(n_rows, X.shape[1]))
        gaps = np.full((n_rows - n_labelled, 1000), -1, np.int8)
        known = scipy.sparse.vstack([tags[:n_labelled], gaps], format="csr")
        seconds, peak = time_and_peak(partial(MultiLabelClassifier().fit, np.float32(rows), known))
        yield {"rows": n_rows, "labelled": n_labelled, "seconds": seconds, "MB": peak}


SECTIONS = {
    section.__name__: section for section in (accuracy, suspects, evaluations, cost, memory)
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("files", type=Path, nargs="+", metavar="FILE")
    parser.add_argument("--sections", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    parser.add_argument("--seeds", type=int, default=8, help="how many, counted from 0")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    print(describe_machine())
    for path in args.files:
        with np.load(path) as arrays:
            data = np.float32(arrays["X"]), np.int64(arrays["Y"]), np.float32(arrays["X_names"])
        for name in args.sections:
            rows = ResultTable(SECTIONS[name](*data, range(args.seeds)))
            print(f"{path.stem}, {name}: {SECTIONS[name].__doc__}\n{rows}\n", flush=True)


if __name__ == "__main__":
    main()
