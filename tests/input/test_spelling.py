"""Labels as people type them give the result of clean ones, or a message that names the cause."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.ensemble import VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict

from skdircol import (
    DirectionalCollapseScorer,
    FewShotClassifier,
    NearestCentroidCertified,
    PCAPlusPlus,
    SemiSupervisedClassifier,
    fewshot,
    labeling,
    metrics,
)

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
CODES = np.arange(120) % 3
X, FRESH = np.random.default_rng(0).normal(size=(2, 120, 6)) + 2 * np.eye(6)[CODES]
CLEAN = np.array(["1", "café", "top up"], object)[CODES]


def in_two_batches(y):
    return NearestCentroidCertified().partial_fit(X[:60], y[:60]).partial_fit(X[60:], y[60:])


SUPERVISED = {
    "kernel": lambda y: FewShotClassifier().fit(X, y).predict(FRESH),
    "centroid": lambda y: NearestCentroidCertified().fit(X, y).predict(FRESH),
    "batches": lambda y: in_two_batches(y).predict(FRESH),
    "scorer": lambda y: DirectionalCollapseScorer().fit(X, y).components_,
    "pca++": lambda y: PCAPlusPlus(2).fit(X, y).components_,
    "metric": lambda y: metrics.cdnv(X, y),
    "episodes": lambda y: fewshot.few_shot_error(X, y, 2, n_episodes=3).mean,
    "abstaining": lambda y: (
        fewshot.AbstainingClassifier(LogisticRegression(), target_error=0.7)
        .fit(X, y)
        .predict(FRESH)
    ),
}
PARTIAL = {
    "pool": lambda y: SemiSupervisedClassifier().fit(X, y).predict(FRESH),
    "choose": lambda y: labeling.rows_to_label(np.vstack([X, FRESH]), [*y, *[None] * 120], 3),
    "suspects": lambda y: fewshot.suspect_labels(X, y)["row"],
}
JOBS = SUPERVISED | PARTIAL
TYPED = ["1.0", "cafe\u0301 ", "\ufeff\u200etop\u00a0 up\t"]


def every_fourth(labels, others):
    return np.where(np.arange(120) % 4 == 0, np.array(others, object)[CODES], labels)


@pytest.mark.parametrize("job", JOBS)
def test_two_spellings_are_one_label(job):
    np.testing.assert_array_equal(JOBS[job](every_fourth(CLEAN, TYPED)), JOBS[job](CLEAN))


@pytest.mark.parametrize(
    "container", [list, pd.Categorical, pl.Series, lambda y: np.array(y, "T"), np.array]
)
def test_in_any_container(container):
    y = container(every_fourth(CLEAN, TYPED).tolist())
    assert FewShotClassifier().fit(X, y).classes_.tolist() == ["1", "café", "top up"]


def test_one_spelling_is_kept_and_matches_the_others():
    typed = np.array(TYPED)[CODES]
    model = NearestCentroidCertified(priors=dict.fromkeys(CLEAN, 1)).fit(X, typed)
    assert set(model.classes_) == set(TYPED)
    assert model.score(FRESH, CLEAN) == model.score(FRESH, typed) > 0.8
    assert len(model.partial_fit(X, CLEAN).classes_) == 3


def test_labels_that_only_look_alike_stay_apart():
    for names in ["1.1", "1.10", "11"], ["01", "1", "-2"], ["a b", "ab", "a_b"], ["None", "b", "-"]:
        assert len(FewShotClassifier().fit(X, np.array(names)[CODES]).classes_) == 3


def test_bytes_and_codes_that_may_be_numbers():
    typed = np.array([label.encode() for label in every_fourth(CLEAN, TYPED)])
    assert FewShotClassifier().fit(X, typed).classes_.tolist() == [c.encode() for c in CLEAN[:3]]
    with pytest.raises(ValueError, match=r"both '250\.0' and '250\.00'"):
        FewShotClassifier().fit(X, np.array(["250", "250.0", "250.00"])[CODES])


def test_another_classifier_that_learnt_two_spellings():
    model = LogisticRegression().fit(X, np.where(X[:, 3] > 0, CLEAN + " ", CLEAN))
    is_wrong = np.char.strip(model.predict(FRESH).astype(str)) != CLEAN
    assert fewshot.certify(model, FRESH, CLEAN).error == is_wrong.mean()


def test_held_out_labels_may_be_in_another_case():
    model, typed = (
        FewShotClassifier().fit(X, CLEAN),
        every_fourth(CLEAN, ["1.0", "Café", "TOP UP "]),
    )
    wrapper = fewshot.AbstainingClassifier(
        FrozenEstimator(LogisticRegression().fit(X, CLEAN)), target_error=0.4
    )
    for judge in (
        model.score,
        model.certify,
        SemiSupervisedClassifier().fit(X, CLEAN).score,
        DirectionalCollapseScorer().fit(X, CLEAN).score,
        lambda X, y: list(fewshot.certify_classes(model, X, y)),
        lambda X, y: (wrapper.fit(X, y).certificate_, wrapper.score(X, y)),
    ):
        assert judge(FRESH, typed) == judge(FRESH, CLEAN)


@pytest.mark.parametrize("job", SUPERVISED)
def test_a_supervised_job_refuses_blanks_and_a_pool(job):
    for blank in "", " ":
        with pytest.raises(ValueError, match=r"y is blank in (30|15) rows"):
            JOBS[job](every_fourth(CLEAN, [blank] * 3))
    for labels, marker in (CODES, -1), (CLEAN, "-1"):
        with pytest.raises(ValueError, match=r"y is -1 in \d+ of \d+ rows, and every row needs"):
            JOBS[job](np.where(np.arange(120) % 4 == 0, labels, marker))


def test_a_blank_is_no_id_and_a_pool_is_no_held_out_set():
    with pytest.raises(ValueError, match="pair_ids is blank"):
        PCAPlusPlus().fit(X, pair_ids=every_fourth(CLEAN, [""] * 3))
    model = FewShotClassifier().fit(X, CODES)
    for judge in model.score, model.certify:
        with pytest.raises(ValueError, match="y is -1 in 90 of 120 rows"):
            judge(FRESH, np.where(np.arange(120) < 30, CODES, -1))


@pytest.mark.parametrize("job", JOBS)
def test_two_readings_draw_a_warning(job):
    for others, message in (
        (["1", "Café", "top up"], "'[Cc]afé' and '[Cc]afé' in y differ only by case"),
        (["?"] * 3, r"'\?' in y is taken as a class"),
        (["Unlabeled"] * 3, "'Unlabeled' in y is taken as a class"),
    ):
        with pytest.warns(UserWarning, match=message):
            JOBS[job](every_fourth(CLEAN, others))


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize("scale", [[-1, 0, 1], [-1, 1, 2]])
def test_minus_one_on_a_scale_beside_blanks(scale, as_text):
    labels = np.array(scale).astype(str if as_text else int).astype(object)[CODES]
    with pytest.warns(UserWarning, match="-1 in y is taken to mean no label"):
        PARTIAL["pool"](every_fourth(labels, ["" if as_text else None] * 3))


def test_a_pool_that_scikit_learn_has_encoded():
    y, model = np.where(np.arange(120) % 4 == 0, CODES, -1), SemiSupervisedClassifier()
    with pytest.warns(UserWarning, match="turn -1 into that class"):
        cross_val_predict(model, X, y, cv=2, method="predict_proba")
    with pytest.warns(UserWarning, match="turn -1 into that class"):
        VotingClassifier([("a", model)]).fit(X, y)


@pytest.mark.parametrize("estimator", [None, LogisticRegression()])
def test_suspects_among_partial_labels(estimator):
    groups, rows = np.arange(120) // 2, np.flatnonzero(np.arange(120) % 4)
    whole = fewshot.suspect_labels(X[rows], CODES[rows], estimator=estimator, groups=groups[rows])
    for y in every_fourth(CODES, [-1] * 3), every_fourth(CLEAN, [None, "", " "]):
        table = fewshot.suspect_labels(X, y, estimator=estimator, groups=groups)
        assert (table["row"], table["score"]) == (rows[whole["row"]].tolist(), whole["score"])
    assert len(fewshot.suspect_labels(X, CODES - 1)) == 120  # a scale, with no gap
