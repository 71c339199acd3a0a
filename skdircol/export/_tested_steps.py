"""The steps of scikit-learn whose export is known to give their results.

skl2onnx converts many more, and some wrongly: a binary LinearDiscriminantAnalysis gets other
probabilities, so its export would answer rows that no certificate covers.
"""

from typing import Any

from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import MinMaxScaler, Normalizer, RobustScaler, StandardScaler
from sklearn.svm import LinearSVC

from .._base.storage import StoredEstimator
from .._input.warn import warn

_CONTAINERS = ColumnTransformer, FeatureUnion, Pipeline
# tests/export/test_tested_steps.py compares each of these with its export.
TESTED = (
    *(MinMaxScaler, Normalizer, PCA, RobustScaler, StandardScaler, TruncatedSVD),
    *(LinearSVC, LogisticRegression, RandomForestClassifier, RidgeClassifier, SimpleImputer),
)


def warn_of_untested(steps: list[Any]) -> None:
    """Warn if a step, or an estimator within one, may be converted wrongly."""
    parts = [part for step in steps for part in (step, *step.get_params().values())]
    estimators = [part for part in parts if isinstance(part, BaseEstimator)]
    names = [type(part).__name__ for part in estimators if not _is_tested(part, part is steps[0])]
    if names:
        warn(
            f"The export of {', '.join(dict.fromkeys(names))}, as used here, is not known to give "
            "the same results, and skl2onnx converts some steps wrongly. Compare the two models' "
            "outputs on held-out rows. If they differ, no certificate holds for the export."
        )


def _is_tested(part: Any, is_first: bool) -> bool:
    if type(part) is Normalizer:
        return bool(part.norm != "max")  # ONNX takes the largest value, and not the largest size
    if type(part) is SimpleImputer:
        return is_first and not part.add_indicator  # elsewhere, a row with NaN gets no answer
    return isinstance(part, StoredEstimator) or type(part) in _CONTAINERS + TESTED
