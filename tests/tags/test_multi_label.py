import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn
from outcomes import host
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict, cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from tagged import as_lists, first_labelled, micro_f1, tagged_rows

from skdircol import MultiLabelClassifier
from skdircol._kernel import kernel_fit
from skdircol._tags import classifier

X, Y, NAMES = tagged_rows(2400)
X_NEW, Y_NEW = X[900:], Y[900:]
pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")
with_and_without_a_pool = pytest.mark.parametrize("n_rows", [100, 300], ids=["alone", "pool"])

# These checks pass class labels, such as 1 and 2, expect one back, or name the argument y.
OF_ONE_LABEL = """estimators_dtypes sample_weights_pandas_series sample_weights_not_an_array
sample_weights_shape sample_weights_not_overwritten sample_weight_equivalence_on_dense_data
sample_weight_equivalence_on_sparse_data estimator_sparse_array estimator_sparse_matrix
classifier_data_not_an_array classifiers_one_label classifiers_one_label_sample_weights
classifiers_classes classifiers_train classifiers_regression_target fit2d_1feature
classifier_not_supporting_multiclass requires_y_none""".split()  # noqa: SIM905


@parametrize_with_checks(
    [MultiLabelClassifier()],
    expected_failed_checks=lambda _: {f"check_{name}": "one label" for name in OF_ONE_LABEL},
)
@pytest.mark.filterwarnings("default")
def test_check_estimator(estimator, check):
    if sklearn.__version__.startswith("1.6") and "multi" not in str(check):
        pytest.skip("scikit-learn 1.6 gives the labels 1 and 2 to nearly every other check")
    check(estimator)


def fit(n_rows=100, X=X, Y=Y, **arguments):
    return MultiLabelClassifier().fit(X[:n_rows], first_labelled(Y[:n_rows], 100), **arguments)


def calibration_error(Y, p):
    """The mean gap between the probabilities and the frequencies, in 10 bins."""
    return np.abs(np.bincount((10 * p).astype(int).ravel(), (p - Y).ravel())).sum() / Y.size


def test_the_scores_are_those_of_kernel_ridge_regression():
    state = fit()._state
    rows = kernel_fit.Rows.of(X[:100])
    points = [kernel_fit.Space.of(rows, whitening).points(rows) for whitening in (False, True)]
    kernels = [np.exp(-np.sum((Z[:, None] - Z) ** 2, axis=2)) for Z in points]
    ridges = 0.1 * np.eye(100), 2 * np.eye(100)
    expected = [K @ np.linalg.solve(K + ridge, Y[:100]) for K in kernels for ridge in ridges]
    assert min(np.abs(state.rule.scores_of(rows) - S).max() for S in expected) < 1e-9


@pytest.mark.parametrize("regime", ["exact", "pool", "landmarks", "trial"])
def test_it_is_calibrated_and_as_good_as_logistic_regression(regime, monkeypatch):
    n_labels = 900 if regime == "trial" else 300
    if regime == "landmarks":
        monkeypatch.setattr(kernel_fit, "_auto_landmarks", lambda _: 100)
    known = first_labelled(Y[: 900 if regime == "pool" else n_labels], n_labels)
    model = MultiLabelClassifier().fit(X[: len(known)], known)
    assert model._state.rule.is_compact == (regime == "pool")
    peer = OneVsRestClassifier(LogisticRegression(class_weight="balanced"))
    peer.fit(X[:n_labels], Y[:n_labels])
    p = model.predict_proba(X_NEW)
    assert micro_f1(Y_NEW, model.predict(X_NEW)) > micro_f1(Y_NEW, peer.predict(X_NEW))
    assert calibration_error(Y_NEW, p) < 0.025
    np.testing.assert_array_equal(model.predict(X_NEW), 1 * (p >= model.thresholds_), strict=True)


def test_a_pool_helps():
    gains = []
    for seed in range(4):
        A, B, _ = tagged_rows(2400, 12, 100, noise=0.15, seed=seed)
        gains.append(np.diff([fit(n, A, B).score(A[1500:], B[1500:]) for n in (100, 1500)]))
    assert np.mean(gains) > 0.01


@with_and_without_a_pool
def test_on_noise_a_tag_gets_about_its_share(n_rows):
    noise = np.random.default_rng(1).normal(size=(2400, 200))
    p = fit(n_rows, noise).predict_proba(noise[900:])
    assert np.mean((p - Y_NEW) ** 2) < 1.03 * np.mean((Y[:100].mean(axis=0) - Y_NEW) ** 2)


def test_a_tag_that_is_noise_does_not_borrow_the_others_confidence():
    A = np.random.default_rng(0).normal(size=(2400, 20))
    B = np.c_[A[:, :3] > 0.5, Y[:, 0]]
    spreads = MultiLabelClassifier().fit(A[:400], B[:400]).predict_proba(A[400:]).std(axis=0)
    assert spreads[3] < 0.1 < 0.35 < spreads[:3].min()


def test_weak_tags_are_given_where_a_cut_at_one_half_gives_few():
    A, B, _ = tagged_rows(2400, 20, noise=0.8)
    model = MultiLabelClassifier().fit(A[:300], B[:300])
    at_half = micro_f1(B[300:], model.predict_proba(A[300:]) > 0.5)
    assert model.score(A[300:], B[300:]) > at_half + 0.1


def test_names_help_and_work_alone():
    A, B, names = tagged_rows(1000, 20, 100, noise=0.12)
    tags = np.r_[np.eye(20, dtype=int), B[:30]]
    alone = MultiLabelClassifier().fit(A[:30], B[:30]).score(A[30:], B[30:])
    assert MultiLabelClassifier().fit(np.r_[names, A[:30]], tags).score(A[30:], B[30:]) > alone
    p = MultiLabelClassifier().fit(names, tags[:20]).predict_proba(A)
    assert np.mean(B[np.arange(1000), p.argmax(axis=1)]) > 0.9
    pooled = MultiLabelClassifier().fit(np.r_[names, A], np.r_[tags[:20], first_labelled(B, 0)])
    np.testing.assert_array_equal(pooled.predict_proba(A), p)


@with_and_without_a_pool
def test_a_tag_on_no_row_or_on_all_is_constant_and_spares_the_others(n_rows):
    model = fit(n_rows, Y=np.c_[Y, np.zeros(2400, int), np.ones(2400, int)])
    rows = np.r_[X_NEW, -X_NEW]
    assert np.unique(model.predict(rows)[:, -2:], axis=0).tolist() == [[0, 1]]
    assert np.mean(model.predict(rows)[:, :-2] != fit(n_rows).predict(rows)) < 0.01


def test_a_tag_on_all_rows_but_one_is_probable():
    p = MultiLabelClassifier().fit(X[:30], np.arange(30)[:, None] > 0).predict_proba(X_NEW)
    assert p.mean() > 0.85


def test_a_row_with_no_tag_is_labelled():
    is_empty = ~Y[:400].any(axis=1)
    models = [
        MultiLabelClassifier().fit(X[:400], np.where(is_empty[:, None], mark, Y[:400]))
        for mark in (0, -1)
    ]
    with_none, without = (m.predict_proba(X_NEW[~Y_NEW.any(axis=1)]).mean() for m in models)
    assert with_none < 0.8 * without
    dropped = MultiLabelClassifier().fit(X[:400][~is_empty], Y[:400][~is_empty])
    np.testing.assert_allclose(models[1].predict_proba(X_NEW), dropped.predict_proba(X_NEW))


def test_the_pool_is_used_from_as_many_rows_as_labels_and_up_to_a_limit(monkeypatch):
    assert [fit(n)._state.rule.is_compact for n in (199, 200)] == [False, True]
    assert not fit(200, sample_weight=np.arange(200) < 199)._state.rule.is_compact
    monkeypatch.setattr(classifier, "MOST_EXACT", 99)
    assert not fit(300)._state.rule.is_compact


def test_a_weight_is_a_number_of_copies():
    weights = np.random.default_rng(0).integers(0, 4, 100)
    rows = np.repeat(np.arange(100), weights)
    expected = MultiLabelClassifier().fit(X[rows], Y[rows]).predict_proba(X_NEW)
    np.testing.assert_allclose(fit(sample_weight=weights).predict_proba(X_NEW), expected, 1e-8)
    assert np.abs(fit(sample_weight=weights > 0).predict_proba(X_NEW) - expected).max() > 0.01


@pytest.mark.parametrize("n_unlabelled", [0, 500])
def test_groups_are_left_out_together(n_unlabelled):
    ids = np.r_[np.arange(400) // 4, 100 + np.arange(n_unlabelled)]
    A = X[ids] + 0.3 * np.random.default_rng(1).normal(size=(len(ids), 30))
    new = X_NEW + 0.3 * np.random.default_rng(2).normal(size=X_NEW.shape)
    known = first_labelled(Y[ids], 400)
    grouped, plain = (
        calibration_error(Y_NEW, MultiLabelClassifier().fit(A, known, groups=g).predict_proba(new))
        for g in (ids, np.arange(len(ids)))
    )
    assert grouped < 0.04 < plain
    with pytest.raises(ValueError, match="one group"):
        fit(groups=np.zeros(100))


def test_copies_with_other_tags_do_not_spoil_the_probabilities():
    other = Y[:100].copy()
    other[np.arange(100), np.arange(100) % 6] ^= 1
    A, B = np.r_[X[:100], X[:100]], np.r_[Y[:100], other]
    p = MultiLabelClassifier().fit(A, B).predict_proba(X_NEW)
    grouped = MultiLabelClassifier().fit(A, B, groups=np.arange(200) % 100)
    np.testing.assert_allclose(p, grouped.predict_proba(X_NEW), 1e-8)


@pytest.mark.parametrize("noise", [0.1, 0.02])
def test_tight_tags_are_not_taken_for_dependent_rows(noise):
    rng, tags = np.random.default_rng(0), np.tile(np.eye(20, dtype=int), (10, 1))
    A = tags @ rng.normal(size=(20, 50)) + noise * rng.normal(size=(200, 50))
    p = MultiLabelClassifier().fit(A[:100], tags[:100]).predict_proba(A[100:])
    assert np.abs(p - tags[100:]).max() < 0.1


def test_thresholds_can_be_set():
    model = fit()
    model.thresholds_ = np.full(6, 0.9)
    np.testing.assert_array_equal(model.predict(X_NEW), model.predict_proba(X_NEW) >= 0.9)


def test_the_score_is_micro_f1_on_the_labelled_rows():
    model = MultiLabelClassifier().fit(X[:100], as_lists(Y[:100]))
    weights, predicted = np.arange(200.0), model.predict(X_NEW[:200])
    expected = f1_score(Y_NEW[:150], predicted[:150], average="micro", sample_weight=weights[:150])
    known = as_lists(first_labelled(Y_NEW[:200], 150))
    assert model.score(X_NEW[:200], known, weights) == pytest.approx(expected)
    with_new_tag = pd.DataFrame(Y_NEW[:200], columns=list("abcdef")).assign(new=1).iloc[:, ::-1]
    expected = 2 * np.sum(predicted * Y_NEW[:200]) / (predicted.sum() + Y_NEW[:200].sum() + 200)
    assert model.score(X_NEW[:200], with_new_tag) == pytest.approx(expected)
    with pytest.raises(ValueError, match="nothing to score"):
        model.score(X[:2], [None, None])


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, as_lists])
def test_in_pipelines_and_searches(form):
    pipeline, tags = make_pipeline(StandardScaler(), MultiLabelClassifier()), form(Y[:150])
    folds = list(KFold(3).split(X[:150]))
    expected = [pipeline.fit(X[a], Y[a]).score(X[b], Y[b]) for a, b in folds]
    cv = KFold(3) if form is as_lists else 3  # scikit-learn cannot choose a splitter for lists
    np.testing.assert_allclose(cross_val_score(pipeline, X[:150], tags, cv=cv), expected)
    search = GridSearchCV(pipeline, {"standardscaler__with_mean": [True]}, cv=cv)
    assert search.fit(X[:150], tags).best_score_ == pytest.approx(np.mean(expected))


def test_scorers_and_routing():
    model, ids = MultiLabelClassifier(), np.arange(150) // 2
    scores = cross_val_score(model, X[:150], Y[:150], scoring="average_precision", cv=3)
    assert scores.min() > 0.4
    assert cross_val_predict(model, X[:150], Y[:150], method="predict_proba").shape == (150, 6)
    with sklearn.config_context(enable_metadata_routing=True):
        fitted = make_pipeline(model).fit(X[:150], Y[:150], groups=ids)
    expected = MultiLabelClassifier().fit(X[:150], Y[:150], groups=ids).predict_proba(X_NEW)
    np.testing.assert_array_equal(fitted.predict_proba(X_NEW), expected)


@with_and_without_a_pool
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_every_backend_gives_one_answer(backend, n_rows, dtype):
    expected, rows = fit(n_rows), backend.asarray(X_NEW[:50].astype(dtype))
    known = first_labelled(Y[:n_rows], 100)
    on_device = MultiLabelClassifier().fit(
        backend.asarray(X[:n_rows].astype(dtype)), backend.asarray(known)
    )
    by_request = MultiLabelClassifier(backend=backend).fit(X[:n_rows].astype(dtype), known)
    for model in on_device, by_request:
        p, tolerance = model.predict_proba(rows), 1e-8 if dtype is np.float64 else 2e-3
        assert backend.holds(p)
        assert backend.holds(model.predict(rows))
        np.testing.assert_allclose(host(p), expected.predict_proba(X_NEW[:50]), 0, tolerance)
        assert model.score(rows, Y_NEW[:50]) == pytest.approx(
            micro_f1(Y_NEW[:50], host(model.predict(rows)))
        )


def test_many_sparse_tags_of_wide_sparse_rows():
    rng = np.random.default_rng(0)
    tags = scipy.sparse.csr_array(rng.random((900, 300)) < 0.01)
    places = np.arange(1500) // 5, rng.integers(50_000, size=1500)
    words = tags @ scipy.sparse.csr_array((rng.random(1500), places), (300, 50_000))
    model = pickle.loads(pickle.dumps(MultiLabelClassifier().fit(words[:700], tags[:700])))
    assert model.score(words[700:], tags[700:]) > 0.8


def test_a_failed_fit_changes_nothing_and_nan_is_refused():
    model = fit()
    before = model.predict_proba(X_NEW)
    for call in (lambda A: model.fit(A, first_labelled(Y[:300], 100)), model.predict):
        with pytest.raises(ValueError, match="NaN"):
            call(np.r_[X[:299], np.full((1, 30), np.nan)])
    np.testing.assert_array_equal(model.predict_proba(X_NEW), before)
