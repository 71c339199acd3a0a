import pickle

import numpy as np
import pandas as pd
import pytest

from skdircol import PCAPlus, PCAPlusPlus

pytestmark = pytest.mark.filterwarnings("error")
both_kinds = pytest.mark.parametrize("kind", [PCAPlusPlus, PCAPlus])
both_methods = pytest.mark.parametrize("method", ["fit", "partial_fit"])


def two_views(n=300, n_shared=2):
    rng = np.random.default_rng(0)
    return rng.normal(size=(n, 8)) * (np.arange(8) < n_shared) + rng.normal(size=(2, n, 8)) / 2


def by_ids(X, X_pos):
    return np.vstack([X, X_pos]), np.tile(np.arange(len(X)), 2)


@both_kinds
@both_methods
def test_unrelated_views(kind, method):
    X, X_pos = two_views(n_shared=0)
    with pytest.warns(UserWarning, match="No component is clearly shared") as caught:
        getattr(kind(), method)(X, X_pos=X_pos)
    assert caught[0].filename == __file__


def test_a_warning_raised_as_an_error_leaves_the_model_as_it_was():
    X, X_pos = two_views()
    model = PCAPlusPlus(2).fit(X, X_pos=X_pos)
    before = pickle.dumps(model)
    with pytest.raises(UserWarning, match="exact copy"):
        model.partial_fit(X, X_pos=X)
    assert pickle.dumps(model) == before


@both_methods
def test_more_components_than_are_shared(method):
    X, X_pos = two_views()
    getattr(PCAPlusPlus(2), method)(X, X_pos=X_pos)
    with pytest.warns(UserWarning, match="n_components=6 exceeds what the views share: only 2"):
        getattr(PCAPlusPlus(6), method)(X, X_pos=X_pos)


def test_few_pairs_warn_only_where_auto_must_count():
    X, X_pos = two_views(20) + 10 * np.linspace(-1, 1, 20)[:, None]
    with pytest.warns(UserWarning, match=r"too few independent pairs.*less than 0\.6"):
        PCAPlusPlus().fit(X, X_pos=X_pos)
    PCAPlusPlus(4).fit(X, X_pos=X_pos)
    PCAPlusPlus(scaling="signal").fit(X, X_pos=X_pos)
    PCAPlusPlus().partial_fit(X[:5], X_pos=X_pos[:5]).partial_fit(X[5:], X_pos=X_pos[5:])


@both_kinds
def test_copies_of_the_first_view(kind):
    X, X_pos = two_views()
    X_pos[:20] = X[:20]
    kind(2).fit(X, X_pos=X_pos)
    X_pos[:90] = X[:90]
    stacked, ids = by_ids(X, X_pos)
    for data, pairing in (X, {"X_pos": X_pos}), (stacked, {"pair_ids": ids}):
        with pytest.warns(UserWarning, match="30% of the pairs one view is an exact copy"):
            kind(2).fit(data, **pairing)


def test_rows_of_discrete_data_are_equal_without_being_copies():
    X, X_pos = two_views()[:, :, :3] > 0
    assert np.all(X_pos == X, axis=1).mean() > 0.25
    PCAPlusPlus().fit(X, X_pos=X_pos)


@pytest.mark.parametrize("solver", ["features", "samples", "iterative"])
def test_a_huge_column_in_float32(solver):
    X, X_pos = (two_views() * [1e6, *[1] * 7]).astype(np.float32)
    with pytest.warns(UserWarning, match=r"Column 0 of X varies 2e\+06 times.*standardise"):
        PCAPlusPlus(solver=solver).fit(X, X_pos=X_pos)


def test_a_large_column_warns_only_if_it_hides_the_others():
    X, X_pos = two_views() * [1e4, *[1] * 7]
    assert PCAPlusPlus().fit(X, X_pos=X_pos).n_components_ == 2
    for model in PCAPlusPlus(1, shrinkage=0.1), PCAPlus(1):
        with pytest.warns(UserWarning, match="different units"):
            model.fit(X, X_pos=X_pos)
    X, X_pos = two_views() * [1, 1, 1, 1, 1, 1e-9, 0, 0]
    PCAPlusPlus(2, shrinkage=1).fit(X, X_pos=X_pos)


@both_kinds
def test_a_score_on_pairs_of_another_kind(kind):
    X, ids = by_ids(*two_views())
    model = kind(2).fit(X, pair_ids=ids)
    model.score(X[:300], X_pos=X[300:])
    with pytest.warns(UserWarning, match="fitted on pairs from pair_ids.*from y.*routing"):
        model.score(X, ids % 3)


@pytest.mark.parametrize("name", ["X_pos", "fold_ids"])
def test_a_reordered_index(name):
    X, X_pos = map(pd.DataFrame, two_views())
    arguments = {"X_pos": X_pos, "fold_ids": pd.Series(np.arange(300) % 30)}
    arguments[name] = arguments[name].iloc[[1, 0, *range(2, 300)]]
    with pytest.raises(ValueError, match=f"{name} has the index of X in another order"):
        PCAPlusPlus().fit(X, **arguments)
