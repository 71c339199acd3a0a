"""A certified model abstains on rows of another scale, in Python and in its export."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from exported import metadata, run, to_onnx
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler

from skdircol import NearestCentroidCertified
from skdircol._certify.lengths import accepted_lengths, are_within
from skdircol.fewshot import AbstainingClassifier
from skdircol.labeling import plan_audit

pytestmark = pytest.mark.filterwarnings("ignore:The rows of X are far")
X, y = load_digits(return_X_y=True)
X, NEW = np.float32(X[:1200] / 16), np.float32(X[1200:] / 16)
y = y[:1200]


def certified(*steps, rows=X):
    estimator = make_pipeline(*steps, NearestCentroidCertified(bound=None))
    return AbstainingClassifier(estimator, target_error=0.1).fit(rows, y)


def audited():
    audit = plan_audit(NearestCentroidCertified().fit(X[:300], y[:300]), X[300:], coverage=0.9)
    return audit.certify(y[300:][audit.rows])


def sure(model, rows):
    return model.predict_proba(rows).max(axis=1) >= model.threshold_


MODELS = {
    "plain": certified,
    "audited": audited,
    "scaler": lambda: certified(StandardScaler()),
    "columns": lambda: certified(make_column_transformer((StandardScaler(), slice(0, 64)))),
    "imputer": lambda: certified(SimpleImputer()),
}


@pytest.mark.parametrize("name", MODELS)
def test_each_row_is_judged_by_its_own_length(name):
    model, factors = pickle.loads(pickle.dumps(MODELS[name]())), np.resize([1, 16, 1 / 16, 0], 597)
    rows = np.float32(NEW * factors[:, None])
    expected, exported = sure(model, rows) & (factors == 1), to_onnx(model)
    assert sure(model, rows)[factors == 16].mean() > 0.5
    np.testing.assert_array_equal(model.answers(rows), expected)
    np.testing.assert_array_equal(run(exported, rows)["answers"], expected)
    low, high = metadata(exported)["accepted_lengths"]
    assert low < np.linalg.norm(X, axis=1).min() < np.linalg.norm(X, axis=1).max() < high < 3 * low


def test_every_container_gives_the_same_answers(backend):
    model, rows = certified(), NEW * np.resize(np.float32([1, 16, 1 / 16]), 597)[:, None]
    in_dask = pytest.importorskip("dask.array").from_array(rows, chunks=(200, -1))
    for other in (
        backend.asarray(rows),
        scipy.sparse.csr_array(rows),
        pd.DataFrame(rows),
        rows.tolist(),
        in_dask,
    ):
        np.testing.assert_array_equal(model.answers(other), model.answers(rows))


@pytest.mark.parametrize("scale", [1e-25, 1e25])
def test_lengths_whose_squares_leave_float32(scale):
    model, rows = certified(rows=X * np.float32(scale)), NEW * np.float32(scale)
    np.testing.assert_array_equal(model.answers(rows), sure(model, rows))
    assert not model.answers(16 * rows).any()


def test_a_first_step_may_undo_the_scale_or_drop_an_id():
    model = certified(Normalizer())
    assert model.answers(16 * NEW).tolist() == sure(model, NEW).tolist()
    assert run(to_onnx(model), 16 * NEW)["answers"].tolist() == sure(model, NEW).tolist()
    drop = make_column_transformer(("passthrough", slice(1, None)))
    model, rows = certified(drop, rows=np.c_[1000 + np.arange(1200), X]), np.c_[[1e6] * 597, NEW]
    for answers in model.answers, lambda rows: run(to_onnx(model), rows)["answers"]:
        assert answers(rows).tolist() == sure(model, rows).tolist()
        assert not answers(16 * rows).any()


@pytest.mark.parametrize("step", [StandardScaler(), PCA(20)], ids=str)
@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame])
def test_a_scale_is_noticed_behind_a_step_that_centres(step, container):
    last = AbstainingClassifier(LogisticRegression(), target_error=0.1)
    model = make_pipeline(step, last).fit(container(X), y)
    in_file = partial(run, to_onnx(model))
    for answers in lambda A: last.answers(step.transform(A)), lambda A: in_file(A)["answers"]:
        assert answers(NEW).sum() >= sure(last, step.transform(NEW)).sum() - 1 > 480
        assert answers(np.vstack([16 * NEW, NEW / 16])).mean() < 0.01


def test_common_rows_of_zeros_are_answered_and_leave_the_lower_limit():
    rows = X * (np.arange(1200) % 10 > 0)[:, None]
    model = AbstainingClassifier(LogisticRegression(), target_error=0.4).fit(rows, y)
    for answers in model.answers, lambda rows: run(to_onnx(model), rows)["answers"]:
        assert answers(np.vstack([0 * NEW[0], NEW[0], NEW[0] / 16])).tolist() == [True, True, False]


def test_a_few_wild_rows_neither_widen_the_range_nor_count():
    rows, classifier = X[300:].copy(), NearestCentroidCertified().fit(X[:300], y[:300])
    rows[:3], rows[3:6] = 0, 100 * rows[3:6]
    model = AbstainingClassifier(FrozenEstimator(classifier), target_error=0.3).fit(rows, y[300:])
    assert not model.answers(np.vstack([rows[:6], 16 * NEW, NEW / 16])).any()
    assert model.coverage_ == model.answers(rows).mean() == 894 / 900


@pytest.mark.parametrize("n_rows", [30, 100, 1000])
@pytest.mark.parametrize("n_features", [1, 4, 64])
@pytest.mark.parametrize("has_heavy_tails", [False, True])
def test_good_rows_are_kept(n_rows, n_features, has_heavy_tails):
    rng = np.random.default_rng(0)
    squares = rng.chisquare(n_features, 20_000) / (
        rng.chisquare(3, 20_000) if has_heavy_tails else 1
    )
    ranges = [accepted_lengths(rng.choice(squares, n_rows)) for _ in range(200)]
    assert np.mean([are_within(squares, accepted, len(squares)) for accepted in ranges]) >= 0.999
