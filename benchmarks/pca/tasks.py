"""Every paired data set, with the measure that its users care about. Greater is better.

The real sets are .npz files in one folder. Their sources:

- mice_protein: Higuera, Gardiner and Cios (2015). orl_faces: AT&T Laboratories Cambridge.
- kang_pbmc_thinned: the blood cells of Kang et al. (2018), each cell's counts split in two.
- eeg_erp: Begleiter's EEG data. mnist5k: MNIST by LeCun, Cortes and Burges.
- cifar10_augmented_dinov2: two augmentations of images of CIFAR-10 (Krizhevsky), through DINOv2.
- Sentence embeddings of xSID (van der Goot et al., CC BY-SA 4.0), Banking77 (PolyAI, CC BY 4.0)
  and CLINC150 (Larson et al., CC BY 3.0).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from projections import retrieval
from sklearn.datasets import load_digits
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize, scale

from skdircol import NearestCentroidCertified
from skdircol.datasets import load_digits_on_photos, make_contrastive_factors
from skdircol.fewshot import few_shot_error
from skdircol.metrics import subspace_distance

Transform = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Task:
    """Training rows, the arguments that pair them, and a number of components for those who ask."""

    X: np.ndarray
    pairing: dict[str, np.ndarray]
    n_components: int
    quality: Callable[[Transform], float]


@cache
def load(folder: Path, name: str) -> dict[str, np.ndarray]:
    with np.load(folder / f"{name}.npz") as data:
        return {k: v.astype(float) if k.startswith("X") else v for k, v in data.items()}


def mean_average_precision(Z: np.ndarray, ids: np.ndarray) -> float:
    cosines = normalize(Z) @ normalize(Z).T
    np.fill_diagonal(cosines, -2)
    hits = ids[np.argsort(-cosines, axis=1)[:, :-1]] == ids[:, None]
    precisions = np.cumsum(hits, axis=1) / np.arange(1, len(Z))
    return float(np.mean(np.sum(precisions * hits, axis=1) / hits.sum(axis=1)))


def factors(
    folder: Path, seed: int, n: int = 500, d: int = 100, fault: str = "", **options: Any
) -> Task:
    """Judged by the share of each factor's variance that the components recover on fresh rows."""
    rng = np.random.default_rng(seed)
    data = make_contrastive_factors(n + 2000, d, **options, random_state=rng)
    X, X_pos, latent = data.X[:n], data.X_pos[:n], data.latent[n:]
    if fault == "outliers":
        X[: n // 100] += rng.normal(scale=10 * X.std(), size=(n // 100, d))
    if fault == "mismatched":
        rng.shuffle(X_pos[: n // 2])

    def recovered(transform: Transform) -> float:
        Z = transform(data.X[n:])
        return LinearRegression().fit(Z[:1000], latent[:1000]).score(Z[1000:], latent[1000:])

    return Task(X, {"X_pos": X_pos}, len(data.signal), recovered)


def subspace(folder: Path, seed: int) -> Task:
    """Judged by 1 less the sine of the largest angle between the first 5 filters and the signal."""
    background = np.linspace(600, 100, 8)
    data = make_contrastive_factors(500, 50, background_variances=background, random_state=seed)

    def closeness(transform: Transform) -> float:
        filters = transform(np.eye(50)) - transform(np.zeros((1, 50)))
        return 1 - subspace_distance(filters.T[:5], data.signal)

    return Task(data.X, {"X_pos": data.X_pos}, 5, closeness)


def unrelated(folder: Path, seed: int) -> Task:
    """Nothing is shared, so the measure is 1 over the number of columns."""
    X, X_pos = np.random.default_rng(seed).normal(size=(2, 200, 40))
    return Task(X, {"X_pos": X_pos}, 1, lambda transform: 1 / transform(X).shape[1])


def digits(folder: Path, seed: int) -> Task:
    data = load_digits_on_photos(random_state=seed)
    train, test = np.split(np.random.default_rng(seed).permutation(len(data.y)), [1400])
    quality = partial(_accuracy, data.X, data.y, train, test)
    return Task(data.X[train], {"X_pos": data.X_pos[train]}, 10, quality)


def instances(folder: Path, seed: int, name: str, n_views: int | None = None) -> Task:
    """Fitted on half of the mice or people, and judged by retrieval among the others."""
    X, ids = (load(folder, name)[key] for key in ("X", "pair_ids"))
    if np.isnan(X).any():
        X = scale(np.where(np.isnan(X), np.nanmean(X, axis=0), X))
    rng = np.random.default_rng(seed)
    known = rng.permutation(np.unique(ids))[: len(set(ids)) // 2]
    train = np.concatenate(
        [np.sort(rng.permutation(np.flatnonzero(ids == i))[:n_views]) for i in known]
    )
    test = ~np.isin(ids, known)
    return Task(
        X[train],
        {"pair_ids": ids[train]},
        15,
        lambda transform: mean_average_precision(transform(X[test]), ids[test]),
    )


def cells(folder: Path, seed: int) -> Task:
    """Judged by the share of a cell's 15 nearest neighbours that had its treatment."""
    data = _cells(folder)
    X, X_pos = data["X"], data["X_pos"]

    def purity(transform: Transform) -> float:
        nearest = NearestNeighbors(n_neighbors=15).fit(transform(X)).kneighbors()[1]
        return float(np.mean(data["y"][nearest] == data["y"][:, None]))

    return Task(X, {"X_pos": X_pos}, 10, purity)


def eeg(folder: Path, seed: int) -> Task:
    """Judged by how well the first column agrees between new trials at one time point."""
    data = load(folder, "eeg_erp")
    is_new = np.isin(data["y"], np.random.default_rng(seed).permutation(np.unique(data["y"]))[:4])

    def alignment(transform: Transform) -> float:
        trials = transform(data["X"][is_new])[:, 0].reshape(-1, 256)
        return float(
            (len(trials) * trials.mean(axis=0).var() / trials.var() - 1) / (len(trials) - 1)
        )

    return Task(data["X"][~is_new], {"pair_ids": data["pair_ids"][~is_new]}, 3, alignment)


def translations(folder: Path, seed: int) -> Task:
    """Judged by the share of 249 held-out sentences that are nearest to their translation."""
    data = load(folder, "xsid_pairs")
    train, test = np.split(np.random.default_rng(seed).permutation(len(data["X"])), [450])
    return Task(
        data["X"][train],
        {"X_pos": data["X_pos"][train]},
        32,
        lambda to: retrieval(to(data["X"][test]), to(data["X_pos"][test])) / 100,
    )


def transfer(folder: Path, seed: int, name: str, n_shots: int, n_pairs: int) -> Task:
    """Fitted on pairs with no labels, and judged by nearest centroid's accuracy on other rows."""
    data = PAIRED[name](folder)
    train, test = np.split(np.random.default_rng(seed).permutation(len(data["X"])), [n_pairs])
    X, y = data.get("X_clean", data["X"][test]), data.get("y_clean", data["y"][test])
    is_common = np.bincount(y)[y] >= 10

    def accuracy(transform: Transform) -> float:
        return 1 - few_shot_error(transform(X[is_common]), y[is_common], n_shots).mean

    return Task(data["X"][train], {"X_pos": data["X_pos"][train]}, 10, accuracy)


def _digits_on_factors(folder: Path) -> dict[str, np.ndarray]:
    """Five background factors have 100 times the variance of the digits."""
    (X, y), rng = load_digits(return_X_y=True), np.random.default_rng(0)
    X, X_pos = X + rng.normal(size=(2, len(y), 5)) @ rng.normal(scale=20, size=(5, 64))
    return {"X": X, "X_pos": X_pos, "y": y}


def _cells(folder: Path) -> dict[str, np.ndarray]:
    data = load(folder, "kang_pbmc_thinned")
    return data | {view: np.log1p(1000 * normalize(data[view], "l1")) for view in ("X", "X_pos")}


PAIRED: dict[str, Callable[[Path], Any]] = {
    "augmented images": partial(load, name="cifar10_augmented_dinov2"),
    "xSID": partial(load, name="xsid_pairs"),
    "digits on photographs": lambda folder: load_digits_on_photos(),
    "digits on factors": _digits_on_factors,
    "cells": _cells,
}


def shots(folder: Path, seed: int, name: str, n_shots: int) -> Task:
    """Pairs come from a few labels, and the measure is the accuracy of their centroids."""
    data, rng = load(folder, name), np.random.default_rng(seed)
    X, y = data["X"], data["y"]
    is_test = data["split"] == "test" if "split" in data else np.arange(len(y)) % 3 == 0
    pools = [np.flatnonzero((y == label) & ~is_test) for label in np.unique(y)]
    train = np.concatenate([rng.choice(pool, n_shots, replace=False) for pool in pools])
    quality = partial(_accuracy, X, y, train, np.flatnonzero(is_test))
    return Task(X[train], {"y": y[train]}, len(pools) - 1, quality)


def _accuracy(
    X: np.ndarray, y: np.ndarray, train: np.ndarray, test: np.ndarray, transform: Transform
) -> float:
    return (
        NearestCentroidCertified(bound=None)
        .fit(transform(X[train]), y[train])
        .score(transform(X[test]), y[test])
    )


TASKS: dict[str, Callable[[Path, int], Task]] = {
    "paper's factors": factors,
    "their subspace": subspace,
    "unrelated views": unrelated,
    "overlap 0.9": partial(factors, overlap=0.9),
    "heavy tails": partial(factors, factors="heavy_tailed"),
    "weak signal": partial(factors, signal_variances=(3, 2, 1.5, 1, 0.7)),
    "90 backgrounds": partial(factors, background_variances=500 / np.arange(1, 91)),
    "40 factors, 100 pairs": partial(factors, n=100, signal_variances=np.geomspace(50, 5, 40)),
    "wide, 60 pairs": partial(factors, n=60, d=600, signal_variances=(400, 300, 200)),
    "20 pairs": partial(factors, n=20),
    "half mismatched": partial(factors, fault="mismatched"),
    "1% outliers": partial(factors, fault="outliers"),
    "digits on photographs": digits,
    "mice": partial(instances, name="mice_protein"),
    "faces": partial(instances, name="orl_faces"),
    "faces, 20 pairs": partial(instances, name="orl_faces", n_views=2),
    "cells": cells,
    "EEG": eeg,
    "xSID": translations,
    "Banking77, 5 shots": partial(shots, name="banking77_minilm", n_shots=5),
    "Banking77, 20 shots": partial(shots, name="banking77_minilm", n_shots=20),
    "CLINC75 DistilBERT, 5 shots": partial(shots, name="clinc75_distilbert", n_shots=5),
    "MNIST, 5 shots": partial(shots, name="mnist5k", n_shots=5),
}
TASKS |= {
    f"{name}, {n_pairs} pairs, {n_shots}-shot": partial(
        transfer, name=name, n_shots=n_shots, n_pairs=n_pairs
    )
    for name, n_pairs in [
        ("augmented images", 800),
        ("augmented images", 100),
        ("xSID", 450),
        ("digits on photographs", 900),
        ("digits on photographs", 200),
        ("digits on factors", 900),
        ("cells", 1000),
    ]
    for n_shots in (1, 5)
}
