"""MNIST digits 0 and 1 over photographs, in two components.

MNIST is by LeCun, Cortes and Burges. The photographs are scikit-learn's samples, by danielbuechele
and vultilion (CC BY 2.0).
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from arguments import parse_arguments
from labelled import fit_all, held_out_accuracy
from methods import CCA, CPCA, LDA, OURS, PUBLISHED, published
from numpy.lib.stride_tricks import sliding_window_view
from peers import shrinkage_lda, tuned_on_pairs
from projections import Projection, accuracy
from sklearn.datasets import load_sample_images
from sklearn.model_selection import train_test_split
from tables import beside, by_name, publish

SIDE = 28
N_COMPONENTS = 2
# As in `load_digits_on_photos`: the background holds most of the variance.
DIGIT_BRIGHTNESS = 0.25
TRUNCATIONS = (2, 5, 10, 15, 20, 30, 50, 100, 200)
PANELS = ("PCA", "PCA+", PUBLISHED, OURS, CCA, CPCA)


def two_views(digits: np.ndarray, seed: int) -> np.ndarray:
    grey = np.mean(load_sample_images().images, axis=-1) / 255
    crops = sliding_window_view(grey, (SIDE, SIDE), axis=(1, 2))
    places = np.random.default_rng(seed).integers(crops.shape[:3], size=(2, len(digits), 3))
    backgrounds = crops[tuple(np.moveaxis(places, -1, 0))].reshape(2, len(digits), -1)
    return DIGIT_BRIGHTNESS * digits / 255 + backgrounds


def fit_with_published(X: np.ndarray, X_pos: np.ndarray, y: np.ndarray) -> dict[str, Projection]:
    # Real backgrounds have no true rank, so the published truncation is tuned too.
    theirs = tuned_on_pairs(
        lambda rows: published(X[rows], X_pos[rows], N_COMPONENTS),
        TRUNCATIONS,
        X,
        X_pos,
        held_out_accuracy(X, y),
    )
    return fit_all(X, X_pos, y, N_COMPONENTS) | {PUBLISHED: theirs}


def draw(
    fits: dict[str, Projection], scores: dict[str, float], X: np.ndarray, y: np.ndarray, path: Path
) -> None:
    layout = [["rows"] * 3, list(PANELS[:3]), list(PANELS[3:])]
    figure, panels = plt.subplot_mosaic(
        layout, figsize=(8, 6), height_ratios=[1, 4, 4], layout="constrained"
    )
    panels["rows"].imshow(np.hstack(X[:12].reshape(-1, SIDE, SIDE)), cmap="gray")
    panels["rows"].set_title("Held-out images")
    for name in PANELS:
        for digit in (0, 1):
            panels[name].plot(*fits[name](X[y == digit]).T, ".", markersize=3, label=str(digit))
        panels[name].set_title(f"{name}: {scores[name]:.1f}%")
    for axes in panels.values():
        axes.set(xticks=[], yticks=[])
    panels[PANELS[0]].legend(title="digit", markerscale=3)
    figure.savefig(path, dpi=100)


def main() -> None:
    arguments = parse_arguments(__doc__, draws=3, mnist=".npz of X (n × 784, 0 to 255) and y")
    with np.load(arguments.mnist) as data:
        digits, y = data["X"][data["y"] < 2], data["y"][data["y"] < 2]
    draws = []
    for seed in range(arguments.draws):
        X, X_pos = two_views(digits, seed)
        train, test = train_test_split(
            np.arange(len(y)), test_size=0.5, stratify=y, random_state=seed
        )
        fits = fit_with_published(X[train], X_pos[train], y[train])
        scores = {name: accuracy(fit(X), y, train, test) for name, fit in fits.items()}
        scores[LDA] = 100 * shrinkage_lda(X[train], y[train]).score(X[test], y[test])
        draws.append(scores)
        if seed == 0:
            draw(fits, scores, X[test], y[test], arguments.output / "pca_mnist.png")
    title = "MNIST 0 and 1 over photographs: held-out accuracy"
    publish(title, beside(by_name(draws), OURS), arguments.output / "pca_mnist.txt")


if __name__ == "__main__":
    main()
