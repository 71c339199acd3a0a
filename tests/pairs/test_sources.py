import numpy as np
import pandas as pd
import polars as pl
import pytest
import reference
import scipy.linalg
import scipy.sparse
from outcomes import host
from sklearn.neighbors import kneighbors_graph
from sklearn.preprocessing import normalize

from skdircol import PCAPlusPlus
from skdircol._blocks import neighbors
from skdircol.fewshot import few_shot_error


def lazy(*arguments):
    return pytest.importorskip("dask.array").from_array(*arguments)


def neighbour_solution(X, k, shrinkage):
    graph = kneighbors_graph(X, k, metric="cosine").toarray()
    L, centred = normalize(np.maximum(graph, graph.T), "l1"), X - X.mean(axis=0)
    total, shared = centred.T @ centred, centred.T @ (L + L.T) @ centred / 2
    ridge = shrinkage * np.trace(total) / len(total) * np.eye(len(total))
    values, vectors = scipy.linalg.eigh(shared / len(X), (total + ridge) / len(X))
    return values[::-1], (vectors * np.sqrt(np.abs(values / (1 - values))))[:, ::-1].T


@pytest.mark.parametrize("k", [1, 20])
def test_neighbours_agree_with_a_dense_graph(backend, labelled, small_blocks, k):
    X = labelled[0][:50]
    model = PCAPlusPlus(3, n_neighbors=k, scaling="signal").fit(
        backend.asarray(X), labelled[1][:50]
    )
    (values, vectors), components = neighbour_solution(X, k, 0.3), host(model.components_)
    assert (model.pair_source_, model.selection_, model.shrinkage_) == ("neighbors", None, 0.3)
    np.testing.assert_allclose(host(model.eigenvalues_), values[:3])
    np.testing.assert_allclose(
        components, reference.with_signs_of(vectors[:3], components), atol=1e-9
    )


@pytest.mark.parametrize("solver", ["features", "samples", "iterative"])
@pytest.mark.parametrize("convert", [scipy.sparse.csr_matrix, scipy.sparse.csc_array, pd.DataFrame])
def test_neighbours_in_other_containers(labelled, convert, solver):
    X = labelled[0]
    model = PCAPlusPlus(3, n_neighbors=5, solver=solver).fit(convert(X))
    np.testing.assert_allclose(model.eigenvalues_, neighbour_solution(X, 5, 0.3)[0][:3])
    assert 0.5 < model.score(convert(X)) < 1


def test_unlabelled_neighbours_help_one_shot():
    rng, y = np.random.default_rng(0), np.arange(1200) % 20
    X = rng.normal(size=(1200, 60))
    X[:, :8] += 2 * rng.normal(size=(20, 8))[y]
    Z = PCAPlusPlus(n_neighbors=10, scaling="signal").fit(X[:800]).transform(X[800:])
    raw, ours = (
        few_shot_error(normalize(A), y[800:], 1, random_state=0).mean for A in (X[800:], Z)
    )
    assert ours < raw - 0.1


def test_neighbours_come_after_given_pairs_and_refuse_what_they_cannot_do(views, monkeypatch):
    X, model = views.X, PCAPlusPlus(2, n_neighbors=5)
    assert model.fit(X, X_pos=views.X_pos).pair_source_ == "X_pos"
    assert np.isfinite(model.fit(np.vstack([X, np.zeros(7)])).components_).all()
    for bad, message in [
        (X[:5], "needs more than 5 rows"),
        (lazy(X), "does not take a Dask array"),
        (np.vstack([X, np.full(7, np.nan)]), "X contains NaN"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(bad)
    with pytest.raises(ValueError, match="augment and n_neighbors are both set"):
        PCAPlusPlus(n_neighbors=5, augment=lambda X, rng: X).fit(X)
    with pytest.raises(ValueError, match="n_neighbors must be"):
        PCAPlusPlus(n_neighbors=0).fit(X)
    monkeypatch.setattr(neighbors, "_MOST_WORK", 1e6)
    with pytest.raises(ValueError, match=r"pairs of the 140 rows.*sample"):
        model.fit(X)


def halves(counts, rng):
    first = rng.binomial(counts.astype(int), 0.5)
    return np.log1p(first), np.log1p(counts - first)


@pytest.mark.parametrize("is_lazy", [False, True])
def test_augment_may_return_both_views(views, is_lazy):
    counts = np.random.default_rng(0).poisson(np.exp(views.X / 10 + 2))
    made = []

    def recorded(X, rng):
        made.append(halves(X, rng))
        return made[-1]

    model = PCAPlusPlus(2, augment=recorded).fit(lazy(counts) if is_lazy else counts)
    expected = PCAPlusPlus(2).fit(made[-1][0], X_pos=made[-1][1])
    np.testing.assert_allclose(model.components_, expected.components_, atol=1e-9)
    np.testing.assert_allclose(model.mean_, expected.mean_)


@pytest.mark.parametrize(
    ("augment", "message"),
    [
        (lambda X, rng: (X, X, X), "one view or a tuple of two; got 3"),
        (lambda X, rng: (X[1:], X[1:]), "must have the shape of X"),
    ],
)
def test_bad_views_from_augment(views, augment, message):
    with pytest.raises(ValueError, match=message):
        PCAPlusPlus(augment=augment).fit(views.X)


@pytest.mark.parametrize(
    "columns",
    [
        lambda a, b: pd.DataFrame({"site": a.astype(str), "visit": b}),
        lambda a, b: pd.DataFrame(np.column_stack([a, b]), columns=["id", "id"]),
        lambda a, b: pl.DataFrame({"site": a.astype(str), "visit": b}),
        lambda a, b: pd.MultiIndex.from_arrays([a.astype(str), b]),
        lambda a, b: np.column_stack([a, b]),
        lambda a, b: list(zip(a.astype(str).tolist(), b.tolist(), strict=True)),
    ],
    ids=["pandas", "repeated name", "polars", "MultiIndex", "matrix", "tuples"],
)
def test_ids_in_several_columns(views, columns):
    X, ids = np.vstack([views.X, views.X_pos]), np.tile(np.arange(140), 2)
    expected = PCAPlusPlus(2).fit(X, pair_ids=ids, fold_ids=ids // 4)
    # Joined as text, (1, 11) and (11, 1) would be one id.
    model = PCAPlusPlus(2).fit(
        X, pair_ids=columns(ids // 12, ids % 12), fold_ids=columns(ids // 20, ids // 4 % 5)
    )
    np.testing.assert_allclose(model.components_, expected.components_)
    np.testing.assert_allclose(model.selection_.scores, expected.selection_.scores)
