import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

from skdircol import NearestCentroidCertified, PCAPlus, PCAPlusPlus
from skdircol.metrics import permutation_test_components
from skdircol.plotting import SpectrumDisplay

plt = pytest.importorskip("matplotlib.pyplot")


@pytest.fixture
def model(views):
    return PCAPlusPlus().fit(views.X, X_pos=views.X_pos)


def test_it_draws_the_selection(views, model, backend):
    on_device = PCAPlusPlus().fit(backend.asarray(views.X), X_pos=backend.asarray(views.X_pos))
    lines, selection = SpectrumDisplay.from_estimator(on_device).lines_, model.selection_
    assert_allclose(lines["eigenvalues"].get_ydata(), model.eigenvalues_)
    assert_array_equal(lines["eigenvalues"].get_xdata(), 1 + np.arange(model.n_components_))
    assert_allclose(lines["training"].get_ydata(), selection.training_alignment)
    assert_allclose(lines["held_out"].get_ydata(), selection.held_out_alignment)
    assert_allclose(lines["threshold"].get_ydata(), selection.threshold)
    assert_allclose(lines["cutoff"].get_ydata(), selection.cutoff)
    assert_allclose(lines["n_components"].get_xdata(), model.n_components_ + 0.5)
    assert_allclose(lines["candidates"].get_data(), [selection.truncations, selection.scores])
    for rank, score in lines["scores"].get_xydata():
        assert_allclose(score, selection.scores[selection.truncations == rank].max())
    chosen = [model.truncation_, selection.scores[selection.chosen]]
    assert_allclose(lines["chosen"].get_xydata(), [chosen])


@pytest.mark.parametrize(
    ("estimator", "panels"),
    [
        (PCAPlusPlus(2, truncation=4, shrinkage=0), ["spectrum"]),
        (PCAPlusPlus(truncation=4), ["spectrum", "alignment"]),
        (PCAPlus(), ["spectrum", "alignment"]),
    ],
)
def test_only_searches_that_were_made_get_a_panel(views, estimator, panels):
    display = SpectrumDisplay.from_estimator(estimator.fit(views.X, X_pos=views.X_pos))
    assert list(display.axes_) == panels
    assert display.figure_.axes == list(display.axes_.values())
    with pytest.raises(ValueError, match="search that this fit did not make"):
        display.plot(panels="truncation")


def test_it_draws_the_p_values(views, model):
    table = permutation_test_components(
        PCAPlusPlus(4), views.X, X_pos=views.X_pos, n_permutations=39
    )
    for given in table.sorted("alignment"), table["p_value"], pd.DataFrame(table)[::-1]:
        display = SpectrumDisplay.from_estimator(model, p_values=given, panels="p_values")
        assert_allclose(display.lines_["p_values"].get_data(), [[1, 2, 3, 4], table["p_value"]])
    assert_allclose(display.lines_["level"].get_ydata(), 0.05)
    assert list(SpectrumDisplay([1.0], p_values=[1]).plot().axes_) == ["spectrum", "p_values"]
    with pytest.raises(ValueError, match="needs p_values"):
        SpectrumDisplay.from_estimator(model, panels="p_values")
    for bad in [0.0], [1.1], [np.nan], [], 0.5:
        with pytest.raises(ValueError, match="p_values must hold"):
            SpectrumDisplay([1.0], p_values=bad)


def test_a_step_inside_a_pipeline(labelled):
    pipeline = make_pipeline(PCAPlusPlus(), NearestCentroidCertified()).fit(*labelled)
    line = SpectrumDisplay.from_estimator(pipeline).lines_["eigenvalues"]
    assert_array_equal(line.get_ydata(), pipeline[0].eigenvalues_)


def test_given_axes(model):
    figure, (left, right) = plt.subplots(1, 2)
    display = SpectrumDisplay.from_estimator(
        model, panels=["truncation", "spectrum"], ax=[left, right]
    )
    assert (display.lines_["chosen"].axes, display.lines_["eigenvalues"].axes) == (left, right)
    display.plot(right)
    assert figure.axes == [left, *display.axes_.values()]
    assert all(ax.get_position().x0 > 0.5 for ax in display.axes_.values())


def test_bad_arguments(model):
    with pytest.raises(ValueError, match="must be a PCAPlusPlus or a PCAPlus"):
        SpectrumDisplay.from_estimator(make_pipeline(PCA()))
    with pytest.raises(NotFittedError):
        SpectrumDisplay.from_estimator(PCAPlusPlus())
    with pytest.raises(ValueError, match="Each of panels must be one of"):
        SpectrumDisplay.from_estimator(model, panels="rank")
    with pytest.raises(ValueError, match="2 Axes for 3 panels"):
        SpectrumDisplay.from_estimator(model, ax=plt.subplots(2)[1])
