import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline

from skdircol import DirectionalCollapseScorer, NearestCentroidCertified
from skdircol.plotting import ClassPairDisplay

pytest.importorskip("matplotlib")


def assert_shows(display, expected):
    drawn, is_diagonal = display.im_.get_array(), np.eye(len(expected), dtype=bool)
    assert_array_equal(drawn.mask, is_diagonal)
    assert_allclose(
        drawn.compressed(), expected[np.ix_(display.order_, display.order_)][~is_diagonal]
    )


def test_bounds_and_names_of_a_pipeline(labelled):
    pipeline = make_pipeline(PCA(3), NearestCentroidCertified()).fit(*labelled)
    names = np.array(list("wxyz"))
    display = ClassPairDisplay.from_estimator(
        pipeline, n_shots=3, method="optimized", class_names=names
    )
    assert_shows(display, pipeline[-1].pairwise_error_bound(3, method="optimized"))
    for labels in display.ax_.get_xticklabels(), display.ax_.get_yticklabels():
        assert [text.get_text() for text in labels] == list(names[display.order_])
    for text in display.text_:
        column, row = text.get_position()
        assert_allclose(float(text.get_text()), display.im_.get_array()[row, column], 0.05, 0.005)
    assert len(display.text_) == 12


@pytest.mark.parametrize("kind", ["cdnv", "directional_cdnv"])
def test_spreads_of_a_scorer_on_a_device(labelled, backend, kind):
    X, y = labelled
    scorer = DirectionalCollapseScorer().fit(backend.asarray(X), y)
    expected = getattr(DirectionalCollapseScorer().fit(X, y), f"pairwise_{kind}_")
    assert_shows(ClassPairDisplay.from_estimator(scorer, kind=kind), expected)


def test_confusable_classes_sit_together():
    families = np.arange(15) % 5
    values = (families[:, None] == families) + np.random.default_rng(0).random((15, 15)) / 2
    display = ClassPairDisplay(values).plot()
    assert_shows(display, values)
    assert np.count_nonzero(np.diff(families[display.order_])) == 4
    assert_array_equal(display.plot(cluster=False).order_, np.arange(15))


def test_many_classes_are_cut_to_the_worst_pairs():
    values = np.random.default_rng(0).random((500, 500))
    values[7, 400] = values[300, 20] = 5
    display = ClassPairDisplay(values).plot(max_classes=4)
    assert sorted(display.order_) == [7, 20, 300, 400]
    assert display.ax_.get_title() == "The 4 most confusable of 500 classes"


def test_an_infinite_pair_is_black_and_leaves_the_scale_alone():
    display = ClassPairDisplay([[0, np.inf, 1], [np.inf, 0, 2], [1, 2, 0]]).plot(cluster=False)
    assert_array_equal(display.im_.to_rgba(display.im_.get_array())[0, 1], [0, 0, 0, 1])
    assert display.im_.get_clim() == (0, 2)
    assert "infinite" in display.colorbar_.ax.get_ylabel()


@pytest.mark.parametrize(
    ("estimator", "options", "message"),
    [
        (PCA(), {}, "must be a NearestCentroidCertified"),
        (NearestCentroidCertified(bound=None), {}, "centroids only"),
        (NearestCentroidCertified(bound=None), {"kind": "cdnv"}, "centroids only"),
        (NearestCentroidCertified(), {"kind": "error"}, "kind must be one of"),
        (NearestCentroidCertified(), {"kind": "cdnv", "n_shots": 5}, "are for kind='bound'"),
        (NearestCentroidCertified(), {"class_names": ["a"]}, "1 names for 4 classes"),
        (NearestCentroidCertified(), {"max_classes": 1}, "max_classes must be"),
    ],
)
def test_bad_arguments(labelled, estimator, options, message):
    with pytest.raises(ValueError, match=message):
        ClassPairDisplay.from_estimator(estimator.fit(*labelled), **options)


@pytest.mark.parametrize(
    ("values", "message"), [(np.ones((2, 3)), "square"), ([[0, np.nan], [1, 0]], "NaN")]
)
def test_bad_values(values, message):
    with pytest.raises(ValueError, match=message):
        ClassPairDisplay(values)


def test_names_stay_text_and_leave_room_for_the_map():
    names = ["$5 to $\\10", "x" * 400 + "a", "x" * 400 + "b"]
    display = ClassPairDisplay(np.ones((3, 3)), class_names=names, value_name="$\\bad$")
    figure = display.plot(cluster=False).figure_
    figure.canvas.draw()
    shown = [text.get_text() for text in display.ax_.get_yticklabels()]
    assert shown[0] == "\\$5 to \\$\\10"
    assert len(set(shown)) == 3
    assert figure.get_figwidth() < 10
    assert display.ax_.get_position().width > 0.3
