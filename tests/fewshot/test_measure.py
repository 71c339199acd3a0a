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


@pytest.mark.parametrize("n_ways", [None, 3])
def test_episodes(pool, n_ways):
    X, y = pool
    splitter = FewShotSplit(4, n_ways=n_ways, n_episodes=300)
    splits = list(splitter.split(X, y))
    assert len(splits) == splitter.get_n_splits() == 300
    for train, test in splits:
        classes, counts = np.unique(y[train], return_counts=True)
        assert counts.tolist() == [4] * (n_ways or 4)
        assert sorted([*train, *test]) == list(np.flatnonzero(np.isin(y, classes)))
    assert len(np.unique([train for train, _ in splits])) == len(y)
    np.testing.assert_array_equal(next(splitter.split(X, (-y).astype(str)))[0], splits[0][0])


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
    with pytest.raises(
        ValueError, match=r"needs at least 4 rows a class.*for 9; the smallest class has 3"
    ):
        function(X, np.append([9] * 3, y[3:]), 3)
    with pytest.raises(ValueError, match="n_shots must be"):
        function(X, y, 0)
    with pytest.raises(ValueError, match="X contains NaN"):
        function(np.vstack([X[1:], np.full(8, np.nan)]), y, 3)
