"""Users' names are drawn as they are written, and leave room for the plot."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib import cbook
from matplotlib.text import Text

from skdircol import NearestCentroidCertified, plotting
from skdircol.datasets import make_multitask_factors
from skdircol.plotting._canvas.axes import literal, literal_names

DATA = make_multitask_factors(96, 6, random_state=0)
X, y, y2 = DATA.X, DATA.Y[:, 0], DATA.Y[:, 1]
DISPLAYS = {
    "collapse": lambda names: plotting.CollapseDisplay.from_representations(
        dict.fromkeys(names, X), y
    ),
    "decomposition": lambda names: plotting.VarianceDecompositionDisplay.from_representations(
        dict.fromkeys(names, X), y
    ),
    "decomposition of one": lambda names: (
        plotting.VarianceDecompositionDisplay.from_representations({names[0]: X}, y)
    ),
    "interference": lambda names: plotting.TaskInterferenceDisplay.from_representations(
        dict.fromkeys(names, X), y, y2
    ),
    "leads": lambda names: plotting.LeadDisplay.from_representations(
        dict.fromkeys(names, X), y, baseline=names[0], n_episodes=2
    ),
    "evaluation": lambda names: plotting.EvaluationDisplay(
        {"metric": ["share"] * 2, "label": names, "estimate": [0, 1], "low": [0, 0], "high": [1, 1]}
    ).plot(),
    "class pairs": lambda names: plotting.ClassPairDisplay.from_estimator(
        NearestCentroidCertified().fit(X, np.array(names)[y])
    ),
    "projection": lambda names: plotting.ProjectionDisplay(X, y, class_names=names).plot(),
}
pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("kind", DISPLAYS)
def test_names_stay_text(kind):
    # As mathtext, this would fail to draw. Legends leave out labels that start with "_".
    name = "_$5 to $10, $$"
    figure = DISPLAYS[kind]([name, "plain"]).figure_
    figure.canvas.draw()
    texts = [text.get_text() for text in figure.findobj(Text)]
    assert name in [text.replace(r"\$", "$").lstrip("\u200b") for text in texts]
    assert not any(map(cbook.is_math_text, texts))


@pytest.mark.parametrize("kind", DISPLAYS)
def test_long_names_leave_room_for_the_plot(kind):
    display = DISPLAYS[kind]([f"{'a question about a delivery ' * 9}{i}" for i in range(2)])
    display.figure_.canvas.draw()
    assert min(display.ax_.get_position().size) > 0.35


def test_shortened_names_keep_both_ends_and_stay_distinct():
    assert literal("runs/encoder/epoch_10", 13) == "runs/enc…h_10"
    names = [f"aaaa{middle}zzzz" for middle in "121"]
    assert literal_names(names, 7) == ["aaaa…zz (1)", "aaaa…zz (2)", "aaaa…zz (1)"]


@pytest.mark.parametrize(
    ("setting", "expected"),
    [({"text.parse_math": False}, "$5_a"), ({"text.usetex": True}, r"\$5\_a")],
)
def test_names_follow_the_text_settings(setting, expected):
    with plt.rc_context(setting):
        assert literal("$5_a") == expected


@pytest.mark.parametrize(("names", "is_joined"), [(["layer 1", "layer 2"], True), ("ab", False)])
def test_interference_joins_only_a_sequence(names, is_joined):
    display = plotting.TaskInterferenceDisplay.from_representations(
        dict.fromkeys(names, X), y, 2 * y2 + DATA.Y[:, 2]
    )
    assert (display.line_.get_linestyle() == "-") == is_joined
    assert len(display.band_.get_paths()) == (1 if is_joined else 2)
