import numpy as np
import pytest
from sklearn.svm import LinearSVC

from skdircol import FewShotClassifier
from skdircol.plotting import ReliabilityDisplay

plt = pytest.importorskip("matplotlib.pyplot")


def test_the_curves_by_hand():
    display = ReliabilityDisplay([0.25, 0.6, 0.6, 1.0, 0.95], [0, 1, 0, 1, 1], n_bins=4).plot()
    reliability, risk = (display.lines_[kind].get_xydata() for kind in display.lines_)
    np.testing.assert_allclose(reliability, [[0.25, 0], [0.6, 0.5], [0.975, 1]])
    np.testing.assert_allclose(risk, [[0.2, 0], [0.4, 0], [0.8, 0.25], [1, 0.4]])
    assert display.calibration_error_ == pytest.approx((0.25 + 2 * 0.1 + 2 * 0.025) / 5)


def test_from_estimators_on_shared_axes(labelled):
    X, y = labelled
    fitted, unknown = FewShotClassifier().fit(X[:40], y[:40]), np.append(9, y[41:])
    first = ReliabilityDisplay.from_estimator(fitted, X[40:], unknown, name="$a$", target_error=0.1)
    assert first.risk_[-1] == pytest.approx(1 - fitted.score(X[40:], unknown))
    second = ReliabilityDisplay.from_estimator(fitted, X[40:], y[40:], name="_b", ax=first.ax_)
    second.figure_.canvas.draw()
    assert [len(ax.get_legend().get_texts()) for ax in first.ax_] == [3, 3]
    assert list(second.plot(kind="risk_coverage").lines_) == ["risk_coverage"]


def test_bad_input(labelled):
    with pytest.raises(ValueError, match="must have predict_proba"):
        ReliabilityDisplay.from_estimator(LinearSVC().fit(*labelled), *labelled)
    with pytest.raises(ValueError, match="must hold probabilities"):
        ReliabilityDisplay([np.nan], [True])
    with pytest.raises(ValueError, match="needs two Axes"):
        ReliabilityDisplay([0.5], [True]).plot(plt.subplots()[1])
