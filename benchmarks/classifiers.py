"""The two classifiers beside scikit-learn's, with defaults, on four labelled sets.

    python benchmarks/classifiers.py FOLDER [--parts accuracy calibration ...] [--draws 5]

FOLDER holds the files of `SETS`, each with X and y; CLINC150's also has X_out_of_scope.
"""

import argparse
import warnings
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.metrics import balanced_accuracy_score, log_loss, roc_auc_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, normalize
from timing import best_times

from skdircol import FewShotClassifier, NearestCentroidCertified
from skdircol.fewshot import AbstainingClassifier, suspect_labels
from skdircol.metrics import ResultTable
from skdircol.plotting import ReliabilityDisplay

SETS = ("banking77_minilm", "clinc150_minilm", "clinc75_distilbert", "mnist5k")
OURS = {"few-shot": FewShotClassifier, "centroid": NearestCentroidCertified}


@cache
def load(path: Path) -> tuple[NDArray, NDArray]:
    with np.load(path) as data:
        return data["X"].astype(np.float32), np.unique(data["y"], return_inverse=True)[1]


def split(y: NDArray, shots: int | str, seed: int) -> tuple[NDArray, NDArray]:
    """Return the shots and the other rows. "mixed" gives a third of the classes 2, the rest 20."""
    rng, n_classes = np.random.default_rng(seed), y.max() + 1
    mixed = np.where(rng.permutation(n_classes) % 3 == 0, 2, 20)
    sizes = mixed if shots == "mixed" else np.full(n_classes, shots)
    train = np.concatenate(
        [rng.permutation(np.flatnonzero(y == c))[:m] for c, m in enumerate(sizes)]
    )
    return train, rng.permutation(np.setdiff1d(np.arange(len(y)), train))


def fits(kind: type, X: NDArray, y: NDArray, shots: int, draws: int):
    """Yield for each draw of the shots a fitted classifier, and the positions of the other rows."""
    for seed in range(draws):
        train, test = split(y, shots, seed)
        yield kind().fit(X[train], y[train]), test


def logistic():
    return make_pipeline(StandardScaler(), LogisticRegression(C=0.1, class_weight="balanced"))


def peers(n_classes: int) -> dict:
    tuned = LogisticRegressionCV(Cs=[0.01, 0.1, 1], cv=2, class_weight="balanced")
    uniform = np.full(n_classes, 1 / n_classes)
    return {
        "logistic CV": make_pipeline(StandardScaler(), tuned),
        # Ledoit and Wolf's rule does not shrink at all from 2 rows a class.
        "shrunk LDA": LinearDiscriminantAnalysis("lsqr", 0.5, priors=uniform),
        "1-NN": KNeighborsClassifier(1, metric="cosine"),
    }


def accuracy(folder: Path, draws: int, with_peers: bool):
    for name in SETS:
        X, y = load(folder / f"{name}.npz")
        for shots in 2, 5, 20, "mixed":
            scores = {}
            for seed in range(draws):
                train, test = split(y, shots, seed)
                models = {key: kind() for key, kind in OURS.items()} | {"logistic": logistic()}
                for key, model in (models | (peers(y.max() + 1) if with_peers else {})).items():
                    predicted = model.fit(X[train], y[train]).predict(X[test])
                    scores.setdefault(key, []).append(
                        100 * balanced_accuracy_score(y[test], predicted)
                    )
            means = {key: float(np.mean(values)) for key, values in scores.items()}
            yield {
                "set": name,
                "shots": shots,
                **means,
                "gain": means["few-shot"] - means["logistic"],
            }


def calibration(folder: Path, draws: int, _: bool):
    for name in SETS:
        X, y = load(folder / f"{name}.npz")
        for key, kind in OURS.items():
            figures = []
            for fitted, test in fits(kind, X, y, 5, draws):
                P, sets = fitted.predict_proba(X[test]), fitted.predict_set(X[test])
                display = ReliabilityDisplay(P.max(axis=1), P.argmax(axis=1) == y[test])
                covered = sets[np.arange(len(test)), y[test]].mean()
                size = sets.sum(axis=1).mean()
                figures.append([log_loss(y[test], P), display.calibration_error_, covered, size])
            names = "log loss", "calibration error", "90% sets cover", "labels"
            means = dict(zip(names, np.mean(figures, axis=0).tolist(), strict=True))
            yield {"set": name, "5 shots": key, **means}


def coverage(fitted, X: NDArray, y: NDArray) -> float:
    """Return the coverage of 90% sets, with every class weighted equally."""
    return balanced_accuracy_score(y, np.where(fitted.predict_set(X)[np.arange(len(y)), y], y, -1))


def small_sets(folder: Path, draws: int, _: bool):
    for name in SETS:
        X, y = load(folder / f"{name}.npz")
        for key, kind in OURS.items():
            figures = []
            for fitted, test in fits(kind, X, y, 2, draws):
                size = fitted.predict_set(X[test]).sum(axis=1).mean()
                figures.append([coverage(fitted, X[test], y[test]), size])
            (covered, size), (least, _) = np.mean(figures, axis=0), np.min(figures, axis=0)
            figures = {"90% sets cover": covered, "in the worst draw": least, "labels": size}
            yield {"set": name, "2 shots": key, **figures}


def sets_by_class(folder: Path, draws: int, _: bool):
    X, y = load(folder / "banking77_minilm.npz")
    for key, kind in OURS.items():
        figures = {False: [], True: []}
        for fitted, test in fits(kind, X, y, 20, draws):
            for by_class, values in figures.items():
                sets = fitted.predict_set(X[test], by_class=by_class)
                is_covered = sets[np.arange(len(test)), y[test]]
                shares = np.sort(np.bincount(y[test], is_covered) / np.bincount(y[test]))
                values.append([shares.mean(), shares[:8].mean(), sets.sum(axis=1).mean()])
        for by_class, values in figures.items():
            names = "90% sets cover", "in the 8 worst classes", "labels"
            means = dict(zip(names, np.mean(values, axis=0).tolist(), strict=True))
            yield {"Banking77, 20 shots": key, "by_class": by_class, **means}


def copies(folder: Path, draws: int, _: bool):
    """Each of 5 shots is given three times, with noise of some share of its length."""
    for name in SETS:
        X, y = load(folder / f"{name}.npz")
        for key, kind in OURS.items():
            shares = {noise: [] for noise in (0, 1e-6, 1e-3, 1e-2, 1e-1)}
            for seed in range(draws):
                train, test = split(y, 5, seed)
                rows = np.repeat(train, 3)
                steps = normalize(np.random.default_rng(seed).normal(size=X[rows].shape))
                steps *= np.linalg.norm(X[rows], axis=1, keepdims=True)
                for noise, values in shares.items():
                    fitted = kind().fit(X[rows] + np.float32(noise * steps), y[rows])
                    values.append(coverage(fitted, X[test], y[test]))
            means = {f"{noise:g}": float(np.mean(values)) for noise, values in shares.items()}
            yield {"set": name, "90% sets cover": key, **means}


def landmarks(folder: Path, *_):
    for name in "banking77_minilm", "clinc150_minilm", "mnist5k":
        X, y = load(folder / f"{name}.npz")
        rows = np.random.default_rng(0).permutation(len(y))
        n_most = len(y) - max(1000, len(y) // 7)
        test = rows[n_most:]
        for n_rows, size in (3000, "auto"), (3010, "auto"), (n_most, "auto"), (n_most, 150):
            fitted = FewShotClassifier(n_landmarks=size).fit(X[rows[:n_rows]], y[rows[:n_rows]])
            yield {
                "set": name,
                "rows": n_rows,
                "landmarks": fitted.n_landmarks_,
                "accuracy": balanced_accuracy_score(y[test], fitted.predict(X[test])),
                "90% sets cover": coverage(fitted, X[test], y[test]),
            }


def broad_class(folder: Path, draws: int, _: bool):
    """Ten intents, with 10 shots each like the others, are merged into one."""
    X, intents = load(folder / "banking77_minilm.npz")
    for priors in "auto", "uniform":
        recalls = []
        for seed in range(draws):
            merged = np.random.default_rng(seed).choice(77, 10, replace=False)
            y, (train, test) = (
                np.where(np.isin(intents, merged), 77, intents),
                split(intents, 10, seed),
            )
            fitted = FewShotClassifier(priors=priors).fit(X[train], y[train])
            recalls.append(np.mean(fitted.predict(X[test[y[test] == 77]]) == 77))
        yield {"priors": priors, "recall of the merged class": float(np.mean(recalls))}


def out_of_scope(folder: Path, draws: int, _: bool):
    X, y = load(path := folder / "clinc150_minilm.npz")
    with np.load(path) as data:
        others = data["X_out_of_scope"].astype(np.float32)
    for key, kind in OURS.items():
        areas = []
        for seed in range(draws):
            train, test = split(y, 10, seed)
            scores = kind().fit(X[train], y[train]).score_samples(np.vstack([X[test], others]))
            areas.append(roc_auc_score(np.arange(len(scores)) < len(test), scores))
        yield {"CLINC150, 10 shots": key, "AUROC": float(np.mean(areas))}


def abstention(folder: Path, draws: int, _: bool):
    X, y = load(folder / "banking77_minilm.npz")
    for key, kind in OURS.items():
        figures = []
        for seed in range(draws):
            train, rest = split(y, 10, seed)
            fitted = FrozenEstimator(kind().fit(X[train], y[train]))
            is_wrong = fitted.predict(X) != y
            for held_out in np.split(rest[:4000], 4):
                model = AbstainingClassifier(fitted, confidence=0.9).fit(X[held_out], y[held_out])
                answers = model.answers(X[rest[4000:]])
                error = is_wrong[rest[4000:]][answers].sum() / max(answers.sum(), 1)
                figures.append([answers.mean(), error, error > 0.05])
        names = "answered", "error among them", "runs above 5%"
        means = dict(zip(names, np.mean(figures, axis=0).tolist(), strict=True))
        yield {"Banking77, 10 shots": key, **means}


def suspects(folder: Path, draws: int, _: bool):
    for name in SETS:
        X, y = load(folder / f"{name}.npz")
        shares = []
        for seed in range(draws):
            rng, train = np.random.default_rng(seed), split(y, 20, seed)[0]
            labels, flipped = y[train], rng.choice(len(train), len(train) // 20, replace=False)
            labels[flipped] += rng.integers(1, y.max() + 1, len(flipped))
            top = suspect_labels(X[train], labels % (y.max() + 1))["row"][: len(flipped)]
            shares.append(np.isin(top, flipped).mean())
        yield {"set": name, "flipped among the top 5% of suspects": float(np.mean(shares))}


def compact(folder: Path, draws: int, _):
    """What compact=True adds to the balanced accuracy, and the coverage of its 90% sets."""
    for name in SETS:
        X, y = load(folder / f"{name}.npz")
        for shots in 2, 5, 20:
            figures = []
            for full, test in fits(FewShotClassifier, X, y, shots, draws):
                train, test = np.setdiff1d(np.arange(len(y)), test), test[:3000]
                small = FewShotClassifier(compact=True).fit(X[train], y[train])
                scores = [
                    balanced_accuracy_score(y[test], m.predict(X[test])) for m in (full, small)
                ]
                covered = small.predict_set(X[test])[np.arange(len(test)), y[test]].mean()
                figures.append([100 * (scores[1] - scores[0]), covered, small.n_landmarks_])
            points, covered, size = np.mean(figures, axis=0).tolist()
            yield {
                "set": name,
                "shots": shots,
                "points": points,
                "cover": covered,
                "prototypes": size,
            }


def cost(folder: Path, *_):
    X, y = load(folder / "banking77_minilm.npz")
    rng = np.random.default_rng(0)
    rows = rng.integers(len(y), size=100_000)
    many = X[rows] + 0.01 * rng.standard_normal((len(rows), X.shape[1]), np.float32)
    calls = [lambda n=n: FewShotClassifier().fit(many[:n], y[rows[:n]]) for n in (100_000, 10_000)]
    large, small = best_times(*calls, repeats=1)
    yield {"fit": "100,000 rows, over 10,000", "seconds": large, "ratio": large / small}


def main() -> None:
    measures = accuracy, calibration, small_sets, sets_by_class, copies, landmarks, broad_class
    parts = {f.__name__: f for f in (*measures, out_of_scope, abstention, suspects, compact, cost)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--draws", type=int, default=5)
    parser.add_argument("--no-peers", action="store_true", help="logistic regression alone")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for part in arguments.parts:
        rows = parts[part](arguments.folder, arguments.draws, not arguments.no_peers)
        print(ResultTable(rows), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
