"""The leads over a baseline, and how often their intervals miss."""

import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid

from skdircol.metrics import compare_representations

LEADS = ["lead_low", "lead", "lead_high"]
QUICK = {"n_episodes": 20}


def leads_of(row):
    return [row[name] for name in LEADS]


def test_a_baseline_only_adds_columns(labelled):
    X, y = labelled
    representations, labelings = {1: X[:, :2], 0: X[:, 2:4], 2: X}, {"fine": y, "coarse": y // 2}
    plain = compare_representations(representations, labelings, **QUICK)
    # The baseline need not come first, and its name may be 0.
    table = compare_representations(iter(representations.items()), labelings, baseline=0, **QUICK)
    for number, (row, before) in enumerate(zip(table, plain, strict=True)):
        assert {name: value for name, value in row.items() if name not in LEADS} == before
        assert row["lead"] == plain[2 + number % 2]["error"] - row["error"]
        if row["representation"] == 0:
            assert leads_of(row) == [0, 0, 0]
        else:
            assert row["lead_low"] < row["lead"] < row["lead_high"]


def test_the_intervals_of_a_table_share_its_misses(labelled):
    X, y = labelled
    two = {"a": X[:, :1], "b": X[:, 1:2]}
    labelings = {"fine": y, "coarse": y // 2}
    four = compare_representations(two | {"c": X}, labelings, baseline="a", level=0.8, **QUICK)
    alone, looser = (
        compare_representations(two, y, baseline="a", level=level, **QUICK) for level in (0.95, 0.8)
    )
    assert leads_of(four[2]) == pytest.approx(leads_of(alone[1]))
    assert looser[1]["lead_high"] < alone[1]["lead_high"]


@pytest.mark.parametrize("n_ways", [2, None])
def test_any_estimator_and_any_backend(labelled, n_ways, backend):
    X, y = labelled
    two, options = {"a": X[:, :1], "b": X[:, 1:3]}, {"baseline": "a", "n_ways": n_ways}
    options["n_episodes"] = 6
    expected = leads_of(compare_representations(two, y, **options)[1])
    on_device = {name: backend.asarray(rows) for name, rows in two.items()}
    assert leads_of(compare_representations(on_device, y, **options)[1]) == pytest.approx(expected)
    same, other = (
        leads_of(compare_representations(two, y, estimator=estimator, **options)[1])
        for estimator in (NearestCentroid(), KNeighborsClassifier(1))
    )
    assert same == pytest.approx(expected)
    assert other != pytest.approx(expected)


def noisy_encoders(rng, scales, n_classes=4, n_rows=20):
    """Encoders that see one signal, half of their noise in common."""
    y = np.repeat(np.arange(n_classes), n_rows)
    common, *own = rng.normal(size=(1 + len(scales), len(y), 8)) / 2**0.5
    return {i: s * np.eye(n_classes, 8)[y] + common + own[i] for i, s in enumerate(scales)}, y


def simulate(scales, n_classes, n_tables, **options):
    """Return the lows, leads and highs over the first encoder, with a row for each table."""
    rng, tables = np.random.default_rng(0), []
    for seed in range(n_tables):
        data = noisy_encoders(rng, scales, n_classes)
        table = compare_representations(
            *data, baseline=0, n_episodes=100, random_state=seed, **options
        )
        tables.append([leads_of(row) for row in table][1:])
    return np.moveaxis(tables, 2, 0)


@pytest.mark.simulation
@pytest.mark.filterwarnings("ignore:Several bounds")
@pytest.mark.parametrize("n_ways", [2, None])
def test_equal_encoders_rarely_have_a_winner(n_ways, n_runs):
    low, lead, high = simulate([2, 2], 4, n_runs(quick=200, long=1000), n_ways=n_ways)
    assert np.mean((low > 0) | (high < 0)) <= 0.08
    assert 0.9 < np.mean(high - low) / (2 * 1.96 * lead.std()) <= 1.6


@pytest.mark.simulation
def test_a_table_rarely_misses_when_errors_are_rare(n_runs):
    # A sample with few hard rows makes a worse encoder look both close and certain.
    low, lead, high = simulate([7] + [2.5] * 6, 2, n_runs(quick=60, long=500))
    assert np.mean(np.any((lead.mean() < low) | (high < lead.mean()), axis=1)) <= 0.08


def test_a_real_lead_is_found():
    encoders, y = noisy_encoders(np.random.default_rng(0), [2, 4, 0.5])
    table = compare_representations(encoders, y, baseline=0)
    assert table[1]["lead_low"] > 0 > table[2]["lead_high"]


def test_two_perfect_encoders_are_not_known_to_be_equal():
    encoders, y = noisy_encoders(np.random.default_rng(0), [12, 13])
    row = compare_representations(encoders, y, baseline=0, **QUICK)[1]
    assert leads_of(row) == pytest.approx([-0.012, 0, 0.012], abs=1e-4)


@pytest.mark.filterwarnings("error")
def test_an_interval_takes_one_more_row_of_each_class():
    encoders, y = noisy_encoders(np.random.default_rng(0), [5, 6], n_rows=6)
    with pytest.warns(UserWarning, match="has 6 rows.*for an interval.*are for n_shots=4"):
        table = compare_representations(encoders, y, baseline=0, **QUICK)
    assert table[1] == compare_representations(encoders, y, baseline=0, n_shots=4, **QUICK)[1]
    with pytest.raises(ValueError, match=r"An interval.*at least 3 rows a class"):
        compare_representations(encoders, [9, 9, *y[2:]], baseline=0)


@pytest.mark.parametrize("how", [dict, dict.items], ids=["dict", "pairs"])
def test_copies_give_the_table_of_their_originals(labelled, how):
    def table(X, y):
        encoders = how({"a": X, "b": X[:, :4]})
        return list(compare_representations(encoders, y, baseline="a", **QUICK))

    assert table(*(np.repeat(array, 2, axis=0) for array in labelled)) == table(*labelled)


def test_copies_that_only_a_later_representation_shows(labelled):
    X, y = (np.repeat(array, 2, axis=0) for array in labelled)
    encoders = {"noise": np.random.default_rng(0).normal(size=X.shape), "a": X}
    expected = compare_representations({"a": labelled[0]}, labelled[1], **QUICK)[0]
    assert compare_representations(encoders, y, **QUICK)[1] == expected
    with pytest.raises(ValueError, match="first representation does not"):
        compare_representations(iter(encoders.items()), y, **QUICK)


def test_bad_arguments(labelled):
    X, y = labelled
    for representations, options, message in [
        # A dict's names are checked before any matrix is read.
        ({"a": None}, {"baseline": "b"}, r"exactly one of the representations, \['a'\]; got 'b'"),
        ({"a": None}, {"baseline": X}, "must be the name"),
        (iter([("a", X)]), {"baseline": "b"}, "exactly one"),
        ([("a", X), ("a", X)], {"baseline": "a"}, "exactly one"),
        ({"a": X}, {"baseline": "a", "level": 95}, "level must be"),
        ({"a": X}, {"baseline": "a", "n_episodes": 1}, "n_episodes must be .* at least 2"),
    ]:
        with pytest.raises(ValueError, match=message):
            compare_representations(representations, y, **(QUICK | options))
