"""Refusing an X_pos that is not in the coordinates of X, as when it skipped a step of a Pipeline.

One projection serves two views only if each is the same signal plus a background of its own. The
backgrounds may differ in mean, size and direction, so such differences alone prove nothing.
"""

from dataclasses import replace

import numpy as np

from ..._blocks.rows import Rows
from ...backends import HOST, Array, HostArray, move
from ..solving.selection import variance_inflation
from .diagnostics import PairSample
from .outliers import find_outliers

_FEWEST_PAIRS = 20
# X counts as centred if its squared mean is within this many times what chance gives.
_CENTRED = 5.0
# Scales are compared only if one view has this many times the other's variance.
_VARIANCE_RATIO = 3.0
# The best component must appear in both views in directions with at least this cosine.
_LEAST_COSINE = 1 / 3
# Only what is this many standard errors beyond a limit counts.
_DEVIATIONS = 4.0


def require_same_coordinates(sample: PairSample, filters: Array) -> None:
    """Check a sample of the pairs, given the columns that a fit on them found."""
    # If no column varies in both views, they lie side by side, and are meant to differ.
    if len(sample.first) < _FEWEST_PAIRS or not np.any(sample.variances.min(axis=0) > 0):
        return
    best = np.asarray(move(filters[:, 0], HOST), float)
    if not _difference(sample, best):
        return
    # Outliers in either view would pass for a difference in scale, so look again without them.
    is_near = ~find_outliers([Rows.of(sample.first), Rows.of(sample.second)])
    near = replace(sample, first=sample.first[is_near], second=sample.second[is_near])
    if cause := _difference(near, best):
        raise ValueError(
            f"X and X_pos are not in the same coordinates: {cause}. A Pipeline does not pass X_pos "
            "through its earlier steps: stack the views in X and pass pair_ids, or enable metadata "
            "routing and set transform_input=['X_pos'], which covers fit but not score. If the "
            "columns do differ, as for two encoders, use PCAPlusPlus(separate_views=True)."
        )


def _difference(sample: PairSample, best: HostArray) -> str | None:
    """Return what shows that the views have different coordinates, if anything does."""
    inflation, spreads = variance_inflation(sample.autocorrelation), sample.variances.sum(axis=1)
    mean, mean_pos = sample.first.mean(axis=0), sample.second.mean(axis=0)
    by_chance = _CENTRED * inflation / len(sample.first)
    is_centred = mean @ mean < by_chance * spreads[0]
    if is_centred and mean_pos @ mean_pos > (1 + by_chance) * max(spreads):
        return "X is centred, and X_pos is far from the origin"
    X, X_pos = sample.first - mean, sample.second - mean_pos
    if spreads.max() > _VARIANCE_RATIO * spreads.min():
        small, large = (X, X_pos) if spreads[0] < spreads[1] else (X_pos, X)
        along_best = small @ best[:, None], large @ best[:, None]
        if _is_steep(small, large, inflation) or _is_steep(*along_best, inflation):
            return "what they share is much larger in one of them"
    if _differ_in_direction(X, X_pos, best, inflation):
        return "what they share lies in different directions"
    return None


def _is_steep(small: HostArray, large: HostArray, inflation: float) -> bool:
    """Tell whether the covariance exceeds the smaller variance, which no background can cause."""
    excess = np.vecdot(small, large - small)
    return bool(excess.mean() > _DEVIATIONS * (inflation * excess.var() / len(excess)) ** 0.5)


def _differ_in_direction(X: HostArray, X_pos: HostArray, best: HostArray, inflation: float) -> bool:
    """Compare each centred view's covariance with the other's best component.

    Those two vectors are means over the pairs. Products of terms from different pairs estimate
    their inner products with no bias from the backgrounds.
    """
    z, z_pos = X @ best, X_pos @ best
    if np.allclose(z, z_pos, rtol=0, atol=z.std() / 100):  # one filter does serve both views
        return False
    if z @ z_pos < _DEVIATIONS * (inflation * len(z)) ** 0.5 * z.std() * z_pos.std():
        return False  # these pairs share nothing along it, so there is no direction to compare
    pattern, pattern_pos = z_pos @ X, z @ X_pos
    if 2 * pattern @ pattern_pos > _LEAST_COSINE * (pattern @ pattern + pattern_pos @ pattern_pos):
        return False  # they agree, noise and all
    terms, terms_pos = X * z_pos[:, None], X_pos * z[:, None]
    products = terms @ terms_pos.T
    shortfalls = _LEAST_COSINE * (terms @ terms.T + terms_pos @ terms_pos.T) - products - products.T
    np.fill_diagonal(shortfalls, 0)
    beyond = shortfalls.sum() / inflation - _DEVIATIONS * 2**0.5 * np.linalg.norm(shortfalls)
    # One strong background gives the sum a chi-square tail. The last term allows for that, by
    # Laurent and Massart's bound on a quadratic form.
    return bool(beyond > 0 and beyond > _DEVIATIONS**2 * np.linalg.eigvalsh(shortfalls)[-1])
