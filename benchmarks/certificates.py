"""How often the certificates miss a known risk, and by how much they exceed it.

    python benchmarks/certificates.py [EMBEDDINGS.npz]

With a file that holds X and y, it gives the 5-shot limits from 75 rows of each class instead.
"""

import argparse
import math

import numpy as np

from skdircol import FewShotClassifier, NearestCentroidCertified
from skdircol.datasets import ClassDistribution, make_anisotropic_classes
from skdircol.fewshot import Certificate, certify_few_shot, few_shot_error
from skdircol.metrics import ResultTable
from skdircol.testing import simulate_pairwise_error

N_RUNS, CONFIDENCE = 500, 0.9


def laws() -> dict[str, ClassDistribution]:
    options = {"n_classes": 2, "n_features": 20, "directional_cdnv": 0.15, "random_state": 0}
    noises = "gaussian", "heavy_tailed", "skewed"
    smooth = {n: make_anisotropic_classes(noise=n, **options).distribution for n in noises}
    outliers = ClassDistribution([[0.0], [1.0]], [[[3.0]], [[-3.0]]], "two_point", 0.02)
    return smooth | {"rare large outliers": outliers}


def summary(law: str, kind: str, risk: float, certificates: list[Certificate]) -> dict:
    excess = np.array([certificate.upper for certificate in certificates]) - risk
    figures = risk, np.mean(excess < 0), excess.mean(), np.mean(excess <= 0.25)
    names = "risk", "missed", "mean excess", "within 0.25"
    return {"law": law, "certificate": kind, **dict(zip(names, map(float, figures), strict=True))}


def on_real_data(path: str) -> None:
    data, rng = np.load(path), np.random.default_rng(0)
    X, y = data["X"].astype(np.float32), data["y"]
    members = [np.flatnonzero(y == label) for label in np.unique(y)]
    pools = [np.concatenate([rng.permutation(rows)[:75] for rows in members]) for _ in range(5)]
    table = []
    for name, estimator in ("nearest centroid", None), ("FewShotClassifier", FewShotClassifier()):
        for n_ways, quantile in (None, None), (None, 0.5), (5, None):
            task = {"n_ways": n_ways, "estimator": estimator}
            n_episodes = 1000 if n_ways else 40
            errors = few_shot_error(X, y, 5, n_episodes=n_episodes, n_queries=50, **task).errors
            limits = [
                certify_few_shot(X[rows], y[rows], 5, quantile=quantile, **task).upper
                for rows in (pools if estimator is None else pools[:1])
            ]
            table.append(
                {
                    "classifier": name,
                    "ways": n_ways or len(members),
                    "of the": "median" if quantile else "mean",
                    "error": float(np.median(errors) if quantile else errors.mean()),
                    "95% limit": float(np.mean(limits)),
                }
            )
    print(ResultTable(table))


def on_known_risks() -> None:
    rng, rows = np.random.default_rng(0), []
    for name, law in laws().items():
        fitted = NearestCentroidCertified(bound=None).fit(law.means, [0, 1])
        pools = [law.sample(100, rng) for _ in range(N_RUNS)]
        of_model = [fitted.certify(*pool, confidence=CONFIDENCE) for pool in pools]
        of_shots = [certify_few_shot(*pool, 4, confidence=CONFIDENCE) for pool in pools]
        for kind, n_shots, certificates in ("model", math.inf, of_model), ("4-shot", 4, of_shots):
            risk = simulate_pairwise_error(law, n_shots, n_trials=10**6).sum() / 2
            rows.append(summary(name, kind, risk, certificates))
    print(f"{N_RUNS} pools of 100 rows in each of 2 classes, confidence {CONFIDENCE}")
    print(ResultTable(rows))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("embeddings", nargs="?")
    if path := parser.parse_args().embeddings:
        on_real_data(path)
    else:
        on_known_risks()
