"""The strategies must refute a bound that is false, and steer toward the cases that do."""

import math

import hypothesis
import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from skdircol.datasets import make_two_point_classes
from skdircol.testing import check_bound, class_distributions
from skdircol.theory import cantelli_bound


@pytest.mark.parametrize(
    ("factor", "shots"), [(0.7, [1, 5, 20, math.inf]), (0.9, [math.inf]), (0.7, [20])]
)
@pytest.mark.parametrize("seed", range(3))
def test_a_fraction_of_cantellis_bound_is_refuted(factor, shots, seed):
    @hypothesis.seed(seed)
    @settings(max_examples=100, phases=[Phase.generate])
    @given(class_distributions(), st.sampled_from(shots))
    def holds(distribution, n_shots):
        check_bound(distribution, n_shots, lambda moments, m: factor * cantelli_bound(moments, m))

    with pytest.raises(AssertionError, match="below the simulated error"):
        holds()


@given(class_distributions(max_classes=2, max_features=2, noises=["gaussian", "skewed"]))
def test_the_hard_cases_keep_to_the_arguments(distribution):
    assert distribution.noise != "two_point"
    assert distribution.means.shape in [(2, 1), (2, 2)]


def test_the_check_reports_how_tight_the_bound_was(monkeypatch):
    reported, target = [], hypothesis.target

    def recorded(value, *, label):
        target(value, label=label)
        reported.append(value)

    monkeypatch.setattr(hypothesis, "target", recorded)
    tight = make_two_point_classes(directional_cdnv=0.25).distribution
    check_bound(tight, math.inf)
    assert reported == []

    @given(st.none())
    def holds(_):
        for bound in "cantelli", "cantelli", "optimized":
            check_bound(tight, math.inf, bound)

    holds()
    np.testing.assert_allclose(reported, [1, 0.5], rtol=0.1)
