import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skdircol import NearestCentroidCertified
from skdircol.fewshot import few_shot_error, forecast_curve, forecast_error
from skdircol.plotting import FewShotErrorDisplay

pytest.importorskip("matplotlib")


@pytest.fixture
def pilot():
    """Three overlapping classes of 10 rows."""
    y = np.arange(30) % 3
    return np.random.default_rng(0).normal(size=(30, 4)) + 2 * np.eye(4)[y], y


def test_curves_are_those_of_the_public_functions(pilot):
    common = {"n_ways": 2, "random_state": 3}
    display = FewShotErrorDisplay.from_data(
        *pilot, n_shots=[40, 1, 9, 10], methods=["cantelli", "optimized"], n_episodes=20, **common
    )
    measured = [(m, few_shot_error(*pilot, m, n_episodes=20, **common).mean) for m in (1, 9)]
    assert_allclose(display.line_.get_xydata(), measured)

    corners = display.forecast_band_.get_paths()[0].vertices
    for drawn, m in zip(display.forecast_line_.get_xydata(), (9, 10, 40), strict=True):
        forecast = forecast_error(*pilot, m, **common)
        assert_allclose(drawn, (m, forecast.mean))
        assert_allclose(np.unique(corners[corners[:, 0] == m, 1]), (forecast.low, forecast.high))

    fitted = NearestCentroidCertified().fit(*pilot)
    for method in "cantelli", "optimized":
        shots = (1, 9, 10, 40, math.inf)
        *curve, limit = [(m, fitted.error_bound(m, n_ways=2, method=method)) for m in shots]
        assert_allclose(display.bound_lines_[method].get_xydata(), curve)
        assert_allclose(display.limit_lines_[method].get_ydata(), limit[1])
    assert_allclose(display.chance_line_.get_ydata(), 1 / 2)


def test_parts_can_be_left_out(pilot):
    display = FewShotErrorDisplay.from_data(*pilot, n_shots=[2, 50], methods=[], forecast=False)
    assert display.forecast_line_ is display.forecast_band_ is None
    labels = [text.get_text() for text in display.ax_.get_legend().get_texts()]
    assert labels == ["chance", "measured"]
    assert_allclose(display.chance_line_.get_ydata(), 2 / 3)


@pytest.mark.parametrize(
    ("target", "words"), [(0.33, "about {0.mean} shots ({0.low} to"), (0.001, "out of reach")]
)
def test_a_target_and_the_shots_that_reach_it(pilot, target, words):
    display = FewShotErrorDisplay.from_data(*pilot, n_shots=[2, 50], target_error=target)
    assert_allclose(display.target_line_.get_ydata(), target)
    assert display.ax_.get_ylim()[0] < target
    assert display.shots_needed == forecast_curve(*pilot).shots_needed(target)
    assert words.format(display.shots_needed) in display.target_line_.get_label()


@pytest.mark.filterwarnings("error")
def test_vacuous_bounds_do_not_stretch_the_axis():
    bounds = {
        "$$": {1: 900.0, 10: 50.0, math.inf: 20.0},
        "tight": {1: 3.0, 10: 0.1, math.inf: 0.02},
    }
    display = FewShotErrorDisplay(n_ways=2, bounds=bounds).plot()
    display.figure_.canvas.draw()
    foot, top = display.ax_.get_ylim()
    assert 0.01 < foot < 0.02 < 0.5 < top < 0.7
    assert "no better than chance" in display.bound_lines_["$$"].get_label()
    assert "chance" not in display.bound_lines_["tight"].get_label()


def test_the_conditional_bound_beside_another(pilot):
    display = FewShotErrorDisplay.from_data(
        *pilot, n_shots=[5], methods=["cantelli", "conditional"]
    )
    for method, curve in display.bounds.items():
        assert curve[5] == pytest.approx(
            NearestCentroidCertified(bound=method).fit(*pilot).error_bound(5)
        )


def test_the_proxy_is_not_called_a_bound(pilot):
    display = FewShotErrorDisplay.from_data(*pilot, n_shots=[2], methods="cdnv")
    assert "not a bound" in display.bound_lines_["cdnv"].get_label()


def test_zero_error_is_marked_and_the_band_reaches_the_foot(pilot):
    X, y = pilot
    display = FewShotErrorDisplay.from_data(X + 30 * np.eye(4)[y], y, n_shots=[1, 5, 50])
    assert [list(marker.get_xdata()) for marker in display.off_axis_] == [[1, 5], [5, 50]]
    heights, (foot, top) = (
        display.forecast_band_.get_paths()[0].vertices[:, 1],
        display.ax_.get_ylim(),
    )
    assert 0 < heights.min() == foot < heights.max() < top
    assert top > 2 / 3


def test_a_generator_gives_forecasts_on_one_curve(pilot):
    display = FewShotErrorDisplay.from_data(
        *pilot, n_shots=[1000, 1001], random_state=np.random.default_rng(0)
    )
    assert display.line_ is None
    assert_allclose(*display.forecast_line_.get_ydata(), atol=1e-5)


def test_device_input(pilot, backend):
    X, y = pilot
    on_device, on_host = (
        FewShotErrorDisplay.from_data(A, y, n_shots=[2], n_episodes=5)
        for A in (backend.asarray(X), X)
    )
    assert_array_equal(on_device.line_.get_xydata(), on_host.line_.get_xydata())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_shots": 5}, "n_shots must list shot counts"),
        ({"n_shots": []}, "n_shots must list shot counts"),
        ({"n_shots": [0, 1]}, "Each of n_shots must be an integer"),
        ({"n_ways": 4}, "more than the 3 classes"),
        ({"methods": ["best"]}, "method must be one of"),
        ({"target_error": 10}, "target_error must be"),
        ({"forecast": "yes"}, "forecast must be True or False"),
        ({"n_shots": [50], "methods": [], "forecast": False}, "nothing to draw"),
        ({"n_shots": [1], "ax": "left"}, "ax must be one matplotlib Axes"),
    ],
)
def test_bad_arguments(pilot, options, message):
    with pytest.raises(ValueError, match=message):
        FewShotErrorDisplay.from_data(*pilot, **options)


def test_the_published_bounds_are_shown_whole(pilot):
    display = FewShotErrorDisplay.from_data(
        *pilot, n_shots=[1, 5, 500], n_ways=2, methods=["optimized", "luthra2025"], forecast=False
    )
    foot, top = display.ax_.get_ylim()
    values = [value for curve in display.bounds.values() for value in curve.values()]
    assert foot < min(values) < 10 < max(values) < top
