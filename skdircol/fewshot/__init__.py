"""Few-shot error: measured, certified and forecast."""

from .._certify.abstain import AbstainingClassifier
from .._certify.certify import certify, certify_classes
from .._confidence.certificate import Certificate
from .._episodes.curve import Forecast, ForecastCurve
from .._episodes.measure import FewShotError, few_shot_error
from ._certificates import certify_few_shot
from ._forecast import forecast_curve, forecast_error
from ._split import FewShotSplit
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
