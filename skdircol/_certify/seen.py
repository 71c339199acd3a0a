"""Which rows a model was fitted on, and the ways to count rows that a certificate must hold for."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.frozen import FrozenEstimator
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import _safe_indexing

from .._base.any_classifier import count_rows, transformed
from .._base.estimators import steps_of
from .._dependence.any_input import find_matches, fingerprints_of
from .._dependence.hashes import hash_ids
from ..backends import HostArray, Indices, Mask
from .enclosing import enclosing_pipeline

# A few rows that look new among training rows are likely to be copies that went unrecognised.
_LEAST_UNSEEN = 0.25


def remember(classifier: Any, groups: Any, rows: Indices, n_rows: int) -> dict[str, Any]:
    """Return what a fit on some of its rows keeps, beside their ``_fingerprints``.

    A step's own ``fit_transform`` may differ from its ``transform``, as that of a randomized PCA
    does. Behind one, the rows can be recognised only as the Pipeline got them.
    """
    attributes: dict[str, Any] = {"_fitted_groups": None, "_pipeline_rows": None}
    if groups is not None:
        hashes, is_numbering = hash_ids(groups)
        attributes["_fitted_groups"] = np.unique(hashes[rows]), is_numbering
    pipeline, X = enclosing_pipeline(classifier)
    ahead = steps_of(pipeline)[:-1]
    if any(map(_has_own_fit_transform, ahead)):
        with suppress(TypeError, ValueError):  # only the first step may know how to read X
            if count_rows(X) == n_rows:
                attributes["_pipeline_rows"] = len(ahead), fingerprints_of(X, rows)
    return attributes


def find_seen(estimator: Any, X: Any, n_rows: int) -> Mask:
    """Tell which rows of X a skdircol estimator within this one was fitted on."""
    is_seen = np.zeros(n_rows, bool)
    for ahead, part in _parts(estimator, []):
        if getattr(part, "_fingerprints", None) is not None:
            is_seen |= find_matches(part._fingerprints, transformed(ahead, X), n_rows)
        n_steps, remembered = getattr(part, "_pipeline_rows", None) or (0, None)
        if 0 < n_steps <= len(ahead):
            is_seen |= find_matches(remembered, transformed(ahead[:-n_steps], X), n_rows)
    return is_seen


def in_seen_groups(estimator: Any, groups: Any, n_rows: int) -> Mask:
    """Tell which rows have an id that a skdircol classifier within this one was fitted on."""
    is_seen = np.zeros(n_rows, bool)
    if groups is None:
        return is_seen
    hashes, is_numbering = hash_ids(groups)
    for _, part in _parts(estimator, []):
        fitted, was_numbering = getattr(part, "_fitted_groups", None) or ([], False)
        if not (is_numbering and was_numbering):  # those only say that all rows are independent
            is_seen |= np.isin(hashes, fitted)
    return is_seen


def with_whole_clusters(is_seen: Mask, found: Indices, groups: HostArray | None) -> Mask:
    """A replicate of a training row is seen too. A customer who sent a common message is not."""
    return is_seen if groups is not None else np.isin(found, found[is_seen])


def has_enough_unseen(samples: list[Indices], is_seen: Mask) -> bool:
    """Judge by the distinct rows, as a few common messages may be most of honest traffic."""
    return bool(np.count_nonzero(~is_seen[samples[-1]]) >= _LEAST_UNSEEN * len(samples[-1]))


def with_and_without(samples: list[Indices], is_left_out: Mask) -> list[Indices]:
    """Add each sample again, without some rows. The last is then the smallest."""
    if not is_left_out[samples[0]].any():
        return samples
    return [*samples, *(rows[~is_left_out[rows]] for rows in samples)]


def held_out_samples(
    estimator: Any, X: Any, groups: Any, found: Indices, samples: list[Indices]
) -> list[Indices]:
    """Return the samples with and without the seen rows, or refuse if too few are unseen.

    A training row may have leaked, or may recur in honest traffic. Nothing tells which, and the
    highest of the bounds holds in both cases.
    """
    by_id = in_seen_groups(estimator, groups, len(found))
    is_seen = with_whole_clusters(find_seen(estimator, X, len(found)), found, groups) | by_id
    if not has_enough_unseen(samples, by_id):
        raise ValueError(
            "Most of these groups have ids that the classifier was fitted on, and a certificate "
            "needs held-out groups. Split by group, as GroupShuffleSplit does. If each set was "
            "numbered by itself, number both together."
        )
    if not has_enough_unseen(samples, is_seen):
        raise ValueError(
            "Too many of these rows are among those that the classifier was fitted on, and a "
            "certificate needs held-out rows. Pass rows that no fit has seen, with labels or "
            "without. To certify a pool's own rows, use skdircol.labeling.plan_audit."
        )
    return with_and_without(samples, is_seen)


def _parts(estimator: Any, ahead: list[Any]) -> Iterator[tuple[list[Any], Any]]:
    """Yield each estimator within this one, with the steps that rows pass on their way to it."""
    steps = steps_of(estimator)
    for position, step in enumerate(steps):
        yield [*ahead, *steps[:position]], step
    last: Any = steps[-1] if steps else None
    if hasattr(last, "estimators_features_"):  # bagging hands each member some of the columns
        for member, columns in zip(last.estimators_, last.estimators_features_, strict=True):
            pick = FunctionTransformer(partial(_safe_indexing, indices=columns, axis=1))
            yield from _parts(member, [*ahead, *steps[:-1], pick])
    else:
        for member in _members(last):
            yield from _parts(member, [*ahead, *steps[:-1]])


def _has_own_fit_transform(step: Any) -> bool:
    return getattr(type(step), "fit_transform", None) is not TransformerMixin.fit_transform


def _members(wrapper: Any) -> list[Any]:
    """Return the fitted classifiers to which a wrapper or an ensemble hands all its columns."""
    members = [
        calibrated.estimator for calibrated in getattr(wrapper, "calibrated_classifiers_", ())
    ]
    members.append(getattr(wrapper, "estimator_", None))
    if isinstance(getattr(wrapper, "estimator", None), FrozenEstimator) and members[-1] is None:
        members.append(wrapper.estimator)
    if isinstance(getattr(wrapper, "estimators_", None), list | tuple):
        members += wrapper.estimators_
    width = getattr(wrapper, "n_features_in_", None)
    return [m for m in members if m is not None and getattr(m, "n_features_in_", None) == width]
