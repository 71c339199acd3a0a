"""What the semi-supervised model costs to fit, store and serve, beside its peers.

    pip install ".[onnx]" scikit-activeml
    python benchmarks/pool_model.py banking77_minilm.npz [--parts fit choice serving classes]

The pool is 10,000 random rows of the file, with 5 labels a class. The other rows score a model.
"""

import argparse
import pickle
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from classifiers import load, split
from numpy.typing import NDArray
from serving import served
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler, normalize
from sklearn.semi_supervised import LabelSpreading
from speed import repeated
from synthetic import labelled
from timing import best_times, describe_machine

from skdircol import SemiSupervisedClassifier
from skdircol.export import to_onnx
from skdircol.labeling import rows_to_label
from skdircol.metrics import ResultTable

N_ROWS = 10_000


def fit(X: NDArray, known: NDArray, X_new: NDArray, y_new: NDArray):
    spreading = LabelSpreading(kernel="rbf", gamma=10, alpha=0.8)
    models = {
        "SemiSupervisedClassifier": SemiSupervisedClassifier(),
        "LabelSpreading": make_pipeline(StandardScaler(with_std=False), Normalizer(), spreading),
    }
    ours, theirs = (partial(model.fit, X, known) for model in models.values())
    # In turn with the peer, the product would reuse the gigabytes that it has just freed.
    own, product = best_times(ours, lambda: X @ X.T)
    times = own, *best_times(theirs, repeats=2)
    for (name, model), seconds in zip(models.items(), times, strict=True):
        yield {
            "fit": name,
            "seconds": seconds,
            "over X @ X.T": seconds / product,
            "accuracy": model.score(X_new, y_new),
            "MB as a pickle": len(pickle.dumps(model)) / 1e6,
        }


def choice(X: NDArray, known: NDArray, *_):
    from skactiveml.pool import TypiClust

    n_rows, unit_rows = int(known.max()) + 1, normalize(X - X.mean(axis=0))
    typical = TypiClust(missing_label=-1, random_state=0)
    calls = {
        "rows_to_label": partial(rows_to_label, X, known, n_rows),
        "TypiClust": partial(typical.query, unit_rows, known, batch_size=n_rows),
    }
    *times, product = best_times(*calls.values(), lambda: X @ X.T, repeats=3)
    for name, seconds in zip(calls, times, strict=True):
        yield {"one batch": name, "seconds": seconds, "over X @ X.T": seconds / product}


def serving(X: NDArray, known: NDArray, *_):
    ours = SemiSupervisedClassifier().fit(X, known)
    calls = served(ours), LogisticRegression().fit(X[known >= 0], known[known >= 0]).predict
    times = best_times(*(repeated(partial(call, X[:1]), 1000) for call in calls), repeats=9)
    yield {
        "MB as ONNX": to_onnx(ours).ByteSize() / 1e6,
        "one row, over LogisticRegression.predict": times[0] / times[1],
    }


def classes(*_):
    """Simulated rows. With 5 labels each, 2,000 classes get 5,000 more rows as their pool."""
    for n_shots in 2, 5:
        calls = {}
        for n_classes in 100, 1000, 2000:
            n_rows = max(N_ROWS, n_shots * n_classes + 5000)
            X, y, _ = labelled(n_rows, 384, n_classes, separation=0.3)
            known = np.where(np.arange(n_rows) < n_shots * n_classes, y, -1)
            calls[n_classes] = partial(SemiSupervisedClassifier().fit, X, known)
        times = best_times(*calls.values(), repeats=2)
        for n_classes, seconds in zip(calls, times, strict=True):
            yield {
                "labels a class": n_shots,
                "classes": n_classes,
                "seconds": seconds,
                "over 100 classes": seconds / times[0],
            }


def main() -> None:
    parts = {f.__name__: f for f in (fit, choice, serving, classes)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    X, y = load(arguments.file)
    pool, new = np.split(np.random.default_rng(0).permutation(len(y)), [N_ROWS])
    known = np.where(np.isin(np.arange(N_ROWS), split(y[pool], 5, 0)[0]), y[pool], -1)
    print(describe_machine())
    for part in arguments.parts:
        print(ResultTable(parts[part](X[pool], known, X[new], y[new])), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
