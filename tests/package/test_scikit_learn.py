import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from outcomes import assert_same, every_job, make, readings, targets
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    check_set_output_transform_pandas,
    check_transformer_get_feature_names_out,
    parametrize_with_checks,
)

from skdircol import (
    DirectionalCollapseScorer,
    FewShotClassifier,
    NearestCentroidCertified,
    PCAPlus,
    PCAPlusPlus,
    SemiSupervisedClassifier,
)
from skdircol.datasets import load_digits_on_photos
from skdircol.fewshot import AbstainingClassifier

ESTIMATORS = [PCAPlusPlus(), PCAPlus(), NearestCentroidCertified(), DirectionalCollapseScorer()]
KERNEL_CLASSIFIERS = [
    FewShotClassifier(),
    SemiSupervisedClassifier(),
    FewShotClassifier(compact=True),
    AbstainingClassifier(FewShotClassifier()),
]
# The checks fit on noise.
pytestmark = pytest.mark.filterwarnings("ignore:No component is clearly shared")


@pytest.mark.filterwarnings("ignore:No threshold certifies", "ignore:y holds only -1 and 1")
@parametrize_with_checks([*ESTIMATORS, *KERNEL_CLASSIFIERS])
def test_check_estimator(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X .*feature names")
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
@pytest.mark.parametrize(
    "check",
    [
        check_dataframe_column_names_consistency,
        check_set_output_transform_pandas,
        check_transformer_get_feature_names_out,
    ],
)
def test_checks_outside_the_default_suite(estimator, check):
    check(type(estimator).__name__, estimator)


@pytest.mark.filterwarnings("ignore:X .*feature names", "ignore:No threshold certifies")
@pytest.mark.parametrize("estimator", KERNEL_CLASSIFIERS, ids=repr)
def test_classifiers_check_their_column_names(estimator):
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("projection", [PCAPlusPlus(2), PCAPlus(2)], ids=repr)
@pytest.mark.parametrize("last", ESTIMATORS[2:], ids=repr)
@pytest.mark.parametrize("job", ["pca++ X_pos", "pca++ pair_ids"])
def test_pairs_are_sliced_by_fold(labelled, routing, projection, last, job):
    X, y = labelled
    ((name, pairs),) = targets(job, X, y).items()
    expected = []
    for train, test in KFold(3).split(X):
        fitted = clone(projection).fit(X[train], **{name: pairs[train]})
        final = clone(last).fit(fitted.transform(X[train]), y[train])
        expected.append(final.score(fitted.transform(X[test]), y[test]))
    pipeline = make_pipeline(projection, last)
    step = pipeline.steps[0][0]
    params = {name if routing else f"{step}__{name}": pairs}
    with sklearn.config_context(enable_metadata_routing=routing):
        scores = cross_val_score(
            pipeline, X, y, cv=KFold(3), params=params, n_jobs=2, error_score="raise"
        )
        search = GridSearchCV(
            pipeline, {f"{step}__n_components": [1, 2]}, cv=KFold(3), n_jobs=2, error_score="raise"
        )
        search.fit(X, y, **params)
    np.testing.assert_allclose(scores, expected)
    assert search.cv_results_["mean_test_score"][1] == pytest.approx(np.mean(expected))


@pytest.mark.parametrize("in_pipeline", [False, True])
def test_routing_takes_pairs_to_score(views, in_pipeline):
    if in_pipeline and sklearn.__version__.startswith("1.6"):
        pytest.skip("scikit-learn 1.6 routes no metadata to a Pipeline's own score")
    model = PCAPlusPlus(2, shrinkage=0)
    model, name = (
        (make_pipeline(model), "pcaplusplus__truncation") if in_pipeline else (model, "truncation")
    )
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(model, {name: [2, 4]}, error_score="raise").fit(
            views.X, X_pos=views.X_pos
        )
    assert search.best_params_ == {name: 4}


def test_pandas_output_through_a_pipeline(labelled):
    X, y = labelled
    frame = pd.DataFrame(X, columns=list("abcdefg"), index=np.arange(len(X)) + 5)
    steps = PCAPlusPlus(4), PCAPlus(3), DirectionalCollapseScorer(), NearestCentroidCertified()
    result = make_pipeline(*steps).set_output(transform="pandas").fit(frame, y).transform(frame)
    assert list(result.columns) == [f"nearestcentroidcertified{i}" for i in range(4)]
    assert result.index.equals(frame.index)
    np.testing.assert_allclose(result, make_pipeline(*map(clone, steps)).fit(X, y).transform(X))


@every_job
@pytest.mark.parametrize("mmap_mode", [None, "r"])
def test_dump_and_load(job, labelled, tmp_path, mmap_mode):
    X, arguments = labelled[0], targets(job, *labelled)
    options = {"resumable": True} if hasattr(make(job), "partial_fit") else {}
    fitted = make(job, **options).fit(X, **arguments)
    joblib.dump(fitted, tmp_path / "model")
    loaded = joblib.load(tmp_path / "model", mmap_mode=mmap_mode)
    assert_same(readings(loaded, X, arguments), readings(fitted, X, arguments))
    if hasattr(fitted, "partial_fit"):
        for model in fitted, loaded:
            model.partial_fit(X + 1, **targets(job, X + 1, labelled[1]))
        assert_same(readings(loaded, X, arguments), readings(fitted, X, arguments))


@every_job
def test_a_fitted_estimator_holds_no_backend(job, labelled):
    stored = pickle.dumps(make(job).fit(labelled[0], **targets(job, *labelled)))
    assert b"backends" not in stored


def test_digits_on_photos():
    data = load_digits_on_photos()

    def accuracy(projection, **params):
        pipeline = make_pipeline(projection, NearestCentroidCertified())
        return cross_val_score(pipeline, data.X, data.y, params=params).mean()

    assert accuracy(PCAPlusPlus(10), pcaplusplus__X_pos=data.X_pos) >= 0.70
    assert accuracy(PCAPlusPlus(10)) >= 0.70
    assert accuracy(PCA(10)) < 0.3
