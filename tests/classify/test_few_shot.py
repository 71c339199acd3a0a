import pickle

import numpy as np
import pytest
import scipy.sparse
from outcomes import host
from scipy import optimize, special
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skdircol import FewShotClassifier
from skdircol._base.labelled import LabelledRows
from skdircol._blocks.rows import Rows
from skdircol._kernel import kernel_fit
from skdircol._kernel.kernel_fit import RIDGES


def plain_kernel(landmarks, whitening):
    """Return the kernel of some rows with the landmarks, from explicit whitened rows."""
    (n, d), mean = landmarks.shape, landmarks.mean(axis=0)
    S, W = np.cov(landmarks.T, bias=True), np.eye(d)
    if whitening:
        values, vectors = np.linalg.eigh(S + 3 * np.trace(S) / d * max(1, d / n) * np.eye(d))
        W = vectors / np.sqrt(values)
    lift = np.sqrt(np.mean(((landmarks - mean) @ W) ** 2))

    def unit(X):
        Z = np.column_stack([(X - mean) @ W, np.full(len(X), lift)])
        return Z / np.linalg.norm(Z, axis=1, keepdims=True)

    return lambda X: np.exp(-np.sum((unit(X)[:, None] - unit(landmarks)) ** 2, axis=2))


def plain_coefficients(K, K_landmarks, y, ridge, left_out=(), weights=1.0, centred=True):
    """Minimise the weighted squared error, plus the ridge times the squared norm."""
    totals = np.bincount(y, weights * np.ones(len(y)))
    weights = weights * (len(y) / len(totals) / totals)[y] * ~np.isin(np.arange(len(y)), left_out)
    Y = np.eye(len(totals))[y] - centred / len(totals)
    root = np.linalg.cholesky(K_landmarks)
    F = np.linalg.solve(root, K.T).T
    solution = np.linalg.solve(F.T * weights @ F + ridge * np.eye(len(root)), F.T * weights @ Y)
    return np.linalg.solve(root.T, solution)


def plain_left_out(K, y, ridge, groups, weights=1.0):
    """Refit without each row's group, and without its landmarks, which are the first rows."""
    scores = np.empty((len(y), y.max() + 1))
    for group in np.unique(groups):
        rows = np.flatnonzero(groups == group)
        kept = np.setdiff1d(np.arange(K.shape[1]), rows)
        coefficients = plain_coefficients(
            K[:, kept], K[kept][:, kept], y, ridge, rows, weights, centred=False
        )
        scores[rows] = K[rows][:, kept] @ coefficients
    return scores


@pytest.mark.parametrize("whitening", [False, True])
@pytest.mark.parametrize("n_features", [7, 200])
def test_scores_are_those_of_kernel_ridge(backend, labelled, whitening, n_features):
    X, y = labelled
    X = np.column_stack([X, np.random.default_rng(0).normal(size=(len(X), n_features - 7))])
    model = FewShotClassifier(ridge=0.3, whitening=whitening, priors="uniform")
    fitted = model.fit(backend.asarray(X[:90]), y[:90])
    kernel = plain_kernel(X[:90], whitening)
    expected = kernel(X[90:]) @ plain_coefficients(kernel(X[:90]), kernel(X[:90]), y[:90], 0.3)
    actual = fitted.decision_function(backend.asarray(X[90:]))
    assert backend.holds(actual)
    np.testing.assert_allclose(host(actual), expected, atol=1e-9)
    np.testing.assert_allclose(fitted.score_samples(X[90:]), expected.max(axis=1), atol=1e-9)


def fit_on_first(X, y, weights, groups, n_landmarks, ridges, whitening):
    """Fit with the first rows as landmarks. Two equal ridges take the route of eigenpairs."""
    every = np.arange(len(y))
    rows = LabelledRows(Rows.of(X), np.unique(y), y, every, weights, groups)
    points = Rows.of(X[:n_landmarks, :])
    return kernel_fit._best_fit(rows, points, every[:n_landmarks], every, ridges, [whitening])


both_routes = pytest.mark.parametrize("ridges", [[0.1], [0.1, 0.1]], ids=["cholesky", "eigenpairs"])


@pytest.mark.parametrize("n_landmarks", [140, 20])
@pytest.mark.parametrize("grouped", [False, True])
@both_routes
def test_left_out_scores_and_landmarks_equal_refitting(
    backend, labelled, small_blocks, n_landmarks, grouped, ridges
):
    (X, y), every, rng = labelled, np.arange(140), np.random.default_rng(0)
    groups, weights = rng.integers(50, size=140) if grouped else every, rng.uniform(0.5, 2, 140)
    rows = Rows.of(backend.asarray(X))
    fit = fit_on_first(
        rows.data, y, weights, groups if grouped else None, n_landmarks, ridges, True
    )
    K = plain_kernel(X[:n_landmarks], True)(X)
    expected = plain_left_out(K, y, 0.1, groups, weights)
    np.testing.assert_allclose(fit.left_out.scores, expected, atol=1e-8)
    assert backend.holds(fit.rule.coefficients)
    scores = np.vstack([host(block) for block in fit.rule.scores(rows)])
    expected = K @ plain_coefficients(K, K[:n_landmarks], y, 0.1, weights=weights)
    np.testing.assert_allclose(scores, expected, atol=1e-8)


@both_routes
@pytest.mark.parametrize("n_landmarks", [4, 8])
def test_with_no_row_to_leave_out_the_scores_are_the_fit_s_own(ridges, n_landmarks):
    X, y = np.random.default_rng(0).normal(size=(8, 5)), np.arange(8) % 4
    fit = fit_on_first(X, y, np.ones(8), y, n_landmarks, ridges, False)
    K = plain_kernel(X[:n_landmarks], False)(X)
    expected = K @ plain_coefficients(K, K[:n_landmarks], y, 0.1)
    np.testing.assert_allclose(fit.left_out.scores, expected, atol=1e-8)


@pytest.mark.parametrize("ridge", [1e-12, 1e12])
def test_a_ridge_far_from_the_kernel_s_size_in_float32(ridge):
    y = np.arange(600) % 2
    X = (np.random.default_rng(0).normal(size=(600, 2)) + 5 * y[:, None]).astype("f")
    fitted = FewShotClassifier(ridge=ridge, whitening=False).fit(X[:300], y[:300])
    assert np.isfinite(fitted.predict_proba(X)).all()
    assert ridge < 1 or fitted.score(X, y) > 0.99


@pytest.mark.parametrize("n_landmarks", ["auto", 400])
@pytest.mark.parametrize("is_balanced", [True, False])
def test_settings_from_a_sample_do_as_well_as_those_from_all_rows(
    monkeypatch, n_landmarks, is_balanced
):
    rng, shares = np.random.default_rng(0), np.array([1 if is_balanced else 30, 1, 1, 1, 1])
    y, y_new = rng.choice(5, 700, p=shares / shares.sum()), np.arange(2000) % 5
    means = 0.5 * rng.normal(size=(5, 20))
    X, X_new = (means[codes] + rng.normal(size=(len(codes), 20)) for codes in (y, y_new))
    whole = FewShotClassifier(n_landmarks=n_landmarks).fit(X, y)
    for module in "kernel_fit", "training":
        monkeypatch.setattr(f"skdircol._kernel.{module}.TRIAL_ROWS", 120)
    sampled = FewShotClassifier(n_landmarks=n_landmarks).fit(X, y)
    assert sampled.score(X_new, y_new) > whole.score(X_new, y_new) - 0.02
    assert 0.86 < sampled.predict_set(X_new)[np.arange(2000), y_new].mean() < 0.95


def test_a_sample_s_ridges_are_scaled_by_the_weights_of_the_classes(monkeypatch):
    # The rows weigh 7, 0.7 and 0.7 in the fit. In the sample of 2, 7 and 7 they weigh 16 / 6 and
    # 16 / 21. Most sampled rows weigh about as before, but the rare class decides the ridge.
    y = np.repeat([0, 1, 2], [2, 20, 20])
    X = np.random.default_rng(0).normal(size=(42, 10)) + 3 * np.eye(3, 10)[y]
    tried, best_fit = [], kernel_fit._best_fit
    for module in "kernel_fit", "training":
        monkeypatch.setattr(f"skdircol._kernel.{module}.TRIAL_ROWS", 16)
    monkeypatch.setattr(kernel_fit, "_best_fit", lambda *a: tried.append(a) or best_fit(*a))
    fitted = FewShotClassifier(whitening=False).fit(X, y)
    ratio = (7 + 0.7 + 0.7) / (16 / 6 + 2 * 16 / 21)
    on_sample, _ = tried
    np.testing.assert_allclose(on_sample[4], np.array(RIDGES) / ratio)
    assert fitted.ridge_ == pytest.approx(ratio * best_fit(*on_sample).ridge)


def test_a_fit_with_few_landmarks_learns_from_all_rows(labelled):
    X, y = labelled
    fitted = FewShotClassifier(ridge=0.1, whitening=True, priors="uniform", n_landmarks=20).fit(
        X, y
    )
    chosen = np.sort(fitted.kneighbors(X[:1], 20)[1][0])
    K = plain_kernel(X[chosen], True)(X)
    expected = K @ plain_coefficients(K, K[chosen], y, 0.1)
    np.testing.assert_allclose(fitted.decision_function(X), expected, atol=1e-8)


@pytest.mark.parametrize("n_landmarks", [20, 60, 290, 300])
def test_sets_cover_with_any_number_of_landmarks(n_landmarks):
    def draw(n_rows, rng):
        y = np.arange(n_rows) % 10
        return means[y] + rng.normal(size=(n_rows, 200)), y

    rng, shares = np.random.default_rng(0), []
    means = 0.25 * rng.normal(size=(10, 200))
    for _ in range(8):
        fitted, (X, y) = (
            FewShotClassifier(n_landmarks=n_landmarks).fit(*draw(300, rng)),
            draw(500, rng),
        )
        shares.append(fitted.predict_set(X)[np.arange(500), y].mean())
    assert 0.87 < np.mean(shares) < 0.96


@pytest.mark.parametrize("n_features", [1, 3])
@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("n_landmarks", [20, 300])
def test_landmarks_whose_kernel_is_singular_in_float32(n_features, convert, n_landmarks):
    rng, y = np.random.default_rng(0), np.arange(2000) % 2
    X = rng.normal(size=(2000, n_features)) * 100.0 ** -np.arange(n_features) + 1000
    X[:, 0] += 4 * y
    X, model = convert(X.astype("f")), FewShotClassifier(n_landmarks=n_landmarks, whitening=True)
    sets = model.fit(X[:1000], y[:1000]).predict_set(X[1000:])
    assert model.score(X[1000:], y[1000:]) > 0.96
    assert 0.86 < sets[np.arange(1000), y[1000:]].mean() < 0.96


def test_a_weight_scales_the_loss_and_zero_removes_the_row(backend, labelled):
    X, y = labelled
    weights = np.random.default_rng(0).uniform(0.3, 3, 140) * (np.arange(140) % 5 > 0) * (y != 2)
    model = FewShotClassifier(ridge=0.3, whitening=False, priors="uniform")
    fitted = model.fit(backend.asarray(X), y, sample_weight=weights)
    assert fitted.classes_.tolist() == [0, 1, 3]
    kept, codes = X[weights > 0], np.searchsorted([0, 1, 3], y[weights > 0])
    kernel = plain_kernel(kept, False)
    coefficients = plain_coefficients(*[kernel(kept)] * 2, codes, 0.3, weights=weights[weights > 0])
    np.testing.assert_allclose(fitted.decision_function(X), kernel(X) @ coefficients, atol=1e-9)


@pytest.mark.parametrize("dtype", ["f", "d"])
@pytest.mark.parametrize("weight", [1e3, 1e7])
def test_one_heavy_row_does_not_drown_its_class(dtype, weight):
    X, y = load_digits(return_X_y=True)
    X, weights = X.astype(dtype), np.where(np.arange(100) < 10, weight, 1)
    plain, heavy = (FewShotClassifier().fit(X[:100], y[:100], w) for w in (None, weights))
    assert heavy.score(X, y) > plain.score(X, y) - 0.02
    assert heavy.predict_set(X[:100]).sum(axis=1).mean() < 2


def test_auto_takes_the_least_left_out_loss(labelled):
    X, y = labelled[0][:40], labelled[1][:40].copy()
    y[:6] = (y[:6] + 1) % 4
    weights, doubt, rows, losses = 1 / (4 * np.bincount(y)[y]), 1 / 42, np.arange(40), {}
    for whitening in False, True:
        K = plain_kernel(X, whitening)(X)
        for ridge in RIDGES:
            S = plain_left_out(K, y, ridge, rows)
            rival = np.where(np.eye(4, dtype=bool)[y], -np.inf, S).argmax(axis=1)

            def loss(log_temperature, S=S, rival=rival):
                L = special.log_softmax(S / np.exp(log_temperature), axis=1)
                return -weights @ ((1 - doubt) * L[rows, y] + doubt * L[rows, rival])

            best = optimize.minimize_scalar(loss, bounds=(-8, 3), options={"xatol": 1e-8})
            losses[best.fun] = ridge, whitening, np.exp(best.x)
    ridge, whitening, temperature = losses[min(losses)]
    fitted = FewShotClassifier(priors="uniform").fit(X, y)
    assert (fitted.ridge_, fitted.whitening_) == (ridge, whitening)
    expected = special.softmax(fitted.decision_function(X) / temperature, axis=1)
    np.testing.assert_allclose(fitted.predict_proba(X), expected, atol=1e-5)


@pytest.mark.parametrize("n_landmarks", ["auto", 140])
def test_repeating_every_row_changes_nothing(labelled, n_landmarks):
    X, y = labelled
    once = FewShotClassifier().fit(X, y)
    thrice = FewShotClassifier(n_landmarks=n_landmarks).fit(np.tile(X, (3, 1)), np.tile(y, 3))
    np.testing.assert_allclose(thrice.predict_proba(X), once.predict_proba(X), atol=1e-9)


def test_repeats_do_not_end_the_exact_fit(labelled, monkeypatch):
    monkeypatch.setattr("skdircol._kernel.kernel_fit.MOST_EXACT", 150)
    monkeypatch.setattr("skdircol._kernel.kernel_fit._LANDMARKS_BEYOND", 100)
    X, y = np.tile(labelled[0], (2, 1)), np.tile(labelled[1], 2)
    assert FewShotClassifier().fit(X, y).n_landmarks_ == 140
    X = X + np.random.default_rng(0).normal(size=X.shape)
    n_landmarks = [FewShotClassifier().fit(X[:n], y[:n]).n_landmarks_ for n in (151, 180, 280)]
    assert n_landmarks == [149, 125, 100]


@pytest.mark.parametrize("n_landmarks", ["auto", 30])
@pytest.mark.parametrize("kind", ["sparse", "dask", "streamed", "far", "tiny", "huge", "float32"])
def test_every_kind_of_input_gives_one_answer(backend, labelled, kind, n_landmarks):
    X, y = labelled
    if kind == "dask":
        data = pytest.importorskip("dask.array").from_array(X, chunks=((50, 0, 1, 89), 4))
    else:
        scaled = {"far": X + 1e6, "tiny": 1e-25 * X.astype("f"), "huge": 1e25 * X.astype("f")}
        data = {"sparse": scipy.sparse.csr_array(X), "float32": X.astype("f"), **scaled}.get(
            kind, X
        )
    expected = FewShotClassifier(n_landmarks=n_landmarks).fit(X, y).predict_proba(X)
    fitted = FewShotClassifier(n_landmarks=n_landmarks, backend=backend).fit(data, y)
    actual = host(fitted.predict_proba(data))
    assert actual.dtype == data.dtype
    np.testing.assert_allclose(actual, expected, atol=1e-3 if data.dtype == "f" else 1e-7)


def test_it_beats_logistic_regression_on_digits():
    X, y = load_digits(return_X_y=True)
    rng, gains = np.random.default_rng(0), []
    for _ in range(10):
        shots = np.concatenate([rng.choice(np.flatnonzero(y == c), 5, False) for c in range(10)])
        logistic = make_pipeline(StandardScaler(), LogisticRegression(C=0.1))
        ours, theirs = (
            m.fit(X[shots], y[shots]).score(X, y) for m in (FewShotClassifier(), logistic)
        )
        gains.append(ours - theirs)
    assert np.mean(gains) > 0.02


def test_classes_along_one_ray():
    rng, y = np.random.default_rng(0), np.arange(400) % 4
    X = y[:, None] + 0.1 * rng.normal(size=(400, 1))
    assert FewShotClassifier().fit(X[:80], y[:80]).score(X[80:], y[80:]) > 0.95


def test_the_stored_size_grows_by_a_fingerprint_a_row_beyond_the_landmarks():
    rng, y = np.random.default_rng(0), np.arange(20_000) % 4
    X = rng.normal(size=(20_000, 8)) + 3 * np.eye(8)[y]
    small, large = (FewShotClassifier(n_landmarks=50).fit(X[:n], y[:n]) for n in (2000, 20_000))
    assert small.n_landmarks_ == large.n_landmarks_ == 50
    assert len(pickle.dumps(large)) - 4 * 18_000 < 1.1 * len(pickle.dumps(small))
    assert large.score(X, y) > 0.93


def test_rows_that_are_all_the_same():
    probabilities = FewShotClassifier().fit(np.ones((6, 3)), [0, 1] * 3).predict_proba([[1, 1, 1]])
    np.testing.assert_allclose(probabilities, 0.5)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"ridge": 0}, "ridge must be"),
        ({"whitening": "yes"}, "whitening must be"),
        ({"whitening": 0.5}, "whitening must be"),
        ({"n_landmarks": 3}, "fewer than the 4 classes"),
        ({"priors": [0.5, 0.5]}, "for 4 classes"),
        ({"priors": [1, 1, 1, 0]}, "one positive number"),
        ({"priors": "balanced"}, "priors must be"),
    ],
)
def test_bad_parameters(labelled, parameters, message):
    with pytest.raises(ValueError, match=message):
        FewShotClassifier(**parameters).fit(*labelled)


def test_row_ids_as_labels_are_refused():
    with pytest.raises(ValueError, match=r"GB.*row ids"):
        FewShotClassifier().fit(np.zeros((400_000, 2)), np.arange(400_000))
