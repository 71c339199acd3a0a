"""Finding a rare class, drift and a rise in errors, and the cost of a million rows."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from synthetic import labelled
from tasks import Row, shuffled
from timing import time_and_peak

from skdircol import FewShotClassifier
from skdircol.fewshot import AbstainingClassifier
from skdircol.labeling import plan_evaluation, rows_to_label
from skdircol.monitoring import check_drift, check_errors

SETS = "banking77_minilm", "clinc150_minilm", "clinc75_distilbert", "cifar100_dinov2"
LEVEL = 0.05


def search(folder: Path, seeds: range) -> Iterator[Row]:
    """The share of a class that 1.25 labels for each of its rows find, in batches of 10."""
    for name in *SETS, "atis_minilm":
        X, y = (part[:6000] for part in shuffled(folder, name, 0, 0))
        rare = np.flatnonzero(np.bincount(y) < 0.025 * len(y))
        targets = np.random.default_rng(0).permutation(rare)[: 3 * len(seeds)]
        found = [[_found(X, y, c, target) for target in (c, None)] for c in targets]
        yield dict(
            zip(("set", "with a target", "without"), [name, *np.mean(found, 0)], strict=True)
        )


def _found(X: NDArray, y: NDArray, label: int, target: int | None) -> float:
    known, n_labels = np.full(len(y), -1), round(1.25 * np.sum(y == label))
    known[np.argmax(y == label)] = label
    while (n_left := n_labels - np.sum(known >= 0)) > 0:
        rows = rows_to_label(
            X, known, int(n_left if target is None else min(10, n_left)), target=target
        )
        known[rows] = y[rows]
    return float(np.mean(known[y == label] == label))


def drift(folder: Path, seeds: range) -> Iterator[Row]:
    """1,500 reference rows, and 500 new ones of which 50 are of so many unseen classes."""
    for name in *SETS, "sms_spam_minilm":
        for n_unseen in (0, 2, 5, 10) if name in SETS else (0,):
            runs = []
            for seed in range(len(seeds) * (5 if n_unseen else 25)):
                X, y = shuffled(folder, name, 0, seed)
                unseen = np.random.default_rng(seed).choice(y.max() + 1, n_unseen, replace=False)
                old, strange = (
                    np.flatnonzero(~np.isin(y, unseen)),
                    np.flatnonzero(np.isin(y, unseen)),
                )
                new = np.append(strange[:50], old[1500:])[:500]
                check = check_drift(X[old[:1500]], X[new], random_state=seed)
                runs.append([check.p_value <= LEVEL, np.isin(y[new[check.rows]], unseen).mean()])
            alarms, named = np.mean(runs, axis=0)
            yield {"set": name, "unseen": n_unseen, "alarms": alarms, "named rows are new": named}


def spot_checks(folder: Path, seeds: range) -> Iterator[Row]:
    """Alarms within 200 answered checks, after 500 at the true error rate, on Banking77."""
    X, y = shuffled(folder, "banking77_minilm", 0, 0)
    fitted = FrozenEstimator(FewShotClassifier().fit(X[:770], y[:770]))
    model = AbstainingClassifier(fitted, target_error=0.05).fit(X[770:3000], y[770:3000])
    answered = 3000 + np.flatnonzero(model.answers(X[3000:]))
    is_wrong, rng = model.predict(X[answered]) != y[answered], np.random.default_rng(0)
    for rates in [(0.05, 0.05), *((is_wrong.mean(), rate) for rate in (0.1, 0.15, 0.2))]:
        alarms = []
        for _ in range(25 * len(seeds)):
            errs = rng.random(700) < np.repeat(rates, [500, 200])
            rows = np.where(
                errs, *(rng.choice(answered[is_wrong == k], 700) for k in (True, False))
            )
            alarms.append(check_errors(model, X[rows], y[rows]).p_value <= LEVEL)
        yield {"error rate": float(rates[0]), "then": rates[1], "alarms": float(np.mean(alarms))}


def large(folder: Path, seeds: range) -> Iterator[Row]:
    """A memory map of 1,000,000 rows of 384 columns, in 10 classes."""
    with tempfile.TemporaryDirectory() as scratch:
        path, shape = Path(scratch) / "X.npy", (1_000_000, 384)
        file = np.lib.format.open_memmap(path, "w+", np.float32, shape)
        _, y, _ = labelled(*shape, 10, out=file, separation=0.3)
        X, known = np.load(path, mmap_mode="r"), np.where(np.arange(len(y)) < 150, y, -1)
        kernel, linear = (
            m.fit(X[:150], y[:150]) for m in (FewShotClassifier(), LogisticRegression())
        )
        jobs = {
            "plan_evaluation, FewShotClassifier": lambda: plan_evaluation(kernel, X),
            "plan_evaluation, LogisticRegression": lambda: plan_evaluation(linear, X),
            "check_drift": lambda: check_drift(X, X[::-1]),
            "rows_to_label with a target": lambda: rows_to_label(X, known, 10, target=y[0]),
        }
        for name, job in jobs.items():
            seconds, megabytes = time_and_peak(job)
            yield {"work": name, "seconds": seconds, "MB": megabytes}
