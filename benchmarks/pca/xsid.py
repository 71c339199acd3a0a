"""Finding a held-out sentence's translation in xSID (van der Goot et al., CC BY-SA 4.0)."""

from pathlib import Path

import numpy as np
from arguments import parse_arguments
from methods import CCA, CPCA, OURS, projection_of, untuned
from peers import contrastive_pca, ridge_cca
from projections import Projection, retrieval
from tables import beside, by_name, publish

from skdircol import PCAPlusPlus

CONTENTS = ".npz of xSID: embeddings X and X_pos of the same sentences in two languages"
N_TRAINING_PAIRS, N_COMPONENTS = 450, 32
RAW = ("raw", "raw, centred", "raw, centred by language")


def retrievals(path: Path, seed: int, *, with_peers: bool) -> dict[str, float]:
    with np.load(path) as data:
        views = np.stack([data["X"], data["X_pos"]]).astype(float)
    order = np.random.default_rng(seed).permutation(views.shape[1])
    (X, X_pos), test = np.split(views[:, order], [N_TRAINING_PAIRS], axis=1)

    def criterion(projection: Projection, _: np.ndarray, held_out: np.ndarray) -> float:
        return retrieval(*projection.of_pairs(X[held_out], X_pos[held_out]))

    identity, mean, mean_pos = np.eye(X.shape[1]), X.mean(axis=0), X_pos.mean(axis=0)
    raw = (
        Projection(identity, np.zeros_like(mean)),
        Projection(identity, (mean + mean_pos) / 2),
        Projection(identity, mean, Projection(identity, mean_pos)),
    )
    fits = dict(zip(RAW, raw, strict=True)) | untuned(X, X_pos, N_COMPONENTS)
    if with_peers:
        fits[CCA] = ridge_cca(X, X_pos, N_COMPONENTS, criterion, views_are_alike=False)
        fits[CPCA] = contrastive_pca(X, X_pos, N_COMPONENTS, criterion)
        fits["PCAPlusPlus(), any number"] = projection_of(PCAPlusPlus().fit(X, X_pos=X_pos))
    return {name: retrieval(*fit.of_pairs(*test)) for name, fit in fits.items()}


def main() -> None:
    arguments = parse_arguments(__doc__, draws=10, xsid=CONTENTS)
    draws = [retrievals(arguments.xsid, seed, with_peers=True) for seed in range(arguments.draws)]
    title = f"xSID, {N_COMPONENTS} components: translations found"
    publish(title, beside(by_name(draws), OURS), arguments.output / "pca_xsid.txt")


if __name__ == "__main__":
    main()
