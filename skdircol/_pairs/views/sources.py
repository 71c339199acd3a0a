"""From X_pos, pair_ids, neighbours, augment or y to pairs."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..._blocks.dask_rows import DaskRows
from ..._blocks.neighbors import neighbor_means
from ..._blocks.rows import Rows, Table, result_dtype
from ..._input.containers import column_names
from ..._input.labels import by_first_appearance, check_classes, read_ids, read_labels
from ..._input.matrix import read_matrix
from ...backends import HOST, Array, Backend
from .moments import N_FOLDS
from .pairs import Pairs, paired_codes

Augment = Callable[[Any, np.random.Generator], Any]

_NO_SOURCE = """\
No pairs were given. They come from the first of:
  fit(X, X_pos=X_pos)     row i of X_pos is another view of row i of X
  fit(X, pair_ids=ids)    rows with one id are views of one instance
  augment=function        function(X, rng) returns another view of each row, or two
  n_neighbors=k           in PCAPlusPlus, a row's nearest neighbours are views of it
  fit(X, y)               rows of one class are views of one instance
In a search or cross_val_score, X_pos and pair_ids reach score only with
sklearn.set_config(enable_metadata_routing=True)."""
_AUGMENTED = "augment(X, rng)"


def are_separate(X: Any, X_pos: Any, separate_views: bool | str, widths: tuple[Any, ...]) -> bool:
    """Tell whether the views have different columns: with "auto", other widths or other names."""
    if separate_views != "auto":
        return bool(separate_views)
    names, names_pos = column_names(X), column_names(X_pos)
    if names is not None and names_pos is not None and set(names).isdisjoint(names_pos):
        return True
    return bool(widths[0] != widths[1])


def from_second_view(
    X: Any, table: Table, X_pos: Any, backend: str | Backend, pooled: bool, separate: bool | str
) -> Pairs:
    second = read_matrix(X_pos, backend, name="X_pos")
    separate = are_separate(X, X_pos, separate, (table.shape[1], second.shape[1]))
    names = column_names(X), column_names(X_pos)
    if not separate and None not in names and names[0] != names[1]:
        raise ValueError(
            "X_pos must have the columns of X, with the same names in the same order. If they are "
            "other columns, use PCAPlusPlus(separate_views=True)."
        )
    views = two_views(table, second, separate=separate)
    return Pairs("X_pos", views, np.arange(table.shape[0]), pooled or separate, separate=separate)


def from_ids(table: Table, pair_ids: Any) -> Pairs:
    return Pairs("pair_ids", (table,), paired_codes(read_ids(pair_ids, table.shape[0], "pair_ids")))


def are_the_classes(pair_ids: Any, y: Any, n_rows: int) -> bool:
    """Tell whether the ids group the rows just as ``y`` does."""
    try:
        classes = read_ids(y, n_rows, "y")
    except ValueError:  # y is missing or has gaps, which is a matter for a later step
        return False
    return np.array_equal(classes, read_ids(pair_ids, n_rows, "pair_ids"))


def from_augment(
    table: Table, augment: Augment, rng: np.random.Generator, backend: str | Backend, pooled: bool
) -> Pairs:
    first, second = (
        table if view is None else read_matrix(view, backend, name=_AUGMENTED)
        for view in _augmented(table, augment, rng)
    )
    _, first = two_views(table, first)  # a view that replaces X must have its shape
    return Pairs("augment", two_views(first, second), np.arange(table.shape[0]), pooled)


def from_neighbors(table: Table, n_neighbors: int, backend: str | Backend) -> Pairs:
    if not isinstance(table, Rows):
        raise ValueError(
            "n_neighbors does not take a Dask array, as it compares all pairs of rows. Pass a "
            "sample, such as X[:50_000].compute(), or a memory map."
        )
    second = read_matrix(neighbor_means(table, n_neighbors), backend)
    # A mean of neighbours varies less than a row does, so S is taken over X alone.
    return Pairs("neighbors", two_views(table, second), np.arange(table.shape[0]), pooled=False)


def from_labels(table: Table, y: Any, *, is_batch: bool = False) -> Pairs:
    if y is None:
        raise ValueError(_NO_SOURCE)
    labels, codes = by_first_appearance(read_labels(y, table.shape[0]))
    check_classes(labels, codes, is_batch=is_batch)
    return Pairs("y", (table,), codes, labels=labels)


def with_fold_ids(pairs: Pairs, fold_ids: Any) -> Pairs:
    """Deal the ids to the folds in turn, so that the rows of one id are held out together."""
    if fold_ids is None:
        return pairs
    codes = read_ids(fold_ids, len(pairs.groups), "fold_ids")
    if codes.max() == 0:
        raise ValueError("fold_ids has only 1 id, and at least 2 are needed to hold one out.")
    return replace(
        pairs, folds=codes % N_FOLDS, autocorrelation=0.0, n_fold_ids=int(codes.max()) + 1
    )


def require_pairs(pairs: Pairs, *, to_fit: bool) -> None:
    """Refuse pairs from which nothing can be learnt or scored."""
    if to_fit and len(pairs.groups) == 1:
        raise ValueError("X has 1 sample, and at least 2 are needed.")
    if len(pairs.tables) == 2:
        return
    n_groups = int(paired_codes(pairs.groups).max()) + 1
    source, what = pairs.source, "class" if pairs.source == "y" else "id"
    if n_groups == 0:
        raise ValueError(f"{source} gives no pair: no {what} is used twice.")
    if n_groups == 1:
        raise ValueError(
            f"{source} has only 1 {what} with two rows or more, and at least 2 are needed."
        )


def two_views(first: Table, second: Table, *, separate: bool = False) -> tuple[Table, Table]:
    """Pair two tables row by row, computed in one place and cut into the same blocks."""
    if separate and first.shape[0] != second.shape[0]:
        raise ValueError(
            f"{second.name} must have a row for each of the {first.shape[0]:,} rows of "
            f"{first.name}; got {second.shape[0]:,}."
        )
    if not separate and first.shape != second.shape:
        raise ValueError(
            f"{second.name} must have the shape of {first.name}, {first.shape}; got {second.shape}."
        )
    if isinstance(first, DaskRows):
        # What checks the rows of X against the fit does not apply to other columns.
        return first, replace(first.like(second), check=None if separate else first.check)
    if isinstance(second, DaskRows):
        return second.like(first), second
    assert isinstance(second, Rows)
    return first, replace(second, backend=first.backend)


def _augmented(table: Table, augment: Augment, rng: np.random.Generator) -> tuple[Any, Any]:
    """Return both views. The first is None if it is X itself."""
    if not isinstance(table, Rows):
        # A seed for each block, so that a block that is computed again comes out the same.
        on_block = partial(_augment_block, augment, int(rng.integers(2**63)))
        meta = table.data._meta.astype(result_dtype(table, HOST))
        return tuple(table.data.map_blocks(partial(on_block, view), meta=meta) for view in (0, 1))
    if table.is_sparse:
        copy = table.data.astype(result_dtype(table, HOST))
    else:
        # A copy, as the function may work in place.
        copy = table.gather_results(table.blocks(), table.shape[1])
    views = augment(copy, rng)
    if not isinstance(views, tuple):
        return None, views
    if len(views) != 2:
        raise ValueError(f"{_AUGMENTED} must return one view or a tuple of two; got {len(views)}.")
    return views


def _augment_block(
    augment: Augment, seed: int, which: int, block: Array, block_id: tuple[int, ...] = ()
) -> Array:
    if block.shape[0] == 0:
        return block
    view = _augmented(Rows.of(block), augment, np.random.default_rng([seed, *block_id]))[which]
    if view is not None and view.shape != block.shape:
        raise ValueError(f"{_AUGMENTED} must keep the shape {block.shape}; got {view.shape}.")
    return block if view is None else view
