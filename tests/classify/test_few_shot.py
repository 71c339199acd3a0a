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
from skdircol._blocks.rows import Rows
from skdircol._classify.kernel import Kernel
from skdircol._classify.ridge import RidgePath
from skdircol._classify.tuning import RIDGES, draw_landmarks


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


def plain_coefficients(K, K_landmarks, y, ridge, left_out=None):
    """Minimise the weighted squared error, plus the ridge times the squared norm."""
    counts = np.bincount(y)
    weights = (counts.mean() / counts)[y] * (np.arange(len(y)) != left_out)
    Y = np.eye(len(counts))[y] - 1 / len(counts)
    root = np.linalg.cholesky(K_landmarks)
    F = np.linalg.solve(root, K.T).T
    solution = np.linalg.solve(F.T * weights @ F + ridge * np.eye(len(root)), F.T * weights @ Y)
    return np.linalg.solve(root.T, solution)


def plain_left_out(K, K_landmarks, y, ridge, rows):
    return np.array([K[i] @ plain_coefficients(K, K_landmarks, y, ridge, i) for i in rows])


@pytest.mark.parametrize("whitening", [False, True])
@pytest.mark.parametrize("n_features", [7, 200])
def test_scores_are_those_of_kernel_ridge(backend, labelled, whitening, n_features):
    X, y = labelled
    X = np.column_stack([X, np.random.default_rng(0).normal(size=(len(X), n_features - 7))])
    fitted = FewShotClassifier(ridge=0.3, whitening=whitening).fit(backend.asarray(X[:90]), y[:90])
    kernel = plain_kernel(X[:90], whitening)
    expected = kernel(X[90:]) @ plain_coefficients(kernel(X[:90]), kernel(X[:90]), y[:90], 0.3)
    actual = fitted.decision_function(backend.asarray(X[90:]))
    assert backend.holds(actual)
    np.testing.assert_allclose(host(actual), expected, atol=1e-9)
    np.testing.assert_allclose(fitted.score_samples(X[90:]), expected.max(axis=1), atol=1e-9)


@pytest.mark.parametrize("n_landmarks", [140, 20])
def test_left_out_scores_and_landmarks_equal_refitting(
    backend, labelled, small_blocks, n_landmarks
):
    X, y = labelled
    landmarks, rows = Rows.of(backend.asarray(X[:n_landmarks])), Rows.of(backend.asarray(X))
    path = RidgePath.on_landmarks(Kernel.of(landmarks, True), landmarks, y[:n_landmarks])
    path = path.on_all_rows(rows, y) if n_landmarks < len(y) else path
    K = plain_kernel(X[:n_landmarks], True)(X)
    expected = plain_left_out(K, K[:n_landmarks], y, 0.1, range(20))
    np.testing.assert_allclose(path.left_out(0.1).scores[:20], expected, atol=1e-8)
    scores = np.vstack([host(block) for block in path.rule(0.1).scores(rows)])
    np.testing.assert_allclose(
        scores, K @ plain_coefficients(K, K[:n_landmarks], y, 0.1), atol=1e-8
    )


def test_a_fit_with_few_landmarks_learns_from_all_rows(labelled):
    X, y = labelled
    fitted = FewShotClassifier(ridge=0.1, whitening=True, n_landmarks=20).fit(X, y)
    chosen = draw_landmarks(Rows.of(X), y, 20).rows
    K = plain_kernel(X[chosen], True)(X)
    expected = K @ plain_coefficients(K, K[chosen], y, 0.1)
    np.testing.assert_allclose(fitted.decision_function(X), expected, atol=1e-8)


def test_auto_takes_the_least_left_out_loss(labelled):
    X, y = labelled[0][:40], labelled[1][:40].copy()
    y[:6] = (y[:6] + 1) % 4
    weights, doubt, rows, losses = 1 / (4 * np.bincount(y)[y]), 1 / 42, np.arange(40), {}
    for whitening in False, True:
        K = plain_kernel(X, whitening)(X)
        for ridge in RIDGES:
            S = plain_left_out(K, K, y, ridge, rows)
            rival = np.where(np.eye(4, dtype=bool)[y], -np.inf, S).argmax(axis=1)

            def loss(log_temperature, S=S, rival=rival):
                L = special.log_softmax(S / np.exp(log_temperature), axis=1)
                return -weights @ ((1 - doubt) * L[rows, y] + doubt * L[rows, rival])

            best = optimize.minimize_scalar(loss, bounds=(-8, 3), options={"xatol": 1e-8})
            losses[best.fun] = ridge, whitening, np.exp(best.x)
    ridge, whitening, temperature = losses[min(losses)]
    fitted = FewShotClassifier().fit(X, y)
    assert (fitted.ridge_, fitted.whitening_) == (ridge, whitening)
    expected = special.softmax(fitted.decision_function(X) / temperature, axis=1)
    np.testing.assert_allclose(fitted.predict_proba(X), expected, atol=1e-5)


@pytest.mark.parametrize("n_landmarks", ["auto", 140])
def test_repeated_rows_count_once(labelled, n_landmarks):
    X, y = labelled
    once = FewShotClassifier().fit(X, y)
    thrice = FewShotClassifier(n_landmarks=n_landmarks).fit(np.tile(X, (3, 1)), np.tile(y, 3))
    np.testing.assert_allclose(thrice.predict_proba(X), once.predict_proba(X), atol=1e-9)


def test_repeats_do_not_end_the_exact_fit(labelled, monkeypatch):
    monkeypatch.setattr("skdircol._classify.tuning.MOST_EXACT", 150)
    monkeypatch.setattr("skdircol._classify.tuning._LANDMARKS_BEYOND", 100)
    X, y = np.tile(labelled[0], (2, 1)), np.tile(labelled[1], 2)
    assert FewShotClassifier().fit(X, y).n_landmarks_ == 140
    assert FewShotClassifier().fit(X + np.arange(280)[:, None] / 280, y).n_landmarks_ == 100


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


def test_the_stored_size_does_not_grow_beyond_the_landmarks():
    rng, y = np.random.default_rng(0), np.arange(4000) % 4
    X = rng.normal(size=(4000, 8)) + 3 * np.eye(8)[y]
    small, large = (FewShotClassifier(n_landmarks=50).fit(X[:n], y[:n]) for n in (400, 4000))
    assert small.n_landmarks_ == large.n_landmarks_ == 50
    assert len(pickle.dumps(large)) < 1.1 * len(pickle.dumps(small))
    assert large.score(X, y) > 0.93


def test_rows_that_are_all_the_same():
    with pytest.warns(UserWarning, match="nothing to calibrate on"):
        probabilities = (
            FewShotClassifier().fit(np.ones((6, 3)), [0, 1] * 3).predict_proba([[1, 1, 1]])
        )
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
