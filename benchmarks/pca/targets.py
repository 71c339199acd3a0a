"""Print what the defaults of PCA++ reach beside their targets, and exit with 1 on a miss.

Banking77 is by PolyAI (CC BY 4.0), and xSID by van der Goot et al. (CC BY-SA 4.0).
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import banking77
import numpy as np
import xsid
from arguments import parse_arguments
from methods import OURS, published
from simulation import BACKGROUND, SIGNAL
from tables import by_name, mean_and_error, publish

from skdircol import PCAPlusPlus
from skdircol.datasets import make_contrastive_factors
from skdircol.metrics import subspace_distance
from skdircol.theory import fixed_aspect_error

N_PAIRS = 500


class Check(NamedTuple):
    figure: str
    measured: str
    target: str
    is_met: bool


def simulation_checks(ratio: float, seeds: range) -> Iterator[Check]:
    k, limit = len(SIGNAL), fixed_aspect_error(SIGNAL.min(), ratio)
    theirs, ours, n_found = [], [], 0
    for seed in seeds:
        data = make_contrastive_factors(
            N_PAIRS,
            round(ratio * N_PAIRS),
            signal_variances=SIGNAL,
            background_variances=BACKGROUND,
            random_state=seed,
        )
        filters = published(data.X, data.X_pos, k)(k + len(BACKGROUND)).filters
        theirs.append(subspace_distance(filters, data.signal) / limit)
        filters = PCAPlusPlus(k).fit(data.X, X_pos=data.X_pos).components_
        ours.append(subspace_distance(filters, data.signal) / limit)
        n_found += PCAPlusPlus().fit(data.X, X_pos=data.X_pos).n_components_ == k
    yield Check(
        f"d/n = {ratio}: published error / limit",
        mean_and_error(theirs, ".2f"),
        "0.85 to 1.15",
        bool(abs(np.mean(theirs) - 1) <= 0.15),
    )
    yield Check(
        f"d/n = {ratio}: PCAPlusPlus({k}) error / limit",
        mean_and_error(ours, ".2f"),
        "at most 0.85",
        bool(np.mean(ours) <= 0.85),
    )
    yield Check(
        f"d/n = {ratio}: PCAPlusPlus() finds {k}",
        f"{n_found} of {len(seeds)}",
        "at least 5 of 6",
        6 * n_found >= 5 * len(seeds),
    )


def gain_check(figure: str, gains: np.ndarray, least: float) -> Check:
    is_met = bool(gains.mean() >= least)
    return Check(figure, mean_and_error(gains, "+.1f"), f"at least {least:+.1f}", is_met)


def banking77_checks(path: Path, seeds: range) -> Iterator[Check]:
    for n_shots, least in (5, -1.0), (20, 1.5):
        scores = by_name(
            [banking77.accuracies(path, n_shots, seed, with_peers=False) for seed in seeds]
        )
        gains = np.subtract(scores[banking77.PIPELINE], scores[banking77.ALONE])
        yield gain_check(f"Banking77, {n_shots} shots: points over the classifier", gains, least)


def xsid_checks(path: Path, seeds: range) -> Iterator[Check]:
    scores = by_name([xsid.retrievals(path, seed, with_peers=False) for seed in seeds])
    for raw in xsid.RAW:
        yield gain_check(f"xSID: points over {raw}", np.subtract(scores[OURS], scores[raw]), 0)


def main() -> None:
    arguments = parse_arguments(__doc__, draws=12, banking77=banking77.CONTENTS, xsid=xsid.CONTENTS)
    seeds = range(arguments.draws)
    checks = [*banking77_checks(arguments.banking77, seeds), *xsid_checks(arguments.xsid, seeds)]
    for ratio in (0.1, 0.9, 1.8):
        checks += simulation_checks(ratio, seeds)
    rows = [["figure", "measured", "target", ""]]
    rows += [[*check[:3], "met" if check.is_met else "MISSED"] for check in checks]
    publish(f"Means of {len(seeds)} draws", rows, arguments.output / "pca_targets.txt")
    sys.exit(0 if all(check.is_met for check in checks) else 1)


if __name__ == "__main__":
    main()
