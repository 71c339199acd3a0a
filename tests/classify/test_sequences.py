"""Any run of calls leaves the centroid classifier as one fit on the same rows would."""

import copy
import lzma
import pickle
import warnings
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from outcomes import assert_same
from sklearn.base import clone

from skdircol import NearestCentroidCertified
from skdircol._calibration.calibration import Calibration

# Classes 0 and 1 stand far apart, and the others overlap. So a calibration on some classes is wrong
# for the rest.
MEANS = np.diag([9, 9, 1.6, 1.6, 1.6, 1.6])
PARAMETERS = {
    "bound": [None, "cantelli", "conditional"],
    "resumable": ["auto", True, False],
    "priors": ["uniform", "empirical"],
    "debias": [True, False],
}
CLASSES = st.sampled_from([[0, 1], [2, 3], [2, 3, 4, 5], [0, 1, 2, 3, 4, 5], [1, 4]])
SIZES = st.sampled_from([60, 150])


def draw(classes, n_each, rng):
    y = rng.permutation(np.repeat(classes, n_each))
    return MEANS[y] + rng.normal(size=(len(y), 6)), y


def saved(model):
    return pickle.loads(pickle.dumps(model))


def coverage(model, shares=None):
    """Return the share of new rows that the 90% sets cover, if the classes come in these shares."""
    X, y = draw(model.classes_, 400, np.random.default_rng(1))
    codes = np.searchsorted(model.classes_, y)
    is_covered = model.predict_set(X)[np.arange(len(y)), codes]
    return np.average(is_covered, weights=None if shares is None else shares[codes])


QUERIES = draw(range(6), 10, np.random.default_rng(2))[0]


class Calls(RuleBasedStateMachine):
    """Beside the model it keeps the rows, and what the docs say that the model holds of them."""

    @initialize(
        parameters=st.fixed_dictionaries({n: st.sampled_from(v) for n, v in PARAMETERS.items()}),
        method=st.sampled_from(["fit", "partial_fit"]),
        classes=CLASSES,
        n_each=SIZES,
    )
    def start(self, parameters, method, classes, n_each):
        self.model, self.rng = NearestCentroidCertified(**parameters), np.random.default_rng(0)
        self.first_rows(method, classes, n_each)

    def first_rows(self, method, classes, n_each):
        model, (self.X, self.y) = self.model, draw(classes, n_each, self.rng)
        getattr(model, method)(self.X, self.y)
        self.parameters, self.n_given = model.get_params(), len(self.y)
        self.holds_rows = model.resumable is not False
        self.holds_sketch = self.holds_rows and model.bound is not None

    @rule(classes=CLASSES, n_each=SIZES)
    def fit(self, classes, n_each):
        self.first_rows("fit", classes, n_each)

    @rule(method=st.sampled_from(["fit", "partial_fit"]), classes=CLASSES, n_each=SIZES)
    def clone(self, method, classes, n_each):
        self.model = clone(self.model)
        self.first_rows(method, classes, n_each)

    # A saved model may have lost its rows, which is the hard case, so that comes up often.
    @rule(classes=CLASSES | st.sampled_from([[0], [2]]), n_each=SIZES, saves_first=st.booleans())
    def partial_fit(self, classes, n_each, saves_first):
        if saves_first:
            self.round_trip()
        model, (X, y) = self.model, draw(classes, n_each, self.rng)
        if model.resumable is False or (model.bound is not None and not self.holds_sketch):
            with pytest.raises(ValueError, match="partial_fit cannot"):
                model.partial_fit(X, y)
            return
        model.partial_fit(X, y)
        self.X, self.y = np.vstack([self.X, X]), np.r_[self.y, y]
        self.n_given += len(y)
        was_conditional = self.parameters["bound"] == "conditional"
        self.parameters = model.get_params()
        if model.bound == "conditional" and not was_conditional:
            self.parameters["bound"] = "cantelli"
        self.holds_sketch = model.bound is not None

    @precondition(lambda self: len(self.model.classes_) > 2)
    @rule(data=st.data())
    def drop_classes(self, data):
        classes = self.model.classes_.tolist()
        labels = data.draw(st.sets(st.sampled_from(classes), max_size=len(classes) - 2))
        self.model.drop_classes(list(labels))
        is_kept = ~np.isin(self.y, list(labels))
        self.X, self.y = self.X[is_kept], self.y[is_kept]

    @rule(change=st.sampled_from([{n: v} for n, values in PARAMETERS.items() for v in values]))
    def set_params(self, change):
        self.model.set_params(**change)

    @rule()
    def round_trip(self):
        self.model = saved(self.model)
        if self.model.resumable is not True:
            self.holds_rows = self.holds_sketch = False

    @rule()
    def deep_copy(self):
        self.model = copy.deepcopy(self.model)

    @invariant()
    def it_equals_one_fit(self):
        once, bound = NearestCentroidCertified(**self.parameters), self.parameters["bound"]
        # Past 1,024 rows the samples differ by the rows that dropped classes had crowded out.
        has_same_sample = self.holds_rows and self.n_given <= 1024

        def answers(model):
            result = {"classes": model.classes_, "distances": model.transform(QUERIES)}
            if has_same_sample or self.parameters["priors"] == "uniform":
                result["labels"] = model.predict(QUERIES)
            if has_same_sample:
                result["probabilities"] = model.predict_proba(QUERIES)
                result["sets"] = 1.0 * model.predict_set(QUERIES)
            if bound is not None:
                method = bound if self.n_given <= 1024 else "cantelli"
                result["bounds"] = model.pairwise_error_bound(5, method=method)
            return result

        assert_same(answers(self.model), answers(once.fit(self.X, self.y)), 1e-7)

    @invariant()
    def its_sets_cover(self):
        is_empirical = self.parameters["priors"] == "empirical"
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            covered = coverage(self.model, self.model.class_counts_ if is_empirical else None)
        # From the fewest rows here, 120, true 90% sets cover less once in a million times.
        assert covered > 0.72
        assert not caught or (covered == 1 and not self.holds_rows)


TestCalls = Calls.TestCase
TestCalls.settings = settings(max_examples=max(settings().max_examples, 50), stateful_step_count=10)


def mean_coverage(build, shares=None):
    return np.mean([coverage(build(np.random.default_rng(seed)), shares) for seed in range(20)])


def two_easy_classes(rng, **parameters):
    return NearestCentroidCertified(bound=None, **parameters).fit(*draw([0, 1], 300, rng))


@pytest.mark.filterwarnings("error")
def test_sets_cover_the_classes_that_a_batch_brings():
    def build(rng):
        return two_easy_classes(rng).partial_fit(*draw([2, 3, 4, 5], 30, rng))

    assert 0.88 < mean_coverage(build) < 0.92


def test_a_saved_model_says_when_new_classes_outrun_its_calibration():
    rng = np.random.default_rng(0)
    model = saved(two_easy_classes(rng)).partial_fit(*draw([2, 3, 4, 5], 30, rng))
    with pytest.warns(UserWarning, match="fit more rows of every class"):
        assert model.predict_set(QUERIES).all()


@pytest.mark.filterwarnings("error")
def test_the_way_out_of_that_warning_works():
    def build(rng):
        model = saved(two_easy_classes(rng)).partial_fit(*draw([2, 3, 4, 5], 30, rng))
        return model.partial_fit(*draw([0, 1], 30, rng))

    assert 0.88 < mean_coverage(build) < 0.92


@pytest.mark.filterwarnings("error")
def test_sets_cover_when_the_easy_classes_are_dropped_from_a_model_without_rows():
    def build(rng):
        model = NearestCentroidCertified(resumable=False).fit(*draw([0, 1, 2, 3], 100, rng))
        return model.drop_classes([0, 1])

    assert 0.88 < mean_coverage(build) < 0.92


@pytest.mark.filterwarnings("error")
def test_sets_cover_when_a_batch_shifts_the_empirical_priors():
    def build(rng):
        model = NearestCentroidCertified(bound=None, priors="empirical")
        model = saved(model.fit(*draw([2, 3], [900, 100], rng)))
        return model.partial_fit(*draw([3], 800, rng))

    assert mean_coverage(build) > 0.88


def test_a_calibration_is_carried_over_at_the_worst_case():
    calibration = Calibration(1.0, -np.arange(1000.0)[::-1], np.arange(1, 1001) / 1000, None)
    # 4% of the rows are of a new class, and the first class has grown by half: 0.04 + 1.5 · 0.04.
    carried = calibration.carried_over(np.array([0.5, 0.5, 0]), np.array([0.75, 0.21, 0.04]))
    assert carried.threshold(0.9) == calibration.threshold(0.96) == -960


def test_dropping_every_class_that_the_sample_holds():
    y = np.arange(2200) // 2
    X = y[:, None] + 0.1 * np.random.default_rng(0).normal(size=(len(y), 1))
    model = NearestCentroidCertified(bound=None).fit(X, y)
    before = model.predict_proba(X[-2:])[:, -3:]
    model.drop_classes(np.arange(1097))
    np.testing.assert_allclose(model.predict_proba(X[-2:]), before, atol=1e-9)


def stored_by_0_2(name):
    with lzma.open(Path(__file__).parents[1] / "package/stored/extended_2.pickle.xz") as file:
        stored, probabilities, sets = pickle.load(file)[name]
    model = pickle.loads(stored)
    np.testing.assert_allclose(model.predict_proba(QUERIES), probabilities, atol=1e-12)
    return model, sets


@pytest.mark.filterwarnings("error")
def test_a_stored_model_that_a_batch_extended_keeps_its_sets():
    model, sets = stored_by_0_2("same classes")
    np.testing.assert_array_equal(model.predict_set(QUERIES), sets)


def test_a_stored_model_that_a_batch_gave_new_classes_no_longer_undercovers():
    model, sets = stored_by_0_2("new classes")
    assert sets.any(axis=1).mean() < 0.5
    with pytest.warns(UserWarning, match="changed too much"):
        assert coverage(model) == 1
