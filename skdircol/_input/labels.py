"""Labels, ids and weights: one value a row, always handled on the host."""

from typing import Any

import numpy as np

from ..backends import HOST, Array, Backend, HostArray, Indices, Mask, move
from ..backends._foreign import survives_as
from .columns import exact_numbers, read_column
from .containers import column_names, named_columns
from .spelling import (
    are_like_no_label,
    are_minus_one,
    caseless,
    check_minus_one,
    clean,
    is_text,
    like_labels,
    warn_of_doubtful_classes,
    with_one_spelling,
)
from .warn import warn

_TYPE_NAMES = {"U": "strings", "T": "strings", "S": "bytes", "M": "dates", "m": "durations"}
_DROP_OR_LEARN = "Drop the unlabelled rows, or learn from them with SemiSupervisedClassifier."
_COMBINE_IDS = " Combine several columns into one id, as frame.groupby(columns).ngroup() does."
SEVERAL_LABELS = " For several labels a row, see MultiLabelClassifier, and what takes its Y."


def read_labels(y: Any, n_rows: int | None, *, name: str = "y", ids: bool = False) -> HostArray:
    """Return a label for each row, with one spelling each. ``ids`` may be any floats."""
    labels = read_discrete(y, n_rows, name, ids=ids)
    if not is_text(labels):
        return labels
    blanks = [cell for cell in set(labels.tolist()) if not clean(cell)]
    if blanks:
        rows = np.flatnonzero(np.isin(labels, blanks))
        remedy = "Give every row an id." if ids else _DROP_OR_LEARN
        raise ValueError(
            f"{name} is blank in {len(rows):,} rows, first in row {rows[0]}, and a blank is a "
            f"missing value. {remedy}"
        )
    return with_one_spelling(labels, name)


def read_discrete(y: Any, n_rows: int | None, name: str, *, ids: bool = False) -> HostArray:
    """Return discrete values as a 1-D array, unchanged. That is all a model's predictions need."""
    if y is None:
        raise ValueError(f"This requires {name} to be passed, but the target {name} is None.")
    advice = _COMBINE_IDS if ids else SEVERAL_LABELS
    labels = read_column(y, n_rows, name, advice)
    if labels.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} must hold labels.")
    if labels.dtype.kind in "mM" and np.isnat(labels).any():
        raise ValueError(f"Input {name} contains NaT, a missing value. Drop the unlabelled rows.")
    if labels.dtype.kind == "f":
        if not np.all(np.isfinite(labels)):
            remedy = "Give every row an id." if ids else "Drop the rows where it is missing."
            raise ValueError(f"Input {name} contains NaN or infinity. {remedy}")
        if not ids and np.any(labels != np.floor(labels)):
            raise ValueError(f"Unknown label type: {name} is continuous, and must hold classes.")
    return labels


def read_classes(
    y: Any, n_rows: int | None, *, name: str = "y", advice: str = ""
) -> tuple[HostArray, Indices]:
    """Return the sorted classes, of which there must be two, and the code of each row."""
    classes, codes = np.unique(read_labels(y, n_rows, name=name), return_inverse=True)
    require_two_classes(classes, name, advice)
    check_classes(classes, codes, name)
    return classes, codes


def require_two_classes(classes: HostArray, name: str = "y", advice: str = "") -> None:
    if len(classes) < 2:
        cause = f"{name} has {len(classes)} class, and at least 2 classes are needed."
        raise ValueError(f"{cause} {advice}".rstrip())


def check_classes(
    classes: HostArray, codes: Indices, name: str = "y", *, is_batch: bool = False
) -> None:
    """Speak up where a class may be none. One batch may well be mostly of a class named -1."""
    counts = np.bincount(codes, minlength=len(classes))
    check_minus_one(classes, counts, name, refuse=not is_batch)
    warn_of_doubtful_classes(classes, name)


def read_held_out(y: Any, n_rows: int, classes: HostArray, name: str = "y") -> HostArray:
    """Return the true labels of rows that a model is judged on, spelt as its classes are.

    A label that is no class is out of scope, and counts as an error.
    """
    labels = as_classes(read_labels(y, n_rows, name=name), classes, name)
    distinct, counts = np.unique(labels, return_counts=True)
    is_unknown = positions_in(classes, distinct, name) < 0
    is_marker = is_unknown & are_minus_one(distinct)
    if 2 * counts[is_marker].sum() > n_rows:
        raise ValueError(
            f"{name} is -1 in {counts[is_marker].sum():,} of {n_rows:,} rows, and that is no "
            "class. Drop the unlabelled rows. For rows that are out of scope, use another label."
        )
    if is_unknown.all() or np.any(is_marker | (is_unknown & are_like_no_label(distinct))):
        warn(
            f"{name} has labels that are not among the classes ({format_labels(classes)}), so "
            f"their {counts[is_unknown].sum():,} of {n_rows:,} rows count as errors: "
            f"{format_labels(distinct[is_unknown])}. Label those rows if they were skipped. If "
            "they are out of scope, use a label such as 'other' or 999."
        )
    return labels


def as_classes(labels: HostArray, classes: HostArray, name: str = "y") -> HostArray:
    """Respell each text that is no class, but differs from just one by its case or its spaces."""
    if not is_text(labels):
        return labels
    distinct, codes = np.unique(labels, return_inverse=True)
    alike: dict[str, list[int]] = {}
    for position, label in enumerate(classes.tolist()):
        alike.setdefault(caseless(label), []).append(position)
    spelt, names = distinct.tolist(), classes.tolist()
    for place, position in enumerate(positions_in(classes, distinct, name).tolist()):
        matches = [position] if position >= 0 else alike.get(caseless(spelt[place]), [])
        if len(matches) == 1:
            spelt[place] = names[matches[0]]
    return like_labels(spelt, labels)[codes]


def read_ids(ids: Any, n_rows: int, name: str) -> Indices:
    """Number ids by first appearance. In several columns, each distinct row is one id."""
    codes = np.zeros(n_rows, np.intp)
    for column in columns_of_ids(ids):
        _, own = by_first_appearance(read_labels(column, n_rows, name=name, ids=True))
        codes = by_first_appearance(codes * n_rows + own)[1] if codes.any() else own
    return codes


def read_groups(groups: Any, n_rows: int) -> Indices | None:
    return None if groups is None else read_ids(groups, n_rows, "groups")


def read_weights(sample_weight: Any, n_rows: int, *, rescale: bool = True) -> HostArray | None:
    """Return the weight of each row, or None. ``rescale`` makes their mean 1."""
    if sample_weight is None:
        return None
    weights = read_column(sample_weight, n_rows, "sample_weight")
    valid = weights.dtype.kind in "biuf" and np.all((weights >= 0) & np.isfinite(weights))
    if not valid or not weights.any():
        raise ValueError("sample_weight must be finite numbers, none negative and not all zero.")
    scaled: HostArray = weights.astype(np.float64)
    return scaled / scaled.mean() if rescale else scaled


def check_label_type(classes: HostArray, labels: HostArray, name: str = "y") -> None:
    """Refuse labels that cannot equal any class, such as "1" after a fit on 1."""
    if len(classes) and len(labels) and _type_of(classes) != _type_of(labels):
        raise ValueError(
            f"{name} holds {_type_of(labels)}, like {_first(labels)}, but the classes are "
            f"{_type_of(classes)}, like {_first(classes)}. Convert the labels to one type."
        )


def positions_in(classes: HostArray, labels: HostArray, name: str = "y") -> Indices:
    """Return where each label is in ``classes``, in any order, or -1 if it is not there.

    Stray spaces are passed over. Labels of another type than the classes are refused.
    """
    check_label_type(classes, labels, name)
    distinct, codes = np.unique(labels, return_inverse=True)
    if classes.dtype.kind == distinct.dtype.kind and classes.dtype.kind in "mM":
        unit = np.result_type(classes, distinct)  # `tolist` gives another type for each unit
        classes, distinct = classes.astype(unit), distinct.astype(unit)
    lookup = {label: position for position, label in enumerate(classes.tolist())}
    wanted = distinct.tolist()
    if is_text(distinct) and not lookup.keys() >= set(wanted):
        lookup = {clean(label): position for label, position in lookup.items()} | lookup
        wanted = [label if label in lookup else clean(label) for label in wanted]
    return np.array([lookup.get(label, -1) for label in wanted], np.intp)[codes]


def are_wrong(predicted: HostArray, labels: HostArray, name: str = "y") -> Mask:
    """Tell which predictions differ from their labels. Labels of another type are refused."""
    if is_text(predicted):  # another library's classifier may have learnt two spellings
        predicted = with_one_spelling(predicted, "predict(X)")
    answers, codes = np.unique(predicted, return_inverse=True)
    return np.asarray(positions_in(answers, labels, name) != codes)


def take_labels(labels: HostArray, positions: Array, backend: Backend) -> Array:
    """Return ``labels[positions]`` on the backend, or on the host if it would change them."""
    if backend is not HOST:
        floats = np.float32 if backend.float64 == backend.xp.float32 else np.float64
        if survives_as(labels, floats if labels.dtype.kind == "f" else np.int64):
            if labels.dtype.kind == "u":  # torch cannot index most unsigned dtypes
                labels = labels.astype(np.int64)
            with backend.active():
                return backend.xp.take(backend.asarray(labels), move(positions, backend))
    return labels[move(positions, HOST)]


def by_first_appearance(labels: HostArray) -> tuple[HostArray, Indices]:
    """Return the distinct labels in the order in which they first appear, and each row's code."""
    distinct, first, codes = np.unique(labels, return_index=True, return_inverse=True)
    order = np.argsort(first)
    return distinct[order], np.argsort(order)[codes]


def with_new_labels(known: HostArray, labels: HostArray) -> HostArray:
    """Return ``known`` followed by the labels that it lacks, in order of first appearance."""
    new = labels[positions_in(known, labels) < 0]
    if len(new) == 0:
        return known
    new, _ = by_first_appearance(new)
    if len(known) == 0:
        return new
    joined = np.concatenate([known, new])
    if joined.dtype.kind == "f":  # NumPy also joins int64 and uint64 as floats, and rounds them
        values = known.tolist() + new.tolist()
        if joined.tolist() != values or "f" not in (known.dtype.kind, new.dtype.kind):
            return exact_numbers(values)
    return joined


def format_labels(labels: HostArray) -> str:
    """List a few labels for a message."""
    shown = ", ".join(map(repr, labels[:5].tolist()))
    return shown if len(labels) <= 5 else f"{shown} and {len(labels) - 5:,} more"


def columns_of_ids(ids: Any) -> list[Any]:
    """Split a frame, a matrix, a MultiIndex or a list of tuples into columns of their own types."""
    if getattr(ids, "nlevels", 1) > 1:
        return [ids.get_level_values(level) for level in range(ids.nlevels)]
    if len(column_names(ids) or ()) > 1:
        return [column for _, column in named_columns(ids)]
    if getattr(ids, "ndim", 1) == 2 and ids.shape[1] > 1:
        return [ids[:, position] for position in range(ids.shape[1])]
    is_list = isinstance(ids, list | tuple) and all(isinstance(row, list | tuple) for row in ids)
    if is_list and len({len(row) for row in ids}) == 1 and len(ids[0]) > 1:
        return [list(column) for column in zip(*ids, strict=True)]
    return [ids]


def _type_of(labels: HostArray) -> str:
    kind = labels.dtype.kind
    if kind == "O":
        kind = "U" if isinstance(labels[0], str) else "S" if isinstance(labels[0], bytes) else "i"
    return _TYPE_NAMES.get(kind, "numbers")


def _first(labels: HostArray) -> str:
    return str(labels[0]) if labels.dtype.kind in "mM" else repr(labels[:1].tolist()[0])
