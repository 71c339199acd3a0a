"""The options of predict_set."""

import lzma
import pickle
from pathlib import Path

import numpy as np
import pytest
from outcomes import host

from skdircol import FewShotClassifier, NearestCentroidCertified, SemiSupervisedClassifier
from skdircol._calibration.calibration import Calibration, set_thresholds

both = pytest.mark.parametrize("kind", [NearestCentroidCertified, FewShotClassifier])
# Classes 0 and 1 overlap, and the others are easy.
MEANS = 5 * np.eye(8)
MEANS[1] = MEANS[0] + 1.5 * np.eye(8)[1]


def draw(n_each, seed):
    y = np.repeat(np.arange(8), n_each)
    return MEANS[y] + np.random.default_rng(seed).normal(size=(len(y), 8)), y


def coverages(sets, y):
    return np.bincount(y, sets[np.arange(len(y)), y]) / np.bincount(y)


@pytest.mark.parametrize("confidence", [0.8, 0.95])
@pytest.mark.parametrize("n_groups", [None, 100])
def test_thresholds_by_class_equal_a_plain_computation(confidence, n_groups):
    rng, alpha, n = np.random.default_rng(0), 1 - confidence, n_groups or 200
    codes = rng.choice(3, 200, p=[0.7, 0.27, 0.03])
    values, weights = rng.normal(size=200) - codes, rng.dirichlet(np.full(200, 5))
    order, labels = np.argsort(values), np.array(["a", "b", "c"])
    calibration = Calibration(
        1.0, values[order], np.cumsum(weights[order]), n_groups=n_groups,
        classes=labels, codes=codes[order],
    )  # fmt: skip

    def misses(code, cut):
        own = codes == code
        size = own.sum() * n / 200
        trust = size / (size + 2 / alpha)
        below = (size * np.average(values[own] < cut, weights=weights[own]) + 0.5) / (size + 1)
        return trust * below + (1 - trust) * weights[values <= cut].sum()

    allowed = (alpha * (n + 1) - 1) / n + 1 / 200
    expected = [max(cut for cut in values if misses(code, cut) <= allowed) for code in (1, 2)]
    # Class "a" has been dropped, and class "new" has no left-out row.
    actual = set_thresholds(calibration, np.array(["b", "c", "new"]), None, confidence, True)
    assert actual.tolist() == [*expected, calibration.threshold(confidence)]


@both
@pytest.mark.parametrize("n_each", [10, 60])
def test_by_class_covers_the_hard_classes(kind, n_each):
    (X, y), common, by_class = draw(200, 100), [], []
    for seed in range(6):
        fitted = kind(priors=[1] * 8).fit(*draw(n_each, seed))
        sets = fitted.predict_set(X, by_class=True)
        assert sets[y > 1].sum(axis=1).mean() < 1.1
        common.append(coverages(fitted.predict_set(X), y))
        by_class.append(coverages(sets, y))
    assert np.mean(common, axis=0).min() < 0.8
    assert 0.85 < np.mean(by_class, axis=0).min() < 0.95


def test_by_class_follows_labels_through_dropped_and_declared_classes():
    (X, y), (fresh, truth) = draw(90, 0), draw(200, 1)
    names = np.array(list("hgfedcba"))
    fixed = NearestCentroidCertified(resumable=False).fit(X, names[y]).drop_classes(["a"])
    declared = NearestCentroidCertified().partial_fit(X, names[y], classes=[*names, "aa"])
    for fitted in fixed, declared:
        columns = np.searchsorted(fitted.classes_, names[truth[:400]])
        sets = fitted.predict_set(fresh[:400], by_class=True)
        assert 0.83 < sets[np.arange(400), columns].mean() < 0.95


@both
@pytest.mark.filterwarnings("ignore:Classes .* have one distinct row")
def test_by_class_does_not_give_up_on_a_rare_class_of_one_row(kind):
    X, y = draw(np.r_[np.full(7, 30), 1], 0)
    fitted = kind(priors="empirical").fit(X, y)
    assert not fitted.predict_set(X)[:, 7].all()
    assert fitted.predict_set(X, by_class=True)[:, 7].all()


@pytest.mark.parametrize(
    "kind", [NearestCentroidCertified, FewShotClassifier, SemiSupervisedClassifier]
)
@pytest.mark.parametrize("by_class", [False, True])
def test_allow_empty_false_adds_the_predicted_class_alone(backend, small_blocks, kind, by_class):
    X, y = draw(20, 0)
    y = np.where(np.arange(160) % 2, y, -1) if kind is SemiSupervisedClassifier else y
    fitted, X = kind(priors=np.arange(1, 9)).fit(X, y), backend.asarray(draw(20, 1)[0])
    expected = host(fitted.predict_set(X, confidence=0.6, by_class=by_class)).copy()
    assert not expected.any(axis=1).all()
    expected[np.arange(160), host(fitted.predict(X))] = True
    actual = fitted.predict_set(X, confidence=0.6, by_class=by_class, allow_empty=False)
    np.testing.assert_array_equal(host(actual), expected)


@pytest.mark.parametrize("name", ["by_class", "allow_empty"])
def test_the_options_must_be_flags(name):
    with pytest.raises(ValueError, match=f"{name} must be True or False"):
        NearestCentroidCertified().fit(*draw(5, 0)).predict_set(MEANS, **{name: "no"})


@pytest.mark.parametrize("case", ["few-shot", "classifier not resumable"])
def test_a_format_2_model_asks_for_a_refit_for_sets_by_class(case):
    with lzma.open(Path(__file__).parents[1] / "package/stored/models_2.pickle.xz") as file:
        stored, X, *_ = pickle.load(file)["estimators"][case]
    fitted = pickle.loads(stored["pickle"])
    assert fitted.predict_set(X, allow_empty=False).any(axis=1).all()
    with pytest.raises(ValueError, match="Refit"):
        fitted.predict_set(X, by_class=True)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("share", "is_in_every_set"), [(0.04, False), (0.06, True)])
def test_a_class_of_one_row_is_in_every_set_unless_it_is_rare(share, is_in_every_set):
    y = np.repeat([0, 1, 2], [50, 50, 1])
    X = np.random.default_rng(0).normal(size=(101, 5)) + 4 * np.eye(3, 5)[y]
    model = FewShotClassifier(priors=[0.5, 0.5 - share, share]).fit(X, y)
    assert model.predict_set(X, confidence=0.9)[:, 2].all() == is_in_every_set
