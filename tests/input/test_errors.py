"""Bad input gets a ValueError that names the argument and the cause."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from outcomes import JOBS, every_job, jobs_with_labels, make, targets

from skdircol import DirectionalCollapseScorer, NearestCentroidCertified, PCAPlus, PCAPlusPlus


def spoilt(X, value, row=77):
    X = X.copy()
    X[row, 3] = value
    return X


@every_job
@pytest.mark.parametrize(("value", "name"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_values_that_are_not_finite(job, backend, labelled, value, name):
    X, y = labelled
    bad, arguments = backend.asarray(spoilt(X, value)), targets(job, X, y, backend.asarray)
    fitted = make(job).fit(backend.asarray(X), **arguments)
    calls = [lambda: make(job).fit(bad, **arguments), lambda: fitted.score(bad, **arguments)]
    methods = [
        getattr(fitted, m)
        for m in ("transform", "predict", "decision_function")
        if hasattr(fitted, m)
    ]
    for call in calls + [lambda method=method: method(bad) for method in methods]:
        with pytest.raises(ValueError, match=f"Input X contains {name}"):
            call()


@pytest.mark.parametrize("solver", ["features", "samples", "iterative"])
@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("pooled", [True, False])
def test_nan_in_the_second_view_or_in_a_row_without_a_partner(views, solver, convert, pooled):
    model, bad = (
        PCAPlusPlus(2, solver=solver, pool_views=pooled),
        convert(spoilt(views.X, np.nan, -1)),
    )
    with pytest.raises(ValueError, match="X_pos contains NaN"):
        model.fit(convert(views.X), X_pos=bad)
    for source in "pair_ids", "y":
        with pytest.raises(ValueError, match="X contains NaN"):
            model.fit(bad, **{source: np.append(np.arange(139) // 5, 999)})


@every_job
@pytest.mark.parametrize(
    ("convert", "message"),
    [
        (lambda X: X[:0], "X has 0 sample"),
        (lambda X: X[:, :0], "X has 0 feature"),
        (lambda X: X[:, 0], "X is not a 2-D matrix"),
        (lambda X: X[:, :, None], "X is not a 2-D matrix"),
        (lambda X: X + 1j, "X is not a 2-D matrix of real numbers"),
        (lambda X: np.full(X.shape, "a"), "X is not a 2-D matrix of real numbers"),
        (lambda X: pd.DataFrame(X).astype({0: str}).replace({0: {str(X[0, 0]): "a"}}), "X is not"),
        (lambda X: np.ma.masked_greater(X, 2), "X has masked values"),
        (lambda X: X * 1e100, "X varies on a scale"),
        (lambda X: None, "X must be a 2-D array"),
    ],
)
def test_bad_matrices(job, labelled, convert, message):
    X, y = labelled
    with pytest.raises(ValueError, match=message):
        make(job).fit(convert(X), **targets(job, X, y, np.float32))


# FewShotClassifier takes no fourth powers, and reads such rows in float64.
@pytest.mark.parametrize("job", [job for job in JOBS if job not in ("few-shot", "semi-supervised")])
def test_a_value_too_large_for_float32(job, labelled):
    X, y = labelled
    with pytest.raises(ValueError, match="X contains values too large"):
        make(job).fit(spoilt(X, 1e30).astype(np.float32), **targets(job, X, y, np.float32))


@pytest.mark.parametrize(
    ("convert", "message"),
    [
        (lambda X: [str(row) for row in X.tolist()], "turned into text"),
        (lambda X: np.array([repr(row) for row in X]), "turned into text"),
        (lambda X: pd.Series([" ".join(map(str, row)) for row in X]), "turned into text"),
        (lambda X: ["where is my card"] * len(X), "Embed the texts"),
        (lambda X: SimpleNamespace(X=X, obs=None), r"Pass X\.X"),
        (lambda X: [X, X], "X_pos"),
        (lambda X: pytest.importorskip("torch").utils.data.DataLoader(X), "torch.cat"),
        (lambda X: X[:, 0].tolist(), "1D array instead: Reshape"),
    ],
)
def test_a_message_says_how_to_get_the_rows(labelled, convert, message):
    with pytest.raises(ValueError, match=message) as caught:
        PCAPlusPlus().fit(convert(labelled[0]), labelled[1])
    assert len(str(caught.value)) < 300


@jobs_with_labels
@pytest.mark.parametrize(
    ("convert", "message"),
    [
        (np.zeros_like, "y has (only )?1 class"),
        (lambda y: y + 0.5, "y is continuous"),
        (lambda y: np.where(y == 0, np.nan, y), "y contains NaN"),
        (lambda y: ["a", *y[1:]], "y must be all strings or all numbers"),
        (lambda y: [None, *y[1:]], "with none missing"),
        (lambda y: pd.Series(y.astype(str)).where(y > 0), "with none missing"),
        (lambda y: y[1:], "X and y have inconsistent numbers of samples: 140 and 139"),
        (lambda y: np.eye(4)[y], "y should be a 1d array"),
    ],
)
def test_bad_labels(job, labelled, convert, message):
    with pytest.raises(ValueError, match=message):
        make(job).fit(labelled[0], convert(labelled[1]))


@pytest.mark.parametrize("kind", [PCAPlusPlus, PCAPlus])
def test_bad_pairs(views, kind):
    X, frame = views.X, pd.DataFrame(views.X, columns=list("abcdefg"))
    for data, arguments, message in [
        (X, {}, "(?s)X_pos.*pair_ids.*augment.*y"),
        (X, {"X_pos": X, "pair_ids": np.arange(140) // 2}, "X_pos and pair_ids were both given"),
        (X, {"X_pos": X[1:]}, r"X_pos must have the shape of X, \(140, 7\); got \(139, 7\)"),
        (frame, {"X_pos": frame[list("bacdefg")]}, "X_pos must have the columns of X"),
        (X, {"pair_ids": np.arange(140)}, "pair_ids gives no pair: no id is used twice"),
        (X, {"y": np.arange(140)}, "y gives no pair"),
        (X, {"pair_ids": [0, 0]}, "X and pair_ids have inconsistent"),
        (X[:1], {"X_pos": X[1:2]}, "X has 1 sample"),
    ]:
        with pytest.raises(ValueError, match=message):
            kind().fit(data, **arguments)
    with pytest.raises(ValueError, match=r"augment\(X, rng\) must have the shape"):
        kind(augment=lambda X, rng: X[:, 1:]).fit(X)
    with pytest.raises(ValueError, match="Z has 7 columns for 2 components"):
        kind(2).fit(X, X_pos=views.X_pos).inverse_transform(X)


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        *[(PCAPlusPlus, "n_components", value) for value in (0, 1.5, True, "all", None, 8)],
        *[(PCAPlusPlus, "truncation", value) for value in (0, 0.5, "none")],
        *[(PCAPlusPlus, "shrinkage", value) for value in (-1, np.nan, np.inf, None)],
        (PCAPlusPlus, "scaling", "unit"),
        (PCAPlusPlus, "pool_views", "yes"),
        (PCAPlusPlus, "augment", 3),
        (PCAPlusPlus, "solver", "fast"),
        (PCAPlusPlus, "random_state", "a"),
        (PCAPlus, "n_components", -1),
        (NearestCentroidCertified, "bound", "tight"),
        (NearestCentroidCertified, "backend", "gpu"),
        (DirectionalCollapseScorer, "debias", 2),
    ],
)
def test_bad_parameters(labelled, kind, name, value):
    with pytest.raises(ValueError, match=f"^{name}"):
        kind(**{name: value}).fit(*labelled)


def test_parameters_that_conflict(labelled):
    with pytest.raises(ValueError, match="truncation=2 is less than n_components=3"):
        PCAPlusPlus(3, truncation=2).fit(*labelled)
    with pytest.raises(ValueError, match="truncation cannot be None"):
        PCAPlusPlus(truncation=None, solver="iterative").fit(*labelled)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("n_shots", v) for v in (0, 2.5, np.nan, True, "5", [1, 2])],
        ("n_ways", 1),
        ("n_ways", 5),
        ("method", "best"),
    ],
)
def test_bad_arguments_of_a_bound(labelled, name, value):
    with pytest.raises(ValueError, match=f"^{name}"):
        NearestCentroidCertified().fit(*labelled).error_bound(**{name: value})
