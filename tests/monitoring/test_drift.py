import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from scipy import stats

from skdircol.monitoring import check_drift
from skdircol.monitoring._neighbor_test import neighbor_test

pytestmark = pytest.mark.filterwarnings("error")
MEANS = np.random.default_rng(0).normal(size=(21, 16))


def traffic(rng, n_rows):
    return MEANS[rng.integers(20, size=n_rows)] + 0.6 * rng.normal(size=(n_rows, 16))


def with_a_new_topic(rng, n_rows, n_new):
    return np.vstack([MEANS[20] + 0.6 * rng.normal(size=(n_new, 16)), traffic(rng, n_rows - n_new)])


def common_messages(rng):
    messages = traffic(rng, 400)
    rows = messages[rng.choice(400, 400, p=(chances := 1 / np.arange(1, 401)) / chances.sum())]
    return rows[:300], rows[300:]


def retries(rng):
    new = np.repeat(traffic(rng, 50), rng.choice([1, 1, 1, 20], 50), axis=0)
    return traffic(rng, 120), new + 1e-4 * rng.normal(size=new.shape)


def common_messages_and_retries(rng):
    common = MEANS[20] + 0.6 * rng.normal(size=(25, 16))
    reference, new = (np.vstack([traffic(rng, 60), rng.choice(common, 60)]) for _ in range(2))
    return reference, np.repeat(new, 4, axis=0)


def flood(rng):
    rows = rng.normal(size=(160, 5))
    return rows[:80], rows[np.r_[80:160, [159] * 100]]


def overlapping(rng):
    rows = traffic(rng, 160)
    return rows[:120], rows[100:]


NO_DRIFT = {
    "independent": lambda rng: (traffic(rng, 120), traffic(rng, 40)),
    "tiny": lambda rng: (traffic(rng, 10), traffic(rng, 12)),
    "subsampled": lambda rng: (traffic(rng, 1000), traffic(rng, 1000)),
    "common messages": common_messages,
    "retries": retries,
    "common messages and retries": common_messages_and_retries,
    "flood": flood,
    "overlapping": overlapping,
    "binary columns": lambda rng: (rng.integers(2, size=(120, 4)), rng.integers(2, size=(60, 4))),
}


@pytest.mark.simulation
@pytest.mark.parametrize("case", NO_DRIFT)
def test_false_alarms_keep_to_their_level(case, n_runs, monkeypatch):
    monkeypatch.setattr("skdircol.monitoring._neighbor_test._N_BATCHES", 1)
    if case == "subsampled":
        monkeypatch.setattr("skdircol.monitoring._drift.auto_size", lambda table: 160)
    rng, n = np.random.default_rng(1), n_runs(quick=200, long=3000)
    p_values = np.array(
        [check_drift(*NO_DRIFT[case](rng), random_state=rng).p_value for _ in range(n)]
    )
    for level in 0.05, 0.2:
        assert np.sum(p_values <= level) <= stats.binom.ppf(0.999, n, level)
    if case in ("independent", "tiny", "subsampled", "retries", "flood"):  # so the test is exact
        assert np.sum(p_values <= 0.5) >= stats.binom.ppf(0.001, n, 0.5)


@pytest.mark.parametrize("seed", range(3))
def test_against_a_plain_permutation_test(seed, monkeypatch):
    monkeypatch.setattr("skdircol.monitoring._neighbor_test._N_BATCHES", 1)
    rng = np.random.default_rng(seed)
    nearest, lengths, is_new = rng.integers(64, size=(64, 24)), rng.random(64), np.arange(64) < 19

    def ratios(is_new):
        total = 0
        for k in 3, 6, 12, 24:
            counts = is_new[nearest[:, :k]].sum(axis=1)
            drifted = stats.binom.pmf(counts, k, 0.65) + stats.binom.pmf(counts, k, 0.93)
            total += drifted / 2 / stats.binom.pmf(counts, k, 0.3)
        return total

    def statistics(is_new):
        rank_sum = abs(stats.rankdata(lengths)[is_new].sum() - 19 * 65 / 2)
        return np.sqrt(ratios(is_new))[is_new].sum(), is_new[nearest[is_new]].sum(), rank_sum

    permuted = np.random.default_rng(0).permuted(np.tile(is_new[:, None], 100), axis=0).T
    table = np.array([statistics(each) for each in [is_new, *permuted[1:]]])
    combined = [np.sum([0.7, 0.2, 0.1] / np.sum(table >= row, axis=0)) for row in table]
    p_value, evidence = neighbor_test(nearest, lengths, is_new, np.random.default_rng(0))
    assert p_value == np.mean(np.array(combined) >= combined[0])
    np.testing.assert_allclose(evidence, ratios(is_new))


def test_a_small_new_topic_is_found_and_named(backend):
    rng = np.random.default_rng(0)
    reference, new = traffic(rng, 600), with_a_new_topic(rng, 200, 12)
    drift = check_drift(backend.asarray(reference), backend.asarray(new), n_rows=10)
    assert drift.p_value < 0.01
    assert np.all(drift.rows < 12)
    assert drift.rows.shape == (10,)
    # The reference may be kept elsewhere than this week's rows.
    assert check_drift(reference, backend.asarray(new), n_rows=10).p_value == drift.p_value
    assert check_drift(backend.asarray(reference), new, n_rows=10).p_value == drift.p_value


@pytest.mark.parametrize(
    "change",
    [lambda X: X + 0.25, lambda X: 1.2 * X, lambda X: X[X[:, 0] > -0.3]],
    ids=["shift", "scale", "topics that end"],
)
def test_a_change_of_all_rows_is_found(change):
    reference, new = np.random.default_rng(0).normal(size=(2, 500, 16))
    assert check_drift(reference, change(new)).p_value < 0.01


def test_the_rows_are_positions_in_all_of_a_large_input_and_no_copies(monkeypatch):
    monkeypatch.setattr("skdircol.monitoring._drift.auto_size", lambda table: 1000)
    rng = np.random.default_rng(0)
    reference, new = traffic(rng, 3000), with_a_new_topic(rng, 1500, 150)[::-1]
    drift = check_drift(da.from_array(reference, chunks=700), np.vstack([new, new]))
    assert np.all(drift.rows % 1500 >= 1350)
    assert len(set(drift.rows % 1500)) == 20
    assert check_drift(reference[:400], reference[:50]).rows.size == 0


def test_a_new_topic_is_found_where_all_other_rows_recur():
    rng = np.random.default_rng(0)
    reference = traffic(rng, 400)
    drift = check_drift(reference, np.vstack([with_a_new_topic(rng, 40, 40), reference]))
    assert drift.p_value < 0.01
    assert np.all(drift.rows < 40)


def test_sparse_rows_of_many_columns_and_a_dense_reference():
    rng, words = np.random.default_rng(0), np.random.default_rng(1).integers(2**20, size=(11, 30))

    def texts(topics):
        columns = words[topics[:, None], rng.integers(30, size=(len(topics), 12))].ravel()
        starts = np.arange(0, len(columns) + 1, 12)
        return scipy.sparse.csr_array(
            (np.ones(len(columns)), columns, starts), (len(topics), 2**20)
        )

    reference, new = texts(np.arange(300) % 10), texts(np.arange(220) % 11)
    used = np.unique(words)
    for pair in (reference, new), (reference[:, used].toarray(), new[:, used]):
        drift = check_drift(*pair, n_rows=10)
        assert drift.p_value < 0.01
        assert np.all(drift.rows % 11 == 10)


def test_bad_input_names_its_cause(monkeypatch):
    X = traffic(np.random.default_rng(0), 100)
    frame, with_nan = pd.DataFrame(X).add_prefix("x"), np.where(np.eye(100, 16) > 0, np.nan, X)
    for reference, new, message in [
        (X, X[:5], "X_new has too few distinct rows to test: 5"),
        (np.repeat(X[:3], 30, axis=0), X, "X_reference has too few distinct rows to test: 3"),
        (X, X[:, :8], "X_new has 8 features, and X_reference has 16"),
        (frame, frame.iloc[:, ::-1], "same names in the same order"),
        (X, with_nan, "X_new contains NaN"),
        (scipy.sparse.csr_array(with_nan), X, "X_reference contains NaN"),
        (X, X[:0], "X_new has 0 sample"),
    ]:
        with pytest.raises(ValueError, match=message):
            check_drift(reference, new)
    with pytest.raises(ValueError, match="n_rows must be"):
        check_drift(X, X, n_rows=0)
    monkeypatch.setenv("SKDIRCOL_MEMORY_LIMIT", "0.1")
    wide = np.broadcast_to(np.float32(1), (5000, 3000))
    with pytest.raises(ValueError, match="Comparing 10,000 rows of 3,000 features"):
        check_drift(wide, wide)
