import numpy as np
import pytest

from skdircol.labeling import labeling_curve
from skdircol.plotting import LabelingCurveDisplay


def test_it_draws_each_later_batch_and_rings_those_with_a_new_class():
    display = LabelingCurveDisplay(
        n_labels=[20, 40, 60, 80], n_classes=[5, 7, 7, 8], changed=[1, 0.3, 0.1, 0.05]
    ).plot()
    assert display.line_.get_xydata().tolist() == [[40, 0.3], [60, 0.1], [80, 0.05]]
    assert display.new_classes_.get_xydata().tolist() == [[40, 0.3], [80, 0.05]]
    low, high = display.ax_.get_ylim()
    assert low == 0 < 0.3 < high < 1


def test_from_data_shows_the_table(labelled):
    batches = np.arange(30).reshape(3, 10)
    display = LabelingCurveDisplay.from_data(*labelled, batches)
    assert display.line_.get_ydata().tolist() == labeling_curve(*labelled, batches)["changed"][1:]


def test_one_batch_and_unequal_columns():
    display = LabelingCurveDisplay(n_labels=[20], n_classes=[5], changed=[1]).plot()
    assert len(display.line_.get_xdata()) == 0
    with pytest.raises(ValueError, match="one entry for each batch"):
        LabelingCurveDisplay(n_labels=[20, 40], n_classes=[5], changed=[1])
