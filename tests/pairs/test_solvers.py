import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from outcomes import assert_same, readings, targets
from sklearn.exceptions import ConvergenceWarning

from skdircol import PCAPlus, PCAPlusPlus
from skdircol._blocks.rows import Rows
from skdircol._pairs.solving import solvers, wide_solvers
from skdircol._pairs.solving.selection import Settings
from skdircol._pairs.solving.stacked_views import StackedViews
from skdircol._pairs.views.pairs import Pairs
from skdircol.backends import Backend
from skdircol.datasets import make_contrastive_factors
from skdircol.metrics import subspace_distance

MODELS = {
    "published": lambda **more: PCAPlusPlus(2, truncation=4, shrinkage=0, pool_views=False, **more),
    "ridge": lambda **more: PCAPlusPlus(2, truncation=5, shrinkage=0.5, **more),
    "auto": PCAPlusPlus,
    "pca+": lambda **more: PCAPlus(2, **more),
}


@pytest.mark.parametrize("solver", ["samples", "iterative"])
@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("job", ["pca++ X_pos", "pca++ pair_ids", "pca++ y"])
def test_solvers_agree(backend, labelled, solver, model, job):
    X, y = labelled
    y = np.append(9, y[1:])  # a row with no partner
    arguments, on_device = targets(job, X, y), targets(job, X, y, backend.asarray)
    expected = readings(MODELS[model](solver="features").fit(X, **arguments), X, arguments)
    fitted = MODELS[model](solver=solver).fit(backend.asarray(X), **on_device)
    assert fitted.solver_ == solver
    assert_same(readings(fitted, backend.asarray(X), on_device), expected, 1e-8)


@pytest.mark.parametrize("solver", ["samples", "iterative"])
@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize(
    "model",
    [
        PCAPlusPlus(5, truncation=10, shrinkage=0),
        PCAPlusPlus(5, truncation=25, shrinkage=0.1),
        PCAPlus(5),
    ],
    ids=repr,
)
def test_solvers_agree_on_wide_data(solver, convert, model):
    data = make_contrastive_factors(150, 600, random_state=0)
    X, X_pos = (np.where(np.abs(view) > 1, view + 1, 0) for view in (data.X, data.X_pos))
    expected = readings(
        model.set_params(solver="features").fit(X, X_pos=X_pos), X, {"X_pos": X_pos}
    )
    fitted = model.set_params(solver=solver).fit(convert(X), X_pos=convert(X_pos))
    assert_same(readings(fitted, convert(X), {"X_pos": convert(X_pos)}), expected, 1e-6)


def stacked(*tables):
    return StackedViews.of(Pairs("X_pos", tables, np.arange(tables[0].shape[0])))


@pytest.mark.parametrize("n_features", [3, 50, 1001])  # bands of 1, 13 and, at their limit, 204
@pytest.mark.parametrize("dtypes", ["ff", "fd", "df"])
def test_inner_products_far_from_the_origin(backend, small_blocks, n_features, dtypes):
    rng, kept = np.random.default_rng(0), np.arange(1, 11)
    views = [(1000 + rng.normal(size=(12, n_features))).astype(dtype) for dtype in dtypes]
    Z = np.vstack([view[kept] for view in views], dtype=float)
    Z -= Z.mean(axis=0)
    tables = Rows.of(backend.asarray(views[0])), Rows.of(views[1], backend)
    found = backend.to_numpy(stacked(*(table.select(kept) for table in tables)).inner_products())
    rounding = 1e-6 if dtypes == "ff" else 1e-12
    np.testing.assert_allclose(found, Z @ Z.T, rtol=0, atol=rounding * n_features)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_inner_products_of_frames(library):
    X = np.random.default_rng(0).normal(size=(6, 9))
    frame = pytest.importorskip(library).DataFrame({str(-j): X[:, j] for j in range(9)})
    Z = np.vstack([X, X]) - X.mean(axis=0)
    np.testing.assert_allclose(stacked(Rows.of(frame), Rows.of(X)).inner_products(), Z @ Z.T)


@pytest.mark.parametrize(("block_size", "share"), [(2**13, 0.4), (2**9, 0.15)])
def test_inner_products_hold_one_band(block_size, share, monkeypatch):
    X = np.random.default_rng(0).normal(size=(40, 8000))
    views = stacked(Rows.of(X), Rows.of(X))
    monkeypatch.setattr(Backend, "block_size", block_size)
    tracemalloc.start()
    views.inner_products()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < share * 2 * X.nbytes


def test_the_iterative_search_finds_the_same_answer():
    data = make_contrastive_factors(300, 800, random_state=0)
    exact, iterative = (
        PCAPlusPlus(solver=s).fit(data.X, X_pos=data.X_pos) for s in ("auto", "iterative")
    )
    assert (exact.solver_, exact.truncation_) == ("samples", iterative.truncation_)
    assert subspace_distance(exact.components_, iterative.components_) < 1e-6


@pytest.mark.parametrize(
    ("shape", "density", "truncation", "expected"),
    [
        ((400, 600), None, 3, "features"),
        ((20, 100), None, 3, "features"),
        ((100, 600), None, 3, "samples"),
        ((1000, 20_000), None, "auto", "samples"),
        ((5000, 5000), None, "auto", "iterative"),
        ((3000, 7000), None, None, "samples"),
        ((2000, 9000), 0.05, "auto", "iterative"),
        ((600, 9000), 0.3, "auto", "samples"),
        ((2000, 1000), 0.01, "auto", "features"),
    ],
)
def test_picked_by_cost(shape, density, truncation, expected, monkeypatch):
    monkeypatch.setenv("SKDIRCOL_MEMORY_LIMIT", "64")
    X = np.broadcast_to(0.0, shape)
    if density:
        X = scipy.sparse.random_array(
            shape, density=density, format="csr", random_state=np.random.default_rng(0)
        )
    pairs = Pairs("X_pos", (Rows.of(X),) * 2, np.arange(shape[0]))
    settings = Settings(2, truncation, "auto", "whiten", "X_pos")
    assert solvers.pick_solver(pairs, settings, "auto") == expected


def test_no_convergence_is_reported(monkeypatch):
    monkeypatch.setattr(wide_solvers, "_MAX_RESTARTS", 0)
    X = np.random.default_rng(0).normal(size=(300, 400))
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        PCAPlusPlus(2, truncation=5, shrinkage=0, solver="iterative").fit(X, X_pos=X)


@pytest.mark.parametrize("background", [300, 1e5])
def test_wide_float32_agrees_with_float64(background):
    data = make_contrastive_factors(100, 600, background_variances=[background] * 5, random_state=0)
    X, X_pos = data.X.astype(np.float32), data.X_pos.astype(np.float32)
    single, double = (
        PCAPlusPlus(5, truncation=10, shrinkage=0).fit(X.astype(dtype), X_pos=X_pos.astype(dtype))
        for dtype in (np.float32, np.float64)
    )
    assert single.solver_ == "samples"
    assert subspace_distance(single.components_, double.components_) < 1e-3


@pytest.mark.filterwarnings("ignore:No component")
@pytest.mark.parametrize("solver", ["samples", "iterative"])
@pytest.mark.parametrize("pooled", [True, False])
def test_a_search_in_the_leading_axes_leaks_no_held_out_pair(solver, pooled, monkeypatch):
    # With axes from all pairs, the held-out scores would differ from those of the exact folds.
    monkeypatch.setattr(wide_solvers, "MAX_SEARCHED_AXES", 40)
    monkeypatch.setattr(wide_solvers, "_SAMPLES_SEARCHED_AXES", 40)
    monkeypatch.setattr(wide_solvers, "_ITERATIVE_SEARCHED_AXES", 80)
    data = make_contrastive_factors(60, 120, random_state=0)
    ids = np.arange(60)
    exact, leading = (
        PCAPlusPlus(3, shrinkage=0.1, pool_views=pooled, solver=name)
        .fit(data.X, X_pos=data.X_pos, fold_ids=ids)
        .selection_
        for name in ("features", solver)
    )
    shared, here, there = np.intersect1d(
        leading.truncations, exact.truncations, return_indices=True
    )
    assert leading.truncations.max() == 40
    assert shared.max() > 30
    np.testing.assert_allclose(leading.scores[here], exact.scores[there], atol=1e-7)


@pytest.mark.parametrize("kind", [PCAPlusPlus, PCAPlus])
@pytest.mark.parametrize("solver", ["samples", "iterative", "auto"])
def test_partial_fit_names_the_solver_that_kept_no_state(kind, solver):
    rng = np.random.default_rng(0)
    X, X_pos = rng.normal(size=(40, 1)) + rng.normal(size=(2, 40, 513 if solver == "auto" else 6))
    model = kind(1, solver=solver).fit(X, X_pos=X_pos)
    with pytest.raises(ValueError, match=f"solver='{model.solver_}'.*Refit with resumable=True"):
        model.partial_fit(X, X_pos=X_pos)
    with pytest.raises(ValueError, match="resumable=False keeps no state"):
        model.set_params(resumable=False).partial_fit(X, X_pos=X_pos)
    if solver != "auto":
        model.set_params(resumable=True).fit(X, X_pos=X_pos).partial_fit(X, X_pos=X_pos)
