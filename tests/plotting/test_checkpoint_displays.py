import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skdircol import metrics
from skdircol.plotting import CollapseDisplay, TaskInterferenceDisplay, VarianceDecompositionDisplay

plt = pytest.importorskip("matplotlib.pyplot")

Y1, Y2 = np.arange(120) % 4, np.arange(120) // 4 % 3
NOISE = np.random.default_rng(0).normal(size=(120, 7))
SIGNAL = np.hstack([np.eye(4)[Y1], np.eye(3)[Y2]])
EPOCHS = {1: SIGNAL + 2 * NOISE, 5: SIGNAL + NOISE / 5, 40: SIGNAL + NOISE / 20}

each_display = pytest.mark.parametrize(
    ("kind", "labels", "line"),
    [
        (CollapseDisplay, [Y1], "directional_line_"),
        (VarianceDecompositionDisplay, [Y1], "axis_line_"),
        (TaskInterferenceDisplay, [Y1, Y2], "line_"),
    ],
)


@pytest.mark.parametrize("debias", [False, True])
def test_collapse_draws_the_metrics(debias):
    display = CollapseDisplay.from_representations(EPOCHS, Y1, debias=debias)
    lines = {metrics.cdnv: display.cdnv_line_, metrics.directional_cdnv: display.directional_line_}
    for metric, line in lines.items():
        assert_allclose(line.get_ydata(), [metric(X, Y1, debias=debias) for X in EPOCHS.values()])


def test_collapse_agrees_with_the_table_by_default():
    display = CollapseDisplay.from_representations(EPOCHS, Y1)
    table = metrics.compare_representations(EPOCHS, Y1, n_episodes=2)
    assert_allclose(display.cdnv, table["cdnv"])
    assert_allclose(display.directional_cdnv, table["directional_cdnv"])
    assert_allclose(CollapseDisplay.from_data(EPOCHS[1], Y1).cdnv, table["cdnv"][:1])


@pytest.mark.parametrize(
    ("names", "is_joined"),
    [
        ([1, 5, 40], True),
        (["layer 2", "layer 9", "layer 10"], True),
        (["layer 9", "layer 2", "layer 10"], False),
        (["resnet18", "vit32", "vit64"], False),
        (["pixels", "edges", "noise"], False),
    ],
)
def test_only_a_sequence_is_joined(names, is_joined):
    display = CollapseDisplay(names=names, cdnv=[3, 2, 1], directional_cdnv=[1, 1, 1]).plot()
    for line in display.cdnv_line_, display.directional_line_:
        assert line.get_linestyle() == ("-" if is_joined else "None")
        assert line.get_marker() != "None"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("n_names", [1, 3])
def test_names_stay_text_and_leave_room(n_names):
    names = ["$$ to $\\bad$", "a very long name " * 20, "b"][:n_names]
    ones = np.ones(n_names)
    display = CollapseDisplay(names=names, cdnv=ones, directional_cdnv=ones / 2).plot()
    display.figure_.canvas.draw()
    shown = display.ax_.title if n_names == 1 else display.ax_.get_xticklabels()[0]
    assert shown.get_text().replace("\\$", "$") == names[0]
    assert display.ax_.get_position().height > 0.4


def test_infinite_and_zero_cdnv_are_marked_on_the_edges():
    display = CollapseDisplay.from_representations(
        {1: 0 * NOISE, 2: EPOCHS[5], 3: SIGNAL[:, :4]}, Y1, debias=False
    )
    marked = [marker.get_xydata().tolist() for marker in display.off_axis_]
    assert marked == [[[1, 1]], [[1, 1]], [[3, 0]], [[3, 0]]]
    assert 0.01 < display.ax_.get_ylim()[0] < display.ax_.get_ylim()[1] < 10


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("value", [0, np.inf])
def test_nothing_for_a_log_axis(value):
    display = CollapseDisplay(names=["a"], cdnv=[value], directional_cdnv=[value]).plot()
    display.figure_.canvas.draw()
    assert display.ax_.get_yscale() == "linear"


def test_decomposition_draws_the_metric():
    options = {"n_pairs": 2, "random_state": 4}
    display = VarianceDecompositionDisplay.from_representations(
        EPOCHS, Y1, top_k=iter([3, 1]), **options
    )
    results = [
        metrics.variance_decomposition(X, Y1, top_k=[1, 3], **options) for X in EPOCHS.values()
    ]
    assert_allclose(display.axis_line_.get_ydata(), [one.along_axis for one in results])
    assert_allclose(display.orthogonal_line_.get_ydata(), [one.orthogonal for one in results])
    for k in 1, 3:
        assert_allclose(
            display.top_lines_[k].get_ydata(), [one.top_orthogonal[k] for one in results]
        )


def test_decomposition_keeps_its_pairs_with_a_generator():
    display = VarianceDecompositionDisplay.from_representations(
        EPOCHS, np.arange(120) % 12, n_pairs=3, random_state=np.random.default_rng(0)
    )
    assert len({tuple(result.pairs) for result in display.decompositions}) == 1


def test_interference_draws_the_metric():
    display = TaskInterferenceDisplay.from_representations(EPOCHS, Y1, Y2)
    results = [metrics.task_interference(X, Y1, Y2) for X in EPOCHS.values()]
    assert_allclose(display.line_.get_ydata(), [np.median(one.cosines) for one in results])
    assert_allclose(
        display.bound_line_.get_ydata(), [1, *(np.median(one.bounds) for one in results[1:])]
    )
    assert display.bound_line_.get_label() == "median bound, capped at 1"
    corners = display.band_.get_paths()[0].vertices
    for epoch, result in zip(EPOCHS, results, strict=True):
        quartiles = np.percentile(result.cosines, [25, 75])
        assert_allclose(np.unique(corners[corners[:, 0] == epoch, 1]), quartiles)


def test_interference_of_one_representation():
    band = TaskInterferenceDisplay.from_data(EPOCHS[5], Y1, Y2).band_
    assert np.ptp(band.get_paths()[0].vertices, axis=0).all()
    with pytest.warns(UserWarning, match="does not apply"):
        display = TaskInterferenceDisplay.from_data(EPOCHS[5], Y1 == 0, Y1 < 2)
    assert "does not apply" in display.bound_line_.get_label()
    assert display.band_ is None


@each_display
def test_numbers_are_sorted_and_strings_keep_their_order(kind, labels, line):
    by_number = kind.from_representations(reversed(EPOCHS.items()), *labels)
    by_string = kind.from_representations({str(e): EPOCHS[e] for e in (40, 5, 1)}, *labels)
    x, values = getattr(by_number, line).get_data()
    assert_array_equal(x, [1, 5, 40])
    assert_allclose(getattr(by_string, line).get_data(), [[0, 1, 2], values[::-1]])
    assert [text.get_text() for text in by_string.ax_.get_xticklabels()] == ["40", "5", "1"]


@each_display
def test_one_device_matrix_on_given_axes(kind, labels, line, backend):
    expected = getattr(kind.from_representations(EPOCHS, *labels), line).get_ydata()[1]
    figure, ax = plt.subplots()
    display = kind.from_data(backend.asarray(EPOCHS[5]), *labels, ax=ax)
    assert_allclose(getattr(display, line).get_ydata(), [expected])
    assert (getattr(display, line).axes, display.ax_, display.figure_) == (ax, ax, figure)


@each_display
@pytest.mark.parametrize(
    ("representations", "message"),
    [
        (NOISE, "For one matrix, call from_data"),
        ([NOISE, NOISE], "entry of type ndarray"),
        ({}, "at least one representation"),
        ({"a": NOISE, "b": NOISE[1:]}, r"representations\['b'\].*inconsistent numbers"),
    ],
)
def test_bad_representations(kind, labels, line, representations, message):
    with pytest.raises(ValueError, match=message):
        kind.from_representations(representations, *labels)
    assert not plt.get_fignums()


def test_results_that_do_not_match():
    with pytest.raises(ValueError, match="directional_cdnv has 1 entries for 2 names"):
        CollapseDisplay(names=[1, 2], cdnv=[1, 2], directional_cdnv=[1])
    results = [metrics.variance_decomposition(NOISE, Y1, top_k=[k]) for k in (1, 2)]
    with pytest.raises(ValueError, match="same top_k"):
        VarianceDecompositionDisplay(names=[1, 2], decompositions=results)


@pytest.mark.parametrize("representations", [EPOCHS, {"only": EPOCHS[5]}])
def test_collapse_draws_each_of_several_labelings(representations):
    labelings = {"shape": Y1, "$colour": Y2}
    display = CollapseDisplay.from_representations(iter(representations.items()), labelings)
    display.figure_.canvas.draw()
    assert list(display.lines_) == list(labelings)
    for name, y in labelings.items():
        for line, metric in zip(
            display.lines_[name], (metrics.cdnv, metrics.directional_cdnv), strict=True
        ):
            assert_allclose(line.get_ydata(), [metric(X, y) for X in representations.values()])
    assert len({line.get_color() for pair in display.lines_.values() for line in pair}) == 2
    with pytest.raises(ValueError, match="at least one labeling"):
        CollapseDisplay.from_representations(representations, {})
    with pytest.raises(ValueError, match=r"must have shape \(1, 2\)"):
        CollapseDisplay(names=["a"], cdnv=[1], directional_cdnv=[1], labelings=labelings)
