import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import RidgeClassifier

from skdircol import DirectionalCollapseScorer
from skdircol.plotting import ProjectionDisplay

pytest.importorskip("matplotlib")

Z = np.random.default_rng(0).normal(size=(60, 3))


def test_it_draws_the_transform(labelled, backend):
    X, y = labelled
    scorer = DirectionalCollapseScorer().fit(X, y)
    display = ProjectionDisplay.from_estimator(scorer, backend.asarray(X), y, components=(2, 0))
    assert_allclose(display.scatter_.get_offsets(), scorer.transform(X)[:, [2, 0]])
    assert (display.ax_.get_xlabel(), display.ax_.get_ylabel()) == ("Component 3", "Component 1")


@pytest.mark.parametrize("n_classes", [1, 10, 11, 20])
@pytest.mark.parametrize("style", [{}, {"cmap": "viridis"}])
def test_each_class_has_its_own_colour_and_name(n_classes, style):
    y = 7 * (np.arange(60)[::-1] % n_classes)
    names = {label: f"class {label}" for label in y.tolist()}
    display = ProjectionDisplay(Z, y, class_names=names).plot(**style)
    entries = zip(display.legend_.get_texts(), display.legend_.legend_handles, strict=True)
    colors = {text.get_text(): tuple(handle.get_color()) for text, handle in entries}
    assert len(set(colors.values())) == n_classes
    drawn = display.scatter_.to_rgba(display.scatter_.get_array())
    assert_array_equal(drawn, [colors[names[label]] for label in y])


@pytest.mark.parametrize("y", [None, np.arange(60) % 21])
def test_no_legend_without_labels_or_with_too_many(y):
    assert ProjectionDisplay(Z, y).plot().ax_.get_legend() is None


def test_sparse_projection():
    display = ProjectionDisplay(scipy.sparse.csr_array(Z)).plot()
    assert_array_equal(display.scatter_.get_offsets(), Z[:, :2])


def test_bad_arguments():
    with pytest.raises(ValueError, match="has no transform"):
        ProjectionDisplay.from_estimator(RidgeClassifier(), Z)
    with pytest.raises(ValueError, match="at least 2 components"):
        ProjectionDisplay(Z[:, :1])
    with pytest.raises(ValueError, match="inconsistent numbers of samples"):
        ProjectionDisplay(Z, [0, 1])
    with pytest.raises(ValueError, match="only 3 columns"):
        ProjectionDisplay(Z).plot(components=(0, 3))
    with pytest.raises(ValueError, match="two column numbers"):
        ProjectionDisplay(Z).plot(components=2)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "names", [["$", "$$", "_$x^$"], [f"{i} " + "long name " * 20 for i in range(3)]]
)
def test_any_names_are_text_and_leave_room(names):
    display = ProjectionDisplay(Z, np.arange(60) % 3, class_names=names).plot()
    display.figure_.canvas.draw()
    shown = [text.get_text().replace("\\$", "$").lstrip("\u200b") for text in display.legend_.texts]
    assert [text[:5] for text in shown] == [name[:5] for name in names]
    assert display.ax_.get_position().width > 0.4


def test_150_classes_stay_legible():
    rng, y = np.random.default_rng(0), np.arange(3000) % 150
    centres = rng.normal(size=(150, 2))
    points = centres[y] + 0.03 * rng.normal(size=(3000, 2))
    display = ProjectionDisplay(points, y, class_names=[f"${i}$ intent" for i in range(150)]).plot()
    display.figure_.canvas.draw()
    colors = display.scatter_.to_rgba(np.arange(150))
    nearest = np.argsort(np.linalg.norm(centres[:, None] - centres, axis=2))[:, 1:4]
    assert len(np.unique(colors, axis=0)) == 20
    assert not np.all(colors[:, None] == colors[nearest], axis=2).any()
    boxes = [text.get_window_extent() for text in display.texts_]
    assert len(boxes) >= 20
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
    for text in display.texts_:
        assert_allclose(
            text.get_position(), centres[int(text.get_text().split("\\$")[1])], atol=0.05
        )
