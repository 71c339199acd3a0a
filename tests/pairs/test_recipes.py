"""What the recipes in doc/guide/shared_views.rst say that they compute."""

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose

from skdircol import PCAPlusPlus

pytestmark = pytest.mark.filterwarnings("error")
PLAIN = {"truncation": None, "shrinkage": 0}


def test_a_background_set_gives_the_contrast_of_the_variances():
    rng = np.random.default_rng(0)
    target, background = rng.normal(size=(2, 200, 4)) @ rng.normal(size=(2, 4, 4))
    added = background - background.mean(axis=0)
    model = PCAPlusPlus(4, **PLAIN).fit(target + added, X_pos=target - added)
    ratios = scipy.linalg.eigvalsh(np.cov(target.T), np.cov(background.T))[::-1]
    assert_allclose(model.eigenvalues_, (ratios - 1) / (ratios + 1))


def test_padded_views_give_cca_and_may_differ_in_spread():
    rng = np.random.default_rng(0)
    both = rng.normal(size=(300, 32)) + rng.normal(size=(300, 2)) @ rng.normal(size=(2, 32))
    both, is_first = both - both.mean(axis=0), np.arange(32) < 2
    model = PCAPlusPlus(2, **PLAIN).fit(both * is_first, X_pos=both * ~is_first)
    angles = scipy.linalg.subspace_angles(both[:, :2], both[:, 2:])
    assert_allclose(model.eigenvalues_, np.cos(angles)[::-1])
