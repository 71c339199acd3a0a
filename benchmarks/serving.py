"""What a shipped classifier costs, and whether its ONNX export agrees with it, on Banking77.

    python benchmarks/serving.py FOLDER [--parts agreement one_row batch fit]

FOLDER is that of classifiers.py.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import onnxruntime
from classifiers import OURS, load, logistic, split
from numpy.typing import NDArray
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from speed import repeated
from timing import best_times, describe_machine

from skdircol import FewShotClassifier
from skdircol.export import to_onnx
from skdircol.fewshot import AbstainingClassifier
from skdircol.metrics import ResultTable


def served(fitted):
    """Return a function from rows to the outputs of the exported model."""
    exported = to_onnx(fitted, allow_training_rows=True)
    session = onnxruntime.InferenceSession(exported.SerializeToString())
    return lambda X: session.run(None, {"X": X})


def agreement(X: NDArray, y: NDArray):
    train, rest = split(y, 10, 0)
    for key, kind in OURS.items():
        for offset in 0, 1000:
            rows = X + np.float32(offset)
            model = AbstainingClassifier(FrozenEstimator(kind().fit(rows[train], y[train])))
            model.fit(rows[rest[:2000]], y[rest[:2000]])
            labels, probabilities, answers = served(model)(rows)
            expected = model.predict_proba(rows)
            gaps = np.abs(expected.max(axis=1) - model.threshold_)[answers != model.answers(rows)]
            yield {
                "10 shots": key,
                "offset": offset,
                "other labels": int(np.sum(labels != model.predict(rows))),
                "probabilities within": f"{np.abs(probabilities - expected).max():.0e}",
                "other answers": len(gaps),
                "at most this far from the threshold": f"{gaps.max(initial=0):.0e}",
            }


def one_row(X: NDArray, y: NDArray):
    for key, shots in ("centroid", 5), ("few-shot", 2), *(("few-shot", m) for m in (5, 10, 20)):
        train = split(y, shots, 0)[0]
        ours, theirs = (kind().fit(X[train], y[train]) for kind in (OURS[key], LogisticRegression))
        calls = served(ours), ours.predict, theirs.predict
        times = best_times(*(repeated(lambda f=f: f(X[:1]), 1000) for f in calls), repeats=9)
        yield {
            "one row": key,
            "shots": shots,
            "µs of LogisticRegression.predict": round(1000 * times[2]),
            "ONNX Runtime over it": times[0] / times[2],
            "predict over it": times[1] / times[2],
        }


def batch(X: NDArray, y: NDArray):
    for shots in 5, 20:
        train = split(y, shots, 0)[0]
        for whitening in False, True:
            model = FewShotClassifier(whitening=whitening).fit(X[train], y[train])
            # Whitening takes one more product, with a square matrix.
            columns = np.hstack([X[train].T, X[: whitening * X.shape[1]].T])
            coefficients = np.ascontiguousarray(X[train, :77])

            def products(columns=columns, coefficients=coefficients):
                return (X @ columns)[:, : len(coefficients)] @ coefficients

            ours, bare = best_times(lambda model=model: model.predict(X), products, repeats=15)
            yield {
                f"predict on {len(X):,} rows: shots": shots,
                "whitening": whitening,
                "ms": round(1000 * ours),
                "over its bare products": ours / bare,
            }


def fit(X: NDArray, y: NDArray):
    order = np.random.default_rng(0).permutation(len(y))
    for n_rows in 770, 1500, 3000, 13_000:
        rows = X[order[:n_rows]], y[order[:n_rows]]
        models = FewShotClassifier(), logistic(), LogisticRegression()
        ours, scaled, plain = best_times(*(lambda m=m, rows=rows: m.fit(*rows) for m in models))
        yield {
            "fit: rows": n_rows,
            "seconds": ours,
            "over standardised logistic regression": ours / scaled,
            "over LogisticRegression()": ours / plain,
        }


def main() -> None:
    parts = {f.__name__: f for f in (agreement, one_row, batch, fit)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print(describe_machine())
    for part in arguments.parts:
        rows = parts[part](*load(arguments.folder / "banking77_minilm.npz"))
        print(ResultTable(rows), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
