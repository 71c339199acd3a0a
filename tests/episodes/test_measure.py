import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import NearestCentroid

from skdircol.datasets import make_anisotropic_classes
from skdircol.fewshot import FewShotSplit, certify_few_shot, few_shot_error, forecast_error


@pytest.fixture
def pool():
    data = make_anisotropic_classes(30, 8, n_classes=4, directional_cdnv=0.1, random_state=0)
    kept = np.random.default_rng(0).permutation(120)[:95]
    return data.X[kept], data.y[kept]


@pytest.mark.parametrize("n_ways", [None, 2])
def test_equals_a_fit_for_each_episode(backend, pool, small_blocks, n_ways):
    X, y = pool
    options = {"n_ways": n_ways, "n_episodes": 30, "random_state": 1}
    errors = 1 - cross_val_score(
        NearestCentroid(), X, y, cv=FewShotSplit(3, **options), scoring="balanced_accuracy"
    )
    result = few_shot_error(backend.asarray(X), y, 3, **options)
    np.testing.assert_allclose(result.errors, errors, atol=1e-12)
    assert result.mean == pytest.approx(errors.mean())
    assert result.std_error == pytest.approx(errors.std(ddof=1) / 30**0.5)


@pytest.mark.parametrize(
    "convert", [pd.DataFrame, scipy.sparse.csr_array, lambda X: np.float32(X + 1e4)]
)
def test_other_containers(pool, convert):
    X, y = np.round(pool[0] * 256) / 256, pool[1]
    assert few_shot_error(convert(X), y, 3).mean == pytest.approx(few_shot_error(X, y, 3).mean)


def test_a_linear_probe_in_parallel(pool):
    X, y = pd.DataFrame(pool[0]), pool[1].astype(str)
    scores = cross_val_score(
        LogisticRegression(), X, y, cv=FewShotSplit(3, n_episodes=6), scoring="balanced_accuracy"
    )
    result = few_shot_error(X, y, 3, n_episodes=6, estimator=LogisticRegression(), n_jobs=2)
    np.testing.assert_allclose(result.errors, 1 - scores)


@pytest.mark.parametrize("function", [few_shot_error, certify_few_shot, forecast_error])
def test_progress(pool, function, capsys, monkeypatch):
    expected = function(*pool, 3)
    assert capsys.readouterr().err == ""
    assert function(*pool, 3, progress=True) == expected
    assert "100%" in capsys.readouterr().err
    monkeypatch.setitem(sys.modules, "tqdm.auto", None)
    with pytest.raises(ImportError, match="pip install tqdm"):
        function(*pool, 3, progress=True)


@pytest.mark.parametrize("function", [few_shot_error, certify_few_shot, forecast_error])
def test_bad_input(pool, function):
    X, y = pool
    with pytest.raises(ValueError, match=r"at least 4 rows a class.*for 9; the smallest .* has 3"):
        function(X, np.append([9] * 3, 0 * y[3:]), 3)
    with pytest.raises(ValueError, match="estimator must be a classifier"):
        function(X, y, 3, estimator="logistic")
    with pytest.warns(UserWarning, match="y has the index of X in another order"):
        function(pd.DataFrame(X), pd.Series(y)[::-1], 3)
    with pytest.raises(ValueError, match="n_shots must be"):
        function(X, y, 0)
    with pytest.raises(ValueError, match="X contains NaN"):
        function(np.vstack([X[1:], np.full(8, np.nan)]), y, 3)


@pytest.mark.parametrize("function", [few_shot_error, certify_few_shot, forecast_error])
def test_row_ids_as_labels_are_refused_at_once(function):
    y = np.arange(200_000) // 4
    with pytest.raises(ValueError, match=r"50,000 classes would take .* row ids .* n_ways"):
        function(np.zeros((len(y), 1)), y, 1)


def test_a_billion_episodes_are_refused_at_once(pool):
    with pytest.raises(ValueError, match=r"1,000,000,000 episodes .* GB.* Lower n_episodes"):
        few_shot_error(*pool, 3, n_episodes=10**9)
    with pytest.raises(ValueError, match="Lower n_episodes"):
        FewShotSplit(3, n_episodes=10**9).split(*pool)


@pytest.mark.parametrize("n_queries", [None, 3])
@pytest.mark.parametrize("n_ways", [None, 4])
@pytest.mark.parametrize("sparse", [False, True])
def test_tiles_of_unequal_classes_equal_a_fit_for_each_episode(n_ways, n_queries, sparse):
    rng = np.random.default_rng(0)
    y = rng.permutation(np.repeat(np.arange(14), [3, 4, *range(30, 41), 150]))
    X = rng.normal(size=(14, 5))[y] + rng.normal(size=(len(y), 5))
    options = {"n_ways": n_ways, "n_queries": n_queries, "n_episodes": 8}
    np.testing.assert_allclose(
        few_shot_error(scipy.sparse.csr_array(X) if sparse else X, y, 2, **options).errors,
        few_shot_error(X, y, 2, estimator=NearestCentroid(), **options).errors,
    )


@pytest.mark.parametrize("n_queries", [None, 4])
def test_stacked_tiles_on_every_backend(backend, pool, n_queries):
    X, y = np.float32(np.round(pool[0] * 256) / 256), pool[1]
    options = {"n_ways": 3, "n_queries": n_queries, "n_episodes": 20}
    np.testing.assert_allclose(
        few_shot_error(backend.asarray(X + 1e4), y, 3, **options).errors,
        few_shot_error(np.float64(X), y, 3, **options).errors,
    )


def test_capped_queries_leave_the_expected_error(pool):
    whole = few_shot_error(*pool, 3, n_episodes=2000)
    capped = few_shot_error(*pool, 3, n_episodes=2000, n_queries=2)
    np.testing.assert_allclose(capped.errors * 8, np.round(capped.errors * 8))
    assert abs(capped.mean - whole.mean) < 3 * capped.std_error
    assert few_shot_error(*pool, 3, n_episodes=2000, n_queries=10**12) == whole
    with pytest.raises(ValueError, match="n_queries must be"):
        few_shot_error(*pool, 3, n_queries=0)


def test_says_what_the_standard_error_leaves_out(pool):
    assert "100 episodes, which leaves out the sampling of the pool" in repr(
        few_shot_error(*pool, 3)
    )
