"""What estimators share: reading input against a fit, recording a fit, and looking in Pipelines."""

from functools import partial
from typing import Any, TypeVar

import numpy as np
import sklearn
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted, validate_data

from .._blocks.rows import Table, result_dtype
from .._input.matrix import feature_source, read_matrix
from ..backends import Array, move
from .drift import warn_of_drift

E = TypeVar("E")

# With resumable="auto", fit keeps what partial_fit needs only up to this many values.
MAX_RESUMABLE_VALUES = 2**21


class MatrixTransformerMixin(ClassNamePrefixFeaturesOutMixin, TransformerMixin):
    """A transformer that takes sparse and device input, keeps float32, and names its outputs."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.array_api_support = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def read_like_fitted(estimator: Any, X: Any, *, for_fit: bool) -> Table:
    """Read rows that must have the columns that the estimator has seen, if it has seen any."""
    table = read_matrix(X, estimator.backend, for_fit=for_fit)
    if hasattr(estimator, "n_features_in_"):
        source = feature_source(X, table)
        # Skip scikit-learn's check where it has nothing to find: it slows a small prediction.
        has_no_names = type(source) is np.ndarray and not hasattr(estimator, "feature_names_in_")
        if not has_no_names or table.shape[1] != estimator.n_features_in_:
            validate_data(estimator, source, skip_check_array=True, reset=False)
    return table


def read_for(estimator: Any, method: str, X: Any, fitted: str, *, for_fit: bool = False) -> Table:
    """Read the input of a method that uses the fitted array of the given name."""
    if not hasattr(estimator, fitted):  # scikit-learn's check alone slows a small prediction
        check_is_fitted(estimator, fitted)
    table = read_like_fitted(estimator, X, for_fit=for_fit)
    # Fitted arrays follow the input, unless the user has opted into scikit-learn's rule.
    is_strict = sklearn.get_config()["array_api_dispatch"]
    if is_strict and not table.input_backend.holds(getattr(estimator, fitted)):
        raise ValueError(
            f"With array_api_dispatch on, the input of {type(estimator).__name__}.{method}() "
            "must use the same namespace and device as that of fit. Move it, or turn that off."
        )
    lengths = getattr(estimator, "_lengths", ())
    # score_samples is the method for rows unlike those fitted.
    if lengths and method != "score_samples":
        return table.checked(partial(warn_of_drift, lengths))
    return table


def columns_of(X: Any, table: Table) -> dict[str, Any]:
    """Return ``n_features_in_`` and, if X has string column names, ``feature_names_in_``."""
    source = feature_source(X, table)
    if type(source) is np.ndarray:
        return {"n_features_in_": table.shape[1]}
    probe = BaseEstimator()
    validate_data(probe, source, skip_check_array=True, reset=True)
    return dict(vars(probe))


def swap_in(estimator: E, attributes: dict[str, Any], columns: dict[str, Any] | None = None) -> E:
    """Set all fitted attributes in one step, so that an error or Ctrl-C leaves none half set.

    ``columns``, from `columns_of`, replaces what is known of the columns; None keeps it.
    """
    updated = dict(vars(estimator))
    if columns is not None:
        updated.pop("feature_names_in_", None)
    estimator.__dict__ = {**updated, **(columns or {}), **attributes}
    return estimator


def swap_in_batch(estimator: E, attributes: dict[str, Any], X: Any, table: Table) -> E:
    """`swap_in` for ``partial_fit``, where only the first batch sets the columns."""
    columns = None if hasattr(estimator, "_state") else columns_of(X, table)
    return swap_in(estimator, attributes, columns)


def keeps_resume_state(resumable: Any, n_values: float = 0) -> bool:
    """Tell whether to keep a state of this size for ``partial_fit``."""
    if isinstance(resumable, bool | np.bool_):
        return bool(resumable)
    if not isinstance(resumable, str) or resumable != "auto":
        raise ValueError(f"resumable must be True, False or 'auto'; got {resumable!r}.")
    return n_values <= MAX_RESUMABLE_VALUES


def require_resumable(resumable: Any, has_state: bool) -> None:
    """Refuse a further batch if the earlier rows left no state to extend."""
    if not keeps_resume_state(resumable):
        cause = "resumable=False keeps no state for it"
    elif not has_state:
        cause = (
            "its state was not kept. With resumable='auto' it is not saved with the model, and fit "
            f"keeps none that would exceed {MAX_RESUMABLE_VALUES:,} values"
        )
    else:
        return
    raise ValueError(
        f"partial_fit cannot extend this fit: {cause}. Refit with resumable=True, or on a fresh "
        "estimator call partial_fit from the first batch on."
    )


def as_result(A: Array, table: Table) -> Array:
    """Return a fitted array where the input lives, in float32 if the input is."""
    return move(A, table.input_backend, result_dtype(table, table.input_backend))


def steps_of(estimator: Any) -> list[Any]:
    """Return the estimators that rows pass through, in order."""
    if isinstance(estimator, FrozenEstimator):
        return steps_of(estimator.estimator)
    estimator = getattr(estimator, "best_estimator_", estimator)
    if not isinstance(estimator, Pipeline):
        return [] if estimator in (None, "passthrough") else [estimator]
    return [inner for _, step in estimator.steps for inner in steps_of(step)]


def bounding_step(estimator: Any) -> Any:
    """Return the last step, which must be fitted and give bounds."""
    steps = steps_of(estimator)
    if not steps or not hasattr(steps[-1], "pairwise_error_bound"):
        raise ValueError(
            "estimator must be a NearestCentroidCertified or a DirectionalCollapseScorer; got "
            f"{estimator!r}."
        )
    check_is_fitted(steps[-1])
    return steps[-1]
