import numpy as np
import pandas as pd
import pytest

from skdircol import FewShotClassifier, NearestCentroidCertified, theory
from skdircol.fewshot import certify
from skdircol.metrics import most_confusable_pairs

NAMES, SHARES = np.array(["d", "a", "c", "b"]), {"d": 1, "c": 7, "a": 2, "b": 30}
IN_ORDER = [2, 30, 7, 1]
ARGUMENTS = {
    "priors": lambda X, y, v: NearestCentroidCertified(priors=v).fit(X, y).predict_proba(X),
    "few-shot priors": lambda X, y, v: FewShotClassifier(priors=v).fit(X, y).predict_proba(X),
    "batch priors": lambda X, y, v: (
        NearestCentroidCertified(priors=v).partial_fit(X, y).score(X, y)
    ),
    "class_weight": lambda X, y, v: (
        certify(fitted(X[:70], y[:70]), X[70:], y[70:], class_weight=v).upper
    ),
    "n_shots": lambda X, y, v: fitted(X, y).pairwise_error_bound(v),
    "theory": lambda X, y, v: theory.pairwise_error_bound(fitted(X, y).moments_, v),
    "counts": lambda X, y, v: theory.debias_moments(fitted(X, y).moments_, v).variances,
    "class_names": lambda X, y, v: most_confusable_pairs(fitted(X, y), class_names=v)["first"],
}


def fitted(X, y):
    return NearestCentroidCertified().fit(X, y)


@pytest.mark.parametrize("argument", ARGUMENTS)
@pytest.mark.parametrize(
    "values",
    [
        SHARES,
        pd.Series(SHARES),
        pd.Series(IN_ORDER),
        pd.DataFrame({"y": pd.Series(SHARES).index.repeat([1, 7, 2, 30])}).value_counts(),
    ],
    ids=["dict", "series", "series with no labels", "value_counts of a frame"],
)
def test_values_are_read_by_label(labelled, argument, values):
    call, X, y = ARGUMENTS[argument], labelled[0], NAMES[labelled[1]]
    np.testing.assert_array_equal(call(X, y, values), call(X, y, IN_ORDER))


def test_integer_labels_in_any_order(labelled):
    counts = pd.Series(labelled[1]).value_counts()
    actual, expected = (ARGUMENTS["priors"](*labelled, v) for v in (counts, "empirical"))
    np.testing.assert_allclose(actual, expected)


@pytest.mark.parametrize("argument", ["priors", "class_weight"])
@pytest.mark.parametrize("convert", [pd.Series, pd.Series.to_dict])
def test_dates_as_labels(labelled, argument, convert):
    call, (X, y) = ARGUMENTS[argument], labelled
    dates = np.datetime64("2020-01-01") + y
    actual = call(X, dates, convert(pd.Series(dates).value_counts()))
    np.testing.assert_allclose(actual, call(X, y, np.bincount(y)))


def test_priors_may_name_classes_that_a_fold_lacks(labelled):
    call, X, y = ARGUMENTS["priors"], labelled[0], NAMES[labelled[1]]
    np.testing.assert_array_equal(call(X, y, {**SHARES, "e": 0}), call(X, y, IN_ORDER))


@pytest.mark.parametrize("priors", [SHARES, IN_ORDER])
def test_priors_keep_their_classes_after_a_drop(labelled, priors):
    X, y = labelled[0], NAMES[labelled[1]]
    model = NearestCentroidCertified(priors=priors).fit(X[:70], y[:70]).drop_classes(["b"])
    is_kept = y != "b"
    model.partial_fit(X[70:][is_kept[70:]], y[70:][is_kept[70:]])
    expected = NearestCentroidCertified(priors=[2, 7, 1]).fit(X[is_kept], y[is_kept])
    np.testing.assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-9)


@pytest.mark.parametrize("argument", ["priors", "class_weight", "n_shots"])
@pytest.mark.parametrize(
    "values",
    [
        dict.fromkeys(range(3), 1),
        dict.fromkeys(range(70), -1),
        dict.fromkeys(map(str, range(70)), 1),
        pd.Series(1, [*range(70), 0]),
        [1] * 300,
        [-1.234567] * 70,
    ],
    ids=["missing", "negative", "other type", "twice", "too many", "negative list"],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_message_names_the_argument_and_few_labels(argument, values):
    X, y = np.random.default_rng(0).normal(size=(700, 3)), np.arange(700) % 70
    with pytest.raises(ValueError, match=argument) as caught:
        ARGUMENTS[argument](X, y, values)
    assert len(str(caught.value)) < 250
