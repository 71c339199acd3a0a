"""Each certificate misses as rarely as it says, on rows that recur, were fitted on, or tie."""

import warnings

import numpy as np
import pytest
from scipy import stats
from sklearn.frozen import FrozenEstimator
from sklearn.neighbors import KNeighborsClassifier

from skdircol import NearestCentroidCertified
from skdircol.fewshot import AbstainingClassifier, certify, certify_classes
from skdircol.labeling import plan_audit

CONFIDENCE, N_FEATURES = 0.8, 60
MEANS = 0.12 * np.random.default_rng(0).normal(size=(2, N_FEATURES))


def draw(n_rows, rng):
    y = rng.integers(2, size=n_rows)
    return MEANS[y] + rng.normal(size=(n_rows, N_FEATURES)), y


# With as many columns as rows, the model is far better on these than on new ones.
TRAINING = draw(60, np.random.default_rng(1))
MODEL = NearestCentroidCertified(bound=None).fit(*TRAINING, groups=100 + np.arange(60))
NEW = draw(20_000, np.random.default_rng(2))


def stacked(*parts):
    return tuple(map(np.concatenate, zip(*parts, strict=True)))


def with_a_common_message(X, y, rng):
    """A third of the traffic is one training row, which the model mostly gets wrong in use."""
    is_common, label = rng.random(len(y)) < 1 / 3, TRAINING[1][0]
    in_use = np.where(rng.random(len(y)) < 0.8, 1 - label, label)
    return np.where(is_common[:, None], TRAINING[0][0], X), np.where(is_common, in_use, y)


def judged(model, X, y):
    """Return the labels, the misses and the scores of a population."""
    return y, model.predict(X) != y, model.predict_proba(X).max(axis=1)


VOTES = KNeighborsClassifier(3).fit(*TRAINING)
ON_NEW, VOTES_ON_NEW = judged(MODEL, *NEW), judged(VOTES, *NEW)
ON_TRAFFIC = judged(MODEL, *with_a_common_message(*NEW, np.random.default_rng(3)))


def copied(rng):
    return MODEL, *(A.repeat(16, axis=0) for A in draw(20, rng)), None, ON_NEW


def recurring(rng):
    return MODEL, *with_a_common_message(*draw(200, rng), rng), None, ON_TRAFFIC


def seen_rows(rng):
    return MODEL, *stacked(TRAINING, draw(80, rng)), None, ON_NEW


def seen_groups(rng):
    """Other rows of the training groups, too far from those to be taken for copies."""
    views = TRAINING[0] + 0.5 * rng.normal(size=TRAINING[0].shape), TRAINING[1]
    return MODEL, *stacked(views, draw(80, rng)), 100 + np.arange(140), ON_NEW


def ties(rng):
    return VOTES, *draw(150, rng), None, VOTES_ON_NEW


def misses(kind, model, X, y, groups, population, rng):
    """Tell whether one certificate of this kind is false on the population."""
    options, (y_all, is_wrong, scores) = {"confidence": CONFIDENCE, "groups": groups}, population
    if kind == "certify":
        return certify(model, X, y, **options).upper < is_wrong.mean()
    if kind == "certify_classes":
        uppers = certify_classes(model, X, y, **options)["upper"]
        return any(uppers[c] < is_wrong[y_all == c].mean() for c in (0, 1))
    if kind == "audit":
        audit = plan_audit(model, X, coverage=0.8, groups=groups, random_state=rng)
        wrapper = audit.certify(y[audit.rows], confidence=CONFIDENCE)
        assert wrapper.certificate_.holds_for_new_rows
    else:
        # Just below the error of the surest third, so that few thresholds deserve a certificate.
        target = 0.98 * is_wrong[scores >= np.quantile(scores, 0.67)].mean()
        wrapper = AbstainingClassifier(
            FrozenEstimator(model), target_error=target, confidence=CONFIDENCE, random_state=rng
        )
        with warnings.catch_warnings(action="ignore"):  # it may certify nothing
            wrapper.fit(X, y, groups=groups)
    errors = is_wrong[scores >= wrapper.threshold_]
    return len(errors) > 0 and wrapper.certificate_.upper < errors.mean()


@pytest.mark.simulation
@pytest.mark.parametrize("kind", ["certify", "certify_classes", "abstaining", "audit"])
@pytest.mark.parametrize("rows", [copied, recurring, seen_rows, seen_groups, ties])
def test_misses(kind, rows, n_runs):
    rng, n = np.random.default_rng(0), n_runs(quick=100, long=1000)
    n_missed = sum(misses(kind, *rows(rng), rng) for _ in range(n))
    assert n_missed <= stats.binom.isf(0.005, n, 1 - CONFIDENCE)
