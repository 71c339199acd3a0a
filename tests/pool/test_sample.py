import numpy as np

from skdircol._blocks.rows import Rows
from skdircol._pool.sample import draw_rows, read_dense


def test_only_a_wild_row_is_moved_and_it_keeps_its_direction(backend):
    X = 100 + np.array([[0.0, 0], *[[1, 0], [-1, 0], [0, 1], [0, -1]] * 10, [9, 0], [-400, 200]])
    X[:, 1] += 50
    dense = read_dense(Rows.of(backend.asarray(X)), np.arange(43), 0, "")
    np.testing.assert_allclose(backend.to_numpy(dense.data), [*X[:-1], [90, 155]])


def test_more_labels_hardly_change_the_draw():
    before = draw_rows(1000, np.arange(10), 100, np.random.default_rng(0))
    after = draw_rows(1000, np.append(np.arange(10), before[:5]), 100, np.random.default_rng(0))
    assert before.min() >= 10
    assert after[:95].tolist() == before[5:].tolist()
