"""Few-shot error: measured, certified and forecast."""

from .._bounds.certificate import Certificate
from .._classes.certify import certify, certify_classes
from ._abstain import AbstainingClassifier
from ._certificates import certify_few_shot
from ._curve import Forecast, ForecastCurve
from ._episodes import FewShotSplit
from ._forecast import forecast_curve, forecast_error
from ._measure import FewShotError, few_shot_error
from ._suspects import suspect_labels

__all__ = [
    "AbstainingClassifier",
    "Certificate",
    "FewShotError",
    "FewShotSplit",
    "Forecast",
    "ForecastCurve",
    "certify",
    "certify_classes",
    "certify_few_shot",
    "few_shot_error",
    "forecast_curve",
    "forecast_error",
    "suspect_labels",
]
