"""A certificate depends on the steps of a Pipeline that lie ahead of its AbstainingClassifier."""

import copy
import pickle

import numpy as np
import pytest
import skops.io
from exported import blobs, run, to_onnx
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import Normalizer, StandardScaler

from skdircol import DirectionalCollapseScorer, NearestCentroidCertified, PCAPlusPlus
from skdircol.fewshot import AbstainingClassifier

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
(X, y), (OTHER, _) = blobs(600), blobs(100, seed=1)


def last():
    return AbstainingClassifier(NearestCentroidCertified(), target_error=0.4)


def by_skops(model):
    stored = skops.io.dumps(model)
    return skops.io.loads(stored, trusted=skops.io.get_untrusted_types(data=stored))


# Each has a way to build a Pipeline, and a way to find its PCA again.
SHAPES = {
    "first": (lambda: make_pipeline(PCA(4), last()), lambda m: m[0]),
    "nested": (
        lambda: make_pipeline(PCA(4), make_pipeline(StandardScaler(), last())),
        lambda m: m[0],
    ),
    "frozen": (
        lambda: make_pipeline(FrozenEstimator(PCA(4).fit(X)), last()),
        lambda m: m[0].estimator,
    ),
    "union": (
        lambda: make_pipeline(make_union(PCA(4)), last()),
        lambda m: m[0].transformer_list[0][1],
    ),
    "search": (
        lambda: GridSearchCV(make_pipeline(PCA(), last()), {"pca__n_components": [4]}, cv=2),
        lambda m: m.best_estimator_[0],
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_refitted_step_is_not_exported_even_after_saving(shape):
    build, pca_of = SHAPES[shape]
    model = build().fit(X, y)
    copies = [copy.deepcopy(model), pickle.loads(pickle.dumps(model))]
    for each in model, *copies, *([] if shape == "search" else [by_skops(model)]):
        assert run(to_onnx(each), X)["answers"].mean() > 0.5
        pca_of(each).fit(OTHER)
        with pytest.raises(ValueError, match="changed since it was certified"):
            to_onnx(each)


def test_a_refitted_or_replaced_step_ends_the_certificate_in_python():
    refitted, replaced = (make_pipeline(PCA(4), last()).fit(X, y) for _ in range(2))
    loaded = pickle.loads(pickle.dumps(refitted))
    assert loaded[-1].answers(loaded[0].transform(X)).any()
    for model in refitted, loaded:
        model[0].fit(OTHER)
    replaced.set_params(pca=PCA(4).fit(OTHER))
    for model in refitted, loaded, replaced:
        for each in model, pickle.loads(pickle.dumps(model)):
            with pytest.warns(UserWarning, match="a step ahead of it"):
                assert not each[-1].answers(each[0].transform(X)).any()


@pytest.mark.parametrize(
    "change",
    [
        lambda model: model.set_params(pca=PCA(4).fit(OTHER)),
        lambda model: model.set_params(pca__whiten=True),
        lambda model: np.negative(model[1].components_, out=model[1].components_),
        lambda model: model[0].transformers_[0][1].fit(OTHER),
        lambda model: model.set_params(columntransformer="passthrough"),
        lambda model: model.steps.pop(0),
        lambda model: model.steps.insert(0, ("new", Normalizer())),
    ],
)
def test_any_other_change_is_refused_too(change):
    columns = make_column_transformer((StandardScaler(), slice(0, 6)))
    model = make_pipeline(columns, PCA(4), last()).fit(X, y)
    change(model)
    with pytest.raises(ValueError, match="changed since it was certified"):
        to_onnx(model)


def test_the_wrapper_alone_or_behind_a_normalizer_is_exported():
    model = make_pipeline(StandardScaler(), PCA(4), last()).fit(X, y)
    expected, rest = (
        run(to_onnx(model), X + 0.1),
        run(to_onnx(model[-1]), model[:-1].transform(X + 0.1)),
    )
    assert rest["answers"].tolist() == expected["answers"].tolist()
    on_unit_rows = last().fit(Normalizer().transform(X), y)
    assert run(to_onnx(make_pipeline(Normalizer(), on_unit_rows)), X)["answers"].any()
    with pytest.raises(ValueError, match="were not fitted with it"):
        to_onnx(make_pipeline(PCA().fit(X), on_unit_rows))


@pytest.mark.parametrize(
    "step",
    [
        LinearDiscriminantAnalysis(),
        DirectionalCollapseScorer(),
        PCAPlusPlus(3),
        make_union(PCA(2), SelectKBest(k=2)),
    ],
    ids=str,
)
def test_a_step_ahead_that_saw_the_calibration_labels_is_refused(step):
    with pytest.raises(ValueError, match="fitted on the labels of all rows"):
        make_pipeline(step, last()).fit(X[:100], y[:100])
    frozen = FrozenEstimator(step.fit(X[:100], y[:100]))
    assert make_pipeline(frozen, last()).fit(X[100:], y[100:])[-1].certificate_ is not None
