import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skdircol import NearestCentroidCertified
from skdircol.datasets import ClassDistribution
from skdircol.fewshot import certify, certify_few_shot
from skdircol.testing import simulate_pairwise_error


def two_classes(spread, *law):
    return ClassDistribution([[0.0], [1.0]], [[[spread]], [[-spread]]], *law)


LAWS = {
    "gaussian": two_classes(0.6),
    "heavy tails": two_classes(0.6, "heavy_tailed"),
    # A pool often holds none of these, and then shows no error at all.
    "rare large outliers": two_classes(3.0, "two_point", 0.02),
}


def assert_misses_rarely(missed, confidence):
    assert (
        stats.binomtest(
            int(np.sum(missed)), len(missed), 1 - confidence, alternative="greater"
        ).pvalue
        > 0.001
    )


@pytest.mark.parametrize("law", ["gaussian", "rare large outliers"])
def test_a_fitted_model_with_a_known_risk(law):
    fitted = NearestCentroidCertified(bound=None).fit([[0.0], [1.0]], [0, 1])
    risk, rng = stats.norm.sf(0.5 / 0.6) if law == "gaussian" else 0.02, np.random.default_rng(0)
    certificates = [fitted.certify(*LAWS[law].sample(40, rng), confidence=0.8) for _ in range(400)]
    assert_misses_rarely([c.upper < risk for c in certificates], 0.8)
    with pytest.raises(AssertionError):
        assert_misses_rarely([c.error < risk for c in certificates], 0.8)


@pytest.mark.parametrize("law", LAWS)
@pytest.mark.parametrize(("n_rows", "n_shots"), [(100, 4), (20, 1)])
def test_few_shot_error_with_a_known_risk(law, n_rows, n_shots):
    risk, rng = (
        simulate_pairwise_error(LAWS[law], n_shots, n_trials=200_000).sum() / 2,
        np.random.default_rng(0),
    )
    certificates = [
        certify_few_shot(
            *LAWS[law].sample(n_rows, rng), n_shots, confidence=0.9, n_splits=3, random_state=rng
        )
        for _ in range(150)
    ]
    errors, uppers = np.array([(c.error, c.upper) for c in certificates]).T
    assert_misses_rarely(uppers < risk, 0.9)
    # The proof needs the observed error to be unbiased.
    assert abs(errors.mean() - risk) < 4 * stats.sem(errors)
    if n_rows == 100:
        assert uppers.mean() - risk < 0.25


def test_any_pipeline(labelled):
    X, y = labelled[0], labelled[1].astype(str)
    fitted = make_pipeline(StandardScaler(), LogisticRegression()).fit(X[:12], y[:12])
    certificate = certify(fitted, X[12:], y[12:], confidence=0.9)
    n_errors = np.sum(fitted.predict(X[12:]) != y[12:])
    assert (certificate.error, certificate.confidence) == (n_errors / 128, 0.9)
    assert stats.binom.cdf(n_errors, 128, certificate.upper) == pytest.approx(0.1)
    with pytest.raises(ValueError, match="confidence must be"):
        certify(fitted, X, y, confidence=95)
    with pytest.raises(ValueError, match="has no predict"):
        certify(fitted[0], X, y)


def test_on_every_backend_and_says_what_it_promises(backend, labelled):
    X, y = labelled
    certificate = certify_few_shot(backend.asarray(X), y, 3)
    assert certificate.upper == pytest.approx(certify_few_shot(X, 9 - y, 3).upper)
    assert "with 95% confidence, the expected class-balanced 3-shot error" in repr(certificate)
    assert certificate.n_trials == 5
