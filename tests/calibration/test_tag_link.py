"""The link of several tags, against a plain reference."""

import numpy as np
import pytest
import scipy.sparse
from scipy import optimize, special

from skdircol._calibration.tag_link import TagLink, _logistic
from skdircol._calibration.temperature import LeftOutScores

rng = np.random.default_rng(0)
Y = rng.random((80, 5)) < [0.6, 0.3, 0.2, 0.1, 0]
Y[7, 4] = True
SCORES = Y * [0.5, 0.1, 0.3, 0.3, 0] + Y.mean(axis=0) / 2 + 0.15 * rng.normal(size=Y.shape)


def fitted_link():
    tags, one_class = scipy.sparse.csr_array(Y), np.zeros(80, int)
    left_out = LeftOutScores(SCORES, one_class, np.ones(80), np.zeros(1, bool), 0, tags=tags)
    return TagLink.fit(left_out, tags)


def most_probable(logits_of, labels, means, scales):
    def loss(w):
        z = logits_of(w)
        return np.sum(np.logaddexp(0, z) - labels * z) + np.sum(((w - means) / scales) ** 2) / 2

    return optimize.minimize(loss, means, method="BFGS", jac="3-point", tol=1e-9).x


def test_the_probabilities_are_those_of_two_logistic_regressions():
    shares = Y.mean(axis=0)
    odds, gains = np.log(shares / (1 - shares)), 0.5 / np.sqrt(shares * (1 - shares))
    others = np.array([np.delete(Y, i, axis=0).mean(axis=0) for i in range(80)])
    part = SCORES.mean() / Y.mean()
    assert 0.5 < part < 1
    left = SCORES - part * others

    def shared(w, s):
        return w[0] + w[1] * odds + (w[2] + w[3] * gains) * s + w[4] * s.max(axis=1)[:, None]

    priors = np.array([-1.0, 1, 6, 2, -2]), np.array([3, 0.5, 10, 2, 5])
    w = most_probable(lambda w: shared(w, left)[:, :4], Y[:, :4], *priors)
    new = SCORES[::-1] + 0.05 - part * shares
    expected, slopes = shared(w, new), w[2] + w[3] * gains
    for tag in range(4):  # the last has one row

        def own(v, s=left, tag=tag):
            return shared(w, s)[:, tag] + v[0] + v[1] * slopes[tag] * s[:, tag]

        expected[:, tag] = own(most_probable(own, Y[:, tag], np.zeros(2), [0.2, 0.3]), new)
    link, loss = fitted_link()
    np.testing.assert_allclose(
        link.probabilities(new + part * shares), special.expit(expected), 1e-4
    )
    z = shared(w, left)[:, :4]
    assert loss == pytest.approx(np.sum(np.logaddexp(0, z) - Y[:, :4] * z) / 80, 1e-5)


def best_cut(p):
    return max(2 * p[p >= cut].sum() / (np.sum(p >= cut) + p.sum()) for cut in p.ravel()) / 2


def test_the_thresholds_lie_between_the_best_for_all_and_the_best_for_each():
    link, _ = fitted_link()
    p = link.probabilities(SCORES)
    common, own = best_cut(p), np.array([best_cut(column) for column in p.T])
    assert own.min() < common < own.max()
    expected = common**0.7 * np.minimum(own, common) ** 0.3
    np.testing.assert_allclose(link.thresholds(SCORES), expected, 1e-6)


@pytest.mark.parametrize("start", [-9.0, 4.5, 20.0])
def test_newton_converges_from_far_away(start):
    labels, inputs = np.arange(1000) < 500, np.ones((1, 1, 1000))
    _, logits = _logistic(inputs, labels, np.ones(1000), np.full(1000, start), np.array([1e3]))
    np.testing.assert_allclose(logits, 0, atol=1e-3)
