"""How often the certificates miss a known risk, and by how much they exceed it.

python benchmarks/certificates.py
"""

import math

import numpy as np

from skdircol import NearestCentroidCertified
from skdircol.datasets import ClassDistribution, make_anisotropic_classes
from skdircol.fewshot import Certificate, certify_few_shot
from skdircol.metrics import ResultTable
from skdircol.testing import simulate_pairwise_error

N_RUNS, CONFIDENCE = 1000, 0.9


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


def main() -> None:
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
    main()
