"""One job for each estimator, and all that a user can read from it, for comparing two inputs."""

import numpy as np
import pytest

from skdircol import (
    DirectionalCollapseScorer,
    FewShotClassifier,
    NearestCentroidCertified,
    PCAPlus,
    PCAPlusPlus,
    SemiSupervisedClassifier,
)
from skdircol.backends import get_backend

JOBS = {
    "classifier": (NearestCentroidCertified, {}, "y"),
    "few-shot": (FewShotClassifier, {}, "y"),
    "compact": (FewShotClassifier, {"compact": True}, "y"),
    "semi-supervised": (SemiSupervisedClassifier, {}, "some of y"),
    "scorer": (DirectionalCollapseScorer, {}, "y"),
    "pca++ y": (PCAPlusPlus, {}, "y"),
    "pca++ X_pos": (PCAPlusPlus, {}, "X_pos"),
    "pca++ pair_ids": (PCAPlusPlus, {"n_components": 2}, "pair_ids"),
    "pca+ X_pos": (PCAPlus, {"n_components": 2}, "X_pos"),
}
every_job = pytest.mark.parametrize("job", JOBS)
BATCH_JOBS = [job for job in JOBS if hasattr(JOBS[job][0], "partial_fit")]
jobs_with_batches = pytest.mark.parametrize("job", BATCH_JOBS)
jobs_with_labels = pytest.mark.parametrize("job", [job for job in JOBS if JOBS[job][2] == "y"])


def host(A):
    A = A.compute() if hasattr(A, "compute") else A
    return get_backend("auto", A).to_numpy(A)


def make(job, **parameters):
    kind, defaults, _ = JOBS[job]
    return kind(**defaults, **parameters)


def targets(job, X, y, convert=lambda X: X):
    """Return the arguments that go with X: labels, ids, or another row of each row's class."""
    order = np.argsort(y, kind="stable")
    partner, ids = np.empty((2, len(y)), int)
    partner[order], ids[order] = np.roll(order, 1), np.arange(len(y)) // 3
    source = JOBS[job][2]
    if source == "some of y":
        return {"y": np.where(np.arange(len(y)) % 4 == 0, y, -1)}
    return {source: convert(X[partner]) if source == "X_pos" else {"y": y, "pair_ids": ids}[source]}


def output(estimator, X):
    """Return the matrix that an estimator makes of some rows, where it lives."""
    return (getattr(estimator, "transform", None) or estimator.predict_proba)(X)


def readings(estimator, X, arguments, probabilities=True):
    result = {"score": estimator.score(X, **arguments)}
    if hasattr(estimator, "transform"):
        result["transform"] = host(estimator.transform(X))
    if hasattr(estimator, "error_bound"):
        result["bounds"] = host(estimator.pairwise_error_bound(5))
    if hasattr(estimator, "inverse_transform"):
        result["eigenvalues"] = host(estimator.eigenvalues_)
        result["restored"] = host(estimator.inverse_transform(estimator.transform(X)))
    if hasattr(estimator, "predict"):
        result["decision"] = host(estimator.decision_function(X))
        result["predict"] = np.searchsorted(host(estimator.classes_), host(estimator.predict(X)))
    if hasattr(estimator, "predict_proba") and probabilities:
        result["probabilities"] = host(estimator.predict_proba(X))
    return result


def outcome(job, X, y, convert=lambda X: X, **parameters):
    data, arguments = convert(X), targets(job, X, y, convert)
    return readings(make(job, **parameters).fit(data, **arguments), data, arguments)


def assert_same(actual, expected, tolerance=1e-9):
    """Compare each reading, relative to its largest value."""
    assert actual.keys() == expected.keys()
    for name, value in expected.items():
        np.testing.assert_allclose(
            actual[name], value, rtol=0, atol=tolerance * np.max(np.abs(value)), err_msg=name
        )
