"""Many representations of small grey images, good and bad, fitted on other rows than they map."""

from collections.abc import Iterator
from math import isqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.ndimage import gaussian_filter
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.kernel_approximation import Nystroem
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

DINO_SIDE = 112
DINO_BLOCKS = (2, 4, 6, 8, 10, 12)

Floats = NDArray[np.floating]


def representations(
    X_fit: Floats, y_fit: NDArray[Any], X: Floats, seed: int
) -> Iterator[tuple[str, Floats]]:
    """Yield named representations of X, whose rows are square images with pixels in [0, 1]."""
    rng, side = np.random.default_rng(seed), isqrt(X.shape[1])
    images = X.reshape(-1, side, side)
    yield "pixels", X
    yield "pixels, blurred", gaussian_filter(images, 1.5, axes=(1, 2)).reshape(X.shape)
    yield "pixels, standardised", StandardScaler().fit(X_fit).transform(X)

    pca = PCA(svd_solver="full").fit(X_fit)
    scores = pca.transform(X)
    for rank in (5, 10, 30, 100):
        yield f"PCA {rank}", scores[:, :rank]
    for rank in (10, 30, 100, 300):
        yield f"whitened PCA {rank}", scores[:, :rank] / np.sqrt(pca.explained_variance_[:rank])

    for width in (30, 100, 1000):
        weights = rng.standard_normal((X.shape[1], width), dtype=np.float32)
        yield f"random ReLU {width}", np.maximum((X - pca.mean_) @ weights, 0)
    gamma = 1 / pca.explained_variance_.sum()
    kernel = Nystroem(gamma=gamma, n_components=300, random_state=seed)
    yield "RBF kernel 300", kernel.fit(X_fit).transform(X)

    lda = make_pipeline(PCA(100, svd_solver="full"), LinearDiscriminantAnalysis())
    yield "supervised LDA", lda.fit(X_fit, y_fit).transform(X)
    mlp = MLPClassifier((128,), random_state=seed).fit(X_fit, y_fit)
    yield "supervised MLP", np.maximum(X @ mlp.coefs_[0] + mlp.intercepts_[0], 0)

    # Imported late, so that a bad file is refused without the wait for torch.
    from pretrained import embed_images

    pictures = (Image.fromarray(np.uint8(np.rint(255 * image))).convert("RGB") for image in images)
    tokens = embed_images(pictures, DINO_SIDE)
    for block in DINO_BLOCKS:
        yield f"DINOv2 block {block}", tokens[block - 1]
