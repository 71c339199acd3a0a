import numpy as np

from skdircol._pool.sample import draw_rows


def test_more_labels_hardly_change_the_draw():
    before = draw_rows(1000, np.arange(10), 100, np.random.default_rng(0))
    after = draw_rows(1000, np.append(np.arange(10), before[:5]), 100, np.random.default_rng(0))
    assert before.min() >= 10
    assert after[:95].tolist() == before[5:].tolist()
