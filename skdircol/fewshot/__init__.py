"""Few-shot error: measured, certified and forecast."""

from .._bounds.certificate import Certificate
from .._classes.certify import certify
from ._certificates import certify_few_shot
from ._episodes import FewShotSplit
from ._forecast import Forecast, forecast_error
from ._measure import FewShotError, few_shot_error

__all__ = [
    "Certificate",
    "FewShotError",
    "FewShotSplit",
    "Forecast",
    "certify",
    "certify_few_shot",
    "few_shot_error",
    "forecast_error",
]
