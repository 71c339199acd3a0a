"""What each released format stored must load whole. Never regenerate a file in stored/.

tests/stored_cases.py writes the file of a new format. extended_2.pickle.xz, from skdircol 0.2, has
models that a batch extended after their rows were gone; tests/classify/test_sequences.py reads it.
"""

import io
import lzma
import pickle
import pickletools
import subprocess
import sys
import warnings
from functools import cache
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io as sio
import stored_cases
from outcomes import assert_same, readings
from sklearn.base import clone

import skdircol
from skdircol import NearestCentroidCertified, PCAPlus
from skdircol._base import storage

STORED = Path(__file__).parent / "stored"
LOADERS = {"pickle": pickle.loads, "joblib": lambda stored: joblib.load(io.BytesIO(stored))}
every_format = pytest.mark.parametrize("version", range(1, storage.FORMAT_VERSION + 1))
every_loader = pytest.mark.parametrize("loader", LOADERS)
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@cache
def cases(version):
    with lzma.open(STORED / f"models_{version}.pickle.xz") as file:
        return pickle.load(file)


def assert_readings(actual, expected, case):
    for name, value in expected.items():
        if value.dtype.kind == "f":
            scale = np.max(np.abs(value[np.isfinite(value)]), initial=0)
            tolerance = (1e-5 if "frame" in case else 1e-9) * scale
            np.testing.assert_allclose(actual[name], value, 0, tolerance, err_msg=f"{case}: {name}")
        else:
            np.testing.assert_array_equal(actual[name], value, err_msg=f"{case}: {name}")


@every_format
@every_loader
def test_estimators_give_their_old_results_and_go_on(version, loader):
    n_resumed = 0
    for case, (stored, X, columns, arguments, before, after) in cases(version)[
        "estimators"
    ].items():
        X = pd.DataFrame(X, columns=columns) if columns else X
        loaded = LOADERS[loader](stored[loader])
        assert repr(clone(loaded)) == repr(loaded)
        for model in loaded, pickle.loads(pickle.dumps(loaded)):
            assert_readings(stored_cases.readings(model, X), before, case)
        if after is not None:
            resumed = stored_cases.readings_after_a_batch(loaded, X, arguments)
            if isinstance(loaded, PCAPlus):  # its search has one candidate, and is only a report
                after = {name: after[name] for name in after if not name.startswith("selection")}
            assert_readings(resumed, after, case)
            n_resumed += 1
    assert n_resumed >= 37


@every_format
@pytest.mark.parametrize("loader", ["pickle", "skops"])
def test_models_of_rows_with_copies_give_their_old_results(version, loader):
    X, _ = stored_cases.data()
    with lzma.open(STORED / f"copies_{version}.pickle.xz") as file:
        stored_models = pickle.load(file)
    for case, (stored, before) in stored_models.items():
        if loader == "skops":
            trusted = sio.get_untrusted_types(data=stored["skops"])
            model = sio.loads(stored["skops"], trusted=trusted)
        else:
            model = pickle.loads(stored["pickle"])
        assert_readings(stored_cases.readings(model, X), before, case)


@pytest.mark.parametrize("version", [1, 2, 3])
@pytest.mark.parametrize("case", ["classifier cantelli", "scorer", "pca++ y features"])
def test_a_model_that_was_stored_with_its_state_goes_on_saving_it(version, case):
    stored, X, _, arguments, _, after = cases(version)["estimators"][f"{case} fit"]
    saved_again = pickle.loads(pickle.dumps(pickle.loads(stored["pickle"])))
    assert saved_again.resumable is True
    assert_readings(stored_cases.readings_after_a_batch(saved_again, X, arguments), after, case)


@every_format
@every_loader
def test_records(version, loader):
    for name, (stored, expected) in cases(version)["records"].items():
        record = LOADERS[loader](stored[loader])
        actual = stored_cases.contents(record)
        np.testing.assert_equal({key: actual[key] for key in expected}, expected, err_msg=name)
        assert repr(record)


def test_format_1_with_folds_and_sketches_of_every_kind():
    for stored, X, arguments, before, after in pickle.loads(
        (STORED / "format_1.pickle").read_bytes()
    ):
        fitted = pickle.loads(stored)
        assert_same(readings(fitted, X, arguments, probabilities=False), before)
        if "bounds" in after:
            fitted.partial_fit(2 * X, **arguments)
            assert_same(readings(fitted, X, arguments, probabilities=False), after)


def test_format_1_loads_before_skdircol_is_imported(tmp_path):
    (tmp_path / "model").write_bytes(cases(1)["estimators"]["scorer fit"][0]["pickle"])
    code = "import pickle, sys; print(pickle.load(open(sys.argv[1], 'rb')))"
    result = subprocess.run([sys.executable, "-c", code, tmp_path / "model"], capture_output=True)
    assert result.stdout.strip() == b"DirectionalCollapseScorer(debias=False, resumable=True)"


@pytest.mark.parametrize("case", ["few-shot", "classifier not resumable"])
def test_format_2_still_knows_its_training_rows(case):
    stored, X, _, arguments, *_ = cases(2)["estimators"][case]
    fitted = pickle.loads(pickle.dumps(pickle.loads(stored["pickle"])))
    with warnings.catch_warnings(action="error"):
        fitted.certify(X + 1, **arguments)
    with pytest.raises(ValueError, match="was fitted on"):
        fitted.certify(X, **arguments)


def named_modules(stored):
    """Return the modules that a pickle of protocol 2 names."""
    return {arg.split()[0] for op, arg, _ in pickletools.genops(stored) if op.name == "GLOBAL"}


def test_a_pickle_names_only_public_classes():
    models = [getattr(m, how)(X, **more) for _, m, how, X, more in stored_cases.estimators()]
    public = {"skdircol", *(f"skdircol.{name}" for name in skdircol.__all__)}
    for value in [*models, *stored_cases.records().values()]:
        modules = named_modules(pickle.dumps(value, protocol=2))
        others = {name.split(".")[0] for name in modules - public}
        if type(value).__name__ == "Audit":  # its classifier is in a FrozenEstimator
            others.remove("sklearn")
        assert others <= {"numpy", "_codecs", "__builtin__", "stored_cases"}, value
    assert named_modules(pickle.dumps(models[0], protocol=2)) & public == {"skdircol"}


class Mine(NearestCentroidCertified):
    pass


def test_a_users_subclass_comes_back_as_itself(labelled):
    X, y = labelled
    fitted = Mine().fit(X, y)
    loaded = pickle.loads(pickle.dumps(fitted))
    assert type(loaded) is Mine
    np.testing.assert_array_equal(loaded.predict_proba(X), fitted.predict_proba(X))


def test_a_parameter_added_later_gets_its_default():
    state = NearestCentroidCertified(bound=None).__getstate__()
    del state["debias"]
    loaded = NearestCentroidCertified.__new__(NearestCentroidCertified)
    loaded.__setstate__(state)
    assert loaded.get_params() == NearestCentroidCertified(bound=None).get_params()


def test_a_later_format_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(storage, "FORMAT_VERSION", storage.FORMAT_VERSION + 1)
        stored = pickle.dumps(PCAPlus())
    with pytest.raises(ValueError, match="Upgrade skdircol"):
        pickle.loads(stored)
