"""Under the least memory limit that a call accepts, it takes no more than that limit."""

import re
import tracemalloc

import numpy as np
import pytest

from skdircol import FewShotClassifier, NearestCentroidCertified, SemiSupervisedClassifier
from skdircol.labeling import rows_to_label

rng = np.random.default_rng(0)
X, ROWS = rng.normal(size=(2000, 32)), np.arange(2000)
CALLS = {
    "exact": lambda: FewShotClassifier().fit(X[:900], ROWS[:900] % 30),
    "landmarks": lambda: FewShotClassifier(n_landmarks=400).fit(X, ROWS % 30),
    "large groups": lambda: FewShotClassifier().fit(X[:700], ROWS[:700] % 3, groups=ROWS[:700] % 2),
    "pool": lambda: SemiSupervisedClassifier().fit(
        X[:1200], np.where(ROWS < 60, ROWS % 20, -1)[:1200]
    ),
    "compact": lambda: FewShotClassifier(compact=True).fit(X, ROWS % 30),
    "pool of many classes": lambda: SemiSupervisedClassifier().fit(
        X, np.where(ROWS < 800, ROWS % 400, -1)
    ),
    "choice": lambda: rows_to_label(X, None, 5),
    "bounds": lambda: NearestCentroidCertified().fit(X, ROWS % 500).error_bound(5),
    "conditional": lambda: NearestCentroidCertified(bound="conditional").fit(X, ROWS % 100),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_call_keeps_to_the_limit_that_it_accepts(name, monkeypatch):
    limit, peak = 0.001, None
    while peak is None:
        monkeypatch.setenv("SKDIRCOL_MEMORY_LIMIT", str(limit))
        tracemalloc.start()
        try:
            CALLS[name]()
            peak = tracemalloc.get_traced_memory()[1] / 1e9
        except ValueError as refusal:
            limit = float(re.search(r"about ([\d.]+) GB", str(refusal))[1]) + 0.005
        finally:
            tracemalloc.stop()
    assert limit / 4 < peak <= limit
