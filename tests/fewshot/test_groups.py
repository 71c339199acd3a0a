"""Episodes take one row of each group, so that no query is a view of a shot."""

import numpy as np
import pytest

from skdircol.fewshot import few_shot_error, forecast_curve, forecast_error
from skdircol.metrics import compare_representations
from skdircol.plotting import FewShotErrorDisplay

pytestmark = pytest.mark.filterwarnings("error")
GROUPS = np.repeat(np.arange(40), 6)
Y = GROUPS % 2


def drawn(X, **groups):
    return FewShotErrorDisplay.from_data(X, Y, n_shots=[8], **groups).measured[8].mean


ERRORS = {
    "few_shot_error": lambda X, **k: few_shot_error(X, Y, 8, **k).mean,
    "forecast_error": lambda X, **k: forecast_error(X, Y, 8, **k).mean,
    "forecast_curve": lambda X, **k: forecast_curve(X, Y, **k).error(8).mean,
    "dict": lambda X, **k: compare_representations({"X": X}, Y, n_shots=8, **k)[0]["error"],
    "pairs": lambda X, **k: compare_representations([("X", X)], Y, n_shots=8, **k)[0]["error"],
    "display": drawn,
}


def views(noise):
    """The labels say nothing of new instances, so the true error is a half."""
    rng = np.random.default_rng(0)
    return rng.normal(size=(40, 400))[GROUPS] + noise * rng.normal(size=(240, 400))


@pytest.mark.parametrize("name", ERRORS)
def test_only_a_leak_beats_chance(name):
    error, tight, loose = ERRORS[name], views(0.2), views(1.5)
    assert error(tight) > 0.42
    assert error(loose, groups=GROUPS.astype(str)) > 0.42
    assert error(tight, groups=np.arange(240)) < 0.38


def test_all_representations_are_compared_on_the_same_rows():
    both = {"loose": views(1.5), "tight": views(0.2)}
    assert min(compare_representations(both, Y, n_shots=8)["error"]) > 0.42
    with pytest.raises(ValueError, match=r"'tight'.*Pass a dict, or groups"):
        compare_representations(iter(both.items()), Y, n_shots=8)
