"""What the check of a row's length keeps, what it stops, and what it costs.

python benchmarks/row_lengths.py [EMBEDDINGS.npz ...]
"""

import argparse
import copy
import warnings
from pathlib import Path

import numpy as np
from forecasts import labelled_sets
from numpy.typing import NDArray
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from speed import repeated
from timing import best_times, describe_machine

from skdircol import FewShotClassifier, NearestCentroidCertified
from skdircol.labeling import plan_audit
from skdircol.metrics import ResultTable

N_DRAWS = 20


def answering_all(classifier, X: NDArray):
    """Return a certified model that abstains for a row's length alone, if its scores are equal."""
    audit = plan_audit(classifier, X, coverage=1)
    return audit.certify(classifier.predict(X[audit.rows]))


def kept(name: str, X: NDArray, y: NDArray) -> dict:
    rng, constant, row = np.random.default_rng(0), DummyClassifier().fit(X, y), {"set": name}
    for n_rows in 30, 100, min(1000, len(y) // 2):
        splits = [np.split(rng.permutation(len(y)), [n_rows]) for _ in range(N_DRAWS)]
        models = [(answering_all(constant, X[held]), X[new[:2000]]) for held, new in splits]
        shares = [model.answers(new).mean() for model, new in models]
        row[f"kept from {n_rows if n_rows <= 100 else 'up to 1,000'}"] = float(np.mean(shares))
    for factor in 0.1, 0.5, 2, 10:
        shares = [model.answers(factor * new).mean() for model, new in models[:3]]
        row[f"at {factor} times"] = float(np.mean(shares))
    return row


def cost(name: str, X: NDArray, y: NDArray):
    order = np.random.default_rng(0).permutation(len(y))
    train, rest = np.split(order, [min(770, len(y) // 2)])
    for kind in FewShotClassifier, NearestCentroidCertified, LogisticRegression:
        model = answering_all(kind().fit(X[train], y[train]), X[rest])
        unchecked, row = copy.copy(model), {"set": name, "answers of": kind.__name__}
        unchecked._accepted_lengths = None
        for size, rows, n_calls in ("1 row", X[:1], 300), ("all rows", X, 3):
            calls = (
                repeated(lambda m=m, A=rows: m.answers(A), n_calls) for m in (model, unchecked)
            )
            checked, plain = best_times(*calls, repeats=15, pause=0)
            row[f"{size}, over no check"] = checked / plain
        yield row


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path)
    warnings.simplefilter("ignore")
    sets = list(labelled_sets(parser.parse_args().paths, least_rows=1))
    print(describe_machine())
    print(ResultTable(kept(*labelled) for labelled in sets), end="\n\n", flush=True)
    print(ResultTable(row for labelled in sets for row in cost(*labelled)))
