import numpy as np
import pytest
import scipy.sparse

from skdircol._blocks.rows import Rows
from skdircol._dependence.copies import Copies
from skdircol._dependence.fingerprints import Fingerprints
from skdircol._input.matrix import read_matrix


def classes(n_rows, n_features, seed=0):
    rng, y = np.random.default_rng(seed), np.arange(n_rows) % 5
    means = np.random.default_rng(9).normal(size=(5, n_features))
    return means[y] + rng.normal(size=(n_rows, n_features)), y


def jittered(X, share):
    """Add noise of this share of each row's length."""
    noise = np.random.default_rng(1).normal(size=X.shape) / X.shape[1] ** 0.5
    return X + share * np.linalg.norm(X, axis=1, keepdims=True) * noise


def originals(X, y):
    return Copies.of(read_matrix(X), y).firsts


@pytest.mark.parametrize("share", [0, 1e-6, 1e-3])
@pytest.mark.parametrize("n_rows", [5, 10, 2000])
def test_each_copy_finds_its_original(backend, share, n_rows):
    X, y = classes(n_rows, 64)
    copies = backend.asarray(jittered(np.tile(X, (3, 1)), share))
    np.testing.assert_array_equal(originals(copies, np.tile(y, 3)), np.tile(np.arange(n_rows), 3))


def test_pairs_well_inside_the_radius_are_not_parted_by_the_grids():
    X, y = classes(1000, 64)
    found = originals(np.vstack([X, jittered(X, 0.03)]), np.tile(y, 2))
    assert np.mean(found[1000:] == np.arange(1000)) > 0.99


HARD = {
    "plain": lambda X: X,
    "far": lambda X: X + 1e9,
    "tiny": lambda X: 1e-30 * X,
    "half precision": lambda X: X.astype(np.float16),
    "a timestamp": lambda X: np.column_stack([X, np.full(len(X), 1.7e15)]),
    "a wide column": lambda X: np.column_stack([X, 1e6 * X[:, 0]]),
    "a wild row": lambda X: X * np.where(X[:, :1] == X[0, 0], 1e8, 1),
    "sparse": lambda X: scipy.sparse.csr_array(X * (X > 0)),
    "dask": lambda X: pytest.importorskip("dask.array").from_array(X, chunks=(70, -1)),
}


@pytest.mark.parametrize("kind", HARD)
def test_only_copies_are_copies(kind):
    X, y = classes(200, 32)
    rows = np.append(np.arange(200), np.arange(50))
    np.testing.assert_array_equal(originals(HARD[kind](X[rows]), y[rows]), rows)


@pytest.mark.parametrize("n_features", [1, 2, 3, 10])
def test_crowded_rows_are_not_copies(n_features):
    X, y = classes(20_000, n_features)
    assert len(np.unique(originals(X, y))) > 0.999 * 20_000


def test_a_far_class_does_not_make_copies_of_the_others():
    X, y = classes(200, 64)
    assert len(np.unique(originals(X + 1e6 * (y == 0)[:, None], y))) == 200


def test_copies_of_a_classs_only_row_are_judged_by_the_other_classes():
    X, y = classes(200, 16)
    X, y = np.vstack([X, jittered(X[[0] * 10] + 1, 1e-3)]), np.append(y, [5] * 10)
    assert set(originals(X, y)[200:]) == {200}


def test_a_copy_with_another_label_is_another_row():
    X, y = classes(50, 32)
    assert len(np.unique(originals(np.tile(X, (2, 1)), np.append(y, (y + 1) % 5)))) == 100


@pytest.mark.parametrize(("n_features", "by_chance"), [(1, True), (6, True), (200, False)])
def test_discrete_rows_repeat_by_chance_only_if_they_have_few_values(n_features, by_chance):
    X, y = classes(100, n_features)
    assert Copies.of(Rows.of(np.tile(X > 0, (3, 1))), np.tile(y, 3)).by_chance == by_chance


def test_short_texts_as_counts_do_not_repeat_by_chance():
    words = np.random.default_rng(0).integers(2000, size=(200, 4))
    X, rows = scipy.sparse.csr_array(np.eye(2000)[words].sum(axis=1)), np.tile(np.arange(200), 3)
    np.testing.assert_array_equal(originals(X[rows], rows % 5), rows)


@pytest.mark.parametrize("n_features", [1, 2, 64])
def test_fingerprints_match_their_rows_and_no_others(n_features):
    X, y = classes(100, n_features)
    fingerprints = Fingerprints.of(Copies.of(Rows.of(X), y))
    again = jittered(X, 1e-3).astype(np.float32) if n_features > 2 else X
    assert fingerprints.matches(Rows.of(again)).all()
    assert fingerprints.matches(Rows.of(classes(50_000, n_features, seed=1)[0])).sum() <= 2
