"""Which tags interfere, and which representation serves them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from tagged import as_lists, first_labelled, tagged_rows

from skdircol.datasets import make_multitask_factors
from skdircol.metrics import compare_representations, task_interference

X, Y, _ = tagged_rows(200, 4)
Y[:, 1] |= Y[:, 2]
pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")


def plain_interference(X, Y):
    gaps = np.array([X[y == 1].mean(axis=0) - X[y == 0].mean(axis=0) for y in Y.T])
    lengths, spreads, r = np.linalg.norm(gaps, axis=1), Y.std(axis=0), np.abs(np.corrcoef(Y.T))
    axes, bounds = gaps / lengths[:, None], np.empty(r.shape)
    for i, j in np.ndindex(r.shape):
        along = X @ axes[i]
        within = sum(np.mean(Y[:, i] == side) * along[Y[:, i] == side].var() for side in (0, 1))
        reach = lengths[i] * spreads[i] * r[i, j] + np.sqrt(within * (1 - r[i, j] ** 2))
        bounds[i, j] = reach / (lengths[j] * spreads[j])
    return np.abs(axes @ axes.T), np.minimum(bounds, bounds.T)


def test_against_a_plain_reference(backend, small_blocks):
    result = task_interference(backend.asarray(X + 100), as_lists(first_labelled(Y, 150)))
    cosines, bounds = plain_interference(X[:150], Y[:150])
    np.testing.assert_allclose(result.cosines, cosines, 1e-8)
    np.testing.assert_allclose(result.bounds, bounds, 1e-6)
    assert result.pairs1 == result.pairs2 == list("abcd")
    assert result.imbalance == pytest.approx(0.5 - Y[:150].mean(axis=0).min())
    assert result.dependence == pytest.approx(2 * np.cov(Y[:150, 1:3].T, bias=True)[0, 1])


@given(st.integers(0, 10**6), st.integers(1, 4), st.floats(0, 1))
def test_the_bound_holds_for_any_tags(seed, n_features, noise):
    rng = np.random.default_rng(seed)
    tags = rng.normal(size=(30, 2)) @ rng.normal(size=(2, 4)) > rng.normal(size=4)
    rows = tags @ rng.normal(size=(4, n_features)) + noise * rng.normal(size=(30, n_features))
    result = task_interference(rows, tags)
    assert np.all(result.cosines <= result.bounds + 1e-6)


def test_for_balanced_independent_tags_it_is_at_most_the_published_bound():
    data = make_multitask_factors(random_state=0)
    result, pair = task_interference(data.X, data.Y), task_interference(data.X, *data.Y.T[:2])
    assert result.cosines[0, 1] == pytest.approx(pair.cosines[0, 0])
    assert 0.9 * pair.bounds[0, 0] < result.bounds[0, 1] <= pair.bounds[0, 0]


def test_a_constant_tag_has_no_axis():
    result = task_interference(scipy.sparse.csr_array(X), np.c_[Y, 0 * Y[:, 0], 0 * Y[:, 0] + 1])
    np.testing.assert_allclose(result.cosines[:4, :4], plain_interference(X, Y)[0])
    assert np.all(result.cosines[4:] == 0)
    assert np.all(np.isinf(result.bounds[4:]))
    with pytest.raises(ValueError, match="No row of y1 has a tag"):
        task_interference(X, np.full(Y.shape, -1))


@pytest.mark.parametrize("form", [as_lists, lambda Y: pd.DataFrame(Y, columns=list("abcde"))])
@pytest.mark.parametrize("container", [dict, iter])
def test_each_tag_is_a_labeling_of_the_labelled_rows(form, container):
    representations = {"few": X[:, :4], "all": X}
    known = first_labelled(np.c_[Y, np.arange(200) == 5], 170)
    options = {"n_episodes": 20, "baseline": "few"}
    with pytest.warns(UserWarning, match="the tags 'e'|If -1 is a class") as caught:
        table = compare_representations(container(representations.items()), form(known), **options)
    assert len(caught) == (1 if form is as_lists else 2)
    labelled = {name: A[:170] for name, A in representations.items()}
    by_tag = dict(zip("abcd", Y[:170].T, strict=True))
    assert list(table) == list(compare_representations(labelled, by_tag, **options))


def test_a_frame_of_other_labelings_is_still_that():
    frame = pd.DataFrame({"sign": 2 * Y[:, 0] - 1, "count": Y[:, 0] + Y[:, 1]})
    table = compare_representations({"all": X}, frame, n_episodes=5)
    assert list(table) == list(compare_representations({"all": X}, dict(frame), n_episodes=5))
    assert list(compare_representations({"all": X}, frame[["sign"]], n_episodes=5)) == [table[0]]
    dated = pl.DataFrame({"tag": Y[:, 0], "day": Y[:, 1].astype("M8[D]")})
    assert compare_representations({"all": X}, dated, n_episodes=5)["labeling"] == ["tag", "day"]
    with pytest.raises(ValueError, match="other values than 0 and 1"):
        compare_representations({"all": X}, frame.to_numpy())
