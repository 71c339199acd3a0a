"""Rows are matched by position, so a pandas index in another order is refused."""

from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from entry_points import ENTRY_POINTS, make_data
from sklearn.linear_model import LogisticRegression

from skdircol import NearestCentroidCertified, PCAPlus
from skdircol._input.indexes import check_index
from skdircol.fewshot import AbstainingClassifier
from skdircol.labeling import labeling_curve, rows_to_label
from skdircol.metrics import compare_representations
from skdircol.plotting import CollapseDisplay, ProjectionDisplay

ONLY_X = {"subspace_distance", "effective_rank", "PCAPlusPlus n_neighbors", "check_drift"}


@pytest.mark.parametrize("name", [name for name in ENTRY_POINTS if name not in ONLY_X])
def test_every_entry_point_refuses(name):
    data = make_data(0, pd.DataFrame, pd.Series)
    # The rows stay where they are, so that nothing else is wrong.
    reordered = {
        field: getattr(data, field).set_axis(data.X.index[::-1])
        for field in ("X_pos", "y", "y2", "pair_ids", "fold_ids")
    }
    with pytest.raises(ValueError, match=r"has the index of \S+ in another order"):
        ENTRY_POINTS[name](replace(data, **reordered))


def test_masks_frames_and_groups_in_another_order(labelled):
    X, y = pd.DataFrame(labelled[0]), pd.Series(labelled[1])
    mask, frames = pd.Series(X.index < 70)[::-1], {"a": X, "b": X.to_numpy(), "c": X[::-1]}
    wrapper = AbstainingClassifier(LogisticRegression(), target_error=0.3).fit(X, y)
    for call in (
        lambda: rows_to_label(X, exclude=mask),
        lambda: labeling_curve(X, y, [mask]),
        lambda: compare_representations(frames, y.to_numpy()),
        lambda: compare_representations(iter(frames.items()), y.to_numpy(), n_episodes=2),
        lambda: compare_representations({"a": X}, y.to_numpy(), groups=y[::-1]),
        lambda: CollapseDisplay.from_representations(frames, y.to_numpy()),
        lambda: ProjectionDisplay.from_estimator(PCAPlus(2).fit(X, y), X, y[::-1]),
        lambda: wrapper.score(X, y[::-1]),
    ):
        with pytest.raises(ValueError, match="in another order"):
            call()


@pytest.mark.parametrize("dtype", ["boolean", object, float])
def test_a_blank_in_a_mask_is_false(labelled, dtype):
    X, mask = labelled[0], pd.Series([True] * 70 + [None] * 70, dtype=dtype)
    assert rows_to_label(X, exclude=mask).tolist() == rows_to_label(X, exclude=range(70)).tolist()


def test_the_error_names_the_argument_and_its_advice_works(labelled):
    X, y = pd.DataFrame(labelled[0]), pd.Series(labelled[1])
    fitted = NearestCentroidCertified().fit(X, y)
    with pytest.raises(ValueError, match=r"pass sample_weight\.loc\[X\.index\]"):
        fitted.score(X, y, weights := (y + 1)[::-1])
    assert fitted.score(X, y, weights.loc[X.index]) == fitted.score(X, y, y.to_numpy() + 1)


@pytest.mark.parametrize(
    ("first", "second", "is_reordered"),
    [
        ([0, 1, 2], [2, 0, 1], True),
        (["a", 1, "b"], [1, "a", "b"], True),
        ([0, 0, 1], [0, 1, 0], True),
        (
            pd.MultiIndex.from_tuples([(0, 1), (1, 0)]),
            pd.MultiIndex.from_tuples([(1, 0), (0, 1)]),
            True,
        ),
        ([4, 3, 2, 9], [1, 2, 3, 4], True),
        ([1, 2, 3, 4], [2, 3, 4, 5], False),
        (pd.RangeIndex(4), [3, 1, 2, 4], False),
        ([2, 0, 1], [2, 0, 1], False),
        ([0, 1, 2], [7, 5, 1], False),
        ([0, 1], pd.MultiIndex.from_tuples([(1, 0), (0, 1)]), False),
    ],
)
def test_which_indexes_count_as_reordered(first, second, is_reordered):
    with pytest.raises(ValueError, match="another order") if is_reordered else nullcontext():
        check_index(X=np.zeros(3), y=pd.Series(0, first), pair_ids=pd.Series(0, second))
