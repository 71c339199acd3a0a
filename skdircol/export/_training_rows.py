"""Refusing to export a model from whose file training rows could be read."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.feature_selection import SelectorMixin

from .._blocks.rows import Rows
from .._classify.centroid_state import CentroidState
from .._classify.kernel_state import KernelState
from .._input.labels import format_labels
from .._tags.classifier import TagState
from ..backends import HOST, HostArray, move
from ._chain import Chain

# The attributes in which scikit-learn's estimators keep training rows.
_STORED_ROWS = "support_vectors_", "_fit_X", "X_fit_", "X_train_"


def require_no_training_rows(chain: Chain) -> None:
    for part in _parts(chain.steps):
        if cause := _why_it_holds_rows(part):
            raise ValueError(
                f"The file would hold training rows, which anyone who has it could read: this "
                f"{type(part).__name__} {cause}. To export it as it is, pass "
                "allow_training_rows=True."
            )


def _why_it_holds_rows(part: Any) -> str | None:
    """Return the cause and the way out, or None if there is no row."""
    state, revealed = getattr(part, "_state", None), np.zeros(0)
    if isinstance(state, TagState) and (len(state.revealed) or not state.rule.is_compact):
        return (
            "compares new rows with them, or has a tag that gives its one row away. Fit it with "
            "2 rows a tag, at most 3,000 labelled rows, and as many unlabelled ones or more"
        )
    is_exact = isinstance(state, KernelState) and not state.rule.is_compact
    if is_exact or any(name in vars(part) for name in _STORED_ROWS):
        return (
            "compares new rows with them. Replace it: FewShotClassifier(compact=True) holds none, "
            "nor does a SemiSupervisedClassifier that is fitted now, on a pool of unlabelled rows"
        )
    if "cluster_centers_" in vars(part) and 1 in Counter(vars(part).get("labels_", [])).values():
        return "has a cluster of one row, whose centre is that row. Use fewer clusters"
    if isinstance(state, KernelState):
        revealed = state.revealed
    elif isinstance(state, CentroidState):
        revealed = _classes_of_one_row(state)
    elif "class_count_" in vars(part):  # naive Bayes
        revealed = part.classes_[part.class_count_ == 1]
    if len(revealed):
        return (
            f"has so few rows of the classes {format_labels(revealed)} that their weights or "
            "centroids give a row away. Label more rows of them, or fit SemiSupervisedClassifier "
            "with a pool of unlabelled rows (compact=True cannot hide a class of one row)"
        )
    return None


def _classes_of_one_row(state: CentroidState) -> HostArray:
    """Return the classes whose centroid is a row, though it may have had copies or a weight."""
    is_row = state.counts == 1
    if state.remembered is not None:
        is_row |= state.remembered.matches(Rows.of(move(state.summary.means, HOST)))
    return np.asarray(state.classes[is_row & (state.counts > 0) & (state.sizes < 2)])


def _parts(value: Any) -> Iterator[Any]:
    """Yield the estimators within a value, those in wrappers and ensembles too."""
    if isinstance(value, list | tuple):
        for item in value:
            yield from _parts(item)
    elif isinstance(value, type | SelectorMixin):  # a selector exports its columns alone
        return
    elif hasattr(value, "fit") or hasattr(value, "predict_proba"):
        yield value
        yield from _parts(list(vars(value).values()))
