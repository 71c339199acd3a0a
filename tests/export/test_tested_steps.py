"""A step of scikit-learn's is exported with the same results, or with a warning."""

import numpy as np
import pytest
from exported import assert_same_answers, blobs, run
from sklearn.base import clone, is_classifier
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import (
    MinMaxScaler,
    Normalizer,
    QuantileTransformer,
    RobustScaler,
    StandardScaler,
)

from skdircol import FewShotClassifier, NearestCentroidCertified, PCAPlus
from skdircol.export import to_onnx
from skdircol.export._tested_steps import TESTED
from skdircol.fewshot import AbstainingClassifier

X, y = blobs()
# A constant column, and a row of zeros, are where scalers and normalisers divide by 0.
X[:, 0], X[-1] = 0, 0
WITH_OPTIONS = [
    *(Normalizer("l1"), PCA(3, whiten=True), TruncatedSVD(3), SimpleImputer(strategy="median")),
    *(StandardScaler(with_mean=False), StandardScaler(with_std=False)),
    MinMaxScaler((-1, 2), clip=True),
    *(RobustScaler(with_centering=False), RobustScaler(with_scaling=False)),
    *(RobustScaler(unit_variance=True), LogisticRegression(fit_intercept=False)),
    RandomForestClassifier(5, class_weight="balanced", min_samples_leaf=3),
]


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("step", [kind() for kind in TESTED] + WITH_OPTIONS, ids=repr)
def test_a_tested_step_gives_the_same_results_and_no_warning(step, n_classes):
    step = clone(step)
    if "random_state" in step.get_params():
        step.set_params(random_state=0)
    model = step if is_classifier(step) else make_pipeline(step, NearestCentroidCertified())
    model.fit(X[:60], y[:60] % n_classes)
    if hasattr(model, "predict_proba"):
        assert_same_answers(model, X)
    else:
        np.testing.assert_array_equal(run(to_onnx(model), X)["label"], model.predict(X))


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (AbstainingClassifier(LinearDiscriminantAnalysis(), target_error=0.4), "LinearDiscrim"),
        (KNeighborsClassifier(weights="distance"), "KNeighborsClassifier"),
        (OneVsRestClassifier(FewShotClassifier()), "OneVsRestClassifier"),
        (make_pipeline(Normalizer("max"), FewShotClassifier()), "Normalizer"),
        (make_pipeline(QuantileTransformer(n_quantiles=5), PCAPlus(1)), "QuantileTransformer"),
        (make_union(PCA(2), make_pipeline(PCA(), Normalizer("max"))), "Normalizer"),
        (make_pipeline(StandardScaler(), SimpleImputer(), FewShotClassifier()), "SimpleImputer"),
        (make_pipeline(SimpleImputer(add_indicator=True), LogisticRegression()), "SimpleImputer"),
    ],
)
def test_any_other_step_is_named_in_a_warning(model, name):
    with pytest.warns(UserWarning, match=f"export of {name}.*Compare the two"):
        to_onnx(model.fit(X, y % 2))
