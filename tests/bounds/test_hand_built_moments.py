from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from skdircol import theory

FIELDS = {
    "squared_distances": [[0, 100], [100, 0]],
    "axis_variances": [[0, 200], [300, 0]],
    "variances": [8, 9],
    "cross_traces": [[20, 15], [15, 25]],
    "third_moments": [[0, 12], [-9, 0]],
    "fourth_moments": [110, 140],
    "axis_skewness": [[0, 1], [-1, 0]],
    "axis_kurtosis": [[0, 4], [5, 0]],
}
NAMES = list(FIELDS)
# Every function of `theory` that takes moments, and the fields that it reads.
FUNCTIONS = {
    "cantelli_bound": (partial(theory.cantelli_bound, n_shots=5), NAMES[:6]),
    "cdnv_proxy": (partial(theory.cdnv_proxy, n_shots=5), NAMES[:3]),
    "debias_moments": (lambda m: theory.debias_moments(m, [9, 7]).axis_variances, NAMES[:6]),
    "error_bound": (partial(theory.error_bound, n_shots=5), NAMES[:6]),
    "fourth_moment_bound": (partial(theory.fourth_moment_bound, n_shots=5), NAMES),
    "luthra2025_bound": (partial(theory.luthra2025_bound, n_shots=5), NAMES[:3]),
    "margin_moments": (lambda m: theory.margin_moments(m, 5)[1], NAMES[:6]),
    "optimized_bound": (partial(theory.optimized_bound, n_shots=5), [*NAMES[:3], NAMES[5]]),
    "pairwise_cdnv": (theory.pairwise_cdnv, NAMES[:3]),
    "pairwise_directional_cdnv": (theory.pairwise_directional_cdnv, NAMES[:3]),
    "pairwise_error_bound": (partial(theory.pairwise_error_bound, n_shots=5), NAMES[:6]),
    "shots_needed": (partial(theory.shots_needed, target_error=0.11), NAMES[:6]),
    "weighted_bound": (partial(theory.weighted_bound, n_shots=5), [*NAMES[:3], NAMES[5]]),
}
every_function = pytest.mark.parametrize(("function", "reads"), FUNCTIONS.values(), ids=FUNCTIONS)


def build(convert=lambda values: np.array(values, float)):
    return theory.ClassMoments(**{name: convert(values) for name, values in FIELDS.items()})


@every_function
def test_integers_and_lists_give_the_result_of_floats(function, reads):
    for convert in np.array, list, partial(np.array, dtype=np.int16):
        np.testing.assert_array_equal(function(build(convert)), function(build()))


def test_integers_on_a_backend(backend):
    moments = build(lambda values: backend.asarray(np.array(values)))
    assert theory.error_bound(moments, 5) == pytest.approx(theory.error_bound(build(), 5))


@every_function
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_moment_that_is_not_finite_is_refused_or_not_read(function, reads, value):
    for name in FIELDS:
        moments = build()
        getattr(moments, name).flat[1] = value
        if name in reads:
            with pytest.raises(ValueError, match=f"moments.{name} contains NaN or infinity"):
                function(moments)
        else:
            np.testing.assert_array_equal(function(moments), function(build()))


@every_function
def test_what_is_not_moments(function, reads):
    with pytest.raises(ValueError, match=r"must be a ClassMoments.*got dict"):
        function(FIELDS)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"axis_variances": [[0, -0.01], [300, 0]]}, "axis_variances cannot be negative"),
        ({"cross_traces": [[np.nan, 1], [1, 1]]}, "cross_traces contains NaN"),
        ({"fourth_moments": [[110], [140]]}, r"fourth_moments must have shape \(2,\)"),
        ({"third_moments": 0}, r"third_moments must have shape \(2, 2\)"),
        ({"variances": 8.0}, "one entry a class"),
        ({"variances": []}, "one entry a class"),
        ({"variances": [8.0]}, "1 class"),
        ({"cross_traces": "none"}, "cross_traces must be an array of numbers"),
    ],
)
def test_other_faults_are_named(change, message):
    with pytest.raises(ValueError, match=message):
        theory.error_bound(replace(build(), **change), 5)


def test_diagonals_without_meaning_and_rounding_errors_pass():
    moments = build()
    for name in "squared_distances", "axis_variances", "third_moments", "axis_kurtosis":
        np.fill_diagonal(getattr(moments, name), np.nan)
    np.testing.assert_array_equal(
        theory.fourth_moment_bound(moments, 5), theory.fourth_moment_bound(build(), 5)
    )
    rounded = replace(build(), axis_variances=[[0, -1e-5], [300, 0]])
    assert 0 < theory.error_bound(rounded, 5) < theory.error_bound(build(), 5)
