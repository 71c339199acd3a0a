"""Storing models without pickle."""

import doctest
import lzma
import pickle
import warnings
from pathlib import Path

import numpy as np
import pytest
import skops.io as sio
import stored_cases
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skdircol
from skdircol.fewshot import AbstainingClassifier, Certificate

ROOT = Path(__file__).parents[2]
# A skops file names the module of each class, so stored files need these to stay where they are.
TRUSTED = [
    "skdircol._certify.abstain.AbstainingClassifier",
    "skdircol._classes.collapse_scorer.DirectionalCollapseScorer",
    "skdircol._classify.few_shot.FewShotClassifier",
    "skdircol._classify.nearest_centroid.NearestCentroidCertified",
    "skdircol._confidence.certificate.Certificate",
    "skdircol._pairs.pca_plus.PCAPlus",
    "skdircol._pairs.pca_plus_plus.PCAPlusPlus",
    "skdircol._pool.semi_supervised.SemiSupervisedClassifier",
    "skdircol._tags.classifier.MultiLabelClassifier",
]
# A user's own function or backend needs the user's own trust.
CASES = {
    name: case
    for name, *case in stored_cases.estimators()
    if "augment" not in name and "backend" not in name
}


def assert_equal(found, expected):
    assert (found or {}).keys() == (expected or {}).keys()
    for name in expected or {}:
        np.testing.assert_array_equal(found[name], expected[name], strict=True, err_msg=name)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", CASES)
def test_each_estimator_comes_back_whole(name):
    model, method, X, arguments = CASES[name]
    if name.endswith("partial_fit"):
        model.set_params(resumable=True)
    loaded = sio.loads(sio.dumps(getattr(model, method)(X, **arguments)), trusted=TRUSTED)
    assert repr(loaded) == repr(model)
    assert_equal(stored_cases.readings(loaded, X), stored_cases.readings(model, X))
    if name.endswith("partial_fit"):
        assert_equal(
            *(stored_cases.readings_after_a_batch(m, X, arguments) for m in (loaded, model))
        )


@pytest.mark.parametrize("version", [1, 2, 3, 4])
def test_the_guides_list_opens_the_files_of_every_release(version):
    examples = doctest.DocTestParser().get_examples((ROOT / "doc/guide/ship.rst").read_text())
    (source,), names = (e.source for e in examples if e.source.startswith("trusted =")), {}
    exec(source, names)
    assert set(TRUSTED) <= set(names["trusted"])
    with lzma.open(ROOT / f"tests/package/stored/copies_{version}.pickle.xz") as file:
        for stored, _ in pickle.load(file).values():
            assert sio.loads(stored["skops"], trusted=names["trusted"]).n_features_in_ == 4


def test_a_certificate_comes_back_and_a_void_one_stays_void(labelled):
    X, y = labelled[0], np.array(list("abcd"), object)[labelled[1]]
    steps = make_pipeline(StandardScaler(), skdircol.FewShotClassifier()).fit(X[:40], y[:40])
    model = AbstainingClassifier(FrozenEstimator(steps), target_error=0.2).fit(X[40:], y[40:])
    trusted = [AbstainingClassifier, Certificate, skdircol.FewShotClassifier]
    with warnings.catch_warnings(action="error"):
        loaded = sio.loads(sio.dumps(model), trusted=trusted)
        assert loaded.certificate_ == model.certificate_
    assert model.answers(X).any()
    np.testing.assert_array_equal(loaded.answers(X), model.answers(X))
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
    steps.fit(X[:20], y[:20])
    with pytest.warns(UserWarning, match="no longer holds"):
        assert not sio.loads(sio.dumps(model), trusted=trusted).answers(X).any()
