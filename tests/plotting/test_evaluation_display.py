import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import KNeighborsClassifier

from skdircol.labeling import plan_evaluation
from skdircol.plotting import EvaluationDisplay

pytestmark = pytest.mark.filterwarnings("error")


def evaluation(shares, n_known):
    rng = np.random.default_rng(0)
    y = rng.choice(len(shares), 3000, p=np.divide(shares, np.sum(shares)))
    X = y[:, None] + 0.4 * rng.normal(size=(3000, 1))
    plan = plan_evaluation(KNeighborsClassifier().fit(X[y < n_known], y[y < n_known]), X)
    return plan, y[plan.rows]


@pytest.mark.parametrize("convert", [lambda table: table, pd.DataFrame])
def test_each_figure_is_drawn_beside_its_class(convert):
    plan, labels = evaluation([1, 1, 1], n_known=2)
    report = plan.report(labels)
    display = EvaluationDisplay(convert(report)).plot()
    assert [text.get_text() for text in display.ax_.get_yticklabels()] == ["all classes", *"012"]
    for metric, (points, _, (bars,)) in display.errorbars_.items():
        rows = [row for row in report if row["metric"] == metric and row["estimate"] >= 0]
        assert len(rows) == {"accuracy": 1, "precision": 2}.get(metric, 3)
        np.testing.assert_allclose(points.get_xdata().tolist(), [row["estimate"] for row in rows])
        ends = [segment[:, 0] for segment in bars.get_segments()]
        np.testing.assert_allclose(ends, [[row["low"], row["high"]] for row in rows], atol=1e-12)
        places = [0 if row["label"] is None else row["label"] + 1 for row in rows]
        assert np.round(points.get_ydata().tolist()).tolist() == places


def test_of_many_classes_the_largest_are_drawn():
    display = EvaluationDisplay.from_labels(*evaluation([1] * 39 + [20], n_known=40), level=0.5)
    names = [text.get_text() for text in display.ax_.get_yticklabels()]
    assert (len(names), names[0], names[-1]) == (31, "all classes", "39")


def test_another_table_is_refused():
    with pytest.raises(ValueError, match="report of an Evaluation"):
        EvaluationDisplay({"metric": []})
    with pytest.raises(ValueError, match="what plan_evaluation returns"):
        EvaluationDisplay.from_labels(KNeighborsClassifier(), [0, 1])
