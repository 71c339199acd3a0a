"""The classes' offsets and shares, and skewed traffic under the default priors."""

import numpy as np
import pytest
from scipy import optimize, special, stats

from skdircol import FewShotClassifier, NearestCentroidCertified, SemiSupervisedClassifier
from skdircol._calibration.calibration import Calibration, set_thresholds
from skdircol._calibration.offsets import Link, fit_link
from skdircol._calibration.shares import PoolScores, estimate_shares, pool_evidence
from skdircol._calibration.temperature import LeftOutScores, fit_temperature
from skdircol.fewshot import suspect_labels
from skdircol.labeling import rows_to_label

pytestmark = pytest.mark.filterwarnings("error", "ignore:Classes .* have one distinct row")
OTHER = 6
BOTH = "auto", "uniform"


def traffic(seed, n_rows=3000, n_topics=40):
    """Six topics are classes, and all the others are one broad class, which is 85% of the rows."""
    rng = np.random.default_rng(seed)
    topics = rng.integers(n_topics, size=n_rows)
    X = 0.8 * rng.normal(size=(n_topics, 32))[topics] + rng.normal(size=(n_rows, 32))
    return X, np.minimum(topics, OTHER)


def quota(y, n_each):
    kept = np.concatenate([np.flatnonzero(y == label)[:n_each] for label in np.unique(y)])
    return np.where(np.isin(np.arange(len(y)), kept), y, -1)


def selected(X, y):
    known = np.full(len(y), -1)
    for _ in range(3):
        rows = rows_to_label(X, known, 30)
        known[rows] = y[rows]
    return known


def coverage(model, X, y, **options):
    return np.mean(np.any(model.predict_set(X, **options) & (model.classes_ == y[:, None]), axis=1))


@pytest.mark.parametrize("has_single", [False, True])
def test_the_link_is_the_mode_of_a_plain_posterior(has_single):
    rng, y = np.random.default_rng(0), np.repeat([0, 1, 2, 3], [30, 8, 5, 1 if has_single else 4])
    S = rng.normal(size=(len(y), 4)) + np.array([1, 2.5, 2.5, 2.5]) * np.eye(4)[y]
    is_single, shares = np.bincount(y) == 1, np.array([0.4, 0.1, 0.1, 0.4])
    weights = 1.0 * ~is_single[y]
    left_out = LeftOutScores(S, y, weights, is_single, 1e-12)
    rivals = np.where(np.eye(4)[y] > 0, -np.inf, S).argmax(axis=1)
    doubt, random = 1 / (weights.sum() + 2), 0.4**2 * has_single
    labels = (1 - random) * ((1 - doubt) * np.eye(4)[y] + doubt * np.eye(4)[rivals]) + random / 4

    def loss(parameters):
        offsets = parameters[1:] * ~is_single
        L = special.log_softmax(parameters[0] * S + offsets + np.log(np.bincount(y)), axis=1)
        return -weights @ np.sum(labels * L, axis=1) - stats.t.logpdf(offsets, 3).sum()

    slope, *offsets = optimize.minimize(loss, [1.0, 0, 0, 0, 0], tol=1e-9).x
    own = special.log_softmax(slope * S + offsets, axis=1)[np.arange(len(y)), y]
    classes = np.flatnonzero(~is_single)
    n_effective = len(classes) ** 2 / np.sum(1 / np.bincount(y)[classes])
    nats = n_effective * (np.log(4) + np.mean([own[y == label].mean() for label in classes]))
    trust, (plain, _) = nats**2 / (nats**2 + 49), fit_temperature(left_out, 1e-5, 0.4 * has_single)

    link = fit_link(left_out, shares)
    assert 0.5 < trust < 0.99
    assert link.trust == pytest.approx(trust, abs=1e-4)
    assert link.temperature == pytest.approx(plain ** (1 - trust) / slope**trust, rel=1e-4)
    expected = trust * (1 - 0.4 * has_single) * np.array(offsets)
    np.testing.assert_allclose(link.offsets, expected, atol=1e-4)


def test_a_row_s_optimism_is_about_what_a_refit_without_it_takes_back():
    rng, y = np.random.default_rng(0), np.arange(120) % 12
    S = rng.normal(size=(120, 12)) + 2 * np.eye(12)[y]

    def link(weights):
        return fit_link(LeftOutScores(S, y, weights, np.zeros(12, bool), 0), np.ones(12) / 12)

    whole = link(np.ones(120))
    refitted = [link(1.0 * (np.arange(120) != row)).offsets[y[row]] for row in range(24)]
    changes = whole.offsets[y[:24]] - refitted
    np.testing.assert_allclose(whole.optimism[:24], changes, atol=0.04)
    assert np.ptp(changes) > 0.15


def test_the_rows_of_a_group_move_the_offsets_as_one_row_does():
    rng, y = np.random.default_rng(0), np.arange(30) % 3
    S, rows = rng.normal(size=(30, 3)) + [0.5, 3, 3] * np.eye(3)[y], np.repeat(np.arange(30), 10)
    links = [
        fit_link(
            LeftOutScores(S[r], y[r], np.ones(len(r)), np.zeros(3, bool), 0, g), np.ones(3) / 3
        )
        for r, g in [(np.arange(30), None), (rows, rows), (rows, None)]
    ]
    once, grouped, repeated = (np.ptp(link.offsets) for link in links)
    assert abs(grouped - once) < 0.5 * (repeated - once)


@pytest.mark.parametrize(("counts", "gate"), [([80, 12, 6, 2], 1), ([19, 9, 6, 6], 0.5)])
def test_the_log_priors_from_labels_alone(counts, gate):
    rng, counts, y = np.random.default_rng(0), np.array(counts), np.repeat(range(4), counts)
    S = rng.normal(size=(len(y), 4)) + 2 * np.eye(4)[y]
    left_out = LeftOutScores(S, y, np.ones(len(y)), np.zeros(4, bool), 0)
    weighting, floored = estimate_shares(left_out, counts, None), np.maximum(counts, 6)
    log_priors = weighting.offsets - fit_link(left_out, weighting.shares).offsets
    np.testing.assert_allclose(log_priors, gate * np.log((floored + 8) / 14), atol=1e-12)
    np.testing.assert_allclose(weighting.shares, floored**gate / np.sum(floored**gate))


def test_the_few_classes_with_two_labels_do_not_draw_in_those_with_one():
    losses = []
    for seed in range(3):
        rng, y = np.random.default_rng(seed), np.arange(2000) % 100
        X = 0.8 * rng.normal(size=(100, 32))[y] + rng.normal(size=(2000, 32))
        known = np.where(np.isin(range(1000), rows_to_label(X[:1000], None, 110)), y[:1000], -1)
        auto, uniform = (SemiSupervisedClassifier(priors=p).fit(X[:1000], known) for p in BOTH)
        losses.append(uniform.score(X[1000:], y[1000:]) - auto.score(X[1000:], y[1000:]))
    assert np.mean(losses) < 0.01


def test_the_pool_s_shares_are_those_of_greatest_likelihood():
    rng, counts = np.random.default_rng(0), np.array([5, 5, 9])
    y = rng.choice(3, 2000, p=[0.7, 0.2, 0.1])
    S = 2 * (rng.normal(size=(2000, 3)) + 2 * np.eye(3)[y])  # the log likelihoods, but for a shift

    def loss(logits):
        shares = special.softmax(logits)
        return -0.9 * np.log(np.exp(S) @ shares).mean() - 0.1 * counts @ np.log(shares) / 19

    shares = special.softmax(optimize.minimize(loss, np.zeros(3), tol=1e-10).x)
    excess = np.log(shares[0] / shares[1])
    weight, log_priors = pool_evidence(Link(1.0, np.zeros(3), 0.5), counts, PoolScores(S, 0.1))
    np.testing.assert_allclose(log_priors, [excess**3 / (excess**2 + 1), 0, 0], atol=1e-4)
    distance = np.abs(shares - counts / 19).sum() / 2
    assert weight == pytest.approx(0.5 * (distance - 0.2) / 0.25, abs=1e-4)


@pytest.mark.parametrize(("n_hard", "expected"), [(5, -10 + np.log(0.6)), (19, -9.0)])
def test_a_hard_class_gets_its_own_conformal_threshold(n_hard, expected):
    values = np.r_[-10, np.linspace(-9, -2, n_hard - 1), np.linspace(-0.9, -0.1, 200)]
    codes = np.append(np.zeros(n_hard, int), 1 + np.arange(200) % 2)
    classes, shares = np.arange(3), np.arange(1, len(values) + 1) / len(values)

    def thresholds(guarded):
        fields = {"classes": classes, "codes": codes, "guarded": classes[guarded]}
        return set_thresholds(Calibration(1.0, values, shares, **fields), classes, None, 0.9, False)

    common = thresholds([])[0]
    assert -1 < common < 0
    np.testing.assert_allclose(thresholds([0, 1, 2]), [expected, common, common])
    np.testing.assert_allclose(thresholds([1, 2]), common)


@pytest.mark.parametrize(("n_classes", "is_hard"), [(16, True), (18, False)])
def test_among_more_classes_it_takes_more_misses_to_be_hard(n_classes, is_hard):
    """Two of class 0's five rows are missed, which has a chance of 0.081."""
    n, classes = 5 * n_classes, np.arange(n_classes)
    codes, values = np.roll(np.arange(n) % n_classes, 1), np.linspace(-9, -1, n)
    codes[[0, n_classes + 1]] = 0, codes[0]
    fields = {"classes": classes, "codes": codes, "guarded": classes}
    calibration = Calibration(1.0, values, np.arange(1, n + 1) / n, **fields)
    thresholds = set_thresholds(calibration, classes, None, 0.9, False)
    assert (thresholds < calibration.threshold(0.9)).tolist() == [is_hard] + [False] * (n // 5 - 1)


def test_a_pool_shows_the_class_that_a_quota_of_labels_hides():
    figures = []
    for X, y in map(traffic, range(4)):
        known, new = quota(y[:1500], 8), (X[1500:], y[1500:])
        auto, uniform = (SemiSupervisedClassifier(priors=p).fit(X[:1500], known) for p in BOTH)
        assert auto.pool_weight_ <= 0.05
        assert auto.class_prior_.sum() == pytest.approx(1)
        np.testing.assert_allclose(uniform.class_prior_, 1 / 7)
        scores = auto.score(*new), uniform.score(*new)
        figures.append([*scores, auto.class_prior_[OTHER], coverage(auto, *new)])
    accuracy, with_uniform, share, covered = np.mean(figures, axis=0)
    assert accuracy > 0.85 > with_uniform + 0.25
    assert 0.7 < share < 0.9
    assert covered > 0.86


def test_the_shares_count_every_copy_and_need_no_fit_on_the_pool(monkeypatch):
    rng, y = np.random.default_rng(0), np.arange(600) % 3
    X = rng.normal(size=(600, 16)) + 5 * np.eye(3, 16)[y]
    rows = np.append(np.arange(600), np.zeros(600, int))  # half of the traffic is one row
    known = np.where(np.arange(1200) < 30, y[rows], -1)
    for most_labels in 3000, 20:
        monkeypatch.setattr("skdircol._pool.semi_supervised.MOST_EXACT", most_labels)
        model = SemiSupervisedClassifier().fit(X[rows], known)
        np.testing.assert_allclose(model.class_prior_, [4 / 6, 1 / 6, 1 / 6], atol=0.03)


@pytest.mark.parametrize("n_shots", [2, 5])
@pytest.mark.parametrize("separation", [0, 0.3, 0.8])
def test_on_balanced_classes_and_on_noise_no_class_takes_over(n_shots, separation):
    for seed in range(6):
        rng, y = np.random.default_rng(seed), np.arange(1200) % 6
        X = separation * rng.normal(size=(6, 20))[y] + rng.normal(size=(1200, 20))
        auto, uniform = (
            SemiSupervisedClassifier(priors=priors).fit(X[:400], quota(y[:400], n_shots))
            for priors in BOTH
        )
        assert auto.score(X[400:], y[400:]) > uniform.score(X[400:], y[400:]) - 0.04
        assert auto.class_prior_.max() < 0.4


@pytest.mark.parametrize("settings", [{}, {"compact": True}, {"n_landmarks": 100}])
def test_without_a_pool_a_class_with_most_labels_is_common(settings):
    X, y = traffic(0)
    auto, uniform = (FewShotClassifier(priors=p, **settings).fit(X[:600], y[:600]) for p in BOTH)
    assert auto.class_prior_[OTHER] == pytest.approx(0.85, abs=0.05)
    accuracy = auto.score(X[600:], y[600:])
    assert accuracy > max(0.87, uniform.score(X[600:], y[600:]) + 0.03)


@pytest.mark.parametrize("counts", [[20] * 6 + [2] * 2, [20, 20, 2], [15, 15, 15, 3, 3, 3, 8, 8]])
def test_classes_with_few_labels_are_not_taken_to_be_rare(counts):
    rng, y = np.random.default_rng(0), np.repeat(np.arange(len(counts)), counts)
    X = rng.normal(size=(len(counts), 20))[y] + rng.normal(size=(len(y), 20))
    np.testing.assert_allclose(FewShotClassifier().fit(X, y).class_prior_, 1 / len(counts))


def test_a_broad_class_gets_room_with_as_many_labels_as_a_narrow_one():
    recalls = []
    for X, y in map(traffic, range(4)):
        rows, others = quota(y[:1500], 15) >= 0, X[1500:][y[1500:] == OTHER]
        fits = (FewShotClassifier(priors=p).fit(X[:1500][rows], y[:1500][rows]) for p in BOTH)
        recalls.append([np.mean(fitted.predict(others) == OTHER) for fitted in fits])
    auto, uniform = np.mean(recalls, axis=0)
    assert auto > uniform + 0.1


@pytest.mark.parametrize("labelling", [lambda X, y: quota(y, 8), selected], ids=["quota", "active"])
def test_given_priors_are_met_and_not_counted_twice(labelling):
    rng, priors = np.random.default_rng(0), np.array([0.85, 0.1, 0.05])
    y = rng.choice(3, 4000, p=priors)
    X = rng.normal(size=(4000, 20)) + 3 * np.eye(3, 20)[y]
    model = SemiSupervisedClassifier(priors=priors).fit(X[:2000], labelling(X[:2000], y[:2000]))
    np.testing.assert_allclose(model.class_prior_, priors)
    np.testing.assert_allclose(model.predict_proba(X[2000:]).mean(axis=0), priors, atol=0.02)
    assert np.mean(model.predict(X[y > 0]) == y[y > 0]) > 0.7


def test_priors_of_other_traffic_are_not_forced_on_the_pool():
    rng, y = np.random.default_rng(0), np.arange(2000) % 4
    X = rng.normal(size=(2000, 20)) + 5 * np.eye(4, 20)[y]
    model = SemiSupervisedClassifier(priors=[1, 1, 1, 30]).fit(X[:800], quota(y[:800], 10))
    assert model.predict_proba(X[800:])[:, 3].mean() < 0.6 < model.class_prior_[3]


@pytest.mark.simulation
@pytest.mark.parametrize("kind", [FewShotClassifier, NearestCentroidCertified])
@pytest.mark.parametrize("n_labels", [400, "quota"])
def test_default_sets_cover_skewed_traffic(kind, n_labels, n_runs):
    covered = []
    for X, y in map(traffic, range(n_runs(quick=10, long=100))):
        rows = np.arange(400) if n_labels == 400 else np.flatnonzero(quota(y[:1500], 15) >= 0)
        fits = kind().fit(X[rows], y[rows]), kind(priors=[1] * 7).fit(X[rows], y[rows])
        covered.append([coverage(fitted, X[1500:], y[1500:]) for fitted in fits])
    by_default, if_told_equal_shares = np.mean(covered, axis=0)
    assert by_default > 0.86 > if_told_equal_shares


def test_suspects_on_skewed_traffic():
    found = []
    for X, y in map(traffic, range(3)):
        wrong = np.append((y[:20] + 1 + np.arange(20) % 6) % 7, y[20:500])
        found.append(np.mean(np.array(suspect_labels(X[:500], wrong)["row"][:20]) < 20))
    assert np.mean(found) > 0.75
