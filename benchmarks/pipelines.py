"""The three estimators together: searches by the scorer, and sets behind a fitted projection.

    python benchmarks/pipelines.py FOLDER [--parts searches sets] [--draws 3]

FOLDER holds the real sets, which pca/tasks.py and doc/benchmarks.rst credit.
"""

import argparse
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from forecasts import pilots
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, normalize, scale

from skdircol import (
    DirectionalCollapseScorer,
    FewShotClassifier,
    NearestCentroidCertified,
    PCAPlusPlus,
)
from skdircol.metrics import ResultTable

EMBEDDINGS = ("banking77_minilm", "clinc150_minilm", "clinc75_distilbert", "cifar100_dinov2")
LABELLED = (
    *EMBEDDINGS, "mnist5k", "atis_minilm", "cifar10_augmented_dinov2", "sms_spam_minilm",
    "tweet_emotion_minilm", "xsid_pairs", "kang_pbmc_thinned", "mice_protein", "orl_faces",
    "eeg_erp",
)  # fmt: skip
Rows = Iterator[dict[str, Any]]


def load(folder: Path, name: str) -> tuple[NDArray, NDArray]:
    with np.load(folder / f"{name}.npz") as data:
        X, y = data["X"].astype(float), np.unique(data["y"], return_inverse=True)[1]
    if name == "kang_pbmc_thinned":
        X = np.log1p(1000 * normalize(X, "l1"))
    return (scale(SimpleImputer().fit_transform(X)) if np.isnan(X).any() else X), y


def noise(X: NDArray, width: int) -> NDArray:
    return np.random.default_rng(np.frombuffer(X[0].tobytes(), np.uint32)).normal(
        size=(len(X), width)
    )


def searches(folder: Path, n_draws: int) -> Rows:
    """How much accuracy does a search lose by the scorer, against a search by accuracy?"""
    scoring = {
        "accuracy": "accuracy",
        "default": DirectionalCollapseScorer(),
        "n_shots=20": DirectionalCollapseScorer(n_shots=20),
        "debias=False": DirectionalCollapseScorer(debias=False),
    }
    for name in LABELLED:
        X, y = load(folder, name)
        most = min(X.shape[1], 384, len(X) * 3 // 4)
        widths = sorted({min(width, most) for width in (5, 20, 50, 150, 384)})
        steps = {"raw": "passthrough"}
        steps |= {f"whitened {k}": PCA(k, whiten=True, random_state=0) for k in widths}
        steps |= {f"noise {k}": FunctionTransformer(partial(noise, width=k)) for k in (20, 384)}
        pipeline = make_pipeline(PCA(), NearestCentroidCertified(bound=None))
        search = GridSearchCV(pipeline, {"pca": [*steps.values()]}, scoring=scoring, refit=False)
        results = search.fit(X, y).cv_results_
        accuracies = results["mean_test_accuracy"]
        row = {"set": name, "best accuracy": float(accuracies.max())}
        for scorer in list(scoring)[1:]:
            best = int(np.argmin(results[f"rank_test_{scorer}"]))
            row[scorer] = f"{list(steps)[best]}: {accuracies[best] - accuracies.max():+.3f}"
        yield row


def sets(folder: Path, n_draws: int) -> Rows:
    """The coverage of 90% sets and the accuracy, with and without cross-fitting."""
    for name in *EMBEDDINGS, "mnist5k", "tweet_emotion_minilm":
        X, y = load(folder, name)
        for projection in PCAPlusPlus(), DirectionalCollapseScorer():
            for n_shots in 2, 5, 20:
                draws = [_one_draw(projection, X, y, rows) for rows in pilots(y, n_draws, n_shots)]
                means = {key: float(np.mean([draw[key] for draw in draws])) for key in draws[0]}
                yield {"set": name, "step": type(projection).__name__, "shots": n_shots} | means


def _one_draw(projection: Any, X: NDArray, y: NDArray, rows: NDArray) -> dict[str, float]:
    new = np.random.default_rng(0).permutation(np.setdiff1d(np.arange(len(y)), rows))[:2000]
    cross_fitted = projection.fit_transform(X[rows], y[rows])
    plain, Z, result = projection.transform(X[rows]), projection.transform(X[new]), {}
    classifiers = {"centroid": NearestCentroidCertified(bound=None), "kernel": FewShotClassifier()}
    for name, classifier in classifiers.items():
        for how, training in ("", cross_fitted), (", plain", plain):
            fitted = clone(classifier).fit(training, y[rows])
            result[f"{name}{how}: covered"] = fitted.predict_set(Z)[
                np.arange(len(Z)), y[new]
            ].mean()
            result[f"{name}{how}: accuracy"] = fitted.score(Z, y[new])
    return result


PARTS = {"searches": searches, "sets": sets}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--draws", type=int, default=3)
    args = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    for part in args.parts:
        print(f"\n{ResultTable(PARTS[part](args.folder, args.draws))}", flush=True)


if __name__ == "__main__":
    main()
