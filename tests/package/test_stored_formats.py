"""Estimators stored by each released format must load whole. Never regenerate a file in stored/.

To add the file of a new format: PYTHONPATH=tests python tests/package/test_stored_formats.py
"""

import pickle
from pathlib import Path

import numpy as np
import pytest
from outcomes import JOBS, assert_same, make, readings, targets

from skdircol import PCAPlus
from skdircol._estimators import base

STORED = Path(__file__).parent / "stored"


def store_current_format():
    rng, y = np.random.default_rng(0), np.arange(48) % 3
    X, cases = rng.normal(size=(48, 3)) + 4 * np.eye(3)[y], []
    for job in JOBS:
        for method in "fit", "partial_fit":
            arguments = targets(job, X, y)
            fitted = getattr(make(job), method)(X, **arguments)
            stored, before = pickle.dumps(fitted, protocol=4), readings(fitted, X, arguments)
            after = readings(fitted.partial_fit(2 * X, **arguments), X, arguments)
            cases.append((stored, X, arguments, before, after))
    with open(STORED / f"format_{base.FORMAT_VERSION}.pickle", "xb") as file:
        pickle.dump(cases, file, protocol=4)


@pytest.mark.filterwarnings("ignore:Trying to unpickle", "ignore:X and X_pos differ")
@pytest.mark.parametrize("version", range(1, base.FORMAT_VERSION + 1))
def test_every_format_loads_whole(version):
    cases = pickle.loads((STORED / f"format_{version}.pickle").read_bytes())
    assert len(cases) >= 12
    for stored, X, arguments, before, after in cases:
        fitted = pickle.loads(stored)
        assert_same(readings(fitted, X, arguments), before)
        assert_same(readings(fitted.partial_fit(2 * X, **arguments), X, arguments), after)


def test_a_later_format_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(base, "FORMAT_VERSION", base.FORMAT_VERSION + 1)
        stored = pickle.dumps(PCAPlus())
    with pytest.raises(ValueError, match="Upgrade skdircol"):
        pickle.loads(stored)


if __name__ == "__main__":
    store_current_format()
