"""The geometry of one training run at each epoch."""

from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from skdircol import metrics
from skdircol.fewshot import few_shot_error

# Each pair makes fine classes, of which its two factors are superclasses.
HIERARCHIES = (("colour", "shape"), ("colour", "background"))


@dataclass(frozen=True)
class Track:
    """Measures by labeling, each a list over epochs. All but ``collapse`` use held-out images."""

    loss: str
    # By labeling and split; the columns are CDNV and directional CDNV.
    collapse: dict[str, dict[str, NDArray[np.float64]]]
    decompositions: dict[str, list[metrics.VarianceDecomposition]]
    interferences: dict[str, list[metrics.TaskInterference]]
    errors: dict[str, list[float]]
    # First and last epoch only. They tell a factor that is absent from one that is faint.
    probe_errors: dict[str, list[float]]


def track(path: Path) -> Track:
    """Measure the embeddings that train.py saved."""
    with np.load(path) as run:
        loss = str(run["loss"])
        factors = dict(zip(run["factors"].tolist(), run["labels"].T, strict=True))
        splits = {split: run[split].astype(np.float32) for split in ("train", "held_out")}
    fine = {f"{a} × {b}": factors[a] * (factors[b].max() + 1) + factors[b] for a, b in HIERARCHIES}
    labelings, held_out = factors | fine, splits["held_out"]
    return Track(
        loss,
        collapse={
            name: {
                split: np.array(
                    [
                        (
                            metrics.cdnv(X, y, debias=False),
                            metrics.directional_cdnv(X, y, debias=False),
                        )
                        for X in epochs
                    ]
                )
                for split, epochs in splits.items()
            }
            for name, y in labelings.items()
        },
        decompositions={
            name: [metrics.variance_decomposition(X, y) for X in held_out]
            for name, y in factors.items()
        },
        interferences={
            f"{a} / {b}": [metrics.task_interference(X, factors[a], factors[b]) for X in held_out]
            for a, b in combinations(factors, 2)
        },
        errors={
            name: [few_shot_error(X, y, 5, n_ways=2, n_episodes=500).mean for X in held_out]
            for name, y in labelings.items()
        },
        probe_errors={
            name: [_probe_error(splits["train"][i], held_out[i], y) for i in (0, -1)]
            for name, y in factors.items()
        },
    )


def _probe_error(
    train: NDArray[np.float32], held_out: NDArray[np.float32], y: NDArray[np.int64]
) -> float:
    return 1 - LinearDiscriminantAnalysis().fit(train, y).score(held_out, y)
