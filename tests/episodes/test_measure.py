import math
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
from skdircol.metrics import compare_representations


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
    with pytest.raises(ValueError, match="y has the index of X in another order"):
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
    assert abs(capped.mean - whole.mean) < 3 * capped.errors.std() / 2000**0.5
    assert few_shot_error(*pool, 3, n_episodes=2000, n_queries=10**12) == whole
    with pytest.raises(ValueError, match="n_queries must be"):
        few_shot_error(*pool, 3, n_queries=0)


def by_table(X, y, n_shots, **options):
    (row,) = compare_representations({"X": X}, y, n_shots=n_shots, n_episodes=100, **options)
    return row["error"], row["std_error"]


def by_function(X, y, n_shots, **options):
    result = few_shot_error(X, y, n_shots, **options)
    return result.mean, result.std_error


@pytest.mark.simulation
@pytest.mark.parametrize(
    ("measure", "n_rows", "directional_cdnv", "widest"),
    [
        (by_function, 20, 0.15, 1.4),
        (by_table, 20, 0.15, 1.4),
        # Errors are so rare that most samples show none.
        (by_function, 20, 0.03, math.inf),
        # There is no row to delete.
        (by_function, 6, 0.15, math.inf),
    ],
)
def test_the_standard_error_covers_the_true_error(
    measure, n_rows, directional_cdnv, widest, n_runs
):
    data = make_anisotropic_classes(
        5000,
        8,
        n_classes=3,
        directional_cdnv=directional_cdnv,
        nuisance_variance=0.1,
        random_state=0,
    )
    truth = few_shot_error(data.X, data.y, 5, n_episodes=3000, n_queries=50).mean
    means, std_errors = np.transpose(
        [
            measure(*data.distribution.sample(n_rows, seed), 5, n_ways=3, random_state=seed)
            for seed in range(n_runs(quick=100, long=1000))
        ]
    )
    assert np.mean(np.abs(means - truth) <= 1.96 * std_errors) >= 0.9
    assert std_errors.mean() < widest * means.std()


def test_the_standard_error_of_one_episode_and_of_no_miss(pool):
    X, y = pool
    assert few_shot_error(X, y, 3, n_episodes=1).std_error == math.inf
    perfect = few_shot_error(X + 100 * np.eye(8)[y], y, 3)
    assert (perfect.mean, perfect.std_error) == (0, pytest.approx(1 / (4 * np.bincount(y).min())))


@pytest.mark.simulation
def test_the_standard_error_covers_when_the_shots_are_most_of_a_class(n_runs):
    classes = make_anisotropic_classes(
        100, 16, n_classes=8, directional_cdnv=0.4, nuisance_variance=0.1, random_state=0
    ).distribution
    results = [
        few_shot_error(*classes.sample(30, seed), 27, n_episodes=100, random_state=seed)
        for seed in range(n_runs(quick=100, long=1000))
    ]
    means, std_errors = np.transpose([(result.mean, result.std_error) for result in results])
    assert np.mean(np.abs(means - means.mean()) <= 1.96 * std_errors) >= 0.9
