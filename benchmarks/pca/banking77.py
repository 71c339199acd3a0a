"""Few-shot accuracy on embeddings of Banking77 (PolyAI, CC BY 4.0), with pairs from the labels."""

from pathlib import Path

import numpy as np
from arguments import parse_arguments
from methods import LDA
from peers import shrinkage_lda
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.pipeline import make_pipeline
from tables import beside, by_name, publish

from skdircol import NearestCentroidCertified, PCAPlusPlus

CONTENTS = ".npz of Banking77: embeddings X, y, and split ('train' or 'test')"
ALONE, PIPELINE = "classifier alone", "PCA++, then classifier"


def accuracies(path: Path, n_shots: int, seed: int, *, with_peers: bool) -> dict[str, float]:
    """Fit everything on shots from the training split, and score on the whole test split."""
    with np.load(path) as data:
        X, y, is_test = data["X"].astype(float), data["y"], data["split"] == "test"
    rng = np.random.default_rng(seed)
    pools = [np.flatnonzero((y == label) & ~is_test) for label in np.unique(y)]
    rows = np.concatenate([rng.choice(pool, n_shots, replace=False) for pool in pools])
    shots = X[rows], y[rows]
    models = {
        ALONE: NearestCentroidCertified().fit(*shots),
        PIPELINE: make_pipeline(PCAPlusPlus(), NearestCentroidCertified()).fit(*shots),
    }
    if with_peers:
        models[LDA] = shrinkage_lda(*shots)
        models["LDA, Ledoit-Wolf"] = LinearDiscriminantAnalysis("lsqr", "auto").fit(*shots)
    return {name: 100 * model.score(X[is_test], y[is_test]) for name, model in models.items()}


def main() -> None:
    arguments = parse_arguments(__doc__, draws=5, banking77=CONTENTS)
    for n_shots in (5, 20):
        draws = [
            accuracies(arguments.banking77, n_shots, seed, with_peers=True)
            for seed in range(arguments.draws)
        ]
        publish(
            f"Banking77, {n_shots} shots: accuracy",
            beside(by_name(draws), PIPELINE),
            arguments.output / f"pca_banking77_{n_shots}.txt",
        )


if __name__ == "__main__":
    main()
