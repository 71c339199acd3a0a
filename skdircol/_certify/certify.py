"""Certificates for a fitted classifier, from held-out rows."""

from typing import Any

import numpy as np

from .._base.any_classifier import as_last_step_sees, classes_of, judge_answers
from .._base.entry_point import entry_point
from .._base.result_table import ResultTable
from .._confidence.binomial import clopper_pearson_upper
from .._confidence.certificate import Certificate, by_group, qualified
from .._confidence.stratified import weighted_upper
from .._dependence.any_input import find_groups_in, find_matches
from .._dependence.groups import independent_rows
from .._input.arguments import brief, check_fraction
from .._input.labels import format_labels, positions_in, read_groups
from .._input.per_class import by_label, is_unlabelled_series, read_keys
from ..backends import HOST, HostArray, Indices, Mask, move
from .abstain import AbstainingClassifier, abstainer_in
from .seen import has_enough_unseen, held_out_samples


@entry_point
def certify(
    fitted_estimator: Any,
    X: Any,
    y: Any,
    *,
    confidence: float = 0.95,
    class_weight: Any = None,
    groups: Any = None,
) -> Certificate:
    """Certify a fitted classifier's error, from its misses on held-out rows.

    Parameters
    ----------
    fitted_estimator : classifier or Pipeline
        An `AbstainingClassifier` is judged on all rows, answered or not.
    X : array-like of shape (n_samples, n_features)
        I.i.d. rows that played no part in fitting or choosing the model or its representation.
        With ``class_weight`` they need only be i.i.d. within each class. Rows from
        `skdircol.labeling.rows_to_label` are not i.i.d.
    y : array-like of shape (n_samples,)
        A label that the model has never seen counts as a miss.
    confidence : float, default=0.95
    class_weight : "balanced", dict, Series or array-like of shape (n_classes,), optional
        The shares of the classes in use, if they differ from those in ``y``: equal, by label, or
        in the order of the model's ``classes_``. They are scaled to sum to 1. Every class with a
        share needs rows.
    groups : array-like of shape (n_samples,), optional
        Ids of rows that belong together, such as the messages of one customer. The groups must
        be i.i.d., and new to the model. One row is drawn from each, so all weigh the same.

    Returns
    -------
    Certificate

    See Also
    --------
    certify_classes : A bound for each class.
    certify_few_shot : A bound for a procedure, whichever shots it is given.

    Notes
    -----
    The bound is the exact binomial one if all rows weigh the same. Otherwise it is Chernoff's, at
    the worst errors of the single classes, and about half as wide again.

    If over 5% of the rows are near copies of others, or lie in tight clusters, the bound is the
    higher of two: on all rows, and on one row of each such set.

    skdircol's classifiers recognise the rows and the ``groups`` that they were fitted on. The bound
    is then the higher of those with and without them. If under a quarter are new, it is refused.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> from skdircol.fewshot import certify
    >>> X, y = load_iris(return_X_y=True)
    >>> certify(KNeighborsClassifier().fit(X[::2], y[::2]), X[1::2], y[1::2])
    Certificate(with 95% confidence, this fitted model's error is at most 0.0617; observed 0.0133
    on 75 held-out rows; assumes i.i.d. rows that no fit has seen)
    """
    check_fraction("confidence", confidence)
    labels, known, codes, is_missed, samples = _judge(fitted_estimator, X, y, groups)
    counts, shares = [_count(codes, is_missed, rows, len(labels)) for rows in samples], None
    if class_weight is not None:
        shares = _read_shares(class_weight, labels, known, counts[0][1])
    certificates = [_certificate(*each, float(confidence), shares) for each in counts]
    highest = max(certificates, key=lambda certificate: certificate.upper)
    if abstainer_in(fitted_estimator) is not None:
        highest = qualified(highest, " on all rows, answered or not,")
    return highest if groups is None else by_group(highest)


@entry_point
def certify_classes(
    fitted_estimator: Any, X: Any, y: Any, *, confidence: float = 0.95, groups: Any = None
) -> ResultTable:
    """Certify a fitted classifier's error on each class, with bounds that hold together.

    Parameters
    ----------
    fitted_estimator : classifier or Pipeline
        An `AbstainingClassifier` is judged on the rows that it answers. They must not be those on
        which it chose its threshold.
    X : array-like of shape (n_samples, n_features)
        Rows, i.i.d. within each class, that played no part in fitting or choosing the model or
        its representation. Rows that were chosen for labelling are not i.i.d.
    y : array-like of shape (n_samples,)
    confidence : float, default=0.95
        The least probability that all bounds hold at once, so you may pick out any of them.
    groups : array-like of shape (n_samples,), optional
        As in `certify`. Copies and training rows are treated as they are there.

    Returns
    -------
    skdircol.metrics.ResultTable
        With the columns ``label``, ``n_rows``, ``error`` and ``upper``: the model's classes in
        order, and then any others in ``y``. A class without rows has an error of NaN and a bound
        of 1. For a model that abstains, these are of each class's answered rows, and the column
        ``answered`` has the share of the class that those are: an estimate.

    See Also
    --------
    certify : One bound for all classes, which is far tighter.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> from skdircol.fewshot import certify_classes
    >>> X, y = load_iris(return_X_y=True)
    >>> certify_classes(KNeighborsClassifier().fit(X[::2], y[::2]), X[1::2], y[1::2])
    label  n_rows   error   upper
    0      25      0.0000  0.1505
    1      25      0.0400  0.2182
    2      25      0.0000  0.1505
    """
    check_fraction("confidence", confidence)
    labels, _, codes, is_missed, samples = _judge(fitted_estimator, X, y, groups)
    wrapper = abstainer_in(fitted_estimator)
    sizes = np.bincount(codes[samples[0]], minlength=len(labels))
    if wrapper is not None:
        is_answered = _answers(wrapper, as_last_step_sees(fitted_estimator, X), samples)
        samples = [rows[is_answered[rows]] for rows in samples]
    counts = [_count(codes, is_missed, rows, len(labels)) for rows in samples]
    tables = [_class_bounds(labels, *each, confidence) for each in counts]
    table = [max(rows, key=lambda row: row["upper"]) for rows in zip(*tables, strict=True)]
    if wrapper is not None:
        for row, n_answered, size in zip(table, counts[0][1], sizes, strict=True):
            row["answered"] = float(n_answered / size) if size else np.nan
    return ResultTable(table)


def _answers(wrapper: AbstainingClassifier, X: Any, samples: list[Indices]) -> Mask:
    is_answered = wrapper.answers(X)
    if not has_enough_unseen(samples, find_matches(wrapper._calibration_rows, X, len(is_answered))):
        raise ValueError(
            "This AbstainingClassifier was fitted on these rows, and their labels chose which it "
            "answers. Pass other held-out rows, or its estimator_ for the errors on all rows."
        )
    return np.asarray(move(is_answered, HOST))


def _certificate(
    n_errors: Indices, n_rows: Indices, confidence: float, shares: HostArray | None
) -> Certificate:
    if shares is None:
        total_errors, total = int(n_errors.sum()), int(n_rows.sum())
        upper = clopper_pearson_upper(total_errors, total, confidence)
        return Certificate(upper, total_errors / total, confidence, total)
    # A class whose rows were all fitted on may be wholly missed.
    upper = weighted_upper(n_errors + (n_rows == 0), np.maximum(n_rows, 1), shares, confidence)
    error = float(shares @ (n_errors / np.maximum(n_rows, 1)))
    kind = "class-balanced error" if np.ptp(shares) == 0 else "error at the given class shares"
    n_used = int(n_rows[shares > 0].sum())
    return Certificate(upper, error, confidence, n_used, subject=f"this fitted model's {kind}")


def _class_bounds(
    labels: list[Any], n_errors: Indices, n_rows: Indices, confidence: float
) -> list[dict[str, Any]]:
    # Given their sizes the classes are independent, so their confidences multiply.
    each = confidence ** (1 / max(int(np.count_nonzero(n_rows)), 1))
    return [
        {
            "label": label,
            "n_rows": size,
            "error": misses / size if size else np.nan,
            "upper": clopper_pearson_upper(misses, size, each) if size else 1.0,
        }
        for label, misses, size in zip(labels, n_errors.tolist(), n_rows.tolist(), strict=True)
    ]


def _judge(
    fitted_estimator: Any, X: Any, y: Any, groups: Any
) -> tuple[list[Any], HostArray, Indices, Mask, list[Indices]]:
    """Return all labels, the model's classes, each row's code, the misses, and the samples.

    The model's classes come first among the labels. A bound must hold on each sample of the rows.
    """
    if not hasattr(fitted_estimator, "predict"):
        raise ValueError(
            f"fitted_estimator must be a classifier; {fitted_estimator!r} has no predict."
        )
    truth, is_missed = judge_answers(fitted_estimator, X, y, name="fitted_estimator")
    present, codes = np.unique(truth, return_inverse=True)
    known = classes_of(fitted_estimator, present)
    places = positions_in(known, present)
    is_new = places < 0
    places[is_new] = len(known) + np.arange(np.count_nonzero(is_new))
    labels = [*known.astype(object), *present[is_new].astype(object)]
    codes, given = places[codes], read_groups(groups, len(codes))
    found = find_groups_in(X, codes, given)
    samples = held_out_samples(fitted_estimator, X, groups, found, independent_rows(found, given))
    return labels, known, codes, is_missed, samples


def _count(
    codes: Indices, is_missed: Mask, rows: Indices, n_labels: int
) -> tuple[Indices, Indices]:
    """Return the misses and the rows of each label."""
    n_errors = np.bincount(codes[rows[is_missed[rows]]], minlength=n_labels)
    return n_errors, np.bincount(codes[rows], minlength=n_labels)


def _read_shares(
    class_weight: Any, labels: list[Any], known: HostArray, n_rows: Indices
) -> HostArray:
    """Return the share of each of the labels."""
    labelled = by_label(class_weight)
    if isinstance(class_weight, str) and class_weight == "balanced":
        given: Any = dict.fromkeys(labels, 1.0)
    elif labelled is not None and not is_unlabelled_series(class_weight, known):
        keys = read_keys(labelled[0], known, "class_weight")
        # As the classes spell them, since a date has several types.
        places = positions_in(known, keys).tolist()
        spelt = (labels[i] if i >= 0 else key for i, key in zip(places, keys.tolist(), strict=True))
        given = dict(zip(spelt, labelled[1].tolist(), strict=True))
    elif move(class_weight, HOST).shape == known.shape:
        given = dict(zip(labels, move(class_weight, HOST).tolist(), strict=False))
    else:
        raise ValueError(
            "class_weight must be None, 'balanced', a dict of shares by label, or one share for "
            f"each of the model's {len(known)} classes; got {brief(class_weight)}."
        )
    values = np.asarray(list(given.values()))
    is_valid = values.dtype.kind in "biuf" and np.all((values >= 0) & np.isfinite(values))
    if not is_valid or not values.any():
        raise ValueError("class_weight must be finite numbers, none negative and not all zero.")
    present = {label for label, size in zip(labels, n_rows, strict=True) if size}
    unweighted = [label for label in labels if label in present and label not in given]
    absent = [label for label, share in given.items() if share and label not in present]
    if unweighted:
        raise ValueError(f"class_weight has no share for {_listed(unweighted)}, which y holds.")
    if absent:
        raise ValueError(
            f"class_weight gives a share to {_listed(absent)}, but y has no such rows, so nothing "
            "is known of their error. Add rows, or pass a dict of shares that leaves them out."
        )
    shares = np.array([given.get(label, 0) for label in labels], float)
    return np.asarray(shares / shares.sum())


def _listed(labels: list[Any]) -> str:
    return format_labels(np.array(labels, object))
