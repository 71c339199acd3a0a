"""Reading the labels of an audit or an evaluation, which have often been through a spreadsheet."""

from typing import Any

import numpy as np

from .._input.columns import read_cells
from .._input.indexes import index_of, is_default
from .._input.labels import SEVERAL_LABELS, are_wrong, read_held_out
from .._input.partial_labels import read_known_labels, refuse_skipped
from .._input.spelling import clean
from .._tags.read import read_tags
from ..backends import HostArray, Indices, Mask

_IN_ORDER = (
    "Put them in the order of {0}.rows and pass labels.to_numpy(), or pass a Series whose index "
    "is {0}.rows."
)


def read_sheet(
    labels: Any,
    rows: Indices,
    index: list[str] | None,
    predicted: HostArray,
    classes: HostArray,
    plan: str,
) -> HostArray:
    """Return the label of each of the ``rows``. ``index`` is theirs in X, if it had one.

    ``plan`` is what messages call the owner of the rows.
    """
    n_given = len(read_cells(labels, None, "labels", SEVERAL_LABELS))
    if n_given != len(rows):
        raise ValueError(
            f"labels must have one label for each of the {len(rows):,} {plan}.rows, in that "
            f"order; got {n_given:,}."
        )
    order = _order(index_of(labels), rows, index, plan)
    given, truth = read_known_labels(labels, len(rows), classes, "labels")
    refuse_skipped(rows[~np.isin(order, given)], plan)
    truth = read_held_out(truth, len(rows), classes, "labels")[order]
    in_orders = predicted, predicted[np.argsort(rows)]
    _refuse_sorted([are_wrong(p, truth, "labels").sum() for p in in_orders], plan)
    return np.asarray(truth)


def read_tag_sheet(
    labels: Any, rows: Indices, index: list[str] | None, predicted: Mask, classes: HostArray
) -> tuple[HostArray, Mask]:
    """`read_sheet` for several tags a row. Return the tags, any new ones last, and a matrix."""
    given, classes, tags = read_tags(labels, len(rows), classes, "labels")
    order = _order(index_of(labels), rows, index, "evaluation")
    refuse_skipped(rows[~np.isin(order, given)], "evaluation")
    truth, in_orders = tags.toarray()[order], (predicted, predicted[np.argsort(rows)])
    _refuse_sorted([np.sum(truth[:, : p.shape[1]] != p) for p in in_orders], "evaluation")
    return classes, truth


def _refuse_sorted(n_wrong: list[int], plan: str) -> None:
    """A sheet that was sorted and saved has lost its index. Compare its errors in both orders."""
    if n_wrong[0] > 2 * n_wrong[1] + 10:
        raise ValueError(
            f"labels seem to be sorted by row: {n_wrong[1]} are errors in that order, and "
            f"{n_wrong[0]} as they are. {_IN_ORDER.format(plan)}"
        )


def index_keys(index: Any) -> list[str]:
    """Return an index as texts, which any file can hold, and in which 7.0 is 7."""
    return [clean(str(key)) for key in index]


def _order(own: Any, rows: Indices, index: list[str] | None, plan: str) -> Indices:
    """Return where each row's label is, given the labels' ``own`` index."""
    in_order = np.arange(len(rows))
    # The default index names no rows, even if all of the first n were drawn.
    if own is None or is_default(own):
        return in_order
    keys, numbers = index_keys(own), list(map(str, in_order))
    candidates = [*filter(None, [index]), list(map(str, rows))]
    if keys in candidates:
        return in_order
    places = {key: place for place, key in enumerate(keys)}
    for wanted in candidates:
        if len(places) == len(keys) and places.keys() == set(wanted):
            return np.array([places[key] for key in wanted])
    # As after sorting a sheet that had the default index, or rows of X whose index repeats.
    is_shuffled = places.keys() == set(numbers) and keys != numbers
    if is_shuffled or places.keys() == set(candidates[0]):
        raise ValueError(
            f"The index of labels is in another order than the rows. {_IN_ORDER.format(plan)}"
        )
    return in_order
