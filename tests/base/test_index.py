"""Rows are matched by position, so a pandas index in another order is refused."""

from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from entry_points import ENTRY_POINTS, make_data

from skdircol import NearestCentroidCertified
from skdircol._base.entry_point import check_index

ONLY_X = {"subspace_distance", "effective_rank", "PCAPlusPlus n_neighbors"}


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
        ([2, 0, 1], [2, 0, 1], False),
        ([0, 1, 2], [7, 5, 1], False),
        ([0, 1], pd.MultiIndex.from_tuples([(1, 0), (0, 1)]), False),
    ],
)
def test_which_indexes_count_as_reordered(first, second, is_reordered):
    with pytest.raises(ValueError, match="another order") if is_reordered else nullcontext():
        check_index(X=np.zeros(3), y=pd.Series(0, first), pair_ids=pd.Series(0, second))
