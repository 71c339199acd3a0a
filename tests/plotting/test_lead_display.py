import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skdircol.metrics import compare_representations
from skdircol.plotting import LeadDisplay

plt = pytest.importorskip("matplotlib.pyplot")


@pytest.mark.parametrize("container", [lambda table: table, pd.DataFrame])
def test_each_interval_is_drawn_beside_its_name(labelled, container):
    X, y = labelled
    representations, labelings = {"a": X[:, :1], 7: X[:, 1:3], "c": X}, {"fine": y, "_": y // 2}
    table = compare_representations(representations, labelings, baseline=7, n_episodes=10)
    display = LeadDisplay(container(table.sorted("lead"))).plot()
    names = [label.get_text() for label in display.ax_.get_yticklabels()]
    places = set()
    for labeling, (points, _, (bars,)) in display.errorbars_.items():
        rows = {str(row["representation"]): row for row in table if row["labeling"] == labeling}
        for (lead, place), bar in zip(points.get_xydata(), bars.get_segments(), strict=True):
            row = rows[names[round(place)]]
            assert_allclose([lead, *bar[:, 0]], [row["lead"], row["lead_low"], row["lead_high"]])
            places.add(place)
    assert len(places) == 6
    assert len(display.ax_.get_legend().get_texts()) == 2
    assert "over 7 " in display.ax_.get_xlabel()
    assert display.ax_.yaxis_inverted()


def test_from_representations(labelled):
    X, y = labelled
    two, options = {"a": X[:, :1], "b": X}, {"baseline": "a", "n_episodes": 10, "level": 0.5}
    ax = plt.subplots()[1]
    display = LeadDisplay.from_representations(two, y, ax=ax, **options)
    assert display.table["lead_low"] == compare_representations(two, y, **options)["lead_low"]
    assert display.ax_ is ax
    assert ax.get_legend() is None
    with pytest.raises(ValueError, match="when it is given a baseline"):
        LeadDisplay.from_representations(two, y, baseline=None, n_episodes=2)
