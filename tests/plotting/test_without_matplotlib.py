import subprocess
import sys

import pytest

from skdircol.plotting import (
    CollapseDisplay,
    EvaluationDisplay,
    FewShotErrorDisplay,
    LabelingCurveDisplay,
    LeadDisplay,
    SpectrumDisplay,
)


def test_the_import_does_not_load_matplotlib():
    code = "import sys, skdircol.plotting; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize(
    "draw",
    [
        SpectrumDisplay([1.0]).plot,
        # The data is not even read.
        lambda: CollapseDisplay.from_data(None, None),
        lambda: EvaluationDisplay.from_labels(None, None),
        lambda: FewShotErrorDisplay.from_data(None, None),
        lambda: LabelingCurveDisplay.from_data(None, None, None),
        lambda: LeadDisplay.from_representations(None, None, baseline=0),
    ],
)
def test_drawing_names_the_extra(monkeypatch, draw):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match="plot extra"):
        draw()
