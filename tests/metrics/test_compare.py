import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from skdircol import DirectionalCollapseScorer, NearestCentroidCertified
from skdircol.fewshot import few_shot_error
from skdircol.metrics import ResultTable, compare_representations, most_confusable_pairs


@pytest.mark.parametrize("several", [dict, pd.DataFrame])
def test_the_table_holds_what_the_functions_give(labelled, several):
    X, y = labelled
    representations, labelings = {"all": X, "some": X[:, :3]}, {"fine": y, "coarse": y // 2}
    table = compare_representations(
        iter(representations.items()), several(labelings), n_shots=3, n_episodes=40
    )
    assert table["representation"] == ["all", "all", "some", "some"]
    for row in table:
        data = representations[row["representation"]], labelings[row["labeling"]]
        scorer = DirectionalCollapseScorer(debias=True).fit(*data)
        assert [row["directional_cdnv"], row["cdnv"], row["bound"], row["error"]] == pytest.approx(
            [
                scorer.directional_cdnv_,
                scorer.cdnv_,
                scorer.error_bound(3, n_ways=2),
                few_shot_error(*data, 3, n_ways=2, n_episodes=40).mean,
            ]
        )
    assert pd.DataFrame(table).shape == (4, 7)
    assert table.sorted("bound")["bound"] == sorted(table["bound"])


def test_the_error_of_any_estimator(labelled):
    X, y = labelled
    options = {"n_shots": 3, "n_ways": 3, "n_episodes": 10}
    plain = compare_representations({"a": X}, y, **options)[0]
    options["estimator"] = KNeighborsClassifier(5)
    row = compare_representations({"a": X}, y, **options)[0]
    assert row["error"] == few_shot_error(X, y, **options).mean != plain["error"]
    assert row["bound"] == plain["bound"]


def test_the_conditional_bound(labelled):
    row = compare_representations({"a": labelled[0]}, labelled[1], method="conditional", n_ways=4)[
        0
    ]
    assert row["bound"] == NearestCentroidCertified(bound="conditional").fit(*labelled).error_bound(
        5
    )


def test_large_episodes_are_scored_on_a_sample_of_queries():
    y = np.arange(3000) % 50
    X = np.random.default_rng(0).normal(size=(3000, 8)) + 2 * (y[:, None] >> np.arange(8) & 1)
    row = compare_representations({"a": X}, y, n_ways=None, n_episodes=60)[0]
    assert row["error"] == few_shot_error(X, y, 5, n_episodes=60, n_queries=10).mean
    whole = few_shot_error(X, y, 5, n_episodes=60)
    of_episodes = whole.errors.std() / 60**0.5
    assert abs(row["error"] - whole.mean) < 3 * of_episodes


def test_warns_of_labels_in_another_order(labelled):
    X, y = pd.DataFrame(labelled[0]), pd.Series(labelled[1])
    with pytest.raises(ValueError, match=r"y has the index of representations\['a'\]"):
        compare_representations({"a": X}, y[::-1], n_episodes=2)


def test_bad_representations(labelled):
    X, y = labelled
    for representations, message in [
        (X, "must be a dict"),
        ({}, "at least one"),
        ({"bad": X * np.nan}, r"\['bad'\] contains NaN"),
    ]:
        with pytest.raises(ValueError, match=message):
            compare_representations(representations, y)


def test_most_confusable_pairs():
    y = np.arange(400) % 4
    X = np.array([0.0, 10, 11, 4])[y, None] + 0.3 * np.random.default_rng(0).normal(size=(400, 1))
    fitted = make_pipeline("passthrough", NearestCentroidCertified()).fit(X, y)
    table = most_confusable_pairs(fitted, 2, n_shots=5, class_names=list("abcd"))
    assert list(zip(table["first"], table["second"], strict=True)) == [("b", "c"), ("a", "d")]
    bounds = fitted[-1].pairwise_error_bound(5)
    assert table[0]["bound"] == pytest.approx((bounds[1, 2] + bounds[2, 1]) / 2)
    assert most_confusable_pairs(fitted, class_names={1: "one"})[0]["first"] == "one"
    with pytest.raises(ValueError, match="2 names for 4 classes"):
        most_confusable_pairs(fitted, class_names=["a", "b"])


def test_warns_of_bounds_that_mislead(labelled):
    X, y = labelled
    with pytest.warns(UserWarning, match="fewer than 4 independent rows"):
        compare_representations({"a": X}, np.append([9] * 3, y[3:]), n_shots=1)


@pytest.mark.filterwarnings("error")
def test_small_classes_are_compared_on_fewer_shots():
    fine = np.arange(30) % 6
    X = 3 * np.eye(6)[fine] + np.random.default_rng(0).normal(size=(30, 6))
    representations = {"a": X, "b": X[:, :5]}
    with pytest.warns(UserWarning, match="class of fine has 5 rows.*are for n_shots=4") as caught:
        table = compare_representations(representations, {"fine": fine, "coarse": fine // 2})
    assert sum("n_shots=4" in str(warning.message) for warning in caught) == 1
    assert table[0] == compare_representations({"a": X}, {"fine": fine}, n_shots=4)[0]
    assert table[1] == compare_representations({"a": X}, {"coarse": fine // 2}, n_shots=5)[0]
    with pytest.raises(ValueError, match="at least 2 rows a class"):
        compare_representations(representations, [9, *fine[1:]])


@pytest.mark.parametrize("nan", [float("nan"), np.float32("nan")])
def test_sorting_puts_nan_last(nan):
    errors = [nan, 0.3, np.inf, nan, 0.1, 0.3]
    table = ResultTable({"row": row, "error": error} for row, error in enumerate(errors))
    assert table.sorted("error")["row"] == [4, 1, 5, 2, 0, 3]
