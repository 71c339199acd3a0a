"""Reading the tags of each row: a 0/1 matrix, a frame, a sparse matrix, or lists of tags."""

from functools import lru_cache
from typing import Any

import numpy as np
from scipy import sparse

from .._input.columns import are_lists, on_host
from .._input.containers import column_names, is_missing
from .._input.labels import as_classes, format_labels, positions_in, read_labels, with_new_labels
from .._input.spelling import caseless, clean, warn_of_doubtful_classes
from ..backends import HostArray, Indices

_FLAGS = {"0": 0, "false": 0, "1": 1, "true": 1, "-1": -1, "nan": -1, "none": -1, "<na>": -1}


def has_tags(y: Any) -> bool:
    """Tell whether y has several labels a row, for the functions that take one or several."""
    cells = y if sparse.issparse(y) else on_host(y, "y")
    return bool(cells.ndim == 2 and cells.shape[1] != 1) or are_lists(cells)


def read_tags(
    Y: Any, n_rows: int | None, known: HostArray | None = None, name: str = "Y"
) -> tuple[Indices, HostArray, Any]:
    """Return the labelled rows, the tags (any ``known`` ones first), and a sparse matrix."""
    cells, columns = Y if sparse.issparse(Y) else on_host(Y, name), column_names(Y)
    cells = cells[:, 0] if cells.shape[1:] == (1,) and are_lists(cells) else cells
    if cells.ndim != 2 and (cells.ndim != 1 or not all(map(_is_list_or_gap, cells))):
        raise ValueError(
            f"{name} must be a 0/1 matrix, or have a list of tags for each row. Split a text of "
            "tags, as text.split(',') does. For one label a row, use FewShotClassifier."
        )
    if n_rows not in (None, cells.shape[0]):
        raise ValueError(f"{name} must have {n_rows:,} rows; got {cells.shape[0]:,}.")
    if cells.ndim == 2 and not isinstance(Y, list | tuple):
        return _from_matrix(cells, columns, known, name)
    rows = np.flatnonzero([not is_missing(own) and list(map(str, own)) != ["-1"] for own in cells])
    lists = [cell.tolist() if hasattr(cell, "tolist") else cell for cell in cells[rows]]
    if _are_rows_of_a_matrix(lists, name):
        labelled, classes, tags = _from_matrix(np.array(lists, object), None, known, name)
        return rows[labelled], classes, tags
    lists = [[tag for tag in map(clean, own) if tag != ""] for own in lists]
    labels = read_labels([tag for own in lists for tag in own], None, name=f"{name}'s tags")
    classes, codes = _codes(labels, np.unique(labels) if known is None else known, name)
    where = np.repeat(np.arange(len(rows)), list(map(len, lists))), codes
    return rows, classes, sparse.csr_array((codes >= 0, where), (len(rows), len(classes)))


def number_tag_sets(tags: Any) -> Indices:
    """Number the distinct rows of a matrix of tags, by a hash that keeps single tags in order."""
    keys = np.sort(np.random.default_rng(0).integers(2**48, size=tags.shape[1]))
    return np.unique(tags @ keys, return_inverse=True)[1]


def _from_matrix(
    Y: Any, columns: list[Any] | None, known: HostArray | None, name: str
) -> tuple[Indices, HostArray, Any]:
    if Y.dtype.kind not in "biuf":
        Y = np.reshape([_flag(str(cell)) for cell in Y.flat], Y.shape)
    Y = sparse.csr_array(Y.astype(np.float32)).tocoo()
    is_gap, is_tag = np.isnan(Y.data) | (Y.data == -1), Y.data == 1
    n_gaps = np.bincount(Y.row[is_gap], minlength=Y.shape[0])
    if len(wrong := Y.row[(Y.data != 0) & ~is_tag & (n_gaps[Y.row] < Y.shape[1])]):
        raise ValueError(
            f"Row {wrong[0]} of {name} has other values than 0 and 1. Put 0 where a row lacks a "
            "tag, and -1 or NaN throughout an unlabelled row, or pass a list of tags for each row."
        )
    names = np.arange(Y.shape[1])
    # After a fit on a bare matrix, a frame's columns go by position.
    is_bare = known is not None and known.tolist() == names.tolist()
    if columns is not None and (not is_bare or set(columns) == set(names)):
        names = read_labels(list(map(clean, columns)), None, name=f"{name}'s header")
    elif known is not None:
        if len(known) != len(names):
            raise ValueError(f"{name} has {len(names):,} columns, for {len(known):,} tags.")
        names = known
    classes, codes = _codes(names, np.zeros(0) if known is None else known, name)
    if len(wrong := classes[np.bincount(codes, minlength=len(classes)) != 1]):
        raise ValueError(f"{name} must have just one column for each of {format_labels(wrong)}.")
    tags = sparse.csr_array((is_tag[is_tag], (Y.row[is_tag], codes[Y.col[is_tag]])), Y.shape)
    return np.flatnonzero(n_gaps == 0), classes, tags[n_gaps == 0]


def _are_rows_of_a_matrix(lists: list[Any], name: str) -> bool:
    """Lists of 0 and 1 are, if they have one length. A list of tags never repeats a 0 or a 1."""
    flags = [[_flag(str(cell)) for cell in own] for own in lists if isinstance(own, list | tuple)]
    lengths = sorted(set(map(len, flags)))
    repeats = any(own.count(0) > 1 or own.count(1) > 1 for own in flags)
    if repeats and len(lengths) > 1:
        raise ValueError(f"{name} is a ragged matrix, of {lengths[0]} to {lengths[-1]} columns.")
    is_even = len(lengths) == 1 and lengths[0] > 0 and len(flags) == len(lists)
    return is_even and (repeats or not any(2 in own for own in flags))


def _codes(labels: HostArray, known: HostArray, name: str) -> tuple[HostArray, Indices]:
    labels = as_classes(labels, known, name)
    classes = with_new_labels(known, labels)
    warn_of_doubtful_classes(classes, name)
    return classes, positions_in(classes, labels)


@lru_cache(256)
def _flag(text: str) -> int:
    return _FLAGS.get(caseless(text), 2)


def _is_list_or_gap(cell: Any) -> bool:
    return isinstance(cell, set | frozenset) or np.ndim(cell) == 1 or is_missing(cell)
